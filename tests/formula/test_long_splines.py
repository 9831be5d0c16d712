"""Splines of many rows are evaluated as polynomials, and must equal those of few rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from predconf._formula.rlang.calls import TransformState
from predconf._formula.terms.splines import bs, ns

X = np.random.default_rng(0).lognormal(1, 1.5, 20_000)


@pytest.mark.parametrize(
    ("spline", "values", "options"),
    [
        (bs, X, {"df": 7}),
        (ns, X + 1e6, {"df": 4}),
        (bs, X, {"knots": [2, 2, 2, 2, 5], "boundary_knots": [1, 30]}),
        (bs, X.round().clip(0, 3), {"knots": [1, 2, 2.2, 2.4, 2.6, 2.8]}),
    ],
)
def test_many_rows_give_the_columns_of_few(spline, values, options):
    state = TransformState()
    whole = spline(values, state=state, **options).columns
    parts = np.hstack([spline(x, state=state, **options).columns for x in np.split(values, 5)])
    assert_allclose(whole, parts, rtol=1e-10, atol=1e-12)
    # A column of rounding error would be fitted, where one of zeros is dropped.
    assert_array_equal(whole.any(axis=1), parts.any(axis=1))
