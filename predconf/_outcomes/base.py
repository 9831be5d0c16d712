"""This module defines what every kind of outcome must provide.

The defaults suit an outcome of one number for each row. Throughout the package, eta is the linear
predictor, and a batch is a stack of models, such as those of resamples, along the leading axes.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError
from predconf._core.findings import Finding
from predconf._design.design import Design
from predconf._fit.grouping import Grouping
from predconf._fit.irls import Fit
from predconf._fit.likelihood import Information, Likelihood
from predconf._inference.concordance import ordered_pairs
from predconf._outcomes.links import LINKS
from predconf._outcomes.words import Words
from predconf._storage import Storable

#: The features that only some outcomes have, each with what to do without it.
OPTIONAL_FEATURES = {
    "offset": "",
    "event=": "It is for binary outcomes.",
    "cause=": 'It is for competing events, with family="cox" or family="finegray".',
    "horizon=": "It is for survival outcomes.",
    "prevalence=": "It is for binary outcomes.",
    "threshold=": "It is for binary outcomes, and for survival outcomes with a horizon.",
    "strata()": "Write its variable as a plain term, or use coxph or clogit.",
    "to_statsmodels()": "Use params, bse and predict().",
    "to_pygam()": "Use to_statsmodels(), or params and predict().",
    'plot("scale")': 'Use plot("residuals").',
    'plot("qq")': 'Use plot("residuals").',
    "measurement_error()": "It is for linear and logistic models. Use robustness().",
}


@dataclass(frozen=True)
class Family(Storable, kind="family"):
    """A family holds the distribution, link and event that the user chose.

    `registry.choose_family` makes one.
    """

    name: str
    link: str
    event: Any = None
    theta: float | None = None  # of a negative binomial, where it is not estimated
    proportions: bool = True  # whether a binomial outcome may be a share of trials
    cause: Any = None  # among competing events


class NewRows(NamedTuple):
    """These are rows to predict for, other than those that were fitted."""

    eta_of: Callable[[Fit], Array]  # under any fit of the model's columns, without the offset
    offset: Array | float
    levels: Array  # each row's code in the absorbed factor, or its stratum


class OwnCoefficients(NamedTuple):
    """These parameters, such as thresholds, are fitted by the likelihood itself for each eta."""

    names: list[str]
    estimates: Array
    slopes: Array  # (k, n): how each moves with eta
    variances: Array  # at a fixed eta
    contributions: Array  # (k, n): each row's part of their error, at a fixed eta


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome(Likelihood):
    """An outcome reads the left side of a formula, and owns its likelihood.

    An observation is a row of the user's data. It is one fitted row too, except in a multinomial
    model, which has a fitted row for each observation and class.
    """

    family: Family
    name: str
    #: The labels of a nominal outcome. Of two classes, the event is the last.
    classes: list[Any] = field(default_factory=list)

    links: ClassVar[tuple[str, ...]]  # the default comes first
    #: Which of `OPTIONAL_FEATURES` it has.
    supports: ClassVar[frozenset[str]] = frozenset()
    #: "continuous", "binary", "classes", "ordinal", "survival" or "matched". It picks the measures.
    measured_as: ClassVar[str] = "continuous"
    #: The name of any check of proportional hazards or odds: that an effect is the same at all
    #: times or thresholds.
    proportionality: ClassVar[str] = ""
    #: Whether the fit itself takes censoring to be alike in all rows. See `censoring_bias`.
    weights_for_censoring: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def read(cls, design: Design, family: Family) -> Self:
        """Read the left side of the formula, and refuse values that do not suit this outcome."""

    def has(self, feature: str) -> bool:
        """Say whether this outcome supports one of the `OPTIONAL_FEATURES`."""
        return feature in self.supports

    def require(self, feature: str) -> None:
        """Refuse a feature that this outcome lacks, and say what to use instead."""
        if not self.has(feature):
            message = f"The {self.words.model} model has no {feature}. {OPTIONAL_FEATURES[feature]}"
            raise PredconfError(message.strip())

    @property
    def default_covariance(self) -> str:
        return "nonrobust"

    @property
    def has_trials(self) -> bool:
        """This says whether the weights are numbers of trials, of which the outcome is a share."""
        return False

    # How observations become the rows and columns that are fitted.

    @property
    def observed(self) -> Array:
        """This has one number for each observation: its value, its class's code, or its time."""
        return self.y

    @property
    def for_regressor(self) -> Array:
        """These are the numbers that a scikit-learn regressor is trained on. They rise with eta."""
        return self.observed

    @property
    def for_estimator(self) -> Array:
        """This is the target of an estimator that is neither a regressor nor a classifier."""
        return self.observed

    @property
    def balanced_on(self) -> Array | None:
        """These are the codes that folds are stratified by."""
        return self.observed.astype(int) if self.classes else None

    @property
    def observation_weights(self) -> Array | None:
        return None if self.weights is None else self.weights[..., :: self.rows_per_obs]

    @property
    def levels(self) -> Grouping | None:
        """These are the sets of fitted rows that share a nuisance intercept, such as strata.

        With None, the outcome has no such sets, and the largest factor of the formula takes their
        place.
        """
        return None

    @property
    def units(self) -> Grouping | None:
        """These are the sets of fitted rows whose scores are dependent, and so count as one."""
        return None

    @property
    def matched_sets(self) -> Grouping | None:
        """These are the observations that were sampled together, which resampling keeps whole."""
        return None

    @property
    def class_contrasts(self) -> Array:
        """This (columns, rows_per_obs) matrix turns a column of the design into fitted columns."""
        return np.ones((1, 1))

    @property
    def against_reference(self) -> Array:
        """This matrix turns fitted coefficients into those against the reference class."""
        contrasts = self.class_contrasts
        return (contrasts[:, 1:] - contrasts[:, :1]).T if self.rows_per_obs > 1 else contrasts

    def per_row(self, values: Array) -> Array:
        """Repeat (..., observations) values for each of an observation's fitted rows."""
        return values if self.rows_per_obs == 1 else np.repeat(values, self.rows_per_obs, axis=-1)

    def rows_of(self, observations: Array) -> Array:
        """Return the positions of the fitted rows that belong to these observations."""
        rows = observations[..., None] * self.rows_per_obs + np.arange(self.rows_per_obs)
        return rows.reshape(*observations.shape[:-1], -1)

    def stack(self, columns: Array) -> Array:
        """Turn (..., p, observations) columns into the (..., columns, rows) that are fitted."""
        return columns

    def combine(self, coef: Array, columns: Array) -> Array:
        """Return coef @ stack(columns), without building the stack."""
        contrasts = self.class_contrasts
        return (columns.T @ (coef.reshape(len(columns), len(contrasts)) @ contrasts)).ravel()

    def check_complete(self) -> None:
        """Refuse rows, such as a group's, on which the model cannot mean what it does on all."""
        if self.constant:
            raise PredconfError(
                f"The outcome {self.name} is constant in the {len(self.observed):,} rows used."
            )

    def cause_of_failure(self, fit: Fit) -> str:
        """Explain why a fit did not converge, and what to do about it."""
        return (
            f"The {self.family.link} link may not suit: try the family's log or logit link, or "
            "fewer terms."
        )

    # What a fit gives.

    @abstractmethod
    def predicted(self, eta: Array, information: Information) -> Array:
        """Return the fitted values on the outcome's scale, for an eta that includes any offset."""

    def origins(self, fit: Fit, levels: Array) -> Array | float:
        """Return the eta that `predicted` is relative to, for rows in these levels of the fit.

        The levels are the codes of the rows' strata, matched sets or absorbed factor.
        """
        return 0.0

    def risk_by(self, fit: Fit, horizon: float, new: NewRows | None = None) -> Array:
        """Return the probability of the event by `horizon`, for the fitted rows or new ones.

        `fit` is to this outcome's rows and weights, and may be a batch.
        """
        raise NotImplementedError

    def risk_warnings(self, design: Design) -> list[Finding]:
        """Return the reasons why risks at a horizon are wrong, although effects stand."""
        return []

    def adjusted(self, deviances: Array, residual_dfs: Array) -> Array:
        """Adjust deviances for the number of coefficients, as the adjusted R² does."""
        return deviances / residual_dfs

    @property
    def predicted_columns(self) -> list[Any] | None:
        """These are the labels of the columns of `predicted`, where it has several."""
        return None

    def labelled(self, values: Array, index: pd.Index) -> Any:
        """Return fitted values as a series, or as a frame with a column for each class."""
        if self.predicted_columns is None:
            return pd.Series(values, index)
        return pd.DataFrame(values, index, self.predicted_columns)

    def residuals(self, fit: Fit) -> Array:
        """Return the outcome less its fitted value, in the shape of `predicted`."""
        predicted = self.predicted(self.with_offset(fit.eta), fit.information)
        return self.y.reshape(predicted.shape) - predicted

    @abstractmethod
    def expected(self, fit: Fit) -> Array:
        """Return the expected value of `y` under the fit, in each fitted row."""

    def position(self, fit: Fit) -> Array:
        """Return the values that residuals are plotted against."""
        return self.expected(fit)

    @abstractmethod
    def log_likelihood(self, fit: Fit) -> float: ...

    def usual_deviance(self, fit: Fit) -> float:
        """Return the deviance as other software reports it, which the fitter's may not be."""
        return float(fit.deviance)

    def extras(self, fit: Fit) -> dict[str, float]:
        """Return the parameters that are not coefficients, such as θ."""
        return {}

    def parameters(self, edf: float) -> float:
        """Count the parameters of a fit with these effective df, without nuisance intercepts."""
        return edf - (0 if self.levels is None else self.levels.size)

    def concordance(self, scores: Array) -> Array:
        """Return the share of comparable pairs that (batch, n) scores order rightly."""
        ranks = np.unique(self.y, return_inverse=True)[1]
        weights = np.ones(len(ranks)) if self.weights is None else self.weights
        sets = self.matched_sets
        # A matched set's weight counts its pairs once, where two rows' weights multiply.
        lower = weights if sets is None else np.ones(len(ranks))
        return np.divide(
            *ordered_pairs(scores, ranks, weights, lower, sets.codes if sets else None)
        )

    @property
    def censored(self) -> Array:
        """For survival, this marks the rows whose follow-up ended with no event of any kind."""
        raise NotImplementedError

    def cases_and_controls(
        self, horizon: float | None = None, uncensored: Array | None = None
    ) -> tuple[Array, Array]:
        """Return each row's weight as one who has the event, and as one who does not.

        For survival, a row that is censored by `horizon` is neither. The others are weighted by the
        inverse of `uncensored`, each row's chance of staying uncensored until its event or the
        horizon. The default is Kaplan and Meier's.
        """
        weights = 1.0 if self.weights is None else self.weights
        return weights * self.y, weights * (1 - self.y)

    def linked(self, means: Array) -> Array:
        """Put predicted means on the scale of eta."""
        return LINKS[self.family.link].forward(means)

    def one_class(self, code: int) -> Outcome:
        """Return the binary outcome of one class against all the others."""
        raise NotImplementedError

    def until(self, horizon: float) -> Outcome:
        """Return the survival outcome censored at `horizon`, with one baseline for all rows."""
        raise NotImplementedError

    def residual_df(self, fit: Fit) -> float:
        return fit.space.nobs - fit.edf

    def complete_data_df(self, fit: Fit) -> float:
        """Return the complete-data df of Barnard and Rubin's rule, as R's mice takes them."""
        return len(self.observed) - self.parameters(fit.edf)

    def own_coefficients(self, fit: Fit) -> OwnCoefficients | None:
        return None

    def informative_events(self, fit: Fit) -> float:
        """Count the events that inform the parameters. A test is biased where they are few."""
        return np.inf

    def overdispersion(self, fit: Fit) -> tuple[float, str] | None:
        """Return a z for more variance than the family allows, and the family that allows it."""
        return None

    def cdf_bounds(self, fit: Fit) -> tuple[Array, Array] | None:
        """Return the fitted distribution function just below, and at, each observed value."""
        return None

    def with_trends(self, fit: Fit, steady: Array, varying: Array) -> tuple[Array, Array]:
        """Return the score and information for a test of proportional hazards or odds.

        Both sets of columns are (k, n). The effect of the `varying` ones grows with time, or from
        one threshold to the next, and that of the `steady` ones does not.
        """
        raise NotImplementedError

    def censoring_bias(self, fit: Fit) -> tuple[Outcome, Array] | None:
        """Return the outcome of being censored, and the bias that dependent censoring causes.

        The bias is the excess in each row's expected events, for each unit of its log hazard ratio
        of censoring. The result is None where censoring cannot matter.
        """
        raise NotImplementedError

    def fit_warnings(self, design: Design) -> list[Finding]:
        """Return the reasons to doubt that this kind of model suits the data."""
        return []

    def remarks(self, design: Design) -> list[Finding]:
        """Return what a reader of the partition should know about this outcome."""
        return []

    @property
    @abstractmethod
    def words(self) -> Words: ...

    def describe(self, fit: Fit | None) -> str:
        """Return a sentence for the summary, on how the outcome was read."""
        return ""


@dataclass(frozen=True, kw_only=True, eq=False)
class LikelihoodShares(Outcome):
    """This kind of outcome takes its R² from likelihood ratios, as Cox and Snell's does.

    Its deviance is no share of anything. A model leaves exp(-LR / size) unexplained, which for a
    normal outcome is exactly 1 - R².
    """

    @property
    @abstractmethod
    def size(self) -> Array:
        """This is the number of rows or events that the likelihood ratio is divided by."""

    def share_left(self, deviance: Array, null: Array) -> Array:
        return np.exp((deviance - null) / self.size)

    def share_removed(self, drop: Array, before: Array) -> Array:
        return -np.expm1(-drop / self.size)

    def adjusted(self, deviances: Array, residual_dfs: Array) -> Array:
        return deviances - residual_dfs
