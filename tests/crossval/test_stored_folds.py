"""Out-of-fold predictions that cannot be trained again."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.neighbors import KNeighborsRegressor

import predconf as pc

FORMULA = "y ~ pred + age + site"


def sample(rng, effect=0.5, n=400, count=5):
    age, site, X = rng.normal(size=n), rng.permutation(n) % 4, rng.normal(size=(n, 3))
    y, fold, pred = (
        age + site + effect * X[:, 0] + rng.normal(size=n),
        np.arange(n) % count,
        np.empty(n),
    )
    known = np.c_[np.ones(n), X]
    for test in fold == np.arange(count)[:, None]:
        pred[test] = known[test] @ np.linalg.lstsq(known[~test], y[~test])[0]
    columns = {"y": y, "pred": pred, "age": age, "site": np.array(list("abcd"))[site]}
    return X, pd.DataFrame(columns | {"fold": fold})


X, DATA = sample(np.random.default_rng(0))


def left(values, data):
    known = np.c_[data["age"], pd.get_dummies(data["site"]).to_numpy(float)]
    return values - known @ np.linalg.lstsq(known, values)[0]


def test_the_fold_test_is_that_of_a_loop():
    errors = left(DATA["y"], DATA)
    products = [errors[x.index] * left(x["pred"], x) for _, x in DATA.groupby("fold")]
    z = sum(x.sum() / np.linalg.norm(x) for x in products) / np.sqrt(2 * 5)
    test = pc.ols(FORMULA, DATA).fit(folds="fold").test()
    assert (test.statistic, test.pvalue) == pytest.approx((z, stats.norm.sf(z)))


def test_many_folds_pool_their_variance():
    data = sample(np.random.default_rng(0), count=8)[1]
    errors, products = left(data["y"], data), []
    for _, fold in data.groupby("fold"):
        own = left(fold["pred"], fold)
        products += list(errors[fold.index] * own / own.std())
    z = np.sum(products) / np.linalg.norm(products) / np.sqrt(2)
    assert pc.ols(FORMULA, data).fit(folds="fold").test().statistic == pytest.approx(z)


def test_the_partition_does_not_depend_on_the_number_of_folds():
    fits = [
        pc.ols(FORMULA, sample(np.random.default_rng(0), count=x)[1]).fit(folds="fold")
        for x in (2, 5, 20, 400)
    ]
    assert np.ptp([x.explained["confounds"] for x in fits]) < 1e-12
    assert np.ptp([x.partition["prediction"] for x in fits]) < 0.01


def test_the_order_of_rows_and_the_names_of_folds_do_not_matter():
    other = DATA.sample(frac=1, random_state=0).assign(
        fold=lambda x: "f" + (9 - x["fold"]).astype(str)
    )
    frames = [pc.ols(FORMULA, x).fit(folds="fold").to_frame() for x in (DATA, other)]
    pd.testing.assert_frame_equal(*frames, rtol=1e-8)


def test_repeats_average_their_z_and_are_flagged_when_not_named():
    other = DATA.assign(pred=DATA["pred"] + np.sin(DATA.index))
    stacked = (
        pd.concat([DATA.assign(seed=0), other.assign(seed=1)]).rename_axis("subject").reset_index()
    )
    zs = [pc.ols(FORMULA, x).fit(folds="fold").test().statistic for x in (DATA, other)]
    model = pc.ols(FORMULA, stacked)
    assert model.fit(folds="fold", repeats="seed").test().statistic == pytest.approx(np.mean(zs))
    assert 'repeats="seed"' in model.fit(folds="fold").diagnose()["code"]["dependence"]
    options = {"folds": "fold", "repeats": "seed"}
    pvalue = pytest.approx(stats.norm.sf(np.mean(zs)))
    assert (
        pc.sensitivity(FORMULA, stacked, **options).to_frame()["pvalue"]["as specified"] == pvalue
    )
    compared = pc.compare(
        FORMULA,
        stacked.assign(b=np.cos(stacked.index)),
        ["pred", "b"],
        n_resamples=39,
        rng=0,
        **options,
    )
    assert compared.to_frame()["pvalue"]["pred"] == pvalue


def test_what_would_reject_too_often_is_refused():
    results = pc.ols(FORMULA, DATA).fit(folds="fold")
    for ask in (lambda: results.test("t"), results.permutation_test, results.to_statsmodels):
        with pytest.raises(pc.PredconfError, match=r"(?i)out-of-fold"):
            ask()
    assert np.isnan(results.pvalues["pred"])
    assert 'fit(folds="fold")' in " ".join(pc.ols(FORMULA, DATA).fit(folds=False).summary().notes)


def test_groups_that_span_folds_have_no_test():
    with pytest.warns(pc.PredconfWarning, match="several folds"):
        results = pc.ols(FORMULA, DATA).fit(groups=DATA.index // 4, folds="fold")
    assert np.isnan(results.test().pvalue)


def test_a_cross_validation_is_its_stored_predictions():
    results = pc.cross_validate(Ridge(), X, FORMULA, DATA.drop(columns="pred"), cv="fold")
    stored = pc.ols(FORMULA, DATA.assign(pred=results.predictions)).fit(folds="fold")
    assert results.test().pvalue == pytest.approx(stored.test().pvalue)
    assert_allclose(results.partition, stored.partition)
    assert_allclose(results.bootstrap(39, rng=0), stored.bootstrap(39, rng=0))
    pd.testing.assert_frame_equal(results.by("site").to_frame(), stored.by("site").to_frame())
    assert_allclose(results.attribute().to_frame(), stored.attribute().to_frame())
    assert results.bias_test(19, rng=0).pvalue == stored.bias_test(19, rng=0).pvalue


@pytest.mark.parametrize("options", [{"cv": "site"}, {"cv": LeaveOneGroupOut(), "groups": "site"}])
def test_leaving_a_site_out_keeps_site_in_the_partition(options):
    results = pc.cross_validate(Ridge(), X, FORMULA, DATA, **options)
    fixed = pc.ols(FORMULA, DATA).fit()
    assert results.explained["confounds"] == pytest.approx(fixed.explained["confounds"])
    assert list(results.folds.index) == list("abcd")
    assert results.permutation_test(39, rng=0).pvalue == 1 / 40


def test_compare_takes_cross_validations():
    features = {"informed": X, "blind": X[:, 1:]}
    fits = {name: pc.cross_validate(Ridge(), x, FORMULA, DATA) for name, x in features.items()}
    compared = pc.compare(fits, n_resamples=199, rng=0)
    assert_allclose(
        compared.to_frame()["delta"], [x.partition["prediction"] for x in fits.values()]
    )
    assert compared.differences["pvalue"].iloc[0] < 0.05
    fits["other"] = pc.cross_validate(Ridge(), X, "y ~ pred + age", DATA)
    with pytest.raises(pc.PredconfError, match="cannot be paired"):
        pc.compare(fits)


def test_the_methods_name_the_splitter_the_blocks_and_the_grid():
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [7, 21]}, cv=2)
    results = pc.cross_validate(search, X, FORMULA, DATA, cv=2)
    results.permutation_test(1, blocks="site", rng=0)
    text = " ".join(section.methods for section in results._sections())
    assert all(x in text for x in ("KFold", "KNeighborsRegressor", "n_neighbors", "21", "within"))
