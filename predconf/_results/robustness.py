"""How strong would an unmeasured confound have to be?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses import bounds
from predconf._analyses.confound_effects import term_groups
from predconf._base import Array, PredconfError, check_level, nearest
from predconf._core.facts import ModelFacts
from predconf._core.hypothesis import HypothesisTest
from predconf._formula.syntax.formula import Term
from predconf._inference.estimates.pvalues import t_critical
from predconf._model.analysis import Analysis
from predconf._model.evaluation import Evaluation
from predconf._present.document import Figure, Section, Summary
from predconf._present.plots import graphs
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._results.presentable import Presentable

_MULTIPLES = (1, 2, 3)
_MOST_BENCHMARKS = 30
_COLUMNS = ["r2_prediction", "r2_outcome", "estimate", "std_error", "statistic", "low", "high"]


def robustness_values(analysis: Analysis, alpha: float = 0.05) -> tuple[float, float]:
    """The strength that explains the increment away, and that which removes its significance."""
    f = analysis.mean(bounds.partial_f)
    critical = f * bounds.critical_share(analysis.test(), alpha)
    return bounds.robustness_value(f), bounds.robustness_value(f, critical)


def _benchmarks(evaluation: Evaluation, benchmark: Any) -> dict[str, list[Term]]:
    """A confound stands with all the terms that use it."""
    design = evaluation.design
    if benchmark is None:
        groups = term_groups(design)[:_MOST_BENCHMARKS]
        return {", ".join(design.variables_of(sum(x, ()))): x for x in groups}
    known = {design.formula.label(term): [term] for term in design.confound_terms}
    for name in {x for term in design.confound_terms for x in design.variables_of(term)}:
        known[name] = [x for x in design.confound_terms if name in design.variables_of(x)]
    names = list(benchmark) if isinstance(benchmark, list | tuple) else [benchmark]
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise PredconfError(f"{name!r} is not a confound. {nearest(str(name), known)}")
    return {name: known[name] for name in names}


def _slope(evaluation: Evaluation) -> Array:
    """The prediction's coefficient, its standard error and their df; NaN for several columns."""
    coefficients, places = evaluation.coefficients, evaluation.coefficients.of_prediction
    if len(places) > 1:
        return np.full(3, np.nan)
    return np.ravel(
        [
            coefficients.estimates[places],
            coefficients.errors_at(places),
            coefficients.dfs_at(places),
        ]
    )


def _statistic(
    test: HypothesisTest, f: float, with_prediction: Array, with_outcome: Array
) -> Array:
    """On the scale of a t or z, positive in the direction that was seen."""
    left, factor = bounds.adjusted_f(f, with_prediction, with_outcome)
    size = abs(test.statistic) if test.distribution == "t" else np.sqrt(test.statistic)
    df = np.atleast_1d(test.df)[-1] if test.distribution != "χ²" else np.inf
    with np.errstate(divide="ignore", invalid="ignore"):
        return size * left / f / factor * np.sqrt(1 - 1 / max(df, 2))


def robustness(analysis: Analysis, benchmark: Any, alpha: float) -> RobustnessResults:
    alpha, test = check_level("alpha", alpha), analysis.test()
    if test.reason:
        raise PredconfError(f"There is no test to overturn, as {test.reason}.")
    f, (estimate, error, df) = analysis.mean(bounds.partial_f), analysis.mean(_slope)
    rows = {}
    for name, terms in _benchmarks(analysis.first, benchmark).items():
        strength = analysis.mean(lambda x, terms=terms: bounds.benchmark_strength(x, terms))  # type: ignore[misc]
        for multiple in _MULTIPLES:
            pair = np.array(bounds.bounded_strength(strength, multiple))
            left, factor = bounds.adjusted_f(f, *pair)
            adjusted, spread = estimate * left / f, error * factor / np.sqrt(1 - 1 / max(df, 2))
            margin = spread * t_critical(df, 1 - alpha)
            statistic = _statistic(test, f, *pair)
            rows[name, multiple] = [
                *pair,
                adjusted,
                spread,
                statistic,
                adjusted - margin,
                adjusted + margin,
            ]
    index = pd.MultiIndex.from_tuples(list(rows), names=["benchmark", "multiple"])
    frame = pd.DataFrame(list(rows.values()), index, _COLUMNS, dtype=float)
    exact = analysis.first.outcome.linear and not analysis.facts.smooth
    values = robustness_values(analysis, alpha)
    return RobustnessResults(*values, alpha, frame, test, f, exact, analysis.facts)


def robustness_sentence(value: float, value_alpha: float, alpha: float = 0.05) -> str:
    return (
        f"An unmeasured confound that explained {phrases.percent(value)} of what is left of both "
        f"outcome and prediction would explain the increment away; {phrases.percent(value_alpha)} "
        f"would take p to {alpha:g}."
    )


@dataclass(frozen=True, repr=False, eq=False)
class RobustnessResults(Presentable, kind="robustness"):
    """Made by `Results.robustness`. Strengths are partial R², with outcome and prediction alike."""

    #: The strength at which an unmeasured confound could explain the increment away.
    value: float
    #: The strength at which it could take the p-value up to `alpha`.
    value_alpha: float
    alpha: float
    _frame: pd.DataFrame
    _test: HypothesisTest
    _f: float
    _exact: bool
    _facts: ModelFacts

    def to_frame(self) -> pd.DataFrame:
        """For a confound 1, 2 and 3 times as strong as each benchmark: its partial R², and the
        prediction's coefficient and statistic after it. NaN where none can be so strong."""
        return self._frame.copy()

    @property
    def _critical(self) -> float:
        size = _statistic(self._test, self._f, np.zeros(1), np.zeros(1))[0]
        return float(size * bounds.critical_share(self._test, self.alpha))

    @property
    def _ranked(self) -> pd.DataFrame:
        once = self._frame["statistic"].iloc[:: len(_MULTIPLES)].fillna(-np.inf)
        names = once.sort_values(kind="stable").index.get_level_values(0)
        return self._frame.loc[names]

    def summary(self) -> Summary:
        finding = robustness_sentence(self.value, self.value_alpha, self.alpha)
        if self.value_alpha == 0:
            finding = f"{finding.split(';')[0]}. The test is not significant as it is."
        ranked = self._ranked.assign(significant=lambda x: x["statistic"] > self._critical)
        shown = ranked.drop(columns="std_error").dropna(axis=1, how="all")
        shown.index = pd.Index([f"{multiple}× {name}" for name, multiple in ranked.index])
        formats = dict.fromkeys(["estimate", "low", "high"], "#.3g") | {"statistic": ".2f"}
        body = [ReportTable("A confound as strong as", shown, formats, most_rows=12)] * bool(
            len(shown)
        )
        notes = [
            "These are worst cases. statistic is positive in the direction that was seen, and a "
            "dash means that no confound can be so strong."
        ]
        if not self._exact:
            notes.append(
                "The bounds are exact for least squares. Here they are of the working linear model."
            )
        return Summary(f"Robustness: {self._facts.formula}", finding, body, notes=notes)

    def plot(self, *, ax: Any = None) -> Any:
        """Contours of the statistic over a confound's two strengths, with the top benchmarks."""
        marks = self._ranked.iloc[: 3 * len(_MULTIPLES), :2].set_axis(["x", "y"], axis=1).dropna()
        reach = min(max(1.5 * self.value, 1.1 * marks.to_numpy().max(initial=0), 1e-3), 0.95)
        axis = np.linspace(0, reach, 120)
        heights = _statistic(self._test, self._f, axis, axis[:, None])
        return graphs.contours(axis, heights, self._critical, marks[marks.max(axis=1) <= reach], ax)

    def _section(self) -> Section:
        methods = "Sensitivity to unmeasured confounding follows Cinelli and Hazlett (2020)"
        methods += "." if self._exact else ", applied to the working linear model."
        figure = Figure("The test after an unmeasured confound.", lambda ax: self.plot(ax=ax))
        return Section(self.summary(), methods, [figure])
