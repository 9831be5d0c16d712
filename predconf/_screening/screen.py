"""Many predictions against one confound model."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import PredconfError, warn
from predconf._design.columns import read_columns
from predconf._design.table import Table
from predconf._fit.baseline import batches
from predconf._inference.pvalues import false_discovery
from predconf._inference.screening import family_wise
from predconf._model.evaluation import Evaluation, resolve_covariance
from predconf._model.template import Template
from predconf._parallel import check_resamples, resolve_seed, run
from predconf._present import wording
from predconf._present.document import Flag
from predconf._questions.permutation import describe_shuffling, residual_permutation
from predconf._screening.column_scores import NUMBERS, Screening
from predconf._screening.results import ScreenResults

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
    job = Screening(template, problem, columns, cov_type, grouping, permutation, count, seed)

    numbers = np.full((len(columns.names), len(NUMBERS)), np.nan)
    notes, largest = np.full(len(numbers), "", dtype=object), np.zeros((2, count))
    parts = batches(len(numbers), problem.prediction_block.size, _CELLS)
    for part, piece in zip(
        parts, run(Screening.score, job, parts, n_jobs, "Columns", True), strict=True
    ):
        numbers[part], notes[part], largest = piece[0], piece[1], np.maximum(largest, piece[2])
    frame = pd.DataFrame(numbers, columns.names, NUMBERS)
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
    return _results(job, frame, groups)


def _results(job: Screening, frame: pd.DataFrame, groups: Any) -> ScreenResults:
    problem, best = job.problem, None
    methods = f"{len(frame):,} predictions were screened. {wording.model_methods(problem)}"
    if frame["pvalue"].notna().any():
        place = int(np.nanargmin(frame["pvalue"].to_numpy()))
        with suppress(PredconfError):
            best = Evaluation(job.template.problem(job.columns.values[place]), job.cov_type, groups)
    for doubt in best.doubts if best and not job.count else ():
        warn(doubt.replace("Use permutation_test().", "Give n_resamples."))
    if best:
        methods += f" The test was the two-sided {best.test_with(job.cov_type).method}."
    methods += " False discovery rates follow Benjamini and Hochberg."
    if job.permutation:
        methods += (
            f" For family-wise p-values the confound model's residuals were "
            f"{describe_shuffling(job.permutation.shuffler)} {job.count:,} times, and the "
            "largest studentised statistic was kept. The same was done with sign flips, and "
            "the larger of the two p-values is given."
        )
    return ScreenResults(
        frame,
        f"Screen: {problem.design.text}",
        problem,
        methods,
        [wording.INDEPENDENT_DATA],
        job.seed if job.count else None,
        lambda: _flags(best, job.count > 0),
    )


def _flags(best: Evaluation | None, permuted: bool) -> list[Flag]:
    from predconf._diagnostics.diagnosis import diagnose
    from predconf._results.summary import flags_of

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
