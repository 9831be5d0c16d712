"""This module says how strong an unmeasured confound would have to be."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from predconf._analyses import bounds
from predconf._analyses.concluded_fit import ConcludedFit
from predconf._base import PredconfError, check_level
from predconf._core.facts import ModelFacts
from predconf._core.hypothesis import HypothesisTest
from predconf._core.parameters import with_shared_parameters
from predconf._present.document import Section, Summary
from predconf._present.plots import graphs
from predconf._present.tables import ReportTable
from predconf._present.text import conclusion, phrases
from predconf._results.presentable import Presentable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def robustness(fit: ConcludedFit, benchmark: Any, alpha: float) -> RobustnessResults:
    """Find how strong an unmeasured confound must be to overturn the conclusion."""
    alpha = check_level("alpha", alpha)
    analysis = fit.corrected
    answer = fit.answer
    test = bounds.to_overturn(analysis, answer.test)
    if test.reason:
        raise PredconfError(f"There is no test to overturn, as {test.reason}.")
    if analysis.first.leaks:
        raise PredconfError("The prediction reproduces the outcome, so no confound could matter.")
    value, value_alpha = bounds.robustness_values(analysis, alpha, test)
    return RobustnessResults(
        value if answer.increment > 0 else 0.0,
        value_alpha if answer.test.pvalue <= alpha else 0.0,
        alpha,
        bounds.benchmark_table(fit.typed, analysis, test, benchmark, alpha),
        test,
        analysis.mean(bounds.partial_f),
        analysis.first.outcome.linear and not analysis.facts.smooth,
        fit.typed.facts,
        conclusion.corrections(answer),
        answer.efficiency,
    )


def robustness_sentence(value: float, value_alpha: float, alpha: float = 0.05) -> str:
    return (
        f"An unmeasured confound that explained {phrases.percent(value)} of what is left of both "
        f"outcome and prediction would explain the increment away; {phrases.percent(value_alpha)} "
        f"would take p to {alpha:g}."
    )


@dataclass(frozen=True, repr=False, eq=False)
class RobustnessResults(Presentable, kind="robustness"):
    """These results say how strong an unmeasured confound must be to overturn the finding.

    `Results.robustness` makes them. A confound's strength is the share that it would explain of
    both the outcome and the prediction, once the measured confounds are taken out (a partial R²).
    All numbers are of the corrected model.

    :ivar value: the strength at which a confound could explain the whole increment.
    :ivar value_alpha: the strength at which it could raise the p-value to `alpha`.
    :ivar alpha: the significance level.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.ols("progression ~ pred + age + sex", data).fit()
    >>> bounds = results.robustness()
    >>> round(bounds.value, 2), round(bounds.value_alpha, 2)
    (0.51, 0.44)
    """

    value: float
    value_alpha: float
    alpha: float
    _frame: pd.DataFrame
    _test: HypothesisTest
    #: This is Cohen's f of the prediction, given the confounds.
    _f: float
    #: This is true for least squares with no smooths. Otherwise the bounds are approximate.
    _exact: bool
    _facts: ModelFacts
    _corrections: Sequence[str] = ()
    #: This is the share of a real increment that a learned shape leaves, or 1 if there is none.
    _efficiency: float = 1.0

    def to_frame(self) -> pd.DataFrame:
        """Show what would remain after a confound 1, 2 or 3 times as strong as a measured one.

        :returns: a data frame with that confound's two strengths, and the prediction's coefficient
            and statistic after adjusting for it. A row is NaN where no confound can be so strong.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + sex", data).fit()
        >>> results.robustness("age").to_frame()["statistic"].round(1).to_dict()
        {('age', 1): 10.1, ('age', 2): 9.6, ('age', 3): 9.0}
        """
        return self._frame.copy()

    @property
    def _critical(self) -> float:
        """This is the value that the adjusted statistic must exceed to be significant."""
        size = bounds.adjusted_statistic(self._test, self._f, np.zeros(1), np.zeros(1))[0]
        return float(size * bounds.critical_share(self._test, self.alpha))

    @property
    def _ranked(self) -> pd.DataFrame:
        """These are the table's rows, with the benchmark that would harm the test most first."""
        once = self._frame["statistic"].iloc[:: len(bounds.MULTIPLES)].fillna(-np.inf)
        names = once.sort_values(kind="stable").index.get_level_values(0)
        return self._frame.loc[names]

    def summary(self) -> Summary:
        finding = robustness_sentence(self.value, self.value_alpha, self.alpha)
        if self.value_alpha == 0:
            finding = f"{finding.split(';')[0]}. The test is not significant as it is."
        ranked = self._ranked
        ranked = ranked.assign(
            significant=(ranked["statistic"] > self._critical) & (self.value_alpha > 0)
        )
        shown = ranked.drop(columns="std_error").dropna(axis=1, how="all")
        shown.index = pd.Index([f"{multiple}× {name}" for name, multiple in ranked.index])
        formats = dict.fromkeys(["estimate", "low", "high"], "#.3g") | {"statistic": ".2f"}
        table = ReportTable("A confound as strong as", shown, formats, most_rows=12)
        body: list[ReportTable | str] = [table] if len(shown) else []
        if self._corrections:
            body.append(" ".join(["These numbers are of the corrected model.", *self._corrections]))
        notes = [
            "Each row supposes an unmeasured confound 1, 2 or 3 times as strong as a measured "
            "one, which works against the finding. r2_prediction and r2_outcome are the shares "
            "of each that it would explain. The other columns give the prediction's coefficient "
            "and test after adjusting for it; a negative statistic means that the effect would "
            "reverse. A dash means that no confound can be so strong."
        ]
        if not self._exact:
            notes.append(
                "These numbers are exact only for least squares. For this model they come from a "
                "linear approximation (the working linear model)."
            )
        if self._efficiency < 1:
            notes.append(
                "The learned shape takes up a part of any real effect, so the strengths that would "
                "overturn it err on the low side. The measured confounds' strengths are those in "
                "the formula as typed."
            )
        return Summary(f"Robustness: {self._facts.formula}", finding, body, notes=notes)

    @with_shared_parameters
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the test statistic that would remain after a confound of any two strengths.

        The axes are its strengths with the prediction and with the outcome. The strongest measured
        confounds are marked, for comparison.

        :returns: the matplotlib axes.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + sex", data).fit()
        >>> ax = results.robustness().plot()
        """
        marks = (
            self._ranked.iloc[: 3 * len(bounds.MULTIPLES), :2].set_axis(["x", "y"], axis=1).dropna()
        )
        reach = min(max(1.5 * self.value, 1.1 * marks.to_numpy().max(initial=0), 1e-3), 0.95)
        axis = np.linspace(0, reach, 120)
        heights = bounds.adjusted_statistic(self._test, self._f, axis, axis[:, None])
        return graphs.contours(axis, heights, self._critical, marks[marks.max(axis=1) <= reach], ax)

    def _section(self) -> Section:
        methods = "Sensitivity to unmeasured confounding follows Cinelli and Hazlett (2020)"
        methods += "." if self._exact else ", applied to the working linear model."
        figure = self._figure("The test after an unmeasured confound.")
        return Section(self.summary(), methods, [figure])
