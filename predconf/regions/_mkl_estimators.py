"""This module wraps multiple kernel learning (SimpleMKL) as scikit-learn estimators."""

from __future__ import annotations

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.svm import SVC, SVR
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from predconf._base import Array, PredconfError, check_count, warn
from predconf.regions._indicators import best_class, indicators
from predconf.regions._labels import Regions
from predconf.regions._simple_mkl import Kernels, Problem


def check_positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise PredconfError(f"{name} must be a number above zero; got {value!r}.")
    return float(value)


class _SimpleMKL(BaseEstimator):
    """This base class fits the kernel weights, for both the classifier and the regressor."""

    labels: Any
    C: float
    normalize: bool
    tol: float
    max_iter: int
    max_regions: int | None = None  # also for a stored estimator that has no such parameter

    def _regions(self, count: int) -> Regions:
        labels = np.zeros(count, int) if self.labels is None else self.labels
        if not pd.api.types.is_list_like(labels) or len(labels) != count:
            raise PredconfError(f"labels must have one label for each of the {count:,} features.")
        codes, names = pd.Series(labels).factorize()
        if not len(names):
            raise PredconfError("No feature of X has a label.")
        return Regions.of(names, codes)

    def _fit(self, X: Array, targets: Array, svm: Any) -> None:
        """Centre and scale each region's kernel, solve SimpleMKL, and set the fitted attributes."""
        tol = check_positive("tol", self.tol)
        regions = self._regions(X.shape[1])
        max_iter = check_count("max_iter", self.max_iter, 1, 10**9)
        # The duality gap is only as exact as the SVM's solution.
        accuracy = min(tol / 100, 1e-3) * (np.std(targets) or 1)
        svm.set_params(kernel="precomputed", C=check_positive("C", self.C), tol=accuracy)

        means = X.mean(axis=0)
        centred = (X - means) * (np.ptp(X, axis=0) > 0)
        traces = regions.mean(np.mean(centred**2, axis=0)) * regions.sizes
        scales = np.where(traces > 0, traces, 1.0) if self.normalize else np.ones(len(traces))
        centred *= np.nan_to_num(regions.per_feature(scales**-0.5))
        start = 1.0 * (traces > 0) if traces.any() else np.ones(len(traces))
        problem = Problem(Kernels(centred, regions.members), targets, svm)
        start /= start.sum()
        if self.max_regions is None:
            solution, self.n_iter_ = problem.solve(start, tol, max_iter)
        else:
            most = check_count("max_regions", self.max_regions, 1, 10**9)
            solution, self.n_iter_ = problem.solve_with_few(start, most, tol, max_iter)
        if solution.gap > tol:
            warn(
                f"SimpleMKL stopped with a duality gap above tol={tol:g}, so its kernel weights "
                "are rough. Raise tol or max_iter, or lower C."
            )

        self.regions_ = np.asarray(regions.names)
        self.kernel_weights_ = solution.weights
        self.kernel_scales_ = scales
        self.dual_coef_ = solution.duals
        self.objective_ = solution.objective
        self.duality_gap_ = solution.gap
        factors = np.nan_to_num(regions.per_feature(solution.weights / np.sqrt(scales)))
        self.coef_ = solution.duals @ centred * factors
        self.intercept_ = solution.intercepts - self.coef_ @ means

    def _decide(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        scores = validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_
        return scores[:, 0] if scores.shape[1:] == (1,) else scores


class SimpleMKLClassifier(ClassifierMixin, _SimpleMKL):
    """This support vector classifier learns a sparse weight for each region's linear kernel.

    Several classes are fitted one against the rest, and share the kernel weights.

    :param labels: the region of each feature; a feature labelled None is not used. The default
        is one region, which gives the plain SVM.
    :param C: the SVM's cost of errors.
    :param normalize: divide each centred kernel by its mean diagonal in the training rows.
        Without this, large regions win.
    :param tol: stop once the duality gap is this share of the objective. A smaller one refines the
        kernel weights, and can take far longer.
    :param max_iter: the most gradient steps.
    :param max_regions: give weight to no more regions than this. They enter one at a time, each
        the one that lowers the objective fastest, so the set need not be the best of its size.

    :ivar regions_: the labels, in the order of their first features.
    :ivar kernel_weights_: the weight of each region. They are not negative, and sum to 1.
    :ivar kernel_scales_: what each kernel was divided by.
    :ivar dual_coef_: yᵢαᵢ for every training row.
    :ivar coef_: the weight map in the units of X. The decision is ``X @ coef_.T + intercept_``.
    :ivar objective_: the SVM's optimal value at those weights.
    :ivar duality_gap_: how far that value may be from the best, as a share of it.

    >>> import numpy as np
    >>> from predconf.regions import SimpleMKLClassifier
    >>> X = np.random.default_rng(0).normal(size=(80, 4))
    >>> model = SimpleMKLClassifier(["front", "front", "back", "back"]).fit(X, X[:, 3] > 0)
    >>> model.regions_[model.kernel_weights_.argmax()]
    'back'
    """

    def __init__(
        self,
        labels: ArrayLike | None = None,
        *,
        C: float = 1.0,
        normalize: bool = True,
        tol: float = 0.01,
        max_iter: int = 2000,
        max_regions: int | None = None,
    ) -> None:
        self.labels = labels
        self.C = C
        self.normalize = normalize
        self.tol = tol
        self.max_iter = max_iter
        self.max_regions = max_regions

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the kernel weights and the support vector machine together.

        :param X: the features, with a row for each observation.
        :param y: the class of each row.
        :returns: this estimator, fitted.

        >>> from predconf.regions import SimpleMKLClassifier
        >>> X, y = [[-2, 1], [-1, -1], [1, -1], [2, 1]], ["no", "no", "yes", "yes"]
        >>> model = SimpleMKLClassifier(["front", "back"]).fit(X, y)
        >>> model.regions_[model.kernel_weights_.argmax()]
        'front'
        """
        features, classes = validate_data(self, X, y, dtype=float)
        check_classification_targets(classes)
        self.classes_ = np.unique(classes)
        if len(self.classes_) < 2:
            raise PredconfError("y holds only one class.")
        self._fit(features, indicators(classes), SVC())
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Score new rows. A higher score speaks for the class.

        :param X: the features, with a row for each observation.
        :returns: the score of the second class or, for several classes, a column for each.

        >>> from predconf.regions import SimpleMKLClassifier
        >>> X, y = [[-2, 1], [-1, -1], [1, -1], [2, 1]], ["no", "no", "yes", "yes"]
        >>> model = SimpleMKLClassifier(["front", "back"]).fit(X, y)
        >>> (model.decision_function([[-3, 0], [3, 0]]) > 0).tolist()
        [False, True]
        """
        return self._decide(X)

    def predict(self, X: ArrayLike) -> Array:
        """Predict the class of new rows.

        :param X: the features, with a row for each observation.
        :returns: the class with the highest score, for each row.

        >>> from predconf.regions import SimpleMKLClassifier
        >>> X, y = [[-2, 1], [-1, -1], [1, -1], [2, 1]], ["no", "no", "yes", "yes"]
        >>> model = SimpleMKLClassifier(["front", "back"]).fit(X, y)
        >>> model.predict([[-3, 0], [3, 0]]).tolist()
        ['no', 'yes']
        """
        scores = self._decide(X)  # refuses a model that is not fitted
        return best_class(self.classes_, scores)


class SimpleMKLRegressor(RegressorMixin, _SimpleMKL):
    """This support vector regressor has the parameters and attributes of `SimpleMKLClassifier`.

    :param epsilon: errors up to this size cost nothing. It and `C` are in the units of y.

    >>> import numpy as np
    >>> from predconf.regions import SimpleMKLRegressor
    >>> X = np.random.default_rng(0).normal(size=(80, 4))
    >>> model = SimpleMKLRegressor(["front", "front", "back", "back"]).fit(X, X[:, 3])
    >>> model.regions_[model.kernel_weights_.argmax()]
    'back'
    """

    def __init__(
        self,
        labels: ArrayLike | None = None,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        normalize: bool = True,
        tol: float = 0.01,
        max_iter: int = 2000,
        max_regions: int | None = None,
    ) -> None:
        self.labels = labels
        self.C = C
        self.epsilon = epsilon
        self.normalize = normalize
        self.tol = tol
        self.max_iter = max_iter
        self.max_regions = max_regions

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the kernel weights and the support vector machine together.

        :param X: the features, with a row for each observation.
        :param y: the outcome of each row.
        :returns: this estimator, fitted.

        >>> from predconf.regions import SimpleMKLRegressor
        >>> X, y = [[-2, 1], [-1, -1], [1, -1], [2, 1]], [-2, -1, 1, 2]
        >>> model = SimpleMKLRegressor(["front", "back"]).fit(X, y)
        >>> model.regions_[model.kernel_weights_.argmax()]
        'front'
        """
        features, targets = validate_data(self, X, y, dtype=float, y_numeric=True)
        self._fit(features, targets[None].astype(float), SVR(epsilon=self.epsilon))
        self.coef_ = self.coef_[0]
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Predict the outcome of new rows.

        :param X: the features, with a row for each observation.
        :returns: ``X @ coef_ + intercept_``, which has a number for each row.

        >>> from predconf.regions import SimpleMKLRegressor
        >>> X, y = [[-2, 1], [-1, -1], [1, -1], [2, 1]], [-2, -1, 1, 2]
        >>> model = SimpleMKLRegressor(["front", "back"]).fit(X, y)
        >>> model.predict([[-1, 0], [2, 0]]).round().tolist()
        [-1.0, 2.0]
        """
        return self._decide(X)
