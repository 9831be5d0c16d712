"""This module names an outcome and its model for summaries, plots and messages."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Words:
    """These are the words by which printed text refers to one outcome and its model."""

    model: str
    #: This is what a positive effect makes higher or more likely.
    target: str
    #: This names the scale of the linear predictor, such as the log odds.
    scale: str
    symbol: str = "D²"
    #: This names what the partition splits.
    variation: str = "deviance"
    #: This names the exponential of a coefficient, such as the odds ratio, where it has a name.
    ratio: str = ""
    #: This labels the raw residuals, where plots show those and not the standardised ones.
    residual: str = ""
    #: This labels the axis that residuals are plotted against.
    expected: str = "Fitted value"
    #: This names the outcome's own scale, along which an effect is assumed to stay the same.
    axis: str = ""


def of_probabilities(model: str, target: str, scale: str, ratio: str = "odds ratio") -> Words:
    """Return the words for a model whose fitted values are probabilities."""
    # Pearson residuals of a rare class are so large that they would hide the means.
    residual = "Outcome less fitted probability"
    expected = "Fitted probability"
    return Words(model, target, scale, ratio=ratio, residual=residual, expected=expected)
