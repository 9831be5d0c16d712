"""This check finds rows that depend on each other in a way that the fit does not allow for.

It tries each column as a grouping or a time. The "inflation" of a dependence is the factor by which
the test's variance is too small. A flag needs both a small p-value and a large enough inflation.
"Known" groupings are those that the fit allows for already. "Both residuals" are those of the
outcome and of the prediction. A "series" is an order of the rows with autocorrelation along it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from predconf._analyses.checks.candidates import GIVEN_GROUPS, ROW_NUMBERS, Candidate, candidates_of
from predconf._analyses.checks.confounds import Confound, confounds_of
from predconf._analyses.checks.extensions import rewrite
from predconf._analyses.checks.predicted_labels import follows_from_prediction
from predconf._analyses.checks.residuals import checks_of
from predconf._base import Array, PredconfError
from predconf._core.findings import Code, Finding, Rows, Verdict, found
from predconf._fit.grouping import Grouping
from predconf._formula.syntax.nodes import spell
from predconf._inference.checks import CRITICAL_Z, FLAG_LEVEL, LENIENT_FLAG_LEVEL, Checks
from predconf._inference.dependence.residual_correlation import (
    ResidualCorrelation,
    both_within,
    neighbours,
    products_within,
)
from predconf._inference.estimates.combiner import normal_scores
from predconf._inference.resampling.shuffling import constant_within, crossed
from predconf._model.nested_fits import NestedFits
from predconf._model.stacks import are_copies

_LEAST_INFLATION = 1.08  # a smaller one changes a standard error by under 4%, and is never flagged
#: Above this, a series is judged leniently if the test is significant, and slopes that differ are
#: flagged beside known groups if their p-value is below `_STRICT_LEVEL`.
_CLEAR_INFLATION = 1.15
_STRICT_LEVEL = FLAG_LEVEL / 20
#: Above this, weaker evidence that slopes differ is enough, if significance is at stake.
_SLOPES_INFLATION_AT_STAKE = 1.2
_MARGINAL_Z = 1.15 * CRITICAL_Z  # a two-sided p-value of about 0.024
_FEWEST_LEVELS = 5  # for a column to be tested as a grouping
_FEWEST_FOR_SLOPES = 8  # levels, for a test of whether the slope differs between them
_MOST_LEVELS_PER_ROW = 0.9  # with more, nearly every row is alone in its level
_FEWEST_ROWS_IN_A_COPY = 10  # on average, for a level to be taken for an imputation or a repeat
_FEWEST_GROUPS = 20  # with fewer, a factor in the formula serves better than clustered errors
_FEWEST_ROWS_IN_A_LEVEL = 10  # on average, for a guessed grouping to become a factor
_MOST_TESTED = 30  # columns, which bounds the time that a wide table takes
_LEAST_CROSSING = 4  # how many known groups each level of a crossed column meets, on average
_REPEAT_WORDS = re.compile(r"(?<![a-z])(rep|repeat|repetition|seed|run)(?![a-z])", re.I)


class _Correlated(NamedTuple):
    """This is a column, or the order of the rows, along which the residuals are correlated."""

    correlation: ResidualCorrelation
    #: None stands for the order of the rows.
    column: Candidate | None
    #: "grouped_by", "slopes_differ" or "serial_dependence".
    code: str


class _Search:
    """This looks for one further kind of dependence, given the groupings that are allowed for."""

    def __init__(self, fits: NestedFits, checks: Checks, confounds: Sequence[Confound]) -> None:
        self.fits = fits
        self.checks = checks
        self.confounds = confounds
        self.design = fits.design
        self.options = fits.options
        self.rows_per_obs = checks.rows_per_obs
        self.columns = [column for column in candidates_of(self.design, confounds) if column.groups]
        self.residual_pair = [
            residuals.reshape(-1, self.rows_per_obs).T for residuals in checks.partialled
        ]
        self.least_pvalue = 1.0

    @cached_property
    def _terms(self) -> Array:
        """These are the observations' parts of the prediction's score, in the full model."""
        direction = self.fits.nested.leading_direction
        return (
            self.fits.full.contributions(direction[None])[0].reshape(-1, self.rows_per_obs).sum(1)
        )

    @cached_property
    def _sortable(self) -> list[Array]:
        """These are the columns that a file may be sorted by."""
        numbers = [confound.values.to_numpy() for confound in self.confounds if confound.numeric]
        numbers += [
            column.groups.codes
            for column in self.columns
            if column.groups and column.groups.size < _FEWEST_LEVELS
        ]
        return [
            self.fits.outcome.observed,
            self.fits.outcome.y[:: self.rows_per_obs],
            *numbers,
        ]

    def _overturns(self, correlation: ResidualCorrelation) -> bool:
        """Say whether a significant test would be marginal or lost with so much more variance."""
        z = float(normal_scores(np.array(self.fits.test.pvalue / 2)))
        # The inflation is that of the sandwich, which a classical test does not use.
        score = self.fits.baseline.fit.score @ self.fits.nested.leading_direction
        after = min(z, abs(score) / np.linalg.norm(self._terms)) / np.sqrt(correlation.inflation)
        return z > CRITICAL_Z and after < _MARGINAL_Z

    def _keeps_sets_whole(self, groups: Grouping) -> bool:
        sets = self.fits.outcome.matched_sets
        return sets is None or constant_within(groups.codes, sets)

    def grouping(self, known: Sequence[Grouping]) -> _Correlated | None:
        """Return the column whose levels would inflate the test's variance most, if any does."""
        # The copies that frequency weights make share any label of their row, which is no group.
        copied = self.fits.confound_model.weight_type == "frequency"
        rows = len(np.unique(self.design.given_rows)) if copied else self.design.nobs
        columns = [
            (column, groups)
            for column in self.columns
            if (groups := column.groups)
            and _FEWEST_LEVELS <= groups.size <= _MOST_LEVELS_PER_ROW * rows
            and self._keeps_sets_whole(groups)
        ][:_MOST_TESTED]
        # The significance level falls only with the root of the number of columns. Chance seldom
        # reaches it, as both residuals must be alike within the groups, or significance must be at
        # stake.
        level = LENIENT_FLAG_LEVEL / 2 / np.sqrt(max(len(columns), 1))
        clear_ones = [
            correlated
            for column, groups in columns
            if (
                correlated := self._by_residuals(column, groups, known, level)
                or self._by_products(column, groups, known, level)
            )
            and not follows_from_prediction(self.fits, groups, self.residual_pair[1])
        ]
        return max(clear_ones, key=lambda found: found.correlation.inflation, default=None)

    def _by_residuals(
        self, column: Candidate, groups: Grouping, known: Sequence[Grouping], level: float
    ) -> _Correlated | None:
        """Test whether both residuals are alike within a column's levels.

        Beside known groups, this looks only at a column that runs across them.
        """
        if column.adjusted or len(known) > 1:
            return None
        residual_pair = self.residual_pair
        share = 1.0
        for grouping in known:
            if (cells := crossed(groups, grouping)) and cells.size < _LEAST_CROSSING * groups.size:
                return None
            residual_pair = [
                residuals - grouping.expand(grouping.mean(residuals)) for residuals in residual_pair
            ]
            share = min(self._terms @ self._terms / np.sum(grouping.sum(self._terms) ** 2), 1.0)
        pvalue, inflation = both_within(residual_pair, groups, column.numbers)
        correlation = ResidualCorrelation(pvalue, 1 + share * (inflation - 1))
        clear = pvalue < level and correlation.inflation > _LEAST_INFLATION
        return _Correlated(correlation, column, "grouped_by") if clear else None

    def _by_products(
        self, column: Candidate, groups: Grouping, known: Sequence[Grouping], level: float
    ) -> _Correlated | None:
        """Test whether the terms of the score are alike within levels, as with random slopes."""
        if groups.size < _FEWEST_FOR_SLOPES or not (known or self._may_overturn):
            return None
        # Folds that keep the formula's own levels whole would ask about new levels instead.
        if column.adjusted and self.options.folds is not None:
            return None
        allowed: Sequence[Grouping | None] = known or [None]
        each = (
            products_within(self._terms, groups, column.numbers, grouping) for grouping in allowed
        )
        pvalue, inflation = correlation = min(each, key=lambda correlation: correlation.inflation)
        at_stake = (
            pvalue < 2 * level
            and inflation > _SLOPES_INFLATION_AT_STAKE
            and self._overturns(correlation)
        )
        if column.adjusted:  # slopes often differ between the formula's own levels, harmlessly
            return _Correlated(correlation, column, "slopes_differ") if at_stake else None
        clear = bool(known) and pvalue < _STRICT_LEVEL and inflation > _CLEAR_INFLATION
        return _Correlated(correlation, column, "grouped_by") if clear or at_stake else None

    @property
    def _may_overturn(self) -> bool:
        """This says whether the test is significant, so that a dependence could overturn it."""
        return self.fits.test.pvalue < 0.05

    def series(self, known: Grouping | None) -> _Correlated | None:
        """Test for autocorrelation along a column of times that nearly all differ, or along the
        rows.
        """
        nobs = self.design.nobs
        orders: list[tuple[Candidate | None, Array | slice]] = []
        for column in self.columns:
            if column.times and column.times.size > nobs / 2:
                orders.append((column, np.argsort(column.times.codes, kind="stable")))
        # The copies that frequency weights make stand side by side, and are meant as independent.
        if self.fits.confound_model.weight_type != "frequency":
            orders.append((None, slice(None)))
        for source, order in orders:
            correlation = neighbours(self.residual_pair, order, self._sortable, known)
            self.least_pvalue = min(self.least_pvalue, correlation.pvalue)
            at_stake = correlation.inflation > _CLEAR_INFLATION and self._may_overturn
            level = LENIENT_FLAG_LEVEL if at_stake else FLAG_LEVEL
            if correlation.pvalue < level and correlation.inflation > _LEAST_INFLATION:
                return _Correlated(correlation, source, "serial_dependence")
        return None


def _stacked(search: _Search) -> Finding | None:
    """Find a column that marks copies of the same rows, as imputations or as repeats."""
    design = search.design
    out_of_fold = search.options.folds is not None
    outcome = design.variables_of((design.formula.outcome,))
    confounds = [confound.name for confound in search.confounds]
    if (
        search.options.groups and not out_of_fold
    ) or search.fits.confound_model.weight_type == "frequency":
        return None
    for column in search.columns:
        assert column.groups is not None
        codes = column.groups.codes
        values = {"name": column.name}
        if (
            column.name in design.variables
            or not 2 <= column.groups.size <= design.nobs / _FEWEST_ROWS_IN_A_COPY
        ):
            continue
        if are_copies(design, codes, [*outcome, *design.prediction]):
            return found("stacked_imputations", remedy={"imputations": column.argument}, **values)
        named = out_of_fold or _REPEAT_WORDS.search(column.name)
        if named and are_copies(design, codes, [*outcome, *confounds]):
            return found("stacked_repeats", remedy={"repeats": column.argument}, **values)
    return None


def _as_factor(search: _Search, column: Candidate) -> dict[str, Any]:
    """Return the remedy that adjusts for a column as a factor, if a formula can."""
    design = search.design
    if not isinstance(column.argument, str) or column.adjusted:
        return {}
    straight = [
        term for term in design.confound_terms if design.variables_of(term) == [column.name]
    ]
    return {"formula": rewrite(design, f"C({spell(column.name)})", straight)}


def _as_groups(arguments: Sequence[str | Code | None]) -> Any:
    """Return the value of `groups=` for these columns. None stands for an array that the user
    gave.
    """
    given = [GIVEN_GROUPS if argument is None else argument for argument in arguments]
    return given[0] if len(given) == 1 else given


def _with_time(correlated: _Correlated, groups: Grouping | None) -> dict[str, Any]:
    """Return the remedy for a series. Blocks of time replace groups that are runs of it."""
    column = correlated.column
    remedy = {"time": correlated.column.argument if correlated.column else True}
    if groups is None:
        return remedy
    order = np.argsort(column.times.codes, kind="stable") if column and column.times else ...
    stretches = np.count_nonzero(np.diff(groups.codes[order])) + 1
    if stretches < 2 * groups.size:  # the groups are mostly unbroken runs of time
        return remedy | {"groups": None}
    return remedy if column else {"time": ROW_NUMBERS}


def _is_long_series(column: Candidate) -> bool:
    return bool(column.times and column.times.size >= _FEWEST_GROUPS)


def _first_remedy(search: _Search, column: Candidate, groups: Grouping) -> dict[str, Any]:
    """Return the remedy for a fit of independent rows. It allows for a second grouping or a series
    too, if there is one, so that the corrected fit is not flagged again.
    """
    options = search.options
    remedy = {"groups": column.argument}
    if options.strata:
        return remedy
    further = None if options.folds else search.grouping([groups])
    if further is None and (series := search.series(groups)):
        remedy |= _with_time(series, groups)
        return {name: value for name, value in remedy.items() if value is not None}
    if _is_long_series(column):
        other = {"groups": further.column.argument} if further and further.column else {}
        return other | {"time": column.argument}
    few = groups.size < _FEWEST_GROUPS or column.name in search.design.variables
    if few and (factor := _as_factor(search, column)):
        return factor
    if further is None or further.column is None:
        return remedy
    if _is_long_series(further.column):
        return remedy | {"time": further.column.argument}
    return {"groups": _as_groups([column.argument, further.column.argument])}


def _remedy(search: _Search, correlated: _Correlated) -> dict[str, Any]:
    """Return the arguments that would allow for this dependence, beside what the fit has."""
    options = search.options
    column = correlated.column
    if correlated.code == "serial_dependence":
        return _with_time(correlated, options.groups)
    assert column is not None and column.groups is not None
    given = [grouping for grouping in (options.groups, options.crossed_groups) if grouping]
    if not given and not options.time:
        return _first_remedy(search, column, column.groups)
    # Groups that lie inside the new ones are no longer needed.
    names = zip(options.group_names or [None], given, strict=False)
    kept = [name for name, old in names if not constant_within(column.groups.codes, old)]
    if len(kept) + bool(options.time) > 1 or (kept and options.folds):
        return _as_factor(search, column)
    if _is_long_series(column) and not options.time:
        return {"time": column.argument} | ({} if kept else {"groups": None})
    remedy = {"groups": _as_groups([*kept, column.argument])}
    if options.time and np.array_equal(options.time.codes, np.arange(search.design.nobs)):
        # The rows were taken for one series, but they are a panel, which needs its own times.
        dated = (other.argument for other in search.columns if other is not column and other.times)
        remedy["time"] = next(dated, ROW_NUMBERS)
    return remedy


def _without(search: _Search, outliers: Rows) -> _Search:
    """Leave out the outliers, which drag the fit and so make nearby residuals alike."""
    kept = ~np.isin(search.design.given_rows, outliers.positions)
    with suppress(PredconfError):  # the other rows may not be enough for a fit
        rest = search.fits.of_observations(kept)
        if rest.nested.rank and rest.partial_r2 < 1 - 1e-9:
            return _Search(rest, checks_of(rest), confounds_of(rest.design))
    return search


def _cuts_through(search: _Search, correlated: _Correlated, remedy: dict[str, Any]) -> bool:
    """Say whether this remedy's groups or times would span folds, which leaves no test."""
    column = correlated.column
    options = search.options
    if "time" in remedy:
        times = (
            column.times if column and column.times else Grouping.of(np.arange(search.design.nobs))
        )
        return replace(options, groups=None, time=times).groups_span_folds
    return (
        "groups" in remedy
        and replace(options, groups=column.groups if column else None).groups_span_folds
    )


def _correction(search: _Search, correlated: _Correlated, remedy: dict[str, Any]) -> dict[str, Any]:
    """Return what the conclusion does about a grouping, where that is not the advised remedy.

    It prefers clustered errors to a factor, which might be one of the features. But folds that cut
    through the groups would then leave no test, so there a few large groups become a factor.
    """
    column = correlated.column
    assert column is not None and column.groups is not None
    clustered = {"groups": column.argument}
    if search.options.folds is not None and _cuts_through(search, correlated, clustered):
        few = column.groups.size <= search.design.nobs / _FEWEST_ROWS_IN_A_LEVEL
        if few and "time" not in remedy and (factor := _as_factor(search, column)):
            return {"correction": factor}
    return {"correction": clustered} if "formula" in remedy else {}


def dependence(
    fits: NestedFits, checks: Checks, confounds: Sequence[Confound], outliers: Rows | None
) -> Verdict:
    """Check for unnamed groups, series and stacked copies, leaving aside any `outliers`."""
    search = _Search(fits, checks, confounds)
    options = fits.options
    if stacked := _stacked(search):
        return Verdict(flagged=True, finding=stacked)
    if options.strata and options.groups:  # a survey's design is what it is
        return Verdict()
    search = _without(search, outliers) if outliers else search
    groupings = search.fits.dependence.groupings
    known = [
        Grouping(grouping.codes[:: checks.rows_per_obs], grouping.size) for grouping in groupings
    ]
    if checks.rows_per_obs > 1 and not (options.groups or options.time):
        known = []
    correlated = search.grouping(known)
    if not (correlated or options.time or options.strata or len(known) > 1):
        correlated = search.series(known[0] if known else None)
    if correlated is None or not (remedy := _remedy(search, correlated)):
        return Verdict(search.least_pvalue if search.least_pvalue < 1 else np.nan)
    if options.folds is not None and _cuts_through(search, correlated, remedy):
        remedy["refold"] = True
    column = correlated.column
    pvalue, inflation = correlated.correlation
    values = {"name": column.name if column else "", "inflation": inflation}
    if correlated.code == "grouped_by" and len(known) < 2:
        values |= _correction(search, correlated, remedy)
    return Verdict(pvalue, flagged=True, finding=found(correlated.code, remedy=remedy, **values))
