"""Many predictions against one confound model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predconf._analysis import wording
from predconf._analysis.evaluation import Evaluation, resolve_covariance
from predconf._analysis.permutation import describe_shuffling, residual_permutation
from predconf._analysis.placeholder import Template, block_for, is_plain
from predconf._analysis.problem import Problem
from predconf._analysis.screen_results import ScreenResults
from predconf._base import Array, PredconfError, warn
from predconf._design.columns import Columns, read_columns
from predconf._design.table import Table
from predconf._fit.baseline import batches
from predconf._fit.grouping import Grouping
from predconf._inference.nested import Nested
from predconf._inference.partition import signed_root
from predconf._inference.permutation import ResidualPermutation
from predconf._inference.pvalues import false_discovery
from predconf._inference.screening import can_batch, family_wise, permute_batch, score_batch
from predconf._parallel import check_resamples, resolve_seed, run
from predconf._present.document import Flag

_NUMBERS = ["nobs", "delta", "partial_corr", "statistic", "pvalue", "observed", "reached"]
_CELLS = 2**21


def screen(
    formula: str,
    data: Any,
    predictions: Any,
    *,
    family: Any = "gaussian",
    n_resamples: int = 0,
    rng: Any = None,
    blocks: Any = None,
    groups: Any = None,
    cov_type: str = "nonrobust",
    n_jobs: int | None = None,
    link: str | None = None,
    event: Any = None,
    weights: Any = None,
    offset: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
) -> ScreenResults:
    """Test each of many predictions beyond the confounds, and correct for their number.

    Each row of the result is what `glm` gives for that column alone. A column that is constant,
    aliased, unreadable or partly missing says so in its own ``note``.

    :param formula: ``pred`` stands for each column in turn.
    :param predictions: a data frame, dict or array of rows by columns, or column names.
    :param n_resamples: permutations, shared by all columns, for max-T family-wise p-values.
    :param blocks: shuffle only within these.
    :param groups: dependent rows. They make each test cluster-robust, and move as one.
    """
    options = {"weights": weights, "offset": offset, "missing": missing, "context": context}
    template = Template(formula, Table(data), family, link, event, options)
    problem, columns = template.problem(), read_columns(predictions, template.table)
    count, seed = check_resamples(n_resamples, 0), resolve_seed(rng)
    cov_type, grouping = resolve_covariance(problem, cov_type, groups)
    if blocks is not None and not count:
        raise PredconfError("blocks= is for permutations. Give n_resamples too.")
    permutation = residual_permutation(problem, blocks, grouping) if count else None
    problem.baseline  # noqa: B018  (a fault of the confound model is no one column's)
    job = _Job(template, problem, columns, cov_type, grouping, permutation, count, seed)

    numbers = np.full((len(columns.names), len(_NUMBERS)), np.nan)
    notes, largest = np.full(len(numbers), "", dtype=object), np.zeros((2, count))
    parts = batches(len(numbers), problem.prediction_block.size, _CELLS)
    for part, piece in zip(
        parts, run(_Job.score, job, parts, n_jobs, "Columns", True), strict=True
    ):
        numbers[part], notes[part], largest = piece[0], piece[1], np.maximum(largest, piece[2])
    frame = pd.DataFrame(numbers, columns.names, _NUMBERS)
    observed, reached = frame.pop("observed").to_numpy(), frame.pop("reached")
    frame["pvalue_fdr"] = false_discovery(frame["pvalue"].to_numpy())
    if count:
        frame["pvalue_perm"] = (reached + 1) / (count + 1)
        frame["pvalue_fwer"] = np.max(
            [frame["pvalue_perm"], *(family_wise(observed, x) for x in largest)], axis=0
        )
        at_odds = (frame["pvalue"] < 1e-4) & (frame["pvalue_perm"] > max(0.01, 5 / count))
        notes[at_odds & (notes == "")] = (
            "outliers or unequal variance: trust the permutation p-values"
        )
    frame["nobs"], frame["note"] = frame.pop("nobs").fillna(0).astype(int), notes
    return job.results(frame, groups)


@dataclass(frozen=True)
class _Job:
    template: Template
    problem: Problem
    columns: Columns
    cov_type: str
    groups: Grouping | None
    permutation: ResidualPermutation | None
    count: int
    seed: int

    def score(self, part: slice) -> tuple[Array, Array, Array]:
        """These columns' numbers and notes, and each permutation's largest statistic."""
        used = self.problem.design.used
        values = np.ascontiguousarray(self.columns.values[part])
        values = values if used.all() else values[:, used]
        numbers = np.full((len(values), len(_NUMBERS)), np.nan)
        reasons = self.columns.unreadable
        notes = np.array([reasons.get(x, "") for x in range(part.start, part.stop)], dtype=object)
        notes[np.isinf(values).any(axis=1)] = "has infinite values"
        residuals: list[tuple[Array, Array]] = []
        for places, seen in self._by_missing_rows(values, notes):
            try:
                residuals += self._score_alike(values, places, seen, numbers, notes)
            except PredconfError as error:
                notes[places] = str(error) if seen.any() else "has no values"
        largest = np.zeros((2, self.count))
        if self.permutation and residuals:
            places = np.concatenate([x for x, _ in residuals])
            stacked = _stack([x for _, x in residuals])
            tested = ~np.isnan(numbers[places, _NUMBERS.index("pvalue")]) & stacked.any(axis=(1, 2))
            if tested.any():
                stacked = stacked if tested.all() else stacked[tested]
                *found, largest = permute_batch(self.permutation, stacked, self.count, self.seed)
                numbers[places[tested], -2:] = np.transpose(found)
        return numbers, notes, largest

    def _by_missing_rows(self, values: Array, notes: Array) -> Iterator[tuple[Array, Array]]:
        gaps = np.isnan(values)
        if gaps.any() and self.template.options["missing"] == "raise":
            raise PredconfError('The predictions have missing values. Use missing="drop".')
        alike = defaultdict(list)
        for place in np.flatnonzero(notes == ""):
            alike[np.packbits(gaps[place]).tobytes()].append(place)
        return ((np.array(places), ~gaps[places[0]]) for places in alike.values())

    def _score_alike(
        self, values: Array, places: Array, seen: Array, numbers: Array, notes: Array
    ) -> list[tuple[Array, Array]]:
        """Fills in columns that share their rows, and gives their residuals on all rows."""
        problem, groups = self.problem, self.groups
        values = values if len(places) == len(values) else values[places]
        if not seen.all():
            keep = problem.design.used.copy()
            keep[keep] = seen
            problem, values = self.template.problem(keep=keep), values[:, seen]
            groups = groups and Grouping.of(groups.codes[seen])
            notes[places] = f"{np.sum(~seen):,} rows missing"
        if is_plain(problem):
            blocks = problem.stack(values[:, None])
        else:
            made = {}
            for place, column in enumerate(values):
                try:
                    made[place] = block_for(problem, column)[None]
                except PredconfError as error:
                    notes[places[place]] = str(error)
            if not made:
                return []
            places, values, blocks = (
                places[list(made)],
                values[list(made)],
                _stack(list(made.values())),
            )
        problem.check_residual_df(problem.baseline.space.size + blocks.shape[1])
        residuals = problem.baseline.residualize(blocks)
        scores = score_batch(problem.baseline, residuals)
        statistic, pvalue = scores.statistic, scores.pvalue
        if self.cov_type != "nonrobust" or not can_batch(problem.baseline):
            for place in np.flatnonzero(~np.isnan(pvalue)).tolist():
                nested = Nested(problem.baseline, blocks[place])
                test = nested.test(problem.covariance(nested.full, self.cov_type, groups))
                statistic[place], pvalue[place] = test.statistic, test.pvalue
                notes[places[place]] = test.reason or notes[places[place]]
        left = problem.baseline.fit.deviance
        drop = np.where(scores.converged, np.minimum(scores.drop, left), np.nan)
        numbers[places, 0] = problem.design.nobs
        numbers[places, 1:5] = np.transpose(
            [drop / problem.null.deviance, signed_root(drop / left, scores.sign), statistic, pvalue]
        )
        notes[places[drop > (1 - 1e-12) * left]] = "reproduces the outcome; did it leak?"
        notes[places[scores.separates]] = "separates the outcome"
        notes[places[~scores.converged]] = "the fit did not converge"
        for place in np.flatnonzero(~residuals.kept.any(axis=1)).tolist():
            notes[places[place]] = (
                "a function of the confounds" if np.ptp(values[place]) else "constant"
            )
        if seen.all() or not self.permutation:
            return [(places, residuals.values)]
        # Zeros in its missing rows let a column share the permutations of all rows.
        padded = np.zeros((*blocks.shape[:2], self.problem.baseline.space.nobs))
        padded[..., self.problem.per_row(seen)] = residuals.values
        return [(places, self.problem.baseline.solver.residualize(padded))]

    def results(self, frame: pd.DataFrame, groups: Any) -> ScreenResults:
        problem, best = self.problem, None
        methods = f"{len(frame):,} predictions were screened. {wording.model_methods(problem)}"
        if frame["pvalue"].notna().any():
            place = int(np.nanargmin(frame["pvalue"].to_numpy()))
            with suppress(PredconfError):
                best = Evaluation(
                    self.template.problem(self.columns.values[place]), self.cov_type, groups
                )
        for doubt in best.doubts if best and not self.count else ():
            warn(doubt.replace("Use permutation_test().", "Give n_resamples."))
        if best:
            methods += f" The test was the two-sided {best.test_with(self.cov_type).method}."
        methods += " False discovery rates follow Benjamini and Hochberg."
        if self.permutation:
            methods += (
                f" For family-wise p-values the confound model's residuals were "
                f"{describe_shuffling(self.permutation.shuffler)} {self.count:,} times, and the "
                "largest studentised statistic was kept. The same was done with sign flips, and "
                "the larger of the two p-values is given."
            )
        return ScreenResults(
            frame,
            f"Screen: {problem.design.text}",
            problem,
            methods,
            [wording.INDEPENDENT_DATA],
            self.seed if self.count else None,
            lambda: _flags(best, self.count > 0),
        )


def _flags(best: Evaluation | None, permuted: bool) -> list[Flag]:
    from predconf._analysis.describe import flags_of
    from predconf._analysis.diagnosis import diagnose

    flags = []
    for flag in flags_of(diagnose(best)) if best else ():
        advice = flag.advice
        if "permutation_test" in advice:
            advice = (
                "Read pvalue_fwer, which is safe." if permuted else "screen(..., n_resamples=999)"
            )
        advice = advice.replace("model.fit(", "screen(..., ")
        flags.append(Flag(f"{flag.check} (in the top column)", flag.problem, advice))
    return flags


def _stack(blocks: list[Array]) -> Array:
    """(m, q, n) arrays, joined. Those with fewer columns get zeros."""
    if len(blocks) == 1:
        return blocks[0]
    width = max(block.shape[1] for block in blocks)
    return np.concatenate([np.pad(x, ((0, 0), (0, width - x.shape[1]), (0, 0))) for x in blocks])
