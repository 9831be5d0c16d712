"""This module fits the full model again in pygam."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, warn
from predconf._formula.rlang.values import RandomIntercept, Smooth
from predconf._formula.syntax.formula import Term
from predconf._model.model_matrix import ModelMatrix
from predconf._model.nested_fits import NestedFits
from predconf._outcomes.glm import GeneralizedLinear

# Two fits agree if their squared distance, in standard errors, is at most this.
_AGREEMENT = 1e-2
# pygam's splines are of another kind, so with smooths this share of eta's variance may differ.
_SPLINE_DIFFERENCE = 1e-2


def to_pygam(fits: NestedFits) -> Any:
    """Give a fitted GAM whose splines are pygam's own, with the same effective df.

    The columns that it was fitted on are in its `exog` attribute.
    """
    try:
        import pygam
        from pygam.terms import TermList
    except ImportError:
        raise PredconfError('to_pygam() needs pygam: pip install "predconf[pygam]".') from None

    design = fits.design
    outcome = fits.outcome
    link = fits.confound_model.family.link
    outcome.require("to_pygam()")
    assert isinstance(outcome, GeneralizedLinear)
    if link not in ("identity", "logit", "log", "inverse"):
        raise PredconfError(f"pygam has no {link} link. Use to_statsmodels().")
    if design.offset is not None:
        raise PredconfError("pygam takes no offset. Use to_statsmodels().")
    if fits.covariance.robust:
        warn(
            f"pygam has only classical standard errors, and this fit's are "
            f"{fits.covariance.label}. Take tests and intervals from predconf, not from it."
        )
    matrix = ModelMatrix.of(fits)
    smooths = {
        design.formula.label(term): term
        for term in design.confound_terms
        if design.is_penalized(term)
    }
    plain = ~np.isin(matrix.terms, [*smooths, "Intercept"])
    features = {
        name: column.to_numpy() for name, column in matrix.residualized.loc[:, plain].items()
    }
    terms = [pygam.l(place, penalties=None) for place in range(len(features))]
    for label, term in smooths.items():
        value = design.values[term[0]]
        if isinstance(value, RandomIntercept):
            ridge = matrix.penalty[matrix.terms == label][0]
            terms.append(pygam.f(len(features), lam=ridge))
            features[label] = value.factor.codes
        else:
            terms += _splines(fits, term, features)
    frame = pd.DataFrame(features, design.index)
    gam = pygam.GAM(TermList(*terms), distribution=outcome.peer_names[1], link=link, tol=1e-8)
    # pygam puts a small ridge on every coefficient, which would shrink that of a small column.
    scales = frame.iloc[:, : plain.sum()].std().to_numpy()
    scaled = frame.to_numpy(float) / np.pad(
        scales, (0, frame.shape[1] - len(scales)), constant_values=1
    )
    _fit_from_our_estimates(gam, scaled, fits)
    scales = np.pad(scales, (0, len(gam.coef_) - len(scales)), constant_values=1)
    gam.coef_ /= scales
    gam.statistics_["se"] = gam.statistics_["se"] / scales
    gam.statistics_["cov"] = gam.statistics_["cov"] / np.outer(scales, scales)
    for place in range(plain.sum()):
        gam.terms[place].edge_knots_ = gam.terms[place].edge_knots_ * scales[place]
    gam.exog = frame
    return gam


def _fit_from_our_estimates(gam: Any, features: Array, fits: NestedFits) -> None:
    """Fit the GAM, or refuse if it ends at another fit than predconf's.

    pygam never shortens a step, so from its own start it can diverge under an inverse link.
    """
    eta = fits.full.eta
    roots = fits.full.root_weights
    refusal = PredconfError(
        "pygam does not reproduce this fit, which happens under separation or where the outcome "
        "is on an extreme scale. Rescale it, or use to_statsmodels()."
    )
    # pygam prints its failures, and the comparison below takes the place of its warnings.
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        try:
            # One step makes pygam build its terms, which the start needs.
            gam.set_params(max_iter=1).fit(features, fits.outcome.y, fits.outcome.weights)
            basis = gam.terms.build_columns(features).toarray()
            gam.coef_ = np.linalg.lstsq(basis, eta)[0]
            gam.set_params(max_iter=100).fit(features, fits.outcome.y, fits.outcome.weights)
        except (ValueError, AssertionError) as error:
            raise refusal from error
    allowed = _AGREEMENT * fits.full.scale
    if fits.baseline.space.penalized:
        spread = np.sum((roots * (eta - eta.mean())) ** 2)
        allowed = max(fits.full.edf * fits.full.scale, _SPLINE_DIFFERENCE * spread)
    if not np.sum((roots * (basis @ gam.coef_ - eta)) ** 2) <= allowed:
        raise refusal


def _splines(fits: NestedFits, term: Term, features: dict[str, Array]) -> Iterator[Any]:
    """Yield a pygam term for each curve of a smooth, and add its variables to `features`."""
    import pygam

    design = fits.design
    baseline = fits.baseline
    label = design.formula.label(term)
    smooth = design.values[term[0]]
    matrix = fits.confound_model.confound_matrix
    assert isinstance(smooth, Smooth)
    roots = baseline.root_weights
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
    """Set the spline's penalties so that its `basis` has the effective df of predconf's `columns`.

    They are matched for each margin first, and then in all.
    """
    from scipy.optimize import brentq

    theirs, ours = basis @ basis.T, columns @ columns.T
    margins = np.eye(np.size(spline.lam))

    def matched(lambdas: Array, diagonal: Array) -> Array:
        spline.lam = lambdas.tolist()
        roughness = spline.build_penalties().toarray()
        low, high = np.log(theirs.trace() / roughness.trace()) + np.array([-14.0, 16.0])
        fewest, most = (_edf(end, theirs, roughness) for end in (high, low))
        target = np.clip(_edf(0.0, ours, np.diag(diagonal)), fewest, most)
        return lambdas * np.exp(brentq(_edf, low, high, (theirs, roughness, target)))

    lambdas = np.ones(len(margins))
    if len(diagonals) == len(margins):  # a variable with two values has no penalty of ours
        lambdas = np.sum(list(map(matched, margins, diagonals)), axis=0)
    spline.lam = matched(lambdas, diagonals.sum(axis=0)).tolist()


def _edf(log_lambda: float, gram: Array, penalty: Array, less: float = 0.0) -> float:
    """Give the effective degrees of freedom, the trace of the hat matrix, minus `less`."""
    matrix = gram + np.exp(log_lambda) * penalty
    scales = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal())) + 1e-300
    return float(np.sum(np.linalg.pinv(matrix / scales, hermitian=True) * gram / scales) - less)
