"""This module has the permutation test of a cross-validation: permute X, and train again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, check_choice, warn
from predconf._core.findings import found
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._crossval.learner import Learner
from predconf._crossval.scoring import FoldScoring
from predconf._crossval.shortcut import Shortcut, is_linear
from predconf._fit.grouping import Grouping
from predconf._inference.estimates.pvalues import ALTERNATIVES
from predconf._inference.folds import Fold
from predconf._inference.resampling.engine import Batch, batch_size, batches_of_resamples, resample
from predconf._inference.resampling.shuffling import Shuffler, crossed
from predconf._model.groupings import read_grouping
from predconf._model.shufflers import check_shuffler, refuse_shuffling
from predconf._results.permutation import PermutationResults

# The increments of this many permutations give their null mean closely enough.
FOR_NULL_MEAN = 200
_REFITS_IN_A_TASK = 4


def _blocks_hide_confounding(scoring: FoldScoring, blocks: Grouping) -> bool:
    """Say whether the confounds' fit differs between blocks that the formula does not adjust for.

    Permuted features then still predict the confounds, but less well than the real ones.
    """
    baseline = scoring.confound_model.baseline
    outcome = scoring.outcome
    if all(np.ptp(blocks.codes[rows]) == 0 for _, rows in scoring.test_sets):
        return False
    trend = baseline.fit.eta.reshape(-1, outcome.rows_per_obs).T
    trend = trend if outcome.rows_per_obs == 1 else trend - trend.mean(axis=0)
    trend = trend - trend.mean(axis=1, keepdims=True)
    between = blocks.expand(blocks.mean(trend)) + np.zeros_like(trend)
    unadjusted = baseline.residualize(outcome.stack(between)[None]).kept.any()
    return bool(unadjusted and np.sum(between**2) > 0.1 * np.sum(trend**2))


def shuffler_of_features(scoring: FoldScoring, blocks: Any, groups: Any) -> Shuffler:
    """Decide which rows of X may trade places, and warn where that weakens the test.

    Without `blocks` or `groups`, the groups that the folds kept whole move as wholes.
    """
    confound_model = scoring.confound_model
    outcome = scoring.outcome
    options = replace(scoring.splits.options, strata=None).regrouped(confound_model, groups)
    dependence = options.dependence(outcome)
    refuse_shuffling(dependence, "A permutation test")
    blocks = read_grouping(confound_model.design, blocks, "blocks")
    groups = None if groups is None else dependence.groups[0]
    if blocks and _blocks_hide_confounding(scoring, blocks):
        warn(
            "The confounds differ between these blocks, which the formula does not adjust "
            "for, so the p-value may be too small. Add the blocks to it as a factor."
        )
    if groups is None and outcome.matched_sets is None and scoring.groups is not None:
        both = crossed(blocks, scoring.groups)
        blocks_lie_in_groups = blocks and both and both.size == blocks.size
        groups = None if blocks_lie_in_groups else scoring.groups
    if groups is None:
        blocks = crossed(blocks, outcome.levels if outcome.has("strata()") else None)
    for train, test in scoring.splits.pairs if scoring.keeps_splits else ():
        roles = np.zeros(confound_model.design.nobs, np.intp)
        roles[train], roles[test] = 1, 2
        blocks = crossed(blocks, Grouping(roles, 3))
    shuffler = Shuffler(confound_model.design.nobs, blocks, groups, may_flip=False)
    check_shuffler(shuffler, {"outcome": outcome.for_regressor})
    if shuffler.moving_share < 0.5:
        warn(
            f"Only {shuffler.moving_share:.0%} of the rows are in a group that can trade places "
            "with another like it, so the test has little power. If the groups are sites, pass "
            "them as blocks=."
        )
    return shuffler


def folds_for(scoring: FoldScoring, shuffler: Shuffler | None) -> list[Fold]:
    """Give folds whose statistics treat as one unit the rows that are permuted together."""
    same = shuffler is None or shuffler.groups is scoring.groups
    return scoring.folds if same or shuffler is None else scoring.make_folds(shuffler.groups)


def draw_orders(shuffler: Shuffler, batch: Batch) -> Array:
    """Draw a batch of permutations. Each has its own random stream, so batching changes none."""
    return np.array([shuffler.orders(rng, 1)[0] for rng in batch.generators()], np.intp).reshape(
        -1, shuffler.nobs
    )


def pairs_folds(learner: Learner, fitted: Sequence[Any]) -> bool:
    """Say whether the statistic should allow for a model that is stable across folds.

    Where an estimator is not linear in the outcome, its folds' statistics correlate less than its
    instability implies, so the allowance would narrow its null distribution too far.
    """
    return learner.scoring.shows_stability and is_linear(learner, fitted)


def predictor(learner: Learner, count: int, quick: bool, paired: bool) -> Callable[[Array], Array]:
    """Give a function from orders of X to their predictions, by `Shortcut` if `quick`."""
    if quick:
        return Shortcut(learner, count, paired).predict
    return partial(learner.predict, paired=paired)


def describe_refits(scoring: FoldScoring, shuffler: Shuffler, blocks: Any) -> str:
    """Say in a sentence how the features were permuted."""
    places = ["folds"] if scoring.keeps_splits else []
    if scoring.confound_model.design.strata is not None:
        places.append("strata")
    if blocks is not None:
        places.append(f"blocks of {blocks}" if isinstance(blocks, str) else "blocks")
    return (
        f"The rows of {'the adjusted ' if scoring.training.adjusted else ''}X were shuffled"
        f"{'' if shuffler.groups is None else ' as whole groups'}"
        f"{' within ' + ' and '.join(places) if places else ''}, with outcome and confounds kept "
        "together, and the estimator was trained again in every fold."
    )


@dataclass(frozen=True)
class _Refits:
    """This is the task that a worker runs: it trains and scores a batch of permutations."""

    scoring: FoldScoring
    predict: Callable[[Array], Array]
    shuffler: Shuffler
    folds: list[Fold]
    studentized: bool

    def __call__(self, batch: Batch) -> Array:
        """Give each permutation's statistic and its mean fold increment."""
        scoring = self.scoring
        deltas = np.full(len(batch), np.nan)
        predictions = self.predict(draw_orders(self.shuffler, batch))
        # Beside the studentised statistic, only the first permutations need their increments.
        wanted = max(FOR_NULL_MEAN - batch.indices.start, 0) if self.studentized else len(batch)
        if wanted:
            deltas[:wanted] = scoring.mean_fold_increments(
                scoring.splits.without_pairs(predictions[:wanted])
            )
        return np.array(
            [scoring.statistics(predictions, self.folds) if self.studentized else deltas, deltas]
        )


def permute_refitted(
    learner: Learner,
    fitted: Sequence[Any],
    predictions: Array,
    n_resamples: int,
    statistic: str,
    blocks: Any,
    groups: Any,
    alternative: str,
    rng: Any,
    n_jobs: int | None,
) -> PermutationResults:
    """Run the test. `fitted` and `predictions` are those of the features as they were given."""
    scoring = learner.scoring
    count = check_resamples(n_resamples)
    seed = resolve_seed(rng)
    check_choice("statistic", statistic, ("studentized", "delta"))
    check_choice("alternative", alternative, ALTERNATIVES)
    studentized = statistic == "studentized"
    signed = studentized and scoring.is_signed
    if alternative == "less" and not signed:
        raise PredconfError('This statistic has no sign, so alternative="less" has no meaning.')
    shuffler = shuffler_of_features(scoring, blocks, groups)
    folds = folds_for(scoring, shuffler)
    delta = float(scoring.mean_fold_increments(predictions)[0])
    if np.isnan(delta) and not studentized:
        raise PredconfError(
            "No test fold has an increment of its own: each is too small for the confounds, or "
            "holds one value of the outcome. Use the default statistic."
        )

    quick = Shortcut.applies(learner, fitted)
    paired = studentized and pairs_folds(learner, fitted)
    predict = predictor(learner, count, quick, paired)
    if paired:  # trained anew: the user holds `fitted`, and may have refitted them since
        predictions = learner.fit_in_order(None, paired)[1]
    observed = float(scoring.statistics(predictions, folds)[0]) if studentized else delta

    batches = batches_of_resamples(
        count, batch_size(shuffler.nobs, 2**22) if quick else _REFITS_IN_A_TASK, seed
    )
    refits = _Refits(scoring, predict, shuffler, folds, studentized)
    null, deltas = resample(refits, batches, n_jobs, threads=quick)

    name = "studentised fold sum" if studentized else "mean fold increment"
    remarks = [found("curves_remain")]
    if not studentized:
        remarks.append(found("not_studentized"))
    return PermutationResults(
        observed,
        null,
        alternative if signed else "two-sided" if studentized else "greater",
        seed,
        f"{describe_refits(scoring, shuffler, blocks)} The statistic is the {name}.",
        name,
        remarks,
        scoring.splits.call,
        delta,
        delta if np.isnan(delta) else float(np.nanmean(deltas)),
    )
