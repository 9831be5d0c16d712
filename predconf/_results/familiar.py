"""These are the members that users of statsmodels and R reach for.

All of them describe the model as it was typed, with the fit's own covariance.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from predconf._base import PredconfError
from predconf._core.arguments import Data
from predconf._core.hypothesis import HypothesisTest
from predconf._inference.estimates.pvalues import chi2_test
from predconf._model.analysis import Analysis
from predconf._model.anova import anova_table, nested_anova_table
from predconf._model.expected_values import linear_predictors, marginal_effects, require_one_mean
from predconf._model.linear_hypotheses import LinearHypothesis, coefficient_covariance
from predconf._model.nested_fits import NestedFits
from predconf._model.nesting import larger_first
from predconf._results.concluding import Concluding
from predconf._results.expected_values import ExpectedOutcomes, MarginalEffects
from predconf._results.spellings import SPELLINGS, NoSuchMember, with_spellings
from predconf._results.table_column import TableColumn

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults

    from predconf._results.results import Results

Hypothesis = str | Sequence[str] | ArrayLike | tuple[ArrayLike, ArrayLike]


class FamiliarMembers(Concluding):
    """This mixin gives results the names of statsmodels, or says what stands in for one."""

    if not TYPE_CHECKING:  # which would otherwise accept any misspelled member

        def __getattr__(self, name):
            if name in SPELLINGS:
                raise NoSuchMember(f"These results have no {name}. {SPELLINGS[name]}")
            # Python comes here after a property's own refusal too, so that is raised again.
            return object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        """List only the kinds of R² that this outcome has."""
        optional = ("rsquared", "rsquared_adj", "prsquared")
        return [name for name in super().__dir__() if name not in optional or hasattr(self, name)]

    def _require_least_squares(self, name: str, instead: str) -> None:
        outcome = self._analysis.first.outcome
        if not outcome.linear:
            raise NoSuchMember(
                f"The {outcome.words.model} model has no {name}, which is for least squares. "
                f"Its {outcome.words.symbol} is {instead}."
            )

    @property
    def rsquared(self) -> float:
        """This is the R² of a least-squares model, with the prediction and the confounds together.

        For what the prediction adds, see `partition`.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> round(results.rsquared, 3)
        0.429
        """
        self._require_least_squares("rsquared", 'explained["full"]')
        return float(self.explained["full"])

    @property
    def rsquared_adj(self) -> float:
        """This is `rsquared`, adjusted for the model's degrees of freedom.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> round(results.rsquared_adj, 3)
        0.422
        """
        self._require_least_squares("rsquared_adj", '1 - adjusted_partition["unexplained"]')
        return float(1 - self.adjusted_partition["unexplained"])

    @property
    def prsquared(self) -> float:
        """This is McFadden's pseudo-R²: one less the ratio of the full and null log-likelihoods.

        Only a discrete outcome with a true likelihood has one.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> round(pc.logit("I(progression > 150) ~ pred + bmi", data).fit().prsquared, 2)
        0.25
        """
        first = self._analysis.first
        outcome = first.outcome
        if not outcome.known_scale or outcome.has("horizon=") or np.isnan(first.log_likelihood):
            raise NoSuchMember(
                "This model has no prsquared, which needs the true likelihood of a discrete "
                f'outcome. Its {outcome.words.symbol} is explained["full"].'
            )

        def mcfadden(fits: NestedFits) -> float:
            return 1 - fits.log_likelihood / fits.outcome.log_likelihood(fits.confound_model.null)

        return self._of_likelihood("prsquared", mcfadden)

    @property
    def bic(self) -> float:
        """This is the Bayesian information criterion for the full model. Lower is better.

        It counts parameters as `aic` does. As in R, the sample size of a survival or matched model
        is its number of events.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> round(results.bic, 1)
        2416.2
        """

        def criterion(fits: NestedFits) -> float:
            by_events = fits.outcome.measured_as in ("survival", "matched")
            size = fits.outcome.y.sum() if by_events else fits.design.nobs
            return float(fits.parameters * np.log(size) - 2 * fits.log_likelihood)

        return self._of_likelihood("bic", criterion)

    def cov_params(self) -> pd.DataFrame:
        """Give the covariance matrix of `params`, of the kind that `cov_type` names.

        :returns: a data frame whose diagonal is the square of `bse`. It leaves out the thresholds
            of an ordinal model.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> print(results.cov_params().loc["bmi", "bmi"].round(2))
        0.92
        """
        return coefficient_covariance(self._analysis, self.coefficients["std_error"])

    def to_maketables(self) -> TableColumn:
        """Make these results a column for maketables' ``ETable``, which writes LaTeX and Word.

        The coefficients are those of the formula as typed, as is R². The other rows hold the
        conclusion. Their keys for ``model_stats`` are ``increment``, ``increment_ci``,
        ``increment_pvalue``, ``status`` and ``shared``, beside maketables' own, such as ``N`` and
        ``r2``.

        :returns: an object to give to ``ETable``, as in ``ETable([fit.to_maketables() for fit in
            fits])``.

        >>> import predconf as pc
        >>> results = pc.ols("progression ~ pred + age", pc.datasets.load_diabetes()).fit()
        >>> results.to_maketables().__maketables_stat__("increment")
        '0.2880'
        """
        return TableColumn(self)

    def _hypothesis(self, given: Hypothesis) -> LinearHypothesis:
        return LinearHypothesis.read(given, self._analysis, self.coefficients["pvalue"])

    def t_test(self, r_matrix: Hypothesis) -> ContrastResults:
        """Estimate and test linear combinations of the coefficients, each by itself.

        :param r_matrix: equations such as ``"age = bmi, pred = 1"``, a matrix R with a column for
            each of `params`, or a pair (R, q) for R @ params = q. With several classes, a
            coefficient is named as in ``"age:b"``, for the class b.
        :returns: statsmodels' ``ContrastResults``, with ``effect``, ``sd``, ``pvalue``,
            ``conf_int()`` and ``summary_frame()``.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> round(float(results.t_test("bmi = 5").pvalue), 2)
        0.33
        """
        from statsmodels.stats.contrast import ContrastResults  # which is slow to import

        hypothesis = self._hypothesis(r_matrix)
        estimates = hypothesis.estimates(self._analysis)
        statistics = (estimates.values - hypothesis.null_values) / estimates.errors
        numbers = {"effect": estimates.values, "sd": estimates.errors}
        if np.isinf(estimates.df).all():
            return ContrastResults(statistic=statistics, distribution="norm", **numbers)
        return ContrastResults(t=statistics, df_denom=estimates.df, **numbers)

    @with_spellings
    def wald_test(self, r_matrix: Hypothesis) -> HypothesisTest:
        """Test several linear equations in the coefficients jointly.

        :param r_matrix: the equations, in any form that `t_test` takes.
        :returns: a `HypothesisTest`. It is an F test where the variance is estimated, and otherwise
            a chi-square test.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.wald_test("age = 0, bmi = 0").symbol
        'F(2, 217)'
        """
        return self._hypothesis(r_matrix).joint_test(self._analysis)

    def _analysis_of(self, other: Results, name: str) -> Analysis:
        if not isinstance(other, FamiliarMembers):
            raise PredconfError(
                f"{name} takes the results of another fit by predconf; got {type(other).__name__}."
            )
        return other._analysis

    @with_spellings
    def anova(self, *others: Results) -> pd.DataFrame:
        """Test what is lost by dropping the prediction, all confounds, or any one confound.

        :param others: the results of nested models, on the same rows and with the same options.
            Each is then tested against the one before it, as by R's ``anova(m1, m2, m3)``. As
            there, a classical F test takes its residual variance from the largest model.
        :returns: a data frame with a row for each test. Where there is no test, ``note`` says why.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.anova()[["df", "delta", "statistic", "pvalue"]].round(3)
                     df  delta  statistic  pvalue
        prediction  1.0  0.137     52.170   0.000
        confounds   2.0  0.105     20.015   0.000
        age         1.0  0.000      0.178   0.674
        bmi         1.0  0.100     38.217   0.000
        >>> results.anova(results.update(". ~ . + sex + bp"))["df"].to_dict()
        {'sex + bp': 2.0}
        """
        if not others:
            return anova_table(self._analysis)
        analyses = [self._analysis_of(other, "anova()") for other in others]
        return nested_anova_table(self._analysis, *analyses)

    def _require_restricted(self, restricted: Results, name: str) -> None:
        """Refuse unless the classical test against `restricted` is valid."""
        instead = "Use anova(other), which picks a test that holds."
        self._analysis.require_one_fit(name, instead)
        other = self._analysis_of(restricted, name)
        if larger_first(self._analysis, other)[0] is not self._analysis:
            raise PredconfError(f"Call {name} on the larger model, and give it the smaller.")
        fits = self._analysis.first
        if not fits.dependence.classical:
            raise PredconfError(f"{name} would ignore the fit's robust errors. {instead}")
        if fits.full.space.penalized or other.first.full.space.penalized:
            raise PredconfError(f"{name} does not hold with smooths or random effects. {instead}")

    def compare_f_test(self, restricted: Results) -> tuple[float, float, float]:
        """Test this model against a smaller one by the classical F test. See also `anova`.

        :param restricted: the results of a model that is nested in this one, on the same rows.
        :returns: the F statistic, its p-value, and the number of restrictions.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> [round(x, 2) for x in results.compare_f_test(results.update(". ~ . - age"))]
        [0.18, 0.67, 1.0]
        """
        self._require_restricted(restricted, "compare_f_test()")
        if self._analysis.first.outcome.known_scale:
            raise PredconfError(
                "This family has no estimated scale, so it has no compare_f_test(). Use "
                "compare_lr_test()."
            )
        row = nested_anova_table(self._analysis, restricted._analysis).iloc[0]
        return float(row["statistic"]), float(row["pvalue"]), float(row["df"])

    def compare_lr_test(self, restricted: Results) -> tuple[float, float, float]:
        """Test this model against a smaller one by their likelihood ratio. See also `anova`.

        :param restricted: the results of a model that is nested in this one, on the same rows.
        :returns: the chi-square statistic, its p-value, and the number of restrictions.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> [round(x, 2) for x in results.compare_lr_test(results.update(". ~ . - age"))]
        [0.18, 0.67, 1.0]
        """
        self._require_restricted(restricted, "compare_lr_test()")
        if np.isnan(self.llf):
            raise PredconfError(
                "A quasi family has no likelihood, so it has no compare_lr_test(). Use "
                "compare_f_test()."
            )
        fits = self._analysis.first
        smaller = restricted._analysis.first
        rank = fits.parameters - smaller.parameters
        drop = 2 * (self.llf - restricted.llf)
        if not (fits.outcome.known_scale or fits.outcome.linear):
            # Each likelihood has a dispersion of its own, which does not maximise it.
            drop = float(smaller.full.deviance - fits.full.deviance) / fits.full.scale
        test = chi2_test(max(drop, 0), rank, "likelihood-ratio test")
        return test.statistic, test.pvalue, rank

    def get_prediction(self, data: Data | None = None) -> ExpectedOutcomes:
        """Give the outcome that the full model expects, with its standard error and interval.

        It is for linear and generalised linear models. With out-of-fold predictions, the errors
        are widened as those of the prediction's coefficient are.

        :param data: new rows, as for `predict`. The default is the rows that were fitted; imputed
            or repeated data have no one set of those.
        :returns: `ExpectedOutcomes`, with ``conf_int()`` and ``summary_frame()``.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.ols("progression ~ pred + age + bmi", data).fit()
        >>> results.get_prediction({"pred": [100], "age": [50], "bmi": [25]}).conf_int().round()
        array([[ 88., 114.]])
        """
        analysis = self._analysis
        outcome = require_one_mean(analysis.first, "get_prediction()", "Use predict().")
        if data is None and len(analysis.nested_fits) > 1:
            raise PredconfError(
                "Each imputation or repeat has rows of its own, so get_prediction() needs data."
            )
        eta = analysis.estimates(lambda fits: linear_predictors(fits, data))
        variance = self.nuisance["scale"] if outcome.linear and outcome.weights is None else None
        return ExpectedOutcomes(self.predict(data), eta, outcome.family.link, variance)

    @with_spellings
    def get_margeff(self) -> MarginalEffects:
        """Give each column's average marginal effect on the outcome's own scale.

        It is for linear and generalised linear models. As in statsmodels, the effect is a slope,
        for a factor's dummies too. A variable in a spline, an interaction or several terms has no
        one slope, so its columns get NaN. Sampling weights and numbers of trials weight the mean.

        :returns: `MarginalEffects`, with ``margeff`` and ``summary()``.

        >>> import predconf as pc
        >>> data = pc.datasets.load_diabetes()
        >>> results = pc.logit("I(progression > 150) ~ pred + bmi", data).fit()
        >>> print(results.get_margeff().margeff["bmi"].round(2))  # in probability
        0.02
        """
        require_one_mean(self._analysis.first, "get_margeff()", "Use effect or params.")
        estimates = self._analysis.estimates(marginal_effects)
        return MarginalEffects(estimates, self.pvalues[estimates.names].notna().to_numpy())
