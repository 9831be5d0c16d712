"""This module holds the one conclusion of a fit, as numbers and as the user reads it."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from predconf._base import Array
from predconf._core.findings import Finding, Verdict
from predconf._core.hypothesis import HypothesisTest
from predconf._storage import Storable

#: A conclusion is drawn at this significance level, and its interval has confidence 1 - ALPHA.
ALPHA = 0.05
Status: TypeAlias = Literal["no test", "not significant", "significant", "survives", "explained"]


@dataclass(frozen=True, eq=False)
class Answer(Storable, kind="answer"):
    """These are the numbers of a conclusion, from which every table and sentence is made."""

    increment: float
    low: float
    high: float
    test: HypothesisTest
    status: Status
    #: The corrected model's shares of the outcome's variation: the prediction's own, which is
    #: `increment`, the shared, the confounds' own and the unexplained.
    partition: Array
    partial_r2: float
    partial_corr: float
    #: This is 1 where the outcome rises with the prediction, -1 where it falls, and otherwise 0.
    direction: int
    #: These are the corrections, in the order in which they were made.
    steps: list[Finding]
    #: These are the checks of the corrected model. Their flags still need the user.
    remaining: Mapping[str, Verdict]
    #: A learned shape is a function of the confounds that is estimated nonparametrically and added
    #: to them. This is the share of the prediction's own variation that it leaves, or 1.
    efficiency: float
    #: These two are of the user's own formula, before any correction.
    formula_increment: float
    formula_test: HypothesisTest
    #: This is the increment just before a shape was learned, or infinity where none was.
    ceiling: float = float("inf")

    def as_row(self) -> dict[str, Any]:
        """Return the columns that every table of conclusions has."""
        return {
            "delta": self.increment,
            "low": self.low,
            "high": self.high,
            "pvalue": self.test.pvalue,
            "status": self.status,
            "delta_formula": self.formula_increment,
            "pvalue_formula": self.formula_test.pvalue,
        }


@dataclass(frozen=True, repr=False)
class Conclusion(Storable, kind="conclusion"):
    """This is the answer to publish: what the prediction adds to the confounds, and how surely.

    `Results.conclusion` holds it. Where a check fails, it is of the corrected model.

    :ivar increment: the share of the outcome that the prediction explains beyond the confounds.
    :ivar low: the lower 95% limit of the increment. It is above 0 exactly where p is at most 0.05.
    :ivar high: the upper 95% limit.
    :ivar pvalue: the p-value of `test`.
    :ivar status: ``"significant"`` where nothing was corrected, and ``"survives"`` where the
        finding stands after a correction. ``"explained"`` means that a correction took it away.
        The others are ``"not significant"`` and ``"no test"``.
    :ivar test: the `HypothesisTest` that the prediction adds nothing.
    :ivar corrections: a sentence for each correction that was made.
    :ivar sentence: the conclusion in words, for a paper.

    >>> import predconf as pc
    >>> data = pc.simulate.situation("interaction", 400, rng=0)
    >>> conclusion = pc.ols("y ~ pred + age + sex", data).fit().conclusion
    >>> conclusion.status, conclusion.low
    ('explained', 0.0)
    >>> conclusion.corrections
    ('The formula was extended by the interaction of age by sex.',)
    """

    increment: float
    low: float
    high: float
    pvalue: float
    status: Status
    test: HypothesisTest
    corrections: tuple[str, ...]
    sentence: str

    def __repr__(self) -> str:
        corrections = (
            textwrap.indent(textwrap.fill(sentence, 86), "  ")[2:] for sentence in self.corrections
        )
        return "\n- ".join([textwrap.fill(self.sentence, 88), *corrections])
