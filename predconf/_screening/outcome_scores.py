"""Scoring many outcomes, each against its own prediction or all against one."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from predconf._base import Array, PredconfError
from predconf._core.parallel import run
from predconf._design.columns import Columns
from predconf._design.variants import on_rows
from predconf._formula.syntax.formula import parse
from predconf._inference.estimates.pvalues import t_pvalue
from predconf._inference.resampling.shuffling import Shuffler
from predconf._model.analysis import Analysis
from predconf._model.options import FitOptions
from predconf._model.setup import Setup
from predconf._model.specification import Specification, is_plain
from predconf._screening.pairs import Pair, Pairs
from predconf._screening.sheet import LEAK, SEPARATION, Sheet, Testing

_MOST_STAND_INS = 100


@dataclass(frozen=True)
class OutcomeScreening:
    specification: Specification
    fit: Mapping[str, Any]  # the arguments of `Model.fit`
    predictions: Columns
    outcomes: Columns
    testing: Testing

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
        varying = (x for x in self.outcomes.values if len(np.unique(x[np.isfinite(x)])) > 1)
        failures = []
        # A fault of the formula is the same for all, and a large map would be slow to show it.
        for values in islice(varying, _MOST_STAND_INS):
            known = np.isfinite(values)
            try:
                filled = np.where(known, values, np.resize(values[known], len(values)))
                setup = self._setup(filled, None)
                _ = setup.baseline  # an outcome that the confounds determine cannot stand in
                return setup
            except PredconfError as error:
                failures.append(error)
        raise failures[0] if failures else PredconfError("No outcome has values that vary.")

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
        groups = self.options.clusters(self.setup.outcome)
        pairs = Pairs(size, shuffler, groups) if shuffler else None
        alone, gaps = [], np.isnan(outcomes) | np.isnan(predictions)
        for places, seen in self.testing.by_missing_rows(gaps, sheet.notes):
            sheet.notes[places] = f"{np.sum(~seen):,} rows missing" * (not seen.all())
            if self._is_least_squares:
                with suppress(PredconfError):  # each outcome's own fit then gives the reason
                    places = self._score_together(outcomes, predictions, places, seen, sheet, pairs)
            alone += places.tolist()
        for place, found in zip(
            alone,
            run(OutcomeScreening._score_one, self, alone, n_jobs, "Outcomes", True),
            strict=True,
        ):
            if isinstance(found, str):
                sheet.notes[place] = found
                continue
            sheet.numbers[place], rows, pair, note = found
            sheet.notes[place] = note or sheet.notes[place]
            if pairs and pair:
                pairs.put(np.array([place]), rows[used], pair)
        if self.options.folds is None:
            sheet.numbers[:, -1] = self.testing.one_sided(sheet.numbers[:, -1], sheet.numbers[:, 2])
        if pairs and sheet.tested.any():
            sheet.permuted, sheet.tally = sheet.tested, pairs.permute(sheet.tested, self.testing)
        return sheet

    def _score_one(self, place: int) -> str | tuple[list[float], Array, Pair | None, str]:
        """Its numbers, rows, residuals and note; or else why it has no test."""
        try:
            analysis = self.analysis(place)
        except PredconfError as error:
            return str(error)
        first, test, pair = analysis.first, analysis.test(), None
        if test.reason:
            return test.reason
        if self.testing.count:
            baseline, direction = first.baseline, first.nested.directions[:1] * first.outcome.sign
            groups = first.options.clusters(first.outcome)
            pair = Pair.of(baseline, direction, baseline.fit.score[None], groups)
        sizes = analysis.mean(lambda x: np.array([x.parts[0], x.partial_corr]))
        rows = first.design.used if len(analysis.evaluations) == 1 else np.zeros(0, bool)
        note = LEAK * bool(first.partial_r2 > 1 - 1e-12)
        if first.full.separated and not first.baseline.fit.separated:
            note = SEPARATION
        return [first.design.nobs, *sizes, test.statistic, test.pvalue], rows, pair, note

    def _score_together(
        self,
        outcomes: Array,
        predictions: Array,
        places: Array,
        seen: Array,
        sheet: Sheet,
        pairs: Pairs | None,
    ) -> Array:
        """Least squares for outcomes with the same rows. It gives back the degenerate ones."""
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
        if pairs and sound.any():
            own = left.values[sound if len(x) > 1 else [0], 0]
            pairs.put(places[sound], seen, Pair.of(baseline, own, errors[sound] * roots, None))
        return places[~sound]
