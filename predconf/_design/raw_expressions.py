"""This module finds the raw prediction in a formula: its expression, less any link or basis.

In ``I(1 - surv)`` and ``qlogis(1 - surv)`` it is ``1 - surv``, and in ``bs(pred - age)`` it is
``pred - age``. An expression then means what a ready-made column of its values would mean.

A "link" here is an increasing transformation, such as log, logit or rank. A "basis" expands a
variable into columns, as a spline, a polynomial or a factor's dummies do.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from predconf._formula.syntax.nodes import Node, binary, constant, spell

#: This gives the columns that an expression reads, once for each time that it names them.
ColumnsOf = Callable[[Node], list[str]]

_BASES = ("bs", "ns", "cr", "cc", "rcs", "poly", "cut", "C", "factor", "ordered", "as.ordered")
_RELABELLINGS = ("relevel", "droplevels")
_RISING = ("log", "log2", "log10", "log1p", "sqrt", "rank", "scale", "center", "standardize")
# A further argument, such as lower.tail, could make one of these fall.
_QUANTILE_FUNCTIONS = ("logit", "qlogis", "qnorm")
_WRAPPERS = frozenset((*_BASES, *_RELABELLINGS, *_RISING, *_QUANTILE_FUNCTIONS))


def column_node(name: str) -> Node:
    """Give the expression that only names this column."""
    return Node("quoted", name, (), spell(name))


def _function(node: Node) -> str:
    """Give the name that a call calls, without the module of np.log or special.logit."""
    return node.function.rpartition(".")[2]


def _argument_of_log(node: Node) -> Node | None:
    return node.children[1] if _function(node) == "log" and len(node.children) == 2 else None


def _complement(node: Node) -> Node:
    """Give 1 - p for p, and p for 1 - p."""
    if node.is_operator("-") and node.children[0].text in ("1", "1.0", "1L"):
        return node.children[1]
    return binary("-", constant(1), node)


def _inside_written_link(node: Node) -> tuple[Node, str] | None:
    """Give the probability in a logit or cloglog that is written out in logs, and that link."""
    inner = _argument_of_log(node)
    odds: Sequence[Node | None] = ()
    if inner and inner.kind == "unary" and inner.value == "-":
        survival = _argument_of_log(inner.children[0])
        return (_complement(survival), "cloglog") if survival else None
    if inner and inner.is_operator("/"):
        odds = inner.children
    elif node.is_operator("-"):
        odds = [_argument_of_log(side) for side in node.children]
    if not odds or odds[0] is None or odds[1] is None:
        return None
    complementary = _complement(odds[1]).text == odds[0].text
    complementary |= _complement(odds[0]).text == odds[1].text
    return (odds[0], "logit") if complementary else None


def _inside_wrapper(node: Node, columns_of: ColumnsOf) -> tuple[Node, str] | None:
    """Give what one outer link or basis is applied to, and that function with its settings."""
    if node.kind == "braces" or (node.function == "I" and len(node.children) == 2):
        return node.children[-1], ""
    if written := _inside_written_link(node):
        return written
    if node.kind != "call":
        return None
    callee = node.children[0]
    name = _function(node)
    if len(node.children) == 1:
        if callee.kind == "attribute" and callee.value == "rank":
            return callee.children[0], "rank"
        owner = node.function.removesuffix(".rank")
        return (column_node(owner), "rank") if columns_of(node) == [owner] else None
    if name not in _WRAPPERS and node.function not in _WRAPPERS:
        return None
    if name in _QUANTILE_FUNCTIONS and len(node.children) > 2:
        return None
    named = [value for key, value in node.arguments if key in ("x", "p")]
    unnamed = [value for key, value in node.arguments if key is None]
    if not named and not unnamed:
        return None
    inner = (named or unnamed)[0]
    if not columns_of(inner):
        return None
    return inner, " ".join([name, *(other.text for other in node.children[1:] if other != inner)])


def unwrapped(node: Node, columns_of: ColumnsOf) -> tuple[Node, list[str]]:
    """Give the expression inside all outer links and bases, and those functions, outer first."""
    wrappers = []
    while found := _inside_wrapper(node, columns_of):
        node, wrapper = found
        wrappers += [wrapper] if wrapper else []
    return node, wrappers


def reads_only_through(tree: Node, part: Node, uses: Callable[[Node], int]) -> bool:
    """Say whether every use that `uses` counts in the tree lies inside a copy of `part`."""
    copies = sum(node.text == part.text for node in tree.walk())
    return uses(tree) == copies * uses(part)


class RawExpressions:
    """This finds the raw prediction's expressions among the terms that use its columns."""

    def __init__(self, names: Sequence[str], columns_of: ColumnsOf) -> None:
        self._names = dict.fromkeys(names)
        self._columns_of = columns_of

    def among(self, trees: Iterable[Node]) -> dict[str, Node]:
        """Give one expression, or one for each of several columns, under that column's name."""
        cores = list({core.text: core for tree in trees for core in self._cores(tree)}.values())
        first = next(iter(self._names))
        if single := self._shared_by(cores):
            return {first: single}
        alone: dict[str, list[Node]] = {name: [] for name in self._names}
        leading: dict[str, list[Node]] = {name: [] for name in self._names}
        for core in cores:
            used = self._used_in(core)
            (alone if len(set(used)) == 1 else leading)[used[0]].append(core)
        of_name = {name: alone[name] or leading[name] for name in self._names}
        if not all(of_name.values()):  # as in log(a / c) + log(b / c)
            return {name: column_node(name) for name in self._names}
        return {name: self._shared_by(of_name[name]) or column_node(name) for name in self._names}

    def _used_in(self, node: Node) -> list[str]:
        return [name for name in self._columns_of(node) if name in self._names]

    def _cores(self, tree: Node) -> list[Node]:
        core = unwrapped(tree, self._columns_of)[0]
        if core.function == "cbind":
            return [inner for column in core.children[1:] for inner in self._cores(column)]
        if self._used_in(core):
            return [core]
        return [column_node(name) for name in self._used_in(tree)]

    def _shared_by(self, cores: Collection[Node]) -> Node | None:
        """Give the largest expression that all of these are functions of, if there is one."""
        if len(cores) == 1:
            return next(iter(cores))
        if any(not core.children for core in cores):
            return None
        for part in next(iter(cores)).walk():
            if not part.children or not self._used_in(part):
                continue
            if all(reads_only_through(core, part, self._count_uses) for core in cores):
                return unwrapped(part, self._columns_of)[0]
        # In I(-x) + I(x^2), the one term that only converts the column says what it means.
        conversions = [core for core in cores if self._is_conversion(core)]
        one_column = len({name for core in cores for name in self._used_in(core)}) == 1
        return conversions[0] if one_column and len(conversions) == 1 else None

    def _count_uses(self, node: Node) -> int:
        return len(self._used_in(node))

    # A "conversion" uses only +, -, * and /, and names a column just once, as 1 - x does.
    def _is_conversion(self, node: Node) -> bool:
        arithmetic = all(
            not part.children or part.kind == "unary" or part.is_operator("+", "-", "*", "/")
            for part in node.walk()
        )
        return arithmetic and len(self._columns_of(node)) == 1
