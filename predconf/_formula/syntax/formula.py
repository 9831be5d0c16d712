"""This module expands a formula into its terms, by R's rules.

A source is the text of one expression, such as "log(age)". A term is a tuple of sources, which has
several where it is an interaction.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NoReturn

from predconf._base import PredconfError
from predconf._core.limits import MAX_FORMULA, MAX_TERMS
from predconf._formula.syntax import dialects, nodes
from predconf._formula.syntax.names import Use, prefixes, uses_in
from predconf._formula.syntax.nodes import Node, spell
from predconf._formula.syntax.parser import read_formula

Term = tuple[str, ...]  # the sources that it multiplies; a source is the text of an expression
_Terms = dict[frozenset[str], Term]  # in order; a:b and b:a are one term


@dataclass(frozen=True)
class ParsedFormula:
    """This holds a formula's outcome and terms, and the tree of each expression in them."""

    outcome: str
    terms: tuple[Term, ...]
    intercept: bool
    lookups: frozenset[str]  # the sources that are plain names
    trees: Mapping[str, Node]  # of the outcome and of each source in a term
    uses: Mapping[str, tuple[Use, ...]]  # the names in each tree
    removed: tuple[Node, ...]  # typed, but in no term: their names must exist all the same
    has_dot: bool  # the right side has a `.`, which stands for the other columns

    def name_of(self, source: str) -> str:
        """Return a plain column's name without backticks, or any other source as it is."""
        return self.trees[source].value if source in self.lookups else source

    def label(self, term: Term) -> str:
        """Return the name that summaries show for a term."""
        return ":".join(map(self._label, term))

    def _label(self, source: str) -> str:
        tree = self.trees[source]
        if tree.kind == "braces":
            return tree.children[0].text
        bare = len(source) == len(tree.text) + 2 and source not in self.lookups
        return tree.text if bare else self.name_of(source)

    @property
    def expanded(self) -> str:
        """This is a formula of the same terms, with no shorthand."""
        terms = " + ".join(map(":".join, self.terms)) or "1"
        return f"{self.outcome} ~ {terms}{'' if self.intercept else ' - 1'}"


def parse(formula: str, columns: Sequence[str] = ()) -> ParsedFormula:
    """Parse a formula. A `.` stands for those of `columns` that the outcome does not use."""
    if not isinstance(formula, str):
        raise PredconfError(
            f'The formula must be text such as "y ~ pred + age"; got {type(formula).__name__}.'
        )
    if len(formula) > MAX_FORMULA:
        raise PredconfError(f"The formula is longer than {MAX_FORMULA:,} characters, the limit.")
    parsed = _parse(formula, ())
    return _parse(formula, tuple(columns)) if parsed.has_dot else parsed


def is_on_right(formula: str, name: str) -> bool:
    """Say, without the data, whether a term uses this column by name."""
    parsed = parse(formula)
    uses = (use for term in parsed.terms for source in term for use in parsed.uses[source])
    return any(prefixes(use)[:1] == [name] for use in uses)


@lru_cache(maxsize=256)
def _parse(formula: str, columns: tuple[str, ...]) -> ParsedFormula:
    try:
        left, right = read_formula(formula)
        expander = _Expander(left, columns)
        terms = sorted(expander.expand(right).values(), key=len)
    except RecursionError:
        raise PredconfError("The formula is nested too deeply to read.") from None
    if len(terms) > MAX_TERMS:
        raise PredconfError(f"The formula has {len(terms):,} terms; the limit is {MAX_TERMS:,}.")
    sources = [expander.outcome, *(source for term in terms for source in term)]
    trees = {source: expander.trees[source] for source in sources}
    return ParsedFormula(
        expander.outcome,
        tuple(terms),
        expander.intercept,
        frozenset(source for source, tree in trees.items() if tree.kind in ("name", "quoted")),
        trees,
        {source: tuple(uses_in(tree)) for source, tree in trees.items()},
        tuple(tree for source, tree in expander.trees.items() if source not in trees),
        expander.has_dot,
    )


def _collect(terms: Iterable[Term]) -> _Terms:
    """Keep the first of each distinct term, and each source once within a term."""
    found: _Terms = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        # Some room over the limit, as terms may yet be removed.
        if len(found) > 5 * MAX_TERMS:
            _refuse_size()
    return found


def _refuse_size() -> NoReturn:
    raise PredconfError(f"The formula expands to more than {MAX_TERMS:,} terms, the limit.")


def _products(left: _Terms, right: _Terms) -> _Terms:
    """Return the interaction of each left term with each right one."""
    if len(left) * len(right) > 200 * MAX_TERMS:
        _refuse_size()
    return _collect(first + second for first in left.values() for second in right.values())


def _merged(terms: _Terms) -> _Terms:
    """Return the one interaction of all these terms, which nesting needs."""
    return _collect([sum(terms.values(), ())]) if terms else {}


class _Expander:
    """This class applies the operators +, -, :, *, /, ^ and %in% to lists of terms."""

    def __init__(self, left: Node, columns: Sequence[str]) -> None:
        self.trees: dict[str, Node] = {}
        self._spellings: dict[str, str] = {}
        self.intercept = True
        self.has_dot = False
        self.outcome = self._source(left, left.text)
        known = set(columns)
        taken = {
            next((prefix for prefix in prefixes(use) if prefix in known), None)
            for use in uses_in(left)
        }
        self._others = [name for name in columns if name not in taken]

    def _source(self, node: Node, text: str) -> str:
        """Register an expression's tree, and return the text that stands for it."""
        if node.kind in ("name", "quoted"):
            plain = spell(node.value) == node.value
            text = self._spellings.setdefault(node.value, node.value if plain else text)
        self.trees.setdefault(text, node)
        return text

    def _term(self, node: Node, text: str) -> _Terms:
        return _collect([(self._source(node, text),)])

    def expand(self, node: Node, adding: bool = True) -> _Terms:
        """Return the terms that a node stands for. `adding` is false behind a minus."""
        if node.is_operator("+", "-") or (node.kind == "unary" and node.value in "+-"):
            return self._sum(node, adding)
        if node.kind == "constant":
            return self._constant(node, adding)
        if node.kind == "name" and node.value == ".":
            self.has_dot = True
            columns = (Node("quoted", name, (), spell(name)) for name in self._others)
            return _collect((self._source(column, column.text),) for column in columns)
        if node.is_operator("**"):
            return self._power(node)
        if node.is_operator(":", "*", "/", "%in%"):
            return self._interaction(node)
        if node.is_operator("|"):
            return self._random_intercepts(node)
        if node.binding == nodes.ATOM:
            if node.function == "offset" and not adding:
                raise PredconfError(
                    f"An offset cannot be subtracted. Write + offset(-x) for - {node.text}."
                )
            return self._term(node, node.text)
        negated_name = node.value == "!" and node.children[0].binding == nodes.ATOM
        if not (node.grouped or negated_name or node.binding == nodes.SPECIAL):
            raise PredconfError(
                f"It is unclear how much of {node.text} is one term. Put a condition or arithmetic "
                "in I(), as in I(age > 50)."
            )
        return self._term(node, f"({node.text})")

    def _sum(self, node: Node, adding: bool) -> _Terms:
        # A loop, as a sum of a thousand terms is a tree a thousand deep.
        steps = []
        while node.is_operator("+", "-"):
            steps.append((node.value, node.children[1]))
            node = node.children[0]
        terms: _Terms = {}
        for sign, part in [("+", node), *reversed(steps)]:
            while part.kind == "unary" and part.value in "+-":
                sign = "+" if sign == part.value else "-"
                part = part.children[0]
            for key, term in self.expand(part, adding == (sign == "+")).items():
                if sign == "+":
                    terms.setdefault(key, term)
                else:
                    terms.pop(key, None)
        return terms

    def _constant(self, node: Node, adding: bool) -> _Terms:
        """Read 0 or 1, which removes or keeps the intercept."""
        if isinstance(node.value, str):
            raise PredconfError(
                f"Text cannot be a term. For the column {node.text} write {spell(node.value)}."
            )
        if node.value not in (0, 1):
            raise PredconfError(
                f"A number cannot be a term, as {node.text} is. Put arithmetic in I()."
            )
        self.intercept = adding == (node.value == 1)
        return {}

    def _operand(self, node: Node, whole: Node) -> _Terms:
        """Expand one side of the interaction or power `whole`."""
        if node.kind == "constant" or (node.kind == "unary" and node.value == "-"):
            raise PredconfError(
                f"A number or a sign cannot be part of the term {whole.text}. For arithmetic "
                f"write I({whole.text})."
            )
        terms = self.expand(node)
        if any(
            self.trees[source].function == "offset" for term in terms.values() for source in term
        ):
            raise PredconfError(f"An offset cannot be part of an interaction, as in {whole.text}.")
        if not terms and not self.has_dot:
            raise PredconfError(
                f"In {whole.text}, {node.text} leaves no term. Put arithmetic in I()."
            )
        return terms

    def _interaction(self, node: Node) -> _Terms:
        if node.value == "%in%" and node.children[1].function == "c":
            raise PredconfError(
                f"Between terms, %in% means nesting, as in R. For membership write I({node.text})."
            )
        left, right = (self._operand(side, node) for side in node.children)
        if node.value == ":":
            return _products(left, right)
        if node.value == "%in%":
            return _products(left, _merged(right))
        parts = [left, right, _products(left, right)]
        if node.value == "/":
            parts = [left, _products(_merged(left), right)]
        return _collect(term for part in parts for term in part.values())

    def _power(self, node: Node) -> _Terms:
        base, exponent = node.children
        terms = result = self._operand(base, node)
        if len(terms) == 1 and not self.has_dot:
            raise PredconfError(
                f"In a formula, {base.text}^{exponent.text} and {base.text}**{exponent.text} mean "
                f"just {base.text}. For a power write I({node.text.replace(' ** ', '**')})."
            )
        if not isinstance(exponent.value, int | float) or exponent.value < 1 or exponent.value % 1:
            raise PredconfError(
                f"In {node.text}, the order of the interactions must be a whole number. For a "
                f"power write I({node.text})."
            )
        for _ in range(min(int(exponent.value), len(terms)) - 1):
            result = _products(result, terms)
        return result

    def _random_intercepts(self, node: Node) -> _Terms:
        effect, groups = node.children
        if not node.grouped:
            raise PredconfError(
                f"Cannot fit {node.text}. {dialects.instead_of_bar(node)} A random intercept is "
                "(1 | site), in parentheses. For 'or' write I(a | b)."
            )
        if effect.text != "1":
            raise PredconfError(
                f"Cannot fit {node.text}. A random intercept is (1 | site), in parentheses. Random "
                "slopes are not supported: write age:site for fixed ones. For 'or' write I(a | b)."
            )
        terms: _Terms = {}
        for term in self._operand(groups, node).values():
            parts = [(None, self.trees[source]) for source in term]
            text = f"(1 | {':'.join(term)})"
            tree = nodes.call(Node("name", "|", (), "|"), parts)._replace(text=text)
            terms |= self._term(tree, text)
        return terms
