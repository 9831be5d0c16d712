"""This module sets the largest sizes of a design. Each is checked before memory is asked for."""

from predconf._base import MAX_CELLS, PredconfError

MAX_COLUMNS = 3_000  # beside the largest factor, which takes no columns
MAX_ROWS = 50_000_000  # that frequency weights may stand for
MAX_BASIS = 200  # df, k or knots of one spline
MAX_DEGREE = 20
MAX_TERMS = 1_000
MAX_FORMULA = 50_000  # characters
MAX_SEQUENCE = 100_000  # values that 1:n or seq() makes
MAX_CLASSES = 50
MAX_UNPACKED = 2_000_000_000  # bytes in a compressed file
MAX_LEVEL_SHARE = 0.9  # a factor with more levels than this share of the rows is an identifier


def check_size(columns: int, rows: int, culprit: str) -> None:
    """Refuse a model matrix that is too large, and name the term that made it so."""
    if columns > MAX_COLUMNS:
        raise PredconfError(
            f"With {culprit} the model has {columns:,} columns; the limit is {MAX_COLUMNS:,}. "
            "Drop the term, or merge its levels."
        )
    if columns * rows > MAX_CELLS:
        raise PredconfError(
            f"With {culprit} the model has {rows:,} rows by {columns:,} columns; the limit is "
            f"{MAX_CELLS:,} cells. Use fewer terms or a smaller basis."
        )


def check_length(length: float) -> int:
    """Give the length of a sequence such as 1:n, or refuse one that is too long."""
    if not 0 <= length <= MAX_SEQUENCE:
        raise PredconfError(f"a sequence must have from 0 to {MAX_SEQUENCE:,} values")
    return int(length)
