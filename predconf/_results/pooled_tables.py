"""This module opens pooled results in version 1 of the stored format: tables, without fits."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from predconf._core.arguments import Alternative, PlotKind, TestKind
from predconf._core.hypothesis import HypothesisTest
from predconf._inference.estimates.pvalues import no_test
from predconf._inference.partition import PARTS
from predconf._present.document import Section, Summary
from predconf._present.plots import bars
from predconf._present.text import phrases
from predconf._present.text.sentences import flags_of
from predconf._results.concluding import columns_of_test
from predconf._results.pooling import PooledResults, more_imputations, spread_of
from predconf._results.presentable import Presentable
from predconf._results.quantities import NoPooledForm
from predconf._results.summary import coefficient_table


class PooledTables(PooledResults, kind="pooled"):
    """These results have the members that were stored. The others need the fits, and say so.

    No correction can be made, so the stored test is the answer only where no check had failed.
    """

    def __init__(self, record: dict[str, Any]) -> None:
        self._stored = record
        vars(self)["_verdicts"] = record["_verdicts"].value

    def _record(self) -> dict[str, Any]:
        return self._stored

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls(record)

    def __getattr__(self, name: str) -> Any:
        raise NoPooledForm(
            f"This result was stored by an earlier release without its fits, so it has no {name}. "
            "Pool the fits again."
        )

    _analysis = property(lambda self: self.__getattr__("answer to this question"))
    _facts = property(lambda self: self._stored["_facts"])
    fmi = property(lambda self: self._stored["fmi"])
    effect = property(lambda self: self._stored["_effect"].copy())
    coefficients = property(lambda self: self._stored["_coefficients"].copy())
    partition = property(lambda self: self._stored["_each"][list(PARTS)].mean())
    partial_r2 = property(lambda self: float(self._stored["_each"]["partial_r2"].mean()))
    partial_corr = property(
        lambda self: float(np.tanh(np.arctanh(self._stored["_each"]["partial_corr"]).mean()))
    )

    increment = property(lambda self: float(self.partition["prediction"]))
    pvalue = property(lambda self: self.test().pvalue)
    corrected = property(lambda self: self.__getattr__("corrected") if self._flagged else self)
    _flagged = property(lambda self: any(verdict.flagged for verdict in self._verdicts.values()))

    def test(
        self, kind: TestKind | None = None, alternative: Alternative | None = None
    ) -> HypothesisTest:
        stored = self._stored["_test"]
        if alternative or kind not in (None, "checked", "formula"):
            return super().test(kind, alternative)
        if kind == "formula" or not self._flagged:
            return stored
        reason = "a check failed, and its correction needs the fits; pool them again"
        return no_test(stored.method, np.ravel(stored.df)[0], reason)

    def headline(self) -> pd.DataFrame:
        test = self.test()
        partition = self.partition
        row = {"nobs": self.nobs, "delta": self.increment, **dict(partition.iloc[1:])}
        row |= {"partial_corr": self.partial_corr, "partial_r2": self.partial_r2}
        row |= columns_of_test(test, self.effect)
        row |= {"delta_formula": self.increment, "pvalue_formula": self.test("formula").pvalue}
        return pd.DataFrame([row], [", ".join(self._facts.prediction)])

    def plot(self, kind: PlotKind = "partition", term: str | None = None, **options: Any) -> Any:
        if kind != "partition" or term or set(options) - {"ax"}:
            return super().plot(kind, term, **options)
        each = (
            self._stored["_each"][list(PARTS)]
            .iloc[:20]
            .rename(lambda position: f"imputation {position + 1}")
        )
        frame = pd.concat([self.partition.to_frame("pooled").T, each])
        return bars.partition_bars(frame, f"Share of {self._facts.variation}", **options)

    def summary(self) -> Summary:
        facts = self._facts
        partition = self.partition
        increments = list(self._stored["_each"]["prediction"])
        return Summary(
            f"Pooled {phrases.model_name(facts)}: {facts.formula}",
            f"{phrases.partition_sentence(facts, partition)} ({phrases.state_test(self.test())}).",
            [
                phrases.partition_table(facts, {facts.symbol: partition}),
                phrases.effect_sentence(self.effect, self._stored["_effect_name"], facts),
                spread_of(increments, self.fmi),
                phrases.rows_sentence(facts),
            ],
            flags_of(self._verdicts, facts),
            [*more_imputations(len(increments), self.fmi), *phrases.closing_notes(facts)],
        )

    def _printed(self) -> Summary:
        return self.summary()

    def report(self, path: str | PathLike[str], **settings: Any) -> None:
        if set(settings) - {"title"}:
            return super().report(path, **settings)
        return Presentable.report(self, path, **settings)

    def _sections(self, contents: Any = None) -> list[Section]:
        facts = replace(self._facts, imputations=len(self._stored["_each"]))
        methods = (
            f"{phrases.model_methods(facts)} {phrases.test_methods(self._stored['_test'], facts)}"
        )
        figure = self._figure("The partition in each imputation.")
        return [Section(self.summary(), methods, [figure], [coefficient_table(self)])]
