"""This module builds the terms that the confound model might lack."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from predconf._analyses.checks.confounds import Confound
from predconf._base import Array
from predconf._core.limits import MAX_BASIS
from predconf._design.design import Design
from predconf._design.variants import is_curve, source_of, with_confounds
from predconf._formula.rlang.values import Numeric, Smooth, row_products
from predconf._formula.syntax.formula import Term
from predconf._formula.terms.smooths import DEFAULT_K
from predconf._inference.checks import Checks

_MAX_WIDTH = 150
_MAX_CELLS = 60_000_000


@dataclass(frozen=True)
class Extension:
    """This is a block of columns that the confound model might lack, and the formula with it.

    `subject` names the confound or the pair, and `width` counts the columns.
    """

    subject: str
    #: This and `columns` are functions, so that each is built only if it is needed.
    formula: Callable[[], str]
    columns: Callable[[], Array]
    width: int
    #: Whether the confound has a curve already, which this makes more flexible.
    enlarges_basis: bool = False
    #: Whether it makes a factor of a number that a spline could describe too.
    factor_for_spline: bool = False

    def is_affordable(self, nobs: int, rows_per_obs: int) -> bool:
        """Say whether there are rows enough to fit these columns, and memory to hold them."""
        cells = self.width * nobs * rows_per_obs * max(rows_per_obs - 1, 1)
        return self.width <= min(_MAX_WIDTH, nobs / 3) and cells <= _MAX_CELLS


def rewrite(design: Design, add: str, drop: Sequence[Term] = ()) -> str:
    """Return the design's formula with one confound term added, and some dropped."""
    kept = [source_of(term) for term in design.confound_terms if term not in drop]
    return with_confounds(design, [*kept, add])


def curves(confound: Confound) -> list[Extension]:
    """Return the ways to give a confound a curve, from the simplest to the most flexible."""
    design = confound.design
    name = confound.spelling
    if not confound.numeric or confound.distinct < 3:
        return []
    bases = [term for term in confound.terms if len(term) == 1 and is_curve(design, term[0])]
    curves = [term for term in bases if design.variables_of(term) == [confound.name]]
    values = [design.values[term[0]] for term in curves]
    size = max((value.width for value in values if isinstance(value, Numeric | Smooth)), default=0)
    k = 2 * (size + 1)
    if k > min(MAX_BASIS, max(design.nobs / 3, 2 * DEFAULT_K)):  # no larger basis could be advised
        return []
    options = dict.fromkeys((4, max(12, k)), f"s({name}, k={k})" if k > 20 else f"s({name})")
    if confound.may_be_codes:
        options = {df: term for df, term in options.items() if df < confound.distinct / 2}
        options[confound.distinct - 1] = f"C({name})"
    return [
        Extension(
            confound.name,
            partial(rewrite, design, term, confound.plain_terms + curves),
            partial(confound.basis, df := max(min(wanted, design.nobs // 4), 2)),
            confound.width(df),
            bool(bases),
            term.startswith("C(") and len(options) > 1,
        )
        for wanted, term in options.items()
    ]


def step(confound: Confound, checks: Checks) -> Extension:
    """Return a step function of a confound, cut to fit outcome and prediction residuals best."""
    both = (checks.outcome * np.sign(checks.z) + checks.prediction) * checks.roots
    residuals = both[:: checks.rows_per_obs]
    values = confound.values.to_numpy()
    order = np.argsort(values)
    ordered = values[order]
    sums = np.abs(np.cumsum(residuals[order]))[:-1]
    place = int(np.argmax(sums * (np.diff(ordered) > 0)))
    low, high = ordered[place : place + 2]
    # The shortest number that lies between the two rows.
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 18))
    cut = next((number for number in rounded if low <= number < high), low)
    term = f"I({confound.spelling} > {repr(float(cut)).removesuffix('.0')})"
    formula = partial(rewrite, confound.design, term)
    return Extension(confound.name, formula, lambda: 1.0 * (values > cut)[None], 1)


def _product(confounds: Sequence[Confound], df: int) -> Array:
    return reduce(row_products, (confound.basis(df) for confound in confounds))


def interactions(pair: Sequence[Confound]) -> list[Extension]:
    """Return the product of two confounds, and then a curved interaction of them."""
    first, second = sorted(pair, key=lambda confound: not confound.numeric)
    options = {1: partial(rewrite, first.design, f"{first.spelling}:{second.spelling}")}
    if first.numeric and first.distinct > 4:
        options[3] = partial(_curved_interaction, first.design, first, second)
    return [
        Extension(
            f"{first.name} by {second.name}",
            formula,
            partial(_product, (first, second), df),
            first.width(df) * second.width(df),
        )
        for df, formula in options.items()
    ]


def all_pairs(confounds: Sequence[Confound]) -> Extension:
    """Return the product of every two confounds, which must have one column each."""
    term = f"({' + '.join(confound.spelling for confound in confounds)})^2"
    first, second = np.triu_indices(len(confounds), 1)

    def columns() -> Array:
        lines = np.vstack([confound.basis(1) for confound in confounds])
        return lines[first] * lines[second]

    plain = [term for confound in confounds for term in confound.plain_terms]
    formula = partial(rewrite, confounds[0].design, term, plain)
    return Extension("many pairs of confounds", formula, columns, len(first))


def _curved_interaction(design: Design, first: Confound, second: Confound) -> str:
    if second.numeric and second.distinct > 2:
        return rewrite(design, f"te({first.spelling}, {second.spelling})")
    terms_of_first = [term for term in first.terms if design.variables_of(term) == [first.name]]
    by = second.spelling if not second.numeric else f"C({second.spelling})"
    given = re.search(r"\bk=(\d+)", " ".join(term[0] for term in terms_of_first))
    wanted = int(given[1]) if given else DEFAULT_K
    # Each level gets a curve of its own, and all of them must leave room in the rows.
    k = max(min(wanted, design.nobs // (3 * second.distinct)), 4)
    size = "" if k == DEFAULT_K else f", k={k}"
    return rewrite(design, f"s({first.spelling}, by={by}{size})", terms_of_first)
