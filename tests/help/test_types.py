"""A user's script, which mypy checks too: it must accept the right calls and catch the wrong ones.

Each wrong call has a ``type: ignore``, and mypy fails where one of those is not needed.
"""

from collections.abc import Callable
from typing import get_args

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import predconf as pc
from predconf._core.arguments import FamilyName, FamilySynonym, LinkName
from predconf._outcomes.links import LINKS
from predconf._outcomes.registry import KINDS, choose_family

FORMULA = "y ~ pred + age"
DATA = pc.simulate.situation("plain", 80, effect=1, rng=0)
X = DATA[["pred", "motion"]].to_numpy()


def test_every_kind_of_data_is_accepted() -> None:
    arrays = {name: np.asarray(DATA[name], dtype=float) for name in ("y", "pred", "age")}
    mixed = {"y": list(arrays["y"]), "pred": arrays["pred"], "age": DATA["age"]}
    frame = pl.DataFrame(arrays)
    pairs = np.arange(80) // 2
    fits = [
        pc.ols(FORMULA, DATA).fit(groups=DATA.index // 2),
        pc.ols(FORMULA, arrays, weights=np.ones(80)).fit("cluster", pairs),
        pc.ols(FORMULA, mixed, prediction=["pred"]).fit(groups=[str(x) for x in pairs]),
        pc.ols(FORMULA, frame, missing="raise").fit(groups=pl.Series(pairs)),
        pc.glm(FORMULA, DATA.to_dict("list"), family=sm.families.Gaussian()).fit(groups=pairs),
    ]
    assert [x.test().pvalue for x in fits] == pytest.approx([fits[0].test().pvalue] * 5)
    assert fits[0].predict(frame).tolist() == pytest.approx(fits[0].fittedvalues.tolist())


def test_every_kind_of_features_and_folds_is_accepted() -> None:
    folds = np.arange(80) // 20
    fits = [
        pc.cross_validate(Ridge(), X, FORMULA, DATA, cv=4),
        pc.cross_validate(Ridge(), DATA[["pred", "motion"]], FORMULA, DATA, cv=KFold(4)),
        pc.cross_validate(Ridge(), pl.DataFrame(X), FORMULA, DATA, cv=list(KFold(4).split(X))),
        pc.cross_validate(Ridge(), sparse.csr_array(X), FORMULA, DATA, cv=folds),
    ]
    assert [x.partial_r2 for x in fits] == pytest.approx([fits[0].partial_r2] * 4, rel=1e-3)


def test_every_kind_of_several_predictions_is_accepted() -> None:
    results = {x: pc.ols(FORMULA, DATA.assign(pred=DATA[x])).fit() for x in ("pred", "motion")}
    columns = {"first": X[:, 0], "second": list(X[:, 1])}
    tables = [
        pc.compare(results, n_resamples=99, rng=np.random.default_rng(0)).to_frame(),
        pc.compare(FORMULA, DATA, columns, n_resamples=99, rng=0).to_frame(),
        pc.screen(FORMULA, DATA, ["pred", "motion"]).to_frame(),
        pc.screen(FORMULA, DATA, X, n_resamples=19, adjacency=(2,)).to_frame(),
    ]
    for table in tables:
        assert table["delta"].tolist() == pytest.approx(tables[0]["delta"].tolist())


def test_what_mypy_catches_is_refused_when_it_runs() -> None:
    model = pc.ols(FORMULA, DATA)
    results = model.fit()
    mistakes: list[Callable[[], object]] = [
        lambda: model.fit(cov_type="HC9"),  # type: ignore[arg-type]
        lambda: model.fit(folds=5),  # type: ignore[arg-type]
        lambda: pc.glm(FORMULA, DATA, family="poison"),  # type: ignore[arg-type]
        lambda: pc.glm(FORMULA, DATA, link="logarithm"),  # type: ignore[arg-type]
        lambda: pc.ols(FORMULA, DATA, missing="skip"),  # type: ignore[arg-type]
        lambda: pc.ols(FORMULA, DATA, weight_type="survey"),  # type: ignore[arg-type]
        lambda: pc.cross_validate("ridge", X, FORMULA, DATA),  # type: ignore[arg-type]
        lambda: pc.simulate.situation("curved"),  # type: ignore[arg-type]
        lambda: results.test("LR"),  # type: ignore[arg-type]
        lambda: results.test(alternative="two.sided"),  # type: ignore[arg-type]
        lambda: results.predict(model="null"),  # type: ignore[arg-type]
        lambda: results.bootstrap(rng="seed"),  # type: ignore[arg-type]
        lambda: results.plot("pie"),  # type: ignore[arg-type]
    ]
    for mistake in mistakes:
        with pytest.raises(pc.PredconfError):
            mistake()


def test_the_types_name_every_family_and_link() -> None:
    assert set(get_args(FamilyName)) == set(KINDS)
    assert set(get_args(LinkName)) == set(LINKS)
    assert all(choose_family(x).name in KINDS for x in get_args(FamilySynonym))
