"""This module compares the increments of several predictions on the same rows.

A prediction's "rivals" are the other predictions, and its "unique" increment is what it adds to the
confounds and its rivals together. A learned shape takes up part of a real increment, and its
"efficiency" is the share that it leaves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses import remedies
from predconf._analyses.bootstrap import around, largest_increment, signs_of, usable_refits
from predconf._analyses.by_group import raw_scores_of
from predconf._analyses.concluded_fit import ConcludedFit
from predconf._analyses.increment import LEAST_EFFICIENCY, with_overshoot
from predconf._analyses.instability import se_inflation_of_difference
from predconf._base import Array, PredconfError
from predconf._core.conclusion import ALPHA
from predconf._design.learned_columns import is_learned
from predconf._fit.baseline import Baseline
from predconf._inference.estimates.estimates import LIMITS, ROOT, Estimates
from predconf._inference.estimates.pvalues import holm
from predconf._inference.nested import Nested
from predconf._inference.resampling.bootstrap import (
    Resampler,
    share_interval,
    simultaneous,
    standardize,
)
from predconf._model.analysis import Analysis, average
from predconf._model.nested_fits import NestedFits

_OF_STACKS = ("pooled_imputations", "averaged_repeats")


def _columns_of_rival(rival: NestedFits, fits: NestedFits) -> Array:
    """Return a rival prediction's columns, and those that its correction alone has added.

    Without the latter, adjusting for the rival would bring its shape of the confounds back in.
    """
    design = rival.design
    model = rival.confound_model
    added = [
        term
        for term in design.confound_terms
        if term not in fits.design.confound_terms or any(map(is_learned, design.variables_of(term)))
    ]
    if not added:
        return model.prediction_block
    others = [term for term in design.confound_terms if term not in added]
    return np.vstack([model.prediction_block, model.outcome.stack(model.block(added, others))])


def _with_rivals(fits: NestedFits, rivals: Sequence[NestedFits]) -> Nested:
    """Add one prediction to a model of the confounds and all the other predictions."""
    confound_model = fits.confound_model
    baseline = fits.baseline
    columns = np.vstack([_columns_of_rival(rival, fits) for rival in rivals])
    space = Nested(baseline, columns).full.space
    nested = Nested(
        Baseline(space, confound_model.outcome, baseline.log_lambda),
        confound_model.prediction_block,
    )
    confound_model.check_residual_df(nested.full.space.size)
    confound_model.check_converged(nested.full, "joint")
    return nested


def _unique(each: Sequence[Analysis], place: int) -> list[float]:
    """Return one prediction's increment beyond the other predictions too, and its p-value."""
    analysis = each[place]
    rivals = [*each[:place], *each[place + 1 :]]
    fits = analysis.nested_fits
    blocks = [
        _with_rivals(nested, [rival.nested_fits[number] for rival in rivals])
        for number, nested in enumerate(fits)
    ]
    shares = [
        nested.outcome.increment(
            np.asarray(block.drop), block.baseline.fit.deviance, nested.deviances[0]
        )
        for nested, block in zip(fits, blocks, strict=True)
    ]
    return [float(np.mean(shares)), analysis.test_of(blocks)[0].pvalue]


def _concluded_unique(fits: Sequence[ConcludedFit], corrected: Sequence[Analysis]) -> Array:
    """Return each prediction's unique increment and p-value. No correction makes it significant."""
    typed = [fit.typed for fit in fits]
    rows = np.array([_unique(typed, place) for place in range(len(fits))])
    if all(analysis is plain for analysis, plain in zip(corrected, typed, strict=True)):
        return rows
    for place, fit in enumerate(fits):
        share, pvalue = _unique(corrected, place)
        as_typed = rows[place, 1]
        if pvalue < as_typed and (fit.guessed or pvalue <= ALPHA < as_typed):
            pvalue = as_typed
        # A learned shape takes up the same part of this increment as of the whole one.
        plain = fit.corrected.mean(lambda nested: nested.parts[0])
        rows[place] = share * (fit.answer.increment / plain if plain > 0 else 1), pvalue
    return rows


def _stacked_alike(fits: Sequence[ConcludedFit]) -> list[Analysis]:
    """Return the corrected models, all split into the same number of fits.

    A correction may find that the table stacks several imputations or repeats of the same rows, and
    fit each apart. If that was done for one prediction, it is done for all.
    """
    most = max(fits, key=lambda fit: len(fit.corrected.nested_fits))
    each = []
    for fit in fits:
        analysis = fit.corrected
        for step in most.answer.steps:
            if step.code in _OF_STACKS and not fit.took(step.code):
                analysis = remedies.with_remedy(analysis, step.values["remedy"])
        if len(analysis.nested_fits) != len(most.corrected.nested_fits):
            raise PredconfError(
                "These rows seem to be stacked repeats or imputations. Name their column in "
                "repeats= or imputations=, or else use correct=False."
            )
        each.append(analysis)
    return each


def most_cautious(each: Sequence[Analysis]) -> Analysis:
    """Return the analysis with the fewest independent units, and then the most inflated errors."""

    def caution(analysis: Analysis) -> tuple[int, float]:
        resampler = analysis.first.resampler
        return -resampler.independent_units, resampler.se_inflation

    return max(each, key=caution)


def _resampled(
    fitted: Sequence[NestedFits], resampler: Resampler, count: int, seed: int, n_jobs: int | None
) -> tuple[Array, Array]:
    """Return each prediction's increment and last coefficient, as (predictions, resamples).

    All share the same resamples, so differences are paired. Each has its own confound model.
    """
    sharing = defaultdict(list)
    for place, nested in enumerate(fitted):
        sharing[id(nested.baseline)].append(place)
    sets = [
        [fitted[places[0]].confound_model.null, fitted[places[0]].baseline.fit]
        + [fitted[place].full for place in places]
        for places in sharing.values()
    ]
    each = usable_refits(sets, resampler, count, seed, n_jobs)
    order = np.argsort(np.concatenate(list(sharing.values())))
    increments = np.vstack([refits.left[1] * refits.removed[2:] for refits in each])
    return increments[order], np.vstack([refits.last_coef[2:] for refits in each])[order]


def paired_bootstrap(
    each: Sequence[Analysis],
    count: int,
    level: float,
    seed: int,
    n_jobs: int | None,
    concluded: Array | None = None,
    efficiencies: Array | float = 1.0,
    shortfalls: Array | None = None,
) -> tuple[pd.DataFrame, Array]:
    """Return the increments with their intervals, and the pairs' simultaneous intervals.

    The pairs are differences of the `concluded` increments, if those are given. A learned shape
    leaves only its efficiency of an increment, so the resamples are divided by that. It may also
    make an increment too low by up to its `shortfalls`, which widen the pairs' intervals.
    """
    main = most_cautious(each)
    inflation = max(analysis.first.dependence.se_inflation for analysis in each)
    of_pairs = np.array([se_inflation_of_difference(*pair) for pair in combinations(each, 2)])
    left, right = np.triu_indices(len(each), 1)
    tables = []
    pairs = []
    sizes = []
    for number, cautious in enumerate(main.nested_fits):
        fitted = [analysis.nested_fits[number] for analysis in each]
        factor = inflation / cautious.dependence.se_inflation
        resampler = cautious.resampler
        resampler = replace(resampler, se_inflation=resampler.se_inflation * factor)
        resampled, coefs = _resampled(fitted, resampler, count, seed, n_jobs)
        deltas = np.array([nested.parts[0] for nested in fitted])
        rows = [
            [delta, *share_interval(delta, replicates, signs_of(nested, coef), level, resampler)]
            for nested, delta, replicates, coef in zip(
                fitted, deltas, resampled, coefs, strict=True
            )
        ]
        tables.append(pd.DataFrame(rows, columns=LIMITS))
        # An increment that runs backwards comes of the folds, and counts as zero in a difference.
        deltas = deltas * [
            not (
                nested.predictions.out_of_fold and nested.direction == -nested.options.expected_sign
            )
            for nested in fitted
        ]
        resampled = resampled / np.reshape(efficiencies, (-1, 1))
        pair, size = standardize(
            deltas[left] - deltas[right], resampled[left] - resampled[right], resampler
        )
        pairs.append(replace(pair, errors=pair.errors * of_pairs / inflation))
        sizes.append(size)
    limits = main.intervals(tables, level, dict.fromkeys(range(len(each)), ROOT))
    limits = limits.clip(upper=largest_increment(main))
    differences: Estimates = main.combiner.estimates(pairs)
    if concluded is not None:
        differences = replace(differences, values=concluded[left] - concluded[right])
    increments = around(limits, average(tables, main.combiner)["estimate"])
    table = simultaneous(differences, sizes[0], level)
    if shortfalls is not None and shortfalls.any():
        values = differences.values
        nearest_zero = np.clip(0, values - shortfalls[right], values + shortfalls[left])
        table[:, 3:] = simultaneous(replace(differences, values=nearest_zero), sizes[0], level)[
            :, 3:
        ]
        table[:, 1] -= shortfalls[right]
        table[:, 2] += shortfalls[left]
    return increments, table


def _row(fit: ConcludedFit) -> dict[str, Any]:
    """Return a prediction's scores as it was given, and the rest of its conclusion."""
    answer = fit.answer
    return {
        **raw_scores_of(fit.typed),
        "alone": answer.partition[:2].sum(),
        "shared": answer.partition[1],
        **{name: answer.as_row()[name] for name in ("status", "delta_formula", "pvalue_formula")},
    }


def comparison_tables(
    concluded: Mapping[Any, ConcludedFit], count: int, level: float, seed: int, n_jobs: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a table with a row for each prediction, and one with a row for each pair."""
    fits = list(concluded.values())
    each = _stacked_alike(fits)
    if any(fit.corrects for fit in fits):
        models = pd.DataFrame([fit.increment(level) for fit in fits], columns=LIMITS)
        efficiencies = np.array([max(fit.answer.efficiency, LEAST_EFFICIENCY) for fit in fits])
        deltas = models["estimate"].to_numpy()
        pairs = zip(deltas, fits, strict=True)
        highest = np.array(
            [with_overshoot(delta, delta, fit.answer.ceiling) for delta, fit in pairs]
        )
        differences = paired_bootstrap(
            each, count, level, seed, n_jobs, deltas, efficiencies, highest - deltas
        )[1]
    else:
        models, differences = paired_bootstrap(each, count, level, seed, n_jobs)
    models = models.rename(columns={"estimate": "delta"})
    models["partial_corr"] = [fit.answer.partial_corr for fit in fits]
    models["pvalue"] = [fit.answer.test.pvalue for fit in fits]
    models["pvalue_holm"] = holm(models["pvalue"].to_numpy())
    models[["unique", "pvalue_unique"]] = _concluded_unique(fits, each)
    models["pvalue_unique_holm"] = holm(models["pvalue_unique"].to_numpy())
    models = models.join(pd.DataFrame(map(_row, fits))).set_axis(pd.Index(list(concluded)))
    index = pd.MultiIndex.from_tuples(list(combinations(concluded, 2)), names=["first", "second"])
    return models, pd.DataFrame(differences, index, [*LIMITS, "pvalue", "pvalue_fwer"])
