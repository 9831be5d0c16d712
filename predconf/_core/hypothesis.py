"""The result of a parametric test."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from predconf._storage import Storable


@dataclass(frozen=True)
class HypothesisTest(Storable, kind="test"):
    """A test's `statistic`, `df`, `pvalue` and `method`.

    `df` is a pair for an F statistic. A test that cannot be made has NaN and a `reason`.
    """

    statistic: float
    df: float | tuple[float, float]
    pvalue: float
    method: str
    distribution: str
    alternative: str = "two-sided"
    reason: str = ""

    def __repr__(self) -> str:
        if self.reason:
            return f"{self.method}: not available, as {self.reason}"
        sides = "" if self.alternative == "two-sided" else f" (one-sided, {self.alternative})"
        return f"{self.method}: {self.symbol} = {self.statistic:.4g}, p = {self.pvalue:.4g}{sides}"

    @property
    def symbol(self) -> str:
        """The distribution with its degrees of freedom, such as ``F(2, 97)``."""
        if np.isinf(self.df).all():
            return "z"
        shown = (f"{df:.1f}".removesuffix(".0") for df in np.atleast_1d(self.df))
        return f"{self.distribution}({', '.join(shown)})"
