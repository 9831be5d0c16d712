"""This module parses a formula into trees, with R's precedence and Python's spellings too."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

from predconf._base import PredconfError
from predconf._formula.syntax import nodes
from predconf._formula.syntax.nodes import BINDING, COMPARISON, NOT, POWER, SIGN, Node

_STRING = r"""(?:r?"(?:[^"\\]|\\.)*"|r?'(?:[^'\\]|\\.)*')"""
_WORD = r"[\w.\u0300-\u036f]"
_TOKEN = re.compile(
    rf"""(?P<quoted>`[^`]*`|Q\(\s*{_STRING}\s*\))
    |(?P<string>{_STRING})
    |(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?(?!{_WORD}))
    |(?P<name>(?:{_WORD}+::)?{_WORD}+)
    |(?P<symbol>%[A-Za-z*/>]*%|\*\*|//|[<>=!]=|&&|\|\||\S)""",
    re.VERBOSE | re.DOTALL,
)
_PACKAGES = ("base", "stats", "splines", "survival", "mgcv", "rms", "boot", "gtools")
# Labels show these functions and arguments under their Python names.
_RENAMED = {"as.factor": "factor", "as.numeric": "as_numeric", "Boundary.knots": "boundary_knots"}
_ADVICE = {
    **dict.fromkeys(("&&", "and"), "Write & to combine conditions row by row."),
    **dict.fromkeys(
        ("||", "or"), "Write | for either condition, or (1 | site) for a random intercept."
    ),
    **dict.fromkeys(("if", "else"), "Write ifelse(condition, yes, no)."),
    "$": "Name the column alone, without its data frame.",
    "=": "Write == to compare.",
    "in": "Write %in%.",
    "#": "For Stata's i.a#c.x write C(a):x, and for i.a##c.x write C(a) * x.",
    "`": "A backtick is not closed.",
    **dict.fromkeys("\"'", "A quotation mark is not closed."),
}

_Item = TypeVar("_Item")


class _Token(NamedTuple):
    """A token is one name, number, string or symbol, with its position in the formula."""

    kind: str
    text: str
    start: int


def read_formula(text: str) -> tuple[Node, Node]:
    """Return the trees of the formula's left and right sides."""
    reader = _Reader(text)
    if any(token.text == "~" for token in reader.tokens[1:]):
        left = reader.expression()
        if reader.next.kind != "end":
            reader.expect("~")
            right = reader.expression()
            if reader.next.kind == "end":
                return left, right
            if reader.next.text != "~":
                reader.refuse()
    raise PredconfError(
        'A formula has the outcome, one ~, then the prediction and the confounds: "y ~ pred + '
        f'age". Got {text!r}.'
    )


class _Reader:
    """This parser reads tokens from left to right, by precedence climbing."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.place = 0
        self.tokens = [
            _Token(str(match.lastgroup), match[0], match.start()) for match in _TOKEN.finditer(text)
        ]
        self.tokens.append(_Token("end", "", len(text)))

    @property
    def next(self) -> _Token:
        return self.tokens[self.place]

    def take(self, symbol: str) -> bool:
        """Step past the next token if it is this symbol, and say whether it was."""
        found = self.next.text == symbol
        self.place += found
        return found

    def expect(self, symbol: str) -> None:
        if not self.take(symbol):
            self.refuse(f"{symbol} is missing" if self.next.kind == "end" else "")

    def refuse(self, reason: str = "", advice: str = "") -> NoReturn:
        """Raise an error that marks the next token in the formula."""
        kind, text, start = self.next
        reason = reason or ("it ends too soon" if kind == "end" else f"{text} is not expected here")
        advice = advice or _ADVICE.get(text, "")
        if not advice and any(token.text in ("lambda", "function", "for") for token in self.tokens):
            advice = "Define the function outside, and pass it in context=."
        if not advice and any(token.text == "else" for token in self.tokens):
            advice = _ADVICE["else"]
        if not advice and self.tokens[self.place - 1].text == "not":
            advice = "Write ! for not."
        marked = f"{self.text[:start]} >>>{text}<<< {self.text[start + len(text) :]}"
        raise PredconfError(
            f"Cannot read the formula: {reason}, in: {marked.strip()} {advice}".strip()
        )

    def expression(self, loosest: int = 0, colon_ends: bool = False) -> Node:
        """Read an expression whose operators have at least the precedence `loosest`.

        In a slice or a dict, a colon ends the expression. Elsewhere it is an operator.
        """
        symbol = self.next.text
        if symbol in ("-", "+", "~", "!"):
            self.place += 1
            left = nodes.unary(symbol, self.expression(NOT if symbol == "!" else SIGN, colon_ends))
        else:
            left = self.postfix(self.atom())
        while True:
            symbol = "**" if self.next.text == "^" else self.next.text
            binding = BINDING.get(symbol, -1)
            if binding < loosest or (colon_ends and symbol == ":"):
                return left
            if binding == left.binding == COMPARISON and not left.grouped:
                self.refuse("comparisons cannot be chained", "Write a < x & x < b.")
            self.place += 1
            right = self.expression(binding + (binding != POWER), colon_ends)
            left = nodes.binary(symbol, left, right)

    def atom(self) -> Node:
        """Read a name, a constant, or whatever stands in brackets."""
        kind, text, _ = self.next
        if self.take("("):
            items = self.items(")", self.expression)
            if len(items) == 1 and self.tokens[self.place - 2].text != ",":
                return items[0]._replace(grouped=True)
            return nodes.collection("tuple", items)
        if self.take("["):
            return nodes.collection("list", self.items("]", self.expression))
        if self.take("{"):
            return self.braces()
        if kind == "number":
            digits = text.removesuffix("L").replace("_", "")
            whole = nodes.Integer if text.endswith("L") else int
            node = nodes.constant(
                whole(digits) if digits.isdigit() and len(digits) < 20 else float(digits)
            )
        elif kind == "string":
            node = nodes.constant(self.string(text))
        elif kind == "quoted":
            name = text[1:-1] if text[0] == "`" else self.string(text[2:-1].strip())
            node = Node("quoted", name, (), text)
        elif kind == "name":
            package, _, name = text.rpartition("::")
            if package and package not in _PACKAGES:
                self.refuse(
                    f"R's package {package} is not available", "Pass a function in context=."
                )
            if self.tokens[self.place + 1].text == "(":
                name = _RENAMED.get(name, name)
                text = _RENAMED.get(text, text)
            node = Node("name", name, (), text)
        else:
            self.refuse()
        self.place += 1
        return node

    def string(self, text: str) -> str:
        try:
            with warnings.catch_warnings(action="ignore"):  # an unknown escape stays as typed
                return str(ast.literal_eval(text))
        except (SyntaxError, ValueError):
            self.refuse("this text has a line break or a bad escape")

    def postfix(self, node: Node) -> Node:
        """Read the calls, subscripts and attributes that follow a node."""
        while True:
            kind, text, _ = self.next
            if text == "(":
                if node.kind == "constant" or node.binding < nodes.ATOM:
                    self.refuse(advice="Is an operator missing?")
                self.place += 1
                node = nodes.call(node, self.arguments())
            elif self.take("["):
                node = nodes.index(node, self.items("]", self.subscript))
            elif kind == "name" and re.fullmatch(r"(\.[^\W\d]\w*)+", text):
                self.place += 1
                for name in text.split(".")[1:]:
                    node = nodes.attribute(node, name)
            else:
                return node

    def items(self, closing: str, read: Callable[[], _Item]) -> list[_Item]:
        """Read items that commas separate, up to the closing bracket."""
        items = []
        while not self.take(closing):
            items.append(read())
            if self.next.text != closing and not self.take(","):
                self.expect(closing)
        return items

    def arguments(self) -> list[tuple[str | None, Node]]:
        seen = set()

        def argument() -> tuple[str | None, Node]:
            key: Any = None
            if self.next.kind == "name" and self.tokens[self.place + 1].text == "=":
                key = _RENAMED.get(self.next.text, self.next.text)
                if key in seen:
                    self.refuse(f"{key}= is given twice")
                seen.add(key)
                self.place += 2
            return key, self.expression()

        return self.items(")", argument)

    def subscript(self) -> Node:
        bounds: list[Node] = []
        while not bounds or (len(bounds) < 3 and self.take(":")):
            blank = self.next.text == ":" or (bool(bounds) and self.next.text in (",", "]"))
            bounds.append(nodes.constant(None) if blank else self.expression(colon_ends=True))
        return bounds[0] if len(bounds) == 1 else nodes.span(bounds)

    def braces(self) -> Node:
        """Read a dict, or formulaic's {a + b}, which means I(a + b)."""

        def entry() -> list[Node]:
            key = self.expression(colon_ends=True)
            return [key, self.expression(colon_ends=True)] if self.take(":") else [key]

        entries = self.items("}", entry)
        if [len(entry_nodes) for entry_nodes in entries] == [1]:
            return nodes.collection("braces", entries[0])
        if any(len(entry_nodes) == 1 for entry_nodes in entries):
            self.refuse("braces hold one expression or a dict", "For several values write c(1, 2).")
        return nodes.collection("dict", [node for pair in entries for node in pair])
