"""The permutation test of a fixed prediction, and what every permutation test returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import Array, PredconfError, check_choice, warn
from predconf._fit.grouping import Grouping
from predconf._inference.checks import Checks
from predconf._inference.pvalues import ALTERNATIVES, binomial_interval
from predconf._inference.resampling.residuals import ResidualPermutation, count_reaching
from predconf._inference.resampling.shuffling import Shuffler, constant_within
from predconf._model.evaluation import Evaluation
from predconf._model.problem import Problem
from predconf._parallel import check_resamples, resolve_seed
from predconf._present import wording
from predconf._present.document import Figure, ReportTable, Section, Summary, state_pvalue
from predconf._present.presentable import Presentable

_FEWEST_ARRANGEMENTS = 100


@dataclass(frozen=True, repr=False, eq=False)
class PermutationResults(Presentable):
    """A permutation test. The p-value counts the observed data as one of the permutations."""

    statistic: float
    null_distribution: Array
    alternative: str
    seed: int
    method: str
    _statistic_name: str
    _notes: Sequence[str] = ()
    #: After cross-validation: the mean fold increment, and its mean over the permutations.
    delta: float = np.nan
    null_mean_delta: float = np.nan

    @property
    def n_resamples(self) -> int:
        return len(self.null_distribution)

    @property
    def _reaching(self) -> int:
        return count_reaching(self.null_distribution, self.statistic, self.alternative)

    @property
    def pvalue(self) -> float:
        return np.nan if np.isnan(self.statistic) else (self._reaching + 1) / (self.n_resamples + 1)

    @property
    def pvalue_interval(self) -> tuple[float, float]:
        """A 95% interval for the p-value that endless permutations would give."""
        if np.isnan(self.statistic):
            return np.nan, np.nan
        return binomial_interval(self._reaching, self.n_resamples)

    def to_frame(self) -> pd.DataFrame:
        low, high = self.pvalue_interval
        row = {"statistic": self.statistic, "pvalue": self.pvalue}
        row |= {"pvalue_low": low, "pvalue_high": high, "n_resamples": self.n_resamples}
        if not np.isnan(self.delta):
            row |= {"delta": self.delta, "null_mean_delta": self.null_mean_delta}
        return pd.DataFrame([row], [self._statistic_name])

    def summary(self) -> Summary:
        sides = "two-sided" if self.alternative == "two-sided" else f"one-sided, {self.alternative}"
        finding = (
            f"{self._statistic_name} = {self.statistic:.3f}, {state_pvalue(self.pvalue)} "
            f"({sides}; {self.n_resamples:,} permutations)."
        )
        if np.isnan(self.statistic):
            finding = "There is no test, as the prediction is a function of the confounds."
        frame = self.to_frame()
        body: list[ReportTable | str] = [
            ReportTable("", frame.iloc[:, :5], {"statistic": ".3f", "pvalue_low": ".2g"})
        ]
        if not np.isnan(self.delta):
            body.append(
                f"The mean fold increment is {self.delta:.4f}. By chance alone it would be "
                f"{self.null_mean_delta:.4f} (its mean over the permutations)."
            )
        notes = [self.method, "pvalue_low and pvalue_high bound the Monte Carlo error (95%)."]
        return Summary("Permutation test", finding, body, notes=[*notes, *self._notes])

    def plot(self, *, ax: Any = None) -> Any:
        from predconf._present.plots import null_histogram

        return null_histogram(self.null_distribution, self.statistic, self._statistic_name, ax)

    def _section(self) -> Section:
        methods = (
            f"{self.method} The p-value counts the observed data among {self.n_resamples:,} "
            "random permutations."
        )
        caption = "The statistic under permutation, and its observed value."
        figures = [] if np.isnan(self.statistic) else [Figure(caption, lambda ax: self.plot(ax=ax))]
        return Section(self.summary(), methods, figures, seed=self.seed)


def describe_shuffling(shuffler: Shuffler) -> str:
    """Completes "The residuals were ..."."""
    if shuffler.groups is not None and shuffler.flips:
        return f"flipped in sign as {shuffler.groups.size:,} whole groups"
    text = "shuffled"
    if shuffler.groups is not None:
        text += f" as {shuffler.groups.size:,} whole groups"
    return text if shuffler.blocks is None else f"{text} within {shuffler.blocks.size:,} blocks"


def check_shuffler(shuffler: Shuffler, sides: dict[str, Array]) -> Shuffler:
    """`sides` are the (..., observations) values whose pairing the shuffle should break."""
    if shuffler.log_arrangements == 0:
        unit = "row" if shuffler.groups is None else "group of its size"
        raise PredconfError(
            f"No block holds more than one {unit}, so there is nothing to shuffle. Rows move "
            "within blocks= (such as sites); for subjects or families use groups=."
        )
    for name, values in sides.items():
        if shuffler.blocks and not shuffler.flips and constant_within(values, shuffler.blocks):
            raise PredconfError(
                f"The {name} takes one value in each block, so shuffling within blocks changes "
                "nothing. Use larger blocks, or groups= to move them whole."
            )
    if shuffler.log_arrangements < np.log(_FEWEST_ARRANGEMENTS):
        count = round(np.exp(shuffler.log_arrangements))
        warn(f"These blocks and groups allow {count} arrangements, so p cannot go below 1/{count}.")
    return shuffler


def residual_permutation(
    problem: Problem, blocks: Any, groups: Grouping | None, prediction: Array | None = None
) -> ResidualPermutation:
    shuffler = Shuffler(problem.design.nobs, problem.grouping(blocks, "blocks"), groups)
    sides = {"outcome": problem.response.y}
    check_shuffler(shuffler, sides if prediction is None else sides | {"prediction": prediction})
    return ResidualPermutation(problem.baseline, shuffler, problem.clusters(groups))


def _variances_differ(evaluation: Evaluation) -> bool:
    if not evaluation.nested.rank or evaluation.partial_r2 > 1 - 1e-9:
        return False
    checks = Checks(evaluation.nested, None, evaluation.problem.depth)
    return not checks.categorical and checks.unequal_variance()[0] < 0.001


def permute_fixed(
    evaluation: Evaluation,
    n_resamples: int,
    blocks: Any,
    groups: Any,
    alternative: str,
    rng: Any,
    n_jobs: int | None,
) -> PermutationResults:
    problem, nested = evaluation.problem, evaluation.nested
    count, seed = check_resamples(n_resamples), resolve_seed(rng)
    check_choice("alternative", alternative, ALTERNATIVES)
    if nested.rank > 1 and alternative != "two-sided":
        raise PredconfError(
            f"The prediction has {nested.rank} columns, so it has no single sign. Use the "
            "default two-sided test."
        )
    groups = problem.grouping(groups, "groups") or evaluation.groups
    if groups is not None and groups.size <= nested.rank + 1:
        raise PredconfError(f"{groups.size} groups are too few to test this prediction.")
    columns = problem.prediction_matrix.columns if nested.rank else None
    permutation = residual_permutation(problem, blocks, groups, columns)
    if nested.rank:
        values = nested.directions[None] * problem.family.sign
        studentizer = permutation.studentizer(values)
        statistic = float(permutation.observed(permutation.observer(values, studentizer))[0])
        null = permutation.null(studentizer, count, seed, n_jobs)
        if count > 20 and np.ptp(null) <= 1e-9 * np.abs(null).max():
            raise PredconfError(
                "Every permutation gives the same statistic: the prediction has the same pattern "
                "in every group. Use the cluster-robust test, fit(groups=...).test()."
            )
    else:
        warn(evaluation.doubts[0])
        statistic, null = np.nan, np.full(count, np.nan)
    kind = ("t" if nested.rank <= 1 else "Wald") if problem.family.linear else "score"
    variance = "cluster" if groups else "HC2" if permutation.discrete else "HC3"
    name = f"{variance}-studentised {kind}"
    method = (
        f"The confound model's residuals were {describe_shuffling(permutation.shuffler)} "
        f"(Freedman–Lane), and the {name} statistic of the prediction was recomputed."
    )
    notes = [
        "Permutation does not repair a missed curve or interaction; diagnose() looks for those.",
        wording.INDEPENDENT_DATA,
    ]
    if blocks is None and _variances_differ(evaluation):
        notes.insert(
            0,
            "The variances are unequal. The test holds near 0.05, but p-values far below that "
            "are too small. Pass what the variance differs by, such as site, as blocks=.",
        )
    return PermutationResults(statistic, null, alternative, seed, method, name, notes)
