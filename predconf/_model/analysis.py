"""This module combines the fits of one prediction over its imputations and repeats."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._core.calls import Call
from predconf._core.facts import ModelFacts
from predconf._core.findings import Finding
from predconf._core.hypothesis import HypothesisTest
from predconf._core.parallel import progress
from predconf._design.variants import on_rows
from predconf._inference.estimates.combiner import Combiner
from predconf._inference.estimates.estimates import (
    FISHER,
    PLAIN,
    Estimates,
    Scale,
    without_cut_points,
)
from predconf._inference.estimates.rubin import Rubin
from predconf._inference.nested import Nested
from predconf._model.confound_model import ConfoundModel
from predconf._model.fit_warnings import fit_warnings_of
from predconf._model.fold_remarks import remarks_on_folds
from predconf._model.imputations import check_alike, check_order, pooled_test
from predconf._model.nested_fits import NestedFits
from predconf._model.options import FitOptions
from predconf._model.remarks import remarks_on

_MAX_REPEATS = 1_000
_OF_ALL_ROWS = ("nobs", "nrows", "dropped", "splits", "tested", "folds", "prediction")


def _labelled_as(value: Any, first: Any) -> Any:
    """Give a table the labels of the first, where only their cut points differ."""
    if not isinstance(value, pd.Series | pd.DataFrame) or value.index.equals(first.index):
        return value
    alike = without_cut_points(value.index) == without_cut_points(first.index)
    return value.set_axis(first.index) if alike else value


def average(values: Sequence[Any], combiner: Combiner) -> Any:
    """Average one number, array, series or frame for each fit. Text is taken from the first."""
    first = values[0]
    if len(values) == 1:
        return first
    values = [_labelled_as(value, first) for value in values]
    if not isinstance(first, pd.DataFrame):
        return sum(values[1:], first) / len(values)
    mean = first.copy()
    for name in first.select_dtypes("float"):
        stacked = np.array([frame[name].reindex(first.index) for frame in values], dtype=float)
        is_pvalue = str(name).startswith("pvalue")
        mean[name] = combiner.pvalues(stacked) if is_pvalue else combiner.mean(stacked)
    return mean


def facts_of(
    confound_model: ConfoundModel, options: FitOptions, call: Call, fit: Any = None
) -> ModelFacts:
    """Collect what a summary says about the model and its data."""
    design = confound_model.design
    outcome = confound_model.outcome
    weighted = design.weights is not None
    dependence = options.dependence(outcome)
    groups, crossed_groups, *_ = *dependence.group_counts, 0, 0
    return ModelFacts(
        formula=design.text,
        call=call,
        outcome=design.outcome_name,
        prediction=design.prediction,
        confounds=[design.formula.label(term) for term in design.confound_terms],
        model=outcome.words.model,
        symbol=outcome.words.symbol,
        variation=outcome.words.variation,
        target=outcome.words.target,
        reading=outcome.describe(fit),
        smooth=any(map(design.is_penalized, design.confound_terms)),
        offset=design.offset is not None,
        weight_type=confound_model.weight_type
        if confound_model.weight_type == "frequency" or not weighted
        else confound_model.weight_type or "precision",
        nobs=design.nobs,
        nrows=design.table.nrows,
        dropped=dict(design.dropped),
        doubts_about_risks=outcome.risk_warnings(design),
        remarks=remarks_on(confound_model) + remarks_on_folds(confound_model, options),
        groups=groups,
        crossed_groups=crossed_groups,
        times=dependence.time.size if dependence.time else 0,
        strata=dependence.strata_count if dependence.strata_count > 1 else 0,
        folds=len(options.fold_names) if options.prediction_kind.out_of_fold else None,
        expected_sign=options.expected_sign,
    )


def by_repeat(
    confound_model: ConfoundModel, options: FitOptions
) -> list[tuple[ConfoundModel, FitOptions]]:
    """Split stacked repeats of a cross-validation into a model and options for each."""
    if options.repeats is None:
        return [(confound_model, options)]
    if options.repeats.size > min(_MAX_REPEATS, confound_model.design.nobs / 3):
        raise PredconfError(
            f"repeats has {options.repeats.size:,} values in {confound_model.design.nobs:,} "
            "rows. It should name the repeat or seed of each row, and not the subject."
        )
    members = (options.repeats.codes == code for code in range(options.repeats.size))
    return [
        (confound_model.with_design(on_rows(confound_model.design, rows)), options.take(rows))
        for rows in members
    ]


def _unknown() -> None:
    return None


class Analysis:
    """An analysis combines one `NestedFits` for each imputation and repeat, usually just one.

    `places` give the positions of each fit's rows in `index`, which labels the result's own rows.
    `whole` describes all rows, where each fit has only some. `fold_models` returns the prediction's
    term on all rows under some of the first repeat's models, or None if those are not known.
    Those models are the ones that the cross-validation trained, one for each fold.
    """

    def __init__(
        self,
        nested_fits: Sequence[NestedFits],
        call: Call,
        places: Sequence[Array] = (),
        index: pd.Index | None = None,
        imputations: int = 1,
        whole: ModelFacts | None = None,
        fold_models: Callable[[], Array | None] = _unknown,
    ) -> None:
        self._whole = whole
        self.fold_models = fold_models
        self.nested_fits = nested_fits
        self.first = nested_fits[0]
        self.call = call
        self.places = places
        self._index = index
        self.imputations = imputations
        self.combiner = Combiner()
        if imputations > 1:
            dfs = [fits.outcome.complete_data_df(fits.full) for fits in nested_fits]
            self.combiner = Rubin(imputations, float(np.mean(dfs)))

    @classmethod
    def of(cls, confound_model: ConfoundModel, options: FitOptions, call: Call) -> Analysis:
        nested_fits = [
            NestedFits(*pair) for pair in progress(by_repeat(confound_model, options), "Fits")
        ]
        if (repeats := options.repeats) is None:
            return cls(nested_fits, call)
        places = [np.flatnonzero(repeats.codes == code) for code in range(repeats.size)]
        return cls(nested_fits, call, places, confound_model.design.index)

    @classmethod
    def pooled(cls, each: Sequence[Analysis], call: Call) -> Analysis:
        """Join one analysis for each imputation, to be combined by Rubin's rules."""
        check_alike([part.nested_fits for part in each])
        nested_fits = [fits for part in each for fits in part.nested_fits]
        places = [rows for part in each for rows in part.places]
        one = each[0]
        return cls(nested_fits, call, places, one._index, len(each), one._whole, one.fold_models)

    def refitted(
        self, parts: Sequence[tuple[ConfoundModel, FitOptions]], call: Call | None = None
    ) -> Analysis:
        """Return the analysis of the same rows, with another model or options for each fit."""
        nested_fits = [NestedFits(*part) for part in progress(parts, "Fits")]
        call = call or self.call
        first = nested_fits[0]
        whole = self._whole
        if whole:
            refitted_facts = facts_of(first.confound_model, first.options, call, first.full)
            whole = replace(refitted_facts, **{name: getattr(whole, name) for name in _OF_ALL_ROWS})
        return Analysis(nested_fits, call, self.places, self._index, self.imputations, whole)

    def by_imputation(self, call: Call) -> list[Analysis]:
        """Return the analysis of each imputation by itself."""
        size = len(self.nested_fits) // self.imputations
        parts = (slice(start, start + size) for start in range(0, len(self.nested_fits), size))
        return [
            Analysis(self.nested_fits[part], call, self.places[part], self._index, 1, self._whole)
            for part in parts
        ]

    def to_record(self) -> dict[str, Any]:
        """Return what a stored result needs to fit this analysis of one imputation again."""
        parts = [(fits.as_given.to_record(), fits.options) for fits in self.nested_fits]
        return {"parts": parts, "call": self.call, "places": self.places, "whole": self._whole}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Analysis:
        nested_fits = [
            NestedFits(ConfoundModel.from_record(model), options)
            for model, options in record["parts"]
        ]
        count = 1 + max((rows.max() for rows in record["places"]), default=-1)
        index = pd.RangeIndex(count) if count else None
        return cls(nested_fits, record["call"], record["places"], index, 1, record["whole"])

    @property
    def checked(self) -> Sequence[NestedFits]:
        """These are the fits that the checks look at: the first repeat of each imputation."""
        return self.nested_fits[:: len(self.nested_fits) // self.imputations]

    @property
    def pools_coefficients(self) -> bool:
        """This says whether tests use pooled coefficients. Fold tests pool their z instead."""
        return self.imputations > 1 and not self.first.predictions.out_of_fold

    def mean(self, number: Callable[[NestedFits], Any]) -> Any:
        return average([number(fits) for fits in self.nested_fits], self.combiner)

    def estimates(self, estimate: Callable[[NestedFits], Estimates]) -> Estimates:
        return self.combiner.estimates([estimate(fits) for fits in self.nested_fits])

    def intervals(
        self, tables: Sequence[pd.DataFrame], level: float, scales: Mapping[Any, Scale]
    ) -> pd.DataFrame:
        """Combine each fit's estimates and confidence limits, on the scale given for each row."""
        index = tables[0].index
        columns = tables[0].columns
        limits = np.array([table.reindex(index) for table in tables], dtype=float)
        rows = [
            self.combiner.intervals(limits[:, [place]], level, scales.get(name, PLAIN))[0]
            for place, name in enumerate(index)
        ]
        return pd.DataFrame(rows, index, columns)

    def by_row(self, values: Callable[[NestedFits], Any]) -> Any:
        """Average a series or frame of each row's values over the fits that include the row."""
        pieces = [values(fits) for fits in self.nested_fits]
        if len(pieces) == 1:
            return pieces[0]
        if self.imputations > 1:
            check_order(self.checked)
        places = self.places or [np.arange(len(piece)) for piece in pieces]
        means = pd.concat(pieces).groupby(np.concatenate(places)).mean()
        return means.set_axis(
            (pieces[0].index if self._index is None else self._index)[means.index]
        )

    @property
    def partial_corr(self) -> float:
        each = np.array([fits.partial_corr for fits in self.nested_fits])
        return float(self.combiner.mean(each, FISHER))

    def test(self, kind: str | None = None, alternative: str | None = None) -> HypothesisTest:
        if kind is None and alternative is None:
            return self.default_test[0]
        return self.test_of([fits.nested for fits in self.nested_fits], kind, alternative)[0]

    @cached_property
    def default_test(self) -> tuple[HypothesisTest, float]:
        """This is the default test, with the fraction of missing information."""
        return self.test_of([fits.nested for fits in self.nested_fits])

    def test_of(
        self, blocks: Sequence[Nested], kind: str | None = None, alternative: str | None = None
    ) -> tuple[HypothesisTest, float]:
        """Test a block of columns in each fit, and give the fraction of missing information."""
        if self.pools_coefficients:
            assert isinstance(self.combiner, Rubin)
            return pooled_test(self.combiner, self.nested_fits, blocks, kind, alternative)
        pairs = zip(self.nested_fits, blocks, strict=True)
        usual = kind is None and alternative is None  # each fit caches its default test
        tests = [
            fits.test
            if usual and nested is fits.nested
            else fits.test_of(nested, kind, alternative)
            for fits, nested in pairs
        ]
        scores = [
            Estimates(np.array([test.statistic]), np.ones(1), np.full(1, np.inf)) for test in tests
        ]
        missing = self.combiner.estimates(scores).missing_information
        return self.combiner.test(tests), np.nan if missing is None else float(missing[0])

    @property
    def direction(self) -> int:
        return int(np.sign(self.mean(lambda fits: fits.direction * fits.partial_r2**0.5)))

    @property
    def direction_is_clear(self) -> bool:
        """This says whether the test and the effect agree in sign.

        They can differ under folds, because the fold test studentises each fold by itself.
        """
        return not (
            self.first.predictions.out_of_fold and self.direction * self.test().statistic < 0
        )

    @cached_property
    def fit_warnings(self) -> list[Finding]:
        every = (
            warning for fits in reversed(self.nested_fits) for warning in fit_warnings_of(fits)
        )
        return list({warning.code: warning for warning in every}.values())

    @cached_property
    def facts(self) -> ModelFacts:
        first = self.first
        repeats = len(self.nested_fits) // self.imputations
        facts = self._whole or facts_of(first.confound_model, first.options, self.call, first.full)
        return replace(facts, repeats=repeats, imputations=self.imputations)

    def require_one_fit(self, what: str, instead: str) -> None:
        """Refuse an analysis that holds only for fixed predictions in one complete data set."""
        if self.imputations > 1:
            raise PredconfError(
                f"{what} has no pooled form, as Rubin's rules combine estimates. {instead}"
            )
        self.first.predictions.require_fixed(what, instead)
