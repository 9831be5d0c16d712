"""This module holds the phrases that the summaries and methods paragraphs of all results share."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from predconf._core.facts import ModelFacts
from predconf._core.findings import found
from predconf._core.hypothesis import HypothesisTest
from predconf._present.document import state_pvalue
from predconf._present.tables import ReportTable
from predconf._present.text.sentences import say_all

MEASURES = {
    "r2": "R²",
    "correlation": "r",
    "mae": "MAE",
    "rmse": "RMSE",
    "auc": "AUC",
    "adjusted_auc": "Covariate-adjusted AUC",
    "brier": "Brier score",
    "nagelkerke": "Nagelkerke's R²",
    "liability_r2": "Liability-scale R²",
    "new_information": "Fraction of the information",
}
_WEIGHTS = {"precision": "prior", "frequency": "frequency", "sampling": "sampling"}
_SMALLEST_SHARE = 1e-8
_LONGEST_FORMULA = 120


def model_name(facts: ModelFacts) -> str:
    return f"{facts.model} {'additive model' if facts.smooth else 'regression'}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def percent_format(share: float) -> str:
    """Return a format that shows this share as a percentage, and never a small one as zero."""
    if abs(share) >= 0.01:
        return "z.1%"
    tiny = _SMALLEST_SHARE <= abs(share) < 1e-4
    return f"z.{int(np.ceil(-np.log10(100 * abs(share)))) if tiny else 2}%"


def percent(share: float) -> str:
    return format(share, percent_format(share))


def shortened(formula: str) -> str:
    """Cut a long formula between two terms, so that a title holds it in two lines."""
    if len(formula) <= _LONGEST_FORMULA:
        return formula
    return f"{formula[:_LONGEST_FORMULA].rsplit(' + ', 1)[0]} + …"


def listing(items: list[str]) -> str:
    """Join items as in "a, b and c"."""
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 2 else items)


def beyond(facts: ModelFacts) -> str:
    return "beyond the confounds" if facts.confounds else "with no confounds adjusted for"


def state_test(test: HypothesisTest) -> str:
    """Write a test's statistic and p-value, or say why there is no test."""
    if test.reason:
        return f"no test, as {test.reason}"
    sides = "" if test.alternative == "two-sided" else "one-sided "
    return f"{test.symbol} = {test.statistic:.2f}, {sides}{state_pvalue(test.pvalue)}"


def state_permutation_pvalue(permutation: Any) -> str:
    """Write a permutation test's p-value, and say so if it is one-sided."""
    if np.isnan(permutation.pvalue):
        return "no test"
    sides = "" if permutation.alternative == "two-sided" else "one-sided "
    return sides + state_pvalue(permutation.pvalue)


def state_direction(sign: float, facts: ModelFacts) -> str:
    """Name an effect's direction, in capitals where it is not the one expected."""
    if not sign:
        return ""
    word = "positive" if sign > 0 else "negative"
    if sign != facts.expected_sign:
        return f"{word.upper()} direction; "
    return f"{word} direction{', as expected' if sign < 0 else ''}; "


def rows_sentence(facts: ModelFacts) -> str:
    """Say how many rows were used and dropped, and count any groups, folds and imputations."""
    text = f"Rows: {facts.nobs:,} used, {facts.nrows - facts.nobs:,} dropped"
    if facts.dropped:
        counts = ", ".join(f"{name} {count:,}" for name, count in facts.dropped.items())
        text += (
            f" ({counts})" if list(facts.dropped) == ["zero weight"] else f" (missing: {counts})"
        )
    if "subset" in facts.call.options:
        text += ", in the subset that was chosen"
    if facts.weight_type == "frequency":
        text += ", each row counted as often as its weight"
    elif facts.weight_type:
        text += ", weighted" if facts.weight_type == "precision" else ", with sampling weights"
    counted = {"Groups": facts.groups, "Crossed groups": facts.crossed_groups, "Times": facts.times}
    counted |= {"Sampling strata": facts.strata, "Folds": facts.folds or 0}
    several = {"Repeats": facts.repeats, "Imputations": facts.imputations}
    if facts.splits:
        counted |= {"Folds": 0, "Splits": facts.splits, "Rows tested": facts.tested}
        del several["Repeats"]
    counted |= {name: count for name, count in several.items() if count > 1}
    sizes = (f"{name}: {count:,}." for name, count in counted.items() if count)
    return " ".join(filter(None, [f"{text}.", facts.reading, *sizes]))


def assumptions(facts: ModelFacts) -> list[str]:
    """Say where the predictions are taken to come from."""
    findings = [found("fixed_predictions" if facts.folds is None else "out_of_fold")]
    if facts.repeats > 1 and facts.splits:
        findings.append(found("overlapping_splits", sets=facts.repeats))
    elif facts.repeats > 1:
        findings.append(found("first_repeat", repeats=facts.repeats))
    return say_all(findings, facts)


def brief_assumption(facts: ModelFacts) -> str:
    """Close a print with where the predictions are taken to come from, and where to read more."""
    assumed = "This assumes that no row's model saw the outcomes of that row's fold."
    if facts.folds is None:
        assumed = (
            "This assumes predictions made on independent test data. If they are out of fold, use "
            f"{facts.call.option('folds', 'fold')}."
        )
    return f"{assumed} For more, see {facts.call.summary}."


def closing_notes(facts: ModelFacts) -> list[str]:
    """Return the remarks on the data and the assumptions, which end a summary."""
    return [*say_all(facts.remarks, facts), *assumptions(facts)]


def model_methods(facts: ModelFacts) -> str:
    """Describe the model and the increment, for a paper's methods."""
    weights = f", with {_WEIGHTS[facts.weight_type]} weights" if facts.weight_type else ""
    subset = " (a subset of the data)" if "subset" in facts.call.options else ""
    text = (
        f"The outcome {facts.outcome} was modelled by {model_name(facts)} on "
        f"{facts.nobs:,} of {facts.nrows:,} rows{subset}, adjusting for "
        f"{listing(facts.confounds) or 'no confounds'}{weights}"
        f"{', with an offset' if facts.offset else ''}. "
        f"The increment Δ{facts.symbol} is the share of the outcome's {facts.variation} "
        "that the prediction explains beyond the confounds (Dinga et al., 2020)."
    )
    if facts.smooth:
        text += (
            " Smoothness was chosen by REML in the confound-only model and then held fixed, and "
            "the prediction entered as its residual on the same terms."
        )
    if facts.folds is not None:
        rows = "all rows"
        rounds = "repeats"
        if facts.splits:
            rows = "the test rows"
            rounds = "sets of splits that test no row twice"
        text += f" The predictions were out-of-fold, and the increment was computed on {rows}"
        text += ", with their residuals centred in each fold" if facts.folds else ""
        text += f", and averaged over {facts.repeats} {rounds}." if facts.repeats > 1 else "."
    if facts.imputations > 1:
        text += (
            f" The results of {facts.imputations} imputations were combined by Rubin's rules, with "
            "Barnard and Rubin's small-sample degrees of freedom."
        )
    return text


def test_methods(test: HypothesisTest, facts: ModelFacts) -> str:
    """Describe the test of the prediction, for a paper's methods."""
    if facts.folds is None:
        return f"The prediction was tested by a two-sided {test.method}."
    return (
        "The prediction was tested by the one-sided fold test, which sums the folds' studentised "
        "scores and doubles the variance of the sum, as folds train on each other's rows."
    )


def partition_table(facts: ModelFacts, columns: dict[str, pd.Series]) -> ReportTable:
    """Tabulate what the prediction and the confounds explain, with a column for each partition."""
    labels = [
        "prediction alone",
        "of which shared with confounds",
        f"of which beyond confounds (Δ{facts.symbol})",
        "confounds alone",
        "prediction and confounds",
    ]
    frame = {
        name: [
            parts.prediction + parts.shared,
            parts.shared,
            parts.prediction,
            parts.confounds + parts.shared,
            1 - parts.iloc[3],
        ]
        for name, parts in columns.items()
    }
    return ReportTable(f"{facts.variation.capitalize()} explained", pd.DataFrame(frame, labels))


def brief_partition_table(facts: ModelFacts, columns: dict[str, pd.Series]) -> ReportTable:
    """Tabulate the partition in percentages, with the increment first."""
    whole = partition_table(facts, columns)
    labels = ["prediction beyond the confounds", "shared by prediction and confounds"]
    frame = whole.frame.iloc[[2, 1, 0, 3, 4]].set_axis([*labels, *whole.frame.index[[0, 3, 4]]])
    formats = dict.fromkeys(columns, percent_format(frame.iloc[0, 0]))
    return ReportTable(whole.title, frame, formats)


def measure_name(name: str) -> str:
    return MEASURES.get(name, name.replace("_", " "))


def performance_sentence(performance: pd.Series) -> str:
    """State the scores of the prediction as it was given, if it has any."""
    scores = ", ".join(f"{measure_name(name)} = {value:.3f}" for name, value in performance.items())
    return f" Raw prediction, not recalibrated or adjusted: {scores}." if scores else ""


def rounded(value: float) -> str:
    """Write three significant digits, and a large amount in full."""
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:#.3g}"


def effect_sentence(effect: pd.DataFrame, name: str, facts: ModelFacts) -> str:
    """State the effect per SD. A prediction of several columns or classes gets no sentence."""
    if effect.index.nlevels > 1 or np.isnan(effect["estimate"].iloc[0]):
        return ""
    estimate, low, high = effect.loc["per_sd"]
    limits = "" if np.isnan(low) else f" (95% CI {rounded(low)} to {rounded(high)})"
    adjusted = ", adjusted" if facts.confounds else ""
    return f"{name} of the prediction{adjusted}: {rounded(estimate)}{limits}."


def prediction_name(facts: ModelFacts) -> str:
    names = facts.prediction
    return listing(names) if len(names) <= 4 else f"{names[0]} and {len(names) - 1} other columns"


def partition_sentence(facts: ModelFacts, partition: pd.Series) -> str:
    """Say how much the prediction explains, and how much of that is beyond the confounds."""
    added, shared = partition["prediction"], partition["shared"]
    names = facts.prediction
    subject = prediction_name(facts)
    text = (
        f"{subject} explain{'s' if len(names) == 1 else ''} {percent(added + shared)} of the "
        f"{facts.variation} in {facts.outcome}"
    )
    if not facts.confounds:
        return f"{text}, with no confounds adjusted for"
    return f"{text}: {percent(shared)} shared with the confounds and {percent(added)} beyond them"
