"""The results of the strategies that test each region."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts
from predconf._analyses.measures.raw import main_score
from predconf._base import Array, PredconfError, check_choice, check_level
from predconf._crossval.cross_validation import (
    CrossValidationResults,
    remarks_on_folds,
    train_folds,
)
from predconf._crossval.scoring import FoldScoring
from predconf._crossval.splits import Splits
from predconf._present.document import Figure, Flag, Section, Summary
from predconf._present.plots import bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.sentences import say_all, shared_flags
from predconf._screening.results import LEVEL, TFCE_NOTE, ScreenResults
from predconf._storage import Deferred, Sealed
from predconf.regions._brain import can_draw, draw_map, require_anatomy
from predconf.regions._features import Features, label_text
from predconf.regions._labels import Regions
from predconf.regions._scan import Models, Scan

_MOST_CHECKED = 10


def _check_regions(models: Models, frame: pd.DataFrame) -> dict[str, Verdicts]:
    """The top region may hold real signal while a missed curve lifts another significant one."""
    members, order = (
        models.regions.members,
        np.argsort(-frame["statistic"].to_numpy(), kind="stable"),
    )
    significant = (frame.filter(["pvalue_fwer", "pvalue_tfce"]) <= LEVEL).any(axis=1).to_numpy()
    verdicts: dict[str, Verdicts] = {}
    covered = np.zeros(len(models.features.names), bool)
    for place in (order[0], *order[significant[order]]):
        if len(verdicts) < _MOST_CHECKED and not covered[members[place]].any():
            covered[members[place]] = True
            with suppress(PredconfError):
                verdicts[label_text(frame.index[place])] = train_folds(
                    models.learner(place), None
                )._verdicts
    return verdicts


@dataclass(frozen=True, repr=False, eq=False)
class RegionResults(ScreenResults, kind="regions.tests"):
    """Made by `roi` and `searchlight`: an increment and a test for each region or sphere."""

    _estimator: Sealed
    _features: Features
    _regions: Regions
    _scoring: FoldScoring
    _predictions: Array
    _null_mean: Deferred[float]
    _checked: Deferred[dict[str, Verdicts]]

    @classmethod
    def of(
        cls,
        models: Models,
        scan: Scan,
        unit: str,
        title: str,
        methods: tuple[str, str],
        shape: tuple[int, ...],
        seed: int | None,
    ) -> Self:
        """`methods` are the sentences before and after those on the model."""
        scoring, splits = models.scoring, models.scoring.splits
        facts = replace(splits.facts, groups=scoring.groups.size if scoring.groups else 0)
        return cls(
            seed,
            scan.frame,
            f"{title}: {facts.formula}",
            unit,
            facts,
            phrases.model_methods(facts).join(methods),
            Deferred.known({}),
            "greater",
            shape,
            Sealed(models.estimator),
            models.features,
            models.regions,
            scoring,
            scan.predictions,
            Deferred(
                lambda: np.nan if seed is None else float(scoring.increments(scan.chance)[0].mean())
            ),
            Deferred(lambda: _check_regions(models, scan.frame)),
        )

    def _record(self) -> dict[str, Any]:
        return super()._record() | {"_scoring": self._scoring.splits.to_record()}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        record["_scoring"] = FoldScoring(Splits.from_record(record["_scoring"]))
        return cls(**record)

    @property
    def null_mean_delta(self) -> float:
        """What ``delta`` would be by chance: its mean over regions and permutations."""
        return self._null_mean.value

    def to_frame(self) -> pd.DataFrame:
        """A row for each region, in the order of the labels.

        ``delta`` and ``partial_corr`` are of all rows. ``pvalue`` is the one-sided refitting
        permutation p-value of ``statistic``, and ``pvalue_fdr`` and ``pvalue_fwer`` correct it.
        A searchlight adds ``tfce`` and ``pvalue_tfce``. ``r2``, ``auc``, ``accuracy`` or
        ``concordance`` is the raw score, which is not adjusted. ``note`` says "constant" where no
        feature varies.
        """
        return self._frame.copy()

    def ranked(self) -> pd.DataFrame:
        """`to_frame`, with the strongest evidence first."""
        return self._ranked

    @property
    def _ranked(self) -> pd.DataFrame:
        return self._frame.iloc[np.argsort(-self._frame["statistic"].to_numpy(), kind="stable")]

    @property
    def predictions(self) -> pd.DataFrame:
        """Out-of-fold predictions, rows by regions; by region and class for several classes."""
        outcome, columns = self._scoring.outcome, self._frame.index
        if outcome.depth > 1:
            columns = pd.MultiIndex.from_tuples(
                (*(name if isinstance(name, tuple) else [name]), label)
                for name in columns
                for label in outcome.classes
            )
        values = self._predictions.reshape(len(columns), -1).T
        return pd.DataFrame(values, self._scoring.setup.design.index, columns, copy=True)

    def cross_validation(self, region: Any) -> CrossValidationResults:
        """One region's model, trained again, with its partition, folds and `diagnose`."""
        models = Models(self._estimator.value, self._features, self._regions, self._scoring)
        return train_folds(models.learner(self._regions.place(region)), None)

    @property
    def _flags(self) -> list[Flag]:
        return shared_flags(self._checked.value, self._facts)

    def _notes(self) -> list[str]:
        frame, unit, checked = self._frame, self._unit, len(self._checked.value)
        where = f"was checked in the top {unit}" if checked else "could not be checked"
        if checked > 1:
            where += f" and {checked - 1} other significant one(s)"
        raw = main_score(self._scoring.outcome)
        notes = say_all(remarks_on_folds(self._scoring), self._facts)
        if constant := int((frame["note"] == "constant").sum()):
            notes.append(f"{constant:,} {unit}(s) hold only constant features, and have no test.")
        if "pvalue_tfce" in frame:
            notes.append(TFCE_NOTE)
        return [
            *notes,
            f"delta is Δ{self._facts.symbol} on all rows; it has no sign, so read it with "
            f"partial_corr. {raw} is the raw score, which is not adjusted.",
            f"Each {unit} is judged alone: two may carry the same information, and one that is "
            "not significant may still help a model of the whole brain.",
            f"A missed curve or interaction makes a {unit} that carries only a confound "
            f"significant. This {where}; for any {unit}, use cross_validation(name).diagnose().",
            *say_all(self._facts.remarks, self._facts),
        ]

    def summary(self) -> Summary:
        frame, facts, unit = self._frame, self._facts, self._unit
        beyond = phrases.beyond(facts)
        raw, tested = main_score(self._scoring.outcome), self.seed is not None
        finding = f"{len(frame):,} {unit}s were scored {beyond}. For a test, give n_resamples."
        chance = "delta is above zero even by chance."
        shown = [raw, "delta", "partial_corr"]
        if tested:
            shown += ["pvalue", "pvalue_fwer", "pvalue_tfce"]
            finding = self._finding(f"predict {facts.outcome}")
            chance = f"By chance alone, delta would be about {self.null_mean_delta:.4f}."
        formats = {"partial_corr": "+.3f", raw: "z.3f"}
        table = ReportTable(f"Top {unit}s", self._ranked.filter(shown), formats, most_rows=10)
        body: list[ReportTable | str] = [table, chance, phrases.rows_sentence(facts)]
        return Summary(self._title, finding, body, self._flags, self._notes())

    def _as_matrix(self, values: pd.Series) -> pd.DataFrame:
        if not self._regions.symmetric:
            return super()._as_matrix(values)
        networks = values.index.unique(0).append(values.index.unique(1)).unique()
        half = values.unstack().reindex(index=networks, columns=networks)
        return half.fillna(half.T).rename_axis(index=None, columns=None)

    def _plot_ranking(self, label: str, ax: Any) -> Any:
        """The bars are the statistic, which ranks them. Each has its increment beside it."""
        frame, tested = self._ranked, self.seed is not None
        marked = frame[self._corrected[0]] <= LEVEL if tested else None
        aside = f"Δ{self._facts.symbol} {phrases.beyond(self._facts)}"
        name = f"Studentised fold sum\n(at the right: {aside})"
        asides = [f"{x:.4f}" if np.isfinite(x) else "" for x in frame["delta"]]
        return bars.ranked_bars(frame["statistic"], name, ax, marked, label, asides=asides)

    def _map(self, column: str, level: float | None) -> Array:
        check_choice("column", column, self._frame.columns.drop("note"))
        values, test = (
            self._frame[column].astype(float),
            "pvalue_tfce" if "tfce" in column else "pvalue_fwer",
        )
        if level is not None:
            if self.seed is None:
                raise PredconfError("level= needs p-values. Give n_resamples, or level=None.")
            values = values.where(self._frame[test] <= check_level("level", level))
        return self._regions.paint(values.to_numpy())

    def to_image(self, column: str = "delta", *, level: float | None = None) -> Any:
        """A column of `to_frame` as an image like the atlas or mask, NaN outside the regions.

        :param level: keep only the regions whose ``pvalue_fwer`` is at most this; for the
            two TFCE columns, their ``pvalue_tfce``.
        """
        return require_anatomy(self._features.anatomy).to_image(self._map(column, level))

    def plot_brain(
        self,
        column: str = "delta",
        *,
        level: float | None = LEVEL,
        background: Any = None,
        ax: Any = None,
    ) -> Any:
        """Three slices through the peak of `to_image`, on the mask or on a `background` image.

        A surface is seen from both sides, on its own mesh or that of `background`. A p-value is
        drawn as its −log₁₀. `level` is as in `to_image`, so ``"tfce"`` shows the clusters.
        """
        anatomy = require_anatomy(self._features.anatomy)
        values, label = self._map(column, level), column
        if column.startswith("pvalue"):
            values, label = -np.log10(values), f"−log₁₀ {column}"
        if level is not None:
            label += f", where family-wise p ≤ {level}{' (TFCE)' if 'tfce' in column else ''}"
        return draw_map(anatomy, values, label, background, ax)

    def _section(self) -> Section:
        section = super()._section()
        if not can_draw(self._features.anatomy):
            return section
        level = None if self.seed is None else LEVEL
        brain = Figure(
            "The increments in the brain.", lambda ax: self.plot_brain(level=level, ax=ax)
        )
        figures = [*section.figures, brain]
        if "tfce" in self._frame:
            caption = "The significant clusters."
            figures.append(Figure(caption, lambda ax: self.plot_brain("tfce", ax=ax)))
        return replace(section, figures=figures)
