"""This module tests many outcomes, each against its own prediction or all against one.

A "pair" holds the residuals of an outcome and of its prediction on the confounds, for permuting. It
is "wide" if the test has several columns, as for a spline or a multinomial outcome.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from predconf._base import Array, PredconfError
from predconf._design.columns import Columns
from predconf._design.variants import on_rows
from predconf._fit.baseline import CACHED_CELLS, batches
from predconf._formula.syntax.formula import parse
from predconf._inference.estimates.pvalues import t_pvalue
from predconf._inference.resampling.shuffling import Shuffler
from predconf._inference.robust_batch import RobustSlopes
from predconf._model.analysis import Analysis
from predconf._model.confound_model import ConfoundModel
from predconf._model.nested_fits import NestedFits
from predconf._model.options import FitOptions
from predconf._model.placeholder import is_plain
from predconf._model.request import Request
from predconf._screening.one_by_one import score_each
from predconf._screening.pairs import Pair, Pairs
from predconf._screening.scores import NO_SIGN, ScreenScores, Testing
from predconf._screening.wide_pairs import WidePair, WidePairs, groups_of_observations

_MOST_PLACEHOLDERS = 100


def _single_pair(fits: NestedFits) -> Pair:
    baseline = fits.baseline
    direction = fits.nested.directions[:1]
    scores = baseline.fit.score[None]
    return Pair.of(baseline, direction * fits.outcome.sign, scores, fits.clusters)


class _Batch:
    """This tests (k, rows) outcomes and (k or 1, rows) predictions by their partial correlations.

    `errors` and `directions` are their residuals on the confounds, times the roots of the weights.
    """

    def __init__(self, model: ConfoundModel, outcomes: Array, predictions: Array) -> None:
        self._baseline = baseline = model.baseline
        centred = outcomes - np.average(outcomes, axis=1, weights=model.outcome.weights)[:, None]
        self._varies = np.ptp(centred, axis=1) > 0
        self._residuals = baseline.residualize(predictions[:, None]).values[:, 0]
        sides = [centred, baseline.remove_fit(centred), self._residuals]
        if model.outcome.weights is not None:
            sides = [side * baseline.root_weights for side in sides]
        centred, self.errors, self.directions = sides
        self._total = np.vecdot(centred, centred)

    def tests(self, classical: bool, far_tail: bool) -> tuple[Array, Array]:
        """Return a row of a screen's `NUMBERS` for each outcome, and whether those are sound."""
        baseline = self._baseline
        errors, directions = self.errors, self.directions
        before = np.vecdot(errors, errors)
        df = baseline.space.nobs - baseline.edf - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = np.sqrt(before * np.vecdot(directions, directions))
            partial = np.vecdot(errors, directions) / sizes
            if classical:
                t = partial * np.sqrt(df / (1 - partial**2))
                pvalues = t_pvalue(t, df)
            else:
                t, pvalues = RobustSlopes(baseline, errors, directions).tests(far_tail)
            increments = partial**2 * before / self._total
        sound = (before > 1e-12 * self._total) & (np.abs(partial) < 1 - 1e-9) & self._varies
        nobs = np.full(len(t), baseline.space.nobs)
        return np.column_stack([nobs, increments, partial, t, pvalues]), sound & np.isfinite(t)

    def pair(self, chosen: Array) -> Pair:
        """Return what the permutations need of the `chosen` outcomes."""
        residuals = self._residuals[chosen] if len(self._residuals) > 1 else self._residuals
        scores = self.errors[chosen] * self._baseline.root_weights
        return Pair.of(self._baseline, residuals, scores, None)


@dataclass(frozen=True)
class OutcomeScreening:
    """This tests columns of outcomes: together under least squares, and otherwise one by one."""

    request: Request
    predictions: Columns
    outcomes: Columns
    testing: Testing

    @cached_property
    def _name(self) -> str:
        """This is the name left of ~ that stands for each outcome in turn."""
        parsed = parse(self.request.formula)
        names = list(
            dict.fromkeys(use.name for use in parsed.uses[parsed.outcome] if use.role != "function")
        )
        absent = [name for name in names if name not in self.request.table]
        if len(names) != 1 and len(absent) != 1:
            raise PredconfError(
                "With outcomes=, one name to the left of ~ stands for each outcome. Where the left "
                "side has several, that one must be no column of the data."
            )
        return (names if len(names) == 1 else absent)[0]

    def _confound_model(self, outcome: Array, prediction: Array | None) -> ConfoundModel:
        return (
            replace(self.request, supplied={**self.request.supplied, self._name: outcome})
            .with_values(prediction)
            .confound_model()
        )

    @cached_property
    def confound_model(self) -> ConfoundModel:
        """This is the model on all usable rows, with placeholders for outcome and prediction."""
        varying = (
            column
            for column in self.outcomes.values
            if len(np.unique(column[np.isfinite(column)])) > 1
        )
        failures = []
        # An error in the formula fails for every outcome, so only the first few are tried.
        for values in islice(varying, _MOST_PLACEHOLDERS):
            known = np.isfinite(values)
            try:
                filled = np.where(known, values, np.resize(values[known], len(values)))
                confound_model = self._confound_model(filled, None)
                # This fit fails for an outcome that the confounds determine.
                _ = confound_model.baseline
                return confound_model
            except PredconfError as error:
                failures.append(error)
        raise failures[0] if failures else PredconfError("No outcome has values that vary.")

    def analysis(self, position: int) -> Analysis:
        prediction = self.predictions.values[min(position, len(self.predictions.values) - 1)]
        return self.analysis_of(self.outcomes.values[position], prediction)

    def analysis_of(self, outcome: Array, prediction: Array) -> Analysis:
        return self.request.analysis(self._confound_model(outcome, prediction))

    @property
    def are_numbers(self) -> bool:
        """This says whether the outcomes are fitted as they are, by least squares."""
        formula = self.confound_model.design.formula
        return self.confound_model.outcome.linear and formula.outcome in formula.lookups

    def _is_least_squares(self, options: FitOptions) -> bool:
        """Say whether the tests are classical or HC3 t tests, which all outcomes can share a fit
        for.
        """
        design = self.confound_model.design
        outcome = self.confound_model.outcome
        plain = is_plain(self.confound_model) and self.are_numbers
        smooth = any(map(design.is_penalized, design.confound_terms))
        whole = not options.prediction_kind.out_of_fold and "imputations" not in self.request.fit
        closed_form = whole and options.dependence(outcome).cov_type in ("nonrobust", "HC3")
        return plain and closed_form and not smooth and design.offset is None

    def score(
        self, options: FitOptions, shuffler: Shuffler | None, n_jobs: int | None
    ) -> ScreenScores:
        """Test every outcome, and permute them together if there is a `shuffler`."""
        used = self.confound_model.design.used
        size = len(self.outcomes.names)
        outcomes, predictions = (
            columns.values if used.all() else columns.values[:, used]
            for columns in (self.outcomes, self.predictions)
        )
        single = len(predictions) == 1
        output = ScreenScores(
            [
                self.outcomes.unreadable.get(column)
                or self.predictions.unreadable.get(column * (not single), "")
                for column in range(size)
            ]
        )
        is_missing = ~(np.isfinite(outcomes) & np.isfinite(predictions))
        if is_missing.any():
            infinite = np.isinf(outcomes).any(axis=1) | np.isinf(predictions).any(axis=1)
            output.notes[infinite] = "has infinite values"
            is_missing = np.isnan(outcomes) | np.isnan(predictions)
        rows_per_obs = self.confound_model.outcome.rows_per_obs
        groups = groups_of_observations(options.clusters(self.confound_model.outcome), rows_per_obs)
        wide = rows_per_obs > 1 or len(self.confound_model.prediction_matrix.columns) > 1
        if wide and shuffler and self.testing.alternative != "two-sided":
            raise PredconfError(NO_SIGN)
        pairs = Pairs(size, shuffler, groups) if shuffler and not wide else None
        alone = []
        for positions, present in self.testing.by_missing_rows(is_missing, output.notes):
            output.notes[positions] = "" if present.all() else f"{np.sum(~present):,} rows missing"
            if self._is_least_squares(options):
                with suppress(PredconfError):  # each outcome's own fit then gives the reason
                    positions = self._score_together(
                        outcomes, predictions, positions, present, output, pairs, options
                    )
            alone += positions.tolist()
        permuted: Pairs | WidePairs | None = pairs
        if shuffler and wide:
            permuted = WidePairs(shuffler, groups)
            for position, rows, wide_pair in score_each(
                output, self.analysis, alone, WidePair.of, n_jobs
            ):
                permuted.put(position, rows[used], wide_pair)
        else:
            pair_of = _single_pair if pairs else None
            for position, rows, pair in score_each(output, self.analysis, alone, pair_of, n_jobs):
                assert pairs
                pairs.put(np.array([position]), rows[used], pair)
        output.sided(self.testing, options)
        if permuted and output.tested.any():
            output.permuted, output.tally = (
                output.tested,
                permuted.permute(output.tested, self.testing),
            )
        return output

    def _score_together(
        self,
        outcomes: Array,
        predictions: Array,
        positions: Array,
        present: Array,
        output: ScreenScores,
        pairs: Pairs | None,
        options: FitOptions,
    ) -> Array:
        """Test outcomes with the same rows, which share one fit of the confounds.

        It returns the positions of degenerate outcomes, which need a fit of their own.
        """
        if present.sum() < 3:
            return positions
        model = self.confound_model
        if not present.all():
            model = model.with_design(on_rows(model.design, present))
        model.check_residual_df(model.baseline.space.size + 1)
        rows = slice(None) if present.all() else present
        classical = options.dependence(self.confound_model.outcome).classical
        degenerate = []
        for part in batches(len(positions), len(present), CACHED_CELLS):
            some = positions[part]
            of_predictions = predictions[some if len(predictions) > 1 else [0]]
            batch = _Batch(model, outcomes[some][:, rows], of_predictions[:, rows])
            numbers, sound = batch.tests(classical, self.testing.far_tail)
            output.numbers[some[sound]] = numbers[sound]
            if classical and options.correct:
                output.add_robust(some, model.baseline, batch.errors, batch.directions)
            if pairs and sound.any():
                pairs.put(some[sound], present, batch.pair(sound))
            degenerate.append(some[~sound])
        return np.concatenate(degenerate)
