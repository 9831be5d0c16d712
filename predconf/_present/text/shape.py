"""Whether a finding stands after the checks of the confounds' shape, in words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from predconf._core.calls import FIT_ALONE
from predconf._core.facts import ModelFacts
from predconf._core.hypothesis import Conclusion
from predconf._present.tables import ReportTable
from predconf._present.text import phrases

_CLAUSES = {
    "survives": (
        ", and the finding survives, although the formula misses a shape of the confounds "
        "({learned})"
    ),
    "explained": (
        ", but that can be explained by a shape of the confounds which the formula misses "
        "({learned})"
    ),
    "not run": (
        ", but the formula misses a shape of the confounds, which may explain that: to find out, "
        "use {call}"
    ),
}
_MEANINGS = {
    "survives": "the finding survives the learned test, although the formula misses a shape.",
    "explained": "a shape of the confounds, which the formula misses, can explain the finding.",
    "not run": f"the formula misses a shape of the confounds, which may explain it. {FIT_ALONE}",
}
_METHODS = (
    " As the formula missed a shape of the confounds, the prediction was tested again with that "
    "shape learned from the data: by smooths, by cross-fitted trees and kernel ridge regression, "
    "and by comparing neighbouring rows, with a margin for what these leave. The larger of the "
    "two p-values decides the finding."
)


def clause(standing: Conclusion, facts: ModelFacts) -> str:
    """The end of a summary's first sentence. It is empty where the checks found no shape."""
    learned = ""
    if test := standing.learned:
        turned = standing.checked is not None and standing.checked.pvalue == 1 > test.pvalue
        learned = (
            f"learned test: {'OPPOSITE direction, ' if turned else ''}{phrases.state_test(test)}; "
            f"about {phrases.percent(test.increment)} remains"
        )
    return _CLAUSES.get(standing.status, "").format(learned=learned, call=facts.call.checked)


def sentence(subject: str, standing: Conclusion) -> str:
    """On one of several fits, to follow another sentence."""
    meaning = _MEANINGS.get(standing.status)
    return f" For {subject}, {meaning}" if meaning else ""


def methods(standing: Conclusion) -> str:
    return _METHODS if standing.learned else ""


def with_standings(frame: pd.DataFrame, standings: Mapping[Any, Conclusion]) -> pd.DataFrame:
    """A copy of a table of fits, with the p-value that stands for each and what it means."""
    if not standings:
        return frame.copy()
    each = [standings.get(name) for name in frame.index]
    return frame.assign(
        pvalue_checked=[x.checked.pvalue if x and x.checked else np.nan for x in each],
        finding=[x.status if x else "not checked" for x in each],
    )


def table(standings: Mapping[Any, Conclusion]) -> list[ReportTable]:
    """For the summary of several fits. There is none where no formula misses a shape."""
    if all(x.checked and not x.learned for x in standings.values()):
        return []
    remaining = [x.learned.increment if x.learned else np.nan for x in standings.values()]
    frame = pd.DataFrame({"remaining": remaining}, pd.Index(list(standings), tupleize_cols=False))
    return [ReportTable("After the checks of shape", with_standings(frame, standings))]


def legend(standings: Mapping[Any, Conclusion]) -> list[str]:
    """Notes on the words in such a table."""
    present = {x.status for x in standings.values()}
    return [f'"{x}": {text}' for x, text in _MEANINGS.items() if x in present]
