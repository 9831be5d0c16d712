"""This module tests whether the prediction follows the confounds, given the outcome.

It is a conditional permutation test: the prediction's residuals on the outcome are shuffled among
rows that have nearly the same outcome.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._core.findings import Finding, found
from predconf._design.design import Design
from predconf._design.variants import prediction_columns
from predconf._fit.baseline import Adjuster
from predconf._fit.grouping import Grouping
from predconf._fit.space import build_space, orthonormalize
from predconf._formula.rlang.values import Factor, Numeric, RandomIntercept, Smooth
from predconf._formula.syntax.formula import Term
from predconf._formula.terms.splines import ns
from predconf._inference.resampling.conditional import ConditionalTest, neighbours
from predconf._inference.resampling.engine import count_reaching, resampled_pvalue
from predconf._inference.resampling.shuffling import Shuffler, constant_within, crossed
from predconf._model.groupings import read_grouping
from predconf._model.nested_fits import NestedFits
from predconf._model.shufflers import check_shuffler, refuse_shuffling
from predconf._outcomes.base import Outcome

_JOINT = "all confounds"
_TRENDS = ("rises", "falls")
_MOST_DISCRETE = 10
_CURVE_DF = 3
_FEWEST_IN_A_FOLD = 10


def _outcome_model(outcome: Outcome) -> tuple[Array, Grouping]:
    """Return a spline or dummies of the outcome, and the sets within which rows are shuffled."""
    y = outcome.observed
    kinds = outcome.balanced_on
    levels = Grouping.of(y)
    if levels.size <= _MOST_DISCRETE or (kinds is not None and np.array_equal(kinds, y)):
        if kinds is not None:  # few times, each of which can end in several ways
            levels = Grouping.of(levels.codes * (kinds.max() + 1) + kinds)
        return 1.0 * (levels.codes == np.arange(1, levels.size)[:, None]), levels
    # More flexible than a good fit needs: prediction and confounds would share any misfit.
    df = int(np.clip(2 * len(y) ** (1 / 3), 2, min(40, max(len(y) // 6, 2))))
    if kinds is None:
        return ns(y, df).columns, neighbours(y)
    # A time means one thing where it ends in an event, and another where it is censored.
    curve = ns(y, max(df // 2, 2)).columns
    close = crossed(neighbours(y), Grouping.of(kinds))
    assert close is not None
    endings = [kinds == code for code in np.unique(kinds)[1:]]
    return np.vstack([curve, *endings, *(curve * ending for ending in endings)]), close


def _with_terms(design: Design, given: Array, terms: Sequence[Term]) -> Adjuster:
    """Return a least-squares fit on the `given` columns and these confound terms.

    A linear term gains a spline, and a smooth keeps only its smoothest columns, so that the test
    has power against both lines and curves.
    """
    margins = [(source,) for term in terms for source in term]
    matrix = design.matrix(list(dict.fromkeys([*margins, *terms])))
    columns = [given]
    kept = np.ones(len(matrix.columns), bool)
    for term in dict.fromkeys(margins):
        value = design.values[term[0]]
        if isinstance(value, Smooth):
            places = np.flatnonzero([owner == term for owner in matrix.owners])
            roughness = value.penalties.sum(axis=0)
            smoothest = _CURVE_DF * max(np.sum(roughness == 0), 1)
            kept[places[np.argsort(roughness, kind="stable")[smoothest:]]] = False
        elif isinstance(value, Numeric) and len(value.columns) == 1:
            columns.append(ns(value.columns[0], _CURVE_DF).columns)
    levels = (
        Grouping.of(matrix.absorbed.factor.codes)
        if matrix.absorbed
        else Grouping.single(design.nobs)
    )
    return Adjuster.least_squares(build_space(np.vstack([*columns, matrix.columns[kept]]), levels))


def _survives_shuffling(
    design: Design, term: Term, blocks: Grouping | None, groups: Grouping | None
) -> bool:
    """Say whether a term is constant within blocks, or tells all the groups apart."""
    codes = [
        Grouping.of(pd.factorize(design.variables[name])[0]) for name in design.variables_of(term)
    ]
    if blocks and all(constant_within(grouping.codes, blocks) for grouping in codes):
        return True
    labels = any(isinstance(design.values[source], Factor | RandomIntercept) for source in term)
    return bool(groups and labels and len(codes) == 1 and constant_within(groups.codes, codes[0]))


def trend(effect: float) -> str:
    """Say which way the prediction goes along a numeric confound."""
    return _TRENDS[int(effect < 0)]


def _contrast_of_levels(factor: Factor, prediction: Array, given: Array) -> tuple[float, str]:
    """Return the gap between the highest and the lowest level, adjusted for the `given` columns."""
    levels = Grouping(factor.codes, len(factor.levels))
    stacked = np.vstack([prediction, given])
    means = levels.sum(stacked) / levels.counts
    within = stacked - levels.expand(means)
    adjusted = means[0] - np.linalg.lstsq(within[1:].T, within[0])[0] @ means[1:]
    highest, lowest = (factor.levels[place] for place in (adjusted.argmax(), adjusted.argmin()))
    return float(np.ptp(adjusted)), f"{highest} above {lowest}"


def _effect(
    design: Design, term: Term, prediction: Array, columns: Array, given: Adjuster
) -> tuple[float, str]:
    """Return how far the prediction moves with a term, given the outcome, and in which direction.

    The unit is the prediction's SD. An interaction has no one direction.
    """
    names = design.variables_of(term)
    value = design.values[term[0]]
    if len(term) > 1 or len(prediction) > 1:
        return np.nan, ""
    standardised = prediction[0] / prediction[0].std()
    if isinstance(value, Factor | RandomIntercept):
        factor = value if isinstance(value, Factor) else value.factor
        return _contrast_of_levels(factor, standardised, columns)
    if isinstance(value, Numeric) and len(value.columns) == 1:
        confound = value.columns[0]
    elif len(names) == 1 and design.variables[names[0]].dtype.kind == "f":
        confound = design.variables[names[0]].to_numpy()
    else:
        return np.nan, ""
    residuals = given.remove_fit(np.array([confound - confound.mean()]))[0]
    if not residuals @ residuals > 1e-12 * len(confound) * confound.var():
        return np.nan, ""
    slope = float(residuals @ standardised / (residuals @ residuals) * confound.std())
    return slope, trend(slope)


def with_trends(frame: pd.DataFrame) -> pd.DataFrame:
    """Make 'rises' and 'falls' agree with the effects, once those are averaged over fits."""
    numeric = frame["direction"].isin(_TRENDS)
    return frame.assign(direction=frame["direction"].mask(numeric, frame["effect"].map(trend)))


def bias_table(
    fits: NestedFits, count: int, blocks: Any, groups: Any, seed: int, n_jobs: int | None
) -> tuple[pd.DataFrame, Shuffler, list[Finding]]:
    """Return the table of tests, how the rows were shuffled, and the terms left untested."""
    design = fits.design
    options = fits.options.regrouped(fits.confound_model, groups)
    terms = design.confound_terms
    folds = options.folds
    columns, close = _outcome_model(fits.outcome)
    if folds is not None and folds.counts.min() >= _FEWEST_IN_A_FOLD:
        # Each fold has its own model, and so its own mean prediction.
        columns = np.vstack([columns, folds.codes == np.arange(1, folds.size)[:, None]])
    given = _with_terms(design, columns, [])
    raw = prediction_columns(design)
    raw = raw - raw.mean(axis=1, keepdims=True)
    residuals = orthonormalize(given.remove_fit(raw), 1e-7 * np.linalg.norm(raw, axis=1))[0]
    if not residuals.any():
        raise PredconfError(
            "The prediction is constant or a function of the outcome, so there is no bias to test."
        )
    dependence = options.dependence(fits.outcome)
    refuse_shuffling(dependence, "bias_test()")
    blocks = read_grouping(design, blocks, "blocks")
    groups = dependence.groups[0] if dependence.groups else fits.outcome.matched_sets
    fixed = [term for term in terms if _survives_shuffling(design, term, blocks, groups)]
    reason = "the blocks or groups keep its effect in every permutation"
    if len(fixed) == len(terms):
        raise PredconfError(f"No confound can be tested: {reason}. Fit and test without them.")
    untested = [found("untested_term", term=design.formula.label(term)) for term in fixed]
    terms = [term for term in terms if term not in fixed]
    extended = [
        _with_terms(design, columns, chosen) for chosen in (terms, *([term] for term in terms))
    ]
    if extended[0].space.size >= design.nobs:
        raise PredconfError(f"{design.nobs} rows are too few for a bias test of these confounds.")
    shuffler = Shuffler(design.nobs, crossed(close, blocks), groups)
    residuals = residuals[residuals.any(axis=1)]
    test = ConditionalTest(given, extended, residuals, check_shuffler(shuffler, {}), seed)
    observed = test.shares(residuals[None])[:, 0]
    null = test.null(count, n_jobs)
    pvalues = resampled_pvalue(count_reaching(null, observed), count)
    frame = pd.DataFrame(
        {
            "df": [model.space.size - given.space.size for model in extended],
            "partial_r2": observed,
            "null_mean": null.mean(axis=1),
            "pvalue": pvalues,
        },
        [_JOINT, *map(design.formula.label, terms)],
    )
    effects = [(np.nan, ""), *(_effect(design, term, raw, columns, given) for term in terms)]
    frame["effect"], frame["direction"] = zip(*effects, strict=True)
    return frame, shuffler, untested
