"""One prediction as the user fitted it: an evaluation for each repeat, which is usually one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from predconf._base import PredconfError
from predconf._core.calls import Call
from predconf._core.facts import ModelFacts
from predconf._core.findings import Finding
from predconf._core.hypothesis import HypothesisTest
from predconf._design.variants import on_rows
from predconf._inference.out_of_fold import mean_pvalue
from predconf._model.doubts import doubts_about
from predconf._model.evaluation import Evaluation
from predconf._model.options import FitOptions
from predconf._model.remarks import remarks_on
from predconf._model.setup import Setup

_MAX_REPEATS = 1_000


def average(values: Sequence[Any]) -> Any:
    """Of numbers, arrays, series or frames, one for each repeat. Text is that of the first."""
    first = values[0]
    if len(values) == 1:
        return first
    if not isinstance(first, pd.DataFrame):
        return sum(values[1:], first) / len(values)
    mean = first.copy()
    for name in first.select_dtypes("float"):
        stacked = np.array([frame[name].reindex(first.index) for frame in values], dtype=float)
        mean[name] = (
            mean_pvalue(stacked) if str(name).startswith("pvalue") else stacked.mean(axis=0)
        )
    return mean


def average_tests(tests: Sequence[HypothesisTest]) -> HypothesisTest:
    """Only fold tests are repeated, and the mean of their z's is referred to the normal."""
    if len(tests) == 1 or any(test.reason for test in tests):
        return max(tests, key=lambda test: bool(test.reason))
    z = float(np.mean([test.statistic for test in tests]))
    pvalue = float(special.ndtr(-z if tests[0].alternative == "greater" else z))
    return replace(tests[0], statistic=z, pvalue=pvalue)


def facts_of(setup: Setup, options: FitOptions, call: Call, fit: Any = None) -> ModelFacts:
    design, outcome = setup.design, setup.outcome
    weighted = design.weights is not None
    return ModelFacts(
        formula=design.text,
        call=call,
        outcome=design.outcome_name,
        prediction=design.prediction,
        confounds=[design.formula.label(term) for term in design.confound_terms],
        model=outcome.model_name,
        symbol=outcome.symbol,
        variation=outcome.variation,
        target=outcome.target,
        reading=outcome.describe(fit),
        smooth=any(map(design.is_penalized, design.confound_terms)),
        offset=design.offset is not None,
        weight_type=setup.weight_type
        if setup.weight_type == "frequency" or not weighted
        else setup.weight_type or "precision",
        nobs=design.nobs,
        nrows=design.table.nrows,
        dropped=dict(design.dropped),
        remarks=remarks_on(setup),
        groups=options.groups.size if options.groups else 0,
        strata=options.strata.size if options.strata and options.strata.size > 1 else 0,
        folds=None if options.folds is None else len(options.fold_names),
        expected_sign=options.expected_sign,
    )


def by_repeat(setup: Setup, options: FitOptions) -> list[tuple[Setup, FitOptions]]:
    if options.repeats is None:
        return [(setup, options)]
    if options.repeats.size > min(_MAX_REPEATS, setup.design.nobs / 3):
        raise PredconfError(
            f"repeats has {options.repeats.size:,} values in {setup.design.nobs:,} rows. It should "
            "name the repeat or seed of each row, and not the subject."
        )
    members = (options.repeats.codes == code for code in range(options.repeats.size))
    return [(setup.with_design(on_rows(setup.design, x)), options.take(x)) for x in members]


class Analysis:
    def __init__(self, evaluations: Sequence[Evaluation], call: Call) -> None:
        self.evaluations, self.first, self.call = evaluations, evaluations[0], call

    @classmethod
    def of(cls, setup: Setup, options: FitOptions, call: Call) -> Analysis:
        return cls([Evaluation(*pair) for pair in by_repeat(setup, options)], call)

    def mean(self, number: Callable[[Evaluation], Any]) -> Any:
        return average([number(evaluation) for evaluation in self.evaluations])

    def test(self, kind: str | None = None, alternative: str | None = None) -> HypothesisTest:
        if kind is None and alternative is None:
            return average_tests([x.test for x in self.evaluations])
        return average_tests([x.test_of(x.nested, kind, alternative) for x in self.evaluations])

    @property
    def direction(self) -> int:
        return int(np.sign(self.mean(lambda x: x.direction * x.partial_r2**0.5)))

    @cached_property
    def doubts(self) -> list[Finding]:
        every = (doubt for x in reversed(self.evaluations) for doubt in doubts_about(x))
        return list({doubt.code: doubt for doubt in every}.values())

    @cached_property
    def facts(self) -> ModelFacts:
        first, repeats = self.first, len(self.evaluations)
        facts = facts_of(first.setup, first.options, self.call, first.full)
        return replace(facts, repeats=repeats)

    def require_fixed(self, what: str, instead: str) -> None:
        if self.first.options.folds is not None:
            raise PredconfError(
                f"{what} treats the predictions as fixed, but out-of-fold predictions depend on "
                f"the other rows' outcomes, so its p-values would be too small. {instead}"
            )
