"""This module combines the fits of multiply imputed data by Rubin's rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy import special

from predconf._base import Array
from predconf._core.hypothesis import HypothesisTest
from predconf._inference.estimates.combiner import Combiner
from predconf._inference.estimates.estimates import PLAIN, Estimates, Scale
from predconf._inference.estimates.pvalues import f_test, t_critical, t_test

_T = TypeVar("_T")
_LEAST_SHARE = 1e-4  # of the variance that lies between imputations, as in R's mice


@dataclass(frozen=True)
class Rubin(Combiner):
    """This combiner applies Rubin's rules, after averaging any repeats within each imputation.

    The fits come one imputation after another.
    """

    imputations: int
    #: The most degrees of freedom that an estimate would have if nothing were missing.
    complete_df: float

    def by_imputation(self, each: Sequence[_T]) -> list[Sequence[_T]]:
        """Split a list with an item for each fit into one list for each imputation."""
        size = len(each) // self.imputations
        return [each[start : start + size] for start in range(0, len(each), size)]

    def _over_repeats(self, values: Array) -> Array:
        return np.reshape(values, (self.imputations, -1, *np.shape(values)[1:])).mean(axis=1)

    def _pool(self, values: Array, errors: Array, df: Array | float) -> Estimates:
        """Pool estimates, with Barnard and Rubin's (1999) degrees of freedom, as in R's mice."""
        count = self.imputations
        df = np.minimum(df, self.complete_df)
        with np.errstate(divide="ignore", invalid="ignore"):
            within = (errors**2).mean(axis=0)
            between = (1 + 1 / count) * values.var(axis=0, ddof=1)
            share = np.fmax(between / (within + between), _LEAST_SHARE)
            observed = (1 - 2 / (df + 3)) * df * (1 - share)
            df = 1 / (share**2 / (count - 1) + 1 / observed)
            missing = (between + 2 * within / (df + 3)) / (between + within)
        return Estimates(values.mean(axis=0), np.sqrt(within + between), df, None, missing)

    def mean(self, values: Array, scale: Scale = PLAIN) -> Array:
        return scale.inverse(scale.forward(self._over_repeats(values)).mean(axis=0))

    def estimates(self, each: Sequence[Estimates]) -> Estimates:
        names = each[0].names
        stacked = self._over_repeats(
            np.array([estimates.matched(names).as_array() for estimates in each])
        )
        values, errors, df = stacked.swapaxes(0, 1)
        return replace(self._pool(values, errors, df.mean(axis=0)), names=names)

    def intervals(self, limits: Array, level: float, scale: Scale = PLAIN) -> Array:
        """Each side of an interval implies a standard error, and is pooled by itself."""
        values, low, high = np.moveaxis(scale.forward(self._over_repeats(limits)), -1, 0)
        critical = t_critical(self.complete_df, level)
        below, above = (
            self._pool(values, reach / critical, np.inf).limits(level)
            for reach in (values - low, high - values)
        )
        return scale.inverse(np.column_stack([below[:, :2], above[:, 2]]))

    def _mean_statistic(self, statistics: Array, df: float) -> tuple[Array, Array | float]:
        statistics = self._over_repeats(statistics)
        pooled = self._pool(statistics, np.ones(statistics.shape), df)
        return pooled.statistics, pooled.df

    def _unsigned_test(self, each: Sequence[HypothesisTest]) -> HypothesisTest:
        """Pool by D2 (Li, Meng, Raghunathan and Rubin, 1991), which needs only the p-values."""
        count = self.imputations
        rank = float(np.mean([np.ravel(test.df)[0] for test in each]))
        pvalues = np.maximum([test.pvalue for test in each], 1e-300)
        squares = self._over_repeats(special.chdtri(rank, pvalues))
        increase = max((1 + 1 / count) * np.sqrt(squares).var(ddof=1), 1e-12)
        statistic = (squares.mean() / rank - (count + 1) / (count - 1) * increase) / (1 + increase)
        df = rank ** (-3 / count) * (count - 1) * (1 + 1 / increase) ** 2
        return f_test(max(statistic, 0), rank, df, f"{self._name(each[0].method)} (D2)")

    def _name(self, method: str) -> str:
        return f"pooled {method}"

    def wald_test(
        self, estimates: Array, covariances: Array, df: float
    ) -> tuple[HypothesisTest, float]:
        """Test coefficients jointly by D1, and give the fraction of missing information."""
        count, rank = estimates.shape
        if rank == 1:
            pooled = self._pool(estimates[:, 0], np.sqrt(covariances[:, 0, 0]), df)
            test = t_test(float(pooled.statistics), float(pooled.df), "pooled t test")
            return test, float(np.asarray(pooled.missing_information))
        within = covariances.mean(axis=0)
        mean = estimates.mean(axis=0)
        increase = (1 + 1 / count) * np.trace(np.linalg.solve(within, np.cov(estimates.T))) / rank
        statistic = mean @ np.linalg.solve(within, mean) / (rank * (1 + increase))
        df = _block_df(max(increase, 1e-12), rank, count, min(df, self.complete_df))
        missing = (increase + 2 / (df + 3)) / (increase + 1)
        return f_test(statistic, rank, df, "pooled Wald test (D1)"), float(missing)


def _block_df(increase: float, rank: int, count: int, complete_df: float) -> float:
    """Return D1's df: Li, Raghunathan and Rubin's (1991), or in small samples Reiter's (2007)."""
    size = rank * (count - 1)
    if size <= 4:
        return min(size * (1 + 1 / rank) * (1 + 1 / increase) ** 2 / 2, complete_df)
    if not np.isfinite(complete_df):
        return 4 + (size - 4) * (1 + (1 - 2 / size) / increase) ** 2
    a = increase * size / (size - 2)
    observed = (complete_df + 1) / (complete_df + 3) * complete_df
    less_two = observed - 2 * (1 + a)
    less_four = observed - 4 * (1 + a)
    if less_four <= 0:  # the series fails where so little information is left
        return observed / (1 + increase)
    terms = (
        less_two / ((1 + a) ** 2 * less_four)
        + 8 * less_two / ((1 + a) * less_four**2)
        + 4 / ((1 + a) * less_four)
        + 4 / (less_four * less_two)
        + 16 * less_two / less_four**3
        + 8 / less_four**2
    )
    return 4 + 1 / (1 / less_four + a**2 * terms / (size - 4))
