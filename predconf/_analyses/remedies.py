"""This module applies a check's remedy to an analysis, which gives another analysis.

A remedy is a change to the formula or to the arguments, such as adding ``groups``.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from predconf._analyses.checks.candidates import GIVEN_GROUPS, argument_values
from predconf._base import Array, PredconfError
from predconf._core.calls import Remedy
from predconf._design.variants import source_of, with_confounds
from predconf._formula.syntax.nodes import spell
from predconf._model.analysis import Analysis
from predconf._model.confound_model import ConfoundModel
from predconf._model.groupings import read_groups, read_time
from predconf._model.imputations import split_imputations
from predconf._model.nested_fits import NestedFits
from predconf._model.options import FitOptions

_Refit = tuple[ConfoundModel, FitOptions]


def with_formula(analysis: Analysis, formula: str) -> Analysis:
    """Fit other confound terms, on the same rows."""
    return analysis.refitted([_extended(fits, formula, {}) for fits in analysis.nested_fits])


def with_columns(analysis: Analysis, columns: Sequence[Mapping[str, Array]]) -> Analysis:
    """Add these columns to the confounds. Each of the analysis's fits has its own values."""
    design = analysis.first.design
    terms = [*map(source_of, design.confound_terms), *map(spell, columns[0])]
    formula = with_confounds(design, terms)
    pairs = zip(analysis.nested_fits, columns, strict=True)
    return analysis.refitted([_extended(fits, formula, added) for fits, added in pairs])


def _extended(fits: NestedFits, formula: str, columns: Mapping[str, Array]) -> _Refit:
    model = fits.as_given
    return model.with_design(model.design.extended(formula, columns)), fits.options


def with_remedy(analysis: Analysis, remedy: Remedy) -> Analysis:
    """Fit again with a remedy's formula, or with its arguments of the model and of `fit`."""
    if "formula" in remedy:
        return with_formula(analysis, remedy["formula"])
    arguments = {name: value for name, value in remedy.items() if name != "refold"}
    call = analysis.call.given(**arguments)
    if "imputations" in remedy or "repeats" in remedy:
        if len(analysis.nested_fits) > 1:
            raise PredconfError("The rows are stacked in more ways than one.")
        split = _by_imputation if "imputations" in remedy else _by_repeat
        each = [Analysis.of(*refit, call) for refit in split(analysis.first, *arguments.values())]
        return each[0] if len(each) == 1 else Analysis.pooled(each, call)
    change = next(function for name, function in _CHANGES.items() if name in remedy)
    return analysis.refitted([change(fits, remedy) for fits in analysis.nested_fits], call)


def _by_imputation(fits: NestedFits, column: Any) -> list[_Refit]:
    design = fits.design
    refits = []
    for model in split_imputations(fits.as_given, argument_values(design, column)):
        rows = np.isin(design.given_rows, model.design.given_rows)
        refits.append((model, fits.options.take(rows)))
    return refits


def _by_repeat(fits: NestedFits, column: Any) -> list[_Refit]:
    model = fits.as_given
    return [(model, fits.options.with_repeats(model, argument_values(fits.design, column)))]


def _with_folds(fits: NestedFits, remedy: Remedy) -> _Refit:
    model = fits.as_given
    return model, fits.options.with_folds(model, argument_values(fits.design, remedy["folds"]))


def _with_weight_type(fits: NestedFits, remedy: Remedy) -> _Refit:
    model = fits.as_given.with_weight_type(remedy["weight_type"])
    return model, fits.options.as_survey(model)


def _with_dependence(fits: NestedFits, remedy: Remedy) -> _Refit:
    """Add the remedy's groups and time. The fit's own stay, unless the new ones contain them."""
    model = fits.as_given
    design = fits.design
    time = read_time(model, argument_values(design, remedy.get("time")))
    if (named := remedy.get("groups", [])) is None:
        return model, fits.options.with_dependence(None, time)
    groups = [
        (argument if isinstance(argument, str) else None, grouping)
        for argument in (named if isinstance(named, list) else [named])
        if argument not in (GIVEN_GROUPS, *fits.options.group_names)
        for grouping in read_groups(model, argument_values(design, argument))
    ]
    return model, fits.options.with_dependence(groups, time)


def _with_cov_type(fits: NestedFits, remedy: Remedy) -> _Refit:
    return fits.as_given, fits.options.with_cov_type(remedy["cov_type"])


_CHANGES: dict[str, Callable[[NestedFits, Remedy], _Refit]] = {
    "folds": _with_folds,
    "weight_type": _with_weight_type,
    "groups": _with_dependence,
    "time": _with_dependence,
    "cov_type": _with_cov_type,
}
