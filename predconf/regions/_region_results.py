"""This module has the results of the strategies that test each region."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, get_args

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts
from predconf._analyses.many.conclusions import unhandled
from predconf._analyses.measures.raw import main_score
from predconf._base import Array, PredconfError, check_choice, check_level, quoted
from predconf._crossval.cross_validation import (
    CrossValidationDetails,
    CrossValidationResults,
    remarks_on_scoring,
    train_folds,
)
from predconf._crossval.scoring import FoldScoring
from predconf._crossval.splits import Splits
from predconf._crossval.training import BACKWARDS_ADVICE
from predconf._fit.grouping import Grouping
from predconf._model.fold_remarks import remarks_on_folds
from predconf._present.document import Figure, Flag, Section, Summary
from predconf._present.plots.region_bars import region_bars
from predconf._present.tables import ReportTable
from predconf._present.text import many, phrases
from predconf._present.text.sentences import say_all, shared_flags
from predconf._screening.results import LEVEL, TFCE_NOTE, ScreenResults
from predconf._storage import Deferred, Sealed
from predconf.regions._brain import can_draw, draw_map, place_regions
from predconf.regions._correcting import ConcludedScan
from predconf.regions._effects import with_clear_directions
from predconf.regions._features import Features, label_text
from predconf.regions._images import Anatomy
from predconf.regions._labels import Regions
from predconf.regions._parameters import with_region_parameters
from predconf.regions._scan import Models, as_z

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from predconf.regions._arguments import Image, LoadedImage, Names

RegionPlot: TypeAlias = Literal["ranking", "increment", "course", "map"]

_MOST_CHECKED = 10
_FEWEST_BARS = 30
_ALL_BARS = 70
_MOST_BARS = 150
_BARS_BEYOND = 4  # the last significant region, and three more
_MOST_NAMED = 30
_PVALUES_NOTE = (
    "pvalue_fwer is the one-sided p-value, corrected for the number of {unit}s. They are ranked "
    "by their test statistic, so delta need not fall in order."
)


def _null_mean(concluded: ConcludedScan) -> float:
    """Average the increments under permutation, by the same rule as those of the table."""
    scoring = concluded.null_scoring
    delta, correlation = scoring.increments(concluded.scan.null_predictions)
    return float(np.mean(np.where(scoring.splits.options.correct & (correlation < 0), 0, delta)))


def _check_regions(concluded: ConcludedScan) -> dict[str, Verdicts]:
    """Check the test's assumptions in the top region, and in significant ones that do not overlap.

    The top region may hold real signal while a misspecified confound lifts another significant one.
    With ``correct=True`` those were checked already, which leaves the top region's other checks.
    """
    models = concluded.models
    frame = concluded.scan.frame
    correct = models.scoring.splits.options.correct
    most = 1 if correct else _MOST_CHECKED
    members = models.regions.members
    order = np.argsort(-frame["statistic"].to_numpy(), kind="stable")
    significant = (frame.filter(["pvalue_fwer", "pvalue_tfce"]) <= LEVEL).any(axis=1).to_numpy()
    verdicts: dict[str, Verdicts] = {}
    covered = np.zeros(len(models.features.names), bool)
    for place in (order[0], *order[significant[order]]):
        if len(verdicts) < most and not covered[members[place]].any():
            covered[members[place]] = True
            with suppress(PredconfError):
                details = CrossValidationDetails(train_folds(models.learner(place), None))
                verdicts[label_text(frame.index[place])] = details.verdicts
    if correct:
        return {
            name: unhandled(of_region, concluded.corrections)
            for name, of_region in verdicts.items()
        }
    return verdicts


@dataclass(frozen=True, repr=False, eq=False)
class RegionResults(ScreenResults, kind="regions.tests"):
    """These results hold an increment and a test for each region or sphere.

    `roi` and `searchlight` make them.

    :ivar seed: the number to give as ``rng`` to get the same permutations again, or None if there
        were none.

    >>> import numpy as np
    >>> from predconf import regions
    >>> rng = np.random.default_rng(0)
    >>> age, trait, noise = rng.normal(size=(3, 200))
    >>> data = {"memory": trait - age + noise, "age": age}
    >>> X = np.column_stack([trait, age, 0 * age]) + rng.normal(size=(200, 3))
    >>> labels = ["hippocampus", "ventricle", "cuneus"]
    >>> results = regions.roi(X, labels, "memory ~ pred + age", data, rng=0)
    >>> row = results.to_dict()["table"]["hippocampus"]
    >>> row["pvalue_fwer"], row["direction"] > 0
    (0.001, True)
    """

    _estimator: Sealed
    _features: Features
    _regions: Regions
    _scoring: FoldScoring
    _predictions: Array
    _null_mean: Deferred[float]  # the mean increment under permutation
    _checked: Deferred[dict[str, Verdicts]]  # the assumption checks, by the name of the region
    _threshold: float = np.nan  # a larger statistic is significant, family-wise

    @classmethod
    def of(
        cls,
        models: Models,
        concluded: ConcludedScan,
        unit: str,
        title: str,
        methods: tuple[str, str],
        shape: tuple[int, ...],
        seed: int | None,
    ) -> Self:
        """Make the results of a scan. `methods` are the sentences before and after those on the
        model.
        """
        scoring = models.scoring
        splits = models.scoring.splits
        scan = concluded.scan
        facts = replace(splits.facts, groups=scoring.groups.size if scoring.groups else 0)
        folds = Grouping.of(splits.folds_in(0)) if splits.partitions else None
        on_folds = remarks_on_folds(splits.confound_model, replace(splits.options, folds=folds))
        facts = replace(facts, remarks=[*facts.remarks, *on_folds])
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
            Deferred(lambda: np.nan if seed is None else _null_mean(concluded)),
            Deferred(lambda: _check_regions(concluded)),
            scan.threshold,
            _corrections=concluded.corrections,
        )

    def _record(self) -> dict[str, Any]:
        scoring = self._scoring
        return super()._record() | {
            "_scoring": scoring.splits.to_record(),
            "train": scoring.training,
        }

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        record["_scoring"] = FoldScoring(
            Splits.from_record(record["_scoring"]), record.pop("train", None)
        )
        return cls(**record)

    @property
    def null_mean_delta(self) -> float:
        """This is what ``delta`` would be by chance: its mean over regions and permutations.

        It is NaN if there were no permutations.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> formula = "progression ~ pred + bmi"
        >>> results = pc.regions.roi(X, labels, formula, data, n_resamples=19, rng=0)
        >>> results.null_mean_delta < 0.01
        True
        """
        return self._null_mean.value

    def to_frame(self) -> pd.DataFrame:
        """Give the result of each region, in the order of the labels.

        - ``delta`` is the increment beyond the confounds, with the 95% interval ``delta_low`` to
          ``delta_high``. It and ``partial_corr`` are those of the prediction on all rows. Both are
          0 where the prediction runs against the outcome.
        - ``direction`` is the partial correlation of the region's mean standardised feature. It
          says whether the region rises or falls with the outcome.
        - ``statistic`` is the sum of the folds' z scores, and ``pvalue`` is its one-sided p-value
          from permutations that train the model again.
        - ``pvalue_fwer`` is corrected for the family-wise error, and ``pvalue_fdr`` for the false
          discovery rate. A searchlight adds ``tfce`` and ``pvalue_tfce``, the test of clusters.
        - ``r2``, ``auc``, ``accuracy`` or ``concordance`` is the raw score, which is not adjusted.
          It is NaN with ``train="adjusted"``.
        - ``note`` says "constant" where no feature varies, and "backwards" where the prediction
          clearly runs against the outcome.
        - ``status`` is as in a `Conclusion`, by the p-value that the summary uses.
        - ``corrected_for`` says what these numbers allow for that the formula does not.
          ``delta_formula`` and ``pvalue_formula`` are those of the formula as typed.

        :returns: a data frame with a row for each region.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.roi(X, labels, "progression ~ pred + bmi", data, n_resamples=0)
        >>> results.to_frame()["delta"].round(2).to_dict()
        {'lipids': 0.13, 'sugar': 0.03}
        """
        return self._frame.copy()

    def _numbers(self) -> dict[str, Any]:
        return super()._numbers() | {"train": self._scoring.training.name}

    def ranked(self) -> pd.DataFrame:
        """Give the table of `to_frame`, with the strongest evidence first.

        :returns: a data frame with a row for each region.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.roi(X, labels, "progression ~ pred + bmi", data, n_resamples=0)
        >>> results.ranked().index[0]
        'lipids'
        """
        return self._ranked

    @property
    def _ranked(self) -> pd.DataFrame:
        return self._frame.iloc[np.argsort(-self._frame["statistic"].to_numpy(), kind="stable")]

    @property
    def predictions(self) -> pd.DataFrame:
        """These are the out-of-fold predictions, with a column for each region.

        With several classes, there is a column for each region and class.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.roi(X, labels, "progression ~ pred + bmi", data, n_resamples=0)
        >>> results.predictions.shape
        (442, 2)
        """
        outcome = self._scoring.outcome
        columns = self._frame.index
        if outcome.rows_per_obs > 1:
            columns = pd.MultiIndex.from_tuples(
                (*(name if isinstance(name, tuple) else [name]), label)
                for name in columns
                for label in outcome.classes
            )
        values = self._predictions.reshape(len(columns), -1).T
        return pd.DataFrame(values, self._scoring.confound_model.design.index, columns, copy=True)

    def cross_validation(self, region: Hashable) -> CrossValidationResults:
        """Train one region's model again, to look at it closely.

        :param region: its label, as in the index of `to_frame`.
        :returns: `CrossValidationResults`, with the region's partition, folds and ``diagnose()``.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.roi(X, labels, "progression ~ pred + bmi", data, n_resamples=0)
        >>> round(results.cross_validation("lipids").partial_r2, 2)
        0.18
        """
        models = Models(self._estimator.value, self._features, self._regions, self._scoring)
        return train_folds(models.learner(self._regions.place(region)), None)

    @property
    def _flags(self) -> list[Flag]:
        return shared_flags(self._checked.value, self._facts)

    @property
    def _backwards(self) -> pd.Index:
        """These are the regions whose predictions run against the outcome, the strongest first."""
        return self._ranked.index[self._ranked["note"] == "backwards"][::-1]

    def _notes(self) -> list[str]:
        frame = self._frame
        unit = self._unit
        checked = len(self._checked.value)
        where = f"was checked in the top {unit}" if checked else "could not be checked"
        if checked > 1:
            where += f" and {checked - 1} more of the significant ones"
        training = self._scoring.training
        features = self._features
        notes = say_all([*self._facts.remarks, *remarks_on_scoring(self._scoring)], self._facts)
        if len(backwards := self._backwards):
            advice = "" if training.adjusted or not self._facts.confounds else BACKWARDS_ADVICE
            notes.insert(
                0,
                f"{len(backwards):,} {unit}(s) run backwards, so the one-sided test cannot find "
                f"them: {quoted(map(label_text, backwards), _MOST_NAMED)}. {advice}".strip(),
            )
        notes += features.outlier_notes(np.concatenate(self._regions.members), training)
        if constant := int((frame["note"] == "constant").sum()):
            notes.append(f"{constant:,} {unit}(s) hold only constant features, and have no test.")
        learned = f"{main_score(self._scoring.outcome)} is the raw score, which is not adjusted."
        if training.adjusted:
            learned = "The models were trained on what the confounds leave of the data."
        if "pvalue_tfce" in frame:
            notes.append(TFCE_NOTE)
        shapes = [
            f"If the formula misses a curve or interaction, a {unit} that carries only a confound "
            f"can be significant. This {where}; for any {unit}, use "
            "cross_validation(name).diagnose()."
        ]
        corrected = "status" in frame and self._scoring.splits.options.correct
        return [
            *self._correction_notes,
            *notes,
            f"delta is the increment Δ{self._facts.symbol} on all rows. low and high are its 95% "
            f"limits, which do not allow for the number of {unit}s. direction is the partial "
            f"correlation of the {unit}'s mean feature with the outcome, given the confounds. "
            f"{learned}",
            *([_PVALUES_NOTE.format(unit=unit)] if self.seed is not None else []),
            f"Each {unit} is judged alone: two may carry the same information, and one that is "
            "not significant may still help a model of the whole brain.",
            *([] if corrected else shapes),
        ]

    def summary(self) -> Summary:
        """Say in words what was found.

        :returns: a summary to print, with the finding, the top regions, the flags and the notes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.roi(X, labels, "progression ~ pred + bmi", data, n_resamples=0)
        >>> print(results.summary().title)
        Regions of interest: progression ~ pred + bmi
        """
        frame = self._frame
        facts = self._facts
        unit = self._unit
        beyond = phrases.beyond(facts)
        finding = f"{len(frame):,} {unit}s were scored {beyond}"
        finding += f"{many.after_allowing(self._corrections)}. For a test, give n_resamples."
        chance = "delta can be above zero by chance."
        if self.seed is not None:
            finding = self._finding(f"predict {facts.outcome}")
            chance = f"By chance alone, delta would be about {self.null_mean_delta:.4f}."
        if len(self._backwards):
            finding += f" {len(self._backwards):,} run BACKWARDS: see the notes."
        table = self._table("Top", 10)
        body: list[ReportTable | str] = [table, chance, phrases.rows_sentence(facts)]
        return Summary(self._title, finding, body, self._flags, self._notes())

    def _table(self, which: str, rows: int, *more: str) -> ReportTable:
        """Tabulate the columns that a paper gives, and then `more`. Empty ones are left out."""
        raw = main_score(self._scoring.outcome)
        shown = [raw, "delta", "delta_low", "delta_high", "direction"]
        if self.seed is not None:
            shown += ["pvalue_fwer", "pvalue_tfce"]
        frame = self._ranked.filter([*shown, *more]).dropna(axis=1, how="all")
        frame = frame.rename(columns={"delta_low": "low", "delta_high": "high"})
        formats = {"direction": "+.3f", raw: "z.3f", "low": ".4f", "high": ".4f"}
        return ReportTable(f"{which} {self._unit}s", frame, formats, most_rows=rows)

    def _as_matrix(self, values: pd.Series) -> pd.DataFrame:
        if not self._regions.symmetric:
            return super()._as_matrix(values)
        networks = values.index.unique(0).append(values.index.unique(1)).unique()
        half = values.unstack().reindex(index=networks, columns=networks)
        return half.fillna(half.T).rename_axis(index=None, columns=None)

    @with_region_parameters
    def plot(  # type: ignore[override,unused-ignore]
        self, kind: RegionPlot | None = None, *, ax: Axes | None = None
    ) -> Axes:
        """Draw the evidence or the increment of each region.

        :param kind: ``"ranking"`` has each region's z against the family-wise threshold, and
            ``"increment"`` its increment with the interval. Both show every significant region, up
            to 150. ``"course"`` is for spheres along one axis, and ``"map"`` for regions that are
            named by two labels, such as network by network. The default suits the labels.
        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes(predictions=False)
        >>> X, labels = data[["s3", "s5", "s6"]], ["lipids", "lipids", "sugar"]
        >>> results = pc.regions.roi(X, labels, "progression ~ pred + bmi", data, n_resamples=0)
        >>> ax = results.plot("increment")
        """
        if kind is not None:
            check_choice("kind", kind, get_args(RegionPlot))
        if kind != "increment":
            return super().plot(kind, ax=ax)
        frame = self._frame.sort_values("delta", ascending=False, kind="stable")
        frame = frame.rename(columns={"delta": "size", "delta_low": "low", "delta_high": "high"})
        name = f"Δ{self._facts.symbol} {phrases.beyond(self._facts)}"
        return self._draw_bars(frame, name, ax)

    def _plot_ranking(self, label: str, ax: Any) -> Any:
        """Draw the statistic that ranks the regions as bars, each with its increment beside it."""
        frame = self._ranked
        scoring = self._scoring
        frame = frame.assign(size=as_z(scoring, frame["statistic"].to_numpy()))
        name = "z of the folds" if scoring.is_signed else "Root of the folds' mean χ²"
        name += f"\n(at the right: Δ{self._facts.symbol} {phrases.beyond(self._facts)})"
        asides = [f"{delta:.4f}" if np.isfinite(delta) else "" for delta in frame["delta"]]
        line = f"family-wise p = {LEVEL}", float(as_z(scoring, np.asarray(self._threshold)))
        return self._draw_bars(frame, name, ax, asides=asides, line=line)

    def _draw_bars(self, frame: pd.DataFrame, name: str, ax: Any, **extras: Any) -> Axes:
        """Draw all the regions where they fit, and otherwise at least the significant ones."""
        rows = len(frame) if len(frame) <= _ALL_BARS else _FEWEST_BARS
        if self.seed is not None:
            frame = frame.assign(significant=frame["pvalue_fwer"] <= LEVEL)
            last = np.flatnonzero(frame["significant"]).max(initial=0)
            rows = min(max(rows, last + _BARS_BEYOND), _MOST_BARS)
        frame = with_clear_directions(frame, self._scoring.splits.nobs)
        return region_bars(frame, name, ax, rows=rows, target=self._facts.target, **extras)

    def _map(
        self, column: str, level: float | None, atlas: Any, names: Any
    ) -> tuple[Anatomy, Array]:
        check_choice("column", column, self._frame.select_dtypes("number").columns)
        values = self._frame[column].astype(float)
        if level is not None:
            if self.seed is None:
                raise PredconfError("level= needs p-values. Give n_resamples, or level=None.")
            test = "pvalue_tfce" if "tfce" in column else "pvalue_fwer"
            values = values.where(self._frame[test] <= check_level("level", level))
        return place_regions(values, self._regions, self._features.anatomy, atlas, names)

    @with_region_parameters
    def to_image(
        self,
        column: str = "delta",
        *,
        level: float | None = None,
        atlas: Image | None = None,
        names: Names | None = None,
    ) -> LoadedImage:
        """Put a value for each region into an image, to save or to view elsewhere.

        :param column: the column of `to_frame` that gives the values.
        :param level: keep only the regions whose ``pvalue_fwer`` is at most this or, for the two
            TFCE columns, whose ``pvalue_tfce`` is. None keeps all.
        :returns: an image in the format of the atlas or mask, with NaN outside the regions.

        >>> import nibabel
        >>> import numpy as np
        >>> from predconf import regions
        >>> scans = np.random.default_rng(0).normal(size=(2, 1, 1, 60))
        >>> data = {"memory": scans[0, 0, 0] + np.sin(range(60))}
        >>> X = nibabel.Nifti1Image(scans, np.eye(4))
        >>> atlas = nibabel.Nifti1Image(np.array([[[1.0]], [[2.0]]]), np.eye(4))
        >>> results = regions.roi(X, atlas, "memory ~ pred", data, n_resamples=0)
        >>> results.to_image().get_fdata().ravel().round(1).tolist()
        [0.5, 0.0]
        """
        anatomy, values = self._map(column, level, atlas, names)
        return anatomy.to_image(values)

    @with_region_parameters
    def plot_brain(
        self,
        column: str = "delta",
        *,
        level: float | None = LEVEL,
        atlas: Image | None = None,
        names: Names | None = None,
        background: Image | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw a value for each region on the brain.

        A volume is cut in three slices through the peak, and a surface is seen from both sides.

        :param column: the column of `to_frame` to draw. A p-value is drawn as its −log₁₀.
            ``"direction"`` shows what rises and what falls, and ``"tfce"`` shows the clusters.
        :param level: keep only the regions whose ``pvalue_fwer`` is at most this or, for the two
            TFCE columns, whose ``pvalue_tfce`` is. None keeps all.
        :returns: the matplotlib axes.

        >>> import nibabel
        >>> import numpy as np
        >>> from predconf import regions
        >>> scans = np.random.default_rng(0).normal(size=(2, 1, 1, 60))
        >>> data = {"memory": scans[0, 0, 0] + np.sin(range(60))}
        >>> X = nibabel.Nifti1Image(scans, np.eye(4))
        >>> atlas = nibabel.Nifti1Image(np.array([[[1.0]], [[2.0]]]), np.eye(4))
        >>> results = regions.roi(X, atlas, "memory ~ pred", data, n_resamples=0)
        >>> ax = results.plot_brain(level=None)
        """
        anatomy, values = self._map(column, level, atlas, names)
        label = {
            "delta": f"Δ{self._facts.symbol} {phrases.beyond(self._facts)}",
            "direction": f"Partial correlation with {self._facts.target}",
        }.get(column, column)
        if column.startswith("pvalue"):
            values = -np.log10(values)
            label = f"−log₁₀ {column}"
        if level is not None:
            label += f", where family-wise p ≤ {level}{' (TFCE)' if 'tfce' in column else ''}"
        return draw_map(anatomy, values, label, background, ax)

    def _section(self) -> Section:
        section = super()._section()
        sizes = Figure(
            f"What each {self._unit} adds to the confounds, with its 95% interval.",
            lambda ax: self.plot("increment", ax=ax),
        )
        more = [] if self.seed is None else ["pvalue_fdr"]
        more += ["note"] if (self._frame["note"] != "").any() else []
        tables = [self._table("All", 100, *more)] if section.tables else []
        section = replace(section, figures=[*section.figures, sizes], tables=tables)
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
