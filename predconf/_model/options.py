"""This module reads the arguments of `fit`, and builds the `Dependence` that they describe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, check_choice, quoted
from predconf._core.arguments import COV_TYPES
from predconf._fit.grouping import Grouping
from predconf._inference.dependence.kinds import Clustered, Dependence, Survey
from predconf._inference.dependence.persistence import FEWEST_BLOCKS, blocks_of
from predconf._inference.dependence.several_ways import Crossed, Serial
from predconf._inference.resampling.shuffling import constant_within, crossed
from predconf._model.confound_model import ConfoundModel
from predconf._model.groupings import (
    each_grouping,
    read_grouping,
    read_groups,
    read_time,
    require_whole_sets,
)
from predconf._model.prediction_kinds import FixedPredictions, OutOfFoldPredictions
from predconf._outcomes.base import Outcome
from predconf._storage import Storable


@dataclass(frozen=True)
class FitOptions(Storable, kind="options"):
    """These are the arguments of `Model.fit`, with each grouping as codes of the rows used.

    Other code asks `dependence` about groups, time, strata and the type of covariance, and asks
    `predictions` about what follows from the folds.
    """

    cov_type: str = "nonrobust"
    groups: Grouping | None = None
    #: For a survey: each row's stratum, and how many units that stratum has in the whole sample.
    strata: Grouping | None = None
    stratum_sizes: Array | None = None
    #: For out-of-fold predictions. Where the folds were not kept, all rows are in one.
    folds: Grouping | None = None
    fold_names: list[Any] = field(default_factory=list)
    #: Each row's repeat, where the table stacks several repeats of a cross-validation.
    repeats: Grouping | None = None
    #: This is 1 if the outcome should rise with the prediction, and -1 if it should fall.
    expected_sign: int = 1
    #: A second clustering of the rows, which is not nested with `groups`.
    crossed_groups: Grouping | None = None
    time: Grouping | None = None
    #: The columns that the groups came from, where they were named, for advice.
    group_names: list[str | None] = field(default_factory=list)
    #: Whether clusters of coupled rows get a small-sample correction. It is False in results stored
    #: in format 1, when they got R's plain sandwich (CR0) by default.
    corrects_coupled: bool = True
    #: Whether the conclusion applies the remedies of the checks.
    correct: bool = True
    #: Whether the user said, by folds=False, that the predictions are not out of fold.
    declared_fixed: bool = False

    @classmethod
    def read(
        cls,
        confound_model: ConfoundModel,
        cov_type: str | None = None,
        groups: Any = None,
        strata: Any = None,
        folds: Any = None,
        repeats: Any = None,
        expect: str = "positive",
        time: Any = None,
        correct: bool = True,
    ) -> FitOptions:
        """Check the user's arguments against each other and against the model, and encode them."""
        check_choice("expect", expect, ("positive", "negative"))
        if not isinstance(correct, bool | np.bool_):
            raise PredconfError(f"correct must be True or False; got {correct!r}.")
        if confound_model.design.trained and not correct:
            raise PredconfError("training= serves the corrected model, so it needs correct=True.")
        if cov_type is not None:
            check_choice("cov_type", cov_type, COV_TYPES)
        if confound_model.weight_type == "sampling":
            options = _read_survey(confound_model, cov_type, groups, strata, time)
        elif strata is not None:
            raise PredconfError('strata= is for surveys, with weight_type="sampling".')
        else:
            times = read_time(confound_model, time)
            chosen = _covariance_type(
                confound_model, cov_type, groups is not None, times is not None
            )
            options = cls(chosen, time=times).regrouped(confound_model, groups)
        options = replace(options, expected_sign=1 if expect == "positive" else -1)
        options = replace(options, correct=bool(correct), declared_fixed=folds is False)
        return options.with_folds(confound_model, folds, repeats)

    def with_folds(
        self, confound_model: ConfoundModel, folds: Any, repeats: Any = None
    ) -> FitOptions:
        """Return these options for out-of-fold predictions, if either argument says so."""
        design = confound_model.design
        names = []
        if folds is False or folds is None:
            if repeats is None:
                return self
            folds = True
        if folds is True:
            grouping = Grouping(np.zeros(design.nobs, np.intp), 1)
        elif isinstance(folds, int | np.integer):
            raise PredconfError(
                "folds= takes the column that gives each row's fold, or True if it was not kept."
            )
        else:
            factor = design.labels(folds, "folds")
            grouping = Grouping(factor.codes, len(factor.levels))
            names = factor.levels
        stacked = read_grouping(design, repeats, "repeats")
        if stacked is None:
            require_whole_sets(confound_model.outcome, grouping, "folds")
        return replace(self, folds=grouping, fold_names=names, repeats=stacked)

    def with_repeats(self, confound_model: ConfoundModel, repeats: Any) -> FitOptions:
        """Return these options for stacked repeats of a cross-validation."""
        options = self if self.folds else self.with_folds(confound_model, True)
        return replace(options, repeats=read_grouping(confound_model.design, repeats, "repeats"))

    def with_cov_type(self, cov_type: str) -> FitOptions:
        """Return these options with robust errors, or with their small-sample correction."""
        clustered = cov_type == "CR2" and not self.strata
        return replace(self, cov_type="cluster" if clustered else cov_type, corrects_coupled=True)

    def as_survey(self, confound_model: ConfoundModel) -> FitOptions:
        """Return these options, which name no groups, for a model with sampling weights."""
        survey = _read_survey(confound_model, None, None, None, None)
        return replace(
            self,
            cov_type=survey.cov_type,
            strata=survey.strata,
            stratum_sizes=survey.stratum_sizes,
        )

    def with_dependence(
        self, groups: Sequence[tuple[str | None, Grouping]] | None, time: Grouping | None
    ) -> FitOptions:
        """Add groups, by their columns' names, and a time. None drops the fit's own groups."""
        fitted = zip(self.group_names or [None], (self.groups, self.crossed_groups), strict=False)
        named = [
            (name, existing)
            for name, existing in fitted
            if existing and groups is not None
            if not any(constant_within(new.codes, existing) for _, new in groups)
        ] + list(groups or ())
        first, second, *others = *(grouping for _, grouping in named), None, None
        time = time or self.time
        if any(others) or (second and time):
            raise PredconfError("Rows can depend on each other in two ways at most.")
        options = replace(self, group_names=[name for name, _ in named], corrects_coupled=True)
        if self.strata and first:
            units = crossed(self.strata, first)
            assert units is not None
            strata = self.strata.codes[np.unique(units.codes, return_index=True)[1]]
            if (sizes := np.bincount(strata)).min() < 2:
                raise PredconfError("A stratum would have one sampling unit.")
            return replace(options, groups=units, stratum_sizes=sizes)
        return replace(options, cov_type="cluster", groups=first, crossed_groups=second, time=time)

    def _record(self) -> dict[str, Any]:
        # With one subject to a fold, the folds' names may be the subjects' identifiers.
        few = self.folds is not None and self.folds.counts.min() >= 10
        names = self.fold_names if few else list(range(len(self.fold_names)))
        return super()._record() | {"fold_names": names}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> FitOptions:
        record.setdefault("corrects_coupled", False)
        return cls(**record)

    def take(self, rows: Array) -> FitOptions:
        """Return the options for some of the observations, which lie within one repeat."""
        groups, strata, folds = (
            grouping and grouping.take(rows) for grouping in (self.groups, self.strata, self.folds)
        )
        sizes = self.stratum_sizes
        names = self.fold_names
        if self.strata and sizes is not None:
            sizes = sizes[np.unique(self.strata.codes[rows])]
        if self.folds and names:
            names = [names[code] for code in np.unique(self.folds.codes[rows])]
        subset = replace(self, groups=groups, strata=strata, stratum_sizes=sizes)
        second, time = (
            grouping and grouping.take(rows) for grouping in (self.crossed_groups, self.time)
        )
        subset = replace(subset, crossed_groups=second, time=time)
        return replace(subset, folds=folds, fold_names=names, repeats=None)

    def within(self, rows: Array) -> FitOptions:
        """Return the options for a measure within one centre.

        A centre that is just one of the fit's groups would have no standard error, so its rows are
        taken to be independent.
        """
        options = self.take(rows)
        kept = [
            grouping
            for grouping in (options.groups, options.crossed_groups)
            if grouping and grouping.size > 1
        ]
        if options.strata or not options.groups or len(kept) == 2:
            return options
        cov_type = options.cov_type if kept or options.time else "HC0"
        groups = kept[0] if kept else None
        return replace(options, groups=groups, crossed_groups=None, cov_type=cov_type)

    def robust(self) -> FitOptions:
        """Return these options with a sandwich (HC0) in place of model-based errors."""
        return replace(self, cov_type="HC0") if self.cov_type == "nonrobust" else self

    @property
    def prediction_kind(self) -> type[FixedPredictions]:
        """This is the class that says what holds for fixed, or for out-of-fold, predictions."""
        return FixedPredictions if self.folds is None else OutOfFoldPredictions

    def predictions(self, confound_model: ConfoundModel) -> FixedPredictions:
        """Return the object that prepares and tests predictions on this model's rows."""
        if self.folds is None:
            return FixedPredictions(confound_model)
        grouped = self.groups is not None
        return OutOfFoldPredictions(
            confound_model, self.folds, self.side, grouped, self.groups_span_folds
        )

    @property
    def groups_span_folds(self) -> bool:
        """This says whether a fold's model was trained on rows that depend on those it predicts."""
        if self.folds is None:
            return False
        if self.time and self.folds.size > 1:
            in_order = self.folds.codes[np.lexsort([self.folds.codes, self.time.codes])]
            stretches = np.count_nonzero(np.diff(in_order)) + 1
            if stretches > self.folds.size or not constant_within(self.folds.codes, self.time):
                return True
        groupings = (self.groups, self.crossed_groups)
        return not all(
            constant_within(self.folds.codes, grouping) for grouping in groupings if grouping
        )

    def dependence(self, outcome: Outcome) -> Dependence:
        """Say how the rows that this outcome is fitted on depend on each other."""
        return replace(
            self._structure(outcome),
            se_inflation=self.prediction_kind.se_inflation,
            groups=tuple(filter(None, (self.groups, self.crossed_groups))),
            time=self.time,
            reported_cov_type=self.cov_type,
        )

    def _structure(self, outcome: Outcome) -> Dependence:
        """Choose the kind of dependence, and give it the groupings of the fitted rows."""
        rows = len(outcome.y)
        cov_type = self.cov_type
        groups, second, times = (
            grouping and Grouping(outcome.per_row(grouping.codes), grouping.size)
            for grouping in (self.groups, self.crossed_groups, self.time)
        )
        clusters = groups or outcome.units
        if self.strata and self.stratum_sizes is not None:
            codes = np.zeros(clusters.size if clusters else rows, np.intp)
            codes[clusters.codes if clusters else slice(None)] = outcome.per_row(self.strata.codes)
            strata = Grouping(codes, self.strata.size)
            return Survey(rows, cov_type, clusters, strata=strata, sizes=self.stratum_sizes)
        if times:
            blocks = blocks_of(times, FEWEST_BLOCKS)
            serial = Serial(rows, cov_type, blocks, times=times, rows_per_obs=outcome.rows_per_obs)
            return Crossed(rows, cov_type, groups, second=serial) if groups else serial
        if groups is None:
            lacking = cov_type == "nonrobust" and not outcome.true_likelihood
            return Dependence(rows, "HC0" if lacking else cov_type, clusters)
        if second:
            return Crossed(rows, cov_type, groups, second=Clustered(rows, cov_type, second))
        plain = not self.corrects_coupled and outcome.levels and outcome.rows_per_obs == 1
        return Clustered(rows, "CR0" if plain and cov_type == "cluster" else cov_type, groups)

    def clusters(self, outcome: Outcome) -> Grouping | None:
        """Return the independent units of the fitted rows, or None where each row is one."""
        return self.dependence(outcome).clusters

    @property
    def side(self) -> str:
        """This is the one-sided alternative that the expected direction stands for."""
        return "greater" if self.expected_sign > 0 else "less"

    def regrouped(self, confound_model: ConfoundModel, groups: Any) -> FitOptions:
        """Return the options with other groups, as a bootstrap or permutation test may be given."""
        if groups is None:
            return self
        if self.strata:
            raise PredconfError("A survey is resampled by its own design, so drop groups= here.")
        first, second, *_ = *read_groups(confound_model, groups), None
        if second and self.time:
            raise PredconfError("With time=, groups takes one column: the units of the panel.")
        fitted = (self.groups, self.crossed_groups)
        given = [grouping for grouping in (first, second) if grouping]
        if self.crossed_groups and not all(
            any(constant_within(new.codes, old) for new in given) for old in fitted if old
        ):
            raise PredconfError(
                "The fit has two crossed groupings, and these groups would ignore one of them. "
                "Drop groups= here, or fit again with the groups that you mean."
            )
        names = [
            column if isinstance(column, str) else None
            for column in each_grouping(confound_model.design, groups)
        ]
        return replace(self, groups=first, crossed_groups=second, group_names=names)


def _covariance_type(
    confound_model: ConfoundModel, cov_type: str | None, grouped: bool, serial: bool
) -> str:
    """Choose the type of covariance, and refuse one that contradicts the groups or time."""
    clustered = cov_type in ("cluster", "CR0", "CR2")
    if not grouped and not serial:
        if clustered:
            raise PredconfError(f'cov_type="{cov_type}" needs groups=, such as groups="family".')
        if cov_type == "nonrobust" and not confound_model.outcome.true_likelihood:
            raise PredconfError(
                f"The {confound_model.outcome.words.model} model has no true likelihood, so it "
                "has only robust errors. Leave out cov_type=."
            )
        return cov_type or confound_model.outcome.default_covariance
    if serial and cov_type not in (None, "nonrobust", "cluster"):
        raise PredconfError(f"time= has a covariance of its own, so drop cov_type={cov_type!r}.")
    if (cov_type or "").startswith("HC"):
        raise PredconfError(
            f"{cov_type} treats rows as independent and would ignore groups. "
            'Use cov_type="cluster".'
        )
    return "CR0" if cov_type == "CR0" else "cluster"


def _read_survey(
    confound_model: ConfoundModel, cov_type: str | None, groups: Any, strata: Any, time: Any
) -> FitOptions:
    """Read a survey's strata and primary sampling units.

    Dropped rows still count as units of their strata, as in a survey's domain analysis.
    """
    design = confound_model.design
    nrows = confound_model.design.table.nrows
    if (cov_type or "").startswith(("HC", "CR0")):
        raise PredconfError("Sampling weights get design-based errors, so drop cov_type=.")
    groups, *others = each_grouping(design, groups) or [None]
    if others or not (time is None or time is False):
        raise PredconfError(
            "A survey's errors follow its design, so it takes neither time= nor crossed groups. "
            "Give its first-stage sampling units as groups=."
        )
    stratum_codes = np.zeros(nrows, np.intp)
    labels = ["all rows"]
    if strata is not None:
        stratum_codes, labels = design.labels_of_all_rows(strata, "strata")
    units = np.arange(nrows)
    if groups is not None:
        units = design.labels_of_all_rows(groups, "groups")[0]
    elif sets := confound_model.outcome.matched_sets:
        units = np.full(nrows, -1)
        units[design.used] = sets.codes
    known = (stratum_codes >= 0) & (units >= 0)
    # Units are often numbered from 1 in each stratum.
    cells = np.unique(stratum_codes[known].astype(np.int64) * nrows + units[known])
    present = np.unique(stratum_codes[design.used])
    sizes = np.bincount(cells // nrows)[present]
    if np.any(sizes < 2):
        lonely = quoted(labels[stratum] for stratum in present[sizes < 2])
        raise PredconfError(
            f"The stratum {lonely} has one sampling unit, "
            "so its variance cannot be estimated. Merge it with a similar stratum."
        )
    in_use = Grouping.of(stratum_codes[design.used])
    nested = None if groups is None else crossed(in_use, Grouping.of(units[design.used]))
    require_whole_sets(confound_model.outcome, nested or in_use, "groups or strata")
    return FitOptions("CR2" if cov_type == "CR2" else "survey", nested, in_use, sizes)
