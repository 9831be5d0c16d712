"""One result from the fits of multiply imputed data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts
from predconf._base import PredconfError, quoted
from predconf._core.facts import ModelFacts
from predconf._core.hypothesis import HypothesisTest
from predconf._inference.estimates.pvalues import t_critical, t_pvalue
from predconf._inference.estimates.rubin import pool_block, pool_scalars
from predconf._inference.nested import f_test, no_test
from predconf._inference.partition import PARTS
from predconf._model.effect import effect_table, natural, term_sd
from predconf._model.evaluation import Evaluation
from predconf._present.document import Figure, Section, Summary
from predconf._present.plots.bars import partition_bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.sentences import flags_of
from predconf._results.fixed import Results
from predconf._results.presentable import Presentable
from predconf._results.summary import effect_name, headline_row
from predconf._storage import Deferred


def _check_alike(results: Any) -> list[Results]:
    fits = list(results) if isinstance(results, Iterable) else []
    if len(fits) < 2 or not all(isinstance(fit, Results) for fit in fits):
        raise PredconfError(
            "pool takes two fitted results or more, one for each imputed data set: "
            "pool([ols(formula, d).fit() for d in imputed])."
        )
    evaluations = [fit._analysis.first for fit in fits]
    traits = {
        "formulas": lambda x: "".join(x.design.formula.expanded.split()),
        "families": lambda x: f"{x.outcome.model_name} of {x.outcome.target}",
        "predictions": lambda x: ", ".join(x.design.prediction),
        "covariances": lambda x: x.options.cov_type,
        "numbers of rows": lambda x: x.design.nobs,
        "levels in their factors": lambda x: ", ".join(x.coefficients.names),
    }
    for name, trait in traits.items():
        if len(distinct := dict.fromkeys(map(trait, evaluations))) > 1:
            raise PredconfError(f"The imputations have different {name}: {quoted(distinct, 2)}.")
    for fit in fits:
        fit._analysis.require_fixed("pool", "Impute within the folds, and give them as repeats=.")
    return fits


def _complete_df(evaluation: Evaluation) -> float:
    if evaluation.covariance.has_own_df:
        return evaluation.covariance.df(evaluation.nested.contrasts)
    return evaluation.outcome.complete_data_df(evaluation.full)


def _pooled_test(evaluations: Sequence[Evaluation], df: float) -> tuple[HypothesisTest, float]:
    """The test, and the fraction of missing information."""
    rank, method = evaluations[0].nested.rank, "pooled Wald test"
    if any(x.nested.rank != rank or not rank or x.nested.diverges for x in evaluations):
        return no_test(method, rank, "an imputation's estimate is aliased or diverges"), np.nan
    estimates = np.array([x.nested.contrasts @ x.full.coef for x in evaluations])
    covariances = np.array([x.covariance.matrix(x.nested.contrasts) for x in evaluations])
    if not np.isfinite(covariances).all() or not df > 0:
        return no_test(method, rank, "an imputation has no standard error"), np.nan
    if rank > 1:
        statistic, joint, increase = pool_block(estimates, covariances, df)
        missing = (increase + 2 / (joint + 3)) / (increase + 1)
        return f_test(statistic, rank, joint, f"{method} (D1)"), missing
    estimate, error, df, missing = map(
        float, pool_scalars(estimates[:, 0], covariances[:, 0, 0], df)
    )
    pvalue = float(t_pvalue(estimate / error, df))
    return HypothesisTest(estimate / error, df, pvalue, "pooled t test", "t"), missing


def _coefficients(fits: Sequence[Results], df: float) -> pd.DataFrame:
    tables = [fit.coefficients for fit in fits]
    estimates, errors = (np.array([x[name] for x in tables]) for name in ("estimate", "std_error"))
    estimate, error, dfs, missing = pool_scalars(estimates, errors**2, df)
    margin = error * t_critical(dfs, 0.95)
    columns = {"estimate": estimate, "std_error": error, "statistic": estimate / error, "df": dfs}
    columns |= {"pvalue": t_pvalue(estimate / error, dfs), "low": estimate - margin}
    return pd.DataFrame(columns | {"high": estimate + margin, "fmi": missing}, tables[0].index)


def pool(results: Iterable[Results]) -> PooledResults:
    """Combine the fits of multiply imputed data by Rubin's rules. predconf does not impute.

    The imputation model must hold the outcome, the prediction and the confounds.

    :param results: one fit of the same formula for each imputed data set.
    """
    fits = _check_alike(results)
    evaluations = [fit._analysis.first for fit in fits]
    first, df = evaluations[0], float(np.mean([_complete_df(x) for x in evaluations]))
    coefficients, effect = _coefficients(fits, df), fits[0].effect * np.nan
    if len(names := first.setup.prediction_matrix.names) == 1:
        rows = coefficients[coefficients.index.get_level_values(-1) == names[0]]
        sd, classes = np.mean([term_sd(x) for x in evaluations]), first.outcome.classes[1:]
        limits = rows[["estimate", "low", "high"]].to_numpy().T
        effect = natural(
            effect_table(limits, float(sd), classes * (len(rows) > 1)), first.outcome.ratio_name
        )
    each = pd.DataFrame([[*x.parts, x.partial_r2, x.partial_corr] for x in evaluations])
    each.columns = pd.Index([*PARTS, "partial_r2", "partial_corr"])
    test, missing = _pooled_test(evaluations, df)
    verdicts = Deferred(lambda: _usual_verdicts([fit._verdicts for fit in fits]))
    facts, name = fits[0]._analysis.facts, effect_name(fits[0]._analysis)
    return PooledResults(missing, test, each, coefficients, effect, name, facts, verdicts)


def _usual_verdicts(each: Sequence[Verdicts]) -> Verdicts:
    """A check is flagged where it is in half of the imputations."""
    return {
        name: sorted((x[name] for x in each), key=lambda x: x.flagged)[len(each) // 2]
        for name in each[0]
    }


@dataclass(frozen=True, repr=False, eq=False)
class PooledResults(Presentable, kind="pooled"):
    """Made by `pool`."""

    #: The fraction of the information about the prediction that is missing.
    fmi: float
    _test: HypothesisTest
    _each: pd.DataFrame
    _coefficients: pd.DataFrame
    _effect: pd.DataFrame
    _effect_name: str
    _facts: ModelFacts
    _verdicts: Deferred[Verdicts]

    @property
    def partition(self) -> pd.Series:
        """The mean of the imputations' partitions."""
        return self._each[list(PARTS)].mean()

    @property
    def partial_r2(self) -> float:
        return float(self._each["partial_r2"].mean())

    @property
    def partial_corr(self) -> float:
        """Averaged on Fisher's z scale."""
        return float(
            np.tanh(
                np.arctanh(self._each["partial_corr"].to_numpy().clip(-1 + 1e-15, 1 - 1e-15)).mean()
            )
        )

    @property
    def coefficients(self) -> pd.DataFrame:
        """As `Results.coefficients`, with each one's fraction of missing information, ``fmi``."""
        return self._coefficients.copy()

    @property
    def effect(self) -> pd.DataFrame:
        """As `Results.effect`."""
        return self._effect.copy()

    def test(self) -> HypothesisTest:
        """Rubin's t with Barnard and Rubin's degrees of freedom, or D1 for several columns."""
        return self._test

    def to_frame(self) -> pd.DataFrame:
        """One row, as in `Results.to_frame`, with ``fmi``."""
        row = headline_row(
            self._facts.nobs,
            self.partition,
            self.partial_corr,
            self.partial_r2,
            self._test,
            self._effect,
        )
        return pd.DataFrame([row | {"fmi": self.fmi}], [", ".join(self._facts.prediction)])

    def summary(self) -> Summary:
        facts, count, deltas = self._facts, len(self._each), self._each["prediction"]
        spread = (
            f"Over {count} imputations the increment runs from {deltas.min():.4f} to "
            f"{deltas.max():.4f}. The fraction of missing information is {self.fmi:.2f}."
        )
        effect = phrases.effect_sentence(self._effect, self._effect_name, facts)
        notes = phrases.closing_notes(facts)
        if count < min(100 * self.fmi, 100):
            notes.insert(
                0,
                f"With so much missing, {100 * self.fmi:.0f} imputations would give a steadier p.",
            )
        return Summary(
            f"Pooled {phrases.model_name(facts)}: {facts.formula}",
            f"{phrases.partition_sentence(facts, self.partition)} "
            f"({phrases.state_test(self._test)}).",
            [
                phrases.partition_table(facts, {facts.symbol: self.partition}),
                f"{effect} {spread}".strip(),
                phrases.rows_sentence(facts),
            ],
            flags_of(self._verdicts.value, facts),
            notes,
        )

    def plot(self, *, ax: Any = None) -> Any:
        """The pooled partition, and that of the first imputations."""
        frame = self._each[list(PARTS)].iloc[:20].rename(index=lambda x: f"imputation {x + 1}")
        frame = pd.concat([self.partition.to_frame("pooled").T, frame])
        return partition_bars(frame, f"Share of {self._facts.variation}", ax)

    def _section(self) -> Section:
        methods = (
            f"{phrases.model_methods(self._facts)} It was averaged over {len(self._each)} "
            f"imputations, and the prediction was tested by a {self._test.method}, following "
            "Rubin's rules with small-sample degrees of freedom."
        )
        figure = Figure("The partition in each imputation.", lambda ax: self.plot(ax=ax))
        formats = dict.fromkeys(["estimate", "std_error", "low", "high"], "#.3g")
        formats |= {"statistic": ".2f", "df": ".1f", "fmi": ".2f"}
        table = ReportTable("Pooled coefficients", self._coefficients, formats, most_rows=60)
        return Section(self.summary(), methods, [figure], [table])
