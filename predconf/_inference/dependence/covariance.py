"""Covariances of linear combinations of a fit's coefficients: classical, HC and clustered.

Contrasts are (k, size) arrays. The clustered estimator is Bell and McCaffrey's CR2, with
Satterthwaite degrees of freedom (Hotelling's approximation for several contrasts).
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from predconf._base import Array
from predconf._fit.baseline import batches
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")
LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0, "cluster": 0.5}
# A direction that the model fits exactly leaves no residual to estimate a variance from.
_FITTED_EXACTLY = 1e-9
_MAX_LEVEL_CELLS = 2e7


class Covariance:
    """The model-based covariance. Under a penalty it is the Bayesian one, as in mgcv."""

    name = "nonrobust"
    #: Whether it is a sandwich, which only a Wald test can use.
    robust = False
    #: Whether it has its own degrees of freedom, so that even a known scale gets t and F tests.
    has_own_df = False

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    @property
    def label(self) -> str:
        return self.name

    def matrix(self, contrasts: Array) -> Array:
        return self.fit.scale * self.fit.solve(contrasts) @ contrasts.T

    def variances(self, contrasts: Array) -> Array:
        return self.fit.scale * np.vecdot(self.fit.solve(contrasts), contrasts)

    def variances_with(self, contrasts: Array, variances: Array, contributions: Array) -> Array:
        """Of contrasts plus a term of the likelihood's own, such as a threshold at a fixed eta."""
        return self.variances(contrasts) + variances

    def df(self, contrasts: Array) -> float:
        """Degrees of freedom of the covariance estimate for these contrasts taken jointly."""
        known = self.fit.outcome.known_scale
        return np.inf if known else self.fit.space.nobs - self.fit.edf

    def each_df(self, contrasts: Array) -> Array:
        """The same for each contrast by itself."""
        if self.has_own_df:
            return np.array([self.df(contrast[None]) for contrast in contrasts])
        return np.full(len(contrasts), self.df(contrasts[:1]))

    def joint_df(self, df: float, rank: int) -> float:
        """The denominator degrees of freedom of an F test of `rank` contrasts."""
        return df


class Sandwich(Covariance):
    """`clusters` are the independent units where these are not the rows."""

    robust = True

    def __init__(self, fit: Fit, name: str, clusters: Grouping | None = None) -> None:
        super().__init__(fit)
        self.name, self.clusters = name, clusters
        self.has_own_df = name == "cluster"

    @property
    def label(self) -> str:
        return "cluster-robust (CR2)" if self.has_own_df else self.name

    def joint_df(self, df: float, rank: int) -> float:
        return df - rank + 1 if self.has_own_df else df

    @cached_property
    def _nested_levels(self) -> Array:
        """Fixed levels inside one cluster. Leaving them out of its hat matrix changes nothing."""
        assert self.clusters is not None
        levels, codes = self.fit.space.levels, self.clusters.codes
        home = np.zeros(levels.size, np.intp)
        home[levels.codes] = codes
        strays = np.bincount(levels.codes, home[levels.codes] != codes, levels.size)
        return (strays == 0) & (not self.fit.space.random)

    @cached_property
    def _hat_factors(self) -> tuple[Array, Array]:
        return self.fit.hat_factors()

    @cached_property
    def _hat_blocks(self) -> list[tuple[Array, Array, Array]]:
        """For clusters of one size: their rows, and their hat matrices' eigenvectors and values."""
        assert self.clusters is not None
        dense, level = self._hat_factors
        codes = self.fit.space.levels.codes
        codes = np.where(self._nested_levels[codes], -1, codes)
        blocks = []
        for rows in self.clusters.members_by_size():
            rows = np.take_along_axis(rows, np.argsort(codes[rows], axis=1), axis=1)
            local = np.cumsum(np.diff(codes[rows], axis=1, prepend=-1) > 0, axis=1)
            dummies = (local[..., None] == np.arange(1, local.max() + 1)) * level[rows, None]
            factor = np.concatenate([dense.T[rows], dummies], axis=-1)
            vectors, roots, _ = np.linalg.svd(factor, full_matrices=False)
            blocks.append((rows, vectors, roots**2))
        return blocks

    def _inflation(self, leverage: Array) -> Array:
        exact = leverage > 1 - _FITTED_EXACTLY
        return np.where(exact, 0, np.where(exact, 1, 1 - leverage) ** -LEVERAGE_POWERS[self.name])

    def _influence(self, contrasts: Array) -> tuple[Array, Array]:
        """Each row's leverage-corrected weight in each contrast, and which cannot be estimated."""
        fit, space = self.fit, self.fit.space
        influence = space.predict(fit.solve(contrasts))
        influence *= fit.root_weights
        size = np.vecdot(influence, influence)
        if self.clusters is None:
            lost = (influence[:, fit.leverage > 1 - _FITTED_EXACTLY] ** 2).sum(axis=1)
            influence *= self._inflation(fit.leverage)
        else:
            along = space.levels.sum(influence, self._hat_factors[1])
            lost = (along[:, self._nested_levels] ** 2).sum(axis=1)
            for rows, vectors, values in self._hat_blocks:
                along = influence[:, rows].transpose(1, 0, 2) @ vectors
                lost += (along**2 * (values > 1 - _FITTED_EXACTLY)[:, None]).sum(axis=(0, 2))
                change = (along * (self._inflation(values) - 1)[:, None]) @ vectors.mT
                influence[:, rows] += change.transpose(1, 0, 2)
        return influence, lost > 1e-6 * size

    def _contributions(self, contrasts: Array) -> Array:
        influence, lost = self._influence(contrasts)
        influence *= self.fit.pearson
        influence[lost] = np.nan
        if self.name == "HC1":
            space = self.fit.space
            units = space.nobs - (space.levels.size if self.clusters else 0)
            influence *= np.sqrt(units / (space.nobs - self.fit.edf))
        return influence if self.clusters is None else self.clusters.sum(influence)

    def matrix(self, contrasts: Array) -> Array:
        contributions = self._contributions(contrasts)
        return contributions @ contributions.T

    def variances(self, contrasts: Array) -> Array:
        parts = batches(len(contrasts), self.fit.space.nobs, 2**23)
        return np.concatenate([(self._contributions(contrasts[x]) ** 2).sum(axis=1) for x in parts])

    def df(self, contrasts: Array) -> float:
        if not self.has_own_df:
            return super().df(contrasts)
        assert self.clusters is not None
        influence, lost = self._influence(contrasts)
        if lost.any():
            return np.nan
        # Under the working model, clusters i and j's contributions to contrasts s and t have
        # covariance own[s, t, i] * (i == j) - fitted[s, i] @ fitted[t, j].
        own = np.array([self.clusters.sum(influence, row) for row in influence])
        fitted = np.array([self._fitted_part(row) for row in influence])
        count = len(contrasts)
        if fitted.shape[-1] > count * self.clusters.size:
            flat = fitted.reshape(count * self.clusters.size, -1)
            fitted = np.transpose(np.linalg.qr(flat.T, mode="r")).reshape(
                count, self.clusters.size, -1
            )
        sizes, axes = np.linalg.eigh(own.sum(axis=-1) - np.einsum("sid,tid->st", fitted, fitted))
        if sizes[0] <= 0:
            return np.nan
        whiten = axes / np.sqrt(sizes)
        own = np.einsum("sa,sti,tb->abi", whiten, own, whiten, optimize=True)
        fitted = np.tensordot(whiten.T, fitted, 1)
        overlap = np.einsum("sid,tid->sti", fitted, fitted)
        own_trace, overlap_trace = own.trace(), overlap.trace()
        crossed = fitted.mT[:, None] @ fitted[None]
        variance = (own * (own - 2 * overlap)).sum() + own_trace @ (own_trace - 2 * overlap_trace)
        variance += (crossed * crossed.mT).sum() + (crossed**2).sum()
        return float(count * (count + 1) / variance)

    def _fitted_part(self, influence: Array) -> Array:
        assert self.clusters is not None
        dense, level = self._hat_factors
        levels, count = self.fit.space.levels, self.clusters.size
        part = self.clusters.sum(dense, influence).T
        # With so many clusters and levels, the levels' share is negligible.
        if self._nested_levels.all() or count * levels.size > _MAX_LEVEL_CELLS:
            return part
        cells = self.clusters.codes * levels.size + levels.codes
        by_level = np.bincount(cells, level * influence, count * levels.size)
        return np.hstack([part, by_level.reshape(count, levels.size)])
