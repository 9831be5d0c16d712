"""These records hold the numbers of a fit's figures, which `_present.figures` labels and draws."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from predconf._base import Array

#: A line is its x and its y values.
Line = tuple[Array, Array]


class Scatter(NamedTuple):
    """A scatter has a point for each fitted row, and the means of y in bins of x."""

    x: Array
    y: Array
    bins: pd.DataFrame


class AddedVariable(NamedTuple):
    """This holds the residuals of the outcome and of the prediction on the confounds."""

    points: Scatter
    fitted: Line
    column: str | None  # None where x is the term that was fitted to several columns
    target: str  # the name of what y measures, for the label of its axis
    adjusted: bool  # False where the formula has no confounds, so x and y are only centred
    by_class: bool  # Each observation then has a point for each class.


class Residuals(NamedTuple):
    """This holds the full model's residuals against its fitted values."""

    points: Scatter
    fitted_name: str
    residual_name: str  # It is empty for standardised residuals.
    by_class: bool


class RiskCurves(NamedTuple):
    """This holds the ROC or decision curves of the prediction, confound and full models.

    With `starts_with_raw`, the first is of the prediction as it was given, and not of the
    regression of the outcome on it.
    """

    lines: list[Line]
    starts_with_raw: bool


class Histograms(NamedTuple):
    """This holds the raw prediction's shares in bins: of all rows, or of controls and cases."""

    edges: Array
    shares: list[Array]
    threshold: float | None


class LevelEffects(NamedTuple):
    """This holds a confound's effect at each of its levels, or at some of them."""

    frame: pd.DataFrame
    shown: int  # the number of levels in `frame`
    levels: int  # the number of levels in the data


class CurveEffects(NamedTuple):
    """This holds a confound's effect along one numeric variable.

    It has a curve for each level of any interacting factors, and for each class of the outcome.
    """

    curves: list[tuple[str, pd.DataFrame]]
    variable: str
    rug: Array
    has_intervals: bool


class SurfaceEffects(NamedTuple):
    """This holds a confound's effect over two numeric variables, at all rows or at some."""

    x: Array
    y: Array
    heights: Array
    variables: list[str]
    at_every_row: bool


class ConfoundEffects(NamedTuple):
    """This holds the effect of some terms in the confound-only model, on the scale of the link."""

    effects: LevelEffects | CurveEffects | SurfaceEffects
    label: str
    scale: str  # the name of the linear predictor's scale, for the label of the axis
    robust_cov_type: str  # It is empty where the intervals are the model's own.
