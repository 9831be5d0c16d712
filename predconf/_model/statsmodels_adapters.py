"""These adapters teach a statsmodels model about predconf's formula and penalty.

Importing this module loads statsmodels. A "handed-over" model is one that `to_statsmodels` returns,
and its pickles name this module's classes.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.data import PandasData

from predconf._base import Array
from predconf._model.confound_model import ConfoundModel
from predconf._model.model_matrix import all_columns


@dataclass(frozen=True)
class TransformedPenalty:
    """This is a statsmodels penalty, applied to ``matrix @ params`` in place of the parameters."""

    penalty: Any
    matrix: Array

    def func(self, params: Array, alpha: Any = None) -> Any:
        return self.penalty.func(self.matrix @ params, alpha)

    def deriv(self, params: Array, alpha: Any = None) -> Any:
        return self.matrix.T @ self.penalty.deriv(self.matrix @ params, alpha)

    def deriv2(self, params: Array, alpha: Any = None) -> Any:
        return self.matrix.T @ self.penalty.deriv2(self.matrix @ params, alpha) @ self.matrix

    def penalty_matrix(self, alpha: Any = None) -> Any:
        return self.matrix.T @ self.penalty.penalty_matrix(alpha) @ self.matrix


@dataclass
class FormulaColumns:
    """This makes the handed-over columns for new rows, with the knots and levels of the fit."""

    confound_model: ConfoundModel
    intercept: bool
    places: Array  # where each of these columns stands in `all_columns`
    names: list[str]

    def evaluate(self, data: Any) -> tuple[pd.DataFrame, Array | None]:
        """Give the columns and the offset. A row with a missing value gets NaN."""
        new = self.confound_model.design.on_new_rows(data)
        absorb = self.confound_model.outcome.levels is None
        values = np.full((new.table.nrows, len(self.places)), np.nan)
        values[new.used] = all_columns(new, absorb, self.intercept)[self.places].T
        offset = None
        if new.offset is not None:
            offset = np.zeros(len(values))
            offset[new.used] = new.offset
        return pd.DataFrame(values, new.table.index, self.names), offset

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"confound_model": self.confound_model.to_record()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        model = ConfoundModel.from_record(state["confound_model"])
        vars(self).update(state, confound_model=model)


@dataclass(eq=False, repr=False)
class OnOriginalColumns:
    """This stands in for a method such as `predict`, so that it takes the data's own columns.

    Arrays, and frames of the handed-over columns, go to statsmodels as they are.
    """

    results: Any
    method: str
    columns: FormulaColumns

    def __call__(self, *args: Any, **options: Any) -> Any:
        """Call statsmodels' method, whose ``exog`` may be a table of the formula's variables."""
        method = getattr(type(self.results), self.method)
        data = args[0] if args and "exog" not in options else options.get("exog")
        as_given = not options.get("transform", True) or "exog_smooth" in options or len(args) > 1
        is_table = isinstance(data, Mapping) or hasattr(data, "columns")
        if as_given or not is_table or self._is_model_matrix(data):
            return method(self.results, *args, **options)
        exog, offset = self.columns.evaluate(data)
        if offset is not None:
            options.setdefault("offset", offset)
        others = args if "exog" in options else ()
        return method(self.results, *others, **(options | {"exog": exog, "transform": False}))

    def _is_model_matrix(self, data: Any) -> bool:
        return list(getattr(data, "columns", ())) == self.columns.names


class DataWithTerms(PandasData):
    """This is a model's data with the terms of its columns, which `anova_lm` asks patsy for.

    patsy's description cannot be pickled, so it is made anew whenever it is read.
    """

    column_terms: list[str]
    #: These are the variables of each term. They tell which terms an interaction contains.
    term_variables: dict[str, tuple[str, ...]]

    @property
    def model_spec(self) -> Any:
        import patsy

        class LabelledTerm(patsy.Term):
            """This patsy term goes by the label that it has in the formula."""

            label = ""

            def name(self) -> str:
                return self.label

        widths = {label: len(list(same)) for label, same in groupby(self.column_terms)}
        variables = {label: set(self.term_variables.get(label, ())) for label in widths}
        # Each term's columns are one numerical factor, which the terms that contain it also list.
        factors = {label: patsy.LookupFactor(label) for label in widths if variables[label]}
        codings = {}
        for label, width in widths.items():
            term = LabelledTerm(
                [
                    factor
                    for other, factor in factors.items()
                    if variables[other] <= variables[label]
                ]
            )
            term.label = label
            term_factors = [factors[label]] if label in factors else []
            codings[term] = [patsy.SubtermInfo(term_factors, {}, width)]
        infos = {
            factor: patsy.FactorInfo(factor, "numerical", {}, num_columns=widths[label])
            for label, factor in factors.items()
        }
        return patsy.DesignInfo(self.xnames, infos, OrderedDict(codings))

    design_info = model_spec  # This is its name before statsmodels 0.15.
