"""What an outcome and its model are called in summaries, plots and messages."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Words:
    model: str
    #: What a positive effect makes higher or more likely.
    target: str
    #: What eta is.
    scale: str
    symbol: str = "D²"
    #: What the partition splits.
    variation: str = "deviance"
    #: What the exponential of a coefficient is, where it has a name.
    ratio: str = ""
    #: Of the outcome less what is expected, where plots show that and not standardised residuals.
    residual: str = ""
    expected: str = "Fitted value"
    #: The outcome's own scale, along which an effect is assumed to stay the same.
    axis: str = ""


def of_probabilities(model: str, target: str, scale: str, ratio: str = "odds ratio") -> Words:
    # Pearson residuals of a rare class are so large that they would hide the means.
    residual, expected = "Outcome less fitted probability", "Fitted probability"
    return Words(model, target, scale, ratio=ratio, residual=residual, expected=expected)
