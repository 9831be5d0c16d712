"""Maps of several axes, such as time by time, as columns."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from predconf._base import PredconfError


def flatten(predictions: Any, outcomes: Any) -> tuple[Any, Any, tuple[int, ...]]:
    """Both as rows by columns, and the shape of a row where one had more axes."""
    first, second = (
        x.shape[1:] if isinstance(x, np.ndarray) and x.ndim > 2 else ()
        for x in (predictions, outcomes)
    )
    if first and second and first != second:
        raise PredconfError(
            f"A row of predictions has the shape {first}, but a row of outcomes has {second}."
        )
    return (
        _as_frame(predictions) if first else predictions,
        _as_frame(outcomes) if second else outcomes,
        first or second,
    )


def _as_frame(values: Any) -> Any:
    columns = pd.MultiIndex.from_product([range(size) for size in values.shape[1:]])
    return pd.DataFrame(values.reshape(len(values), len(columns)), columns=columns, copy=False)
