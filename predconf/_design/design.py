"""This module binds a formula to data.

Expressions are evaluated on all rows. Rows are dropped where a term is missing. Knots, centres and
levels are then fitted to the rows that are left, and kept for new rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_choice, quoted
from predconf._design import recipe, roles
from predconf._design.matrix import Matrix, build_matrix, check_bases
from predconf._design.new_rows import NewColumns, evaluate_on_new_rows
from predconf._design.raw_expressions import RawExpressions, unwrapped
from predconf._design.rounded_shares import with_exact_sums
from predconf._design.rows import counts, missing_by_cause, select_rows, some_rows
from predconf._design.table import Table
from predconf._design.variables import Variables, parse_for
from predconf._formula.rlang.cleaning import as_numbers, clean
from predconf._formula.rlang.levels import level_codes
from predconf._formula.rlang.values import Factor, Numeric, RandomIntercept, Smooth, Strata, Value
from predconf._formula.rlang.vectors import Column, missing_mask, spread, take, with_missing_filled
from predconf._formula.syntax.formula import Term
from predconf._formula.syntax.names import uses_in
from predconf._formula.syntax.nodes import Node
from predconf._formula.terms.expression import Expression, Scope


class Design:
    """A design holds a formula's evaluated terms, and which rows of the data they are on.

    `supplied` columns stand in for the data's own, and `keep` limits the rows beforehand.
    `read_as_labels` names the confounds that were text of whole numbers and became factors, and
    `date_like` the factors whose text looks like dates. `saved` holds the stored results of calls
    to outside Python code, by their text, which stand in if that code is gone or has changed.
    """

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
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        check_choice("missing", missing, ("drop", "raise"))
        if not isinstance(context, Mapping | None):
            raise PredconfError('context must be a dict of names, such as {"knots": [20, 40]}.')
        self.table = data if isinstance(data, Table) else Table(data)
        self.text = formula
        self.formula = parse_for(formula, self.table, supplied or {})
        listed = isinstance(prediction, Iterable) and not isinstance(prediction, str)
        self.prediction = [str(name) for name in (prediction if listed else [prediction])]

        names = Variables(formula, self.formula, self.table, context or {}, supplied or {})
        self._names = names.of_source
        self._roots = names.roots
        self._context = names.context
        self._columns = names.read(self.prediction)
        self.read_as_labels = names.read_as_labels
        self.read_as_numbers = names.read_as_numbers
        self.date_like = names.date_like
        self._from_context = [
            name
            for name in self._columns
            if name not in self.table and name not in (supplied or {})
        ]
        # The "extras" are the per-row arguments outside the formula: the weights and the offset.
        self._extras = {
            name: as_numbers(self.table.argument(value, name), name)
            for name, value in (("weights", weights), ("offset", offset))
            if value is not None
        }
        self._offset_name = offset if isinstance(offset, str) else None
        self._keep = keep
        self._saved = saved or {}
        #: These are the predictions of learners that saw `training=`, on all rows of the table.
        self.trained: dict[str, Array] = {}
        self.training_rows = 0
        self._check_prediction()
        self._fit(missing, first=saved is None)

    def _check_prediction(self) -> None:
        used = {name for term in self.formula.terms for name in self.variables_of(term)}
        absent = [name for name in self.prediction if name not in used]
        if absent or not self.prediction:
            raise PredconfError(
                f"The prediction {quoted(absent)} is not to the right of ~ in {self.text!r}. "
                f"Add it, or say which column it is with prediction=; the formula uses "
                f"{quoted(self._columns)}."
            )
        if self.formula.outcome in self.formula.lookups and self.outcome_name in self.prediction:
            raise PredconfError(f"{self.outcome_name!r} is both outcome and prediction.")
        if (self.formula.outcome,) in self.formula.terms:
            raise PredconfError(
                f"The outcome {self.outcome_name} is also a term, which leaves nothing to explain. "
                "Remove it from the right of ~."
            )

    @property
    def _scope(self) -> Scope:
        return Scope(
            self._roots, self._columns.__getitem__, self._context, self.table.nrows, self._saved
        )

    def _evaluate(self, source: str, rows: Array | None) -> Expression:
        return Expression(
            self.formula.trees[source], self.formula.label((source,)), self._scope, rows
        )

    def _fit(self, missing: str, first: bool = False) -> None:
        """Evaluate the expressions, choose the rows, and make the terms on those rows."""
        expressions = {source: self._evaluate(source, self._keep) for source in self.formula.trees}
        if first:  # a subgroup may lack a label, and a saved design must open
            for expression in expressions.values():
                expression.check_can_match()
        self._select_rows(expressions, missing)
        if self.nobs < 3:
            cause = f" Values are missing in {counts(self.dropped)}." if self.dropped else ""
            raise PredconfError(f"Only {self.nobs} usable rows remain, too few to fit.{cause}")
        for source, expression in expressions.items():
            if expression.fitted.centred and self.dropped:
                expressions[source] = self._evaluate(source, self.used)
        check_bases(expressions.values(), self.used)
        self._make_terms(expressions)
        self._fitted = {source: expression.fitted for source, expression in expressions.items()}
        outcome = self.values[self.formula.outcome]
        if isinstance(outcome, Factor) and outcome.reference:
            self.values[self.formula.outcome] = outcome.with_first(outcome.reference)
        predicting = self._sources_reading(self.prediction)
        self.prediction_terms, self.confound_terms = roles.sort_terms(
            self.formula, self.values, predicting, self.prediction[0]
        )
        self.values |= with_exact_sums(
            {source: self.values[source] for source in self.prediction_sources}
        )
        for source in dict.fromkeys(source for term in self.formula.terms for source in term):
            self._refuse_identifier(source)

    def _select_rows(self, expressions: Mapping[str, Expression], missing: str) -> None:
        start = np.ones(self.table.nrows, bool) if self._keep is None else self._keep
        causes = missing_by_cause(expressions, self._names, self._columns)
        self.used, self.dropped = select_rows(causes, self._extras, missing, start)
        self.nobs = int(self.used.sum())

    def _make_terms(self, expressions: Mapping[str, Expression]) -> None:
        numbers = {
            name: column.values
            for name, column in self._columns.items()
            if isinstance(column, Column)
        }
        for name, values in (*numbers.items(), *self._extras.items()):
            if (infinite := np.isinf(values)).any() and infinite[self.used].any():
                raise PredconfError(
                    f"{name!r} is infinite in {some_rows(infinite[self.used], self.index)}. "
                    "Correct the values or mark them as missing."
                )
        kept = {name: values[self.used] for name, values in self._extras.items()}
        self.values = {source: self._term(expression) for source, expression in expressions.items()}
        right = [self.values[term[0]] for term in self.formula.terms if term[0] in self.values]
        self.weights = kept.get("weights")
        self.offset = roles.total_offset(right, kept.get("offset"))
        self.strata = roles.all_strata(right)

    def _term(self, expression: Expression) -> Value:
        wrong = (
            expression.missing_rows[self.used]
            if expression.missing_rows.any()
            else np.zeros(0, bool)
        )
        if not wrong.any():
            value = expression.term(self.used)
            if not isinstance(value, Numeric) or np.isfinite(value.columns).all():
                return value
            wrong = np.asarray(~np.isfinite(value.columns).all(axis=0))
        raise PredconfError(
            f"{expression.label} is infinite or undefined in {some_rows(wrong, self.index)}, as "
            "log(0) and logit(1) are. Clip or shift the values, or drop those rows."
        )

    def _refuse_identifier(self, source: str) -> None:
        """Refuse a factor that has nearly as many levels as there are rows."""
        value = self.values[source]
        if (factor := roles.factor_in(value)) is None or not roles.has_too_many_levels(factor):
            return
        lost = {}
        if self.dropped:
            whole = self._evaluate(source, None)
            before = roles.factor_in(whole.term(~whole.missing_rows))
            lost = self.dropped if before and not roles.has_too_many_levels(before) else {}
        # Matched pairs that lost a member are still matched pairs.
        if not (lost and isinstance(value, Strata)):
            digits = self.formula.name_of(source) in self.read_as_labels
            raise roles.identifier_error(self.formula.label((source,)), factor, lost, digits)

    @cached_property
    def variables(self) -> dict[str, pd.Series]:
        """This holds each column on the rows used, for checks and plots. See also `filled`."""
        whole = self.nobs == self.table.nrows
        return {
            name: with_missing_filled(column if whole else take(column, self.used))
            for name, column in self._columns.items()
        }

    @property
    def prediction_sources(self) -> list[str]:
        """These are the expressions in the prediction's terms that read its columns."""
        names = set(self.prediction)
        sources = dict.fromkeys(source for term in self.prediction_terms for source in term)
        return [source for source in sources if names.intersection(self._names[source])]

    def columns_of(self, tree: Node) -> list[str]:
        """Give the columns that a part of the formula reads, once for each time it names them."""
        if tree.kind in ("name", "quoted") and tree.value in self._columns:
            return [tree.value]
        roots = (self._roots[use.name, use.role == "function", use.quoted] for use in uses_in(tree))
        return [root.name for root in roots if root.kind == "column"]

    def wrappers_of(self, source: str) -> list[str]:
        """Give the links and bases around an expression of the formula, outermost first."""
        return unwrapped(self.formula.trees[source], self.columns_of)[1]

    @cached_property
    def raw_expressions(self) -> dict[str, Node]:
        """These are the prediction's expressions without links or bases, by column name."""
        trees = (self.formula.trees[source] for source in self.prediction_sources)
        return RawExpressions(self.prediction, self.columns_of).among(trees)

    def _evaluate_part(self, tree: Node) -> Expression:
        expression = Expression(tree, tree.text, self._scope, self._keep)
        if expression.fitted.centred and self.dropped:
            return Expression(tree, tree.text, self._scope, self.used)
        return expression

    def term_as_typed(self, source: str) -> Value:
        """Evaluate a term as the formula has it. `values` may hold it centred within folds."""
        return self._term(self._evaluate_part(self.formula.trees[source]))

    @cached_property
    def raw_prediction(self) -> dict[str, pd.Series]:
        """These are the values of `raw_expressions` on the rows used. Each is named by its text."""
        columns = {}
        for name, tree in self.raw_expressions.items():
            if tree.kind in ("name", "quoted") and tree.value == name:
                columns[name] = self.variables[name].rename(name)
            elif (values := self._one_column(tree)) is not None:
                columns[name] = values.rename(tree.text)
            else:
                return {name: self.variables[name].rename(name) for name in self.prediction}
        return columns

    def _one_column(self, tree: Node) -> pd.Series | None:
        """Give None for a user's Python code that makes a basis, or was not saved with a result."""
        try:
            result = self._evaluate_part(tree).result
        except PredconfError:
            return None
        if isinstance(result, Factor) or (isinstance(result, Column) and result.values.ndim == 1):
            return with_missing_filled(take(result, self.used))
        return None

    @property
    def filled(self) -> list[str]:
        """These columns have missing values that the formula handles, as `is.na(age)` does.

        In `variables` such a row holds the median, or a level of its own.
        """
        return [
            name for name, column in self._columns.items() if missing_mask(column)[self.used].any()
        ]

    @property
    def index(self) -> pd.Index:
        index = pd.RangeIndex(self.table.nrows) if self.table.index is None else self.table.index
        return index if self.nobs == len(index) else index[self.used]

    @property
    def given_rows(self) -> Array:
        """This is the position of each used row in the data as they were given."""
        rows = np.flatnonzero(self.used)
        source = self.table.source_rows
        return rows if source is None else source[rows]

    def places_of(self, given_rows: Any) -> Array:
        """Find these rows of the data as given among the used rows, in the order named."""
        wanted = np.arange(self.table.given_rows)[np.asarray(given_rows)]
        used_rows = self.given_rows
        starts, ends = (
            np.searchsorted(used_rows, wanted),
            np.searchsorted(used_rows, wanted, "right"),
        )
        counts = ends - starts  # none for a dropped row, and several under frequency weights
        return np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())

    @property
    def outcome_name(self) -> str:
        return self.formula.label((self.formula.outcome,))

    def variables_of(self, term: Term) -> list[str]:
        return list(dict.fromkeys(name for source in term for name in self._names[source]))

    def is_penalized(self, term: Term) -> bool:
        return isinstance(self.values[term[0]], Smooth | RandomIntercept)

    def matrix(
        self, terms: Sequence[Term], beside: Sequence[Term] = (), absorb: bool = True
    ) -> Matrix:
        return build_matrix(self.formula, self.values, terms, self.nobs, beside, absorb)

    def labels(self, value: Any, name: str) -> Factor:
        """Read an argument such as `groups` as a factor, on the rows used."""
        if isinstance(value, str) and value in self._columns and value not in self.filled:
            values = self.variables[value]
        else:
            values = clean(self.table.argument(value, name), name, as_labels=True)[self.used]
        codes, levels = level_codes(values)
        if codes.min() < 0:
            raise PredconfError(
                f"{name} is missing in {some_rows(codes < 0, self.index)}. "
                "Fill it, or drop those rows."
            )
        return Factor(codes, levels)

    def labels_of_all_rows(self, value: Any, name: str) -> tuple[Array, list[Any]]:
        """Return its codes and levels on the whole table. An unused row may be missing, as -1."""
        self.labels(value, name)
        return level_codes(clean(self.table.argument(value, name), name, as_labels=True))

    def described(self, text: str, dropped: Mapping[str, int]) -> Design:
        """Return a copy with the formula and the causes of dropped rows that a summary gives."""
        other = copy(self)
        other.text = text
        other.dropped = dict(dropped)
        return other

    def with_weights(self, weights: Array) -> Design:
        other = copy(self)
        other.weights = weights
        return other

    def _copy(self) -> Design:
        other = copy(self)
        for cached in ("variables", "raw_prediction"):
            vars(other).pop(cached, None)
        return other

    def with_values(self, values: Mapping[str, Value]) -> Design:
        """Return a copy with other values for some expressions. Their source columns stay."""
        other = copy(self)
        other.values = {**self.values, **values}
        return other

    def with_formula(self, formula: str, missing: str = "drop") -> Design:
        """Make another formula's design, with the same data, prediction, weights and offset."""
        if self.trained:
            raise PredconfError(
                "Results that were saved keep no training rows, which another formula would need. "
                "Give update() data= and training=."
            )
        other = Design(
            formula,
            self.table,
            prediction=self.prediction,
            missing=missing,
            context=self._context,
            supplied={name: recipe.as_given(self._columns[name]).array for name in self.prediction},
            keep=self._keep,
            saved=self._saved or None,
            weights=self._extras.get("weights"),
            offset=self._extras.get("offset"),
        )
        other._offset_name = self._offset_name
        return other

    def extended(self, formula: str, columns: Mapping[str, Array]) -> Design:
        """Make the design of a formula with further confound terms, on exactly these rows.

        `columns` hold values for the rows used. The terms that both formulas have stay as they are.
        """
        supplied = {name: recipe.as_given(column).array for name, column in self._columns.items()}
        other = Design(
            formula,
            self.table,
            prediction=self.prediction,
            context=self._context,
            supplied=supplied
            | {name: self._on_all_rows(values) for name, values in columns.items()},
            keep=self._keep,
            saved=self._saved,
            weights=self._extras.get("weights"),
            offset=self._extras.get("offset"),
        )
        if not np.array_equal(other.used, self.used):
            raise PredconfError(f"{formula!r} would not be fitted on the same rows.")
        other.values |= {
            source: value for source, value in self.values.items() if source in other.values
        }
        other.dropped = self.dropped
        other.trained = self.trained
        other.training_rows = self.training_rows
        other._offset_name = self._offset_name
        other._from_context = self._from_context
        return other

    def _on_all_rows(self, values: Array) -> Array:
        """Give the rows that are not used a value of zero."""
        filled = np.zeros(self.table.nrows)
        filled[self.used] = values
        return filled

    @property
    def context(self) -> Mapping[str, Any]:
        return self._context

    def with_trained(self, columns: Mapping[str, Array], training_rows: int) -> Design:
        """Return a copy that holds these predictions, for the rows used, as `trained`."""
        other = copy(self)
        other.trained = {name: self._on_all_rows(values) for name, values in columns.items()}
        other.training_rows = training_rows
        return other

    @property
    def trained_columns(self) -> dict[str, Array]:
        """These are the columns of `trained` on the rows used."""
        return {name: values[self.used] for name, values in self.trained.items()}

    def rebuilt(self, formula: str, columns: Mapping[str, Array], keep: Array | None) -> Design:
        """Make another formula's design, with `columns`, on the rows used, as the prediction."""
        supplied = {name: np.full(self.table.nrows, np.nan) for name in columns}
        for name, values in columns.items():
            supplied[name][self.used] = values
        rows = self.used.copy()
        rows[rows] = True if keep is None else keep
        placeholders = {
            name: recipe.as_given(column).array
            for name, column in self._columns.items()
            if name not in self.table and name not in self._from_context
        }
        placeholders |= {name: np.zeros(len(rows)) for name in self.prediction}
        other = Design(
            formula,
            self.table,
            prediction=list(columns),
            context=self._context,
            supplied=placeholders
            | {name: np.where(rows, column, column[rows][0]) for name, column in supplied.items()},
            keep=None if rows.all() else rows,
            saved=self._saved,
            weights=self._extras.get("weights"),
            offset=self._extras.get("offset"),
        )
        return other.described(self.text, other.dropped)

    def with_columns(self, columns: Mapping[str, Array]) -> Design:
        """Put other values, for the rows used, in some columns. The terms keep their old values."""
        other = self._copy()
        given = {name: Column(np.asarray(values, dtype=float)) for name, values in columns.items()}
        whole = self.nobs == self.table.nrows
        other._keep = None if whole else self.used
        other._columns = self._columns | {
            name: column if whole else spread(column, self.used) for name, column in given.items()
        }
        trees = (self.formula.trees[source] for source in self._sources_reading(columns))
        stale = {node.text for tree in trees for node in tree.walk()}
        other._saved = {text: value for text, value in self._saved.items() if text not in stale}
        return other

    def _sources_reading(self, columns: Iterable[str]) -> list[str]:
        wanted = set(columns)
        return [source for source, names in self._names.items() if wanted.intersection(names)]

    def with_prediction(self, columns: Mapping[str, Array]) -> Design:
        """Return a copy with other values, for the rows used, in the prediction's columns."""
        other = self.with_columns(columns)
        changed = self._sources_reading(columns)
        expressions = {source: other._evaluate(source, other._keep) for source in changed}
        other.values = self.values | {
            source: other._term(expression) for source, expression in expressions.items()
        }
        other._fitted = self._fitted | {
            source: expression.fitted for source, expression in expressions.items()
        }
        return other

    def of_table_rows(self, places: Array, missing: str = "drop") -> Design:
        """Return the design that the same call would give on these rows of the table alone."""
        other = self._copy()
        other._columns = {name: take(column, places) for name, column in self._columns.items()}
        other._extras = {name: values[places] for name, values in self._extras.items()}
        other.trained = {name: values[places] for name, values in self.trained.items()}
        other.table = self.table.take(places)
        other._saved = {}
        other._keep = None if self._keep is None or self._keep[places].all() else self._keep[places]
        other._fit(missing)
        return other

    def restricted(self, rows: Array) -> Design:
        """Fit the design again to some of the rows used, as if the data had no others.

        Where a term needs the others, as `age.shift(1)` does, its expression still sees them.
        """
        places = np.flatnonzero(self.used)[rows]
        with suppress(PredconfError):
            return self.of_table_rows(places, "raise")
        other = self._copy()
        other._keep = np.zeros(self.table.nrows, bool)
        other._keep[places] = True
        other._fit("drop")
        return other

    def on_new_rows(
        self, data: Any, terms: Sequence[Term] | None = None, offset: Any = None
    ) -> Design:
        """Evaluate the fitted terms on other rows, which need no outcome.

        Rows with missing values are not `used`. Only `terms` are evaluated, if given, beside
        offsets and strata. `offset` stands in for the argument of that name.
        """
        other = self._copy()
        other.table = data if isinstance(data, Table) else Table(data)
        other._keep = None
        other._saved = {}
        other._columns = NewColumns(other.table, self._columns, self._from_context)
        offset = self._offset_name if offset is None else offset
        if offset is None and "offset" in self._extras:
            raise PredconfError(
                "offset= was an array, which belongs to the fitted rows. Fit again with the name "
                "of a column, or with offset() in the formula."
            )
        other._extras = (
            {}
            if offset is None
            else {"offset": as_numbers(other.table.argument(offset, "offset"), "offset")}
        )
        skipped = (
            set() if terms is None else {*self.prediction_terms, *self.confound_terms} - {*terms}
        )
        sources = dict.fromkeys(
            source for term in self.formula.terms if term not in skipped for source in term
        )
        expressions = {
            source: evaluate_on_new_rows(
                self.formula.trees[source],
                self.formula.label((source,)),
                self._fitted[source],
                self._scope,
                other._scope,
            )
            for source in sources
        }
        other._select_rows(expressions, "drop")
        other._make_terms(expressions)
        if self.strata and other.strata:
            try:
                other.strata = other.strata.coded_as(self.strata)
            except PredconfError as error:
                raise PredconfError(f"In the strata, {error}.") from None
        return other

    def recipe(self) -> dict[str, Any]:
        """Return plain data from which `from_recipe` rebuilds the design, in any later release.

        It holds only what the formula uses, and no index that could name a person.
        """
        context, code = recipe.encode_context(self._context)
        evaluated = [(tree, self._fitted[source]) for source, tree in self.formula.trees.items()]
        for tree in self.raw_expressions.values():
            if code and tree.children:
                with suppress(PredconfError):
                    evaluated.append((tree, self._evaluate_part(tree).fitted))
        return {
            "version": recipe.VERSION,
            "text": self.text,
            "formula": self.formula.expanded,
            "prediction": list(self.prediction),
            "columns": {name: recipe.encode(column) for name, column in self._columns.items()},
            "index": recipe.encode_index(self.table.index),
            **{name: recipe.encode(self._extras.get(name)) for name in ("weights", "offset")},
            "offset_name": self._offset_name,
            "keep": recipe.encode(self._keep),
            "context": context,
            "results": {
                text: result
                for tree, fitted in evaluated
                for text, result in recipe.results_of_code(tree, fitted, code).items()
            },
            "dropped": dict(self.dropped),
            "from_context": list(self._from_context),
            "trained": dict(self.trained),
            "training_rows": self.training_rows,
        }

    @classmethod
    def from_recipe(cls, record: Mapping[str, Any]) -> Design:
        if record["version"] > recipe.VERSION:
            raise PredconfError(
                "This was saved by a later version of predconf. Upgrade to open it."
            )
        design = cls(
            record["formula"],
            recipe.table_of(record["columns"], record["index"]),
            prediction=record["prediction"],
            weights=record["weights"],
            offset=record["offset"],
            context={name: recipe.decode(stored) for name, stored in record["context"].items()},
            keep=record["keep"],
            saved={text: recipe.decode(stored) for text, stored in record["results"].items()},
        )
        design.text = record["text"]
        design.dropped = dict(record["dropped"])
        design._offset_name = record["offset_name"]
        design._from_context = list(record["from_context"])
        design.trained = dict(record.get("trained", {}))
        design.training_rows = record.get("training_rows", 0)
        return design
