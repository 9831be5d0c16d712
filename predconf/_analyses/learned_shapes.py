"""What learners and neighbouring rows can tell of residuals from the confounds alone.

Observations are along the first axis here, as scikit-learn has them. It loads on first use, as it
is slow to import.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from predconf._base import Array
from predconf._core.parallel import progress
from predconf._inference.neighbours import shares_in_products

_FOLDS, _TREES, _LEAF = 5, 25, 3
_LANDMARKS, _PENALTIES = 150, (0.02, 0.3, 5.0)
# In units of the confounds' total variance. The wide kernel is nearly a quadratic surface.
_WIDE_KERNEL, _NARROW_KERNELS = 0.15, (1.0, 3.0)
_NEIGHBOURS, _MOST_PASSED_OVER = 6, 30
_MOST_DIMENSIONS = 8  # with more, no rows are close, and the search for them is not linear
_PRODUCT_WEIGHT = 20  # of the variance that a product explains, beside importances that sum to 1
_BOOSTING = {"max_iter": 40, "learning_rate": 0.25, "max_leaf_nodes": 10, "min_samples_leaf": 5}
_SEED = 0


class Guesses(NamedTuple):
    """Of (observations, targets) values. None of them has seen its own row, or its row's unit."""

    broad: Array  # (learners, observations, targets), as is the next
    fine: Array
    neighbours: Array
    given: Array  # (observations, columns), of the prediction as it was given


@dataclass(frozen=True)
class Sample:
    """The confounds as ranks and as standard scores. `units` are independent of each other."""

    ranks: Array
    scores: Array
    weights: Array
    units: Array

    def guesses(self, targets: Array, given: Array) -> Guesses:
        """The rows are put in an order that follows from their values, so theirs has no effect."""
        spread = np.maximum(targets.std(axis=0), 1e-300)
        # Rounding error differs with the order of the rows, and could decide between two splits.
        targets, weights = _rounded(targets / spread), _rounded(self.weights / self.weights.mean())
        given = _rounded((given - given.mean(axis=0)) / given.std(axis=0))
        of_unit = np.bincount(self.units, targets.sum(axis=1))[self.units]
        order = np.lexsort([of_unit, weights, *given.T, *targets.T, *self.ranks.T])
        firsts, codes = np.unique(self.units[order], return_index=True, return_inverse=True)[1:]
        units = np.random.default_rng(_SEED).permutation(len(firsts))[firsts.argsort().argsort()]
        ordered = Sample(
            _rounded(self.ranks[order]), self.scores[order], weights[order], units[codes]
        )
        back = order.argsort()
        broad, fine, near = (x[..., back, :] * spread for x in ordered._guesses(targets[order]))
        return Guesses(broad, fine, near, ordered._boosted(given[order])[back])

    def _guesses(self, targets: Array) -> tuple[Array, Array, Array]:
        forest, importances = self._forest(targets)
        if len(importances) > _MOST_DIMENSIONS:
            shares = shares_in_products(self.scores.T, targets.T, importances)
            importances += _PRODUCT_WEIGHT * _rounded(shares)
        # Closeness counts most in the confounds that the trees found a use for.
        stretch = np.sqrt(importances + 1e-3 / len(importances))
        narrow = [self._kernel(self.scores * stretch, x, targets) for x in _NARROW_KERNELS]
        points = (self.ranks * stretch)[:, np.argsort(-stretch)[:_MOST_DIMENSIONS]]
        return (
            self._kernel(self.scores, _WIDE_KERNEL, targets),
            np.concatenate([forest[None], *narrow]),
            self._nearby(points, targets),
        )

    def _held_out(self) -> list[Array]:
        folds = self.units % _FOLDS
        return [folds == fold for fold in np.unique(folds)]

    def _forest(self, targets: Array) -> tuple[Array, Array]:
        from sklearn.ensemble import ExtraTreesRegressor

        guesses, importances = np.empty(targets.shape), []
        for fold, rows in enumerate(progress(self._held_out(), "Trees")):
            forest = ExtraTreesRegressor(_TREES, min_samples_leaf=_LEAF, random_state=fold)
            forest.fit(self.ranks[~rows], targets[~rows], self.weights[~rows])
            guesses[rows] = forest.predict(self.ranks[rows])
            importances.append(forest.feature_importances_)
        return guesses, np.mean(importances, axis=0)

    def _boosted(self, columns: Array) -> Array:
        from sklearn.ensemble import HistGradientBoostingRegressor

        trees = HistGradientBoostingRegressor(**_BOOSTING, early_stopping=False, random_state=_SEED)
        guesses = np.empty(columns.shape)
        # Threads only wait for each other on trees this small.
        with threadpool_limits(1, "openmp"):
            for place, column in enumerate(columns.T):
                for rows in progress(self._held_out(), "Boosting"):
                    # With weights, scikit-learn takes twenty times as long to find its bins.
                    trees.fit(self.ranks[~rows], column[~rows])
                    guesses[rows, place] = trees.predict(self.ranks[rows])
        return guesses

    def _kernel(self, points: Array, sharpness: float, targets: Array) -> Array:
        """Kernel ridge regression, with a guess for each penalty."""
        from sklearn.kernel_approximation import Nystroem
        from sklearn.linear_model import Ridge

        features = (
            Nystroem(
                gamma=sharpness / points.var(axis=0).sum(),
                n_components=min(_LANDMARKS, len(points)),
                random_state=_SEED,
            )
            .set_output(transform="default")
            .fit_transform(points)
        )
        ridge = Ridge(np.repeat(_PENALTIES, targets.shape[1]))
        repeated = np.tile(targets, len(_PENALTIES))
        guesses = np.empty(repeated.shape)
        for rows in progress(self._held_out(), "Kernels"):
            ridge.fit(features[~rows], repeated[~rows], self.weights[~rows])
            guesses[rows] = ridge.predict(features[rows])
        return guesses.reshape(len(points), len(_PENALTIES), -1).swapaxes(0, 1)

    def _nearby(self, points: Array, targets: Array) -> Array:
        """The mean over each row's nearest rows in other units."""
        # Ties are broken at random, as the rows are sorted by their targets.
        points = points + 1e-6 * np.random.default_rng(_SEED).random(points.shape)
        crowd = min(np.bincount(self.units).max(), _MOST_PASSED_OVER)
        others = KDTree(points).query(points, min(_NEIGHBOURS + crowd, len(points)))[1]
        apart = self.units[others] != self.units[:, None]
        weights = self.weights[others] * (apart & (apart.cumsum(axis=1) <= _NEIGHBOURS))
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        return np.einsum("nk,nkt->nt", weights, targets[others])


def _rounded(values: Array) -> Array:
    """To a power of two, so that sums of them are exact."""
    return np.round(values * 1024) / 1024


def best_blend(guesses: Array, target: Array, weights: Array) -> Array:
    """Of (learners, rows) guesses, with no negative share. It is near zero where none helps."""
    from scipy.optimize import nnls

    roots = np.sqrt(weights) / max(np.sqrt(weights @ target**2), 1e-300)
    return nnls((guesses * roots).T, target * roots, maxiter=1000)[0] @ guesses
