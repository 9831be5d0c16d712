"""This module defines the flags that say how a file is read."""

from __future__ import annotations

import argparse
from collections.abc import Callable

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def whole_number(least: int) -> Callable[[str], int]:
    """Return an argparse type that accepts whole numbers from `least` upwards."""

    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"needs a whole number from {least}, not {text!r}")
        return int(text)

    return convert


def _separator(text: str) -> str:
    text = _SEPARATORS.get(text, text)
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError("needs one character, or the word tab or space")
    return text


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    add("--sep", type=_separator, metavar="CHAR", help="default: what separates the header's names")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--thousands", choices=(".", ",", "'", " "), metavar="MARK", help="the mark in 1,234")
    add("--encoding", metavar="NAME", help="default: what the file states, or else utf-8")
    add(
        "--skip-rows", type=whole_number(0), metavar="N", help="the number of rows above the header"
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    for flag, meaning in (("--na", "a missing-value code"), ("--not-na", "a real label, as NA")):
        add(flag, action="append", default=[], metavar="CODE", help=f"{meaning}; may be repeated")
    add(
        "--similar-labels",
        choices=("merge", "keep"),
        help="what to do with labels such as Male and male, or 7 and 07",
    )
    add("--ignore-value-labels", action="store_true", help="use labelled values as numbers")
