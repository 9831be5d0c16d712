"""The full model, refitted by statsmodels, which loads on first use."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, warn
from predconf._model.model_matrix import model_matrix
from predconf._model.nested_fits import NestedFits
from predconf._outcomes.base import Outcome
from predconf._outcomes.conditional import Conditional
from predconf._outcomes.cox import Cox
from predconf._outcomes.glm import GeneralizedLinear
from predconf._outcomes.ordinal import Ordinal

_LINKS = {"inverse": "InversePower", "cloglog": "CLogLog"}
_AGREEMENT = 1e-2  # in standard errors


def to_statsmodels(fits: NestedFits) -> Any:
    """Its results, with our robust covariance where one was chosen."""
    outcome, covariance = fits.outcome, fits.covariance
    outcome.require("to_statsmodels()")
    _refuse_what_it_lacks(fits)
    exog, about = model_matrix(fits)
    copies = len(outcome.class_contrasts)
    places = (about.index.to_numpy() * copies + np.arange(copies)[:, None]).ravel()
    contrasts = _contrasts(fits, places, about)
    ours = contrasts @ fits.full.coef
    if outcome.levels is None:
        results = _fit_glm(fits, exog, about, ours)
    else:
        results = _fit_other(fits, exog, ours)
    if covariance.robust:
        _use_covariance(getattr(results, "_results", results), fits, contrasts)
    errors = np.sqrt(covariance.variances(contrasts))
    theirs = [np.ravel(x, order="F")[: len(ours)] for x in (results.params, results.bse)]
    gaps = np.abs(np.subtract(theirs, [ours, errors]))
    if not fits.full.separated and np.any(gaps > _AGREEMENT * errors):
        warn(
            "statsmodels does not reproduce this fit, which happens when columns differ vastly "
            "in scale. Centre and scale them, or rely on predconf's values."
        )
    return results


def _refuse_what_it_lacks(fits: NestedFits) -> None:
    outcome, coupled = fits.outcome, fits.full.coupled
    robust = coupled and fits.covariance.robust
    if outcome.levels and (outcome.weights is not None or fits.baseline.space.penalized or robust):
        raise PredconfError(
            f"statsmodels' {outcome.words.model} model takes neither weights nor s() and te() terms"
            f"{' nor robust errors' if coupled else ''}. Use params, bse and predict()."
        )


def _use_covariance(results: Any, fits: NestedFits, contrasts: Array) -> None:
    """statsmodels has no CR2 or survey errors, and for a GLM it answers HC1 to HC3 with HC0."""
    covariance, places = fits.covariance, fits.coefficients.of_prediction
    matrix = covariance.matrix(contrasts)
    if fits.options.time or fits.options.crossed_groups:
        # There a coefficient's own error is not that of the joint matrix.
        scale = np.sqrt(covariance.variances(contrasts) / np.maximum(np.diag(matrix), 1e-300))
        matrix = matrix * np.outer(scale, scale)
    results.cov_params_default = matrix
    results.cov_type = covariance.name
    results.cov_kwds = {"description": f"Standard errors are {covariance.label}, from predconf."}
    if covariance.has_own_df:
        results.use_t = True
        results.df_resid_inference = fits.coefficients.at(places[:1]).df[0]
    getattr(results, "_cache", {}).pop("bse", None)


def _other_model(outcome: Outcome, exog: pd.DataFrame) -> Any:
    from statsmodels.discrete.conditional_models import ConditionalLogit
    from statsmodels.discrete.discrete_model import MNLogit
    from statsmodels.duration.hazard_regression import PHReg
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    y, offset = outcome.y, outcome.offset
    if isinstance(outcome, Cox):
        # statsmodels counts a row as at risk at its own start, and R only after it.
        entry = None if outcome.start is None else np.nextafter(outcome.start, np.inf)
        return PHReg(outcome.stop, exog, y, entry, outcome.strata, offset, ties="efron")
    if isinstance(outcome, Ordinal):
        grades = pd.Categorical.from_codes(y.astype(int), outcome.grades, ordered=True)
        endog = pd.Series(grades, exog.index, name=outcome.name)
        return OrderedModel(endog, exog, offset, outcome.family.link)
    if isinstance(outcome, Conditional):
        rows = outcome.informative
        given = {} if offset is None else {"offset": offset[rows]}
        return ConditionalLogit(y[rows], exog[rows], groups=outcome.sets[rows], **given)
    names = np.array([str(label) for label in outcome.classes])
    return MNLogit(pd.DataFrame(y.reshape(-1, len(names)), exog.index, names), exog)


def _fit_other(fits: NestedFits, exog: pd.DataFrame, start: Array) -> Any:
    outcome = fits.outcome
    model = _other_model(outcome, exog)
    thresholds = fits.coefficients.of_likelihood.values
    if len(thresholds):  # statsmodels holds the first, and the logs of the steps between them
        start = np.concatenate([start, thresholds[:1], np.log(np.diff(thresholds))])
    return model.fit(start_params=start, method="newton", disp=False)


def _contrasts(fits: NestedFits, places: Array, about: pd.DataFrame) -> Array:
    """The handed-over coefficients as combinations of ours."""
    contrasts, space = fits.coefficients.contrasts(places), fits.baseline.space
    if space.penalized:
        contrasts[~about["prediction"].to_numpy(), space.size :] = 0
    return contrasts


def _fit_glm(fits: NestedFits, exog: pd.DataFrame, about: pd.DataFrame, start: Array) -> Any:
    from statsmodels.gam.api import GLMGam
    from statsmodels.gam.smooth_basis import GenericSmoothers, UnivariateGenericSmoother
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.regression.linear_model import OLS, WLS

    outcome, design, link = fits.outcome, fits.design, fits.confound_model.family.link
    assert isinstance(outcome, GeneralizedLinear)
    endog = pd.Series(outcome.y, design.index, name=design.outcome_name)
    shrunk = about["penalty"].to_numpy() > 0
    if outcome.linear and not shrunk.any() and design.offset is None:
        return (
            OLS(endog, exog) if design.weights is None else WLS(endog, exog, design.weights)
        ).fit()
    extras = outcome.extras(fits.full)
    family = getattr(families, outcome.peer_names[0])(
        getattr(families.links, _LINKS.get(link, link.capitalize()))(),
        **({"alpha": 1 / extras["theta"]} if extras else {}),
    )
    setting = {"family": family, "offset": design.offset, "var_weights": outcome.weights}
    if outcome.has_trials and outcome.known_scale and not shrunk.any():
        # Given as shares with weights, the likelihood would lack its binomial coefficients.
        trials = outcome.prior_weights
        endog = pd.DataFrame({"successes": endog * trials, "failures": (1 - endog) * trials})
        del setting["var_weights"]
    known = outcome.known_scale
    options = {"scale": None if known else "X2", "use_t": not known, "start_params": start}
    if not shrunk.any():
        return GLM(endog, exog, **setting).fit(**options)
    smoothers = []
    for term, rows in about.reset_index(drop=True)[shrunk].groupby("term", sort=False):
        basis, penalty = exog.iloc[:, rows.index], np.diag(rows["penalty"])
        smoother = UnivariateGenericSmoother(basis, basis.to_numpy(), None, None, penalty, term)
        smoother.col_names = list(basis.columns)
        smoothers.append(smoother)
    smooth = GenericSmoothers(np.zeros((design.nobs, len(smoothers))), smoothers)
    # GLMGam doubles its penalty.
    model = GLMGam(endog, exog.loc[:, ~shrunk], smooth, [0.5] * len(smoothers), **setting)
    return model.fit(weights=outcome.weights, **options)
