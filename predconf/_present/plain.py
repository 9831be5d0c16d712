"""This module turns results into the plain values that JSON has."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._core.hypothesis import HypothesisTest
from predconf._present.tables import row_label


def plain(value: Any) -> Any:
    """Give a value as dicts, lists, numbers and text.

    A table becomes its rows by label. JSON has neither NaN nor infinity, so they become None.
    """
    if isinstance(value, pd.DataFrame):
        return plain(dict(zip(_keys(value.index), value.to_dict("records"), strict=True)))
    if isinstance(value, HypothesisTest):
        df, df_denom = np.append(value.df, np.nan)[:2]
        fields = {name: item for name, item in asdict(value).items() if name != "distribution"}
        return plain(fields | {"df": df, "df_denom": df_denom})
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, Mapping | pd.Series):
        return {row_label(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value if isinstance(value, bool | int | float) else str(value)


def _keys(index: pd.Index) -> list[str]:
    """Give each row's label as text. Rows that share a label are numbered, so that none is lost."""
    labels = pd.Series([row_label(label) for label in index], dtype=object)
    earlier = labels.groupby(labels).cumcount()
    return [
        f"{label} ({count + 1})" if count else label
        for label, count in zip(labels, earlier, strict=True)
    ]
