"""This module presents results to maketables, through that package's plug-in attributes.

They cannot be attributes of the results themselves: maketables takes anything that has ``params``,
``bse`` and ``pvalues`` for a statsmodels fit, and then never looks for a plug-in.
"""

from __future__ import annotations

from typing import Any

import pandas as pd

from predconf._present.tables import format_cell, format_pvalue, row_label
from predconf._results.concluding import Concluding

_COLUMNS = {"estimate": "b", "std_error": "se", "statistic": "t", "pvalue": "p"}
_LIMITS = {"low": "ci95l", "high": "ci95u"}
_MEMBERS = {"N": "nobs", "se_type": "cov_type", "r2": "rsquared", "adj_r2": "rsquared_adj"}
_MEMBERS |= {"ll": "llf", "aic": "aic", "bic": "bic"}
# maketables puts labels into LaTeX as they are, so these have no percent sign or Greek letter.
# It takes them from the first column alone, so they must hold whether or not a fit was corrected.
_LABELS = {
    "increment": "Increment beyond the confounds",
    "increment_ci": "Its 95 percent interval",
    "increment_pvalue": "Its p-value, after any corrections",
    "status": "Conclusion (coefficients and R2 are uncorrected)",
    "shared": "Shared with the confounds",
}


class TableColumn:
    """This is one fit as a column of an ``ETable``: its coefficients, and then its conclusion."""

    def __init__(self, results: Concluding) -> None:
        self._results = results
        self._linear = results._analysis.first.outcome.linear
        self.__maketables_depvar__ = results._facts.outcome
        self.__maketables_stat_labels__ = dict(_LABELS)

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        names = _COLUMNS | _LIMITS
        table = self._results.coefficients[list(names)].rename(columns=names)
        return table.set_axis(pd.Index(map(row_label, table.index), name="Coefficient"))

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        share = "r2" if self._linear else "pseudo_r2"
        # The coefficients are as typed, so a reader must see that the increment is not.
        status = ["status"] if self._results._answer.steps else []
        return ["N", share, "increment", "increment_ci", "increment_pvalue", *status]

    def __maketables_stat__(self, key: str) -> Any:
        results = self._results
        if key in _MEMBERS:
            return getattr(results, _MEMBERS[key], None)
        if key == "pseudo_r2":
            return None if self._linear else float(results.explained["full"])
        if key not in _LABELS:
            return None
        answer = results._answer
        shares = (answer.increment, answer.low, answer.high, answer.partition[1])
        increment, low, high, shared = (format_cell(float(share)) for share in shares)
        return {
            "increment": increment,
            "increment_ci": f"{low} to {high}",
            "increment_pvalue": None if answer.test.reason else format_pvalue(answer.test.pvalue),
            "status": f"{answer.status} (corrected)" if answer.steps else answer.status,
            "shared": shared,
        }[key]
