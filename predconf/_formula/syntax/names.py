"""This module finds the names in an expression, and what each is used as."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from predconf._formula.syntax.nodes import Node

_FIRST_IS_LABELS = ("C", "factor", "ordered", "as.ordered", "relevel", "droplevels", "addNA")
_ALL_ARE_LABELS = ("strata", "interaction", "|")
MATCHING = ("==", "!=", "%in%")
_COMPARING = (*MATCHING, "<", "<=", ">", ">=")


class Use(NamedTuple):
    """This is one occurrence of a name in an expression.

    `role` is "function", "label", "number", "code" for what as.numeric() is given, or "either"
    where labels and numbers would both make sense. A "label" is a category of a factor.
    """

    name: str
    role: str
    quoted: bool = False  # it was typed in backticks or in Q()


def prefixes(use: Use) -> list[str]:
    """List what a dotted name may start with, longest first, as a dot may begin an attribute."""
    if use.quoted:
        return [use.name]
    parts = use.name.split(".")
    longest = len(parts) - (use.role == "function")
    return [name for count in range(longest, 0, -1) if (name := ".".join(parts[:count]))]


def uses_in(tree: Node) -> Iterator[Use]:
    waiting = [(tree, "either")]
    while waiting:
        node, role = waiting.pop()
        if node.kind in ("name", "quoted"):
            yield Use(node.value, role, node.kind == "quoted")
        waiting += reversed(list(zip(node.children, _roles(node, role), strict=True)))


def codes_in(tree: Node) -> Iterator[str]:
    """Yield the names that are compared with numbers, as in dx == 1, or given to as.numeric()."""
    for node in tree.walk():
        roles = _roles(node, "either")
        if "code" in roles or (node.is_operator(*_COMPARING) and "label" not in roles):
            yield from (child.value for child in node.children if child.kind in ("name", "quoted"))


def _roles(node: Node, parent_role: str) -> list[str]:
    """Return the role of each child of a node whose role is `parent_role`."""
    if node.is_operator(*_COMPARING):
        if any(_is_text(side) for side in node.children):
            return ["label"] * 2
        return ["either" if node.value in MATCHING else "number"] * 2
    if node.kind != "call":
        return ["number"] * len(node.children)
    function = node.function
    arguments = node.arguments
    random = any(key == "bs" and value.text == "'re'" for key, value in arguments)
    roles = ["function"]
    for place, (key, _) in enumerate(arguments):
        first = key == "x" or (
            key is None and not any(keyword is None for keyword in node.value[:place])
        )
        if function in _ALL_ARE_LABELS or (first and (random or function in _FIRST_IS_LABELS)):
            roles.append("label")
        elif function in ("as_numeric", "as.double", "as.integer"):
            roles.append("code")
        elif function == "I":
            roles.append(parent_role)
        else:
            roles.append(
                "either" if key == "by" or function in ("is.na", "as.character") else "number"
            )
    return roles


def _is_text(node: Node) -> bool:
    items = node.children if node.function == "c" or node.kind in ("list", "tuple") else (node,)
    return any(item.kind == "constant" and isinstance(item.value, str) for item in items)


class Root(NamedTuple):
    """This is what a name starts with. `kind` is "column", "context", "constant" or "function"."""

    kind: str
    name: str
    attributes: tuple[str, ...] = ()
