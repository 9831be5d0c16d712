"""Scoring many predictions of one outcome, each on the rows that it has."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from predconf._base import Array, PredconfError
from predconf._design.columns import Columns
from predconf._design.variants import on_rows
from predconf._inference.partition import signed_root
from predconf._inference.resampling.residuals import ResidualPermutation
from predconf._inference.screening import permute_batch, score_batch
from predconf._model.confound_model import ConfoundModel
from predconf._model.options import FitOptions
from predconf._model.placeholder import block_for, is_plain, raw_for
from predconf._model.prediction_kinds import DEGENERATE, Candidates
from predconf._screening.sheet import LEAK, SEPARATION, ScreenScores, Testing


@dataclass(frozen=True)
class Screening:
    confound_model: ConfoundModel
    options: FitOptions
    columns: Columns
    rows: Array  # of the data, that the setup uses
    testing: Testing
    permutation: ResidualPermutation | None

    def score(self, part: slice) -> ScreenScores:
        values = np.ascontiguousarray(self.columns.values[part])
        values = values if self.rows.all() else values[:, self.rows]
        sheet = ScreenScores(
            [self.columns.unreadable.get(x, "") for x in range(part.start, part.stop)]
        )
        sheet.notes[np.isinf(values).any(axis=1)] = "has infinite values"
        residuals: list[tuple[Array, Array]] = []
        for places, seen in self.testing.by_missing_rows(np.isnan(values), sheet.notes):
            try:
                residuals += self._score_alike(values, places, seen, sheet)
            except PredconfError as error:
                sheet.notes[places] = str(error) if seen.any() else "has no values"
        sheet.sided(self.testing, self.options)
        if self.permutation and residuals:
            self._permute(self.permutation, residuals, sheet)
        return sheet

    def _permute(
        self,
        permutation: ResidualPermutation,
        residuals: list[tuple[Array, Array]],
        sheet: ScreenScores,
    ) -> None:
        places, stacked = (
            np.concatenate([x for x, _ in residuals]),
            _stack([x for _, x in residuals]),
        )
        usable = np.flatnonzero(sheet.tested[places] & stacked.any(axis=(1, 2)))
        usable = usable[np.argsort(places[usable])]
        if len(usable):
            sheet.permuted[places[usable]], testing = True, self.testing
            values = stacked if np.array_equal(usable, np.arange(len(stacked))) else stacked[usable]
            values = values if self.confound_model.outcome.sign > 0 else -values
            clusters = testing.clusters and testing.clusters.among(sheet.permuted)
            sheet.tally = permute_batch(
                permutation, values, testing.count, testing.seed, testing.alternative, clusters
            )

    def _terms(
        self, confound_model: ConfoundModel, values: Array, places: Array, sheet: ScreenScores
    ) -> tuple[Array, Array, Array]:
        """The places, raw values and (m, q, observations) terms of the columns that have terms."""
        if is_plain(confound_model):
            return places, values, values[:, None]
        made = {}
        for place, column in enumerate(values):
            try:
                made[place] = block_for(confound_model, column)[None]
            except PredconfError as error:
                sheet.notes[places[place]] = str(error)
        return (
            places[list(made)],
            raw_for(confound_model, values[list(made)]),
            _stack(list(made.values()) or [values[:0, None]]),
        )

    def _score_alike(
        self, values: Array, places: Array, seen: Array, sheet: ScreenScores
    ) -> list[tuple[Array, Array]]:
        """Fills in columns that share their rows, and gives their residuals on all rows."""
        confound_model, options, notes = self.confound_model, self.options, sheet.notes
        values = values if len(places) == len(values) else values[places]
        if not seen.all():
            if seen.sum() < 3:
                raise PredconfError("has too few values")
            confound_model, options = (
                confound_model.with_design(on_rows(confound_model.design, seen)),
                options.take(seen),
            )
            values, notes[places] = values[:, seen], f"{np.sum(~seen):,} rows missing"
        places, values, terms = self._terms(confound_model, values, places, sheet)
        if not len(places):
            return []
        baseline, outcome = confound_model.baseline, confound_model.outcome
        predictions = options.predictions(confound_model)
        degenerate_reason = predictions.degenerate_reason(values[:, None])
        terms = predictions.terms(terms, degenerate_reason)
        blocks = outcome.stack(terms)
        confound_model.check_residual_df(baseline.space.size + blocks.shape[1])
        residuals = baseline.residualize(blocks)
        scores = score_batch(baseline, residuals)
        statistic, pvalue, reasons = predictions.test_batch(
            Candidates(values, terms, scores), options.dependence(outcome)
        )
        for place, reason in reasons.items():
            notes[places[place]] = reason
        left = baseline.fit.deviance
        drop = np.where(scores.converged, np.minimum(scores.drop, left), np.nan)
        aliased = ~residuals.kept.any(axis=1)
        partial = signed_root(
            outcome.share_removed(drop, left), np.where(aliased, np.nan, scores.sign)
        )
        delta = outcome.increment(drop, left, confound_model.null.deviance)
        sheet.numbers[places] = np.transpose(
            np.broadcast_arrays(confound_model.design.nobs, delta, partial, statistic, pvalue)
        )
        notes[places[drop > (1 - 1e-12) * left]] = LEAK
        notes[places[scores.separates]] = SEPARATION
        notes[places[~scores.converged]] = "the fit did not converge"
        for place in np.flatnonzero(aliased).tolist():
            cause = "a function of the confounds" if np.ptp(values[place]) else "constant"
            notes[places[place]] = DEGENERATE.get(degenerate_reason[place], cause)
        if seen.all() or not self.permutation:
            return [(places, residuals.values)]
        # Zeros in its missing rows let a column share the permutations of all rows.
        padded = np.zeros((*blocks.shape[:2], self.confound_model.baseline.space.nobs))
        padded[..., outcome.per_row(seen)] = residuals.values
        return [(places, self.confound_model.baseline.remove_fit(padded))]


def _stack(blocks: list[Array]) -> Array:
    """(m, q, n) arrays, joined. Those with fewer columns get zeros."""
    if len(blocks) == 1:
        return blocks[0]
    width = max(block.shape[1] for block in blocks)
    return np.concatenate([np.pad(x, ((0, 0), (0, width - x.shape[1]), (0, 0))) for x in blocks])
