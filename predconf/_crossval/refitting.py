"""The permutation test of a cross-validation: shuffle the rows of X, and train again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError, check_choice
from predconf._crossval.learner import Learner
from predconf._crossval.plan import Plan
from predconf._crossval.shortcut import Shortcut, is_linear
from predconf._inference.folds import Fold
from predconf._inference.pvalues import ALTERNATIVES
from predconf._inference.resampling.residuals import batch_size
from predconf._inference.resampling.shuffling import Shuffler
from predconf._parallel import check_resamples, resolve_seed, run, stream
from predconf._questions.permutation import PermutationResults

# The increments of this many permutations give their null mean closely enough.
_FOR_NULL_MEAN = 200
_REFITS_IN_A_TASK = 4


def draw_orders(shuffler: Shuffler, seed: int, numbers: range) -> Array:
    """Each permutation has its own stream, so that any way of batching gives the same ones."""
    return np.concatenate([shuffler.orders(stream(seed, number), 1) for number in numbers])


def pairs_folds(learner: Learner, fitted: Sequence[Any]) -> bool:
    """Whether the statistic allows for a model that is stable across folds.

    The folds of a learner that is not linear correlate less than its instability says, so the
    allowance would narrow its null too far.
    """
    return learner.plan.shows_stability and is_linear(learner, fitted)


def predictor(learner: Learner, count: int, quick: bool, paired: bool) -> Callable[[Array], Array]:
    """From a batch of orders of X to their predictions."""
    if quick:
        return Shortcut(learner, count, paired).predict
    return partial(learner.predict, paired=paired)


def describe_refits(shuffler: Shuffler, within_folds: bool, blocks: Any) -> str:
    places = ["folds"] * within_folds + ["blocks"] * (blocks is not None)
    return (
        "The rows of X were shuffled"
        f"{'' if shuffler.groups is None else ' as whole groups'}"
        f"{' within ' + ' and '.join(places) if places else ''}, with outcome and confounds kept "
        "together, and the estimator was trained again in every fold."
    )


@dataclass(frozen=True)
class _Job:
    plan: Plan
    predict: Callable[[Array], Array]
    shuffler: Shuffler
    folds: list[Fold]
    seed: int
    studentized: bool

    def score(self, numbers: range) -> Array:
        """Each permutation's statistic and mean fold increment."""
        plan = self.plan
        predictions = self.predict(draw_orders(self.shuffler, self.seed, numbers))
        deltas = np.full(len(numbers), np.nan)
        wanted = max(_FOR_NULL_MEAN - numbers.start, 0) if self.studentized else len(numbers)
        if wanted:
            deltas[:wanted] = plan.increments(plan.own(predictions[:wanted]))[0]
        return np.array(
            [plan.statistics(predictions, self.folds) if self.studentized else deltas, deltas]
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
    plan = learner.plan
    count, seed = check_resamples(n_resamples), resolve_seed(rng)
    check_choice("statistic", statistic, ("studentized", "delta"))
    check_choice("alternative", alternative, ALTERNATIVES)
    studentized = statistic == "studentized"
    signed = studentized and (plan.problem.multinomial or len(plan.problem.prediction_block) == 1)
    if alternative == "less" and not signed:
        raise PredconfError('This statistic has no sign, so alternative="less" has no meaning.')
    shuffler = plan.shuffler(blocks, groups)
    folds = plan.folds if shuffler.groups is plan.groups else plan.make_folds(shuffler.groups)
    delta = float(plan.increments(predictions)[0][0])

    quick = Shortcut.applies(learner, fitted)
    paired = studentized and pairs_folds(learner, fitted)
    predict = predictor(learner, count, quick, paired)
    if paired:  # trained anew: the user holds `fitted`, and may have refitted them since
        predictions = predict(np.arange(shuffler.nobs)[None])
    observed = float(plan.statistics(predictions, folds)[0]) if studentized else delta

    job = _Job(plan, predict, shuffler, folds, seed, studentized)
    step = batch_size(shuffler.nobs, 2**22) if quick else _REFITS_IN_A_TASK
    tasks = [range(start, min(start + step, count)) for start in range(0, count, step)]
    null, deltas = np.hstack(list(run(_Job.score, job, tasks, n_jobs, "Permutations", quick)))

    name = "studentised fold sum" if studentized else "mean fold increment"
    notes = [
        "Permutation does not repair a missed curve or interaction; diagnose() looks for those."
    ]
    if not studentized:
        notes.append(
            "The mean fold increment is not studentised: where outcome and prediction are noisier "
            "in the same rows, this p-value is far too small. The default statistic is safe."
        )
    method = f"{describe_refits(shuffler, plan.keeps_splits, blocks)} The statistic is the {name}."
    return PermutationResults(
        observed,
        null,
        alternative if signed else "two-sided" if studentized else "greater",
        seed,
        method,
        name,
        notes,
        delta,
        float(np.nanmean(deltas)),
    )
