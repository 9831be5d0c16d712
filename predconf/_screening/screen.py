"""This module holds `screen`, which tests many predictions or outcomes beyond the confounds."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, Literal

from predconf._analyses.checks.diagnosis import STRUCTURAL, Verdicts, verdicts_of
from predconf._analyses.many.conclusions import unhandled
from predconf._base import PredconfError, check_choice, warn
from predconf._core.arguments import (
    Alternative,
    Column,
    CovType,
    Data,
    Expect,
    FamilyChoice,
    LinkName,
    ManyColumns,
    Missing,
    Seed,
    SparseMatrix,
    Values,
    WeightType,
)
from predconf._core.calls import Call
from predconf._core.parallel import check_resamples, resolve_seed
from predconf._core.parameters import with_shared_parameters
from predconf._design.columns import Columns, read_columns
from predconf._inference.estimates.pvalues import ALTERNATIVES
from predconf._inference.resampling.shuffling import Shuffler
from predconf._model.analysis import Analysis, facts_of
from predconf._model.request import Request
from predconf._model.subset import on_subset
from predconf._present.text import many, phrases
from predconf._present.text.sentences import warn_of
from predconf._results.permutation import describe_shuffling
from predconf._screening.adjacency import flatten, read_adjacency
from predconf._screening.correcting import conclude
from predconf._screening.results import TFCE_METHODS, ScreenResults
from predconf._screening.scores import Testing
from predconf._screening.tables import Screen
from predconf._storage import Deferred

_ONLY_THE_FOLD_TEST = (
    "Out-of-fold predictions have only the one-sided fold test, with pvalue_holm for family-wise "
    "error. Permutations need retraining: see regions.roi and searchlight."
)


@with_shared_parameters
def screen(
    formula: str,
    data: Data,
    predictions: ManyColumns,
    *,
    family: FamilyChoice = "gaussian",
    n_resamples: int = 0,
    rng: Seed | None = None,
    blocks: Column | None = None,
    groups: Column | None = None,
    cov_type: CovType | None = None,
    n_jobs: int | None = None,
    link: LinkName | None = None,
    event: Hashable | None = None,
    cause: Hashable | None = None,
    weights: Column | None = None,
    offset: Column | None = None,
    missing: Missing = "drop",
    context: Mapping[str, object] | None = None,
    outcomes: ManyColumns | None = None,
    adjacency: Literal["sequence"] | Values | SparseMatrix | None = None,
    alternative: Alternative | None = None,
    weight_type: WeightType | None = None,
    strata: Column | None = None,
    folds: Column | bool | None = None,
    repeats: Column | None = None,
    expect: Expect | None = None,
    imputations: Column | None = None,
    time: Column | bool | None = None,
    subset: Column | None = None,
    correct: bool = True,
) -> ScreenResults:
    """Test each of many predictions beyond the confounds, and correct for their number.

    All columns share one confound model. Where the checks show that it misses a curve, an
    interaction, unequal variances or dependence, it is corrected once for all, and the table holds
    the result. A column that is constant, a function of the confounds, unreadable or partly missing
    says so in its own ``note``.

    :param formula: the model, such as ``"y ~ pred + age"``, where ``pred`` stands for each column
        in turn.
    :param predictions: a list of column names, or a data frame, dict or array with a column for
        each prediction. An array may have more axes, such as rows by time by time.
    :param n_resamples: the number of permutations, which all columns share. They give p-values that
        are corrected for the family-wise error (max-T). With 0, only the false discovery rate is
        controlled.
    :param outcomes: many outcomes, given like `predictions`. The formula's left side then stands
        for each in turn, against the prediction in the same place, or against the only prediction.
    :param adjacency: which columns are neighbours: ``"sequence"``, the shape of a grid in C order,
        or a sparse matrix. It adds ``pvalue_tfce``, a test of clusters, and needs `n_resamples`.
    :param alternative: ``"two-sided"``; ``"greater"``, to test that the outcome rises with the
        prediction; or ``"less"``. The default is two-sided, and with `folds` the side that `expect`
        names.
    :param subset: the rows to use, as True or False for each row, or the name of such a column.
    :returns: `ScreenResults`, with a row for each prediction or outcome.

    >>> import predconf as pc
    >>> data = pc.datasets.load_diabetes()
    >>> results = pc.screen("progression ~ pred + bmi", data, ["s1", "s3", "s5"])
    >>> results.to_frame()[["delta", "partial_corr", "pvalue_fdr"]].round(3)
        delta  partial_corr  pvalue_fdr
    s1  0.001         0.041       0.552
    s3  0.025        -0.187       0.009
    s5  0.126         0.424       0.000
    """
    arguments = dict(locals())
    of_screen = {
        name: arguments[name] for name in ("outcomes", "adjacency", "alternative", "blocks")
    }
    request = Request.read(
        Call("screen").given(**of_screen, n_resamples=n_resamples or None), arguments
    )
    if subset is not None:
        request = replace(on_subset(request, subset), call=request.call.given(subset=subset))
    predictions, outcomes, shape = flatten(predictions, outcomes)
    columns = read_columns(predictions, request.table)
    targets = None if outcomes is None else _read_outcomes(outcomes, columns, request)
    names = (targets or columns).names
    count = check_resamples(n_resamples, 0)
    out_of_fold = repeats is not None or not (folds is None or folds is False)
    alternative = _read_alternative(alternative, expect, out_of_fold)
    _check_permutations(count, arguments, out_of_fold)
    if alternative == "less":
        request = replace(request, fit={**request.fit, "expect": "negative"})
    clusters, shape = read_adjacency(adjacency, len(names), shape)
    testing = Testing(alternative, count, resolve_seed(rng), clusters, missing)

    typed = Screen(request, columns, targets, testing, blocks, n_jobs)
    concluded = conclude(typed)
    frame = concluded.table
    corrections = concluded.corrections
    best = concluded.best
    confound_model, options = typed.imputations[0]
    job = typed.of_outcomes
    if best and not count:
        warn_of(best.fit_warnings, best.call)
    facts = facts_of(confound_model, options, request.call)
    facts = replace(
        facts,
        repeats=options.repeats.size if options.repeats else 1,
        imputations=len(typed.imputations),
    )
    if job:  # what was said of the placeholder's values is true of no outcome
        facts = replace(
            facts,
            reading="",
            remarks=[
                remark for remark in facts.remarks if remark.values.get("name") != facts.outcome
            ],
        )
    unit = "outcome" if job else "prediction"
    each = f", each in turn as {facts.outcome}, on the rows that it has" if job else ""
    methods = f"{len(frame):,} {unit}s were screened{each}. {phrases.model_methods(facts)}"
    if corrections.unchecked:
        warn(many.unchecked_warning(corrections, unit))

    def verdicts() -> Verdicts:
        of_best = verdicts_of(best, STRUCTURAL if count else None) if best else {}
        return unhandled(of_best, corrections) if correct else of_best

    return ScreenResults(
        testing.seed if count else None,
        frame,
        f"Screen: {facts.formula}",
        unit,
        facts,
        methods + _test_methods(best, testing, typed.shuffler),
        Deferred(verdicts),
        alternative,
        shape,
        _corrections=corrections,
    )


def _read_outcomes(outcomes: Any, predictions: Columns, request: Request) -> Columns:
    targets = read_columns(outcomes, request.table, "outcomes")
    if len(predictions.names) not in (1, len(targets.names)):
        raise PredconfError(
            f"There are {len(predictions.names):,} predictions and {len(targets.names):,} "
            "outcomes. Give one prediction, or one for each outcome."
        )
    ours, theirs = predictions.names, targets.names
    if len(ours) > 1 and set(ours) == set(theirs) and not ours.equals(theirs):
        raise PredconfError(
            "predictions has the columns of outcomes in another order. Reorder them."
        )
    return targets


def _read_alternative(
    alternative: Alternative | None, expect: Expect | None, out_of_fold: bool
) -> Alternative:
    expected: Alternative = "less" if expect == "negative" else "greater"
    alternative = (expected if out_of_fold else "two-sided") if alternative is None else alternative
    check_choice("alternative", alternative, ALTERNATIVES)
    if expect is not None and alternative not in ("two-sided", expected):
        raise PredconfError(f"alternative={alternative!r} contradicts expect={expect!r}.")
    if out_of_fold and alternative == "two-sided":
        raise PredconfError(_ONLY_THE_FOLD_TEST)
    return alternative


def _check_permutations(count: int, arguments: Mapping[str, Any], out_of_fold: bool) -> None:
    if out_of_fold and (count or arguments["adjacency"] is not None):
        raise PredconfError(_ONLY_THE_FOLD_TEST)
    if count and arguments["imputations"] is not None:
        raise PredconfError(
            "Permutations have no pooled form. With imputations=, drop n_resamples and read "
            "pvalue_fdr."
        )
    for name in ("blocks", "adjacency"):
        if arguments[name] is not None and not count:
            raise PredconfError(f"{name}= is for permutations. Give n_resamples too.")


def _test_methods(best: Analysis | None, testing: Testing, shuffler: Shuffler | None) -> str:
    """Write the sentences of the methods text that describe the test and its corrections."""
    sides = (
        "two-sided" if testing.alternative == "two-sided" else f"one-sided ({testing.alternative})"
    )
    text = f" The test was the {sides} {best.test().method}." if best else ""
    text += " False discovery rates follow Benjamini and Hochberg."
    if shuffler:
        text += (
            f" For family-wise p-values the residuals were {describe_shuffling(shuffler)} "
            f"{testing.count:,} times, and the largest studentised statistic was kept."
        )
    if shuffler and not shuffler.flips:
        text += " The same was done with sign flips, and the larger of the two p-values is given."
    return text + TFCE_METHODS if testing.clusters else text
