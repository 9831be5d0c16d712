"""This module gives the checks cheap views of each confound: its bins, levels and splines."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
import pandas as pd

from predconf._base import Array
from predconf._design.design import Design
from predconf._design.learned_columns import is_learned
from predconf._design.variants import confound_names
from predconf._fit.grouping import Grouping
from predconf._fit.space import row_chunks
from predconf._formula.rlang.values import Factor, RandomIntercept, as_factor
from predconf._formula.syntax.nodes import spell
from predconf._formula.terms.splines import ns

MAX_CODES = 150  # a numeric column with at most this many distinct values may code categories
BINS = 48
_SAMPLE = 4_096
_MOST_KEPT = 20_000  # entries of the largest spline basis that is cached
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which spreads keys evenly
_STEPS = 4_096  # of the table from which a row's bin is looked up


class Confound:
    """This is one column of the data, as the confound terms use it.

    `sampled` are the rows that stand for all in its quantiles, as sorting all would be slow.
    `spelling` is how a formula writes it, and `plain_terms` are the terms that are just its name.
    """

    def __init__(self, design: Design, name: str, sampled: Array | slice = slice(None)) -> None:
        self._sampled = sampled
        self._bases: dict[int, Array] = {}
        self.design = design
        self.name = name
        self.values = design.variables[name]
        self.terms = [term for term in design.confound_terms if name in design.variables_of(term)]
        sources = [
            source
            for term in self.terms
            for source in term
            if name in design.variables_of((source,))
        ]
        plain = all(source in design.formula.lookups for source in sources)
        # A column that is only cut at a threshold is still a number with a curve to miss.
        as_labels = self.values.dtype.kind == "f" and any(
            isinstance(value := design.values[source], RandomIntercept)
            or (isinstance(value, Factor) and len(value.levels) == self.values.nunique())
            for source in sources
        )
        self.numeric = self.values.dtype.kind == "f" and not as_labels
        labelled = self.numeric or self.values.dtype.kind != "f" or plain
        self.spelling = spell(name) if labelled else f"C({spell(name)})"
        self.plain_terms = [
            term for term in self.terms if len(term) == 1 and term[0] in design.formula.lookups
        ]

    @cached_property
    def sample(self) -> Array:
        """These are the values of the sampled rows, sorted."""
        return np.sort(self.values.to_numpy(float)[self._sampled])

    @cached_property
    def distinct(self) -> int:
        """This counts the distinct values. It is exact up to several hundred, which is enough."""
        if self.numeric and (count := np.count_nonzero(np.diff(self.sample)) + 1) > 2 * MAX_CODES:
            return int(count)
        return self.levels.size

    @cached_property
    def levels(self) -> Grouping:
        values = self.values
        if isinstance(values.dtype, pd.CategoricalDtype):
            factor = Factor(
                values.cat.codes.to_numpy(np.intp), list(values.cat.categories)
            ).compact()
        else:
            factor = as_factor(values)
        return Grouping(factor.codes, len(factor.levels))

    @property
    def is_whole(self) -> bool:
        """This says whether it is a number whose sampled values are all integers."""
        return self.numeric and bool(np.all(self.sample == np.round(self.sample)))

    @property
    def may_be_codes(self) -> bool:
        """This says whether its values repeat as labels would, in whatever units they are."""
        nobs = self.design.nobs
        return self.numeric and self.distinct <= min(MAX_CODES, max(nobs / 4, min(nobs / 2, 25)))

    @cached_property
    def bins(self) -> Grouping:
        """These are ordered bins of about equal size, or the levels where there are few."""
        if not self.numeric or self.distinct <= BINS or self.may_be_codes:
            return self.levels
        edges = np.unique(self.sample[np.arange(1, BINS) * len(self.sample) // BINS])
        if len(edges) < 2:
            return Grouping.of(np.sign(self.values.to_numpy() - edges[0]))
        scale = _STEPS / (edges[-1] - edges[0])
        table = np.searchsorted(edges, edges[0] + (np.arange(_STEPS + 2) - 0.5) / scale)
        values = self.values.to_numpy()
        codes = np.empty(len(values), np.uint8)  # Fresh memory costs more than the arithmetic.
        for rows in row_chunks(len(values), 4):
            # The odd offset keeps round numbers off the steps, where rounding would place them.
            steps = ((values[rows] - edges[0]) * scale + 1.0001234).clip(0, _STEPS + 1)
            codes[rows] = table.take(steps.astype(np.intp))
        return Grouping(codes, len(edges) + 1)

    @cached_property
    def bin_ranks(self) -> Array:
        """This is the share of the rows that lie below the middle of each bin."""
        counts = self.bins.counts
        return (np.cumsum(counts) - counts / 2) / counts.sum()

    def dummies(self) -> Array:
        return 1.0 * (self.levels.codes == np.arange(1, self.levels.size)[:, None])

    def width(self, df: int) -> int:
        """Count the columns of `basis` with these degrees of freedom."""
        return min(df, self.distinct - 1) if self.numeric else self.distinct - 1

    def basis(self, df: int) -> Array:
        """Return a centred spline basis, so that a product of two holds little of either's own
        curve.
        """
        if df in self._bases:
            return self._bases[df]
        if not self.numeric or df >= self.distinct - 1:
            columns = self.dummies()
        elif df == 1:
            columns = self.values.to_numpy()[None]
        else:
            # Knots among the distinct values, as tied ones would put several knots in one place.
            values = self.values.to_numpy()
            count = len(self.sample)
            places = np.arange(1, df) / df * (count - 1)
            knots = np.unique(np.interp(places, np.arange(count), self.sample))
            knots = knots[(knots > values.min()) & (knots < values.max())]
            columns = ns(values, knots=knots).columns if len(knots) else values[None]
        columns = columns - columns.mean(axis=1, keepdims=True)
        if columns.size <= _MOST_KEPT:  # each pair asks for them again
            columns.flags.writeable = False
            self._bases[df] = columns
        return columns


def sampled_rows(design: Design, count: int) -> Array | slice:
    """Pick about so many rows by a hash of their values, so that their order does not matter.

    The prediction is hashed, so the confounds' units do not matter either. If it has few values,
    the rows of one would stand for all, so the other numbers are added in turn.
    """
    if design.nobs <= count:
        return slice(None)
    keys = np.zeros(design.nobs)
    for values in (*design.raw_prediction.values(), *design.variables.values()):
        if values.dtype.kind == "f":
            keys = keys * math.e + values.to_numpy()
            hashes = keys.view(np.uint64) * _GOLDEN
            rows = np.flatnonzero(hashes < 2**64 * count // design.nobs)
            if len(np.unique(hashes[rows])) > max(count / 4, len(rows) / 2):
                return rows
    return np.sort(np.random.default_rng(0).choice(design.nobs, count, replace=False))


def confounds_of(design: Design) -> list[Confound]:
    """Return the user's confounds that vary, in the order of the formula."""
    names = [name for name in confound_names(design) if not is_learned(name)]
    sampled = sampled_rows(design, _SAMPLE)
    every = (Confound(design, name, sampled) for name in names)
    return [confound for confound in every if confound.distinct > 1]
