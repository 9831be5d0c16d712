"""These strategies fit one model to all regions, and describe where its weight lies."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, Unpack

import numpy as np
from sklearn import feature_selection
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from predconf._base import Array, PredconfError, check_choice, check_count
from predconf._core.arguments import Column, Data, FamilyChoice, Folds, Seed
from predconf._core.calls import Call
from predconf._core.findings import Code
from predconf._crossval.estimators import steps_of
from predconf._crossval.learner import Learner
from predconf._crossval.training import Train, Training
from predconf.regions._arguments import FeatureInput, Image, Labels, ModelOptions, Names
from predconf.regions._features import make_scoring
from predconf.regions._labels import read_labelled
from predconf.regions._mkl_estimators import (
    SimpleMKLClassifier,
    SimpleMKLRegressor,
    check_positive,
)
from predconf.regions._parameters import with_weight_parameters
from predconf.regions._ridge import default_estimator, describe_model, learns_classes, ridge_for
from predconf.regions._stability import ElasticNetClassifier, Stability, elastic_net
from predconf.regions._weight_map import check_columns, is_fitted
from predconf.regions._weight_results import Strategy, WeightResults
from predconf.regions._weight_tables import Maps
from predconf.regions._whole_model import WholeModel, tuned

_SHORT_LIST = 10


def _with_train(call: Call, train: Train | None) -> Call:
    """Make a call's advice repeat train="raw", which is the default only of other functions."""
    return call.given(train=Code('"raw"') if train == "raw" else train)


@with_weight_parameters
def select(
    X: FeatureInput,
    labels: Labels,
    formula: str,
    data: Data,
    *,
    method: Literal["univariate", "rfe"] = "univariate",
    k: int | Sequence[int] | None = None,
    estimator: BaseEstimator | None = None,
    family: FamilyChoice = "gaussian",
    cv: Folds = 5,
    train: Train | None = None,
    n_resamples: int = 0,
    rng: Seed | None = None,
    per_sd: bool = True,
    names: Names | None = None,
    mask: Image | None = None,
    groups: Column | None = None,
    blocks: Column | None = None,
    n_jobs: int | None = None,
    correct: bool = True,
    **options: Unpack[ModelOptions],
) -> WeightResults:
    """Select features within each training fold, and count where they lie.

    The column ``selected`` is the share of a region's features that a fold keeps, on average.

    :param method: ``"univariate"`` keeps the largest F statistics. ``"rfe"`` refits the estimator,
        and each time drops the tenth of all features that has the smallest weights.
    :param k: how many features to keep, or a list to choose from by an inner cross-validation.
        The default is a tenth of them.
    :param estimator: a linear model, which is given the standardised, selected features. The
        default is ridge regression or classification.
    :returns: a `WeightResults`, with a row for each region.

    >>> import numpy as np
    >>> from predconf import regions
    >>> rng = np.random.default_rng(0)
    >>> age, trait, noise = rng.normal(size=(3, 200))
    >>> data = {"memory": trait - age + noise, "age": age}
    >>> X = np.column_stack([trait, age, 0 * age]) + rng.normal(size=(200, 3))
    >>> labels = ["hippocampus", "ventricle", "cuneus"]
    >>> results = regions.select(X, labels, "memory ~ pred + age", data, k=1)
    >>> results.to_frame()["selected"].to_dict()
    {'hippocampus': 1.0, 'ventricle': 0.0, 'cuneus': 0.0}
    """
    check_choice("method", method, ("univariate", "rfe"))
    call = Call("regions.select").given(names=names, mask=mask, blocks=blocks, estimator=estimator)
    training = Training.read("raw" if train is None else train, bounded=estimator is None)
    model_arguments = (formula, data, family, cv, groups, training, options, correct)
    scoring = make_scoring(_with_train(call, train), *model_arguments, train is None)
    features, regions = read_labelled(X, labels, scoring.splits, names, mask)
    whole = WholeModel(scoring, features, regions, n_resamples, rng, blocks, n_jobs)
    features.require_finite()
    varying = features.count_varying()
    classes = learns_classes(scoring)
    if estimator is not None:
        learner = Learner(estimator, features.values, scoring)
        classes = bool(scoring.outcome.classes) and (
            learner.classifier or not scoring.training.adjusted
        )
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
            score = "f_classif" if classes else "f_regression"
            selector = feature_selection.SelectKBest(getattr(feature_selection, score), k=count)
        return make_pipeline(
            feature_selection.VarianceThreshold(), StandardScaler(), selector, model
        )

    model, setting = tuned(build, max(varying // 10, 1) if k is None else k, "k", classes)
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
        strategy,
        {"selected": by_fold},
        {"selected": by_fold.mean(axis=0)},
        {"selected": kept.mean(axis=0)},
    )


def _importance(fitted: Any) -> Array:
    """Give the coefficients by which recursive elimination ranks the features."""
    last = steps_of(fitted)[-1]
    if getattr(last, "coef_", None) is None or last.n_features_in_ != fitted.n_features_in_:
        raise PredconfError("Recursive elimination needs a coef_ for each feature.")
    return np.asarray(last.coef_)


def _selected(fitted: Any) -> Array:
    """Mark the features that a fitted selection pipeline kept."""
    varying, _, selector = steps_of(fitted)[:3]
    kept = varying.get_support()
    kept[kept] = selector.get_support()
    return np.asarray(kept)


@with_weight_parameters
def sparse(
    X: FeatureInput,
    labels: Labels,
    formula: str,
    data: Data,
    *,
    l1_ratio: float = 1.0,
    n_subsamples: int = 100,
    n_selected: int | None = None,
    threshold: float = 0.75,
    estimator: BaseEstimator | None = None,
    family: FamilyChoice = "gaussian",
    cv: Folds = 5,
    train: Train | None = None,
    n_resamples: int = 0,
    rng: Seed | None = None,
    per_sd: bool = True,
    names: Names | None = None,
    mask: Image | None = None,
    groups: Column | None = None,
    blocks: Column | None = None,
    n_jobs: int | None = None,
    correct: bool = True,
    **options: Unpack[ModelOptions],
) -> WeightResults:
    """Cross-validate a lasso or elastic net, and run stability selection.

    The penalty is chosen within each training fold; classes are fitted by least squares on their
    indicators. A feature's ``frequency`` is the share of random halves of the rows (or of the
    `groups`) that select it. A region has its features' mean ``frequency``, their
    ``max_frequency``, their number ``n_stable`` at or above `threshold`, and the share
    ``selected`` by a fold, which gives the folds' ranks.

    :param l1_ratio: 1 is the lasso; less is an elastic net, which keeps correlated features.
    :param n_subsamples: the number of random halves.
    :param n_selected: each half selects this many features, the first to enter as the penalty
        falls. The default, √((2·threshold − 1)·features), expects at most one stable by chance.
    :param threshold: the frequency, above 0.5, from which a feature counts as stable.
    :param estimator: your own sparse linear model. Each half then selects its nonzero weights.
    :returns: a `WeightResults`, with a row for each region.

    >>> import numpy as np
    >>> from predconf import regions
    >>> rng = np.random.default_rng(0)
    >>> age, trait, noise = rng.normal(size=(3, 200))
    >>> data = {"memory": trait - age + noise, "age": age}
    >>> X = np.column_stack([trait, age, 0 * age]) + rng.normal(size=(200, 3))
    >>> labels = ["hippocampus", "ventricle", "cuneus"]
    >>> options = {"n_subsamples": 20, "rng": 0}
    >>> results = regions.sparse(X, labels, "memory ~ pred + age", data, **options)
    >>> results.to_frame()["n_stable"].to_dict()
    {'hippocampus': 1, 'ventricle': 0, 'cuneus': 0}
    """
    if not isinstance(l1_ratio, Real) or not 0 < l1_ratio <= 1:
        raise PredconfError(f"l1_ratio must be above 0 and at most 1; got {l1_ratio!r}.")
    if not isinstance(threshold, Real) or not 0.5 < threshold <= 1:
        raise PredconfError(f"threshold must be above 0.5 and at most 1; got {threshold!r}.")
    subsamples = check_count("n_subsamples", n_subsamples, 1, 10**6)
    call = Call("regions.sparse").given(names=names, mask=mask, blocks=blocks, estimator=estimator)
    training = Training.read("raw" if train is None else train, bounded=estimator is None)
    model_arguments = (formula, data, family, cv, groups, training, options, correct)
    scoring = make_scoring(_with_train(call, train), *model_arguments, train is None)
    features, regions = read_labelled(X, labels, scoring.splits, names, mask)
    whole = WholeModel(scoring, features, regions, n_resamples, rng, blocks, n_jobs)
    count = None
    notes = []
    if estimator is None:
        features.require_finite()
        room = (2 * threshold - 1) * features.count_varying()
        count = max(int(np.sqrt(room)), 1) if n_selected is None else n_selected
        count = check_count("n_selected", count, 1, len(features.names))
        net = ElasticNetClassifier if learns_classes(scoring) else elastic_net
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
        title = "Sparse model"
        model = describe_model(estimator)
        rule = "the features with nonzero weights"
    whole.fit(estimator, per_sd)
    frequency = Stability(whole.learner, l1_ratio, count, whole.seed).frequencies(
        subsamples, n_jobs
    )
    kept = whole.maps.weights != 0
    by_fold = regions.mean(kept)
    by_region = {
        "frequency": regions.mean(frequency),
        "max_frequency": np.array([frequency[members].max() for members in regions.members]),
        "n_stable": np.array(
            [np.sum(frequency[members] >= threshold) for members in regions.members]
        ),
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
        float(threshold),
    )
    by_feature = {"frequency": frequency, "selected": kept.mean(axis=0)}
    return whole.results(strategy, {"selected": by_fold}, by_region, by_feature)


@with_weight_parameters
def mkl(
    X: FeatureInput,
    labels: Labels,
    formula: str,
    data: Data,
    *,
    C: float | Sequence[float] = 1.0,
    n_selected: int | None = None,
    tol: float = 0.01,
    family: FamilyChoice = "gaussian",
    cv: Folds = 5,
    train: Train | None = None,
    n_resamples: int = 0,
    rng: Seed | None = None,
    per_sd: bool = True,
    names: Names | None = None,
    mask: Image | None = None,
    groups: Column | None = None,
    blocks: Column | None = None,
    n_jobs: int | None = None,
    correct: bool = True,
    **options: Unpack[ModelOptions],
) -> WeightResults:
    """Cross-validate multiple kernel learning (SimpleMKL), with one linear kernel for each region.

    Each kernel is centred and scaled on the training rows, and so is a numeric outcome. The column
    ``kernel_weight`` is a region's weight in the sum of kernels, averaged over the folds, and
    ``selected`` is the share of folds where it is not zero.

    :param C: the SVM's cost of errors, or a list to choose from by an inner cross-validation.
    :param n_selected: give weight to at most this many regions in each fold. They enter one at a
        time, on the training rows alone. Without it, MKL often keeps nearly all.
    :param tol: stop once the duality gap is this share of the objective.
    :returns: a `WeightResults`, with a row for each region.

    >>> import numpy as np
    >>> from predconf import regions
    >>> rng = np.random.default_rng(0)
    >>> age, trait, noise = rng.normal(size=(3, 200))
    >>> data = {"memory": trait - age + noise, "age": age}
    >>> X = np.column_stack([trait, age, 0 * age]) + rng.normal(size=(200, 3))
    >>> labels = ["hippocampus", "ventricle", "cuneus"]
    >>> formula = "memory ~ pred + age"
    >>> results = regions.mkl(X, labels, formula, data, n_selected=1)
    >>> results.to_frame()["kernel_weight"].to_dict()
    {'hippocampus': 1.0, 'ventricle': 0.0, 'cuneus': 0.0}
    """
    tol = check_positive("tol", tol)
    call = Call("regions.mkl").given(names=names, mask=mask, blocks=blocks)
    training = Training.read("raw" if train is None else train, bounded=True)
    model_arguments = (formula, data, family, cv, groups, training, options, correct)
    scoring = make_scoring(_with_train(call, train), *model_arguments, train is None)
    features, regions = read_labelled(X, labels, scoring.splits, names, mask)
    whole = WholeModel(scoring, features, regions, n_resamples, rng, blocks, n_jobs)
    features.require_finite()
    codes = regions.per_feature(np.arange(len(regions.names)))

    if n_selected is not None:
        n_selected = check_count("n_selected", n_selected, 1, len(regions.names))

    def build(cost: Any) -> Any:
        settings: dict[str, Any] = {
            "C": check_positive("C", cost),
            "tol": tol,
            "max_regions": n_selected,
        }
        if learns_classes(scoring):
            return SimpleMKLClassifier(codes, **settings)
        regressor = SimpleMKLRegressor(codes, **settings)
        return TransformedTargetRegressor(regressor, transformer=StandardScaler())

    model, setting = tuned(build, C, "C", learns_classes(scoring))
    if n_selected is not None:
        setting += f"; kernels entered one at a time until {n_selected:,} had weight"
    whole.fit(model, per_sd)
    machines = [steps_of(fitted)[-1] for fitted in whole.model.estimators]
    machines = [getattr(machine, "regressor_", machine) for machine in machines]
    by_fold = np.array([svm.kernel_weights_[np.argsort(svm.regions_)] for svm in machines])
    strategy = Strategy(
        "Multiple kernel learning",
        f"SimpleMKL (Rakotomamonjy et al., 2008; {setting}) combined a linear kernel for each of "
        f"{len(regions.names):,} regions, centred and scaled on the training rows.",
        "kernel_weight",
        "mean weight of the region's kernel",
        ["kernel_weight", "selected", "share"],
        [
            _kept_regions(by_fold > 0, n_selected),
            "Of regions that carry the same information, one may take all the weight.",
        ],
    )
    by_region = {"kernel_weight": by_fold.mean(axis=0), "selected": (by_fold > 0).mean(axis=0)}
    return whole.results(strategy, {"kernel_weight": by_fold}, by_region, {})


def _kept_regions(kept: Array, limit: int | None) -> str:
    """Say how many regions the folds keep, and how far they agree."""
    counts = kept.sum(axis=1)
    size = kept.shape[1]
    length = f"{counts.min():,}" if np.ptp(counts) == 0 else f"{counts.min():,} to {counts.max():,}"
    sentence = (
        f"Each fold keeps {length} of the {size:,} regions: {kept.all(axis=0).sum():,} are kept by "
        f"every fold, and {kept.any(axis=0).sum():,} by at least one."
    )
    if limit is None and counts.mean() > max(size / 2, _SHORT_LIST):
        sentence += f" For a short list, give n_selected={_SHORT_LIST}."
    return sentence


@with_weight_parameters
def summarize_weights(
    X: FeatureInput,
    labels: Labels,
    formula: str,
    data: Data,
    *,
    estimator: BaseEstimator | None = None,
    family: FamilyChoice = "gaussian",
    cv: Folds = 5,
    train: Train | None = None,
    n_resamples: int = 0,
    rng: Seed | None = None,
    per_sd: bool | None = None,
    names: Names | None = None,
    mask: Image | None = None,
    groups: Column | None = None,
    blocks: Column | None = None,
    n_jobs: int | None = None,
    correct: bool = True,
    **options: Unpack[ModelOptions],
) -> WeightResults:
    """Cross-validate a linear model of all the features, and average its weights by region.

    The weight map, which is a weight for each feature, is the mean of the folds' maps.

    :param estimator: a linear scikit-learn model or pipeline. The default is ridge regression or
        classification on standardised features. If yours is already fitted, its own map is
        summarised, and copies trained in each fold give the increment and the folds' ranks.
    :param per_sd: give the weight of one SD of each feature, not of one unit of X. The default
        does so for the default estimator, and leaves your own model's weights as they are.
    :returns: a `WeightResults`, with a row for each region.

    >>> import numpy as np
    >>> from predconf import regions
    >>> rng = np.random.default_rng(0)
    >>> age, trait, noise = rng.normal(size=(3, 200))
    >>> data = {"memory": trait - age + noise, "age": age}
    >>> X = np.column_stack([trait, age, 0 * age]) + rng.normal(size=(200, 3))
    >>> labels = ["hippocampus", "ventricle", "cuneus"]
    >>> formula = "memory ~ pred + age"
    >>> results = regions.summarize_weights(X, labels, formula, data)
    >>> results.ranked().index[0]
    'hippocampus'
    """
    call = Call("regions.summarize_weights").given(
        names=names, mask=mask, blocks=blocks, estimator=estimator
    )
    training = Training.read("raw" if train is None else train, bounded=estimator is None)
    # A model that is fitted already can only be asked what it uses.
    by_default = train is None and (estimator is None or not is_fitted(estimator))
    model_arguments = (formula, data, family, cv, groups, training, options, correct)
    scoring = make_scoring(_with_train(call, train), *model_arguments, by_default)
    features, regions = read_labelled(X, labels, scoring.splits, names, mask)
    whole = WholeModel(scoring, features, regions, n_resamples, rng, blocks, n_jobs)
    words = describe_model(estimator)
    given = None
    per_sd = estimator is None if per_sd is None else per_sd
    if estimator is None:
        features.require_finite()
        estimator = default_estimator(scoring, len(features.names))
    elif scoring.training.adjusted and is_fitted(estimator):
        raise PredconfError(
            "The weights of a model that is already fitted cannot be adjusted. For "
            'train="adjusted", give sklearn.base.clone(estimator).'
        )
    whole.fit(estimator, per_sd)
    notes = [
        "A feature can get weight by cancelling noise in others. The activation pattern shows "
        "which features move with the prediction."
    ]
    if is_fitted(estimator):
        check_columns(estimator, X)
        given = Maps.of(whole.learner, [(estimator, scoring.all_rows)], per_sd)
        notes.append(
            "The weights are the given model's; the increment is from copies trained anew."
        )
    strategy = Strategy(
        "Weights by region",
        "Absolute weights, and activation patterns (Haufe et al., 2014), were averaged within "
        f"regions (Schrouff et al., 2013). All {len(features.names):,} features were given to "
        f"{words.rstrip(',')}.",
        "share",
        "region's share of the mean absolute weights",
        ["share", "weight", "pattern_share"],
        notes,
    )
    return whole.results(strategy, {}, {}, {}, given)
