"""This module compares the increments of several predictions on the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.bootstrap import around, largest_increment, signs_of, usable_refits
from predconf._analyses.instability import se_inflation_of_difference
from predconf._base import Array
from predconf._fit.baseline import Baseline
from predconf._inference.estimates.estimates import LIMITS, ROOT, Estimates
from predconf._inference.estimates.pvalues import holm
from predconf._inference.nested import Nested
from predconf._inference.resampling.bootstrap import share_interval, simultaneous, standardize
from predconf._model.analysis import Analysis, average
from predconf._model.nested_fits import NestedFits


def _with_rivals(fits: NestedFits, rivals: Sequence[NestedFits]) -> Nested:
    """Add one prediction to a model of the confounds and all the other predictions."""
    confound_model, baseline = fits.confound_model, fits.baseline
    space = Nested(
        baseline, np.vstack([rival.confound_model.prediction_block for rival in rivals])
    ).full.space
    nested = Nested(
        Baseline(space, confound_model.outcome, baseline.log_lambda),
        confound_model.prediction_block,
    )
    confound_model.check_residual_df(nested.full.space.size)
    confound_model.check_converged(nested.full, "joint")
    return nested


def _unique(analysis: Analysis, rivals: Sequence[Analysis]) -> list[float]:
    """Return a prediction's increment beyond the other predictions too, and its p-value."""
    fits = analysis.nested_fits
    blocks = [
        _with_rivals(own, [rival.nested_fits[place] for rival in rivals])
        for place, own in enumerate(fits)
    ]
    shares = [
        own.outcome.increment(np.asarray(block.drop), block.baseline.fit.deviance, own.deviances[0])
        for own, block in zip(fits, blocks, strict=True)
    ]
    return [float(np.mean(shares)), analysis.test_of(blocks)[0].pvalue]


def _resampled(
    fitted: Sequence[NestedFits], count: int, level: float, seed: int, n_jobs: int | None
) -> tuple[pd.DataFrame, Estimates, Array]:
    """Return the increments with their intervals, and each pair's standardised difference.

    All the predictions share the same resamples, so the differences are paired.
    """
    first = fitted[0]
    resampler = first.resampler
    fits = [first.confound_model.null, first.baseline.fit, *(own.full for own in fitted)]
    refits = usable_refits(fits, resampler, count, seed, n_jobs)
    resampled = refits.left[1] * refits.removed[2:]
    deltas = np.array([own.parts[0] for own in fitted])
    rows = [
        [delta, *share_interval(delta, own_resampled, signs_of(own, coef), level, resampler)]
        for own, delta, own_resampled, coef in zip(
            fitted, deltas, resampled, refits.last_coef[2:], strict=True
        )
    ]
    left, right = np.triu_indices(len(fitted), 1)
    if first.predictions.out_of_fold:
        # An increment that runs backwards comes of the folds, and is no lead over another model.
        deltas = deltas * [own.direction != -own.options.expected_sign for own in fitted]
    pairs = standardize(deltas[left] - deltas[right], resampled[left] - resampled[right], resampler)
    return pd.DataFrame(rows, columns=LIMITS), *pairs


def paired_bootstrap(
    each: Sequence[Analysis], count: int, level: float, seed: int, n_jobs: int | None
) -> tuple[pd.DataFrame, Array]:
    """Return the increments with their intervals, and the pairs' simultaneous intervals."""
    main = each[0]
    fits = zip(*(analysis.nested_fits for analysis in each), strict=True)
    tables, pairs, sizes = zip(
        *(_resampled(same_rows, count, level, seed, n_jobs) for same_rows in fits), strict=True
    )
    limits = main.intervals(tables, level, dict.fromkeys(range(len(each)), ROOT))
    limits = limits.clip(upper=largest_increment(main))
    shares = np.array([se_inflation_of_difference(*pair) for pair in combinations(each, 2)])
    shares /= main.first.dependence.se_inflation
    narrowed = main.combiner.estimates(
        [replace(pair, errors=pair.errors * shares) for pair in pairs]
    )
    increments = around(limits, average(tables, main.combiner)["estimate"])
    return increments, simultaneous(narrowed, sizes[0], level)


def comparison_tables(
    analyses: Mapping[Any, Analysis], count: int, level: float, seed: int, n_jobs: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a table with a row for each prediction, and one with a row for each pair."""
    each = list(analyses.values())
    models, differences = paired_bootstrap(each, count, level, seed, n_jobs)
    models = models.rename(columns={"estimate": "delta"}).set_axis(pd.Index(list(analyses)))
    models["partial_corr"] = [analysis.partial_corr for analysis in each]
    models["pvalue"] = [analysis.test().pvalue for analysis in each]
    models["pvalue_holm"] = holm(models["pvalue"].to_numpy())
    models[["unique", "pvalue_unique"]] = [
        _unique(analysis, each[:place] + each[place + 1 :]) for place, analysis in enumerate(each)
    ]
    models["pvalue_unique_holm"] = holm(models["pvalue_unique"].to_numpy())
    index = pd.MultiIndex.from_tuples(list(combinations(analyses, 2)), names=["first", "second"])
    return models, pd.DataFrame(differences, index, [*LIMITS, "pvalue", "pvalue_fwer"])
