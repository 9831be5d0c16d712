"""Terms that the confound model might lack, each with the formula that would add it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from predconf._base import Array
from predconf._design.design import Design
from predconf._design.formula import Term, spell
from predconf._design.limits import MAX_BASIS
from predconf._design.splines import ns
from predconf._design.values import (
    Factor,
    RandomIntercept,
    as_factor,
    row_products,
)
from predconf._design.variants import confound_names, is_curve, source_of, with_confounds

_MAX_CODES = 25  # so few whole numbers may be labels
_MAX_WIDTH = 150
_MAX_CELLS = 60_000_000
_MAX_PAIRS = 300


@dataclass(frozen=True)
class Extension:
    subject: str
    formula: str
    columns: Array | None  # None where it is too large to try
    outgrows_basis: bool = False


def rewrite(design: Design, add: str, drop: Sequence[Term] = ()) -> str:
    kept = [source_of(design, term) for term in design.confound_terms if term not in drop]
    return with_confounds(design, [*kept, add])


class Confound:
    """One column of the data, as the confound terms use it."""

    def __init__(self, design: Design, name: str) -> None:
        self.design, self.name, self.values = design, name, design.variables[name]
        self.terms = [x for x in design.confound_terms if name in design.variables_of(x)]
        sources = [x for term in self.terms for x in term if name in design.variables_of((x,))]
        plain = all(x in design.formula.lookups for x in sources)
        # A column that is only cut at a threshold is still a number with a curve to miss.
        as_labels = any(
            isinstance(value := design.values[x], RandomIntercept)
            or (isinstance(value, Factor) and len(value.levels) == self.distinct)
            for x in sources
        )
        self.numeric = self.values.dtype.kind == "f" and not as_labels
        labelled = self.numeric or self.values.dtype.kind != "f" or plain
        self.spelling = spell(name) if labelled else f"C({spell(name)})"
        self.plain_terms = [x for x in self.terms if len(x) == 1 and x[0] in design.formula.lookups]

    @cached_property
    def distinct(self) -> int:
        return int(self.values.nunique())

    def dummies(self) -> Array:
        factor = as_factor(self.values)
        return 1.0 * (factor.codes == np.arange(1, len(factor.levels))[:, None])

    def width(self, df: int) -> int:
        return min(df, self.distinct - 1) if self.numeric else self.distinct - 1

    def basis(self, df: int) -> Array:
        """Centred, so that a product of two holds little of either's own curve."""
        whole = not self.numeric or df >= self.distinct - 1
        columns = self.dummies() if whole else ns(self.values, df).columns
        return columns - columns.mean(axis=1, keepdims=True)


def _confounds(design: Design) -> list[Confound]:
    names = confound_names(design)
    return [confound for name in sorted(names) if (confound := Confound(design, name)).distinct > 1]


def _affordable(width: int, nobs: int, depth: int) -> bool:
    return (
        width <= min(_MAX_WIDTH, nobs / 3)
        and width * nobs * depth * max(depth - 1, 1) <= _MAX_CELLS
    )


def curves(design: Design, depth: int) -> Iterator[Extension]:
    for confound in _confounds(design):
        if not confound.numeric or confound.distinct < 3:
            continue
        name, values = confound.spelling, confound.values
        bases = [x for x in confound.terms if len(x) == 1 and is_curve(design, x[0])]
        own = [x for x in bases if design.variables_of(x) == [confound.name]]
        size = max((len(design.values[x[0]].columns) for x in own), default=0)  # type: ignore[union-attr]
        k = min(2 * (size + 1), MAX_BASIS)
        term = f"s({name}, k={k})" if k > 20 else f"s({name})"
        smooth = rewrite(design, term, confound.plain_terms + own)
        options = dict.fromkeys((4, max(12, k)), smooth)
        if confound.distinct <= _MAX_CODES and np.all(values == np.round(values)):
            options = {df: smooth for df in options if df < confound.distinct / 2}
            options[confound.distinct - 1] = rewrite(
                design, f"C({name})", confound.plain_terms + own
            )
        for place, (df, formula) in enumerate(options.items()):
            df = max(min(df, design.nobs // 4), 2)
            if _affordable(confound.width(df), design.nobs, depth):
                yield Extension(confound.name, formula, confound.basis(df), bool(bases))
            elif place == 0:
                yield Extension(confound.name, formula, None)


def interactions(design: Design, depth: int) -> Iterator[Extension]:
    for number, pair in enumerate(combinations(_confounds(design), 2)):
        first, second = sorted(pair, key=lambda confound: not confound.numeric)
        subject = f"{first.name} by {second.name}"
        options = {1: rewrite(design, f"{first.spelling}:{second.spelling}")}
        if first.numeric and first.distinct > 4:
            options[3] = _curved_interaction(design, first, second)
        for df, formula in options.items():
            if number < _MAX_PAIRS and _affordable(
                first.width(df) * second.width(df), design.nobs, depth
            ):
                yield Extension(subject, formula, row_products(first.basis(df), second.basis(df)))
            elif df == 1:
                yield Extension(subject, formula, None)


def _curved_interaction(design: Design, first: Confound, second: Confound) -> str:
    if second.numeric and second.distinct > 2:
        return rewrite(design, f"te({first.spelling}, {second.spelling})")
    own = [x for x in first.terms if design.variables_of(x) == [first.name]]
    by = second.spelling if not second.numeric else f"C({second.spelling})"
    size = re.search(r"\bk=\d+", " ".join(x[0] for x in own))
    return rewrite(design, f"s({first.spelling}, by={by}{f', {size[0]}' if size else ''})", own)
