"""This module tests many predictions of one outcome, each on the rows where it is not missing.

To "score" a column is to compute its increment, partial correlation and test.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from predconf._base import Array, PredconfError
from predconf._design.columns import Columns
from predconf._design.rows import without_labels
from predconf._design.variants import on_rows
from predconf._inference.partition import signed_root
from predconf._inference.resampling.residuals import ResidualPermutation
from predconf._inference.robust_batch import RobustSlopes, has_closed_form
from predconf._inference.screening import permute_batch, score_batch
from predconf._model.confound_model import ConfoundModel
from predconf._model.options import FitOptions
from predconf._model.placeholder import block_for, is_plain, raw_for
from predconf._model.prediction_kinds import DEGENERATE, Candidates
from predconf._screening.scores import LEAK, SEPARATION, ScreenScores, Testing


@dataclass(frozen=True)
class Screening:
    """This tests columns of predictions in batches, against one fit of the confound model."""

    confound_model: ConfoundModel
    options: FitOptions
    columns: Columns
    rows: Array  # marks the rows of the data that the confound model uses
    testing: Testing
    permutation: ResidualPermutation | None

    def score(self, part: slice) -> ScreenScores:
        """Test one slice of the columns, and permute them if that was asked for."""
        values = np.ascontiguousarray(self.columns.values[part])
        values = values if self.rows.all() else values[:, self.rows]
        output = ScreenScores(
            [self.columns.unreadable.get(column, "") for column in range(part.start, part.stop)]
        )
        output.notes[np.isinf(values).any(axis=1)] = "has infinite values"
        residuals: list[tuple[Array, Array]] = []
        for positions, present in self.testing.by_missing_rows(np.isnan(values), output.notes):
            try:
                residuals += self._score_alike(values, positions, present, output)
            except PredconfError as error:
                output.notes[positions] = (
                    without_labels(str(error)) if present.any() else "has no values"
                )
        output.sided(self.testing, self.options)
        if self.permutation and residuals:
            self._permute(self.permutation, residuals, output)
        return output

    def _permute(
        self,
        permutation: ResidualPermutation,
        residuals: list[tuple[Array, Array]],
        output: ScreenScores,
    ) -> None:
        """Run the shared permutations on the residuals of the columns that have a test."""
        positions = np.concatenate([members for members, _ in residuals])
        stacked = _stack([values for _, values in residuals])
        usable = np.flatnonzero(output.tested[positions] & stacked.any(axis=(1, 2)))
        usable = usable[np.argsort(positions[usable])]
        if len(usable):
            output.permuted[positions[usable]] = True
            testing = self.testing
            values = stacked if np.array_equal(usable, np.arange(len(stacked))) else stacked[usable]
            values = values if self.confound_model.outcome.sign > 0 else -values
            clusters = testing.clusters and testing.clusters.among(output.permuted)
            output.tally = permute_batch(
                permutation, values, testing.count, testing.seed, testing.alternative, clusters
            )

    def _terms(
        self, confound_model: ConfoundModel, values: Array, positions: Array, output: ScreenScores
    ) -> tuple[Array, Array, Array]:
        """Apply the formula's transforms to each column, and note those for which that fails.

        It returns the others' positions, raw values and (batch, columns, observations) terms.
        """
        if is_plain(confound_model):
            return positions, values, values[:, None]
        made = {}
        for position, column in enumerate(values):
            try:
                made[position] = block_for(confound_model, column)[None]
            except PredconfError as error:
                output.notes[positions[position]] = without_labels(str(error))
        return (
            positions[list(made)],
            raw_for(confound_model, values[list(made)]),
            _stack(list(made.values()) or [values[:0, None]]),
        )

    def _score_alike(
        self, values: Array, positions: Array, present: Array, output: ScreenScores
    ) -> list[tuple[Array, Array]]:
        """Test columns with the same missing rows, and return their residuals on all rows."""
        confound_model = self.confound_model
        options = self.options
        notes = output.notes
        values = values if len(positions) == len(values) else values[positions]
        if not present.all():
            if present.sum() < 3:
                raise PredconfError("has too few values")
            confound_model = confound_model.with_design(on_rows(confound_model.design, present))
            options = options.take(present)
            values = values[:, present]
            notes[positions] = f"{np.sum(~present):,} rows missing"
        positions, values, terms = self._terms(confound_model, values, positions, output)
        if not len(positions):
            return []
        baseline = confound_model.baseline
        outcome = confound_model.outcome
        predictions = options.predictions(confound_model)
        degenerate_reason = predictions.degenerate_reason(values[:, None])
        terms = predictions.terms(terms, degenerate_reason)
        blocks = outcome.stack(terms)
        confound_model.check_residual_df(baseline.space.size + blocks.shape[1])
        residuals = baseline.residualize(blocks)
        scores = score_batch(baseline, residuals)
        dependence = options.dependence(outcome)
        simple = has_closed_form(baseline) and blocks.shape[1] == 1 and not predictions.out_of_fold
        roots = baseline.root_weights
        whitened = (baseline.fit.pearson[None], residuals.values[:, 0] * roots) if simple else ()
        if simple and dependence.cov_type == "HC3":
            statistic, pvalue = RobustSlopes(baseline, *whitened).tests(self.testing.far_tail)
            lost = np.flatnonzero(np.isnan(pvalue) & ~np.isnan(scores.pvalue)).tolist()
            reasons = dict.fromkeys(lost, "it rests on a single row or cluster")
        else:
            candidates = Candidates(values, terms, scores)
            statistic, pvalue, reasons = predictions.test_batch(candidates, dependence)
        for position, reason in reasons.items():
            notes[positions[position]] = reason
        left = baseline.fit.deviance
        drop = np.where(scores.converged, np.minimum(scores.drop, left), np.nan)
        aliased = ~residuals.kept.any(axis=1)
        partial = signed_root(
            outcome.share_removed(drop, left), np.where(aliased, np.nan, scores.sign)
        )
        delta = outcome.increment(drop, left, confound_model.null.deviance)
        output.numbers[positions] = np.transpose(
            np.broadcast_arrays(confound_model.design.nobs, delta, partial, statistic, pvalue)
        )
        if simple and dependence.classical and options.correct:
            output.add_robust(positions, baseline, *whitened)
        notes[positions[drop > (1 - 1e-12) * left]] = LEAK
        notes[positions[scores.separates]] = SEPARATION
        notes[positions[~scores.converged]] = "the fit did not converge"
        for position in np.flatnonzero(aliased).tolist():
            cause = "a function of the confounds" if np.ptp(values[position]) else "constant"
            notes[positions[position]] = DEGENERATE.get(degenerate_reason[position], cause)
        if present.all() or not self.permutation:
            return [(positions, residuals.values)]
        # Zeros in its missing rows let a column share the permutations of all rows.
        padded = np.zeros((*blocks.shape[:2], self.confound_model.baseline.space.nobs))
        padded[..., outcome.per_row(present)] = residuals.values
        return [(positions, self.confound_model.baseline.remove_fit(padded))]


def _stack(blocks: list[Array]) -> Array:
    """Join (batch, columns, rows) arrays, padding those that have fewer columns with zeros."""
    if len(blocks) == 1:
        return blocks[0]
    width = max(block.shape[1] for block in blocks)
    return np.concatenate(
        [np.pad(block, ((0, 0), (0, width - block.shape[1]), (0, 0))) for block in blocks]
    )
