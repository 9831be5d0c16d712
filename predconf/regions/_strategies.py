"""The strategies that fit one model to all regions, and describe where its weight lies."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from sklearn import feature_selection
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from predconf._base import Array, PredconfError, check_choice, check_count
from predconf._core.calls import Call
from predconf._crossval.estimators import steps_of
from predconf._crossval.learner import Learner
from predconf.regions._features import make_scoring
from predconf.regions._labels import read_labelled
from predconf.regions._mkl_estimators import (
    SimpleMKLClassifier,
    SimpleMKLRegressor,
    check_positive,
)
from predconf.regions._ridge import default_estimator, describe_model, ridge_for
from predconf.regions._stability import ElasticNetClassifier, Stability, elastic_net
from predconf.regions._weight_map import check_columns, is_fitted
from predconf.regions._weight_results import Strategy, WeightResults
from predconf.regions._weight_tables import Maps
from predconf.regions._whole_model import WholeModel, tuned


def select(
    X: Any,
    labels: Any,
    formula: str,
    data: Any,
    *,
    method: str = "univariate",
    k: Any = None,
    estimator: Any = None,
    family: Any = "gaussian",
    cv: Any = 5,
    n_resamples: int = 0,
    rng: Any = None,
    per_sd: bool = True,
    names: Any = None,
    mask: Any = None,
    groups: Any = None,
    blocks: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> WeightResults:
    """Select features within each training fold, and count where they lie.

    The column ``selected`` is the share of a region's features that a fold keeps, on average.
    See `summarize_weights` for the other arguments.

    :param method: ``"univariate"`` keeps the largest F statistics. ``"rfe"`` refits the estimator,
        and each time drops the tenth of all features that has the smallest weights.
    :param k: how many features to keep, or a list to choose from by an inner cross-validation.
        The default is a tenth of them.
    :param estimator: a linear model, which is given the standardised, selected features.
    """
    check_choice("method", method, ("univariate", "rfe"))
    call = Call("regions.select").given(names=names, mask=mask, blocks=blocks, estimator=estimator)
    scoring = make_scoring(call, formula, data, family, cv, groups, options)
    features, regions = read_labelled(X, labels, scoring.splits, names, mask)
    whole = WholeModel(scoring, features, regions, n_resamples, rng, blocks, n_jobs)
    features.require_finite()
    varying = features.count_varying()
    if estimator is not None:
        learner = Learner(estimator, features.values, scoring)
        if learner.censored_times is not None:
            raise PredconfError(
                "These selectors cannot read the censored times that this estimator needs. Use the "
                "default estimator, or give yours to sparse() or summarize_weights()."
            )

    def build(count: Any) -> Any:
        count = check_count("k", count, 1, varying)
        model = ridge_for(scoring, count) if estimator is None else estimator
        if method == "rfe":
            selector = feature_selection.RFE(
                model, n_features_to_select=count, step=0.1, importance_getter=_importance
            )
        else:
            score = "f_classif" if scoring.outcome.classes else "f_regression"
            selector = feature_selection.SelectKBest(getattr(feature_selection, score), k=count)
        return make_pipeline(
            feature_selection.VarianceThreshold(), StandardScaler(), selector, model
        )

    model, setting = tuned(build, max(varying // 10, 1) if k is None else k, "k", scoring)
    whole.fit(model, per_sd)
    kept = np.array([_selected(fitted) for fitted in whole.model.estimators])
    name = "Recursive elimination" if method == "rfe" else "Univariate selection"
    final = "a ridge model" if estimator is None else describe_model(estimator)
    strategy = Strategy(
        name,
        f"{name} kept k of the {len(features.names):,} standardised features in each training "
        f"fold ({setting}), and {final} was fitted to them.",
        "selected",
        "share of the region's features that a fold selects",
        ["selected", "share", "pattern_share"],
    )
    by_fold = regions.mean(kept)
    return whole.results(
        strategy, by_fold, {"selected": by_fold.mean(axis=0)}, {"selected": kept.mean(axis=0)}
    )


def _importance(fitted: Any) -> Array:
    last = steps_of(fitted)[-1]
    if getattr(last, "coef_", None) is None or last.n_features_in_ != fitted.n_features_in_:
        raise PredconfError("Recursive elimination needs a coef_ for each feature.")
    return np.asarray(last.coef_)


def _selected(fitted: Any) -> Array:
    varying, _, selector = steps_of(fitted)[:3]
    kept = varying.get_support()
    kept[kept] = selector.get_support()
    return np.asarray(kept)


def sparse(
    X: Any,
    labels: Any,
    formula: str,
    data: Any,
    *,
    l1_ratio: float = 1.0,
    n_subsamples: int = 100,
    n_selected: int | None = None,
    threshold: float = 0.75,
    estimator: Any = None,
    family: Any = "gaussian",
    cv: Any = 5,
    n_resamples: int = 0,
    rng: Any = None,
    per_sd: bool = True,
    names: Any = None,
    mask: Any = None,
    groups: Any = None,
    blocks: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> WeightResults:
    """Cross-validate a lasso or elastic net, and run stability selection.

    The penalty is chosen within each training fold; classes are fitted by least squares on their
    indicators. A feature's ``frequency`` is the share of random halves of the rows (or of the
    `groups`) that select it. A region has its features' mean ``frequency``, their
    ``max_frequency``, their number ``n_stable`` at or above `threshold`, and the share
    ``selected`` by a fold, which gives the folds' ranks. See `summarize_weights` for the rest.

    :param l1_ratio: 1 is the lasso; less is an elastic net, which keeps correlated features.
    :param n_subsamples: the number of halves.
    :param n_selected: each half selects this many features, the first to enter as the penalty
        falls. The default, √((2·threshold − 1)·features), expects at most one stable by chance.
    :param threshold: above 0.5.
    :param estimator: your own sparse linear model. Each half then selects its nonzero weights.
    """
    if not isinstance(l1_ratio, Real) or not 0 < l1_ratio <= 1:
        raise PredconfError(f"l1_ratio must be above 0 and at most 1; got {l1_ratio!r}.")
    if not isinstance(threshold, Real) or not 0.5 < threshold <= 1:
        raise PredconfError(f"threshold must be above 0.5 and at most 1; got {threshold!r}.")
    subsamples = check_count("n_subsamples", n_subsamples, 1, 10**6)
    call = Call("regions.sparse").given(names=names, mask=mask, blocks=blocks, estimator=estimator)
    scoring = make_scoring(call, formula, data, family, cv, groups, options)
    features, regions = read_labelled(X, labels, scoring.splits, names, mask)
    whole = WholeModel(scoring, features, regions, n_resamples, rng, blocks, n_jobs)
    count, notes = None, []
    if estimator is None:
        features.require_finite()
        room = (2 * threshold - 1) * features.count_varying()
        count = max(int(np.sqrt(room)), 1) if n_selected is None else n_selected
        count = check_count("n_selected", count, 1, len(features.names))
        net = ElasticNetClassifier if scoring.outcome.classes else elastic_net
        estimator = make_pipeline(StandardScaler(), net(l1_ratio))
        title = "Lasso" if l1_ratio == 1 else f"Elastic net (l1_ratio {l1_ratio:g})"
        model = "A least-squares model of the standardised features, with a"
        model += " lasso" if l1_ratio == 1 else f"n elastic-net (l1_ratio {l1_ratio:g})"
        model += " penalty chosen by an inner 5-fold cross-validation"
        rule = f"the first {count:,} features to enter the path"
        notes.append(
            f"Each half selects {count:,} features. If the irrelevant ones are exchangeable, at "
            f"most {count**2 / room:.2g} of them are expected to be stable. A feature that carries "
            "only a confound is not irrelevant in this sense."
        )
    elif n_selected is not None or l1_ratio != 1:
        raise PredconfError("l1_ratio= and n_selected= set up the default estimator, not your own.")
    else:
        title, model = "Sparse model", describe_model(estimator)
        rule = "the features with nonzero weights"
    whole.fit(estimator, per_sd)
    frequency = Stability(whole.learner, l1_ratio, count, whole.seed).frequencies(
        subsamples, n_jobs
    )
    kept = whole.maps.weights != 0
    by_fold = regions.mean(kept)
    by_region = {
        "frequency": regions.mean(frequency),
        "max_frequency": np.array([frequency[x].max() for x in regions.members]),
        "n_stable": np.array([np.sum(frequency[x] >= threshold) for x in regions.members]),
        "selected": by_fold.mean(axis=0),
    }
    strategy = Strategy(
        f"{title} with stability selection",
        f"Stability selection (Meinshausen and Bühlmann, 2010) took {rule} in each of "
        f"{subsamples:,} random halves of the data, with a threshold of {threshold:g}. {model} "
        "made the predictions.",
        "frequency",
        "mean selection frequency of the region's features",
        ["frequency", "n_stable", "selected", "share"],
        [f"n_stable counts the features with a frequency of {threshold:g} or more.", *notes],
        whole.seed,
    )
    by_feature = {"frequency": frequency, "selected": kept.mean(axis=0)}
    return whole.results(strategy, by_fold, by_region, by_feature)


def mkl(
    X: Any,
    labels: Any,
    formula: str,
    data: Any,
    *,
    C: Any = 1.0,
    tol: float = 0.01,
    family: Any = "gaussian",
    cv: Any = 5,
    n_resamples: int = 0,
    rng: Any = None,
    per_sd: bool = True,
    names: Any = None,
    mask: Any = None,
    groups: Any = None,
    blocks: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> WeightResults:
    """Cross-validate SimpleMKL, with one linear kernel for each region.

    Each kernel is centred and scaled on the training rows, and so is a numeric outcome. The column
    ``kernel_weight`` is the folds' mean d, and ``selected`` is the share of folds where it is not
    zero. See `summarize_weights` for the other arguments.

    :param C: the SVM's cost of errors, or a list to choose from by an inner cross-validation.
    :param tol: stop once the duality gap is this share of the objective.
    """
    tol = check_positive("tol", tol)
    call = Call("regions.mkl").given(names=names, mask=mask, blocks=blocks)
    scoring = make_scoring(call, formula, data, family, cv, groups, options)
    features, regions = read_labelled(X, labels, scoring.splits, names, mask)
    whole = WholeModel(scoring, features, regions, n_resamples, rng, blocks, n_jobs)
    features.require_finite()
    codes = regions.paint(np.arange(len(regions.names)))

    def build(cost: Any) -> Any:
        if scoring.outcome.classes:
            return SimpleMKLClassifier(codes, C=check_positive("C", cost), tol=tol)
        regressor = SimpleMKLRegressor(codes, C=check_positive("C", cost), tol=tol)
        return TransformedTargetRegressor(regressor, transformer=StandardScaler())

    model, setting = tuned(build, C, "C", scoring)
    whole.fit(model, per_sd)
    machines = [steps_of(fitted)[-1] for fitted in whole.model.estimators]
    machines = [getattr(machine, "regressor_", machine) for machine in machines]
    by_fold = np.array([x.kernel_weights_[np.argsort(x.regions_)] for x in machines])
    strategy = Strategy(
        "Multiple kernel learning",
        f"SimpleMKL (Rakotomamonjy et al., 2008; {setting}) combined a linear kernel for each of "
        f"{len(regions.names):,} regions, centred and scaled on the training rows.",
        "kernel_weight",
        "mean weight d of the region's kernel",
        ["kernel_weight", "selected", "share"],
        ["Of regions that carry the same information, one may take all the weight."],
    )
    by_region = {"kernel_weight": by_fold.mean(axis=0), "selected": (by_fold > 0).mean(axis=0)}
    return whole.results(strategy, by_fold, by_region, {})


def summarize_weights(
    X: Any,
    labels: Any,
    formula: str,
    data: Any,
    *,
    estimator: Any = None,
    family: Any = "gaussian",
    cv: Any = 5,
    n_resamples: int = 0,
    rng: Any = None,
    per_sd: bool | None = None,
    names: Any = None,
    mask: Any = None,
    groups: Any = None,
    blocks: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> WeightResults:
    """Cross-validate a linear model of all the features, and average its weights by region.

    The map is the mean of the folds' maps. See `roi` for the other arguments.

    :param estimator: anything that `weight_map` takes; the default is that of `roi`. If it is
        already fitted, its own map is summarised, and copies trained in each fold give the
        increment and the folds' ranks.
    :param n_resamples: permutations for a test of the whole model, which may also be run later.
    :param per_sd: give the weight of one SD of each feature, not of one unit of X. The default
        does so for the default estimator, and leaves your own model's weights as they are.
    """
    call = Call("regions.summarize_weights").given(
        names=names, mask=mask, blocks=blocks, estimator=estimator
    )
    scoring = make_scoring(call, formula, data, family, cv, groups, options)
    features, regions = read_labelled(X, labels, scoring.splits, names, mask)
    whole = WholeModel(scoring, features, regions, n_resamples, rng, blocks, n_jobs)
    words, given = describe_model(estimator), None
    per_sd = estimator is None if per_sd is None else per_sd
    if estimator is None:
        features.require_finite()
        estimator = default_estimator(scoring, len(features.names))
    whole.fit(estimator, per_sd)
    notes = [
        "A feature can get weight by cancelling noise in others. The activation pattern shows "
        "which features move with the prediction."
    ]
    if is_fitted(estimator):
        check_columns(estimator, X)
        given = Maps.of(whole.learner, [(estimator, slice(None))], per_sd)
        notes.append(
            "The weights are the given model's; the increment is from copies trained anew."
        )
    strategy = Strategy(
        "Weights by region",
        "Absolute weights, and activation patterns (Haufe et al., 2014), were averaged within "
        f"regions (Schrouff et al., 2013). The model, {words.rstrip(',')}, used all "
        f"{len(features.names):,} features.",
        "share",
        "region's share of the mean absolute weights",
        ["share", "weight", "pattern_share"],
        notes,
    )
    return whole.results(strategy, regions.mean(np.abs(whole.maps.weights)), {}, {}, given)
