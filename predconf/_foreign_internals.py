"""Every use of another library's private parts is here, so that an upgrade breaks one file.

No function imports its library before it is called, as several libraries load on first use.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def unpacked_bytes(source: Any) -> bytes:
    """Read a path or a stream, and let pandas unpack it by the ending of its name."""
    from pandas.io.common import get_handle

    with get_handle(source, "rb", compression="infer", is_text=False) as file:
        return bytes(file.handle.read())


def stored_cells(sheet: Any) -> dict[tuple[int, int], Any]:
    """Return the cells that an openpyxl sheet holds, by row and column.

    The public ways to list them would create every cell up to the last formatted one.
    """
    cells: dict[tuple[int, int], Any] = sheet._cells
    return cells


def word_xml(part: Any) -> Any:
    """Return the XML element behind a python-docx row, cell, paragraph or picture."""
    from docx.shape import InlineShape
    from docx.table import _Row

    if isinstance(part, InlineShape):
        return part._inline
    return part._tr if isinstance(part, _Row) else part._element


def call_with_state(transform: Callable[..., Any], state: Any, *args: Any, **options: Any) -> Any:
    """Call a formulaic transform, which keeps in `state` what it needs for new rows."""
    return transform(*args, _state=state, **options)


def take_features(features: Any, places: Any, axis: int = 0) -> Any:
    """Take rows or columns of an array, data frame, sparse matrix or list."""
    from sklearn.utils import _safe_indexing

    return _safe_indexing(features, places, axis=axis)


def pca_solver(pca: Any) -> str | None:
    """Return the solver that a fitted PCA chose, which `svd_solver="auto"` does not tell."""
    return getattr(pca, "_fit_svd_solver", None)


def unwrapped_results(results: Any) -> Any:
    """Return the statsmodels results behind the wrapper that adds pandas' labels."""
    return getattr(results, "_results", results)


def called_by_summary_col() -> bool:
    """Say whether statsmodels' tables called the caller. They have no hook by which to refuse."""
    # The caller's own wrapper, `with_spellings`, stands between them.
    return sys._getframe(3).f_globals.get("__name__") == "statsmodels.iolib.summary2"


def forget_standard_errors(results: Any) -> None:
    """Make statsmodels compute the standard errors again, after its covariance was replaced."""
    getattr(results, "_cache", {}).pop("bse", None)
