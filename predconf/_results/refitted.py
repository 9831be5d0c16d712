"""This module turns the analysis of a corrected model into ordinary results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from predconf._base import PredconfError
from predconf._core.calls import OF_FIT, Call
from predconf._model.analysis import Analysis
from predconf._results.model import Model
from predconf._results.pooling import PooledResults
from predconf._results.results import Results


def results_of(analysis: Analysis) -> Results:
    """Wrap a corrected analysis as results, which are pooled if it has imputations."""
    if analysis.imputations == 1:
        return RefittedResults(analysis)
    call = analysis.call
    alone = replace(
        call, options={name: text for name, text in call.options.items() if name != "imputations"}
    )
    return PooledResults(
        [RefittedResults(imputation) for imputation in analysis.by_imputation(alone)], call
    )


class RefittedResults(Results, kind="refitted"):
    """These are the results of a model that a correction made, with any repeats of it."""

    def __init__(self, analysis: Analysis | Mapping[str, Any]) -> None:
        self._source = analysis  # a stored one is fitted when it is first needed

    @cached_property
    def _analysis(self) -> Analysis:
        source = self._source
        return source if isinstance(source, Analysis) else Analysis.from_record(source)

    @property
    def model(self) -> Model:
        """This is the corrected `Model`. With repeats, it is that of the first."""
        call = self._analysis.call
        options = {name: text for name, text in call.options.items() if name not in OF_FIT}
        return Model(self._analysis.first.as_given, Call(call.function, options))

    def _arguments(self) -> dict[str, Any]:
        return {"analysis": self._analysis.to_record()}

    def _updated(self, change: str, data: object, options: Mapping[str, Any]) -> Results:
        raise PredconfError(
            "A corrected model follows from the checks of the formula as typed. Update those "
            "results, and take their corrected model."
        )
