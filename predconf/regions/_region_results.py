"""The results of the strategies that test each region."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_choice, check_level, quoted
from predconf._crossval.cross_validation import CrossValidationResults
from predconf._present import wording
from predconf._present.document import Figure, Flag, ReportTable, Section, Summary
from predconf._results.summary import flags_of
from predconf._screening.results import ScreenResults
from predconf.regions._brain import draw_map, require_volume
from predconf.regions._features import label_text
from predconf.regions._scan import LEVEL, Models, Scan, raw_score_name

_MOST_CHECKED = 10


class RegionResults(ScreenResults):
    """Made by `roi` and `searchlight`: an increment and a test for each region or sphere."""

    def __init__(
        self, models: Models, scan: Scan, unit: str, title: str, methods: str, seed: int | None
    ) -> None:
        super().__init__(scan.frame, title, models.plan.problem, methods, [], seed)
        self._models, self._predictions, self._unit = models, scan.predictions, unit
        self._chance = scan.chance

    @cached_property
    def null_mean_delta(self) -> float:
        """What ``delta`` would be by chance: its mean over regions and permutations."""
        if self.seed is None:
            return np.nan
        return float(self._models.plan.increments(self._chance)[0].mean())

    def to_frame(self) -> pd.DataFrame:
        """A row for each region, in the order of the labels.

        ``delta`` and ``partial_corr`` are means over folds. ``pvalue`` is the one-sided refitting
        permutation p-value of ``statistic``, and ``pvalue_fdr`` and ``pvalue_fwer`` correct it.
        ``r2``, ``auc`` or ``accuracy`` is the raw score, which is not adjusted. ``note`` says
        "constant" where no feature varies.
        """
        return self._frame.copy()

    def ranked(self) -> pd.DataFrame:
        """`to_frame`, with the strongest evidence first."""
        return self._ranked

    @property
    def _order(self) -> Array:
        return np.argsort(-self._frame["statistic"].to_numpy(), kind="stable")

    @property
    def _ranked(self) -> pd.DataFrame:
        return self._frame.iloc[self._order]

    @property
    def predictions(self) -> pd.DataFrame:
        """Out-of-fold predictions, rows by regions; by region and class for several classes."""
        problem, columns = self._problem, self._frame.index
        if problem.multinomial:
            columns = pd.MultiIndex.from_tuples(
                (*(name if isinstance(name, tuple) else [name]), label)
                for name in columns
                for label in problem.response.classes
            )
        values = self._predictions.reshape(len(columns), -1).T
        return pd.DataFrame(values, problem.design.index, columns, copy=True)

    def cross_validation(self, region: Any) -> CrossValidationResults:
        """One region's model, trained again, with its partition, folds and `diagnose`."""
        return self._refit(self._models.regions.place(region))

    def _refit(self, place: int) -> CrossValidationResults:
        return CrossValidationResults(self._models.learner(place), None)

    @property
    def _significant(self) -> Array:
        return np.asarray(self._frame["pvalue_fwer"] <= LEVEL)

    @property
    def _to_check(self) -> list[int]:
        """The top region may hold real signal while a missed curve lifts another one."""
        members, order = self._models.regions.members, self._order
        places, covered = [order[0]], np.zeros(len(self._models.features.names), bool)
        covered[members[order[0]]] = True
        for place in order[self._significant[order]]:
            if len(places) < _MOST_CHECKED and not covered[members[place]].any():
                places.append(place)
                covered[members[place]] = True
        return places

    @cached_property
    def _checks(self) -> tuple[list[Flag], str]:
        """The flags, and a note that says which regions were checked."""
        places, unit = self._to_check, self._unit
        found: dict[str, list[tuple[str, Flag]]] = {}
        try:
            for place in places:
                for flag in flags_of(self._refit(place).diagnose()):
                    name = label_text(self._frame.index[place])
                    found.setdefault(flag.check, []).append((name, flag))
        except PredconfError as error:
            return [], f"The assumptions were not checked. {error}"
        flags = [
            replace(hits[0][1], check=f"{check} (in {quoted([name for name, _ in hits], 3)})")
            for check, hits in found.items()
        ]
        others = f" and {len(places) - 1} other significant one(s)" * (len(places) > 1)
        return flags, (
            f"A missed curve or interaction makes a {unit} that carries only a confound "
            f"significant. This was checked in the top {unit}{others}; for any {unit}, use "
            "cross_validation(name).diagnose()."
        )

    @property
    def _beyond(self) -> str:
        adjusted = self._problem.design.confound_terms
        return "beyond the confounds" if adjusted else "with no confounds adjusted for"

    def summary(self) -> Summary:
        frame, problem, plan, unit = self._frame, self._problem, self._models.plan, self._unit
        raw, tested = raw_score_name(plan), self.seed is not None
        beyond = self._beyond
        finding = f"{len(frame):,} {unit}s were scored {beyond}. For a test, give n_resamples."
        chance = "delta is above zero even by chance."
        if tested:
            finding = (
                f"{self._significant.sum():,} of {frame['pvalue'].notna().sum():,} {unit}s predict "
                f"{problem.design.outcome_name} {beyond}, at a family-wise error of {LEVEL:.0%}."
            )
            chance = f"By chance alone, delta would be about {self.null_mean_delta:.4f}."
        shown = [raw, "delta", "partial_corr", *["pvalue", "pvalue_fwer"] * tested]
        formats = {"partial_corr": "+.3f", raw: "z.3f"}
        table = ReportTable(f"Top {unit}s", self._ranked[shown], formats, most_rows=10)
        flags, checked = self._checks
        notes = [
            f"delta is the mean fold Δ{wording.measure(problem)}; it has no sign, so read it with "
            f"partial_corr. {raw} is the raw score, which is not adjusted.",
            f"Each {unit} is judged alone: two may carry the same information, and one that is "
            "not significant may still help a model of the whole brain.",
            checked,
            *wording.design_notes(problem),
        ]
        if constant := int((frame["note"] == "constant").sum()):
            notes.insert(
                0, f"{constant:,} {unit}(s) hold only constant features, and have no test."
            )
        if plan.pooled:
            notes.insert(0, "The folds are too small to be scored apart, so their rows are pooled.")
        body: list[ReportTable | str] = [table, chance, wording.rows_sentence(problem)]
        return Summary(self._title, finding, body, flags, notes)

    def plot(self, *, ax: Any = None) -> Any:
        """The increments of the 30 regions with the strongest evidence, as bars."""
        from predconf._present import plots, style

        frame, tested = self._ranked, self.seed is not None
        label = f"Mean fold Δ{wording.measure(self._problem)} {self._beyond}"
        label += "\n(dashed: its size by chance)" * tested
        marked = frame["pvalue_fwer"] <= LEVEL if tested else None
        ax = plots.ranked_bars(frame["delta"], label, ax, marked, f"family-wise p ≤ {LEVEL}")
        if tested:
            ax.axvline(self.null_mean_delta, **style.GUIDE)
        return ax

    def _map(self, column: str, level: float | None) -> Array:
        check_choice("column", column, self._frame.columns.drop("note"))
        values = self._frame[column].astype(float)
        if level is not None:
            if self.seed is None:
                raise PredconfError("level= needs p-values. Give n_resamples, or level=None.")
            values = values.where(self._frame["pvalue_fwer"] <= check_level("level", level))
        return self._models.regions.paint(values.to_numpy())

    def to_image(self, column: str = "delta", *, level: float | None = None) -> Any:
        """A column of `to_frame` as a NIfTI image, which is NaN outside the regions.

        :param level: keep only the regions whose ``pvalue_fwer`` is at most this.
        """
        return require_volume(self._models.features.volume).to_image(self._map(column, level))

    def plot_brain(
        self,
        column: str = "delta",
        *,
        level: float | None = LEVEL,
        background: Any = None,
        ax: Any = None,
    ) -> Any:
        """Three slices through the peak of `to_image`, on the mask or on a `background` image.

        A p-value is drawn as its −log₁₀.
        """
        volume = require_volume(self._models.features.volume)
        values, label = self._map(column, level), column
        if column.startswith("pvalue"):
            values, label = -np.log10(values), f"−log₁₀ {column}"
        label += "" if level is None else f", where family-wise p ≤ {level}"
        return draw_map(volume, values, label, background, ax)

    def _section(self) -> Section:
        section = super()._section()
        if self._models.features.volume is None:
            return section
        level = None if self.seed is None else LEVEL
        brain = Figure(
            "The increments in the brain.", lambda ax: self.plot_brain(level=level, ax=ax)
        )
        return replace(section, figures=[*section.figures, brain])
