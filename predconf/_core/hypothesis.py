"""This module holds the results of statistical tests."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from predconf._storage import Storable

LEARNED_TEST = "learned test"
#: This is the `distribution` of a test whose p-value comes from permutations.
PERMUTATION = "permutation"


@dataclass(frozen=True)
class HypothesisTest(Storable, kind="test"):
    """This is the outcome of one statistical test, such as `Results.test` returns.

    :ivar statistic: the value of the test statistic.
    :ivar df: its degrees of freedom, which are a pair for an F statistic.
    :ivar pvalue: the p-value. It is NaN where the test cannot be made.
    :ivar method: the name of the test.
    :ivar distribution: the name of the distribution that the statistic is compared with.
    :ivar alternative: the side that was tested: ``"two-sided"``, ``"greater"`` or ``"less"``.
    :ivar reason: why the test cannot be made. It is empty otherwise.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.ols("progression ~ pred + age + sex + bmi", data).fit()
    >>> test = results.test()
    >>> test.method, round(test.statistic, 2), test.pvalue < 0.001
    ('t test', 8.14, True)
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
        """This is the distribution with its degrees of freedom, as a paper would print it.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.test("F").symbol
        'F(1, 217)'
        """
        if self.distribution == PERMUTATION:
            return "permutation T"
        if np.isinf(self.df).all():
            return "z"
        shown = (f"{df:.1f}".removesuffix(".0") for df in np.atleast_1d(self.df))
        return f"{self.distribution}({', '.join(shown)})"


@dataclass(frozen=True, repr=False)
class LearnedTest(HypothesisTest, kind="learned test"):
    """This test adjusts for a functional form of the confounds that is learned from the data.

    `increment` is roughly what the prediction adds after that adjustment.
    """

    increment: float = np.nan

    def __repr__(self) -> str:
        remains = "" if self.reason else f", remaining increment = {self.increment:.4f}"
        return super().__repr__() + remains
