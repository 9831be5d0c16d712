"""This module evaluates one expression: on all rows, and then as a term on the rows kept."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError
from predconf._formula.rlang import factors, operators, python_calls
from predconf._formula.rlang.calls import TransformState, invoke
from predconf._formula.rlang.python_calls import Intermediate, rows_in
from predconf._formula.rlang.values import Factor, Numeric, Value
from predconf._formula.rlang.vectors import (
    Column,
    Rows,
    as_text,
    labels_of,
    missing_mask,
    same,
    take,
)
from predconf._formula.syntax.names import MATCHING, Root
from predconf._formula.syntax.nodes import Node
from predconf._formula.terms import transforms

Arguments = list[tuple[str | None, Any]]


@dataclass(frozen=True)
class Unsaved:
    """In a saved design, this stands for an object from `context` that could not be saved."""

    name: str


@dataclass(frozen=True)
class DeferredCall:
    """This is a call such as ns(age, 3), whose knots wait until the fitted rows are known."""

    node: Node
    arguments: Arguments


@dataclass
class FittedState:
    """This holds what an expression learnt from the fitted rows, by the text of each node."""

    learnt: dict[str, dict[str, Any]] = field(default_factory=dict)
    results: dict[str, Any] = field(default_factory=dict)  # of calls to code from outside
    centred: bool = False  # it depends on which rows are fitted


@dataclass(frozen=True)
class Scope:
    """A scope gives what the names of an expression stand for, on one set of rows."""

    roots: Mapping[tuple[str, bool, bool], Root]  # by name, and whether called and quoted
    column: Callable[[str], Rows]
    context: Mapping[str, Any]
    nrows: int
    saved: Mapping[str, Any] = field(default_factory=dict)  # a saved design's `results`


class Expression:
    """An expression is evaluated on all rows when it is made, and keeps its `result`.

    `rows` are those to learn from. With `fitted`, nothing is learnt, as the rows are new.
    """

    def __init__(
        self,
        tree: Node,
        label: str,
        scope: Scope,
        rows: Array | None = None,
        fitted: FittedState | None = None,
    ) -> None:
        self.label = label
        self._scope = scope
        self._rows = rows
        self.fitted = fitted or FittedState()
        self._new_rows = fitted is not None
        self.undefined: Array | None = None  # where numbers gave NaN, as in log(-1)
        self.unchecked_calls: list[str] = []  # calls that may not work row by row
        self.mismatch = ""  # why no value could meet a comparison, if there is such a one
        with self._explaining_errors():
            self.result = self._evaluate(tree)
        if not isinstance(self.result, Rows | DeferredCall):
            raise PredconfError(
                f"Cannot evaluate {label}: it does not give one value for each row."
            )
        missing_rows = [missing_mask(column) for column in columns_in(self.result)]
        self.missing_rows: Array = (
            reduce(np.logical_or, missing_rows) if missing_rows else np.zeros(scope.nrows, bool)
        )

    def term(self, used: Array) -> Value:
        """Return the model term on these rows, which have no missing values."""
        with self._explaining_errors():
            return self._term(self.result, None if used.all() else used)

    def check_can_match(self) -> None:
        """Refuse a comparison that no row can meet, as its confound would drop out unseen."""
        if self.mismatch:
            raise PredconfError(
                f"In {self.label} no value can match, as {self.mismatch}. Compare with a value "
                "that the column has."
            )

    def basis_width(self, sample: Array) -> int:
        """Count the columns that a spline or smooth has on these few rows. Nothing is learnt."""
        trial = copy(self)
        trial.fitted = FittedState()
        if isinstance(self.result, DeferredCall):
            with suppress(PredconfError), self._explaining_errors():  # all rows will decide
                return getattr(trial._term(self.result, sample), "width", 0)
        return 0

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except Exception as error:
            reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            raise PredconfError(f"Cannot evaluate {self.label}: {reason}.") from error

    def _state_of(self, node: Node) -> TransformState:
        return TransformState(self.fitted.learnt.setdefault(node.text, {}), self._rows)

    def _term(self, value: Rows | DeferredCall, rows: Array | None) -> Value:
        if isinstance(value, DeferredCall):
            arguments = [(key, self._plain(argument, rows)) for key, argument in value.arguments]
            function = transforms.WHOLE_TERMS[value.node.function]
            term: Value = invoke(function, arguments, self._state_of(value.node))
            return term
        value = value if rows is None else take(value, rows)
        if isinstance(value, Column) and not value.logical:
            return Numeric(np.atleast_2d(value.values))
        factor = TransformState(self.fitted.learnt.setdefault("", {})).factor(labels_of(value))
        if factor.contrast is not None and len(factor.levels) < 100:
            factor.coding(reduced=True)  # a contrast may not suit the levels that are left
        return factor

    def _plain(self, value: Any, rows: Array | None) -> Any:
        """Convert an argument of a deferred call to a plain array or constant, on these rows."""
        if isinstance(value, DeferredCall):
            return self._term(value, rows)
        if isinstance(value, Rows) and rows is not None:
            value = take(value, rows)
        if isinstance(value, Column):
            return value.values == 1 if value.logical else value.values
        # A constant as long as the data must not pass for a column.
        return value.tolist() if isinstance(value, np.ndarray) else value

    def _evaluate(self, node: Node) -> Any:
        kind = node.kind
        if kind == "constant":
            return node.value
        if kind == "binary":
            return self._chain(node)
        if kind in ("name", "quoted"):
            root = self._scope.roots[node.value, False, kind == "quoted"]
            if root.kind == "column" and not root.attributes:
                return self._scope.column(root.name)
        elif kind == "call" and node.function:
            root = self._scope.roots[node.function, True, False]
            if root.kind == "function":
                return self._call(node)
        elif kind not in ("call", "attribute", "index"):
            return self._compound(node, [self._evaluate(child) for child in node.children])
        return self._outside(node)

    def _compound(self, node: Node, items: list[Any]) -> Any:
        if node.kind == "unary":
            return operators.unary(node.value, *items)
        if node.kind == "dict":
            return dict(zip(items[::2], items[1::2], strict=True))
        if node.kind == "slice":
            return slice(*items)
        return {"list": items, "tuple": tuple(items), "braces": items and items[0]}[node.kind]

    def _chain(self, node: Node) -> Any:
        """Evaluate a run of binary operators from left to right."""
        # A loop, as a sum of many columns is a deep tree.
        steps = []
        while node.kind == "binary":
            steps.append(node)
            node = node.children[0]
        value = self._evaluate(node)
        for step in reversed(steps):
            sides = [value, self._evaluate(step.children[1])]
            if step.value == "@":
                value = self._python(step, operator.matmul, sides, "@")
            else:
                value = operators.binary(step.value, *sides)
            if step.value in operators.ARITHMETIC:
                self._note_undefined(value, sides)
            elif step.value in MATCHING:
                self.mismatch = self.mismatch or operators.mismatch(sides)
        return value

    def _note_undefined(self, result: Any, inputs: Sequence[Any]) -> None:
        """Record the rows where the result is NaN though no input is missing."""
        if isinstance(result, Column) and (made := missing_mask(result)).any():
            for value in inputs:
                made &= ~missing_mask(value) if isinstance(value, Rows) else True
            self.undefined = made if self.undefined is None else self.undefined | made

    def _call(self, node: Node) -> Any:
        """Evaluate a call to one of predconf's own functions."""
        name = node.function
        state = self._state_of(node)
        if "summary" in state.learnt:
            return state.learnt["summary"]
        if name == "rank" and self._new_rows:
            raise _not_for_new_rows(node, "a rank depends on the other rows")
        arguments = [(key, self._evaluate(child)) for key, child in node.arguments]
        if name in transforms.WHOLE_TERMS:
            return DeferredCall(node, arguments)
        result = invoke(transforms.FUNCTIONS[name], arguments, state)
        if name in transforms.SUMMARIES:
            state.learnt["summary"] = result
        elif name in transforms.MATHEMATICAL or name in transforms.CENTRING:
            self._note_undefined(result, [value for _, value in arguments])
            self.fitted.centred |= name in transforms.CENTRING
        return result

    def _outside(self, node: Node) -> Any:
        """Evaluate a node by Python. A saved result stands in if the code is gone or changed."""
        learnt = self._state_of(node).learnt
        if "summary" in learnt:
            return learnt["summary"]
        if self._new_rows and "fixed to rows" in learnt:
            raise _not_for_new_rows(node, learnt["fixed to rows"])
        if node.text not in self._scope.saved:
            return self._python_node(node)
        saved = self._scope.saved[node.text]
        try:
            agrees = same(self._python_node(node), saved)
        except Exception:
            agrees = False
        if not agrees:
            learnt.clear()
            if isinstance(saved, Rows):
                learnt["fixed to rows"] = "the code behind it was not saved with the model"
            else:
                learnt["summary"] = saved
        self.fitted.results[node.text] = saved
        return saved

    def _python_node(self, node: Node) -> Any:
        """Evaluate a subscript, an attribute, or a call to a Python function."""
        if node.kind == "index":
            owner, *places = map(self._argument, node.children)
            _check_subscript(node, owner, places)
            return self._python(
                node, lambda x, *at: x[at if len(at) != 1 else at[0]], [owner, *places], "["
            )
        called = node.kind == "call"
        owner, attributes = self._owner(node.children[0] if called else node, called)
        values = [self._argument(child) for child in node.children[1:]] if called else []
        keys = node.value if called else ()
        numpys_where = owner is np and attributes == ("where",) and keys == (None,) * 3
        if numpys_where and rows_in(values[0]):
            return factors.ifelse(
                *(as_text(branch) if isinstance(branch, Factor) else branch for branch in values)
            )

        def function(target: Any, *given: Any) -> Any:
            target = reduce(getattr, attributes, target)
            named = {key: value for key, value in zip(keys, given, strict=True) if key}
            unnamed = [value for key, value in zip(keys, given, strict=True) if not key]
            return target(*unnamed, **named) if called else target

        name = attributes[-1] if attributes else ""
        if name in python_calls.POSITIONAL and self._new_rows:
            raise _not_for_new_rows(node, "it depends on the neighbouring rows")
        sides = values if owner is np else [owner, *values]
        if name in python_calls.MATCHING and len(sides) == 2:
            self.mismatch = self.mismatch or operators.mismatch(sides)
        return self._python(node, function, [owner, *values], name)

    def _argument(self, node: Node) -> Any:
        """Evaluate an argument. An object from `context` reaches Python just as it is."""
        if node.kind in ("name", "quoted"):
            owner, attributes = self._owner(node, called=False)
            if not attributes:
                return owner
        return self._evaluate(node)

    def _owner(self, node: Node, called: bool) -> tuple[Any, tuple[str, ...]]:
        """Return an object, and the attributes that lead from it to what the node means."""
        if node.kind == "attribute":
            return self._argument(node.children[0]), (node.value,)
        if node.kind not in ("name", "quoted"):
            return self._evaluate(node), ()
        root = self._scope.roots[node.value, called, node.kind == "quoted"]
        if root.kind == "column":
            return self._scope.column(root.name), root.attributes
        known = self._scope.context if root.kind == "context" else transforms.CONSTANTS
        owner = known[root.name] if root.name in known else transforms.PASSED_ON[root.name]
        if isinstance(owner, Unsaved):
            raise PredconfError(
                f"{root.name!r} came from context=, and could not be saved with the model"
            )
        return owner, root.attributes

    def _python(
        self, node: Node, function: Callable[..., Any], inputs: list[Any], name: str
    ) -> Any:
        """Call a Python function, and record what new rows and a saved design will need."""
        learnt = self._state_of(node).learnt
        elementwise = inputs[0] is np and isinstance(getattr(np, name, None), np.ufunc)
        if any(isinstance(value, DeferredCall) for value in inputs):
            raise PredconfError("a basis or smooth must be a whole term")
        if rows_in(inputs):
            result = python_calls.run(function, inputs, name, self._scope.nrows, learnt)
            if elementwise:
                self._note_undefined(result, inputs)
            elif isinstance(result, Rows):
                self.unchecked_calls.append(node.text)
        else:
            result = function(*inputs)
            if (column := python_calls.as_rows(result, self._scope.nrows)) is not None:
                result = column
                learnt["fixed to rows"] = "its values belong to the fitted rows"
        if not isinstance(result, Rows | Intermediate):
            learnt["summary"] = result
        if self._scope.context or "fixed to rows" in learnt:
            self.fitted.results[node.text] = result
        return result


def _not_for_new_rows(node: Node, reason: str) -> PredconfError:
    return PredconfError(
        f"{node.text} cannot be carried to new rows, as {reason}. Store it as a column of the "
        "data, and fit again"
    )


def _check_subscript(node: Node, owner: Any, places: list[Any]) -> None:
    """Refuse a position wherever R could mean it, as R counts from 1 and Python from 0."""
    matrix = isinstance(owner, Column) and owner.values.ndim == 2
    from_function = node.children[0].function in transforms.FUNCTIONS
    in_r = (isinstance(owner, Rows) and not matrix) or from_function
    if in_r and not (len(places) == 1 and isinstance(places[0], Column) and places[0].logical):
        raise PredconfError(
            "R counts positions from 1 and Python from 0. Choose rows by a condition, as in "
            "age[sex == 'F'], or ask for the value itself, as in quantile(age, 0.25)"
        )


def columns_in(value: Any) -> list[Rows]:
    """List the columns that a result holds, also among a deferred call's arguments."""
    if isinstance(value, DeferredCall):
        return [column for _, argument in value.arguments for column in columns_in(argument)]
    return [value] if isinstance(value, Rows) else []
