"""A model, and the results of its prediction."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd

from predconf._base import check_level
from predconf._core.calls import Call
from predconf._model.analysis import Analysis
from predconf._model.evaluation import Evaluation
from predconf._model.options import FitOptions
from predconf._model.prediction import predict
from predconf._model.setup import Setup
from predconf._model.to_pygam import to_pygam
from predconf._model.to_statsmodels import to_statsmodels
from predconf._present.document import Section, Summary
from predconf._present.text.sentences import warn_of
from predconf._results.evaluated import Evaluated
from predconf._results.permutation import PermutationResults, permute_fixed
from predconf._results.summary import headline_row, report_section, summarize
from predconf._storage import Storable


class Model(Storable, kind="model"):
    """A formula bound to data. Made by `ols`, `logit`, `glm` and the other constructors."""

    def __init__(self, setup: Setup, call: Call) -> None:
        self._setup, self._call = setup, call
        self.formula = setup.design.text
        self.nobs = setup.design.nobs

    def fit(
        self,
        cov_type: str | None = None,
        groups: Any = None,
        *,
        strata: Any = None,
        folds: Any = None,
        repeats: Any = None,
        expect: str = "positive",
    ) -> Results:
        """Fit the null, confound, prediction and full models on the same rows.

        :param cov_type: ``"nonrobust"`` (the default), ``"HC0"`` to ``"HC3"``, or ``"cluster"``.
        :param groups: a column name or array that marks dependent rows, such as families or a
            survey's sampling units. It implies ``"cluster"``, and is the default for resampling.
        :param strata: a survey's strata, with ``weight_type="sampling"``.
        :param folds: for out-of-fold predictions, the column of each row's fold, or True if the
            folds were not kept. The test is then the one-sided fold test.
        :param repeats: the column that tells stacked repeats or seeds of those apart.
        :param expect: ``"negative"`` where the outcome should fall as the prediction rises.
        """
        given = {
            "cov_type": cov_type,
            "groups": groups,
            "strata": strata,
            "folds": folds,
            "repeats": repeats,
            "expect": expect,
        }
        results = Results(self, FitOptions.read(self._setup, **given), self._call.given(**given))
        warn_of(results._analysis.doubts, results._analysis.call)
        return results

    def _record(self) -> dict[str, Any]:
        return {"setup": self._setup.to_record(), "call": self._call}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls(Setup.from_record(record["setup"]), record["call"])

    def __repr__(self) -> str:
        return f"<predconf model {self.formula!r} on {self.nobs:,} rows; call .fit()>"


class Results(Evaluated, kind="results"):
    """What a prediction explains beyond the confounds. Made by `Model.fit`."""

    def __init__(self, model: Model, options: FitOptions, call: Call) -> None:
        self.model, self._options = model, options
        self._fitted = Analysis.of(model._setup, options, call)

    @property
    def _analysis(self) -> Analysis:
        return self._fitted

    def _record(self) -> dict[str, Any]:
        # The checks are stored, as they may have looked at columns that are not.
        record = {"model": self.model, "options": self._options, "call": self._analysis.call}
        return record | {"verdicts": self._verdicts, "follow_ups": self._follow_ups}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        results = cls(record["model"], record["options"], record["call"])
        vars(results).update(_verdicts=record["verdicts"], _follow_ups=record["follow_ups"])
        return results

    @property
    def nobs(self) -> int:
        """The number of rows used; with repeats, in the first."""
        return self._analysis.first.design.nobs

    @property
    def df_resid(self) -> float:
        """The full model's residual degrees of freedom."""
        return float(self._analysis.mean(lambda x: x.outcome.residual_df(x.full)))

    @property
    def cov_type(self) -> str:
        """The covariance behind `test`, `bse` and `pvalues`; ``"survey"`` for sampling weights."""
        return self._options.cov_type

    @property
    def params(self) -> Any:
        """The full model's coefficients, and then any thresholds. Aliased ones are NaN."""
        return self._analysis.mean(lambda x: x.coefficients.params)

    @property
    def bse(self) -> Any:
        """Standard errors. Those of coefficients that diverge are NaN."""
        return self._analysis.mean(lambda x: x.coefficients.bse)

    @property
    def tvalues(self) -> Any:
        """`params` over `bse`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> Any:
        """Two-sided Wald p-values of the coefficients. For the prediction, prefer `test`."""
        pvalues = self.coefficients["pvalue"].rename(None)
        return (
            pvalues.unstack(0).reindex_like(self.params) if pvalues.index.nlevels > 1 else pvalues
        )

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each coefficient: its estimate, error, Wald test and 95% limits."""
        return self._analysis.mean(lambda x: x.coefficients.table(0.95))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals. As in statsmodels, column 0 is the lower limit and 1 the upper."""
        level = 1 - check_level("alpha", alpha)
        table = self._analysis.mean(lambda x: x.coefficients.table(level))
        return table[["low", "high"]].set_axis([0, 1], axis=1)

    @property
    def deviance(self) -> float:
        """The full model's, as R gives it. For least squares it is the residual sum of squares."""
        return float(self._analysis.mean(lambda x: x.outcome.usual_deviance(x.full)))

    @property
    def llf(self) -> float:
        """The full model's log-likelihood. A quasi family and sampling weights have none."""
        if self._options.strata is not None:
            return np.nan
        return float(self._analysis.mean(lambda x: x.outcome.log_likelihood(x.full)))

    @property
    def aic(self) -> float:
        """As in R, an estimated scale counts as a parameter. A smooth counts its effective df."""
        count = self._analysis.mean(
            lambda x: x.outcome.parameters(x.full) + (not x.outcome.known_scale)
        )
        return float(2 * (count - self.llf))

    @property
    def nuisance(self) -> pd.Series:
        """The full model's ``scale``, and a negative binomial's ``theta``."""
        return self._analysis.mean(
            lambda x: pd.Series({"scale": x.full.scale, **x.outcome.extras(x.full)})
        )

    def _by_row(self, values: Any) -> Any:
        """From each repeat's values, in the order of the data."""
        pieces, repeats = [values(x) for x in self._analysis.evaluations], self._options.repeats
        if repeats is None:
            return pieces[0]
        order = np.argsort(np.argsort(repeats.codes, kind="stable"))
        return pd.concat(pieces).iloc[order].set_axis(self.model._setup.design.index)

    def predict(
        self, data: Any = None, model: str = "full", *, horizon: float | None = None
    ) -> Any:
        """Fitted values on the outcome's scale, with the fitted knots, centres and levels.

        Classes and grades get a probability each. Cox and conditional logistic models give the
        hazard or odds relative to the average row of the stratum.

        :param data: new rows, which need no outcome. One with a gap gets NaN.
        :param model: ``"full"``, ``"confounds"`` or ``"prediction"``.
        :param horizon: for a survival outcome, give the probability of an event by this time.
        """
        if data is None:
            return self._by_row(lambda x: predict(x, None, model, horizon))
        return self._analysis.mean(lambda x: predict(x, data, model, horizon))

    @property
    def fittedvalues(self) -> Any:
        """`predict` for the rows used."""
        return self.predict()

    @property
    def resid(self) -> Any:
        """The outcome less what the full model expects; for Cox, the martingale residuals."""
        return self._by_row(
            lambda x: x.outcome.labelled(x.outcome.residuals(x.full), x.design.index)
        )

    def permutation_test(
        self,
        n_resamples: int = 9999,
        *,
        blocks: Any = None,
        groups: Any = None,
        alternative: str = "two-sided",
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> PermutationResults:
        """Test the prediction by permuting the confound model's residuals.

        The statistic is studentised, so the test holds under unequal variances. Its very
        small p-values then need `blocks`.

        :param blocks: shuffle only within these, such as sites.
        :param groups: rows that move as one, such as families. The default is the fit's.
        :param rng: a seed or a numpy generator. It fixes the result for every `n_jobs`.
        """
        result = permute_fixed(
            self._analysis, n_resamples, blocks, groups, alternative, rng, n_jobs
        )
        return self._kept("permutation", result)

    def to_frame(self) -> pd.DataFrame:
        """One row: the partition, the partial correlation, the test and the effect per SD."""
        row = headline_row(
            self.nobs, self.partition, self.partial_corr, self.partial_r2, self.test(), self.effect
        )
        return pd.DataFrame([row], [", ".join(self._analysis.first.design.prediction)])

    def summary(self) -> Summary:
        """The finding with its tables, flags and notes. It runs `diagnose`."""
        return summarize(self)

    def _section(self) -> Section:
        return report_section(self)

    def _for_handover(self, name: str) -> Evaluation:
        self._analysis.require_fixed(name, "Use test() and coefficients.")
        return self._analysis.first

    def to_statsmodels(self) -> Any:
        """The full model, fitted by statsmodels on the same rows and columns."""
        return to_statsmodels(self._for_handover("statsmodels"))

    def to_pygam(self) -> Any:
        """A fitted pygam model with the same terms. It needs the ``pygam`` extra."""
        return to_pygam(self._for_handover("pygam"))
