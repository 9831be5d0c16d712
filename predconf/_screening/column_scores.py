"""Scoring some of a screen's columns, each on the rows that it has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from predconf._base import Array, PredconfError
from predconf._design.columns import Columns
from predconf._fit.grouping import Grouping
from predconf._inference.nested import Nested
from predconf._inference.partition import signed_root
from predconf._inference.resampling.residuals import ResidualPermutation
from predconf._inference.screening import can_batch, permute_batch, score_batch
from predconf._model.problem import Problem
from predconf._model.template import Template, block_for, is_plain

NUMBERS = ["nobs", "delta", "partial_corr", "statistic", "pvalue", "observed", "reached"]


@dataclass(frozen=True)
class Screening:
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
        numbers = np.full((len(values), len(NUMBERS)), np.nan)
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
            tested = ~np.isnan(numbers[places, NUMBERS.index("pvalue")]) & stacked.any(axis=(1, 2))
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


def _stack(blocks: list[Array]) -> Array:
    """(m, q, n) arrays, joined. Those with fewer columns get zeros."""
    if len(blocks) == 1:
        return blocks[0]
    width = max(block.shape[1] for block in blocks)
    return np.concatenate([np.pad(x, ((0, 0), (0, width - x.shape[1]), (0, 0))) for x in blocks])
