"""Scoring many outcomes, each against its own prediction or all against one."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError
from predconf._design.columns import Columns
from predconf._design.formula import parse
from predconf._design.variants import on_rows
from predconf._inference.pvalues import t_pvalue
from predconf._inference.resampling.shuffling import Shuffler
from predconf._inference.screening import permute_pairs
from predconf._model.analysis import Analysis
from predconf._model.options import FitOptions
from predconf._model.setup import Setup
from predconf._model.specification import Specification, is_plain
from predconf._parallel import run
from predconf._screening.sheet import Request, Sheet


@dataclass(frozen=True)
class OutcomeScreening:
    specification: Specification
    fit: Mapping[str, Any]  # the arguments of `Model.fit`
    predictions: Columns
    outcomes: Columns
    request: Request

    @cached_property
    def _name(self) -> str:
        """The name on the left that stands for each outcome: its only one, or that of no column."""
        parsed = parse(self.specification.formula)
        names = list(
            dict.fromkeys(use.name for use in parsed.uses[parsed.outcome] if use.role != "function")
        )
        absent = [name for name in names if name not in self.specification.table]
        if len(names) != 1 and len(absent) != 1:
            raise PredconfError(
                "With outcomes=, one name to the left of ~ stands for each outcome. Where the left "
                "side has several, that one must be no column of the data."
            )
        return (names if len(names) == 1 else absent)[0]

    def _setup(self, outcome: Array, prediction: Array | None) -> Setup:
        return (
            replace(self.specification, supplied={self._name: outcome})
            .with_values(prediction)
            .setup()
        )

    @cached_property
    def setup(self) -> Setup:
        """On all the rows that the confounds allow, with a stand-in for outcome and prediction."""
        failure = PredconfError("No outcome has values that vary.")
        for values in self.outcomes.values:
            if (known := np.isfinite(values)).any():
                try:
                    return self._setup(
                        np.where(known, values, np.resize(values[known], len(values))), None
                    )
                except PredconfError as error:
                    failure = error
        raise failure

    @cached_property
    def options(self) -> FitOptions:
        return FitOptions.read(self.setup, **self.fit)

    def analysis(self, place: int) -> Analysis:
        prediction = self.predictions.values[min(place, len(self.predictions.values) - 1)]
        setup = self._setup(self.outcomes.values[place], prediction)
        return Analysis.of(setup, FitOptions.read(setup, **self.fit), self.specification.call)

    @property
    def _is_least_squares(self) -> bool:
        design, options = self.setup.design, self.options
        plain = is_plain(self.setup) and design.formula.outcome in design.formula.lookups
        smooth = any(map(design.is_penalized, design.confound_terms))
        classical = options.cov_type == "nonrobust" and options.folds is None
        return (
            self.setup.outcome.linear
            and plain
            and classical
            and not smooth
            and design.offset is None
        )

    def score(self, shuffler: Shuffler | None, n_jobs: int | None) -> Sheet:
        used, size = self.setup.design.used, len(self.outcomes.names)
        outcomes, predictions = (
            x.values if used.all() else x.values[:, used] for x in (self.outcomes, self.predictions)
        )
        single = len(predictions) == 1
        sheet = Sheet(
            [
                self.outcomes.unreadable.get(x)
                or self.predictions.unreadable.get(x * (not single), "")
                for x in range(size)
            ]
        )
        sheet.notes[np.isinf(outcomes).any(axis=1) | np.isinf(predictions).any(axis=1)] = (
            "has infinite values"
        )
        # The residuals of the predictions and of the outcomes, for the permutations.
        residuals = np.zeros((2, size, outcomes.shape[1])) if shuffler else None
        alone, gaps = [], np.isnan(outcomes) | np.isnan(predictions)
        for places, seen in self.request.by_missing_rows(gaps, sheet.notes):
            sheet.notes[places] = f"{np.sum(~seen):,} rows missing" * (not seen.all())
            if self._is_least_squares:
                with suppress(PredconfError):  # each outcome's own fit then gives the reason
                    places = self._score_together(
                        outcomes, predictions, places, seen, sheet, residuals
                    )
            alone += places.tolist()
        for place, found in zip(
            alone,
            run(OutcomeScreening._score_one, self, alone, n_jobs, "Outcomes", True),
            strict=True,
        ):
            if isinstance(found, str):
                sheet.notes[place] = found
                continue
            sheet.numbers[place], rows, pair = found
            if residuals is not None and pair is not None:
                residuals[:, place, rows[used]] = pair
        if self.options.folds is None:
            sheet.numbers[:, -1] = self.request.one_sided(sheet.numbers[:, -1], sheet.numbers[:, 2])
        if shuffler and residuals is not None and sheet.tested.any():
            sheet.permuted, request = sheet.tested, self.request
            left, right = (np.ascontiguousarray(x[sheet.tested].T) for x in residuals)
            left = left[:, :1] if single and np.all(left == left[:, :1]) else left
            clusters = request.clusters and request.clusters.among(sheet.permuted)
            sheet.tally = permute_pairs(
                left, right, shuffler, request.count, request.seed, request.alternative, clusters
            )
        return sheet

    def _score_one(self, place: int) -> str | tuple[list[float], Array, Array | None]:
        """Its numbers, its rows and its two residuals; or else why it has no test."""
        try:
            analysis = self.analysis(place)
        except PredconfError as error:
            return str(error)
        first, test, pair = analysis.first, analysis.test(), None
        if test.reason:
            return test.reason
        if self.request.count:
            fit, direction = first.baseline.fit, first.nested.directions[0] * first.outcome.sign
            # Pearson residuals of near-certain rows are far from exchangeable. Raw scores are bounded.
            roots = np.ones(1) if first.outcome.discrete else fit.root_weights
            pair = np.array(
                [direction * roots, fit.score / roots / np.sqrt(np.maximum(1 - fit.leverage, 1e-6))]
            )
            pair[0] -= pair[0].mean() * first.outcome.discrete
        sizes = analysis.mean(lambda x: np.array([x.parts[0], x.partial_corr]))
        rows = first.design.used if len(analysis.evaluations) == 1 else np.zeros(0, bool)
        return [first.design.nobs, *sizes, test.statistic, test.pvalue], rows, pair

    def _score_together(
        self,
        outcomes: Array,
        predictions: Array,
        places: Array,
        seen: Array,
        sheet: Sheet,
        residuals: Array | None,
    ) -> Array:
        """Least squares for outcomes with the same rows. It gives back those that are degenerate."""
        if seen.sum() < 3:
            return places
        setup = (
            self.setup if seen.all() else self.setup.with_design(on_rows(self.setup.design, seen))
        )
        baseline, weights = setup.baseline, setup.outcome.weights
        setup.check_residual_df(baseline.space.size + 1)
        y, x = (
            v[places if len(v) == len(outcomes) else [0]][:, seen] for v in (outcomes, predictions)
        )
        y = y - np.average(y, axis=1, weights=weights)[:, None]
        left, roots = baseline.residualize(x[:, None]), baseline.root_weights
        errors, directions = baseline.remove_fit(y) * roots, left.values[:, 0] * roots
        total, before = np.vecdot(y * roots, y * roots), np.vecdot(errors, errors)
        df = baseline.space.nobs - baseline.edf - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            partial = np.vecdot(errors, directions) / np.sqrt(
                before * np.vecdot(directions, directions)
            )
            t = partial * np.sqrt(df / (1 - partial**2))
            numbers = np.broadcast_arrays(
                seen.sum(), partial**2 * before / total, partial, t, t_pvalue(t, df)
            )
        sound = (before > 1e-12 * total) & (np.abs(partial) < 1 - 1e-9) & (np.ptp(y, axis=1) > 0)
        sheet.numbers[places[sound]] = np.transpose(numbers)[sound]
        if residuals is not None:
            errors /= np.sqrt(np.maximum(1 - baseline.leverage, 1e-6))
            for stored, values in zip(
                residuals, np.broadcast_arrays(directions, errors), strict=True
            ):
                stored[np.ix_(places[sound], seen)] = values[sound]
        return places[~sound]
