"""The figure that suits a confound: curves, points for levels, or a surface."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from predconf._analyses.confound_effects import Effect, term_groups
from predconf._base import Array, PredconfError, nearest, quoted
from predconf._design.design import Design
from predconf._formula.rlang.levels import level_codes
from predconf._formula.rlang.values import Factor, RandomIntercept
from predconf._formula.syntax.formula import Term
from predconf._model.nested_fits import NestedFits
from predconf._present.document import Figure
from predconf._present.plots import bars, graphs, style
from predconf._present.text import phrases

_CURVE_POINTS = 60
_MOST_CURVES = 100
_MOST_LEVELS = 30
_MOST_SURFACE_POINTS = 20_000


def find_group(design: Design, name: str | None) -> list[Term]:
    """By the label of a term or the name of a variable."""
    groups = term_groups(design)
    if not groups:
        raise PredconfError("The formula has no confounds to draw.")
    if name is None:
        return groups[0]
    known = {x: group for group in groups for x in design.variables_of(sum(group, ()))}
    known |= {design.formula.label(term): group for group in groups for term in group}
    matches = [x for x in known if x == name] or [
        x for x in known if _unspaced(x) == _unspaced(str(name))
    ]
    if not matches:
        raise PredconfError(f"{name!r} is not a confound. {nearest(str(name), known)}")
    return known[matches[0]]


def _unspaced(label: str) -> str:
    return label.replace(" ", "").replace('"', "'")


def group_label(design: Design, terms: list[Term]) -> str:
    return " + ".join(map(design.formula.label, terms))


def _is_factor(design: Design, terms: list[Term], name: str) -> bool:
    values = design.variables[name]
    if values.dtype.kind != "f" or (count := values.nunique()) <= 2:
        return True
    for source in sum(terms, ()):
        value = design.values[source]
        value = value.factor if isinstance(value, RandomIntercept) else value
        if isinstance(value, Factor) and design.variables_of((source,)) == [name]:
            return len(value.levels) == count
    return False


def _cells(design: Design, factors: list[str]) -> tuple[Array, Array, list[str]]:
    """Each row's combination of levels; a row of each combination; and their labels."""
    cells, coded = np.zeros(design.nobs, np.intp), []
    for name in factors:
        codes, levels = level_codes(design.variables[name])
        cells = np.unique(cells * len(levels) + codes, return_inverse=True)[1]
        coded.append((name, codes, levels))
    first = np.unique(cells, return_index=True)[1]
    labels = [
        ", ".join(f"{name} = {levels[codes[row]]}" for name, codes, levels in coded)
        for row in first
    ]
    return cells, first, labels


def _spread(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _spanning_rows(x: Array, rows: Array) -> Array:
    """Rows evenly spaced in x and in rank, so that both dense and sparse stretches are smooth."""
    distinct, first = np.unique(x[rows], return_index=True)
    even = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], _CURVE_POINTS))
    return rows[first[np.union1d(even, _spread(len(distinct), _CURVE_POINTS))]]


class _Confound:
    def __init__(self, fits: NestedFits, terms: list[Term]) -> None:
        outcome = fits.outcome
        self.design, self.label = fits.design, group_label(fits.design, terms)
        self.effects = [("", Effect(fits, terms))]
        if outcome.rows_per_obs > 1:
            others = list(enumerate(outcome.classes))[1:]
            self.effects = [(str(name), Effect(fits, terms, k)) for k, name in others]
        scale = outcome.words.scale
        self.axis = f"Effect on {style.shorten(scale, 34)}\n(confound-only model)"
        self.caption = (
            f"The effect of {self.label} on {scale} in the confound-only model, centred at zero"
        )
        self.intervals = "pointwise 95% intervals"
        if fits.covariance.robust:
            self.intervals += f" ({fits.dependence.reported_cov_type} covariance)"

    def refuse(self, reason: str) -> PredconfError:
        return PredconfError(f"{self.label} cannot be drawn: {reason}.")

    def levels(self, factors: list[str]) -> Figure:
        _, first, labels = _cells(self.design, factors)
        shown, aside = np.arange(len(first)), ""
        if len(first) > (most := max(_MOST_LEVELS // len(self.effects), 2)):
            order = np.argsort(self.effects[0][1].values[first])
            shown = order[_spread(len(first), most)]
            aside = f"\n({most} of {len(first):,} levels, evenly spaced in rank)"
        frames = [
            effect.at(first[shown]).set_axis([_joined(name, labels[x]) for x in shown])
            for name, effect in self.effects
        ]
        draw = partial(bars.forest, pd.concat(frames), self.axis.replace("\n", " ") + aside)
        return Figure(f"{self.caption}, with {self.intervals}.", draw)

    def curves(self, name: str, factors: list[str]) -> Figure:
        x = self.design.variables[name].to_numpy(float)
        cells, _, labels = _cells(self.design, factors)
        if (count := len(labels) * len(self.effects)) > _MOST_CURVES:
            raise self.refuse(f"it has {count:,} curves, and the limit is {_MOST_CURVES}")
        band, series = count <= len(style.SERIES), []
        for cell, label in enumerate(labels):
            rows = _spanning_rows(x, np.flatnonzero(cells == cell))
            series += [
                (_joined(outcome, label), effect.at(rows, band).assign(x=x[rows]))
                for outcome, effect in self.effects
            ]
        detail = f", with {self.intervals}" if band else f": {count} curves, without intervals"
        rug = np.sort(x)[_spread(len(x), 500)]
        draw = partial(graphs.curves, series, rug, name, self.axis)
        return Figure(f"{self.caption}{detail}. Ticks mark the data.", draw)

    def surface(self, names: list[str]) -> Figure:
        rows = _spread(self.design.nobs, _MOST_SURFACE_POINTS)
        x, y = (self.design.variables[name].to_numpy(float)[rows] for name in names)
        heights = self.effects[0][1].values[rows]
        draw = partial(graphs.surface, x, y, heights, [*names, self.axis])
        where = "each row" if len(rows) == self.design.nobs else f"{len(rows):,} of the rows"
        return Figure(f"{self.caption}, at {where}.", draw)


def _joined(outcome: str, cell: str) -> str:
    return ": ".join(filter(None, [outcome, cell]))


def confound_figure(fits: NestedFits, terms: list[Term]) -> Figure:
    """Raises where the terms have no picture."""
    design, confound = fits.design, _Confound(fits, terms)
    names = design.variables_of(sum(terms, ()))
    if not names or not all(design.variables_of((source,)) for source in sum(terms, ())):
        raise confound.refuse("it is not a function of the data's columns")
    if all(design.variables[name].nunique() == 1 for name in names):
        raise confound.refuse("it is constant")
    if not all(effect.identified for _, effect in confound.effects):
        raise confound.refuse("it is aliased with other confounds, so has no effect of its own")
    factors = [name for name in names if _is_factor(design, terms, name)]
    numbers = [name for name in names if name not in factors]
    if len(numbers) > 1:
        # Few values, as in s(age, by=C(wave)), are better shown as a curve each.
        numbers.sort(key=lambda name: design.variables[name].nunique() <= len(style.SERIES))
        while len(numbers) > 1 and design.variables[numbers[-1]].nunique() <= len(style.SERIES):
            factors.append(numbers.pop())
    if not numbers:
        return confound.levels(factors)
    if len(numbers) == 1:
        return confound.curves(numbers[0], factors)
    if len(names) == 2 and len(confound.effects) == 1:
        return confound.surface(numbers)
    shown = phrases.listing([quoted([name]) for name in names])
    several = " for each class" if len(confound.effects) > 1 else ""
    raise confound.refuse(f"it varies with {shown} at once{several}, too many for one plot")
