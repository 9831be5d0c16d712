"""This module fits one prediction under other sets of confounds, all on the same rows."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts
from predconf._analyses.sensitivity import (
    MAIN,
    UNADJUSTED,
    conclude_each,
    fit_alternatives,
    sensitivity_table,
)
from predconf._base import warn
from predconf._core.arguments import (
    Column,
    CovType,
    Data,
    Expect,
    FamilyChoice,
    LinkName,
    Missing,
    WeightType,
)
from predconf._core.calls import Call
from predconf._core.facts import ModelFacts
from predconf._core.parallel import check_jobs
from predconf._core.parameters import with_shared_parameters
from predconf._inference.partition import PARTS
from predconf._model.request import Request
from predconf._model.subset import on_subset
from predconf._present.document import Section, Summary
from predconf._present.plots.bars import partition_bars
from predconf._present.tables import ReportTable
from predconf._present.text import conclusion, phrases, several_fits
from predconf._present.text.sentences import flags_of, say
from predconf._results.checked_rows import checked_rows, with_checked, without_standings
from predconf._results.presentable import Presentable
from predconf._storage import Deferred

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@with_shared_parameters
def sensitivity(
    formula: str,
    data: Data,
    confound_sets: Mapping[str, str | Sequence[str]] | None = None,
    *,
    prediction: str | Sequence[str] = "pred",
    family: FamilyChoice = "gaussian",
    cov_type: CovType | None = None,
    groups: Column | None = None,
    link: LinkName | None = None,
    event: Hashable | None = None,
    cause: Hashable | None = None,
    weights: Column | None = None,
    offset: Column | None = None,
    missing: Missing = "drop",
    context: Mapping[str, object] | None = None,
    weight_type: WeightType | None = None,
    strata: Column | None = None,
    folds: Column | bool | None = None,
    repeats: Column | None = None,
    expect: Expect = "positive",
    imputations: Column | None = None,
    time: Column | bool | None = None,
    subset: Column | None = None,
    training: Data | None = None,
    correct: bool = True,
    n_jobs: int | None = None,
) -> SensitivityResults:
    """Ask whether a finding depends on which confounds were chosen, and on how they are modelled.

    The formula is fitted as it is, and again: with no confounds, with each of `confound_sets`, with
    each confound left out, with every spline or power made linear, and with every numeric confound
    made smooth. All fits use the same rows, and each is checked and corrected as if it were made
    alone.

    :param confound_sets: other confounds to try, each with a name, such as ``{"size":
        "s(brain_volume) + sex"}``. Each set replaces the formula's confounds, and may also be a
        list of terms.
    :returns: `SensitivityResults`, with the increment and the test of each fit.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.sensitivity("progression ~ pred + age", data, {"both": "age + sex"})
    >>> results.to_frame()[["delta", "shared"]].round(3)
                  delta  shared
    unadjusted    0.324   0.000
    both          0.330  -0.005
    as specified  0.288   0.036
    linear        0.288   0.036
    smooth        0.287   0.038
    """
    request = on_subset(Request.read(Call("sensitivity"), locals()), subset)
    check_jobs(n_jobs)
    analyses = fit_alternatives(request, confound_sets)
    fit_warnings = {
        name: [say(warning, fit.call) for warning in fit.fit_warnings]
        for name, fit in analyses.items()
    }
    for warning_text in dict.fromkeys(text for texts in fit_warnings.values() for text in texts):
        affected = [name for name in fit_warnings if warning_text in fit_warnings[name]]
        warn(f"In {phrases.listing(affected)}: {warning_text}")
    fits = conclude_each(analyses, n_jobs)
    return SensitivityResults(
        sensitivity_table(analyses, fits),
        fits[MAIN].answer.test.method,
        analyses[MAIN].facts,
        Deferred(lambda: {name: fit.uncured() for name, fit in fits.items()}),
        checked_rows(fits),
        {name: conclusion.corrections(fit.answer) for name, fit in fits.items()},
    )


@dataclass(frozen=True, repr=False, eq=False)
class SensitivityResults(Presentable, kind="sensitivity"):
    """These results hold one prediction's increment under several sets of confounds.

    `sensitivity` makes them.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.sensitivity("progression ~ pred + age + sex", data)
    >>> print(results.summary().finding)
    Over 4 distinct adjusted models, the increment runs from 28.8% (without sex) to 36.7% (without
    age), and p is at most 0.05 in 4 of them.
    """

    _frame: pd.DataFrame
    #: This names the test of the main formula's conclusion.
    _method: str
    _facts: ModelFacts
    _verdicts: Deferred[dict[str, Verdicts]]
    #: These are each fit's corrected p-value and status, even with ``correct=False``.
    _checked: Deferred[dict[Any, tuple[float, str]]] = field(
        default_factory=lambda: Deferred.known({})
    )
    _corrections: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**without_standings(record))

    def to_frame(self) -> pd.DataFrame:
        """Give the partition, the test and the formula for each set of confounds.

        :returns: a data frame with a row for each fit, which holds its conclusion. ``delta`` is the
            increment beyond its confounds, with the limits ``low`` and ``high``. ``delta_formula``
            and ``pvalue_formula`` are those of its formula as typed. ``pvalue_checked`` and
            ``finding`` equal ``pvalue`` and ``status``, but are corrected even with
            ``correct=False``.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.sensitivity("progression ~ pred + age + sex", data)
        >>> results.to_frame()[["delta", "status"]].round(3)
                      delta       status
        unadjusted    0.324  significant
        as specified  0.330  significant
        without age   0.367  significant
        without sex   0.288  significant
        linear        0.330  significant
        smooth        0.329  significant
        """
        return with_checked(self._frame, self._checked.value)

    def summary(self) -> Summary:
        facts = self._facts
        adjusted = self._frame.drop(UNADJUSTED)
        adjusted = adjusted[~adjusted[["delta", "confounds"]].round(10).duplicated()]
        deltas = adjusted["delta"]
        finding = (
            f"Over {len(adjusted)} distinct adjusted models, the increment runs from "
            f"{phrases.percent(deltas.min())} ({deltas.idxmin()}) to "
            f"{phrases.percent(deltas.max())} ({deltas.idxmax()}), and p is at most 0.05 in "
            f"{(adjusted['pvalue'] <= 0.05).sum()} of them."
        )
        flags = {name: flags_of(verdicts, facts) for name, verdicts in self._verdicts.value.items()}
        columns = ["delta", "low", "high", "shared", "pvalue", "status"]
        if any(self._corrections.values()):
            columns.append("delta_formula")
        shown = self._frame.filter(columns)
        if any(flags.values()):
            shown["flags"] = [
                ", ".join(flag.check for flag in flags[name]) if name in flags else "not checked"
                for name in shown.index
            ]
        note = (
            "delta is the increment beyond each row's confounds, with its 95% limits. The "
            "p-values are not corrected "
            "for their number: they show whether the finding depends on the confounds chosen. Do "
            "not pick the smallest."
        )
        return Summary(
            f"Sensitivity: {facts.formula}",
            finding,
            [
                ReportTable("Confounds", shown),
                *several_fits.corrections_by_fit(self._corrections),
                phrases.rows_sentence(facts),
            ],
            flags[MAIN],
            [note, *several_fits.legend(shown.get("status", [])), *phrases.closing_notes(facts)],
        )

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the partition as one stacked bar for each set of confounds.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> ax = pc.sensitivity("progression ~ pred + sex", data).plot()
        """
        frame = self._frame.rename(columns={"delta": "prediction"})[list(PARTS)]
        return partition_bars(frame, f"Share of {self._facts.variation}", ax)

    def _section(self) -> Section:
        methods = (
            f"{phrases.model_methods(self._facts)} The analysis, with its "
            f"{self._method}, was repeated on the same rows with "
            f"{len(self._frame) - 1} other sets of confounds."
        )
        methods = " ".join([methods, *several_fits.corrections_by_fit(self._corrections)])
        figure = self._figure("The partition under each set of confounds.")
        return Section(
            self.summary(), methods, [figure], [ReportTable("Confounds", self._frame[["formula"]])]
        )
