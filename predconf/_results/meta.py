"""This module says whether the prediction holds in each centre, and would in a new one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import pandas as pd

from predconf._analyses.by_group import are_independent, compared_column, for_levels
from predconf._analyses.centres import COLUMNS, TOO_OFTEN_SEPARATED, centre_tables
from predconf._analyses.checks.diagnosis import STRUCTURAL, Verdicts
from predconf._analyses.concluded_fit import ConcludedFit
from predconf._analyses.measures.metrics import censoring_warnings
from predconf._analyses.measures.sample import Settings
from predconf._base import check_choice
from predconf._core.conclusion import ALPHA, Status
from predconf._core.facts import ModelFacts
from predconf._core.parameters import with_shared_parameters
from predconf._present.document import Figure, Flag, Section, Summary
from predconf._present.plots import graphs
from predconf._present.tables import ReportTable
from predconf._present.text import conclusion, phrases, several_fits
from predconf._present.text.measures import (
    CALIBRATION,
    grouped_reasons,
    measure_flags,
    state_settings,
    with_limits,
)
from predconf._present.text.sentences import flags_of
from predconf._results.presentable import Presentable
from predconf._storage import Deferred

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Measure: TypeAlias = Literal["effect", "auc", "in_the_large", "slope", "observed_expected"]
_REFERENCES = {"auc": 0.5, "in_the_large": 0.0, "slope": 1.0, "observed_expected": 1.0}
_FEW_CENTRES = 5
_SHARED_GROUPS = (
    "Rows of different centres seem to depend on each other, so the interval of the mean effect "
    "is no narrower than that of all rows. The other means take the centres to be independent."
)


def pool_centres(fit: ConcludedFit, group: Any, settings: Settings) -> MetaResults:
    """Measure the prediction in each centre, and pool each measure by random effects."""
    within = for_levels(fit, group)
    first = fit.typed.first
    facts = fit.typed.facts
    frame, centres = centre_tables(fit, within, group, settings)
    corrections = conclusion.corrections(within.carried_over)
    if not are_independent(fit.corrected.first, group):
        corrections += (_SHARED_GROUPS,)
    words = first.outcome.words
    scored = compared_column(first)[1]
    effect = f"Adjusted {words.ratio or f'change in {words.scale}'} per unit"
    return MetaResults(
        frame,
        centres,
        facts,
        "Adjusted slope of the fitted score" if scored else effect,
        bool(words.ratio) and not scored,
        settings.given,
        measure_flags(censoring_warnings(first, settings), facts),
        Deferred(lambda: within.uncured(STRUCTURAL)),
        corrections,
    )


@dataclass(frozen=True, repr=False, eq=False)
class MetaResults(Presentable, kind="meta"):
    """These results hold each measure in each centre, and its random-effects summary.

    `Results.meta` makes them.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes().assign(site=lambda x: x.index % 4)
    >>> pooled = pc.ols("progression ~ pred + age", data).fit().meta("site")
    >>> pooled.to_frame()["estimate"].round(2).to_dict()
    {'effect': 0.84, 'in_the_large': -18.55, 'slope': 0.86, 'observed_expected': 0.89}
    """

    _frame: pd.DataFrame
    _centres: pd.DataFrame
    _facts: ModelFacts
    #: This is the label of the row ``effect``, such as "Adjusted odds ratio per unit".
    _effect: str
    _is_ratio: bool
    _settings: dict[str, Any]
    _flags: Sequence[Flag]
    _verdicts: Deferred[Verdicts]
    _corrections: Sequence[str] = ()

    @property
    def status(self) -> Status:
        """This says in a word what the mean effect shows, as `Conclusion.status` does for a fit.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes().assign(site=lambda x: x.index % 4)
        >>> pc.ols("progression ~ pred + age", data).fit().meta("site").status
        'significant'
        """
        effect = self._frame.loc["effect"]
        if pd.isna(effect["estimate"]):
            return "no test"
        if not effect["low"] <= float(self._is_ratio) <= effect["high"]:
            return "survives" if self._corrections else "significant"
        return "explained" if effect.get("pvalue_formula", 1) <= ALPHA else "not significant"

    def to_frame(self) -> pd.DataFrame:
        """Give each measure's mean over the centres, and the range to expect in a new centre.

        :returns: a data frame with a row for each measure. ``low`` and ``high`` are the 95% limits
            of the mean, and ``new_low`` and ``new_high`` those of a new centre's value. ``tau`` is
            the standard deviation between centres: on the log scale for a ratio, and on the logit
            scale for the AUC. The row ``effect`` is of the corrected model, and has a ``pvalue``.
            Its ``estimate_formula`` and ``pvalue_formula`` are those of the formula as typed.
            ``in_the_large`` is calibration in the large, and ``slope`` is the calibration slope.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes().assign(site=lambda x: x.index % 4)
        >>> pooled = pc.ols("progression ~ pred + age", data).fit().meta("site")
        >>> pooled.to_frame().loc[["effect"], ["estimate", "low", "high", "tau"]].round(2)
                estimate   low  high  tau
        effect      0.84  0.63  1.04  0.0
        """
        return self._frame.copy()

    @property
    def centres(self) -> pd.DataFrame:
        """This table has each centre's own estimate of each measure, with its limits.

        A centre that was left out of the pooling has no ``weight``, and its ``note`` says why.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes().assign(site=lambda x: x.index % 4)
        >>> pooled = pc.ols("progression ~ pred + age", data).fit().meta("site")
        >>> pooled.centres.loc["effect", "estimate"].round(2).to_dict()
        {0: 0.79, 1: 0.68, 2: 0.84, 3: 0.99}
        """
        return self._centres.copy()

    def _numbers(self) -> dict[str, Any]:
        return super()._numbers() | {"centres": self._centres}

    def _name(self, measure: str) -> str:
        names = {"effect": self._effect, "auc": "AUC"} | {
            name: label_and_format[0] for name, label_and_format in CALIBRATION.items()
        }
        return phrases.capitalized(names[measure])

    @property
    def _finding(self) -> str:
        sentences = []
        group = self._centres.index.names[1]
        for measure, row in self._frame.dropna(subset="estimate").iloc[:2].iterrows():
            count = self._centres.loc[measure, "weight"].count()
            mean = with_limits(row.estimate, row.low, row.high, "#.3g", named=True)
            new = (
                f"; in a new one, expect {row.new_low:#.3g} to {row.new_high:#.3g}"
                if count > 2
                else ""
            )
            sentences.append(f"{self._name(measure)}: {mean} over {count} levels of {group}{new}.")
            if measure == "effect" and self.status == "explained":
                sentences.append(
                    f"The formula as typed finds an effect ({row.estimate_formula:#.3g}), but a "
                    "correction takes it away."
                )
        separated = self._centres[self._centres["note"] == TOO_OFTEN_SEPARATED].index.unique(0)
        if len(separated):
            sentences.append(
                f"For {phrases.listing(list(separated))}, {TOO_OFTEN_SEPARATED}. Merge the small "
                f"ones, or fit all rows with {group} as a confound."
            )
        return " ".join([*sentences, state_settings(self._settings)]).strip()

    @property
    def _by_centre(self) -> ReportTable:
        table = self._centres.loc["effect", ["nobs", "events"]].dropna(axis=1).astype(int)
        if horizon := self._settings.get("horizon"):
            table = table.rename(columns={"events": f"events by {horizon:g}"})
        for measure in self._frame.index:
            rows = self._centres.loc[measure, ["estimate", "low", "high"]].to_numpy()
            spec = "#.3g" if measure == "effect" else "z.2f"
            table[measure] = [with_limits(value, low, high, spec) for value, low, high in rows]
        return ReportTable(f"Each {table.index.name}", table, most_rows=60)

    @property
    def _notes(self) -> list[str]:
        notes = []
        for used, opening in ((False, "Left out of"), (True, "In")):
            rows = self._centres[
                (self._centres["weight"].notna() == used) & (self._centres["note"] != "")
            ]
            for note, noted_rows in rows.groupby("note", sort=False):
                by_centre = (
                    noted_rows.reset_index(0).groupby(level=0, sort=False)["measure"].agg(tuple)
                )
                for measures, centres in by_centre.groupby(by_centre, sort=False):
                    reason = grouped_reasons(dict.fromkeys(centres.index, note))[0]
                    notes.append(f"{opening} {phrases.listing(list(measures))}, centre {reason}")
        weights = self._centres["weight"]
        if "observed_expected" in weights[weights.isna()].reset_index()["measure"].tolist():
            notes.append(
                "Centres without events are those where a risk is most overestimated, so leaving "
                "them out raises observed over expected. calibration() gives it for all rows."
            )
        if 0 < (count := self._centres.loc["effect", "weight"].count()) < _FEW_CENTRES:
            notes.append(
                f"{count} centres say little about tau or about a new centre, and the interval of "
                "their mean is erratic. Read each centre's own row."
            )
        if self._facts.folds is not None:
            notes.append(
                "As the folds train on each other, the limits and p-values allow for twice the "
                "variance. tau and i2 do not, since that would hide differences between centres."
            )
        notes.append(
            "effect is from each centre's own fit. The other rows judge the "
            "prediction as it was given. new_low and new_high are the range to expect in a new "
            "centre. tau is the standard deviation between centres, on the log scale for ratios, "
            "and on the logit scale for the AUC. i2 is the share of the centres' differences "
            "that is not chance."
        )
        return notes

    def summary(self) -> Summary:
        facts = self._facts
        frame = self._frame[COLUMNS].dropna(axis=1, how="all")
        formats = dict.fromkeys(frame.columns[:-1], "#.3g") | {"i2": ".0%"}
        return Summary(
            f"Over the levels of {self._centres.index.names[1]}: {facts.formula}",
            self._finding,
            [
                ReportTable("Summary", frame, formats),
                self._by_centre,
                *several_fits.corrections_of_all_rows(self._corrections),
            ],
            [*self._flags, *flags_of(self._verdicts.value, facts)],
            [*self._notes, *phrases.assumptions(facts)],
        )

    @with_shared_parameters
    def plot(self, measure: _Measure = "effect", *, ax: Axes | None = None) -> Axes:
        """Draw a forest plot of one measure: each centre, their mean, and the range for a new one.

        :param measure: the name of a row of `to_frame`.
        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes().assign(site=lambda x: x.index % 4)
        >>> pooled = pc.ols("progression ~ pred + age", data).fit().meta("site")
        >>> ax = pooled.plot("slope")
        """
        check_choice("measure", measure, self._frame.index)
        ratio = self._is_ratio if measure == "effect" else measure == "observed_expected"
        reference = _REFERENCES.get(measure, float(ratio))
        centres = self._centres.loc[measure]
        pooled = self._frame.loc[measure]
        return graphs.centres(centres, pooled, self._name(measure), reference, ratio, ax)

    def _section(self) -> Section:
        methods = (
            "Estimates were pooled over the centres by a random-effects model, fitted by REML, "
            "with Hartung and Knapp's interval. The interval for a new centre uses t on two "
            "degrees of freedom fewer than there are centres. The AUC was pooled on the "
            "logit scale, and ratios on the log scale."
        )
        methods = " ".join([methods, *self._corrections])
        figures = [
            Figure(
                f"{self._name(name)} in each centre, with 95% intervals. A square's area is the "
                "centre's weight.",
                partial(self._draw, name),
            )
            for name in self._frame.dropna(subset="estimate").index
            if name != "in_the_large"
            or "observed_expected" not in self._frame.index  # the two look alike
        ]
        return Section(self.summary(), methods, figures)

    def _draw(self, measure: _Measure, ax: Any) -> Any:
        return self.plot(measure, ax=ax)
