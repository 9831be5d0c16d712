"""The test of one evaluation, with the confounds' shape learned from the data.

The score of the prediction is a sum of products of two residuals. Learners and neighbouring rows
each say how much of it the confounds supply. Neither finds all of a shape, so the test keeps a
margin in proportion to what they found, and a larger one where it is fine in its detail.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from predconf._analyses.checks.confounds import Confound, confounds_of
from predconf._analyses.learned_shapes import Sample, best_blend
from predconf._base import Array
from predconf._core.hypothesis import LEARNED_TEST, HypothesisTest
from predconf._fit.baseline import Baseline
from predconf._fit.grouping import Grouping
from predconf._formula.rlang.calls import TransformState
from predconf._formula.rlang.values import Smooth
from predconf._formula.syntax.formula import parse
from predconf._formula.terms.smooths import s
from predconf._inference.estimates.pvalues import chi2_test, f_test, no_test, t_test
from predconf._inference.nested import Nested
from predconf._model.nested_fits import NestedFits

#: Of the broad shape that was found and of the fine one, the shares that are taken to be there
#: still. They were chosen on real tables.
BROAD_MARGIN, FINE_MARGIN = 0.15, 0.75
_BASIS, _FEWEST_KNOTS = 12, 4
_MOST_LEVELS = 12  # a factor with more is given to the learners as one column
_FARTHEST = 3.0  # in standard deviations
_LEVELS_APART = 1.5


@dataclass(frozen=True)
class Learned:
    """`z` is positive where the outcome rises with the prediction, and 0 within the margin."""

    fits: NestedFits
    rank: int
    z: float
    increment: float

    def test(self, alternative: str) -> HypothesisTest:
        """It has the degrees of freedom of the fit's own test."""
        own, rank = self.fits.test, self.rank
        if own.reason:
            return no_test(LEARNED_TEST, rank, own.reason)
        df = float(np.ravel(own.df)[-1]) if own.distribution in ("t", "F") else np.inf
        if self.fits.dependence.bars_shuffling and self.fits.options.folds is not None:
            # The fold test gives a z, but its error rests on few groups or blocks of time.
            df = self.fits.covariance.df(self.fits.nested.contrasts)
        if rank == 1:
            return t_test(self.z, df, LEARNED_TEST, alternative)
        # The best of all combinations of the columns was taken, which is what their rank pays for.
        if np.isinf(df):
            return chi2_test(self.z**2, rank, LEARNED_TEST)
        return f_test(self.z**2 / rank, rank, df, LEARNED_TEST)


def learn(fits: NestedFits) -> Learned:
    block, rank = fits.confound_model.prediction_matrix.columns, fits.nested.rank
    if fits.test.reason:
        return Learned(fits, rank, np.nan, np.nan)
    if fits.options.folds is not None:
        assert fits.oriented_prediction is not None
        block, rank = fits.oriented_prediction[None], 1
    confounds = confounds_of(fits.design)
    nested = Nested(_with_smooths(fits, confounds), block)
    fit, outcome = nested.baseline.fit, fits.outcome
    if nested.rank == 0 or not (score := float(nested.leading_direction @ fit.score)):
        return Learned(fits, rank, 0.0, 0.0)

    sign, score = np.sign(score), abs(score)
    prediction = sign * nested.leading_direction
    found = _from_confounds(fits, confounds, nested.baseline, prediction, block)
    left = found.left
    kept = max(min(float(left @ (fit.score - found.guessed)), score - found.shared), 0.0)
    fine = max(found.beyond_broad - kept, 0.0)
    margin = BROAD_MARGIN * max(score - kept, 0.0) + (FINE_MARGIN - BROAD_MARGIN) * fine
    variance = _variance(fits, nested.baseline, left, found.guessed)
    z = max(kept - margin, 0.0) / np.sqrt(max(variance, 1e-300))

    # A drop in deviance is about a squared score over its information.
    before, after = (np.sum((x * nested.baseline.root_weights) ** 2) for x in (prediction, left))
    drop = nested.drop * (kept / score) ** 2 * before / max(after, 1e-300)
    increment = outcome.increment(np.asarray(drop), fit.deviance, fits.deviances[0])
    return Learned(fits, rank, float(z * sign * outcome.sign) or 0.0, float(increment))


def _variance(fits: NestedFits, baseline: Baseline, left: Array, guessed: Array) -> float:
    """Of the score of what learning `left` of the prediction."""
    fit, dependence = baseline.fit, fits.dependence
    if dependence.bars_shuffling:
        # Blocks of time and crossed groups are few. The squares of their own scores would hold
        # the effect too, so that no z could be large. The fit's own kind of error does not.
        nested = Nested(baseline, left[None])
        t = nested.test(dependence.covariance(nested.full), "t").statistic
        return float((left @ fit.score / t) ** 2) if abs(t) > 0 else np.inf
    variance = float(dependence.variances(fit.contributions(left[None]) - left * guessed)[0])
    return variance / _unfitted_share(baseline) if fits.clusters is None else variance


def _with_smooths(fits: NestedFits, confounds: Sequence[Confound]) -> Baseline:
    """A margin on what a smooth would have removed only costs power, so each number gets one."""
    confound_model, design = fits.confound_model, fits.design
    straight = [
        x
        for x in confounds
        if x.numeric
        and x.distinct > 2
        and not any(isinstance(design.values[term[0]], Smooth) for term in x.terms)
    ]
    room = (design.nobs - fits.baseline.space.width) // (2 * max(len(straight), 1))
    if not straight or room < _FEWEST_KNOTS:
        return fits.baseline
    added = parse("y ~ " + " + ".join(f"s({x.spelling})" for x in straight))
    smooths = (
        s(x.values.to_numpy(), k=min(_BASIS, room), state=TransformState()) for x in straight
    )
    design = design.with_values(dict(zip((x[0] for x in added.terms), smooths, strict=True)))
    design.formula = replace(design.formula, trees={**added.trees, **design.formula.trees})
    baseline = confound_model.with_prediction_of(design).fit_terms(
        [*design.confound_terms, *added.terms]
    )
    # Smooths can separate a rare outcome, and then the learners have to find the curves.
    usable = baseline.fit.converged and (fits.baseline.fit.separated or not baseline.fit.separated)
    return baseline if usable else fits.baseline


def _unfitted_share(baseline: Baseline) -> float:
    """Of a row's value, what a residual keeps: a half in matched pairs."""
    rows_per_obs, nobs = baseline.outcome.rows_per_obs, baseline.space.nobs
    return float((nobs - baseline.edf) / (nobs // rows_per_obs * max(rows_per_obs - 1, 1)))


class _Found(NamedTuple):
    guessed: Array  # the outcome's scores, as they were learned
    left: Array  # what learning leaves of the prediction
    shared: float  # the part of the prediction's score that neighbours share
    beyond_broad: float  # the part that the broad learners alone leave


def _from_confounds(
    fits: NestedFits,
    confounds: Sequence[Confound],
    baseline: Baseline,
    prediction: Array,
    block: Array,
) -> _Found:
    outcome, scores = fits.outcome, baseline.fit.score
    if (sample := _sample(fits, confounds)) is None:
        return _Found(np.zeros(len(scores)), prediction, 0.0, 0.0)
    weights = outcome.per_row(sample.weights)
    pair = scores / weights, prediction
    # A single column is learned as it was given too, since the smooths blur a model's steps.
    given = np.zeros((len(sample.weights), 0))
    if block.shape == (1, len(scores)):
        given = block.T * np.copysign(1, baseline.remove_fit(block) @ prediction)
    guesses = sample.guesses(np.hstack([x.reshape(-1, outcome.rows_per_obs) for x in pair]), given)

    def blended(learners: Array, *further: Array) -> tuple[Array, Array]:
        of_scores, of_prediction = (x.reshape(len(x), -1) for x in np.split(learners, 2, axis=-1))
        of_prediction = baseline.remove_fit(np.vstack([of_prediction, *further]))
        guessed = weights * best_blend(of_scores, pair[0], weights)
        return guessed, prediction - best_blend(of_prediction, prediction, weights)

    near_scores, near_prediction = (x.ravel() for x in np.split(guesses.neighbours, 2, axis=-1))
    shared = (scores @ near_prediction + (weights * prediction) @ near_scores) / 2
    guessed, left = blended(guesses.broad)
    return _Found(
        *blended(np.concatenate([guesses.broad, guesses.fine]), *guesses.given.T),
        float(shared) / _unfitted_share(baseline),
        float(left @ (scores - guessed)),
    )


def _sample(fits: NestedFits, confounds: Sequence[Confound]) -> Sample | None:
    """None where there is nothing to learn from."""
    design, outcome = fits.design, fits.outcome
    factors = [x.levels for x in confounds if not x.numeric]
    if design.strata and not outcome.matched_sets and len(design.strata.levels) > 1:
        factors.append(Grouping.of(design.strata.codes))
    numbers = [x.values.to_numpy() for x in confounds if x.numeric]
    # Levels that are too many to tell apart are alike where their mean prediction is.
    given = fits.confound_model.prediction_matrix.columns[:1]
    numbers += [x.expand(x.mean(given)[0].astype("f4")) for x in factors if x.size > _MOST_LEVELS]
    numbers = [x.astype(float) for x in numbers if np.ptp(x)]
    dummies = [
        _LEVELS_APART * (x.codes == level)
        for x in factors
        if x.size <= _MOST_LEVELS
        for level in range(x.size == 2, x.size)
    ]
    units = fits.dependence.widest
    if not (numbers or dummies) or units.size < 2:
        return None
    ranks = [_standardized(_ranks(x)) for x in numbers]
    scores = [_standardized(x).clip(-_FARTHEST, _FARTHEST) for x in numbers]
    weights = outcome.observation_weights
    return Sample(
        np.transpose([*ranks, *dummies]),
        np.transpose([*scores, *dummies]),
        np.ones(design.nobs) if weights is None else weights,
        units.codes[:: outcome.rows_per_obs],
    )


def _ranks(values: Array) -> Array:
    levels = Grouping.of(values)
    return (np.cumsum(levels.counts) - levels.counts / 2)[levels.codes]


def _standardized(values: Array) -> Array:
    return (values - values.mean()) / values.std()
