"""This module has the results of the strategies that fit one model to all regions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack, get_args

import numpy as np
import pandas as pd

from predconf._base import Array, check_choice
from predconf._crossval.cross_validation import CrossValidationDetails, CrossValidationResults
from predconf._crossval.training import ADJUSTED_METHODS
from predconf._present.document import Figure, Section, Summary
from predconf._present.plots.region_bars import region_bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.sentences import say_all
from predconf._results.permutation import PermutationResults
from predconf._results.presentable import Presentable
from predconf._results.summary import flags_beside
from predconf._storage import Storable
from predconf.regions._brain import can_draw, draw_map, place_regions, require_anatomy
from predconf.regions._effects import with_clear_directions
from predconf.regions._images import Anatomy, Volume
from predconf.regions._labels import Regions
from predconf.regions._parameters import with_region_parameters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from predconf.regions._arguments import Image, LoadedImage, Names, PermutationOptions

WeightPlot: TypeAlias = Literal[
    "weight", "share", "pattern", "pattern_share", "selected", "frequency", "kernel_weight"
]

_MOST_BARS = 30
_NOT_ADJUSTED = (
    "The weights and ranks are not adjusted for the confounds: a region that carries only a "
    'confound can come first. To rank what lies beyond them, use train="adjusted". To test a '
    "region, use roi()."
)
_ADJUSTED = (
    "The weights and ranks describe what the confounds leave of the features. They are no test: "
    "some region comes first even in noise. To test a region, use roi()."
)
#: These say which question the weights answer, by whether the model was trained on residuals.
_QUESTIONS = {
    True: "The map shows where the signal beyond the confounds lies.",
    False: "The map shows what the model uses, confounds included.",
}
_MEANINGS = {
    "weight": "mean absolute weight of the region's features",
    "share": "region's share of the mean absolute weights",
    "pattern": "mean absolute activation pattern of the region's features",
    "pattern_share": "region's share of the mean absolute activation patterns",
    "selected": "share of the region's features that a fold uses",
}


@dataclass(frozen=True)
class Strategy(Storable, kind="regions.strategy"):
    """This records how a strategy's results are titled, ranked and described."""

    title: str
    methods: str  # the text of the report's methods section
    key: str  # the column that ranks the regions
    meaning: str  # of that column
    shown: Sequence[str]  # the columns that the summary's table shows
    notes: Sequence[str] = ()
    seed: int | None = None
    threshold: float | None = None  # the frequency from which a feature is stable


class WeightResults(Presentable, kind="regions.weights"):
    """These results hold one model of all regions, and say where its weight lies.

    `select`, `sparse`, `mkl` and `summarize_weights` make them.

    The increment and its test are those of the whole model, and are adjusted for the confounds.
    The weights only describe that model, and are adjusted unless it had ``train="raw"``.

    >>> import numpy as np
    >>> from predconf import regions
    >>> rng = np.random.default_rng(0)
    >>> age, trait, noise = rng.normal(size=(3, 200))
    >>> data = {"memory": trait - age + noise, "age": age}
    >>> X = np.column_stack([trait, age, 0 * age]) + rng.normal(size=(200, 3))
    >>> labels = ["hippocampus", "ventricle", "cuneus"]
    >>> results = regions.summarize_weights(X, labels, "memory ~ pred + age", data)
    >>> results.features["weight"].abs().idxmax()
    0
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
        by_fold: dict[str, Array] | None = None,
    ) -> None:
        self._strategy = strategy
        self._regions = regions
        self._anatomy = anatomy
        self._frame = frame
        self._features = features
        self._by_fold = by_fold or {}  # some columns, each as (folds, regions)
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
        record["by_fold"] = self._by_fold
        return record | {"rank_stability": self.rank_stability, "permutation": self.permutation}

    @property
    def _details(self) -> CrossValidationDetails:
        return CrossValidationDetails(self.model)

    def _sections(self) -> list[Section]:
        return [self._section(), *([self.permutation._section()] if self.permutation else [])]

    @property
    def partition(self) -> pd.Series:
        """This splits the outcome's variation between the whole model and the confounds.

        Its entry ``prediction`` is the increment: what the model adds to the confounds.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.summarize_weights(X, labels, "progression ~ pred + bmi", data)
        >>> results.partition.round(2).to_dict()
        {'prediction': 0.12, 'shared': -0.01, 'confounds': 0.35, 'unexplained': 0.54}
        """
        return self.model.partition

    def permutation_test(
        self, n_resamples: int = 999, **options: Unpack[PermutationOptions]
    ) -> PermutationResults:
        """Test that the features add nothing, by shuffling them and cross-validating again.

        The test is of the whole model, and repeats its selection and tuning. The summary and the
        report then show it.

        :param n_resamples: the number of permutations.
        :param options: ``rng`` (a seed), ``blocks`` (shuffle only within these), ``groups`` (rows
            that move together), ``statistic``, ``alternative`` and ``n_jobs``. They are those of
            `CrossValidationResults.permutation_test`.
        :returns: `PermutationResults`, with the ``pvalue``.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.summarize_weights(X, labels, "progression ~ pred + bmi", data)
        >>> results.permutation_test(19, rng=0).pvalue
        0.05
        """
        self.permutation = self.model.permutation_test(n_resamples, **options)
        return self.permutation

    def diagnose(self) -> pd.DataFrame:
        """Check the assumptions of the whole model's test.

        :returns: a data frame with a row for each check, and advice where one is flagged.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.summarize_weights(X, labels, "progression ~ pred + bmi", data)
        >>> "advice" in results.diagnose()
        True
        """
        return self.model.diagnose()

    def to_frame(self) -> pd.DataFrame:
        """Give the weight of each region, in the order of the labels.

        - ``weight`` is the mean absolute weight of the region's features, and ``share`` is its part
          of the sum over regions.
        - ``pattern`` and ``pattern_share`` are the same for the activation pattern, which says how
          much a feature moves with the prediction.
        - ``rank`` orders the first column. ``mean_rank`` and ``rank_sd`` describe the folds' own
          rankings.
        - ``direction`` is the partial correlation of the region's mean standardised feature, given
          the confounds.

        :returns: a data frame with a row for each region. `select`, `sparse` and `mkl` add columns
            of their own.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.summarize_weights(X, labels, "progression ~ pred + bmi", data)
        >>> results.to_frame()["share"].round(1).to_dict()
        {'lipids': 0.8, 'sugar': 0.2}
        """
        return self._frame.copy()

    def _numbers(self) -> dict[str, Any]:
        whole = {"partition": self.partition, "test": self.model.test()}
        whole["increment"] = self.model.increment
        whole["permutation"] = self.permutation.to_dict() if self.permutation else None
        train = self._details.training.name
        return super()._numbers() | whole | {"train": train, "features": self._features}

    @property
    def _adjustment(self) -> str:
        return "adjusted" if self._details.training.adjusted else "not adjusted"

    def ranked(self) -> pd.DataFrame:
        """Give the table of `to_frame`, sorted by ``rank``.

        :returns: a data frame with a row for each region.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.summarize_weights(X, labels, "progression ~ pred + bmi", data)
        >>> results.ranked().index[0]
        'lipids'
        """
        return self._frame.iloc[np.lexsort((-self._frame["weight"], self._frame["rank"]))]

    @property
    def features(self) -> pd.DataFrame:
        """This table gives each feature's ``region``, and its signed ``weight`` and ``pattern``.

        For several classes, weight and pattern are mean magnitudes over the classes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.summarize_weights(X, labels, "progression ~ pred + bmi", data)
        >>> results.features["weight"].round().to_dict()
        {'s3': -8.0, 's5': 22.0, 's6': 4.0}
        """
        return self._features.copy()

    def _table(self, which: str, rows: int) -> ReportTable:
        shown = self._strategy.shown
        formats = {"mean_rank": ".1f", "rank_sd": ".1f", "weight": "#.3g", "direction": "+.3f"}
        frame = self.ranked().filter([*shown, "direction", "mean_rank", "rank_sd"])
        return ReportTable(
            f"{which} regions ({self._adjustment})",
            frame.dropna(axis=1, how="all"),
            dict.fromkeys(shown, ".3f") | formats,
            most_rows=rows,
        )

    def summary(self) -> Summary:
        """Say in words what was found.

        :returns: a summary to print, with the finding, the top regions, the flags and the notes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.summarize_weights(X, labels, "progression ~ pred + bmi", data)
        >>> print(results.summary().title)
        Weights by region: progression ~ pred + bmi
        """
        model = self.model
        strategy = self._strategy
        test = self.permutation
        facts = self._details.facts
        tested = "permutation_test() gives a test that trains the model again."
        if test:
            tested = (
                f"Test of the whole model, trained again in {test.n_resamples:,} permutations: "
                f"{phrases.state_permutation_pvalue(test)}."
            )
        adjusted = self._details.training.adjusted
        scores = "" if adjusted else phrases.performance_sentence(model.performance)
        ranking = f"{strategy.key} is the {strategy.meaning}."
        if "pattern_share" in strategy.shown:
            ranking += f" pattern_share is the {_MEANINGS['pattern_share']}."
        ranking += (
            " direction is the partial correlation of the region's mean feature with the outcome, "
            "given the confounds. mean_rank and rank_sd describe the region's rank in the folds."
        )
        if not np.isnan(self.rank_stability):
            ranking += f" The folds' rankings correlate {self.rank_stability:.2f} (Spearman)."
        body: list[ReportTable | str] = [
            phrases.partition_table(facts, {facts.symbol: self.partition}),
            tested,
            self._table("Top", 10),
            ranking,
            phrases.rows_sentence(facts) + scores,
        ]
        remarks = [
            *self._details.remarks_on_scoring,
            *facts.remarks,
            *(test._remarks[1:] if test else ()),
        ]
        notes = [
            *model.conclusion.corrections,
            _ADJUSTED if adjusted else _NOT_ADJUSTED,
            *self._details.training_notes,
            *strategy.notes,
        ]
        notes += say_all(remarks, facts)
        return Summary(
            f"{strategy.title}: {facts.formula}",
            f"{model.conclusion.sentence} {_QUESTIONS[adjusted]}"
            if facts.confounds
            else model.conclusion.sentence,
            body,
            flags_beside(model),
            notes,
        )

    @with_region_parameters
    def plot(self, kind: WeightPlot | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw the first 30 regions that are not at zero, as bars, with a dot for each fold.

        :param kind: the column of `to_frame` to draw, such as ``"pattern"``. The default is the one
            that ranks the regions. ``"frequency"`` has a dot for each region's most stable feature.
        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.summarize_weights(X, labels, "progression ~ pred + bmi", data)
        >>> ax = results.plot("pattern")
        """
        strategy = self._strategy
        frame = with_clear_directions(self._frame, self.model.nobs)
        column = strategy.key if kind is None else kind
        check_choice("kind", column, [name for name in get_args(WeightPlot) if name in frame])
        order = np.lexsort((-frame["weight"], -frame[column].fillna(0)))
        dots = {}
        line = None
        if column in self._by_fold:
            dots["each fold"] = self._by_fold[column][:, order]
        if column == "frequency":
            dots["most stable feature"] = frame["max_frequency"].to_numpy()[None, order]
            line = "threshold for a feature", strategy.threshold or np.nan
        meaning = strategy.meaning if column == strategy.key else _MEANINGS[column]
        return region_bars(
            frame.iloc[order].rename(columns={column: "size"}),
            f"{phrases.capitalized(meaning)}\n({self._adjustment} for the confounds)",
            ax,
            rows=int(np.clip((frame[column] > 0).sum(), 1, _MOST_BARS)),
            target=self._details.facts.target,
            dots=dots,
            line=line,
        )

    def _map(
        self, column: str | None, voxels: bool, atlas: Any, names: Any
    ) -> tuple[str, Anatomy, Array]:
        table = self._features.drop(columns="region") if voxels else self._frame
        if column is None:
            column = "weight" if voxels else self._strategy.key
        check_choice("column", column, table.columns)
        if not voxels:
            return column, *place_regions(table[column], self._regions, self._anatomy, atlas, names)
        if atlas is None and names is None:
            return column, require_anatomy(self._anatomy), table[column].to_numpy(float)
        return column, *place_regions(table[column], self._regions, None, atlas, names)

    @with_region_parameters
    def to_image(
        self,
        column: str | None = None,
        *,
        voxels: bool = False,
        atlas: Image | None = None,
        names: Names | None = None,
    ) -> LoadedImage:
        """Put a value for each region into an image, to save or to view elsewhere.

        :param column: the column of `to_frame` that gives the values. The default is the one that
            ranks the regions.
        :param voxels: True gives each feature its own value, from a column of `features`, which is
            ``"weight"`` by default. An `atlas` is then matched to the names of the features.
        :returns: an image in the format of the atlas, with NaN outside the regions.

        >>> import nibabel
        >>> import numpy as np
        >>> from predconf import regions
        >>> scans = np.random.default_rng(0).normal(size=(2, 1, 1, 60))
        >>> data = {"memory": scans[0, 0, 0] + np.sin(range(60))}
        >>> X = nibabel.Nifti1Image(scans, np.eye(4))
        >>> atlas = nibabel.Nifti1Image(np.array([[[1.0]], [[2.0]]]), np.eye(4))
        >>> results = regions.summarize_weights(X, atlas, "memory ~ pred", data)
        >>> results.to_image().get_fdata().ravel().round(1).tolist()
        [1.0, 0.0]
        """
        _, anatomy, values = self._map(column, voxels, atlas, names)
        image = anatomy.to_image(values)
        if isinstance(anatomy, Volume):
            image.header["descrip"] = f"{self._adjustment} for the confounds"
        return image

    @with_region_parameters
    def plot_brain(
        self,
        column: str | None = None,
        *,
        voxels: bool = False,
        atlas: Image | None = None,
        names: Names | None = None,
        background: Image | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw a value for each region on the brain.

        A volume is cut in three slices through the peak, and a surface is seen from both sides.

        :param column: the column of `to_frame` that gives the values. The default is the one that
            ranks the regions.
        :param voxels: True gives each feature its own value, from a column of `features`, which is
            ``"weight"`` by default. An `atlas` is then matched to the names of the features.
        :returns: the matplotlib axes.

        >>> import nibabel
        >>> import numpy as np
        >>> from predconf import regions
        >>> scans = np.random.default_rng(0).normal(size=(2, 1, 1, 60))
        >>> data = {"memory": scans[0, 0, 0] + np.sin(range(60))}
        >>> X = nibabel.Nifti1Image(scans, np.eye(4))
        >>> atlas = nibabel.Nifti1Image(np.array([[[1.0]], [[2.0]]]), np.eye(4))
        >>> results = regions.summarize_weights(X, atlas, "memory ~ pred", data)
        >>> ax = results.plot_brain()
        """
        column, anatomy, values = self._map(column, voxels, atlas, names)
        adjustment = "adjusted" if column == "direction" else self._adjustment
        return draw_map(
            anatomy, values, f"{column} ({adjustment} for the confounds)", background, ax
        )

    def _section(self) -> Section:
        strategy = self._strategy
        splits = self._details.splits
        methods = (
            f"{strategy.methods} It was cross-validated {splits.description}. "
            f"{ADJUSTED_METHODS if self._adjustment == 'adjusted' else ''}"
            f"{phrases.model_methods(self._details.facts)} The weights describe the model, "
            f"and were {self._adjustment} for the confounds."
        )
        figures = [
            Figure(
                "What the whole model and the confounds explain.", lambda ax: self.model.plot(ax=ax)
            ),
            Figure(
                f"The regions, ranked by the {strategy.meaning}. This is no test of a region.",
                lambda ax: self.plot(ax=ax),
            ),
        ]
        if can_draw(self._anatomy):
            figures.append(Figure("The same in the brain.", lambda ax: self.plot_brain(ax=ax)))
        table = self._table("All", 100)
        return Section(self.summary(), methods, figures, [table], strategy.seed)
