"""Blocks with more columns than are orthonormalised at once."""

import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import predconf as pc
from predconf._core import parallel as _parallel
from predconf._fit.space import orthonormalize


@pytest.mark.parametrize("seed", range(5))
def test_the_basis_is_that_of_a_qr_without_the_aliased_vectors(seed):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(2, 100, 150))
    aliased = rng.choice(np.arange(1, 100), 10, replace=False)
    for index in np.sort(aliased):
        vectors[0, index] = rng.normal(size=index) @ vectors[0, :index] / np.sqrt(index)
    basis, mix = orthonormalize(vectors, 1e-9 * np.linalg.norm(vectors, axis=-1))
    assert_allclose(basis, mix @ vectors, atol=1e-11)
    assert not basis[0, aliased].any()
    for block, kept in ((0, np.setdiff1d(np.arange(100), aliased)), (1, np.arange(100))):
        q, r = np.linalg.qr(vectors[block, kept].T)
        assert_allclose(basis[block, kept], (q * np.sign(r.diagonal())).T, atol=1e-11)


def test_vectors_that_are_all_but_aliased_come_out_orthogonal():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, 3)) @ rng.normal(size=(3, 150))
    vectors += 1e-7 * rng.normal(size=vectors.shape)
    vectors[33] = vectors[32] + 1e-7 * rng.normal(size=150)
    vectors[70:72] = rng.normal(size=150) + 1e-7 * rng.normal(size=(2, 150))
    basis = orthonormalize(vectors, 1e-9 * np.linalg.norm(vectors, axis=-1))[0]
    assert_allclose(basis @ basis.T, np.eye(100), atol=1e-13)


@pytest.mark.parametrize("before", [0, 20, 32, 70])
def test_raw_powers_come_out_orthogonal_wherever_they_stand(before):
    rng = np.random.default_rng(before)
    powers = rng.uniform(20, 80, 300) ** np.arange(21)[:, None]
    vectors = np.vstack([rng.normal(size=(before, 300)), powers])
    basis = orthonormalize(vectors, 1e-9 * np.linalg.norm(vectors, axis=-1))[0]
    assert_allclose(basis @ basis.T, np.diag(basis.any(axis=1)), atol=1e-13)


@pytest.mark.parametrize("width", [40, 250])
def test_a_wide_prediction_has_the_usual_f_test_and_the_widest_a_bar(width, capsys, monkeypatch):
    monkeypatch.setattr(_parallel, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    names = [f"p{i}" for i in range(width)]
    values = np.random.default_rng(width).normal(size=(600, width + 2))
    data = pd.DataFrame(values, columns=["y", "age", *names])
    test = pc.ols(f"y ~ {' + '.join(names)} + age", data, prediction=names).fit().test()
    full, reduced = (
        sm.OLS(data.y, sm.add_constant(data[x])).fit() for x in (data.columns[1:], "age")
    )
    assert_allclose([test.statistic, test.pvalue], full.compare_f_test(reduced)[:2], rtol=1e-9)
    assert ("Fitting" in capsys.readouterr().err) == (width == 250)
