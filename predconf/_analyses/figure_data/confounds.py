"""This module computes a confound's effect in the form that suits it: levels, curves or
a surface.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from predconf._analyses.confound_effects import Effect, term_groups
from predconf._base import Array, PredconfError, nearest, quoted
from predconf._core.figure_data import ConfoundEffects, CurveEffects, LevelEffects, SurfaceEffects
from predconf._design.design import Design
from predconf._formula.rlang.levels import level_codes
from predconf._formula.rlang.values import Factor, RandomIntercept
from predconf._formula.syntax.formula import Term
from predconf._model.nested_fits import NestedFits

_CURVE_POINTS = 60
_MOST_CURVES = 100
_MOST_WITH_INTERVALS = 7  # More curves than this cannot each have a colour of their own.
_MOST_LEVELS = 30
_MOST_SURFACE_POINTS = 20_000


def find_group(design: Design, name: str | None) -> list[Term]:
    """Find a confound's terms by the label of one of them, or by the name of a variable."""
    groups = term_groups(design)
    if not groups:
        raise PredconfError("The formula has no confounds to draw.")
    if name is None:
        return groups[0]
    known = {
        variable: group for group in groups for variable in design.variables_of(sum(group, ()))
    }
    known |= {design.formula.label(term): group for group in groups for term in group}
    matches = [label for label in known if label == name] or [
        label for label in known if _unspaced(label) == _unspaced(str(name))
    ]
    if not matches:
        raise PredconfError(f"{name!r} is not a confound. {nearest(str(name), known)}")
    return known[matches[0]]


def _unspaced(label: str) -> str:
    return label.replace(" ", "").replace('"', "'")


def group_label(design: Design, terms: list[Term]) -> str:
    return " + ".join(map(design.formula.label, terms))


def _is_factor(design: Design, terms: list[Term], name: str) -> bool:
    """Say whether a variable enters these terms as levels, or has only two values."""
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
    """Give each row's combination of levels, a row of each combination, and their labels."""
    cells = np.zeros(design.nobs, np.intp)
    coded = []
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


def _evenly_spaced(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _spanning_rows(x: Array, rows: Array) -> Array:
    """Choose rows evenly in x and in rank, so that dense and sparse stretches are both smooth."""
    distinct, first = np.unique(x[rows], return_index=True)
    even = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], _CURVE_POINTS))
    return rows[first[np.union1d(even, _evenly_spaced(len(distinct), _CURVE_POINTS))]]


class _Confound:
    """This evaluates the effect of one confound's terms, for each class where there are several."""

    def __init__(self, fits: NestedFits, terms: list[Term]) -> None:
        self._design = fits.design
        self._terms = terms
        self._effects = [("", Effect(fits, terms))]
        if fits.outcome.rows_per_obs > 1:
            others = list(enumerate(fits.outcome.classes))[1:]
            self._effects = [(str(name), Effect(fits, terms, code)) for code, name in others]

    def _refusal(self, reason: str) -> PredconfError:
        return PredconfError(f"{group_label(self._design, self._terms)} cannot be drawn: {reason}.")

    def effects(self) -> LevelEffects | CurveEffects | SurfaceEffects:
        """Choose the form by how many of the variables are numbers."""
        design = self._design
        sources = sum(self._terms, ())
        names = design.variables_of(sources)
        if not names or not all(design.variables_of((source,)) for source in sources):
            raise self._refusal("it is not a function of the data's columns")
        distinct = {name: design.variables[name].nunique() for name in names}
        if max(distinct.values()) == 1:
            raise self._refusal("it is constant")
        if not all(effect.identified for _, effect in self._effects):
            raise self._refusal("it is aliased with other confounds, so has no effect of its own")
        factors = [name for name in names if _is_factor(design, self._terms, name)]
        numbers = [name for name in names if name not in factors]
        # Few values, as in s(age, by=C(wave)), are better shown as a curve each.
        numbers.sort(key=lambda name: distinct[name] <= _MOST_WITH_INTERVALS)
        while len(numbers) > 1 and distinct[numbers[-1]] <= _MOST_WITH_INTERVALS:
            factors.append(numbers.pop())
        if not numbers:
            return self._levels(factors)
        if len(numbers) == 1:
            return self._curves(numbers[0], factors)
        if len(names) == 2 and len(self._effects) == 1:
            return self._surface(numbers)
        listed = f"{quoted(names[:-1], len(names))} and {quoted(names[-1:])}"
        several = " for each class" if len(self._effects) > 1 else ""
        raise self._refusal(f"it varies with {listed} at once{several}, too many for one plot")

    def _levels(self, factors: list[str]) -> LevelEffects:
        _, first, labels = _cells(self._design, factors)
        shown = np.arange(len(first))
        most = max(_MOST_LEVELS // len(self._effects), 2)
        if len(first) > most:
            order = np.argsort(self._effects[0][1].values[first])
            shown = order[_evenly_spaced(len(first), most)]
        frames = [
            effect.at(first[shown]).set_axis([_joined(name, labels[cell]) for cell in shown])
            for name, effect in self._effects
        ]
        return LevelEffects(pd.concat(frames), len(shown), len(first))

    def _curves(self, name: str, factors: list[str]) -> CurveEffects:
        x = self._design.variables[name].to_numpy(float)
        cells, _, labels = _cells(self._design, factors)
        count = len(labels) * len(self._effects)
        if count > _MOST_CURVES:
            raise self._refusal(f"it has {count:,} curves, and the limit is {_MOST_CURVES}")
        has_intervals = count <= _MOST_WITH_INTERVALS
        curves = []
        for cell, label in enumerate(labels):
            rows = _spanning_rows(x, np.flatnonzero(cells == cell))
            curves += [
                (_joined(outcome, label), effect.at(rows, has_intervals).assign(x=x[rows]))
                for outcome, effect in self._effects
            ]
        return CurveEffects(curves, name, np.sort(x)[_evenly_spaced(len(x), 500)], has_intervals)

    def _surface(self, names: list[str]) -> SurfaceEffects:
        nobs = self._design.nobs
        rows = _evenly_spaced(nobs, _MOST_SURFACE_POINTS)
        x, y = (self._design.variables[name].to_numpy(float)[rows] for name in names)
        return SurfaceEffects(x, y, self._effects[0][1].values[rows], names, len(rows) == nobs)


def _joined(outcome: str, cell: str) -> str:
    return ": ".join(filter(None, [outcome, cell]))


def confound_effects(fits: NestedFits, terms: list[Term]) -> ConfoundEffects:
    """Give the effect of these terms, or refuse terms that no one picture can show."""
    return ConfoundEffects(
        _Confound(fits, terms).effects(),
        group_label(fits.design, terms),
        fits.outcome.words.scale,
        fits.dependence.reported_cov_type if fits.covariance.robust else "",
    )
