"""This module tabulates each term's role, type and degrees of freedom."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pandas as pd

from predconf._design.design import Design
from predconf._formula.rlang.values import Factor, Numeric, RandomIntercept, Smooth
from predconf._formula.syntax.formula import Term
from predconf._model.confound_model import ConfoundModel
from predconf._model.nested_fits import NestedFits


def term_kind(design: Design, term: Term) -> str:
    value = design.values[term[0]]
    if len(term) > 1:
        return "interaction"
    if isinstance(value, Factor):
        return "factor"
    if isinstance(value, Smooth):
        return "smooth"
    if isinstance(value, RandomIntercept):
        return "random intercept"
    return "basis" if isinstance(value, Numeric) and len(value.columns) > 1 else "linear"


def _column_owners(confound_model: ConfoundModel) -> list[Term]:
    """Return the term of each column of the confound model's basis, with () for the intercept."""
    matrix = confound_model.confound_matrix
    space = confound_model.baseline.space
    owners = [(), *matrix.owners] if confound_model.has_intercept_column(matrix) else matrix.owners
    owners = [term for term in owners for _ in confound_model.outcome.class_contrasts]
    # Columns are orthonormalised in order, so each belongs to the last raw column that it uses.
    last = len(owners) - 1 - (space.to_raw[::-1] != 0).argmax(axis=0) if owners else []
    return [owners[place] for place in last]


def confound_dfs(confound_model: ConfoundModel) -> dict[Term, float]:
    """Return the effective degrees of freedom of each confound term."""
    dfs: dict[Term, float] = dict.fromkeys([(), *confound_model.design.confound_terms], 0.0)
    levels, columns = np.split(
        confound_model.baseline.coefficient_dfs, [confound_model.baseline.space.levels.size]
    )
    for term, edf in zip(_column_owners(confound_model), columns, strict=True):
        dfs[term] += edf
    if absorbed := confound_model.confound_matrix.absorbed:
        dfs[absorbed.term] = levels.sum() - (not absorbed.random)
    return dfs


def term_table(fits: NestedFits) -> pd.DataFrame:
    confound_model = fits.confound_model
    design = fits.design
    owners = [
        term
        for term in confound_model.prediction_matrix.owners
        for _ in confound_model.outcome.class_contrasts
    ]
    counts = Counter(owners[place] for place in np.flatnonzero(fits.nested.kept))
    dfs = confound_dfs(confound_model)
    rows = [(term, "prediction", float(counts[term])) for term in design.prediction_terms]
    rows += [(term, "confound", dfs[term]) for term in design.confound_terms]
    return pd.DataFrame(
        [(role, term_kind(design, term), df) for term, role, df in rows],
        [design.formula.label(row[0]) for row in rows],
        ["role", "type", "df"],
    )
