"""This module holds what every layer shares: the error, the warning and checks of arguments."""

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

VERSION = "0.2.0"

Array: TypeAlias = NDArray[Any]

MAX_CELLS = 500_000_000  # rows times columns of a model: 4 GB for each copy

_PACKAGE = str(Path(__file__).parent)


class PredconfError(ValueError):
    """This error says that the input cannot be analysed, with the cause and the remedy.

    It is a ``ValueError``.

    >>> import predconf as pc
    >>> try:
    ...     pc.ols("progression ~ pred + bmj", pc.datasets.load_diabetes())
    ... except pc.PredconfError as error:
    ...     print(error)
    The data have no column 'bmj'. Did you mean 'bmi'?
    """

    __module__ = "predconf"


class PredconfWarning(UserWarning):
    """This warning says that a result was computed, but that there is a reason to doubt it.

    To make a script stop at one, use ``warnings.simplefilter("error", pc.PredconfWarning)``.

    >>> import warnings
    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> data["pred"] = data["progression"]
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     results = pc.ols("progression ~ pred + bmi", data).fit()
    >>> print(caught[0].message)
    The prediction 'pred' reproduces the outcome exactly. Did it leak? Check that the outcome was
    not among the model's features.
    """

    __module__ = "predconf"


def warn(message: str) -> None:
    """Issue a `PredconfWarning` that points at the user's line, and not at predconf's."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(message, PredconfWarning, stacklevel=level)


def quoted(values: Iterable[Any], most: int = 6) -> str:
    """List the first few values in quotes, for a message."""
    shown = [repr(str(value)) for value in values]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def nearest(name: str, known: Iterable[str]) -> str:
    """Write a sentence that offers the known names that are closest to a misspelt one."""
    folded = {other.strip().casefold(): other for other in known}
    close = get_close_matches(name.strip().casefold(), folded, n=3, cutoff=0.6)
    if close:
        return f"Did you mean {quoted(folded[other] for other in close)}?"
    return f"Available: {quoted(folded.values(), most=12)}."


def check_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    """Refuse an argument that is not one of these strings."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise PredconfError(f"{name} must be one of {quoted(choices, most=12)}; got {value!r}.")


def check_count(name: str, value: Any, low: int, high: int) -> int:
    """Give an argument as an int, or refuse one that is not a whole number in this range."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or not low <= value <= high:
        raise PredconfError(f"{name} must be a whole number from {low} to {high:,}; got {value!r}.")
    return int(value)


def check_level(name: str, value: Any) -> float:
    """Give an argument as a float, or refuse one that is not strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise PredconfError(f"{name} must lie between 0 and 1; got {value!r}.")
    return float(value)
