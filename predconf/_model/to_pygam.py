"""The full model, refitted by pygam."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, warn
from predconf._formula.rlang.values import RandomIntercept, Smooth
from predconf._formula.syntax.formula import Term
from predconf._model.model_matrix import model_matrix
from predconf._model.nested_fits import NestedFits
from predconf._outcomes.glm import GeneralizedLinear


def to_pygam(fits: NestedFits) -> Any:
    """A fitted GAM whose splines are pygam's own, with our effective degrees of freedom.

    The columns that it was fitted on are in its `exog` attribute.
    """
    try:
        import pygam
        from pygam.terms import TermList
    except ImportError:
        raise PredconfError('to_pygam() needs pygam: pip install "predconf[pygam]".') from None

    design, outcome, link = fits.design, fits.outcome, fits.confound_model.family.link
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
    exog, about = model_matrix(fits)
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
            terms += _splines(fits, term, features)
    frame = pd.DataFrame(features, design.index)
    gam = pygam.GAM(TermList(*terms), distribution=outcome.peer_names[1], link=link, tol=1e-8)
    # pygam puts a small ridge on every coefficient, which would shrink that of a small column.
    scales = frame.iloc[:, : plain.sum()].std().to_numpy()
    scaled = frame.to_numpy(float) / np.pad(
        scales, (0, frame.shape[1] - len(scales)), constant_values=1
    )
    gam.fit(scaled, outcome.y, outcome.weights)
    scales = np.pad(scales, (0, len(gam.coef_) - len(scales)), constant_values=1)
    gam.coef_ /= scales
    gam.statistics_["se"] = gam.statistics_["se"] / scales
    gam.statistics_["cov"] = gam.statistics_["cov"] / np.outer(scales, scales)
    for place in range(plain.sum()):
        gam.terms[place].edge_knots_ = gam.terms[place].edge_knots_ * scales[place]
    gam.exog = frame
    return gam


def _splines(fits: NestedFits, term: Term, features: dict[str, Array]) -> Iterator[Any]:
    """A pygam term for each curve of a smooth. Its variables are added to `features`."""
    import pygam

    design, baseline = fits.design, fits.baseline
    label, smooth = design.formula.label(term), design.values[term[0]]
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
