"""The full model, refitted by statsmodels or pygam."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, warn
from predconf._design.formula import Term
from predconf._design.limits import check_size
from predconf._design.values import RandomIntercept, Smooth
from predconf._model.evaluation import Evaluation

_FAMILIES = {"gaussian": "Gaussian", "gamma": "Gamma", "binomial": "Binomial", "poisson": "Poisson"}
_LINKS = {"inverse": "InversePower", "cloglog": "CLogLog"}
_AGREEMENT = 1e-2  # in standard errors


def _model_matrix(evaluation: Evaluation) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns that are not aliased, and each one's term, penalty and place in `Coefficients`.

    Beside a penalised term, the prediction's columns are its residuals on the confounds.
    """
    problem, coefficients = evaluation.problem, evaluation.coefficients
    design, confounds, space = problem.design, problem.confound_matrix, problem.baseline.space
    check_size(len(coefficients.names), design.nobs, "a dummy column for every level")
    leading = np.ones((1, design.nobs))
    if absorbed := confounds.absorbed:
        factor = absorbed.factor
        dummies = factor.codes == np.arange(len(factor.levels))[:, None]
        if absorbed.random:
            leading = np.vstack([dummies, leading])
        elif design.formula.intercept:
            leading = np.vstack([leading, np.delete(dummies, factor.reference, axis=0)])
        else:
            leading = dummies
    columns = np.vstack([leading, confounds.columns, problem.prediction_matrix.columns])
    start = len(leading) + len(confounds.columns)
    lambdas, penalty = np.exp(evaluation.baseline.log_lambda), np.zeros(len(columns))
    penalty[len(leading) : start] = lambdas[int(space.random) :] @ confounds.penalties
    if space.random:
        penalty[: space.levels.size] = lambdas[0]
    if space.penalized:
        residuals = evaluation.nested.residuals
        kept = np.flatnonzero(residuals.kept[0])
        mix = residuals.mix[0][np.ix_(kept, kept)]
        columns[start + kept] = np.linalg.solve(mix, evaluation.nested.directions)
    about = pd.DataFrame({"term": coefficients.terms, "penalty": penalty})
    about["prediction"] = about.index >= start
    aliased = coefficients.aliased[:: max(problem.depth - 1, 1)]
    order = coefficients.order[~aliased[coefficients.order]]
    order = order[np.argsort(penalty[order] > 0, kind="stable")]
    names = [coefficients.names[place] for place in order]
    return pd.DataFrame(columns[order].T, design.index, names), about.loc[order]


def to_statsmodels(evaluation: Evaluation) -> Any:
    """OLS, WLS, GLM, GLMGam or MNLogit results, with our robust covariance where one was chosen."""
    problem = evaluation.problem
    design, penalized = problem.design, problem.baseline.space.penalized
    if problem.multinomial and (penalized or design.weights is not None):
        raise PredconfError("statsmodels' MNLogit takes neither weights nor s() and te() terms.")
    exog, about = _model_matrix(evaluation)
    endog = pd.Series(problem.response.y, design.index, name=design.outcome_name)
    options: dict[str, Any] = {"cov_type": evaluation.cov_type}
    if evaluation.groups is not None:
        options["cov_kwds"] = {"groups": evaluation.groups.codes}
    options["use_t"] = not problem.family.known_scale or evaluation.groups is not None
    places = about.index.to_numpy()
    if problem.multinomial:
        from statsmodels.discrete.discrete_model import MNLogit

        places = (places * (problem.depth - 1) + np.arange(problem.depth - 1)[:, None]).ravel()
        classes = np.array([str(label) for label in problem.response.classes])
        model = MNLogit(pd.DataFrame(np.eye(problem.depth)[endog], design.index, classes), exog)
        results = model.fit(evaluation.coefficients.estimates[places], disp=False, **options)
    elif problem.family.linear and not penalized and design.offset is None:
        from statsmodels.regression.linear_model import OLS, WLS

        model = OLS(endog, exog) if design.weights is None else WLS(endog, exog, design.weights)
        results = model.fit(**options)
    else:
        results = _fit_glm(evaluation, endog, exog, about, options)
    contrasts = _contrasts(evaluation, places, about)
    if evaluation.cov_type != "nonrobust":
        # statsmodels has no CR2, and for a GLM it answers HC1 to HC3 with HC0.
        results._results.cov_params_default = evaluation.covariance.matrix(contrasts)
        results._results._cache.pop("bse", None)
    errors = np.sqrt(evaluation.covariance.variances(contrasts))
    theirs = np.ravel([np.ravel(x, order="F") for x in (results.params, results.bse)])
    gaps = np.abs(theirs - np.append(contrasts @ evaluation.full.coef, errors))
    if not evaluation.full.separated and np.any(gaps > _AGREEMENT * np.tile(errors, 2)):
        warn(
            "statsmodels does not reproduce this fit, which happens when columns differ vastly "
            "in scale. Centre and scale them, or rely on predconf's values."
        )
    return results


def _contrasts(evaluation: Evaluation, places: Array, about: pd.DataFrame) -> Array:
    """The handed-over coefficients as combinations of ours."""
    contrasts, space = evaluation.coefficients.contrasts(places), evaluation.baseline.space
    if space.penalized:
        contrasts[~about["prediction"].to_numpy(), space.size :] = 0
    return contrasts


def _fit_glm(
    evaluation: Evaluation,
    endog: pd.Series,
    exog: pd.DataFrame,
    about: pd.DataFrame,
    options: dict[str, Any],
) -> Any:
    from statsmodels.gam.api import GLMGam
    from statsmodels.gam.smooth_basis import GenericSmoothers, UnivariateGenericSmoother
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    ours, design = evaluation.problem.family, evaluation.problem.design
    link = getattr(families.links, _LINKS.get(ours.link, ours.link.capitalize()))()
    family = getattr(families, _FAMILIES[ours.name.removeprefix("quasi")])(link)
    setting = {"family": family, "offset": design.offset, "var_weights": design.weights}
    start = _contrasts(evaluation, about.index.to_numpy(), about) @ evaluation.full.coef
    options = {**options, "scale": None if ours.known_scale else "X2", "start_params": start}
    shrunk = about["penalty"].to_numpy() > 0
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
    return model.fit(weights=design.weights, **options)


def to_pygam(evaluation: Evaluation) -> Any:
    """A fitted GAM whose splines are pygam's own, with our effective degrees of freedom.

    The columns that it was fitted on are in its `exog` attribute.
    """
    try:
        import pygam
        from pygam.terms import TermList
    except ImportError:
        raise PredconfError('to_pygam() needs pygam: pip install "predconf[pygam]".') from None

    problem = evaluation.problem
    design, family = problem.design, problem.family
    if family.name not in _FAMILIES or family.link not in ("identity", "logit", "log", "inverse"):
        raise PredconfError(
            f"pygam has no {family.name} family with the {family.link} link. Use to_statsmodels()."
        )
    if design.offset is not None:
        raise PredconfError("pygam takes no offset. Use to_statsmodels().")
    exog, about = _model_matrix(evaluation)
    smooths = {design.formula.label(x): x for x in design.confound_terms if design.is_penalized(x)}
    plain = ~about["term"].isin([*smooths, "Intercept"]).to_numpy()
    features = {name: values.to_numpy() for name, values in exog.loc[:, plain].items()}
    terms = [pygam.l(place, penalties=None) for place in range(len(features))]
    for label, term in smooths.items():
        value = design.values[term[0]]
        if isinstance(value, RandomIntercept):
            ridge = about.loc[about["term"] == label, "penalty"].iloc[0]
            terms.append(pygam.f(len(features), lam=ridge))
            features[label] = value.factor.codes
        else:
            terms += _splines(evaluation, term, features)
    frame = pd.DataFrame(features, design.index)
    distribution = "normal" if family.name == "gaussian" else family.name
    gam = pygam.GAM(TermList(*terms), distribution=distribution, link=family.link, tol=1e-8)
    gam.fit(frame.to_numpy(float), problem.response.y, design.weights)
    gam.exog = frame
    return gam


def _splines(evaluation: Evaluation, term: Term, features: dict[str, Array]) -> Iterator[Any]:
    """A pygam term for each curve of a smooth. Its variables are added to `features`."""
    import pygam

    design, baseline = evaluation.problem.design, evaluation.baseline
    label, smooth = design.formula.label(term), design.values[term[0]]
    matrix = evaluation.problem.confound_matrix
    assert isinstance(smooth, Smooth)
    roots = baseline.solver.gram.root_weights
    penalties = np.exp(baseline.log_lambda)[int(baseline.space.random) :, None] * matrix.penalties
    penalties = penalties[:, [owner == term for owner in matrix.owners]]
    places = list(range(len(features), len(features) + len(smooth.margins)))
    sizes = [max(size + 2, 4) for _, size in smooth.margins]  # as many intervals as ours
    for number, (values, _) in enumerate(smooth.margins):
        features[label if len(places) == 1 else f"{label}[{number}]"] = values
    curves = 1 if smooth.by is None else len(smooth.by)
    pieces = zip(np.split(smooth.columns, curves), np.hsplit(penalties, curves), strict=True)
    for number, (columns, diagonals) in enumerate(pieces):
        by = None if smooth.by is None else len(features)
        if smooth.by is None:
            columns = np.vstack([np.ones_like(roots), columns])
            diagonals = np.pad(diagonals, ((0, 0), (1, 0)))
        else:
            features[f"{label} by[{number}]"] = smooth.by[number]
        if len(places) == 1:
            spline = pygam.s(places[0], n_splines=sizes[0], by=by)
        else:
            spline = pygam.te(*places, n_splines=sizes, by=by)
        table = np.column_stack(list(features.values())).astype(float)
        basis = spline.compile(table).build_columns(table).toarray().T * roots
        _match_smoothness(spline, basis, columns * roots, diagonals[diagonals.any(axis=1)])
        yield spline


def _match_smoothness(spline: Any, basis: Array, columns: Array, diagonals: Array) -> None:
    """Give pygam's `basis` the degrees of freedom of our `columns`: by margin, then in all."""
    from scipy.optimize import brentq

    theirs, ours = basis @ basis.T, columns @ columns.T
    margins = np.eye(np.size(spline.lam))

    def matched(lambdas: Array, diagonal: Array) -> Array:
        spline.lam = lambdas.tolist()
        roughness = spline.build_penalties().toarray()
        low, high = np.log(theirs.trace() / roughness.trace()) + np.array([-14.0, 16.0])
        fewest, most = (_edf(x, theirs, roughness) for x in (high, low))
        target = np.clip(_edf(0.0, ours, np.diag(diagonal)), fewest, most)
        return lambdas * np.exp(brentq(_edf, low, high, (theirs, roughness, target)))

    lambdas = np.ones(len(margins))
    if len(diagonals) == len(margins):  # a variable with two values has no penalty of ours
        lambdas = np.sum(list(map(matched, margins, diagonals)), axis=0)
    spline.lam = matched(lambdas, diagonals.sum(axis=0)).tolist()


def _edf(log_lambda: float, gram: Array, penalty: Array, less: float = 0.0) -> float:
    matrix = gram + np.exp(log_lambda) * penalty
    scales = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal())) + 1e-300
    return float(np.sum(np.linalg.pinv(matrix / scales, hermitian=True) * gram / scales) - less)
