"""Rows that are not independent: neighbours, or those that share a value of some other column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from predconf._analyses.checks.confounds import Confound
from predconf._analyses.checks.extensions import rewrite
from predconf._base import Array, PredconfError
from predconf._core.findings import Code, Verdict, found
from predconf._design.design import Design
from predconf._fit.grouping import Grouping
from predconf._formula.syntax.nodes import spell
from predconf._inference.checks import CLEAR, SUSPECT, Checks
from predconf._model.evaluation import Evaluation

_LEAST_INFLATION = 1.08
_FEWEST_LEVELS = 5
_FEWEST_GROUPS = 20  # with fewer, a factor in the formula serves better than clustered errors
_MOST_LOOKED_AT, _MOST_TESTED = 300, 30
_SAMPLE = 200


class _Column(NamedTuple):
    groups: Grouping
    numbers: Array | None  # of the groups, where their labels are numbers


def _grouping(values: Any, design: Design) -> _Column | None:
    """None for fractions, and for labels that group too few rows or too many."""
    values = pd.Series(values, copy=False)
    sample = values.iloc[:: -(-len(values) // _SAMPLE)]
    numbers = pd.to_numeric(sample.astype(object), errors="coerce").astype(float)
    if np.any(numbers % 1 > 0):
        return None
    codes, levels = pd.factorize(values if design.nobs == len(values) else values[design.used])
    if len(levels) < _FEWEST_LEVELS or len(levels) > 0.9 * design.nobs or codes.min() < 0:
        return None
    # A column of text from a file may hold numbers too.
    labels = (
        pd.to_numeric(np.asarray(levels, object), errors="coerce")
        if numbers.notna().all()
        else [np.nan]
    )
    return _Column(
        Grouping(codes, len(levels)),
        np.array(labels, float) if np.isfinite(np.array(labels, float)).all() else None,
    )


def _candidates(
    design: Design, confounds: Sequence[Confound]
) -> Iterator[tuple[str, Any, _Column]]:
    """Each with its name, and the value of `groups` that stands for it."""
    table, index = design.table, design.table.index
    if (
        index is not None
        and (index.nlevels > 1 or not index.is_unique)
        and table.source_rows is None
    ):
        for level, name in enumerate(index.names):
            if column := _grouping(index.get_level_values(level), design):
                argument = Code(f"data.index.get_level_values({level})")
                yield f"index{f' {name}' if name else ''}", argument, column
    # An identifier that entered the formula as a straight line adjusts for nothing.
    codes = {x.name for x in confounds if x.is_whole and x.plain_terms and not x.may_be_codes}
    names = [name for name in table.names if name not in design.variables or name in codes]
    for name in names[:_MOST_LOOKED_AT]:
        with suppress(PredconfError, TypeError):  # a repeated name, or cells that are lists
            if column := _grouping(table.column(name), design):
                yield name, name, column


def _remedy(evaluation: Evaluation, argument: Any, groups: Grouping) -> dict[str, Any]:
    design = evaluation.design
    if isinstance(argument, str) and (groups.size < _FEWEST_GROUPS or argument in design.variables):
        straight = [x for x in design.confound_terms if design.variables_of(x) == [argument]]
        return {"formula": rewrite(design, f"C({spell(argument)})", straight)}
    return {"groups": argument} if groups.size >= _FEWEST_GROUPS else {}


def dependence(evaluation: Evaluation, checks: Checks, confounds: Sequence[Confound]) -> Verdict:
    if evaluation.options.groups is not None or evaluation.outcome.matched_sets:
        return Verdict()
    candidates = zip(_candidates(evaluation.design, confounds), range(_MOST_TESTED), strict=False)
    tested = [(*checks.dependence_within(*x[2]), *x) for x, _ in candidates]
    # Both residuals must be alike, so chance seldom reaches this level.
    level = SUSPECT / 2 / np.sqrt(max(len(tested), 1))
    alike = [x for x in tested if x[0] < level and x[1] > _LEAST_INFLATION]
    if alike:
        pvalue, inflation, name, argument, column = max(alike, key=lambda x: x[1])
        remedy = _remedy(evaluation, argument, column.groups)
        return Verdict(
            pvalue, True, found("grouped_by", name=name, inflation=inflation, remedy=remedy)
        )
    pvalue, inflation = checks.serial_dependence()
    # The copies that frequency weights make stand side by side, and are meant as independent.
    if (
        evaluation.design.table.source_rows is not None
        or evaluation.setup.weight_type == "frequency"
    ):
        return Verdict()
    if pvalue > CLEAR or inflation < _LEAST_INFLATION:
        return Verdict(pvalue)
    return Verdict(pvalue, True, found("serial_dependence"))
