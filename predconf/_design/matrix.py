"""This module builds a model matrix from evaluated terms."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from scipy.linalg import block_diag

from predconf._base import Array
from predconf._core.limits import check_size
from predconf._formula.rlang.values import (
    Factor,
    Numeric,
    RandomIntercept,
    Smooth,
    Value,
    row_products,
)
from predconf._formula.syntax.formula import ParsedFormula, Term
from predconf._formula.terms.expression import Expression

# Beside a fixed factor, a random intercept with more levels than this is the one absorbed.
_DENSE_RANDOM_LEVELS = 50
_SAMPLE_ROWS = 1_000


@dataclass(frozen=True)
class Absorbed:
    """This factor is kept as codes, as fixed effects are, so it needs no dummy columns."""

    term: Term
    factor: Factor
    random: bool


@dataclass(frozen=True)
class Matrix:
    """This is a model matrix with its penalties. The intercept is implied, and has no column."""

    columns: Array  # (p, n)
    names: list[str]
    owners: list[Term]  # the term of each column
    penalties: Array  # (smoothing parameters, p)
    absorbed: Absorbed | None
    intercepts: tuple[int, ...] = ()  # the rows of `penalties` that belong to random intercepts


def check_bases(expressions: Iterable[Expression], used: Array) -> None:
    """Refuse spline bases that are too large together. A sample shows it before any is made."""
    rows = np.flatnonzero(used)
    width = 0
    if len(rows) > 10 * _SAMPLE_ROWS:
        for expression in expressions:
            width += expression.basis_width(rows[:: len(rows) // _SAMPLE_ROWS])
            check_size(width, len(rows), expression.label)


def build_matrix(
    formula: ParsedFormula,
    values: Mapping[str, Value],
    terms: Sequence[Term],
    nobs: int,
    beside: Sequence[Term] = (),
    absorb: bool = True,
) -> Matrix:
    """Code `terms` for a model that also holds the terms `beside`."""
    absorbed = choose_absorbed(values, terms) if absorb else None
    present = {frozenset(term) for term in (*terms, *beside, ())}
    coded = {}
    width = 0
    for term in terms:
        if not absorbed or term != absorbed.term:
            coded[term] = [
                (values[source], _is_reduced(source, term, formula, present)) for source in term
            ]
            width += math.prod(_width(*part) for part in coded[term])
            check_size(width, nobs, formula.label(term))
    penalties: list[Array] = []
    names: list[str] = []
    blocks = []
    owners = []
    intercepts = []
    for term, parts in coded.items():
        block, labels = _columns(formula.label(term[:1]), *parts[0])
        for expression, part in zip(term[1:], parts[1:], strict=True):
            more, more_labels = _columns(formula.label((expression,)), *part)
            block = row_products(block, more)
            labels = [f"{left}:{right}" for right in more_labels for left in labels]
        blocks.append(block)
        if isinstance(parts[0][0], RandomIntercept):
            intercepts.append(sum(map(len, penalties)))
        penalties.append(_penalties(parts[0][0], len(block)))
        names += labels
        owners += [term] * len(block)
    if not blocks:
        return Matrix(np.zeros((0, nobs)), [], [], np.zeros((0, 0)), absorbed)
    columns = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    smoothed = any(len(penalty) for penalty in penalties)
    stacked = block_diag(*penalties) if smoothed else np.zeros((0, len(names)))
    return Matrix(columns, names, owners, stacked, absorbed, tuple(intercepts))


def _is_reduced(
    source: str, term: Term, formula: ParsedFormula, present: set[frozenset[str]]
) -> bool:
    """Say whether a factor loses a column: as in R, if an earlier term holds the rest of its
    term.
    """
    if (rest := frozenset(term) - {source}) in present:
        return True
    earlier = map(frozenset, takewhile(lambda other: other != term, formula.terms))
    return any(rest <= other and other in present for other in earlier)


def choose_absorbed(values: Mapping[str, Value], terms: Sequence[Term]) -> Absorbed | None:
    """Choose the factor or large random intercept with the most levels, if there is one."""
    candidates = []
    for term in terms:
        value = values[term[0]]
        if isinstance(value, RandomIntercept) and len(value.factor.levels) > _DENSE_RANDOM_LEVELS:
            candidates.append(Absorbed(term, value.factor, True))
        elif len(term) == 1 and isinstance(value, Factor) and value.contrast is None:
            candidates.append(Absorbed(term, value, False))
    return max(candidates, key=lambda option: len(option.factor.levels), default=None)


def _width(value: Value, reduced: bool) -> int:
    """Count a value's columns. A `reduced` factor has none for its reference level."""
    if isinstance(value, RandomIntercept):
        return len(value.factor.levels)
    if isinstance(value, Factor):
        return len(value.levels) - reduced
    assert isinstance(value, Numeric | Smooth)
    return value.width


def _columns(label: str, value: Value, reduced: bool) -> tuple[Array, list[str]]:
    """Return a value's columns and their names."""
    if isinstance(value, RandomIntercept):
        value = value.factor
        reduced = False
    if isinstance(value, Factor):
        coding, suffixes = value.coding(reduced)
        return coding[:, value.codes], [label + suffix for suffix in suffixes]
    assert isinstance(value, Numeric | Smooth)
    if len(columns := value.columns) == 1:
        return columns, [label]
    return columns, [f"{label}[{place}]" for place in range(len(columns))]


def _penalties(value: Value, width: int) -> Array:
    """Return the diagonal of each of a value's penalties. Unpenalised terms have none."""
    if isinstance(value, Smooth):
        return value.penalties
    return np.ones((1, width)) if isinstance(value, RandomIntercept) else np.zeros((0, width))
