"""Phrases that the summaries and methods paragraphs of all results share."""

from __future__ import annotations

import pandas as pd

from predconf._diagnostics.remarks import data_notes
from predconf._inference.nested import HypothesisTest
from predconf._model.problem import Problem
from predconf._present.document import ReportTable, state_pvalue

INDEPENDENT_DATA = (
    "These p-values assume predictions made on independent test data, not by cross-validation. "
    "For that, use cross_validate()."
)
_SCORES = {"r2": "R²", "correlation": "r", "auc": "AUC", "brier": "Brier score"}
_MODELS = {
    ("gaussian", "identity"): "linear",
    ("binomial", "logit"): "logistic",
    ("multinomial", "log"): "multinomial logistic",
}


def measure(problem: Problem) -> str:
    return "R²" if problem.family.linear else "D²"


def variation(problem: Problem) -> str:
    return "variance" if problem.family.linear else "deviance"


def model_name(problem: Problem) -> str:
    family, design = problem.family, problem.design
    name = _MODELS.get((family.name, family.link), f"{family.name} ({family.link} link)")
    smooth = any(map(design.is_penalized, design.confound_terms))
    return f"{name} {'additive model' if smooth else 'regression'}"


def percent(share: float) -> str:
    return f"{share:z.2%}" if abs(share) < 0.01 else f"{share:.1%}"


def listing(items: list[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 2 else items)


def confound_list(problem: Problem) -> str:
    design = problem.design
    return listing([design.formula.label(x) for x in design.confound_terms]) or "no confounds"


def state_test(test: HypothesisTest) -> str:
    if test.reason:
        return f"no test, as {test.reason}"
    return f"{test.symbol} = {test.statistic:.2f}, {state_pvalue(test.pvalue)}"


def rows_sentence(problem: Problem) -> str:
    design = problem.design
    text = f"Rows: {design.nobs:,} used, {design.table.nrows - design.nobs:,} dropped"
    if design.dropped:
        counts = ", ".join(f"{name} {count:,}" for name, count in design.dropped.items())
        text += f" ({'missing: ' * (list(design.dropped) != ['zero weight'])}{counts})"
    text += ", weighted." if design.weights is not None else "."
    if classes := problem.response.classes:
        name = design.outcome_name
        if problem.multinomial:
            return f"{text} {name} has {len(classes)} classes; the reference is {classes[0]}."
        return f"{text} Event: {name} = {classes[1]} ({int(problem.response.y.sum()):,} rows)."
    return text


def design_notes(problem: Problem) -> list[str]:
    notes = data_notes(problem.design)
    if not problem.design.formula.intercept:
        notes.append("Every model keeps an intercept, although the formula removes it.")
    return notes


def model_methods(problem: Problem) -> str:
    design = problem.design
    text = (
        f"The outcome {design.outcome_name} was modelled by {model_name(problem)} on "
        f"{design.nobs:,} of {design.table.nrows:,} rows, adjusting for {confound_list(problem)}"
        f"{', with prior weights' * (design.weights is not None)}"
        f"{', with an offset' * (design.offset is not None)}. "
        f"The increment Δ{measure(problem)} is the share of the outcome's {variation(problem)} "
        "that the prediction explains beyond the confounds (Dinga et al., 2020)."
    )
    if any(map(design.is_penalized, design.confound_terms)):
        text += (
            " Smoothness was chosen by REML in the confound-only model and then held fixed, and "
            "the prediction entered as its residual on the same terms."
        )
    return text


def partition_table(problem: Problem, columns: dict[str, pd.Series]) -> ReportTable:
    symbol = measure(problem)
    labels = [
        "prediction alone",
        "of which shared with confounds",
        f"of which beyond confounds (Δ{symbol})",
        "confounds alone",
        "prediction and confounds",
    ]
    frame = {
        name: [
            x.prediction + x.shared,
            x.shared,
            x.prediction,
            x.confounds + x.shared,
            1 - x.iloc[3],
        ]
        for name, x in columns.items()
    }
    return ReportTable(f"{variation(problem).capitalize()} explained", pd.DataFrame(frame, labels))


def performance_sentence(performance: pd.Series) -> str:
    scores = ", ".join(f"{_SCORES.get(x, x)} = {value:.3f}" for x, value in performance.items())
    return f" Raw prediction, not recalibrated or adjusted: {scores}." if scores else ""


def partition_sentence(problem: Problem, partition: pd.Series) -> str:
    design = problem.design
    added, shared = partition["prediction"], partition["shared"]
    text = (
        f"{listing(design.prediction)} explain{'s' * (len(design.prediction) == 1)} "
        f"{percent(added + shared)} of the {variation(problem)} in "
        f"{design.outcome_name}"
    )
    if not design.confound_terms:
        return f"{text}, with no confounds adjusted for"
    return f"{text}: {percent(shared)} shared with the confounds and {percent(added)} beyond them"
