"""Each term's role, type and degrees of freedom."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pandas as pd

from predconf._design.design import Design
from predconf._formula.rlang.values import Factor, Numeric, RandomIntercept, Smooth
from predconf._formula.syntax.formula import Term
from predconf._model.evaluation import Evaluation
from predconf._model.setup import Setup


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


def _column_owners(setup: Setup) -> list[Term]:
    """The term of each column of the confound model's space; () is the intercept."""
    matrix, space = setup.confound_matrix, setup.baseline.space
    owners = [(), *matrix.owners] if setup.has_intercept_column(matrix) else matrix.owners
    owners = [term for term in owners for _ in setup.outcome.class_contrasts]
    # Columns are orthonormalised in order, so each belongs to the last raw column that it uses.
    last = len(owners) - 1 - (space.to_raw[::-1] != 0).argmax(axis=0) if owners else []
    return [owners[place] for place in last]


def confound_dfs(setup: Setup) -> dict[Term, float]:
    dfs: dict[Term, float] = dict.fromkeys([(), *setup.design.confound_terms], 0.0)
    levels, columns = np.split(setup.baseline.coefficient_dfs, [setup.baseline.space.levels.size])
    for term, edf in zip(_column_owners(setup), columns, strict=True):
        dfs[term] += edf
    if absorbed := setup.confound_matrix.absorbed:
        dfs[absorbed.term] = levels.sum() - (not absorbed.random)
    return dfs


def term_table(evaluation: Evaluation) -> pd.DataFrame:
    setup, design = evaluation.setup, evaluation.design
    owners = [x for x in setup.prediction_matrix.owners for _ in setup.outcome.class_contrasts]
    counts = Counter(owners[place] for place in np.flatnonzero(evaluation.nested.kept))
    dfs = confound_dfs(setup)
    rows = [(x, "prediction", float(counts[x])) for x in design.prediction_terms]
    rows += [(x, "confound", dfs[x]) for x in design.confound_terms]
    return pd.DataFrame(
        [(role, term_kind(design, term), df) for term, role, df in rows],
        [design.formula.label(row[0]) for row in rows],
        ["role", "type", "df"],
    )
