"""This module fits the full model again in statsmodels, which loads on first use."""

from __future__ import annotations

import warnings
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, warn
from predconf._foreign_internals import forget_standard_errors, unwrapped_results
from predconf._model.model_matrix import ModelMatrix
from predconf._model.nested_fits import NestedFits
from predconf._outcomes.base import Outcome
from predconf._outcomes.conditional import Conditional
from predconf._outcomes.cox import Cox
from predconf._outcomes.glm import GeneralizedLinear
from predconf._outcomes.ordinal import Ordinal

_LINKS = {"inverse": "InversePower", "cloglog": "CLogLog"}
_AGREEMENT = 1e-2  # in standard errors


def to_statsmodels(fits: NestedFits) -> Any:
    """Give statsmodels' results, with predconf's robust covariance where one was chosen."""
    # statsmodels changes the warning filters as it loads, so it must load before ours are set.
    import_module("statsmodels.api")
    outcome = fits.outcome
    outcome.require("to_statsmodels()")
    _refuse_what_it_lacks(fits)
    matrix = ModelMatrix.of(fits)
    equations = len(outcome.class_contrasts)
    places = (matrix.places * equations + np.arange(equations)[:, None]).ravel()
    contrasts = fits.coefficients.contrasts(places)
    params = contrasts @ fits.full.coef
    # The comparison below takes the place of statsmodels' own warnings.
    with warnings.catch_warnings(action="ignore"):
        try:
            fit = _fit_glm if outcome.levels is None else _fit_other
            results = fit(fits, matrix, params)
            unwrapped = unwrapped_results(results)
            if fits.covariance.robust:
                _use_covariance(unwrapped, fits, contrasts)
            theirs = [np.ravel(part, "F")[: len(params)] for part in (results.params, results.bse)]
        except (ValueError, ArithmeticError) as error:
            raise PredconfError(
                f"statsmodels cannot fit this model ({error}). Use params, bse and predict()."
            ) from error
    _attach_formula(unwrapped, fits, matrix)
    errors = np.sqrt(fits.covariance.variances(contrasts))
    if fits.full.separated:
        warn("The outcome is separated, so statsmodels' estimates and errors mean nothing.")
    elif np.any(np.abs(np.subtract(theirs, [params, errors])) > _AGREEMENT * errors):
        warn(
            "statsmodels does not reproduce this fit, which happens when columns differ vastly "
            "in scale. Centre and scale them, or rely on predconf's values."
        )
    return results


def _attach_formula(results: Any, fits: NestedFits, matrix: ModelMatrix) -> None:
    """Let `predict`, `get_prediction` and `anova_lm` work as they do after a formula."""
    from predconf._model.statsmodels_adapters import (
        DataWithTerms,
        FormulaColumns,
        OnOriginalColumns,
    )

    names = list(matrix.exog.columns)
    formula = fits.design.formula
    model = results.model
    columns = FormulaColumns(fits.confound_model, not fits.full.coupled, matrix.places, names)
    for method in ("predict", "get_prediction"):
        if hasattr(type(results), method):
            setattr(results, method, OnOriginalColumns(results, method, columns))
    if fits.outcome.levels is not None or matrix.penalty.any():
        return
    model.data.__class__ = DataWithTerms
    model.data.column_terms = matrix.terms.tolist()
    model.data.term_variables = {formula.label(term): term for term in formula.terms}
    if hasattr(model, "wexog"):
        # Without these, the sequential sums of squares of `anova_lm` would ignore the weights.
        results.effects = np.linalg.qr(model.wexog)[0].T @ model.wendog


def _refuse_what_it_lacks(fits: NestedFits) -> None:
    outcome = fits.outcome
    coupled = fits.full.coupled
    robust = coupled and fits.covariance.robust
    if outcome.levels and (outcome.weights is not None or fits.baseline.space.penalized or robust):
        raise PredconfError(
            f"statsmodels' {outcome.words.model} model takes neither weights nor s() and te() terms"
            f"{' nor robust errors' if coupled else ''}. Use params, bse and predict()."
        )


def _use_covariance(results: Any, fits: NestedFits, contrasts: Array) -> None:
    """Put predconf's covariance in the results.

    statsmodels has no CR2 or survey errors, and for a GLM it answers HC1 to HC3 with HC0.
    """
    covariance = fits.covariance
    places = fits.coefficients.of_prediction
    matrix = covariance.matrix(contrasts)
    if fits.dependence.time or len(fits.dependence.groups) > 1:
        # There a coefficient's own error is not that of the joint matrix.
        scale = np.sqrt(covariance.variances(contrasts) / np.maximum(np.diag(matrix), 1e-300))
        matrix = matrix * np.outer(scale, scale)
    results.cov_params_default = matrix
    results.cov_type = covariance.name
    results.cov_kwds = {"description": f"Standard errors are {covariance.label}, from predconf."}
    if covariance.has_own_df:
        results.use_t = True
        results.df_resid_inference = fits.coefficients.at(places[:1]).df[0]
    forget_standard_errors(results)


def _other_model(outcome: Outcome, exog: pd.DataFrame) -> Any:
    """Make the Cox, ordinal, conditional logistic or multinomial model."""
    from statsmodels.discrete.conditional_models import ConditionalLogit
    from statsmodels.discrete.discrete_model import MNLogit
    from statsmodels.duration.hazard_regression import PHReg
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    y = outcome.y
    offset = outcome.offset
    if isinstance(outcome, Cox):
        # statsmodels counts a row as at risk at its own start, and R only after it.
        entry = None if outcome.start is None else np.nextafter(outcome.start, np.inf)
        return PHReg(outcome.stop, exog, y, entry, outcome.strata, offset, ties="efron")
    if isinstance(outcome, Ordinal):
        categories = pd.Categorical.from_codes(y.astype(int), outcome.categories, ordered=True)
        endog = pd.Series(categories, exog.index, name=outcome.name)
        return OrderedModel(endog, exog, offset, outcome.family.link)
    if isinstance(outcome, Conditional):
        rows = outcome.informative
        given = {} if offset is None else {"offset": offset[rows]}
        return ConditionalLogit(y[rows], exog[rows], groups=outcome.sets[rows], **given)
    names = np.array([str(label) for label in outcome.classes])
    return MNLogit(pd.DataFrame(y.reshape(-1, len(names)), exog.index, names), exog)


def _fit_other(fits: NestedFits, matrix: ModelMatrix, start: Array) -> Any:
    """Fit a model that is no GLM, from predconf's estimates."""
    model = _other_model(fits.outcome, matrix.exog)
    thresholds = fits.coefficients.of_likelihood.values
    if len(thresholds):  # statsmodels holds the first, and the logs of the steps between them
        start = np.concatenate([start, thresholds[:1], np.log(np.diff(thresholds))])
    return model.fit(start_params=start, method="newton", disp=False)


def _fit_glm(fits: NestedFits, matrix: ModelMatrix, start: Array) -> Any:
    """Fit least squares, a GLM or a GAM, from predconf's estimates."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.regression.linear_model import OLS, WLS

    outcome = fits.outcome
    design = fits.design
    link = fits.confound_model.family.link
    assert isinstance(outcome, GeneralizedLinear)
    endog = pd.Series(outcome.y, design.index, name=design.outcome_name)
    exog = matrix.exog
    penalized = matrix.penalty.any()
    if outcome.linear and not penalized and design.offset is None:
        return (
            OLS(endog, exog) if design.weights is None else WLS(endog, exog, design.weights)
        ).fit()
    extras = outcome.extras(fits.full)
    family = getattr(families, outcome.peer_names[0])(
        getattr(families.links, _LINKS.get(link, link.capitalize()))(),
        **({"alpha": 1 / extras["theta"]} if extras else {}),
    )
    setting = {"family": family, "offset": design.offset, "var_weights": outcome.weights}
    if outcome.has_trials and outcome.known_scale and not penalized:
        # Given as shares with weights, the likelihood would lack its binomial coefficients.
        trials = outcome.prior_weights
        endog = pd.DataFrame({"successes": endog * trials, "failures": (1 - endog) * trials})
        del setting["var_weights"]
    known = outcome.known_scale
    options = {"scale": None if known else "X2", "use_t": not known, "start_params": start}
    if not penalized:
        return GLM(endog, exog, **setting).fit(**options)
    return _gam(endog, matrix, setting).fit(weights=outcome.weights, **options)


def _gam(endog: pd.Series, matrix: ModelMatrix, setting: dict[str, Any]) -> Any:
    """Make a GAM with predconf's bases and penalties, with a smoother for each penalised term."""
    from statsmodels.gam.api import GLMGam
    from statsmodels.gam.smooth_basis import GenericSmoothers, UnivariateGenericSmoother

    from predconf._model.statsmodels_adapters import TransformedPenalty

    penalized = matrix.penalty > 0
    smoothers = []
    for term in dict.fromkeys(matrix.terms[penalized]):
        of_term = penalized & (matrix.terms == term)
        basis = matrix.exog.loc[:, of_term]
        penalty = np.diag(matrix.penalty[of_term])
        smoother = UnivariateGenericSmoother(basis, basis.to_numpy(), None, None, penalty, term)
        smoother.col_names = list(basis.columns)
        smoothers.append(smoother)
    smooth = GenericSmoothers(np.zeros((len(endog), len(smoothers))), smoothers)
    halves = [0.5] * len(smoothers)  # GLMGam doubles its penalty.
    model = GLMGam(endog, matrix.exog.loc[:, ~penalized], smooth, halves, **setting)
    model.penal = TransformedPenalty(model.penal, matrix.to_penalized)
    return model
