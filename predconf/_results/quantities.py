"""This module gives every result its partition, tests, coefficients and fitted values."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts, verdicts_of
from predconf._analyses.measures.raw import raw_performance
from predconf._base import PredconfError
from predconf._core.arguments import Data, ModelName
from predconf._core.facts import ModelFacts
from predconf._foreign_internals import called_by_summary_col
from predconf._inference.partition import PARTS
from predconf._model.analysis import Analysis
from predconf._model.effect import effect_table
from predconf._model.nested_fits import MODELS, NestedFits
from predconf._model.prediction import predict
from predconf._model.terms import term_table
from predconf._present.text.sentences import refuse_hidden_events
from predconf._results.presentable import Presentable
from predconf._results.spellings import level_of, with_spellings


class NoPooledForm(PredconfError, AttributeError):
    """This refuses a member that cannot be pooled over imputations.

    It is an AttributeError too, so `hasattr` and the completion of names carry on.
    """


class Quantities(Presentable):
    """This mixin holds the numbers of the formula as typed, combined over repeats and
    imputations.
    """

    @cached_property
    @abstractmethod
    def _analysis(self) -> Analysis: ...

    @cached_property
    def _verdicts(self) -> Verdicts:
        return verdicts_of(self._analysis)

    @property
    def _facts(self) -> ModelFacts:
        return self._analysis.facts

    @property
    def partition(self) -> pd.Series:
        """This Series splits the outcome's variation into four shares, which sum to 1.

        - ``prediction`` is the increment: what the prediction explains *beyond* the confounds. For
          the prediction alone, see `explained`.
        - ``shared`` is what the prediction and the confounds both explain. It is negative where the
          prediction explains more once it is adjusted.
        - ``confounds`` is what only the confounds explain.
        - ``unexplained`` is the rest.

        They are shares of the variance (R²) for least squares, and of the deviance (D²) for most
        other models.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.partition.round(3).to_dict()
        {'prediction': 0.137, 'shared': 0.187, 'confounds': 0.105, 'unexplained': 0.571}
        """
        return pd.Series(self._analysis.mean(lambda fits: fits.parts), PARTS)

    @property
    def adjusted_partition(self) -> pd.Series:
        """This is `partition`, less what each model's terms would explain by chance.

        It is computed from adjusted R² or D², so a share can be negative. Here too, ``prediction``
        is the increment beyond the confounds.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.adjusted_partition.round(3).to_dict()
        {'prediction': 0.136, 'shared': 0.185, 'confounds': 0.1, 'unexplained': 0.578}
        """
        return pd.Series(self._analysis.mean(lambda fits: fits.adjusted_parts), PARTS)

    @property
    def explained(self) -> pd.Series:
        """This Series holds the share of the outcome (R² or D²) that each of three models explains.

        ``prediction`` is the prediction *alone*, with no confounds taken out. ``confounds`` is the
        confounds alone, and ``full`` is both together. The increment is ``full`` less
        ``confounds``, and is in `partition`.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.explained.round(3).to_dict()
        {'prediction': 0.324, 'confounds': 0.292, 'full': 0.429}
        """
        left = self._analysis.mean(
            lambda fits: fits.outcome.share_left(fits.deviances[[2, 1, 3]], fits.deviances[0])
        )
        return pd.Series(1 - left, MODELS)

    @property
    def partial_corr(self) -> float:
        """This is the correlation of prediction and outcome, with the confounds held constant.

        It is the square root of `partial_r2`, with the sign of the effect. It is NaN where there is
        no single sign, as for a prediction of several columns.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> round(results.partial_corr, 3)
        0.44
        """
        return self._analysis.partial_corr

    @property
    def partial_r2(self) -> float:
        """This is the increment, as a share of what the confounds leave unexplained.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> round(results.partial_r2, 3)
        0.194
        """
        return float(self._analysis.mean(lambda fits: fits.partial_r2))

    @property
    def effect(self) -> pd.DataFrame:
        """This table gives the prediction's effect, adjusted for the confounds, with 95% limits.

        The row ``per_sd`` is for one standard deviation of the prediction, and ``per_unit`` for one
        unit. The effect is an odds, hazard or rate ratio where the link gives one, and otherwise a
        difference. An outcome of several classes has rows for each class. A prediction of several
        columns has no one effect, and gets NaN.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.effect.round(2)
                  estimate    low   high
        per_sd        29.6  21.53  37.68
        per_unit       0.6   0.44   0.77
        """
        return effect_table(self._analysis)

    @property
    def performance(self) -> pd.Series:
        """This Series scores the prediction exactly as it was given.

        Nothing is fitted to it, and no confound is taken out. The scores suit the outcome: R² and
        the correlation, the AUC, the accuracy or the concordance.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.performance.round(3).to_dict()
        {'r2': 0.234, 'correlation': 0.569}
        """
        return self._analysis.mean(lambda fits: raw_performance(fits.design, fits.outcome))

    @property
    def terms(self) -> pd.DataFrame:
        """This table shows how each term of the formula was read.

        ``role`` says whether it is of the prediction or a confound, ``type`` how it is modelled,
        and ``df`` how many degrees of freedom it uses. For a smooth, those are the effective ones.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> pc.ols("progression ~ pred + sex + bmi", data).fit().terms
                    role    type   df
        pred  prediction  linear  1.0
        sex     confound  factor  1.0
        bmi     confound  linear  1.0
        """
        return self._analysis.mean(term_table)

    @property
    def nobs(self) -> int:
        """This is the number of rows that were used. With repeats, it counts those of the first.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.nobs
        221
        """
        return self._facts.nobs

    @property
    def df_resid(self) -> float:
        """This is the full model's residual degrees of freedom: its rows less its parameters.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.df_resid
        217.0
        """
        return float(self._analysis.mean(lambda fits: fits.outcome.residual_df(fits.full)))

    @property
    def cov_type(self) -> str:
        """This names the kind of standard errors behind `test`, `bse` and `pvalues`.

        It is one of the values that `Model.fit` takes, or ``"survey"`` for sampling weights.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.cov_type
        'nonrobust'
        """
        return self._analysis.first.dependence.reported_cov_type

    @property
    def params(self) -> Any:
        """This Series holds the full model's coefficients, and then any thresholds between grades.

        A column that is a function of the others gets NaN. For an outcome of several classes it is
        a data frame, with a column for each class.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.params.round(2).to_dict()
        {'Intercept': -113.86, 'pred': 0.6, 'age': 0.12, 'bmi': 5.94}
        """
        return self._by_class(self._analysis.mean(lambda fits: fits.coefficients.params))

    def _by_class(self, values: pd.Series) -> Any:
        """Give each of several classes a column of its own."""
        if (index := values.index).nlevels == 1:
            return values.rename(None)
        classes = index.unique(0)
        names = index.unique(1)
        return pd.DataFrame(values.to_numpy().reshape(len(classes), -1).T, names, classes)

    @property
    def bse(self) -> Any:
        """These are the standard errors of `params`. A coefficient that is infinite gets NaN.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.bse.round(2).to_dict()
        {'Intercept': 24.23, 'pred': 0.08, 'age': 0.29, 'bmi': 0.96}
        """
        return self._by_class(self.coefficients["std_error"])

    @property
    def tvalues(self) -> Any:
        """These are the t or z statistics: each of `params` divided by its standard error.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.tvalues.round(2).to_dict()
        {'Intercept': -4.7, 'pred': 7.22, 'age': 0.42, 'bmi': 6.18}
        """
        return self.params / self.bse

    @property
    def pvalues(self) -> Any:
        """These are the two-sided Wald p-values of `params`. For the prediction, prefer `test`.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.pvalues.round(3).to_dict()
        {'Intercept': 0.0, 'pred': 0.0, 'age': 0.674, 'bmi': 0.0}
        """
        return self._by_class(self.coefficients["pvalue"])

    @property
    def coefficients(self) -> pd.DataFrame:
        """This table has each coefficient's estimate, standard error, Wald test and 95% limits.

        For imputed data, ``fmi`` is the fraction of the information that is missing. A prediction
        from cross-validation has no p-value here, as only `test` is valid for it.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.coefficients.round(2)
                   estimate  std_error  statistic     df  pvalue     low   high
        Intercept   -113.86      24.23      -4.70  217.0    0.00 -161.62 -66.10
        pred           0.60       0.08       7.22  217.0    0.00    0.44   0.77
        age            0.12       0.29       0.42  217.0    0.67   -0.45   0.69
        bmi            5.94       0.96       6.18  217.0    0.00    4.05   7.83
        """
        estimates = self._analysis.estimates(lambda fits: fits.coefficients.all)
        first = self._analysis.first
        # Only the one-sided test that allows for the folds holds for an out-of-fold prediction.
        untested = first.coefficients.is_of_prediction & first.predictions.out_of_fold
        # Beside a leak, the other coefficients and their errors are rounding error.
        untested |= ~first.coefficients.is_of_prediction & first.leaks
        columns = {"estimate": estimates.values, "std_error": estimates.errors}
        columns |= {"statistic": estimates.statistics, "df": estimates.df}
        table = pd.DataFrame(columns, estimates.names)
        table["pvalue"] = np.where(untested, np.nan, estimates.pvalues())
        table[["low", "high"]] = estimates.limits()[:, 1:]
        missing = estimates.missing_information
        return table if missing is None else table.assign(fmi=missing)

    @with_spellings
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give a Wald confidence interval for each coefficient.

        :param alpha: one less the confidence level, so 0.05 gives 95% intervals.
        :returns: a data frame. As in statsmodels, column 0 is the lower limit and 1 the upper.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.conf_int().loc["pred"].round(2).tolist()
        [0.44, 0.77]
        """
        if self._analysis.first.outcome.rows_per_obs > 1 and called_by_summary_col():
            raise PredconfError(
                "summary_col has one column for each fit, and a multinomial model has one for each "
                "class. Use maketables' ETable([results.to_maketables()]), or results.coefficients."
            )
        estimates = self._analysis.estimates(lambda fits: fits.coefficients.all)
        limits = estimates.limits(level_of(alpha))
        return pd.DataFrame(limits[:, 1:], estimates.names)

    def _of_likelihood(self, name: str, number: Callable[[NestedFits], float]) -> float:
        """Return a number that rests on the likelihood, or refuse it for imputed data."""
        if self._analysis.imputations > 1:
            raise NoPooledForm(
                f"{name} has no pooled form, as each imputation has a likelihood of its own. Read "
                "it from each of results.fits, and compare models by test() or anova()."
            )
        return float(self._analysis.mean(number))

    @property
    def deviance(self) -> float:
        """This is the full model's deviance, as R gives it.

        For least squares it is the residual sum of squares.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> round(results.deviance)
        641294
        """
        return self._of_likelihood("deviance", lambda fits: fits.outcome.usual_deviance(fits.full))

    @property
    def llf(self) -> float:
        """This is the full model's log-likelihood. Quasi families and surveys have none.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> round(results.llf, 1)
        -1194.6
        """
        return self._of_likelihood("llf", lambda fits: fits.log_likelihood)

    @property
    def aic(self) -> float:
        """This is Akaike's information criterion for the full model. Lower is better.

        As in R, an estimated variance counts as a parameter, and a smooth counts as its effective
        degrees of freedom.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> round(results.aic, 1)
        2399.2
        """
        return self._of_likelihood("aic", lambda fits: 2 * (fits.parameters - fits.log_likelihood))

    @property
    def nuisance(self) -> pd.Series:
        """This Series holds the full model's ``scale``, and a negative binomial's ``theta``.

        The scale is the dispersion. For least squares, that is the residual variance.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.nuisance.round().to_dict()
        {'scale': 2955.0}
        """
        return self._analysis.mean(
            lambda fits: pd.Series({"scale": fits.full.scale, **fits.outcome.extras(fits.full)})
        )

    def predict(
        self, data: Data | None = None, model: ModelName = "full", *, horizon: float | None = None
    ) -> Any:
        """Give the outcome that a fitted model expects, for the rows used or for new ones.

        The values are on the outcome's own scale, and classes and grades get a probability each.
        Cox and conditional logistic models give the hazard or odds relative to the average row of
        the stratum.

        :param data: new rows, as a data frame or a dict of arrays. They need no outcome, and a row
            with a missing value gets NaN. The default is the rows that were fitted.
        :param model: ``"full"`` uses the prediction and the confounds, ``"confounds"`` the
            confounds alone, and ``"prediction"`` the prediction alone.
        :param horizon: for a survival outcome, a time. The values are then the probability of an
            event by that time.
        :returns: a Series, or a data frame with a column for each class or grade.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> patients = {"pred": [100, 200], "age": [50, 50], "bmi": [25, 25]}
        >>> results.predict(patients).round().tolist()
        [101.0, 161.0]
        """
        refuse_hidden_events(self._facts, horizon)
        if data is None:
            return self._analysis.by_row(lambda fits: predict(fits, None, model, horizon))
        return self._analysis.mean(lambda fits: predict(fits, data, model, horizon))

    @property
    def fittedvalues(self) -> Any:
        """These are the full model's expected outcomes for the rows used, as from `predict`.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.fittedvalues.head(3).round().tolist()
        [61.0, 155.0, 83.0]
        """
        return self.predict()

    @property
    def resid(self) -> Any:
        """These are the residuals: each row's outcome, less what the full model expects.

        For Cox's model they are the martingale residuals.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.resid.head(3).round().tolist()
        [14.0, 51.0, 14.0]
        """
        return self._analysis.by_row(
            lambda fits: fits.outcome.labelled(fits.outcome.residuals(fits.full), fits.design.index)
        )
