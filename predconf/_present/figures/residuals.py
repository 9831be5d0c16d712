"""This module labels the added-variable plot and the plots that check the residuals."""

from __future__ import annotations

from functools import partial

from predconf._base import Array
from predconf._core.figure_data import AddedVariable, Residuals
from predconf._present.document import Figure
from predconf._present.plots import graphs, style

_BY_CLASS = " Each row has a point for each class."


def added_variable_figure(data: AddedVariable) -> Figure:
    """Show the outcome against the prediction, each as its residuals on the confounds."""
    caption = (
        "Added-variable plot: the outcome against the prediction, each as its residuals on the "
        "confounds."
    )
    if data.column is None:
        caption += " The term was fitted to this outcome, so some slope arises even from noise."
    name = data.column or "The prediction's fitted term"
    adjustment = "beyond the confounds" if data.adjusted else "centred"
    xlabel = f"{style.shorten(name)} ({adjustment})"
    ylabel = f"{style.shorten(data.target, 34)}\n({adjustment})"
    draw = partial(graphs.binned_scatter, *data.points, xlabel, ylabel, line=data.fitted)
    return Figure(caption + _BY_CLASS * data.by_class, draw)


def residual_figure(data: Residuals) -> Figure:
    """Show the residuals against the fitted values."""
    caption = "Residuals of the full model. A trend in their means points to a missed curve."
    ylabel = data.residual_name or "Standardised residual"
    draw = partial(graphs.binned_scatter, *data.points, data.fitted_name, ylabel, reference=0.0)
    return Figure(caption + _BY_CLASS * data.by_class, draw)


def spread_figure(data: Residuals) -> Figure:
    """Show the size of the residuals against the fitted values."""
    caption = "Spread of the residuals. A trend points to variance that the model does not expect."
    ylabel = "√|standardised residual|"
    draw = partial(graphs.binned_scatter, *data.points, data.fitted_name, ylabel, reference=None)
    return Figure(caption + _BY_CLASS * data.by_class, draw)


def qq_figure(expected: Array, observed: Array, residual_name: str) -> Figure:
    """Show the quantiles of the residuals against those of a normal distribution."""
    caption = f"{residual_name}s against normal quantiles. Under the model they follow the line."
    return Figure(caption, partial(graphs.quantiles, expected, observed, residual_name))
