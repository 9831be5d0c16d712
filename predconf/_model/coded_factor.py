"""This module keeps a large factor as codes where the outcome absorbs one, such as strata."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from predconf._core.limits import check_size
from predconf._design.design import Design
from predconf._design.matrix import Matrix, choose_absorbed
from predconf._fit.coded import coded_space
from predconf._fit.grouping import Grouping
from predconf._fit.space import DesignBasis
from predconf._formula.syntax.formula import Term

# Integer codes are faster than dummies once the factor has this many more levels than twice the
# outcome's nuisance intercepts (such as strata), which then take dummy columns instead.
_FEWEST_LEVELS = 24


def coded_model(
    design: Design, terms: Sequence[Term], levels: Grouping
) -> tuple[Matrix, DesignBasis] | None:
    """Return the terms' matrix (with no rows) and basis, or None where dummies are as quick."""
    absorbed = choose_absorbed(design.values, terms)
    if absorbed is None or len(absorbed.factor.levels) < _FEWEST_LEVELS + 2 * levels.size:
        return None
    dense = design.matrix(terms)
    factor = absorbed.factor
    earlier = terms[: terms.index(absorbed.term)]
    place = sum(owner in earlier for owner in dense.owners)
    matrix = _with_dummies(dense, design.formula.label(absorbed.term), place)
    check_size(len(matrix.names), design.nobs, design.formula.label(absorbed.term))
    codes = factor.codes
    count = len(matrix.names) - len(dense.names)
    if not absorbed.random:  # the reference level goes last
        codes = np.insert(np.arange(count), factor.reference, count)[codes]
    penalties = np.pad(matrix.penalties, ((0, 0), (levels.size, 0)))
    space = coded_space(dense.columns, levels, Grouping(codes, count + 1), place, penalties)
    return None if space is None else (matrix, replace(space, intercepts=matrix.intercepts))


def _with_dummies(dense: Matrix, label: str, place: int) -> Matrix:
    """Describe the matrix as if the absorbed factor had dummy columns, starting at `place`."""
    assert dense.absorbed
    term = dense.absorbed.term
    factor = dense.absorbed.factor
    random = dense.absorbed.random
    suffixes = [f"[{level}]" for level in factor.levels] if random else factor.treatment_suffixes()
    names = [*dense.names[:place], *(label + suffix for suffix in suffixes), *dense.names[place:]]
    owners = [*dense.owners[:place], *[term] * len(suffixes), *dense.owners[place:]]
    penalties = np.insert(dense.penalties, [place] * len(suffixes), 0, axis=1)
    intercepts = dense.intercepts
    if random:
        row = int(dense.penalties[:, :place].any(axis=1).sum())
        penalties = np.insert(penalties, row, [owner == term for owner in owners], axis=0)
        intercepts = tuple(sorted([row, *(old + (old >= row) for old in intercepts)]))
    return Matrix(np.zeros((len(names), 0)), names, owners, penalties, None, intercepts)
