"""This module changes a formula by the rules of R's update()."""

from __future__ import annotations

import re

from predconf._base import PredconfError, quoted
from predconf._formula.syntax.formula import ParsedFormula, parse

# Quoted text comes first, so that a dot or a tilde inside it is passed over.
_QUOTED = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_DOT = re.compile(rf"{_QUOTED}|(?<![\w.])\.(?![\w.])")
_SIDES = re.compile(rf"((?:{_QUOTED}|[^~`\"'])*)~(.*)", re.DOTALL)


def _replace_dots(text: str, old: str) -> str:
    return _DOT.sub(lambda match: old if match[0] == "." else match[0], text)


def updated_formula(old: ParsedFormula, change: str) -> str:
    """Return `change` with each dot replaced by that side of `old`, and its terms expanded."""
    sides = _SIDES.fullmatch(change) if isinstance(change, str) else None
    if sides is None:
        raise PredconfError(
            f'update() takes a formula such as ". ~ . + age", in which a dot stands for that side '
            f"of the old one; got {change!r}."
        )
    left = sides[1].strip() or "."
    bare = left == "." or old.outcome in old.lookups
    left = _replace_dots(left, old.outcome if bare else f"({old.outcome})")
    old_right = old.expanded.removeprefix(f"{old.outcome} ~ ")
    new = parse(f"{left} ~ {_replace_dots(sides[2], f'({old_right})')}")
    # R would pass over these, and leave the user to think that a confound had gone.
    known = {tree.text for tree in old.trees.values()}
    # The variable of (1 | site) is listed as removed too, unless it is also a term by itself.
    known |= {
        node.text
        for tree in (*old.trees.values(), *new.trees.values())
        for node in tree.walk()
        if tree.function == "|" and not re.search(rf"-\s*{re.escape(node.text)}(?![\w.])", change)
    }
    absent = [tree.text for tree in new.removed if tree.text not in known]
    if absent:
        raise PredconfError(
            f"{quoted(absent)} cannot be removed, as it is no term of {old.expanded!r}."
        )
    return new.expanded
