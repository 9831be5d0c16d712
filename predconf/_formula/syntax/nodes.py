"""This module builds the tree of an expression. Each node has its text, in one spelling."""

from __future__ import annotations

import keyword
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

# R's order, from the loosest. Python's //, % and @ bind as * does, and its ~ as a sign does.
OR, AND, NOT, COMPARISON, SUM, PRODUCT, SPECIAL, COLON, SIGN, POWER, ATOM = range(1, 12)
BINDING = {
    "|": OR,
    "&": AND,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), COMPARISON),
    **dict.fromkeys(("+", "-"), SUM),
    **dict.fromkeys(("*", "/", "//", "%", "@"), PRODUCT),
    **dict.fromkeys(("%%", "%/%", "%in%"), SPECIAL),
    ":": COLON,
    "**": POWER,
}


class Integer(int):
    """This is a constant of R's integer type, as 3L is and 3 is not."""


class Node(NamedTuple):
    """A node is one part of an expression. The first child of a call is the function.

    `kind` is constant, name, quoted, unary, binary, call, attribute, index, slice, list, tuple,
    dict or braces. `binding` is its operator's precedence. A "quoted" node is a name in backticks
    or in Q().
    """

    kind: str
    value: Any  # the constant, the name or the operator; for a call, each argument's keyword
    children: tuple[Node, ...]
    text: str  # read again, it gives the same tree
    binding: int = ATOM
    grouped: bool = False  # it was typed in parentheses

    def is_operator(self, *symbols: str) -> bool:
        return self.kind == "binary" and self.value in symbols

    @property
    def function(self) -> str:
        """This is the name that a call calls, without R's package. Other nodes have none."""
        named = self.kind == "call" and self.children[0].kind == "name"
        return self.children[0].value if named else ""

    @property
    def arguments(self) -> list[tuple[str | None, Node]]:
        return list(zip(self.value, self.children[1:], strict=True))

    def walk(self) -> Iterator[Node]:
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += reversed(node.children)


def spell(name: str) -> str:
    """Return a column's name as a formula must have it, in backticks if need be."""
    if name.isidentifier() and not keyword.iskeyword(name):
        return name
    return f"Q({name!r})" if "`" in name else f"`{name}`"


def constant(value: Any) -> Node:
    text = f"{value}L" if isinstance(value, Integer) else repr(value)
    return Node("constant", value, (), "1e999" if value == float("inf") else text)


def _operand(node: Node, binding: int) -> str:
    """Return a node's text, in parentheses if its precedence is below `binding`."""
    # Python needs the parentheses in (a > 1) & b, so they stay where they were typed.
    kept = node.grouped and node.binding == COMPARISON
    return f"({node.text})" if node.binding < binding or kept else node.text


def unary(symbol: str, operand: Node) -> Node:
    binding = NOT if symbol == "!" else SIGN
    loose = symbol == "!" and operand.grouped
    return Node(
        "unary", symbol, (operand,), symbol + _operand(operand, ATOM if loose else binding), binding
    )


def binary(symbol: str, left: Node, right: Node) -> Node:
    binding = BINDING[symbol]
    sides = (
        _operand(left, binding + (binding in (POWER, COMPARISON))),
        _operand(right, binding + (binding != POWER)),
    )
    text = (":" if symbol == ":" else f" {symbol} ").join(sides)
    return Node("binary", symbol, (left, right), text, binding)


def call(function: Node, arguments: Sequence[tuple[str | None, Node]]) -> Node:
    shown = ", ".join(f"{key}={node.text}" if key else node.text for key, node in arguments)
    keys = tuple(key for key, _ in arguments)
    nodes = (node for _, node in arguments)
    return Node("call", keys, (function, *nodes), f"{_operand(function, ATOM)}({shown})")


def attribute(owner: Node, name: str) -> Node:
    # Without its parentheses, (age).abs would be read as one name.
    bare = owner.kind not in ("name", "constant") and owner.binding == ATOM
    return Node("attribute", name, (owner,), f"{owner.text if bare else f'({owner.text})'}.{name}")


def index(owner: Node, places: Sequence[Node]) -> Node:
    shown = ", ".join(
        place.text if place.kind == "slice" else _beside_colon(place) for place in places
    )
    return Node("index", None, (owner, *places), f"{_operand(owner, ATOM)}[{shown}]")


def span(bounds: Sequence[Node]) -> Node:
    """Make the node of a slice, such as 1:3 in a subscript."""
    text = ":".join("" if bound.text == "None" else _beside_colon(bound) for bound in bounds)
    return Node("slice", None, tuple(bounds), text)


def collection(kind: str, items: Sequence[Node]) -> Node:
    """Make the node of a list, tuple, dict or braces. A dict's keys and values alternate."""
    texts = [_beside_colon(item) if kind in ("dict", "braces") else item.text for item in items]
    if kind == "dict":
        texts = [f"{key}: {value}" for key, value in zip(texts[::2], texts[1::2], strict=True)]
    inside = f"{texts[0]}," if kind == "tuple" and len(items) == 1 else ", ".join(texts)
    pattern = {"list": "[%s]", "tuple": "(%s)"}.get(kind, "{%s}")
    return Node(kind, None, tuple(items), pattern % inside)


def _beside_colon(node: Node) -> str:
    """Return a node's text, in parentheses if a colon in it could be taken for a slice's."""
    ranged = node.binding < ATOM and any(part.is_operator(":") for part in node.walk())
    return f"({node.text})" if ranged else node.text
