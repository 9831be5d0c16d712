"""This module finds one correction that serves many predictions of the same rows.

The ordinary checks and remedies run on a few probes: the strongest prediction, the mean of the
significant ones, and those in which a batched prescreen sees a shape. A correction that a probe
needs is applied to all.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from predconf._analyses import remedies
from predconf._analyses.checks.candidates import GIVEN_GROUPS, argument_values
from predconf._analyses.checks.confounds import confounds_of
from predconf._analyses.checks.diagnosis import SHAPES, Verdicts, verdicts_of
from predconf._analyses.checks.leftover import FEWEST_ROWS
from predconf._analyses.checks.residuals import checks_of
from predconf._analyses.checks.shape_sample import prediction_residuals
from predconf._analyses.corrections import Correction
from predconf._analyses.learned_shape import smoothed_confounds
from predconf._analyses.many.shapes import Shapes, with_spline
from predconf._base import Array, PredconfError
from predconf._core.calls import Remedy
from predconf._core.findings import Finding, Verdict, found
from predconf._core.parallel import progress
from predconf._design.design import Design
from predconf._design.variants import source_of, with_confounds
from predconf._fit.baseline import CACHED_CELLS, batches
from predconf._formula.syntax.nodes import spell
from predconf._model.analysis import Analysis

_OF_DESIGN = ("dependence", "folds", "weights", "variance", "overdispersion")
_OF_TEST = {"robust_errors": {"cov_type": "HC3"}, "small_sample_errors": {"cov_type": "CR2"}}
#: Several probes are checked, so each must show a fault more clearly than a single fit need.
_LEVEL = 0.01
_OUTCOME_LEVEL = 0.005
_PRESCREEN_LEVEL = 0.05  # shared among the findings
_MOST_SUSPECTS = 3
_MOST_ROUNDS = 8
_MOST_INTERACTIONS = 2
_MOST_PRESCREENED_CELLS = 20_000_000
_MOST_POOLED = 100
_LEAST_RATIO = 1.03  # of robust to classical errors. Far in the tail, little is enough to matter.
_FAILURES = (PredconfError, ArithmeticError, np.linalg.LinAlgError)


@dataclass(frozen=True)
class SharedCorrection:
    """This holds the changes to a call that all its predictions share, and the record of them."""

    steps: tuple[Finding, ...] = ()
    #: These replace the formula's confound terms, unless they are None.
    terms: tuple[str, ...] | None = None
    #: These are further columns that the terms name, on all rows of the table.
    columns: Mapping[str, Array] = field(default_factory=dict)
    #: These are arguments of the model and of its fit, such as `groups`.
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def count(self, code: str) -> int:
        return sum(step.code == code for step in self.steps)

    def formula(self, typed: Design) -> str:
        return typed.text if self.terms is None else with_confounds(typed, self.terms)

    def with_terms(self, step: Finding, design: Design) -> SharedCorrection:
        """Take the confound terms of this design."""
        terms = tuple(map(source_of, design.confound_terms))
        return replace(self, steps=(*self.steps, step), terms=terms)

    def with_arguments(self, step: Finding, arguments: Mapping[str, Any]) -> SharedCorrection:
        return replace(self, steps=(*self.steps, step), arguments={**self.arguments, **arguments})


class ManyPredictions(Protocol):
    """This is what a correction needs of a screen or a brain map.

    A prediction's "position" is its index among the screen's columns or the map's regions.
    """

    @property
    def given_groups(self) -> Any:
        """This is the user's `groups` argument."""

    def values(self, positions: Array) -> Array:
        """Return the (k, rows of the table) raw values of these predictions."""

    def analysis(self, correction: SharedCorrection, positions: Array) -> Analysis:
        """Analyse the mean of these predictions, or the first where they have no mean."""

    def on_all_rows(self, correction: SharedCorrection) -> Analysis:
        """Analyse any prediction that has every usable row, in a single fit."""

    def accepts(self, remedy: Remedy) -> bool:
        """Say whether the tests can be made with these arguments."""


def spread_evenly(positions: Array, count: int) -> Array:
    """Pick so many of these at most, with the first and the last."""
    if len(positions) <= count:
        return positions
    return positions[np.linspace(0, len(positions) - 1, count).round().astype(int)]


def _is_clear(verdict: Verdict) -> bool:
    return verdict.flagged and not verdict.pvalue > _LEVEL


class _OfDesign(Correction):
    """This corrects a probe's sampling design and standard errors, but learns no shape."""

    def _check_again(self) -> None:
        self.remaining = {}

    def _learn_shape(self, in_any_case: bool) -> bool:
        return False


class _Search:
    """This builds a `SharedCorrection` a remedy at a time, as each changes what the checks see."""

    def __init__(self, many: ManyPredictions, ranked: Array, findings: Array) -> None:
        self.many = many
        self.ranked = ranked
        self.findings = findings
        self.correction = SharedCorrection()
        self._probes: dict[bytes, Analysis | None] = {}
        self._design_steps: list[tuple[Finding, Analysis]] | None = None

    def run(self) -> Iterator[None]:
        # A missed shape looks like unequal variances, so the errors are chosen last.
        for _ in range(_MOST_ROUNDS):
            changed = None
            with suppress(*_FAILURES), np.errstate(all="ignore"):
                changed = self._mend(False) or self._add_shape() or self._mend(True)
            if changed is None:
                return
            self.correction = changed
            self._probes.clear()
            self._design_steps = None
            yield

    def _probe(self, positions: Array) -> Analysis | None:
        key = positions.tobytes()
        if key not in self._probes:
            self._probes[key] = None
            with suppress(*_FAILURES):
                analysis = self.many.analysis(self.correction, positions)
                if analysis.first.nested.rank and not analysis.first.leaks:
                    self._probes[key] = analysis
        return self._probes[key]

    @property
    def _leading(self) -> list[Analysis]:
        """These are the mean of the findings, where there are several, and the strongest."""
        sets = [self.findings] * (len(self.findings) > 1) + [self.ranked[:1]]
        return [probe for positions in sets if (probe := self._probe(positions))]

    def _steps_of_design(self) -> Iterator[tuple[Finding, Analysis]]:
        for probe in self._leading:
            verdicts = {
                name: verdict
                for name, verdict in verdicts_of(probe, _OF_DESIGN).items()
                if _is_clear(verdict) or name == "overdispersion"
            }
            yield from ((step, probe) for step in _OfDesign.of(probe, verdicts).steps)

    def _mend(self, the_test: bool) -> SharedCorrection | None:
        """Allow for how the rows were sampled or, with `the_test`, choose the standard errors."""
        if self._design_steps is None:
            self._design_steps = list(self._steps_of_design())
        for step, probe in self._design_steps:
            remedy = _OF_TEST.get(step.code) or step.values.get("remedy")
            if not remedy or (step.code in _OF_TEST) != the_test or step in self.correction.steps:
                continue
            if "formula" in remedy:
                mended = remedies.with_formula(probe, remedy["formula"])
                return self.correction.with_terms(step, mended.first.design)
            if self.many.accepts(remedy):
                return self.correction.with_arguments(step, self._arguments(probe, remedy))
        if the_test and self._variances_differ():
            step = found("robust_errors", cause="unequal_variance")
            return self.correction.with_arguments(step, _OF_TEST[step.code])
        return None

    def _arguments(self, probe: Analysis, remedy: Remedy) -> dict[str, Any]:
        groups = self.correction.arguments.get("groups", self.many.given_groups)

        def value_of(argument: Any) -> Any:
            if isinstance(argument, list):
                return [value_of(item) for item in argument]
            if argument == GIVEN_GROUPS:
                return groups
            return argument_values(probe.first.design, argument)

        return {name: value_of(value) for name, value in remedy.items() if name != "refold"}

    def _variances_differ(self) -> bool:
        """Test for heteroscedasticity, with squared residuals averaged over the predictions."""
        probe = self._probe(self.ranked[:1])
        if not probe or not probe.first.is_classical or probe.first.outcome.discrete:
            return False
        fits = probe.first
        checks = checks_of(probe.first)
        values = self.many.values(spread_evenly(np.sort(self.ranked), _MOST_POOLED))
        if fits.design.table.nrows < values.shape[1]:  # it is the first of stacked imputations
            probe_rows, every = (
                analysis.first.design.table.source_rows for analysis in (probe, self._whole(probe))
            )
            assert probe_rows is not None
            values = values[:, probe_rows if every is None else np.searchsorted(every, probe_rows)]
        residuals = Shapes(fits).residuals(values) * checks.roots
        # A real effect would make the two spreads alike, so the full model's residuals are
        # projected out.
        errors = fits.full.pearson
        residuals -= np.outer(residuals @ errors / (errors @ errors), errors)
        shares = residuals**2 / (np.vecdot(residuals, residuals)[:, None] + 1e-300)
        shares = shares.sum(axis=0)
        checks.prediction = np.sqrt(shares / shares.sum() * checks.df)
        pvalue, ratio = checks.unequal_variance()
        return pvalue <= _LEVEL and ratio >= _LEAST_RATIO

    def _whole(self, probe: Analysis) -> Analysis:
        """Return this probe if it is one fit of all rows, and otherwise such a fit."""
        design = probe.first.design
        if len(probe.nested_fits) == 1 and design.used.all():
            return probe
        other = self.many.on_all_rows(self.correction)
        same = len(probe.nested_fits) == 1 and np.array_equal(design.used, other.first.design.used)
        return probe if same else other

    def _suspects(self, shapes: Shapes) -> Iterator[Analysis]:
        """Yield the probes in which the prescreen sees a shape: first the mean of the findings."""
        nrows = shapes.fits.design.table.nrows
        most = max(_MOST_PRESCREENED_CELLS // nrows, _MOST_POOLED)
        findings = spread_evenly(self.findings, most)
        parts = (findings[part] for part in batches(len(findings), nrows, CACHED_CELLS))
        residuals = (shapes.residuals(self.many.values(part)) for part in parts)
        pvalues = np.concatenate([shapes.prescreen(part) for part in residuals])
        sets = [
            findings[[place]]
            for place in np.argsort(pvalues)[:_MOST_SUSPECTS]
            if pvalues[place] * len(findings) <= _PRESCREEN_LEVEL
        ]
        if len(findings) > 1 and (mean := self._probe(self.findings)):
            columns = mean.first.confound_model.prediction_matrix.columns
            # A probe of stacked imputations holds the rows of the first one alone.
            table = shapes.fits.design.table
            values = np.full((len(columns), table.given_rows), np.nan)
            values[:, mean.first.design.given_rows] = columns
            values = values if table.source_rows is None else values[:, table.source_rows]
            if shapes.prescreen(shapes.residuals(values)).min() <= _PRESCREEN_LEVEL:
                sets.insert(0, self.findings)
        return (probe for positions in sets if (probe := self._probe(positions)))

    def _add_shape(self) -> SharedCorrection | None:
        """Add a curve or interaction that a finding or the outcome follows, or else a basis."""
        if not len(self.findings) or not self._leading or self.correction.columns:
            return None
        lead = self._leading[0]
        if not lead.first.design.confound_terms:
            return None
        shapes = Shapes(self._whole(lead).first)
        unnamed = None
        for probe in self._suspects(shapes):
            verdicts = verdicts_of(probe, SHAPES)
            if named := self._add_named(probe, verdicts):
                return named
            leftover = verdicts.pop("leftover")
            if _is_clear(leftover) or any(verdict.flagged for verdict in verdicts.values()):
                unnamed = unnamed or probe
        if not (unnamed or shapes.outcome_follows_one(_OUTCOME_LEVEL)):
            return None
        probe = unnamed or lead
        curved = smoothed_confounds(probe.first)[1]
        if unnamed:
            curved += smoothed_confounds(probe.first, prediction_residuals(probe.first)[0].T)[1]
        return self._add_curves(probe, list(dict.fromkeys(curved))) or self._add_basis(probe)

    def _add_named(self, probe: Analysis, verdicts: Verdicts) -> SharedCorrection | None:
        design = probe.first.design
        for verdict in verdicts.values():
            if not (verdict.flagged and (finding := verdict.finding)):
                continue
            subject = finding.values.get("subject")
            if finding.code == "missed_curve" and (added := self._add_curves(probe, [subject])):
                return added
            room = self.correction.count("added_interaction") < _MOST_INTERACTIONS
            if finding.code == "missed_interaction" and room:
                with suppress(*_FAILURES):
                    formula = finding.values["remedy"]["formula"]
                    other = remedies.with_formula(probe, formula).first.design
                    new = set(other.confound_terms) - set(design.confound_terms)
                    if not any(map(other.is_penalized, new)):
                        step = found("added_interaction", name=subject)
                        return self.correction.with_terms(step, other)
        return None

    def _add_curves(self, probe: Analysis, names: Sequence[Any]) -> SharedCorrection | None:
        """Give a spline to each of these confounds that has no curve yet."""
        correction = self.correction
        for name in names:
            confound = next(
                candidate
                for candidate in confounds_of(probe.first.design)
                if candidate.name == name
            )
            with suppress(*_FAILURES):
                if formula := with_spline(confound):
                    probe = _unless_separated(probe, remedies.with_formula(probe, formula))
                    step = found("added_curve", name=name)
                    correction = correction.with_terms(step, probe.first.design)
        return None if correction is self.correction else correction

    def _add_basis(self, probe: Analysis) -> SharedCorrection | None:
        whole = self._whole(probe)
        design = whole.first.design
        if design.nobs < FEWEST_ROWS or not (columns := Shapes(whole.first).basis()):
            return None
        with suppress(*_FAILURES):
            on_used_rows = {name: values[design.used] for name, values in columns.items()}
            _unless_separated(whole, remedies.with_columns(whole, [on_used_rows]))
            terms = (*map(source_of, design.confound_terms), *map(spell, columns))
            steps = (*self.correction.steps, found("added_basis", count=len(columns)))
            return replace(self.correction, steps=steps, terms=terms, columns=columns)
        return None


def _unless_separated(before: Analysis, after: Analysis) -> Analysis:
    if after.first.baseline.fit.separated and not before.first.baseline.fit.separated:
        raise PredconfError("The further terms separate the outcome.")
    return after


def find_correction(many: ManyPredictions, ranked: Array, findings: Array) -> SharedCorrection:
    """Find what to correct. `ranked` are all tested positions, and `findings` the significant.

    Both have the strongest first. A correction makes no new finding, so no other can matter.
    """
    search = _Search(many, ranked, findings)
    if len(ranked):
        for _ in progress(search.run(), "Corrections"):
            pass
    return search.correction
