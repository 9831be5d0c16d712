"""One result from the fits of multiply imputed data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts, usual_verdicts
from predconf._base import PredconfError
from predconf._core.calls import Call
from predconf._model.analysis import Analysis
from predconf._present.document import Summary
from predconf._present.text import phrases
from predconf._results.quantities import NoPooledForm
from predconf._results.results import Results
from predconf._results.summary import summarize

if TYPE_CHECKING:
    from predconf._results.model import Model


def pool(results: Iterable[Results]) -> PooledResults:
    """Combine the fits of multiply imputed data by Rubin's rules. predconf does not impute.

    The imputation model must hold the outcome, the prediction and the confounds.

    :param results: one fit or cross-validation of the same formula for each imputed data set.
    """
    fits = list(results) if isinstance(results, Iterable) else []
    if len(fits) < 2 or not all(
        isinstance(fit, Results) and not isinstance(fit, PooledResults) for fit in fits
    ):
        raise PredconfError(
            "pool takes two fitted results or more, one for each imputed data set: "
            "pool([ols(formula, d).fit() for d in imputed])."
        )
    return PooledResults(fits, fits[0]._analysis.call)


class PooledResults(Results, kind="pooled fits"):
    """The results of multiply imputed data. Made by `pool`, or by ``fit(imputations=...)``.

    It has the members of `Results`, by Rubin's rules. The likelihood, the permutation test and the
    hand-overs have no pooled form, and are refused.
    """

    def __init__(self, fits: Sequence[Results], call: Call) -> None:
        #: The results of each imputation.
        self.fits = list(fits)
        self._analysis = Analysis.pooled([fit._analysis for fit in fits], call)

    def _arguments(self) -> dict[str, Any]:
        return {"fits": self.fits, "call": self._analysis.call}

    def __dir__(self) -> list[str]:
        return [x for x in super().__dir__() if x not in ("model", "deviance", "llf", "aic")]

    @cached_property
    def _verdicts(self) -> Verdicts:
        return usual_verdicts([fit._verdicts for fit in self.fits])

    @property
    def model(self) -> Model:
        """Refused, as each of `fits` has its own."""
        raise NoPooledForm("model has no pooled form. Each of results.fits has its own.")

    @property
    def fmi(self) -> float:
        """The fraction of the information about the prediction that is missing."""
        return self._analysis.default_test[1]

    def to_frame(self) -> pd.DataFrame:
        """The row of `headline`, with ``fmi``."""
        return self.headline().assign(fmi=self.fmi)

    def _numbers(self) -> dict[str, Any]:
        return super()._numbers() | {"imputations": len(self.fits), "fmi": self.fmi}

    def summary(self) -> Summary:
        """The finding with its tables, flags and notes. It runs `diagnose`."""
        summary = summarize(self, f"Pooled {phrases.model_name(self._facts)}")
        return with_imputations(summary, [x.partition["prediction"] for x in self.fits], self.fmi)


def with_imputations(summary: Summary, increments: Sequence[float], fmi: float) -> Summary:
    spread = (
        f"Over {len(increments)} imputations the increment runs from {min(increments):.4f} to "
        f"{max(increments):.4f}. The fraction of missing information is {fmi:.2f}."
    )
    notes = list(summary.notes)
    if len(increments) < min(100 * fmi, 100):
        notes.insert(
            0, f"With so much missing, {100 * fmi:.0f} imputations would give a steadier p."
        )
    return replace(summary, body=[*summary.body[:2], spread, *summary.body[2:]], notes=notes)
