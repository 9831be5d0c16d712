"""Each term's role, type and degrees of freedom."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pandas as pd

from predconf._design.formula import Term
from predconf._diagnostics.remarks import term_kind
from predconf._model.evaluation import Evaluation
from predconf._model.problem import Problem


def column_owners(problem: Problem) -> list[Term]:
    """The term of each coefficient of the confound model; () is the intercept."""
    matrix, space = problem.confound_matrix, problem.baseline.space
    owners = [()] * (problem.multinomial or space.random) + matrix.owners
    owners = [term for term in owners for _ in range(max(problem.depth - 1, 1))]
    # Columns are orthonormalised in order, so each belongs to the last raw column that it uses.
    last = len(owners) - 1 - (space.to_raw[::-1] != 0).argmax(axis=0) if owners else []
    absorbed = matrix.absorbed.term if matrix.absorbed else ()
    return [absorbed] * space.levels.size + [owners[place] for place in last]


def confound_dfs(problem: Problem) -> dict[Term, float]:
    dfs: dict[Term, float] = dict.fromkeys([(), *problem.design.confound_terms], 0.0)
    for term, edf in zip(column_owners(problem), problem.baseline.solver.edf, strict=True):
        dfs[term] += edf
    if (absorbed := problem.confound_matrix.absorbed) and not absorbed.random:
        dfs[absorbed.term] -= 1
    return dfs


def term_table(evaluation: Evaluation) -> pd.DataFrame:
    problem = evaluation.problem
    design = problem.design
    owners = np.repeat(np.arange(len(problem.prediction_matrix.owners)), max(problem.depth - 1, 1))
    kept = owners[evaluation.nested.residuals.kept[0]]
    counts = Counter(problem.prediction_matrix.owners[place] for place in kept)
    dfs = confound_dfs(problem)
    rows = [(x, "prediction", float(counts[x])) for x in design.prediction_terms]
    rows += [(x, "confound", dfs[x]) for x in design.confound_terms]
    return pd.DataFrame(
        [(role, term_kind(design, term), df) for term, role, df in rows],
        [design.formula.label(row[0]) for row in rows],
        ["role", "type", "df"],
    )
