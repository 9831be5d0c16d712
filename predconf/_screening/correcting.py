"""This module draws the conclusions of a screen, under the correction that its columns share."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.many.conclusions import Conclusions, Corrections, findings_of
from predconf._analyses.many.shared_correction import (
    SharedCorrection,
    find_correction,
    spread_evenly,
)
from predconf._base import Array, PredconfError, PredconfWarning
from predconf._core.calls import OF_FIT, Remedy
from predconf._core.findings import found
from predconf._design.rows import without_labels
from predconf._inference.increment_interval import errors_of_roots, z_of
from predconf._model.analysis import Analysis
from predconf._model.options import FitOptions
from predconf._model.placeholder import is_plain
from predconf._present.text import many
from predconf._screening.scores import ROBUST
from predconf._screening.tables import Screen

_MOST_AVERAGED = 500


@dataclass(frozen=True)
class Probes:
    """This fits single columns of a screen, or their mean, for the checks."""

    #: This is the screen of the user's own formula, before any correction.
    typed: Screen
    #: The sign of each column's slope, so that their effects do not cancel in a mean.
    signs: Array
    _fitted: dict[int, Analysis] = field(default_factory=dict)

    @property
    def given_groups(self) -> Any:
        return self.typed.request.fit.get("groups")

    def accepts(self, remedy: Remedy) -> bool:
        return True

    def screen(self, correction: SharedCorrection) -> Screen:
        """Return the screen with this correction."""
        if not correction.steps:
            return self.typed
        request = self.typed.request
        arguments = correction.arguments
        fit = {**request.fit, **{name: arguments[name] for name in OF_FIT if name in arguments}}
        request = replace(
            request,
            formula=correction.formula(self.typed.confound_model.design),
            supplied={**request.supplied, **correction.columns},
            weight_type=arguments.get("weight_type", request.weight_type),
            fit={name: value for name, value in fit.items() if value is not None},
        )
        testing = replace(self.typed.testing, far_tail=arguments.get("cov_type") == "HC3")
        return replace(self.typed, request=request, testing=testing)

    def values(self, positions: Array) -> Array:
        values = self.typed.predictions.values
        return values[np.minimum(positions, len(values) - 1)]

    def analysis(self, correction: SharedCorrection, positions: Array) -> Analysis:
        screen = self.screen(correction)
        first = int(positions[0])
        if len(positions) > 1 and is_plain(self.typed.confound_model):
            positions = spread_evenly(positions, _MOST_AVERAGED)
            prediction = _mean(self.values(positions), self.signs[positions])
            if screen.of_outcomes is None:
                return screen.analysis_of(prediction)
            if screen.outcomes and self.typed.of_outcomes and self.typed.of_outcomes.are_numbers:
                # A prediction that all outcomes share has one sign, so their signs are flipped.
                single = len(screen.predictions.values) == 1
                signs = self.signs[positions] if single else np.ones(len(positions))
                outcome = _mean(screen.outcomes.values[positions], signs)
                prediction = screen.predictions.values[0] if single else prediction
                return screen.of_outcomes.analysis_of(outcome, prediction)
        if correction.steps:
            return screen.analysis(first)
        if first not in self._fitted:
            self._fitted[first] = screen.analysis(first)
        return self._fitted[first]

    def on_all_rows(self, correction: SharedCorrection) -> Analysis:
        screen = self.screen(correction)
        return Analysis.of(screen.confound_model, FitOptions(), screen.request.call)


def _mean(values: Array, signs: Array) -> Array:
    """Average (k, rows) standardised columns over those that each row has."""
    known = np.isfinite(values)
    centred = np.where(known, values, 0)
    centred -= (centred.sum(axis=1) / known.sum(axis=1))[:, None]
    centred *= known
    weights = signs / np.sqrt(np.vecdot(centred, centred) / known.sum(axis=1) + 1e-300)
    counts = known.sum(axis=0)
    return weights @ centred / np.where(counts > 0, counts, np.nan)


@dataclass(frozen=True)
class ConcludedScreen:
    """This holds a screen's table of conclusions, and the model that they rest on."""

    table: pd.DataFrame
    corrections: Corrections
    #: This is the analysis of the column with the smallest p-value, under the shared correction.
    best: Analysis | None


def _corrected_table(screen: Screen, typed: pd.DataFrame, same_permutations: bool) -> pd.DataFrame:
    """Test the columns under a corrected model, with permutations if its design allows them."""
    if screen.testing.count and not same_permutations:
        with suppress(PredconfError), warnings.catch_warnings():
            warnings.simplefilter("ignore", PredconfWarning)
            if not screen.options.prediction_kind.out_of_fold and len(screen.imputations) == 1:
                return screen.table()
    try:
        table = screen.without_permutations().table()
    except PredconfError as error:  # The groups that were found may run across the folds.
        return typed.assign(pvalue=np.nan, note=without_labels(str(error))).filter(
            ["delta", "partial_corr", "pvalue", "nobs", "note"]
        )
    if same_permutations:
        for name in typed.columns.difference(table.columns):
            table[name] = typed[name].to_numpy()
    return table


def conclude(typed: Screen) -> ConcludedScreen:
    """Test the columns as typed, find what they need corrected, and test them under that."""
    table = typed.table()
    robust = [table.pop(name).to_numpy() for name in ROBUST]
    pvalues = table["pvalue"].to_numpy()
    ranked = np.argsort(pvalues, kind="stable")[: np.count_nonzero(~np.isnan(pvalues))]
    probes = Probes(typed, np.where(table["partial_corr"] < 0, -1.0, 1.0))
    conclusions = Conclusions(table)
    correction = SharedCorrection()
    if typed.options.correct:
        correction = find_correction(probes, ranked, findings_of(table, ranked))
    corrected = probes.screen(correction)
    corrected_table = table
    if correction.steps:
        # The permuted statistics are studentised, so other standard errors do not change them.
        same = all(step.code.endswith("_errors") for step in correction.steps)
        corrected_table = _corrected_table(corrected, table, same)
        robust = [
            corrected_table.pop(name).to_numpy() for name in ROBUST if name in corrected_table
        ]
        conclusions.take(corrected_table, correction.steps)
    out_of_fold = corrected.options.prediction_kind.out_of_fold
    if typed.options.correct:
        if robust:
            step = found("robust_errors", cause="unequal_variance")
            conclusions.take_tests(robust[0], robust[1], step)
        conclusions.check_findings(probes, correction, ranked)
        if out_of_fold:
            conclusions.zero_backwards(corrected.options.expected_sign)
    one_sided = out_of_fold or typed.testing.alternative != "two-sided"
    conclusions.set_limits(("low", "high"), _errors(corrected_table, robust, corrected), one_sided)
    final = many.annotated(conclusions.finished(), conclusions.corrections)
    best = None
    with suppress(PredconfError):
        if len(ranked):
            strongest = ranked[np.argsort(final["pvalue"].to_numpy()[ranked], kind="stable")[:1]]
            best = probes.analysis(correction, strongest)
    return ConcludedScreen(final, conclusions.corrections, best)


def _errors(table: pd.DataFrame, robust: list[Array], screen: Screen) -> Array:
    """Return the standard error of the root of each increment in this model's table."""
    kind = screen.options.prediction_kind
    delta, partial = (table[name].to_numpy(float) for name in ("delta", "partial_corr"))
    pvalues = table["pvalue"].to_numpy(float)
    pvalues = np.fmax(pvalues, robust[1]) if robust else pvalues
    # A useless column adds about the share that the confounds leave, over the number of rows.
    with np.errstate(divide="ignore", invalid="ignore"):
        left = np.nan_to_num(delta / partial**2, nan=1.0).clip(0, 1)
    chance = left / np.maximum(table["nobs"].to_numpy(), 1) * kind.se_inflation**2
    z = z_of(pvalues, kind.out_of_fold or screen.testing.alternative != "two-sided")
    signed = not np.any(np.isnan(partial) & (delta > 0))
    return errors_of_roots(delta, z, chance, exact=signed and not kind.out_of_fold)
