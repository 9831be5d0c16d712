"""The results of the strategies that fit one model to all regions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, check_choice
from predconf._crossval.cross_validation import CrossValidationResults, remarks_on_folds
from predconf._present.document import Figure, Section, Summary
from predconf._present.plots.bars import ranked_bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.sentences import flags_of, say_all
from predconf._results.permutation import PermutationResults
from predconf._results.presentable import Presentable
from predconf._storage import Storable
from predconf.regions._brain import can_draw, draw_map, require_anatomy
from predconf.regions._images import Anatomy, Volume
from predconf.regions._labels import Regions

_NOT_ADJUSTED = (
    "The weights and ranks are not adjusted for the confounds: a region that carries only a "
    "confound can come first. To test a region, use roi()."
)


@dataclass(frozen=True)
class Strategy(Storable, kind="regions.strategy"):
    """How a strategy presents itself."""

    title: str
    methods: str
    key: str  # the column that ranks the regions
    meaning: str  # of that column
    shown: Sequence[str]
    notes: Sequence[str] = ()
    seed: int | None = None


class WeightResults(Presentable, kind="regions.weights"):
    """Made by `select`, `sparse`, `mkl` and `summarize_weights`.

    The increment and its test are those of the whole model, and are adjusted for the confounds.
    The weights only describe that model, and are not.
    """

    def __init__(
        self,
        model: CrossValidationResults,
        strategy: Strategy,
        regions: Regions,
        anatomy: Anatomy | None,
        frame: pd.DataFrame,
        features: pd.DataFrame,
        rank_stability: float,
        permutation: PermutationResults | None = None,
    ) -> None:
        self._strategy, self._regions, self._anatomy = strategy, regions, anatomy
        self._frame, self._features = frame, features
        #: The whole model's cross-validation, with its predictions, folds and estimators.
        self.model = model
        #: The mean Spearman correlation between two folds' rankings of the regions.
        self.rank_stability = rank_stability
        #: The latest permutation test of the whole model, if one was run.
        self.permutation: PermutationResults | None = permutation

    def _record(self) -> dict[str, Any]:
        record: dict[str, Any] = {
            "model": self.model,
            "strategy": self._strategy,
            "regions": self._regions,
        }
        record |= {"anatomy": self._anatomy, "frame": self._frame, "features": self._features}
        return record | {"rank_stability": self.rank_stability, "permutation": self.permutation}

    def _sections(self) -> list[Section]:
        return [self._section(), *([self.permutation._section()] if self.permutation else [])]

    @property
    def partition(self) -> pd.Series:
        """The whole model's partition. ``prediction`` is the adjusted increment."""
        return self.model.partition

    def permutation_test(self, n_resamples: int = 999, **options: Any) -> PermutationResults:
        """Test the whole model as `cross_validate` does. Selection and tuning are repeated."""
        self.permutation = self.model.permutation_test(n_resamples, **options)
        return self.permutation

    def diagnose(self) -> pd.DataFrame:
        """The checks that concern the whole model's test."""
        return self.model.diagnose()

    def to_frame(self) -> pd.DataFrame:
        """A row for each region, in the order of the labels. No column is adjusted.

        ``weight`` is NW, the mean absolute weight of the region's features, and ``share`` is its
        part of the sum over regions; ``pattern`` and ``pattern_share`` are the same for the
        activation pattern. ``rank`` orders the first column; ``mean_rank`` and ``rank_sd``
        describe the folds' own rankings.
        """
        return self._frame.copy()

    def ranked(self) -> pd.DataFrame:
        """`to_frame`, sorted by rank."""
        return self._frame.iloc[np.lexsort((-self._frame["weight"], self._frame["rank"]))]

    @property
    def features(self) -> pd.DataFrame:
        """A row for each feature: its ``region``, signed ``weight`` and ``pattern``, and more.

        For several classes, weight and pattern are mean magnitudes over the classes.
        """
        return self._features.copy()

    def summary(self) -> Summary:
        model, strategy, test = self.model, self._strategy, self.permutation
        facts = model._analysis.facts
        tested = "permutation_test() gives a test that trains the model again."
        if test:
            tested = (
                f"Test of the whole model, trained again in {test.n_resamples:,} permutations: "
                f"{phrases.state_p(test)}."
            )
        formats = {"mean_rank": ".1f", "rank_sd": ".1f", "weight": ".3g"}
        formats = dict.fromkeys(strategy.shown, ".3f") | formats
        shown = self.ranked()[[*strategy.shown, "mean_rank", "rank_sd"]]
        ranking = f"{strategy.key} is the {strategy.meaning}."
        if not np.isnan(self.rank_stability):
            ranking += f" The folds' rankings correlate {self.rank_stability:.2f} (Spearman)."
        body: list[ReportTable | str] = [
            phrases.partition_table(facts, {facts.symbol: self.partition}),
            tested,
            ReportTable("Top regions (not adjusted)", shown, formats, most_rows=10),
            ranking,
            phrases.rows_sentence(facts) + phrases.performance_sentence(model.performance),
        ]
        remarks = [
            *remarks_on_folds(model._scoring),
            *facts.remarks,
            *(test._remarks[1:] if test else ()),
        ]
        shares = phrases.partition_sentence(facts, self.partition)
        finding = f"{shares} ({phrases.state_test(model.test())})."
        notes = [_NOT_ADJUSTED, *strategy.notes, *say_all(remarks, facts)]
        return Summary(
            f"{strategy.title}: {facts.formula}",
            finding,
            body,
            flags_of(model._verdicts, facts),
            notes,
        )

    def plot(self, *, ax: Any = None) -> Any:
        """The first 30 regions, as bars."""
        meaning = self._strategy.meaning
        label = f"{meaning[0].upper()}{meaning[1:]}\n(not adjusted for the confounds)"
        return ranked_bars(self.ranked()[self._strategy.key], label, ax)

    def _map(self, column: str | None, voxels: bool) -> tuple[str, Array]:
        table = self._features.drop(columns="region") if voxels else self._frame
        if column is None:
            column = "weight" if voxels else self._strategy.key
        check_choice("column", column, table.columns)
        values = table[column].to_numpy(dtype=float)
        return column, values if voxels else self._regions.paint(values)

    def to_image(self, column: str | None = None, *, voxels: bool = False) -> Any:
        """A column of `to_frame` as an image like the atlas, which is NaN outside the regions.

        :param column: the default is the one that ranks the regions.
        :param voxels: take the column from `features`; the default is then ``"weight"``.
        """
        image = require_anatomy(self._anatomy).to_image(self._map(column, voxels)[1])
        if isinstance(self._anatomy, Volume):
            image.header["descrip"] = "not adjusted for the confounds"
        return image

    def plot_brain(
        self,
        column: str | None = None,
        *,
        voxels: bool = False,
        background: Any = None,
        ax: Any = None,
    ) -> Any:
        """Three slices through the peak of `to_image`, on the mask or on a `background` image."""
        anatomy, (column, values) = require_anatomy(self._anatomy), self._map(column, voxels)
        return draw_map(
            anatomy, values, f"{column} (not adjusted for the confounds)", background, ax
        )

    def _section(self) -> Section:
        strategy, splits = self._strategy, self.model._splits
        methods = (
            f"{strategy.methods} It was cross-validated {splits.description}. "
            f"{phrases.model_methods(self.model._analysis.facts)} The weights "
            "describe the model, and were not adjusted for the confounds."
        )
        figures = [
            Figure("The whole model's partition.", lambda ax: self.model.plot(ax=ax)),
            Figure("The regions, not adjusted.", lambda ax: self.plot(ax=ax)),
        ]
        if can_draw(self._anatomy):
            figures.append(Figure("The same in the brain.", lambda ax: self.plot_brain(ax=ax)))
        formats = dict.fromkeys(["rank", "mean_rank", "rank_sd"], ".1f")
        formats |= dict.fromkeys(["weight", "pattern"], ".3g")
        table = ReportTable("All regions (not adjusted)", self.ranked(), formats, most_rows=100)
        return Section(self.summary(), methods, figures, [table], strategy.seed)
