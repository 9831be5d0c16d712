"""Whether a finding stands after the checks of the confounds' shape, in words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from predconf._core.calls import FIT_ALONE
from predconf._core.hypothesis import Standing
from predconf._present.tables import ReportTable

_MEANINGS = {
    "survives": "the finding survives the learned test, although the formula misses a shape.",
    "explained": "a shape of the confounds, which the formula misses, can explain the finding.",
    "not run": f"the formula misses a shape of the confounds, which may explain it. {FIT_ALONE}",
}


def sentence(subject: str, standing: Standing) -> str:
    """On one of several fits, to follow another sentence."""
    meaning = _MEANINGS.get(standing.status)
    return f" For {subject}, {meaning}" if meaning else ""


def with_standings(frame: pd.DataFrame, standings: Mapping[Any, Standing]) -> pd.DataFrame:
    """A copy of a table of fits, with the p-value that stands for each and what it means."""
    if not standings:
        return frame.copy()
    each = [standings.get(name) for name in frame.index]
    return frame.assign(
        pvalue_checked=[x.checked.pvalue if x and x.checked else np.nan for x in each],
        finding=[x.status if x else "not checked" for x in each],
    )


def table(standings: Mapping[Any, Standing]) -> list[ReportTable]:
    """For the summary of several fits. There is none where no formula misses a shape."""
    if all(x.checked and not x.learned for x in standings.values()):
        return []
    remaining = [x.learned.increment if x.learned else np.nan for x in standings.values()]
    frame = pd.DataFrame({"remaining": remaining}, pd.Index(list(standings), tupleize_cols=False))
    return [ReportTable("After the checks of shape", with_standings(frame, standings))]


def legend(standings: Mapping[Any, Standing]) -> list[str]:
    """Notes on the words in such a table."""
    present = {x.status for x in standings.values()}
    return [f'"{x}": {text}' for x, text in _MEANINGS.items() if x in present]
