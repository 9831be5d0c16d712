"""One prediction under other sets of confounds, all on the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts
from predconf._analyses.learned_standing import standings_of
from predconf._analyses.sensitivity import (
    MAIN,
    UNADJUSTED,
    checks_of,
    fit_alternatives,
    sensitivity_table,
)
from predconf._base import warn
from predconf._core.arguments import CovType, Expect
from predconf._core.calls import Call
from predconf._core.facts import ModelFacts
from predconf._core.hypothesis import Standing
from predconf._inference.partition import PARTS
from predconf._model.request import Request
from predconf._present.document import Section, Summary
from predconf._present.plots.bars import partition_bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases, shape
from predconf._present.text.sentences import flags_of, say
from predconf._results.presentable import Presentable
from predconf._storage import Deferred


def sensitivity(
    formula: str,
    data: Any,
    confound_sets: Mapping[str, str | Sequence[str]] | None = None,
    *,
    prediction: str | Sequence[str] = "pred",
    family: Any = "gaussian",
    cov_type: CovType | None = None,
    groups: Any = None,
    link: str | None = None,
    event: Any = None,
    cause: Any = None,
    weights: Any = None,
    offset: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    weight_type: str | None = None,
    strata: Any = None,
    folds: Any = None,
    repeats: Any = None,
    expect: Expect = "positive",
    imputations: Any = None,
    time: Any = None,
) -> SensitivityResults:
    """Fit the formula, and again with other confounds, on the rows that every fit can use.

    The other fits are: no confounds, each named set, each confound left out, every spline or power
    made linear, and every numeric confound made smooth. The arguments of the model and of its fit
    are as in `glm` and `Model.fit`.

    :param confound_sets: names and terms, such as ``{"size": "s(brain_volume) + sex"}``. Each
        replaces the formula's confounds. A list of terms works too.
    """
    request = Request.read(Call("sensitivity"), locals())
    analyses, checked = fit_alternatives(request, confound_sets)
    doubts = {name: [say(x, fit.call) for x in fit.doubts] for name, fit in analyses.items()}
    for doubt in dict.fromkeys(x for texts in doubts.values() for x in texts):
        warn(f"In {phrases.listing([name for name in doubts if doubt in doubts[name]])}: {doubt}")
    verdicts = Deferred(lambda: checks_of({name: analyses[name] for name in checked}))
    main = analyses[MAIN]
    standings = Deferred(lambda: standings_of(analyses, verdicts.value))
    table = sensitivity_table(analyses)
    return SensitivityResults(table, main.test().method, main.facts, verdicts, standings)


@dataclass(frozen=True, repr=False, eq=False)
class SensitivityResults(Presentable, kind="sensitivity"):
    """Made by `sensitivity`."""

    _frame: pd.DataFrame
    _method: str
    _facts: ModelFacts
    _verdicts: Deferred[dict[str, Verdicts]]
    _standings: Deferred[dict[Any, Standing]] = field(default_factory=lambda: Deferred.known({}))

    def to_frame(self) -> pd.DataFrame:
        """For each set of confounds: the partition, the test and the formula.

        ``pvalue_checked`` is that of ``test("checked")``, and ``finding`` says what it means.
        """
        return shape.with_standings(self._frame, self._standings.value)

    def summary(self) -> Summary:
        facts, adjusted = self._facts, self._frame.drop(UNADJUSTED)
        adjusted = adjusted[~adjusted[["delta", "confounds"]].round(10).duplicated()]
        deltas = adjusted["delta"]
        finding = (
            f"Over {len(adjusted)} distinct adjusted models, the increment runs from "
            f"{phrases.percent(deltas.min())} ({deltas.idxmin()}) to "
            f"{phrases.percent(deltas.max())} ({deltas.idxmax()}), "
            f"and p is at most 0.05 in {(adjusted['pvalue'] <= 0.05).sum()}."
        )
        standings = self._standings.value
        if MAIN in standings:
            finding += shape.sentence("the formula as specified", standings[MAIN])
        flags = {name: flags_of(x, facts) for name, x in self._verdicts.value.items()}
        shown = self._frame[["delta", "shared", "partial_corr", "pvalue"]].assign(
            flags=[
                ", ".join(x.check for x in flags[name]) if name in flags else "not checked"
                for name in self._frame.index
            ]
        )
        note = "These p-values are not corrected: they show robustness. Do not pick from them."
        return Summary(
            f"Sensitivity: {facts.formula}",
            finding,
            [
                ReportTable("Confounds", shown, {"partial_corr": "+.3f"}),
                *shape.table(standings),
                phrases.rows_sentence(facts),
            ],
            flags[MAIN],
            [note, *shape.legend(standings), *phrases.closing_notes(facts)],
        )

    def plot(self, *, ax: Any = None) -> Any:
        """The partition under each set of confounds."""
        frame = self._frame.rename(columns={"delta": "prediction"})[list(PARTS)]
        return partition_bars(frame, f"Share of {self._facts.variation}", ax)

    def _section(self) -> Section:
        methods = (
            f"{phrases.model_methods(self._facts)} The analysis, with its "
            f"{self._method}, was repeated on the same rows with "
            f"{len(self._frame) - 1} other sets of confounds."
        )
        figure = self._figure("The partition under each set of confounds.")
        return Section(
            self.summary(), methods, [figure], [ReportTable("Confounds", self._frame[["formula"]])]
        )
