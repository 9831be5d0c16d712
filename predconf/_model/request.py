"""This module reads and checks the arguments of a call, once for every entry point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np

from predconf._base import Array, PredconfError, check_choice
from predconf._core.arguments import WeightType
from predconf._core.calls import OF_FIT, Call
from predconf._core.findings import Code
from predconf._core.parallel import progress
from predconf._design.design import Design
from predconf._design.table import Table
from predconf._formula.rlang.cleaning import as_numbers
from predconf._model.analysis import Analysis
from predconf._model.confound_model import ConfoundModel
from predconf._model.imputations import split_imputations
from predconf._model.options import FitOptions
from predconf._model.placeholder import PRED, block_formula, with_pred
from predconf._model.training import with_training
from predconf._outcomes.base import Family
from predconf._outcomes.missing_follow_up import require_follow_up
from predconf._outcomes.registry import choose_family

_OF_FAMILY = ("family", "link", "event", "cause")
_OF_DESIGN = ("prediction", "missing", "weights", "weight_type", "offset", "context")
OF_MODEL = (*_OF_FAMILY, *_OF_DESIGN)
WEIGHT_TYPES = get_args(WeightType)


def read_fit(
    confound_model: ConfoundModel, imputations: Any = None, **fit: Any
) -> list[tuple[ConfoundModel, FitOptions]]:
    """Read the arguments of `Model.fit`, for each imputation or for the one data set."""
    if fit.get("time") is True and fit.get("groups") is not None:
        raise PredconfError(
            "In a panel, the order of the rows does not say which rows share a time. Name the "
            "column of times in time=."
        )
    confound_models = (
        [confound_model] if imputations is None else split_imputations(confound_model, imputations)
    )
    return [(model, FitOptions.read(model, **fit)) for model in confound_models]


@dataclass(frozen=True)
class Request:
    """A request holds a call's checked arguments, and makes a `ConfoundModel` from them."""

    formula: str
    table: Table
    family: Family
    call: Call
    prediction: str | Sequence[str] = PRED
    missing: str = "drop"
    weights: Any = None
    weight_type: str | None = None
    offset: Any = None
    #: Values that the formula may name although they are not in the data, such as knots.
    context: Mapping[str, Any] | None = None
    #: Columns, such as `pred`, that are added to the data or stand in for its own.
    supplied: Mapping[str, Any] = field(default_factory=dict)

    #: The rows on which the prediction's model was trained, if the user gave them.
    training: Any = None

    #: The arguments of `Model.fit`.
    fit: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, call: Call, arguments: Mapping[str, Any]) -> Request:
        """Read an entry point's arguments, by name. Those that it lacks keep their defaults."""

        def given(names: Sequence[str]) -> dict[str, Any]:
            return {name: arguments[name] for name in names if arguments.get(name) is not None}

        family = given(_OF_FAMILY)
        design = given(_OF_DESIGN)
        fit = given(OF_FIT)
        table = Table(arguments["data"])
        call = call.given(**family, **design, **fit)
        chosen = cls(arguments["formula"], table, choose_family(**family), call, **design, fit=fit)
        if (training := arguments.get("training")) is not None:
            chosen = replace(chosen, training=training, call=call.given(training=Code("training")))
        if chosen.weight_type is not None:
            check_choice("weight_type", chosen.weight_type, WEIGHT_TYPES)
            if chosen.weights is None and chosen.weight_type != "precision":
                raise PredconfError(f"weight_type={chosen.weight_type!r} needs weights=.")
        return chosen._expanded() if chosen.weight_type == "frequency" else chosen

    def _expanded(self) -> Request:
        """Repeat each row by its frequency weight, to give one row for each person."""
        counts = as_numbers(self.table.argument(self.weights, "weights"), "weights")
        if self.missing == "raise" and np.isnan(counts).any():
            raise PredconfError('Missing values in weights. Fill them, or use missing="drop".')
        table = self.table.repeated(np.where(np.isnan(counts), 0, counts))
        return replace(self, table=table, weights=None)

    def confound_model(self, keep: Array | None = None) -> ConfoundModel:
        design = Design(
            self.formula,
            self.table,
            prediction=self.prediction,
            missing=self.missing,
            weights=self.weights,
            offset=self.offset,
            context=self.context,
            supplied=self.supplied,
            keep=keep,
        )
        confound_model = ConfoundModel(design, self.family, self.weight_type)
        require_follow_up(design, confound_model.outcome)
        if self.training is None:
            return confound_model
        return with_training(confound_model, self.training, self.weights, self.offset)

    def imputed(self, confound_model: ConfoundModel) -> list[tuple[ConfoundModel, FitOptions]]:
        """Return the model with its options, or one such pair for each imputation."""
        return read_fit(confound_model, **self.fit)

    def analysis(self, confound_model: ConfoundModel) -> Analysis:
        each = [
            Analysis.of(*pair, self.call) for pair in progress(self.imputed(confound_model), "Fits")
        ]
        return each[0] if len(each) == 1 else Analysis.pooled(each, self.call)

    def with_values(self, values: Array | None = None) -> Request:
        """Supply these values as `pred`. The default placeholder suits the usual transforms."""
        values = np.linspace(0.25, 0.75, self.table.nrows) if values is None else values
        supplied = {**self.supplied, PRED: values}
        return replace(self, formula=with_pred(self.formula), supplied=supplied)

    def with_columns(self, values: Array, labels: Sequence[Any]) -> Request:
        """Supply (k, rows) columns in place of a plain `pred`, each named after its label."""
        if len(values) == 1:
            return self.with_values(values[0])
        formula, names = block_formula(self.with_values().confound_model(), labels)
        supplied = {**self.with_values().supplied, **dict(zip(names, values, strict=True))}
        return replace(self, formula=formula, prediction=names, supplied=supplied)
