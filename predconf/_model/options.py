"""The arguments of `fit`, read into codes: how the rows depend on each other, and on the model."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, check_choice, quoted
from predconf._design.design import Design
from predconf._fit.grouping import Grouping
from predconf._inference.dependence.covariance import COV_TYPES
from predconf._inference.dependence.kinds import Clustered, Dependence, Survey
from predconf._inference.out_of_fold import WIDENING
from predconf._inference.resampling.shuffling import constant_within, crossed
from predconf._model.setup import Setup
from predconf._outcomes.base import Outcome
from predconf._storage import Storable


def read_grouping(design: Design, value: Any, name: str) -> Grouping | None:
    """An argument such as `blocks`, on the rows used."""
    if value is None or isinstance(value, Grouping):
        return value
    factor = design.labels(value, name)
    return Grouping(factor.codes, len(factor.levels))


def read_groups(setup: Setup, value: Any) -> Grouping | None:
    groups = read_grouping(setup.design, value, "groups")
    if groups and groups.size < 2:
        raise PredconfError("groups has a single value, so there are no independent groups.")
    _require_whole_sets(setup.outcome, groups, "groups")
    return groups


def _require_whole_sets(outcome: Outcome, grouping: Grouping | None, name: str) -> None:
    if grouping and (sets := outcome.matched_sets) and not constant_within(grouping.codes, sets):
        raise PredconfError(f"A matched set lies in several {name}. Each set must stay whole.")


@dataclass(frozen=True)
class FitOptions(Storable, kind="options"):
    """Each grouping is of the observations used."""

    cov_type: str = "nonrobust"
    groups: Grouping | None = None
    #: For a survey: each row's stratum, and how many units that stratum has in the whole sample.
    strata: Grouping | None = None
    stratum_sizes: Array | None = None
    #: For out-of-fold predictions. Where the folds were not kept, all rows are in one.
    folds: Grouping | None = None
    fold_names: list[Any] = field(default_factory=list)
    repeats: Grouping | None = None
    expected_sign: int = 1

    @classmethod
    def read(
        cls,
        setup: Setup,
        cov_type: str | None = None,
        groups: Any = None,
        strata: Any = None,
        folds: Any = None,
        repeats: Any = None,
        expect: str = "positive",
    ) -> FitOptions:
        check_choice("expect", expect, ("positive", "negative"))
        if cov_type is not None:
            check_choice("cov_type", cov_type, COV_TYPES)
        if setup.weight_type == "sampling":
            options = _read_survey(setup, cov_type, groups, strata)
        elif strata is not None:
            raise PredconfError('strata= is for surveys, with weight_type="sampling".')
        else:
            options = cls(_covariance_type(setup, cov_type, groups), read_groups(setup, groups))
        options = replace(options, expected_sign=1 if expect == "positive" else -1)
        return options._with_folds(setup, folds, repeats)

    def _with_folds(self, setup: Setup, folds: Any, repeats: Any) -> FitOptions:
        design, names = setup.design, []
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
            grouping, names = Grouping(factor.codes, len(factor.levels)), factor.levels
        stacked = read_grouping(design, repeats, "repeats")
        if stacked is None:
            _require_whole_sets(setup.outcome, grouping, "folds")
        return replace(self, folds=grouping, fold_names=names, repeats=stacked)

    def _record(self) -> dict[str, Any]:
        # With one subject to a fold, the folds' names may be the subjects' identifiers.
        few = self.folds is not None and self.folds.counts.min() >= 10
        names = self.fold_names if few else list(range(len(self.fold_names)))
        return super()._record() | {"fold_names": names}

    def take(self, rows: Array) -> FitOptions:
        """For some of the observations, within one repeat."""
        groups, strata, folds = (x and x.take(rows) for x in (self.groups, self.strata, self.folds))
        sizes, names = self.stratum_sizes, self.fold_names
        if self.strata and sizes is not None:
            sizes = sizes[np.unique(self.strata.codes[rows])]
        if self.folds and names:
            names = [names[code] for code in np.unique(self.folds.codes[rows])]
        subset = replace(self, groups=groups, strata=strata, stratum_sizes=sizes)
        return replace(subset, folds=folds, fold_names=names, repeats=None)

    @property
    def widening(self) -> float:
        """What the standard errors of the prediction's effects are multiplied by."""
        return 1.0 if self.folds is None else WIDENING

    @property
    def groups_span_folds(self) -> bool:
        return bool(
            self.groups and self.folds and not constant_within(self.folds.codes, self.groups)
        )

    def dependence(self, outcome: Outcome) -> Dependence:
        """How the rows that this outcome is fitted on depend on each other."""
        rows, clusters = len(outcome.y), outcome.units
        if self.groups is not None:
            clusters = Grouping(outcome.per_row(self.groups.codes), self.groups.size)
        if self.strata is None or self.stratum_sizes is None:
            kind = Dependence if self.groups is None else Clustered
            lacking = self.cov_type == "nonrobust" and not outcome.true_likelihood
            return kind(rows, "HC0" if lacking else self.cov_type, clusters)
        codes = np.zeros(clusters.size if clusters else rows, np.intp)
        codes[clusters.codes if clusters else slice(None)] = outcome.per_row(self.strata.codes)
        strata = Grouping(codes, self.strata.size)
        return Survey(rows, self.cov_type, clusters, strata=strata, sizes=self.stratum_sizes)

    def clusters(self, outcome: Outcome) -> Grouping | None:
        """The independent units among the fitted rows; None where each row is one."""
        return self.dependence(outcome).clusters

    @property
    def side(self) -> str:
        """The one-sided alternative that the expected direction stands for."""
        return "greater" if self.expected_sign > 0 else "less"

    def regrouped(self, setup: Setup, groups: Any) -> FitOptions:
        """For a resampling that was given groups of its own."""
        if groups is None:
            return self
        if self.strata:
            raise PredconfError("A survey is resampled by its own design, so drop groups= here.")
        return replace(self, groups=read_groups(setup, groups))


def _covariance_type(setup: Setup, cov_type: str | None, groups: Any) -> str:
    if groups is None and cov_type == "cluster":
        raise PredconfError('cov_type="cluster" needs groups=, such as groups="family".')
    if groups is None and cov_type == "nonrobust" and not setup.outcome.true_likelihood:
        raise PredconfError(
            f"The {setup.outcome.words.model} model has no true likelihood, so it has only robust "
            "errors. Leave out cov_type=."
        )
    if groups is not None and (cov_type or "").startswith("HC"):
        raise PredconfError(
            f"{cov_type} treats rows as independent and would ignore groups. "
            'Use cov_type="cluster".'
        )
    return "cluster" if groups is not None else cov_type or setup.outcome.default_covariance


def _read_survey(setup: Setup, cov_type: str | None, groups: Any, strata: Any) -> FitOptions:
    """Dropped rows still count as units of their strata, as in a survey's domain analysis."""
    design, nrows = setup.design, setup.design.table.nrows
    if cov_type not in (None, "nonrobust", "cluster"):
        raise PredconfError("Sampling weights get design-based errors, so drop cov_type=.")
    layers, labels = np.zeros(nrows, np.intp), ["all rows"]
    if strata is not None:
        layers, labels = design.labels_of_all_rows(strata, "strata")
    units = np.arange(nrows)
    if groups is not None:
        units = design.labels_of_all_rows(groups, "groups")[0]
    elif sets := setup.outcome.matched_sets:
        units = np.full(nrows, -1)
        units[design.used] = sets.codes
    known = (layers >= 0) & (units >= 0)
    # Units are often numbered from 1 in each stratum.
    cells = np.unique(layers[known].astype(np.int64) * nrows + units[known])
    present = np.unique(layers[design.used])
    sizes = np.bincount(cells // nrows)[present]
    if np.any(sizes < 2):
        raise PredconfError(
            f"The stratum {quoted(labels[x] for x in present[sizes < 2])} has one sampling unit, "
            "so its variance cannot be estimated. Merge it with a similar stratum."
        )
    in_use = Grouping.of(layers[design.used])
    nested = None if groups is None else crossed(in_use, Grouping.of(units[design.used]))
    _require_whole_sets(setup.outcome, nested or in_use, "groups or strata")
    return FitOptions("survey", nested, in_use, sizes)
