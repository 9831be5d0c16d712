"""Parsing a formula into terms, and finding the columns that each one uses."""

from __future__ import annotations

import ast
import keyword
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from predconf._base import PredconfError
from predconf._design.limits import MAX_TERMS

_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_QUOTED = re.compile(rf"`(?P<tick>[^`]*)`|\bQ\(\s*(?P<q>{_STRING})\s*\)|{_STRING}")
_PLACEHOLDER = re.compile(r"_quoted(\d+)_")
_FACTOR_CALLS = ("C", "factor", "as.factor", "relevel", "ordered", "strata")

Term = tuple[str, ...]  # the expressions of its factors


@dataclass(frozen=True)
class ParsedFormula:
    """In expressions, a quoted column name is replaced by a placeholder identifier."""

    outcome: str
    terms: tuple[Term, ...]
    intercept: bool
    quoted: tuple[tuple[str, str], ...]  # each placeholder's column name and spelling
    lookups: frozenset[str]  # the expressions that are plain names

    def name_of(self, identifier: str) -> str:
        match = _PLACEHOLDER.fullmatch(identifier)
        return self.quoted[int(match[1])][0] if match else identifier

    def source(self, expression: str) -> str:
        """The expression as it can be pasted into a formula."""
        return _PLACEHOLDER.sub(lambda match: self.quoted[int(match[1])][1], expression)

    def label(self, term: Term) -> str:
        return ":".join(self.name_of(x) if x in self.lookups else self.source(x) for x in term)


def spell(name: str) -> str:
    """A column name as a formula must have it."""
    if name.isidentifier() and not keyword.iskeyword(name):
        return name
    return f"Q({name!r})" if "`" in name else f"`{name}`"


def parse(formula: str) -> ParsedFormula:
    if not isinstance(formula, str):
        raise PredconfError(
            f'The formula must be text such as "y ~ pred + age"; got {type(formula).__name__}.'
        )
    return _parse(formula)


@lru_cache(maxsize=256)
def _parse(formula: str) -> ParsedFormula:
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    quoted: dict[str, str] = {}

    def hide(match: re.Match[str]) -> str:
        name = match["tick"] if match["q"] is None else ast.literal_eval(match["q"])
        if name is None:
            return match[0]
        quoted.setdefault(name, match[0])
        return f"_quoted{list(quoted).index(name)}_"

    text = _QUOTED.sub(hide, formula)
    # R's spellings that Python cannot parse, or would read as XOR.
    spellings = {"^": "**", "Boundary.knots": "boundary_knots", "as.factor": "factor"}
    pattern = rf"{_STRING}|\^|Boundary\.knots|\bas\.(?:factor|numeric)|\n"
    spellings |= {"as.numeric": "as_numeric", "\n": " "}
    text = re.sub(pattern, lambda match: spellings.get(match[0], match[0]), text)
    partial = ParsedFormula("", (), True, tuple(quoted.items()), frozenset())
    try:
        _check_operators(text, partial)
        parsed: Any = Formula(text)
    except (FormulaicError, SyntaxError) as error:
        reason, _, place = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n\n")
        place = place.replace("⧛", " >>>").replace("⧚", "<<< ") or formula
        raise PredconfError(
            partial.source(f"Cannot read the formula: {reason.rstrip('.')}, in: {place}")
        ) from None
    outcomes = [term for term in parsed.lhs if term.degree]
    if len(outcomes) != 1 or outcomes[0].degree != 1:
        raise PredconfError(f"The formula {formula!r} needs exactly one outcome to the left of ~.")
    factors = [factor for term in (*outcomes, *parsed.rhs) for factor in term.factors]
    if any(f.eval_method.value == "literal" and f.expr != "1" for f in factors):
        raise PredconfError(f"A number cannot be a term in {formula!r}. Put arithmetic in I().")
    terms = tuple(tuple(f.expr for f in term.factors) for term in parsed.rhs if term.degree)
    if len(terms) > MAX_TERMS:
        raise PredconfError(f"The formula has {len(terms):,} terms; the limit is {MAX_TERMS:,}.")
    lookups = frozenset(f.expr for f in factors if f.eval_method.value == "lookup")
    intercept = len(terms) < len(parsed.rhs)
    return ParsedFormula(outcomes[0].factors[0].expr, terms, intercept, partial.quoted, lookups)


def _check_operators(text: str, names: ParsedFormula) -> None:
    from formulaic.parser.algos.tokenize import tokenize

    tokens = [token.token for token in tokenize(text)]
    if sum(token.count("~") for token in tokens if not token[0].isalnum()) != 1 or tokens[0] == "~":
        raise PredconfError(
            'A formula has the outcome, one ~, then the prediction and the confounds: "y ~ pred + '
            f'age". Got {names.source(text)!r}.'
        )
    if "|" in tokens:
        raise PredconfError('Formulas have no |. For a random intercept write s(site, bs="re").')
    if "." in tokens:
        raise PredconfError("Formulas have no '.' shorthand. Name each confound.")
    # For each open bracket: the terms in its finished summands, and in the product under way.
    counts, last = [[0, 1]], 1
    for place, token in enumerate(tokens):
        before = tokens[place - 1]
        if token == "(":
            counts.append([0, 1])
        elif token == ")" and len(counts) > 1:
            last = sum(counts.pop())
            counts[-1][1] *= last
        elif token in ("+", "-"):
            counts[-1] = [sum(counts[-1]), 1]
        elif token == "*":
            counts[-1][1] *= 2
        elif before == "**" and last == 1:
            base = tokens[place - 2] if tokens[place - 2] != ")" else "x"
            raise PredconfError(
                names.source(
                    f"In a formula, {base}^{token} and {base}**{token} mean just {base}. "
                    f"For a power write I({base}**{token})."
                )
            )
        elif before == "**" and token.isdigit():
            counts[-1][1] *= math.prod([last] * min(int(token) - 1, 20))
        elif token != "**":
            last = 1
        if sum(counts[-1]) > 50 * MAX_TERMS:
            raise PredconfError(f"The formula expands to more than {MAX_TERMS:,} terms, the limit.")


@dataclass(frozen=True)
class Expression:
    code: Any
    variables: dict[str, str]  # identifier in the code -> column name
    unknown: tuple[str, ...]  # other names that the code reads
    labels: frozenset[str]  # columns that it uses as labels, so they must not become numbers


def compile_expression(
    source: str, formula: ParsedFormula, is_column: Callable[[str], bool]
) -> Expression:
    if source in formula.lookups:
        name = formula.name_of(source)
        code = compile("_column0", "<formula>", "eval")
        return Expression(code, {"_column0": name}, (), frozenset())
    finder = _ColumnFinder(formula, is_column)
    tree = ast.fix_missing_locations(finder.visit(ast.parse(source, mode="eval")))
    code = compile(tree, "<formula>", "eval")
    return Expression(code, finder.variables, tuple(finder.unknown), frozenset(finder.labels))


class _ColumnFinder(ast.NodeTransformer):
    """A called name is a function; any other name is a column first. Dots may be part of it."""

    def __init__(self, formula: ParsedFormula, is_column: Callable[[str], bool]) -> None:
        self.formula, self.is_column = formula, is_column
        self.variables: dict[str, str] = {}
        self.unknown: list[str] = []
        self.labels: set[str] = set()

    def _column(self, name: str) -> ast.Name:
        identifier = f"_column{len(self.variables)}"
        self.variables[identifier] = name
        return ast.Name(identifier, ast.Load())

    def _mark_labels(self, nodes: list[ast.expr]) -> None:
        found = (node.id for node in nodes if isinstance(node, ast.Name))
        self.labels.update(self.variables[name] for name in found if name in self.variables)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = self.formula.name_of(node.id)
        if self.is_column(name) or name != node.id:
            return self._column(name)
        self.unknown.append(name)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node)
        if self.is_column(dotted):
            return self._column(dotted)
        if dotted.startswith(("np.", "contr.")):
            return node
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        sides = [node.left, *node.comparators]
        if any(isinstance(side, ast.Constant) and isinstance(side.value, str) for side in sides):
            self._mark_labels(sides)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = ast.unparse(node.func)
        if isinstance(node.func, ast.Name):
            self.unknown.append(function)
        else:
            node.func = self.visit(node.func)
        random = any(ast.unparse(option) == "bs='re'" for option in node.keywords)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(option) for option in node.keywords]
        if function in _FACTOR_CALLS or random:
            self._mark_labels(node.args if function == "strata" else node.args[:1])
        return node
