"""This module tests whether the prediction's slope is the same in groups that share clusters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from predconf._analyses.subsets import Subset
from predconf._base import Array
from predconf._core.hypothesis import HypothesisTest
from predconf._inference.estimates.pvalues import f_test, no_test
from predconf._inference.estimates.rubin import Rubin
from predconf._inference.nested import Nested
from predconf._model.analysis import Analysis

_METHOD = "Wald's design-based test of equal slopes"


def _differences(
    analysis: Analysis, place: int, subsets: Sequence[Subset], column: Array
) -> tuple[Array, Array]:
    """Return each group's slope less the first's in one fit, and their covariance.

    Groups share sampling units or other clusters, so their errors are summed within those together.
    """
    whole = analysis.nested_fits[place]
    slopes = np.zeros(len(subsets))
    influence = np.zeros((len(subsets), len(column)))
    for row, subset in enumerate(subsets):
        assert subset.analysis is not None
        members = subset.rows[place]
        nested = Nested(subset.analysis.nested_fits[place].baseline, column[None, members])
        slopes[row] = nested.contrasts[0] @ nested.full.coef
        influence[row, members] = nested.full.influence(nested.contrasts)[0]
    covariance = whole.dependence.matrix(influence[1:] - influence[0])
    return slopes[1:] - slopes[0], covariance


def joint_interaction(
    analysis: Analysis, subsets: Sequence[Subset], columns: Sequence[Array]
) -> HypothesisTest:
    """Test that the groups' slopes are equal, by Korn and Graubard's adjusted Wald F."""
    rank = len(subsets) - 1
    df = analysis.first.resampler.independent_units - 1
    if rank < 1:
        return no_test(_METHOD, 0, "fewer than two groups have an estimate")
    each = [_differences(analysis, place, subsets, column) for place, column in enumerate(columns)]
    values, covariances = (np.array(part) for part in zip(*each, strict=True))
    if df < rank or np.linalg.matrix_rank(covariances).min() < rank:
        return no_test(_METHOD, rank, "there are too few sampling units for so many groups")
    combiner = analysis.combiner
    joint = df - rank + 1
    if isinstance(combiner, Rubin):
        values, covariances = (
            np.mean(combiner.by_imputation(list(array)), axis=1) for array in (values, covariances)
        )
        test = combiner.wald_test(values, covariances * df / joint, joint)[0]
        return replace(test, method=f"pooled {_METHOD}")
    mean = values.mean(axis=0)
    square = mean @ np.linalg.solve(covariances.mean(axis=0), mean)
    return f_test(square * joint / (df * rank), rank, joint, _METHOD)
