"""A formula bound to data: rows dropped once, then every term evaluated on what is left."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_choice, nearest, quoted
from predconf._design.formula import Expression, Term, compile_expression, parse, spell
from predconf._design.limits import MAX_LEVEL_SHARE
from predconf._design.matrix import Matrix, build_matrix
from predconf._design.survival import crossed
from predconf._design.table import Table, as_numbers, clean, level_codes
from predconf._design.transforms import namespace
from predconf._design.values import (
    Factor,
    Numeric,
    Offset,
    RandomIntercept,
    Smooth,
    Strata,
    Survival,
    Value,
    as_value,
)

_INSTEAD = {
    "cluster": 'Remove it, and name its column in fit(groups="id").',
    "frailty": 'Write strata(id), or name the column in fit(groups="id").',
    "tt": "Split the follow-up into rows, and write Surv(start, stop, event).",
}


class Design:
    """`supplied` columns stand in for the data's own; `keep` limits the rows beforehand."""

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        prediction: str | Sequence[str] = "pred",
        missing: str = "drop",
        weights: Any = None,
        offset: Any = None,
        context: Mapping[str, Any] | None = None,
        supplied: Mapping[str, Any] | None = None,
        keep: Array | None = None,
    ) -> None:
        check_choice("missing", missing, ("drop", "raise"))
        if not isinstance(context, Mapping | None):
            raise PredconfError('context must be a dict of names, such as {"knots": [20, 40]}.')
        self.text, self.formula = formula, parse(formula)
        self.table = data if isinstance(data, Table) else Table(data)
        self._context, self._supplied = dict(context or {}), dict(supplied or {})
        listed = isinstance(prediction, Iterable) and not isinstance(prediction, str)
        self.prediction = [str(name) for name in (prediction if listed else [prediction])]
        sources = dict.fromkeys([self.formula.outcome, *sum(self.formula.terms, ())])
        self._expressions = {source: self._compile(source) for source in sources}

        variables = self._read_variables()
        extras = {
            name: as_numbers(self.table.argument(value, name), name)
            for name, value in (("weights", weights), ("offset", offset))
            if value is not None
        }
        self._check_prediction(variables)
        self._select_rows(variables, extras, missing, keep)
        self.variables = {name: self._kept(name, values) for name, values in variables.items()}
        kept = {x: self._kept(x, pd.Series(values)).to_numpy() for x, values in extras.items()}
        self.weights, self.offset = kept.get("weights"), kept.get("offset")

        self.values = {source: self._evaluate(source) for source in sources}
        self._sort_terms()

    def _is_column(self, name: str) -> bool:
        if name in self._supplied or name in self.table:
            return True
        value: Any = self._context.get(name)
        return hasattr(value, "__len__") and np.shape(value) == (self.table.nrows,)

    def _compile(self, source: str) -> Expression:
        expression = compile_expression(source, self.formula, self._is_column)
        for name in expression.unknown:
            if name not in self._context and name not in namespace():
                called = f"{name}(" in source
                if called and name in _INSTEAD:
                    raise PredconfError(f"Formulas have no {name}(). {_INSTEAD[name]}")
                raise PredconfError(
                    f"{self.formula.source(source)} uses {name!r}, which is "
                    f"{'not a known function' if called else 'not a column of the data'}. "
                    f"{nearest(name, namespace() if called else self.table.names)} "
                    "Outside objects come in through context=."
                )
        return expression

    def _read_variables(self) -> dict[str, pd.Series]:
        expressions = self._expressions.values()
        labels = {name for expression in expressions for name in expression.labels}
        variables = {}
        for name in dict.fromkeys(x for item in expressions for x in item.variables.values()):
            if name in self._supplied:
                values = self.table.aligned(self._supplied[name], name)
            elif name not in self.table and self._is_column(name):
                values = self.table.aligned(self._context[name], name)
            else:
                values = self.table.column(name)
            variables[name] = clean(values, name, as_labels=name in labels)
        return variables

    def _check_prediction(self, variables: Mapping[str, pd.Series]) -> None:
        used = {name for term in self.formula.terms for name in self.variables_of(term)}
        absent = [name for name in self.prediction if name not in used]
        if absent or not self.prediction:
            raise PredconfError(
                f"The prediction {quoted(absent)} is not to the right of ~ in {self.text!r}. "
                f"Add it, or say which column it is with prediction=; the formula uses "
                f"{quoted(variables)}."
            )
        if self.formula.outcome in self.formula.lookups and self.outcome_name in self.prediction:
            raise PredconfError(f"{self.outcome_name!r} is both outcome and prediction.")

    def _select_rows(
        self,
        variables: Mapping[str, pd.Series],
        extras: Mapping[str, Array],
        missing: str,
        keep: Array | None,
    ) -> None:
        gaps = [(name, values.isna().to_numpy()) for name, values in variables.items()]
        gaps += [(name, np.isnan(values)) for name, values in extras.items()]
        gaps = [(name, gap) for name, gap in gaps if gap.any()]
        self.dropped = {name: int(gap.sum()) for name, gap in gaps}
        counts = ", ".join(f"{name} ({count:,})" for name, count in self.dropped.items())
        if gaps and missing == "raise":
            raise PredconfError(f'Missing values in {counts}. Fill them, or use missing="drop".')
        if "weights" in extras:
            if np.any(extras["weights"] < 0):
                raise PredconfError("weights must not be negative.")
            if (zero := extras["weights"] == 0).any():
                gaps.append(("zero weight", zero))
                self.dropped["zero weight"] = int(zero.sum())
        self.used = np.ones(self.table.nrows, bool) if keep is None else keep.copy()
        for _, gap in gaps:
            self.used &= ~gap
        self.nobs = int(self.used.sum())
        if self.nobs < 3:
            cause = f" Values are missing in {counts}." if counts else ""
            raise PredconfError(f"Only {self.nobs} usable rows remain, too few to fit.{cause}")

    def _kept(self, name: str, values: pd.Series) -> pd.Series:
        if self.nobs < len(values):
            values = values[self.used].reset_index(drop=True)
        if values.dtype.kind == "f" and not np.isfinite(values.to_numpy()).all():
            raise PredconfError(
                f"{name!r} is infinite in {self._some_rows(np.isinf(values.to_numpy()))}. "
                "Correct the values or mark them as missing."
            )
        return values.astype(bool) if values.dtype.kind == "b" else values

    def _some_rows(self, mask: Array) -> str:
        count = int(mask.sum())
        return f"{count:,} row{'s' * (count > 1)} (first at index {self.index[mask.argmax()]})"

    def _evaluate(self, source: str) -> Value:
        expression, label = self._expressions[source], self.formula.label((source,))
        columns = {key: self.variables[name] for key, name in expression.variables.items()}
        if source not in self.formula.lookups:  # the user's own functions may write in place
            columns = {key: values.copy() for key, values in columns.items()}
        scope = {**namespace(), **self._context, **columns}
        try:
            with np.errstate(all="ignore"):
                value = as_value(eval(expression.code, scope), self.nobs)
        except Exception as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise PredconfError(f"Cannot evaluate {label}: {reason}.") from error
        if isinstance(value, Numeric) and not np.isfinite(value.columns).all():
            rows = self._some_rows(np.asarray(~np.isfinite(value.columns).all(axis=0)))
            raise PredconfError(
                f"{label} is infinite or undefined in {rows}, as log(0) and logit(1) are. "
                "Clip or shift the values, or drop those rows."
            )
        return value

    def _sort_terms(self) -> None:
        self.prediction_terms: list[Term] = []
        self.confound_terms: list[Term] = []
        self.strata: Factor | None = None
        for term in self.formula.terms:
            label, first = self.formula.label(term), self.values[term[0]]
            predicts = bool(set(self.variables_of(term)) & set(self.prediction))
            if any(isinstance(self.values[x], Survival) for x in term):
                raise PredconfError(f"{label}: Surv() is an outcome. Put it to the left of ~.")
            special = any(not isinstance(self.values[x], Numeric | Factor) for x in term)
            if special and len(term) > 1:
                raise PredconfError(
                    f"{label}: s(), te(), strata() and offset() cannot be part of an interaction. "
                    "Write s(x, by=factor) or te(x, z)."
                )
            if special and predicts:
                raise PredconfError(
                    f"{label}: the prediction cannot be penalised, an offset or in strata(). "
                    f"For a curve write ns({spell(self.prediction[0])}, df=3)."
                )
            if isinstance(first, Offset):
                self.offset = first.values + (0 if self.offset is None else self.offset)
                continue
            self._refuse_identifiers(term)
            if isinstance(first, Strata):
                self.strata = crossed([x for x in (self.strata, first.factor) if x])
                continue
            (self.prediction_terms if predicts else self.confound_terms).append(term)

    def _refuse_identifiers(self, term: Term) -> None:
        for source in term:
            value = self.values[source]
            factor = value.factor if isinstance(value, RandomIntercept | Strata) else value
            if isinstance(factor, Factor) and len(factor.levels) > MAX_LEVEL_SHARE * self.nobs:
                raise PredconfError(
                    f"{self.formula.label((source,))} has {len(factor.levels):,} levels in "
                    f"{self.nobs:,} rows, so it is an identifier and leaves no degrees of freedom; "
                    f"the limit is {MAX_LEVEL_SHARE:.0%} of the rows. Drop it from the formula."
                )

    @property
    def index(self) -> pd.Index:
        index = pd.RangeIndex(self.table.nrows) if self.table.index is None else self.table.index
        return index if self.nobs == len(index) else index[self.used]

    @property
    def outcome_name(self) -> str:
        return self.formula.label((self.formula.outcome,))

    def variables_of(self, term: Term) -> list[str]:
        names = (name for source in term for name in self._expressions[source].variables.values())
        return list(dict.fromkeys(names))

    def is_penalized(self, term: Term) -> bool:
        return isinstance(self.values[term[0]], Smooth | RandomIntercept)

    def matrix(
        self, terms: Sequence[Term], beside: Sequence[Term] = (), absorb: bool = True
    ) -> Matrix:
        return build_matrix(self.formula, self.values, terms, self.nobs, beside, absorb)

    def with_prediction(self, columns: Mapping[str, Array]) -> Design:
        """The same design with other values, for the rows used, in the prediction's columns."""
        other = copy(self)
        other.variables = self.variables | {x: pd.Series(values) for x, values in columns.items()}
        changed = (x for x in self.values if set(self.variables_of((x,))) & set(columns))
        other.values = self.values | {source: other._evaluate(source) for source in changed}
        return other

    def labels(self, value: Any, name: str) -> Factor:
        """An argument such as `groups`, on the rows used."""
        if isinstance(value, str) and value in self.variables:
            values = self.variables[value]
        else:
            values = clean(self.table.argument(value, name), name, as_labels=True)[self.used]
        codes, levels = level_codes(values)
        if codes.min() < 0:
            raise PredconfError(
                f"{name} is missing in {self._some_rows(codes < 0)}. Fill it, or drop those rows."
            )
        return Factor(codes, levels)
