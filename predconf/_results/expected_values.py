"""These are the results of `get_prediction` and `get_margeff`, under statsmodels' names."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._inference.estimates.estimates import Estimates
from predconf._model.expected_values import DERIVATIVES
from predconf._outcomes.links import LINKS
from predconf._results.spellings import level_of, with_spellings


class ExpectedOutcomes:
    """These are the outcomes that the full model expects for some rows, with their uncertainty.

    `Results.get_prediction` makes them.

    :ivar predicted_mean: an array of each row's expected outcome, as `Results.predict` gives it.
    :ivar se_mean: an array of their standard errors.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.ols("progression ~ pred + bmi", data).fit()
    >>> results.get_prediction({"pred": [150], "bmi": [25]}).se_mean.round(1)
    array([3.8])
    """

    def __init__(
        self, means: pd.Series, eta: Estimates, link: str, residual_variance: float | None
    ) -> None:
        self._index = means.index
        self._eta = eta
        self._link = link
        self._residual_variance = residual_variance
        self.predicted_mean: Array = means.to_numpy()
        slopes = DERIVATIVES[link](eta.values, self.predicted_mean)[0]
        self.se_mean: Array = np.abs(slopes) * eta.errors

    @with_spellings
    def conf_int(self, alpha: float = 0.05, *, obs: bool = False) -> Array:
        """Give each row's confidence interval. It is symmetric on the scale of the link.

        :param alpha: one less the confidence level, so 0.05 gives 95% intervals.
        :param obs: whether to give the prediction interval, which holds a new observation. Only
            unweighted least squares has one, and it assumes normal errors of equal variance.
        :returns: an array with a row of the lower and upper limit for each row.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + bmi", data).fit()
        >>> results.get_prediction({"pred": [150], "bmi": [25]}).conf_int(obs=True).round()
        array([[ 24., 238.]])
        """
        eta = self._eta
        if obs:
            if self._residual_variance is None:
                raise PredconfError("obs=True is for least squares with no weights.")
            eta = replace(eta, errors=np.sqrt(eta.errors**2 + self._residual_variance))
        limits = eta.limits(level_of(alpha))[:, 1:]
        if self._link in ("inverse", "sqrt"):  # these links reach no mean from a negative eta
            limits = np.maximum(limits, np.finfo(float).tiny)
        with np.errstate(over="ignore"):
            return np.sort(LINKS[self._link].inverse(limits), axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Put the expected outcomes, their errors and their intervals in a table.

        :param alpha: one less the confidence level.
        :returns: a data frame with statsmodels' columns.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + bmi", data).fit()
        >>> results.get_prediction({"pred": [150], "bmi": [25]}).summary_frame().round()
            mean  mean_se  mean_ci_lower  mean_ci_upper  obs_ci_lower  obs_ci_upper
        0  131.0      4.0          123.0          138.0          24.0         238.0
        """
        table = pd.DataFrame({"mean": self.predicted_mean, "mean_se": self.se_mean}, self._index)
        table[["mean_ci_lower", "mean_ci_upper"]] = self.conf_int(alpha)
        if self._residual_variance is not None:
            table[["obs_ci_lower", "obs_ci_upper"]] = self.conf_int(alpha, obs=True)
        return table

    def __repr__(self) -> str:
        return repr(self.summary_frame())


class MarginalEffects:
    """These are the average changes in the expected outcome for one unit of each column.

    `Results.get_margeff` makes them.

    :ivar margeff: a Series of the average marginal effects.
    :ivar margeff_se: a Series of their standard errors.
    :ivar pvalues: a Series of their two-sided Wald p-values.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.logit("I(progression > 150) ~ pred + bmi", data).fit()
    >>> results.get_margeff().margeff.round(3).to_dict()
    {'pred': 0.004, 'bmi': 0.025}
    """

    def __init__(self, estimates: Estimates, tested: Array) -> None:
        self._estimates = estimates
        self.margeff = pd.Series(estimates.values, estimates.names)
        self.margeff_se = pd.Series(estimates.errors, estimates.names)
        self.pvalues = pd.Series(estimates.pvalues(), estimates.names).where(tested)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Put the effects, their errors, p-values and confidence intervals in a table.

        :param alpha: one less the confidence level, so 0.05 gives 95% intervals.
        :returns: a data frame with a row for each column of the model.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.logit("I(progression > 150) ~ pred + bmi", data).fit()
        >>> list(results.get_margeff().summary_frame())
        ['dy/dx', 'std_error', 'pvalue', 'low', 'high']
        """
        columns = {"dy/dx": self.margeff, "std_error": self.margeff_se, "pvalue": self.pvalues}
        table = pd.DataFrame(columns)
        table[["low", "high"]] = self._estimates.limits(level_of(alpha))[:, 1:]
        return table

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the table of `summary_frame`.

        :param alpha: one less the confidence level.
        :returns: a data frame with a row for each column of the model.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.logit("I(progression > 150) ~ pred + bmi", data).fit()
        >>> results.get_margeff().summary().index.tolist()
        ['pred', 'bmi']
        """
        return self.summary_frame(alpha)

    def __repr__(self) -> str:
        return repr(self.summary_frame())
