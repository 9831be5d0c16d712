"""This module puts each finding into words, with advice for Python or for the command line.

A "finding" here is a coded message: a warning, a check's result or a remark. A `Verdict` is the
result of one check, and a "remedy" holds the arguments that would remove its problem. A "shape" is
a function of the confounds that the formula omits. It is "learned" if estimated nonparametrically.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import PredconfError, quoted, warn
from predconf._core.calls import NO_REMEDY, Call, Remedy
from predconf._core.facts import ModelFacts
from predconf._core.findings import Finding, Verdict, found
from predconf._present.document import Flag, state_pvalue

_MOVES_Z = " Adjusting for it would take the prediction's z from {before:.1f} to about {after:.1f}."
# Lists of names are quoted and joined. {permutation} is the way to ask for that test.
_SENTENCES: dict[str, str | Callable[..., str]] = {
    # These problems are known at once and so are warned about.
    "aliased": (
        "The prediction {names} is constant or a function of the confounds, so it can add nothing "
        "to them and has no p-value."
    ),
    "constant_in_folds": (
        "The prediction {names} is constant within each fold, so its models learned nothing but "
        "their training rows' mean. It adds nothing, and has no p-value."
    ),
    "mean_of_others": (
        "The prediction {names} is the mean of the other rows' outcomes, which falls as the row's "
        "own rises. Its models learned nothing else, so it adds nothing, and has no p-value."
    ),
    "separation_in_folds": (
        "The outcome is separated by {terms}: some fitted values are at their limit. The fold "
        "test is still valid, but the sizes and intervals of the diverging coefficients mean "
        "nothing."
    ),
    "huge_unit": (
        "One unit of the prediction is {sds:,.0f} of its standard deviations, so the {ratio} per "
        "unit is too far from 1 to be held as a number. Read per_sd, or rescale the prediction."
    ),
    "leak": (
        "The prediction {names} reproduces the outcome exactly. Did it leak? Check that the "
        "outcome was not among the model's features."
    ),
    "separation": (
        "The outcome is separated by {terms}: some fitted values are at their limit. The Wald "
        "values of the diverging coefficients are NaN, and the formula's likelihood-ratio test can "
        "reject too often."
    ),
    "few_events": lambda call, events, remedy: (
        f"There are only {events:.1f} informative events for each parameter, so the parametric "
        f"p-value may be too small. {remedy.get('instead', f'Use {call.permutation}.')}"
    ),
    "few_groups": (
        "The {groups} groups give the test only {df:.1f} degrees of freedom, too few to trust. "
        "Adjust for the groups in the formula instead."
    ),
    "few_blocks": (
        "The series are so persistent that the test has only {df:.1f} degrees of freedom, and can "
        "miss even a large effect. Changes from one time to the next often hold more evidence."
    ),
    "few_times": (
        "With only {times} times, the test has almost no power. Adjust for the times in the "
        "formula instead."
    ),
    "few_clusters": lambda call, effective, **_: (
        f"The test rests on about {effective:.0f} groups, and plain clustered errors are too small "
        f"with under 40. Use {call.option('cov_type', 'CR2')}."
    ),
    "few_survey_units": lambda call, effective, **_: (
        f"With these weights, about {effective:.0f} sampling units decide the test. Design-based "
        f"errors are too small with so few. Use {call.option('cov_type', 'CR2')}."
    ),
    "wide_sandwich": (
        "The {cov_type} test of {columns} columns rejects too often in so few rows. Use "
        "{permutation}."
    ),
    "survey_weights": lambda call, whole, **_: (
        f"These weights are read as numbers of trials, but are "
        f"{'as large as survey weights' if whole else 'not whole'}. If they are sampling weights, "
        f"the p-value is wrong: use {call.option('weight_type', 'sampling')}. If they count rows, "
        f"say {call.option('weight_type', 'frequency')}."
    ),
    "event_order": lambda call, outcome, ours, in_r: (
        f"The event of {outcome} is {ours!r}, as Python sorts capitals first. R would model "
        f"{in_r!r}, with the opposite sign. Say which with {call.option('event', in_r)}."
    ),
    "matched_sets": (
        "The levels of {term} look like matched sets. An intercept for each, fixed or random, "
        "biases the odds ratio and its test. Use conditional logistic regression (clogit)."
    ),
    "groups_span_folds": (
        "Rows of one group, or of one stretch of time, lie in several folds. So the model was "
        "trained on relatives of the rows that it predicts, and there is no valid test. "
        "Cross-validate with whole groups, or with unbroken stretches of time."
    ),
    # The checks find these.
    "missed_curve": (
        "Outcome and prediction both follow a curve in {subjects}, which the model misses."
        + _MOVES_Z
    ),
    "missed_interaction": (
        "Outcome and prediction both follow the interaction of {subjects}, which the model misses."
        + _MOVES_Z
    ),
    "leftover": (
        "Rows that are close in {names} are alike in the residuals of both outcome and "
        "prediction, so the functional form of these confounds is misspecified." + _MOVES_Z
    ),
    "prediction_shape": (
        "The prediction depends on the confounds in ways that the formula does not describe. If "
        "the outcome does too, the formula's test credits that to the prediction."
    ),
    "unnamed_folds": (
        "The column {name} looks like the folds of a cross-validation. If the predictions are out "
        "of fold, the formula's p-values are too small. If they are not, say folds=False."
    ),
    # Results that were saved in storage formats 1 and 2 have "leftover", and the next one.
    "faint_shape": (
        "The prediction follows a function of {names} which the model misses, and the outcome may "
        "follow it too." + _MOVES_Z
    ),
    "unequal_variance": (
        "Outcome and prediction are both noisier in the same rows, so the classical standard "
        "error is too small by a factor of {ratio:.2f}."
    ),
    "imprecise_weights": (
        "Rows with larger weights are no more precise, as with survey weights. They are read as "
        "inverse variances, so the classical standard error may be too small."
    ),
    "overdispersion": (
        "The counts vary {dispersion:.1f} times as much as the {family} family allows."
    ),
    "decisive_rows": "Without {count} of the rows, p would exceed 0.1. Check their values.",
    "outlying_rows": (
        "{count} row(s) are outliers in {names}. Without them, the prediction's z would "
        "be {after:.1f}, not {before:.1f}. Check their values."
    ),
    "outlying_term": (
        "{count} row(s) are outliers in {term}, and make its SD {ratio:.1f} times as "
        "large. That distorts the effect per SD and the increment. Check their values."
    ),
    "grouped_by": (
        "Rows with the same {name} are alike in both outcome and prediction, so they are not "
        "independent, and the variance of the test is too small by a factor of about "
        "{inflation:.1f}."
    ),
    "slopes_differ": (
        "The prediction's effect differs between the levels of {name}. If those are a sample, as "
        "people or items are, the variance of the test is too small by a factor of about "
        "{inflation:.1f}. The finding may then hold for these levels, but not for new ones."
    ),
    "serial_dependence": lambda call, name="", **_: (
        f"Rows that are neighbours in {name or 'the table'} are alike in both outcome and "
        "prediction, as in a time series, and the test does not allow for that."
        + ("" if name else " If they are relatives or repeated visits, name their groups instead.")
    ),
    "stacked_imputations": lambda call, name, **_: (
        f"The values of {name} mark copies of the same rows, as stacked imputations do. Each row "
        "is counted several times, so the p-value is far too small. Use "
        f"{call.option('imputations', name)}."
    ),
    "stacked_repeats": (
        "The values of {name} mark copies of the same rows with other predictions, as repeats of a "
        "cross-validation do. Each row is counted several times, so the p-value is far too small."
    ),
    "confounds_not_proportional": (
        "The confounds' effects are not the same all along {outcome}, as the model assumes."
        + _MOVES_Z
    ),
    "prediction_not_proportional": (
        "The prediction's effect is not the same all along {outcome}. The estimate is an average, "
        "and the test can miss an effect that changes sign."
    ),
    "censoring_follows_prediction": (
        "Given the confounds, the prediction tells who is censored sooner, which biases the "
        "Fine-Gray weights. If follow-up differs by site or period, put that in strata(). The "
        "cause-specific model needs no weights." + _MOVES_Z
    ),
    "censored_competitors": lambda call, name, values, censored, **_: (
        f"Rows where {name} is {quoted(values)} count as censored, like those where it is "
        f"{str(censored)!r}. If they had a competing event, every risk at a horizon would be too "
        "high, and its measures wrong. Hazard ratios and their tests are still valid."
    ),
    # Only results that were saved in storage format 2 have the next one.
    "harmless": lambda call, finding: (
        f"{say(finding, call)} That changes neither the conclusion nor the increment by much."
        + "".join(
            f" A closer formula is {formula}" for formula in finding.values["remedy"].values()
        )
    ),
    "same_cause": "The missed curve or interaction accounts for this, so it is not flagged.",
    "too_large": "Not checked, as they have too many columns for so few rows: {subjects}.",
    "check_failed": "Not checked, as the check itself failed on these data ({error}).",
    # Remarks on the data.
    "near_twins": "{name} has levels that differ only in case or spaces: {levels}.",
    "missing_code": (
        "{name} is {code:.0f} in {count:,} rows, far from its other values. If that is a code "
        "for missing, replace it with NaN."
    ),
    "codes_as_line": (
        "{name} takes {count} whole values and is adjusted as a straight line. If they are labels, "
        "write C({spelling})."
    ),
    "several_codes_as_lines": (
        "{names} take whole values, and are adjusted as straight lines. If any are labels, make "
        "them factors, as in C({spelling})."
    ),
    "digits_as_labels": (
        "{name} is text of whole numbers, so it is a factor with {count:,} levels, as in R. If it "
        "is a quantity, write as.numeric({spelling})."
    ),
    "dates_as_labels": (
        "{name} looks like dates, and is a factor with {count:,} levels. For a trend, turn it into "
        "a number of days."
    ),
    "bands": (
        "{term} cuts a number into bands, which leaves its effect within each band to the "
        "prediction. Adjust for the number itself, as in s({spelling})."
    ),
    "unadjusted_variable": (
        "The prediction's terms use {name}, but no confound uses {name}, so the prediction may be "
        "credited with its effect. Add {spelling} as a term."
    ),
    "outcome_in_prediction": (
        "The prediction's terms use the outcome, {name}, so they explain it by construction. Use "
        "{spelling} by itself, or make another variable the outcome and adjust for {name}."
    ),
    "many_dropped": (
        "{share:.0%} of the rows were dropped, most of them for {cause}. The rows that remain "
        "may not be representative; consider multiple imputation and pool()."
    ),
    "idle_term": "{term} adjusts for nothing: it is constant, or a function of other confounds.",
    "several_idle_terms": lambda call, terms: (
        f"{quoted(terms, most=20)} adjust for nothing: each is constant, or a function of other "
        "confounds."
    ),
    "kept_intercept": "Every model keeps an intercept, although the formula removes it.",
    # Remarks on the outcome.
    "two_values": lambda call, outcome: (
        f"{outcome} has two values, and is fitted by least squares. For a logistic model, use "
        f"{'logit()' if call.function == 'ols' else call.option('family', 'binomial')}."
    ),
    "grouped_rows": (
        "Each row is a group of trials, so the partition is of the deviance between the groups, "
        "and is larger than that of the single trials."
    ),
    "likelihood_r2": "R² is Cox and Snell's, from the likelihood ratio; each model has its own θ.",
    "explained_randomness": (
        "ρ² is explained randomness, 1 − exp(−LR / events) (O'Quigley, Xu and Stare, 2005). It "
        "is not a share of variance, and heavy censoring can raise it."
    ),
    "cause_specific": (
        "The hazard is among those who are still free of every event. A prediction can raise it "
        "and still lower the event's risk, if it raises a competing hazard more."
    ),
    "subdistribution": (
        "The effect is on the cumulative incidence, so a prediction of the competing events has "
        "one too. The LR in ρ² is of a weighted partial likelihood, so it cannot be used as a "
        "test."
    ),
    "within_sets": "The partition is of the deviance within the matched sets.",
    "broken_sets": (
        "{count:,} sets lost their cases or controls with the dropped rows, and so add nothing "
        "to the fit."
    ),
    # Remarks on the result.
    "logit_fits_better": (
        "The prediction is a probability and enters as a straight line. As logit({spelling}) its "
        "increment is {better:.4f}, not {given:.4f}."
    ),
    "miscalibrated": (
        "The raw prediction has a calibration slope of {slope:.2f} (95% interval {low:.2f} to "
        "{high:.2f}), where 1 is right. The partition recalibrates it; see calibration()."
    ),
    "no_adjusted_partition": (
        "There are too few rows or events for so many terms to adjust the partition, so its "
        "adjusted column is empty. The unadjusted column is mostly overfitting."
    ),
    "dependent_censoring": lambda call, pvalue, before, after, moved: (
        f"Censoring depends on the confounds ({state_pvalue(pvalue)}), which biases the measures "
        f"at the horizon. Allowing for it takes the observed risk from {before:.3f} to "
        f"{after:.3f}, and moves an AUC by {moved:.3f}. "
        f"Use {call.option('censoring', 'confounds')}."
    ),
    "rarely_followed": (
        "About {share:.0%} of the rows have under a {chance:.0%} chance of being followed to the "
        "horizon, given their confounds. No weighting can stand in for them, so the measures there "
        "may be biased. Choose an earlier horizon."
    ),
    "original_data": (
        "The rows whose imputation is {label!r} were taken to be the original data, and were left "
        "out. If they are an imputation, number the imputations from 1."
    ),
    "risks_without_horizon": lambda call: (
        "The prediction lies between 0 and 1, as a risk does, but is read as a log hazard ratio, "
        "so its slope may mean nothing. If it is the risk by some time, give that time, as in "
        f"{call.option('horizon', 5)}."
    ),
    "negative_shared": "The shared part is negative: the prediction explains more once adjusted.",
    "negative_confounds": (
        "The part that only the confounds explain is below zero. That can happen with smooths, "
        "as penalised models are not quite nested; read it as zero."
    ),
    "wrong_direction": lambda call, target, sign: (
        f"The direction is {'positive' if sign > 0 else 'negative'}: given the confounds, a "
        f"higher prediction goes with a {'higher' if sign > 0 else 'lower'} {target}. An "
        "increment in this direction is no evidence of a good prediction."
        + (
            f" If that is what you expect, say {call.option('expect', 'negative')}."
            if sign < 0
            else ""
        )
    ),
    "folds_follow": (
        "The folds nearly coincide with {names}, as in a sorted file. Each model is then judged on "
        "rows unlike its training rows, which costs power. Unless that is meant, shuffle the "
        "folds, as KFold(5, shuffle=True, random_state=0) does."
    ),
    "folds_disagree": lambda call, spelling: (
        "The test weighs the folds alike, and its sign is not that of the effect in all rows. A "
        "few extreme predictions, or one fold whose predictions have another scale, may dominate "
        f"the effect and the increment. To find out, write rank({spelling}) in the formula."
    ),
    "overlapping_splits": (
        "The splits test some rows more than once. So they were sorted into {sets} sets of "
        "splits that test no row twice, and the numbers are means over those sets. Checks and "
        "plots are of the first set."
    ),
    "backwards_in_folds": (
        "Out-of-fold predictions run backwards where the model learned little: each is then near "
        "the mean of the other rows, which is low where the row's own outcome is high. Read such "
        "an increment as zero."
    ),
    "fixed_predictions": lambda call: (
        "These p-values assume predictions made on independent test data. For out-of-fold "
        f"predictions they are too small: use {call.option('folds', 'fold')}."
    ),
    "out_of_fold": (
        "The fold test is one-sided, and assumes that nothing in a row's model, tuning and "
        "preprocessing included, saw the outcomes of that row's fold."
    ),
    "first_repeat": (
        "Numbers are means over the {repeats} repeats. Checks and plots are of the first repeat."
    ),
    # Remarks on a resampling.
    "curves_remain": (
        "Permutation does not repair a missed curve or interaction; diagnose() looks for those."
    ),
    "far_tail": lambda call: (
        "The variances are unequal. The test holds near 0.05, but p-values far below that are "
        "too small. Shuffle within the groups whose variances differ, as in "
        f"{call.option('blocks', 'site')}."
    ),
    "not_studentized": (
        "The mean fold increment is not studentised: where outcome and prediction are noisier in "
        "the same rows, this p-value is far too small. The default statistic is safe."
    ),
    "untested_term": (
        "{term} is not tested: the blocks or groups keep its effect in every permutation, so the "
        "shuffles cannot show what chance gives."
    ),
    "fold_is_group": (
        "Each fold is one group, such as a site. Rows are compared within it, and are taken to be "
        "independent there."
    ),
    "pooled_folds": "The folds are too small to be scored apart, so their rows are pooled.",
}


def say(finding: Finding, call: Call) -> str:
    """Put a finding into words. `call` says whether its advice is Python or a command line."""
    sentence = _SENTENCES[finding.code]
    if callable(sentence):
        return sentence(call, **finding.values)
    values = {
        name: quoted(value) if isinstance(value, list) else value
        for name, value in finding.values.items()
    }
    return sentence.format(permutation=call.permutation, **values)


def say_all(findings: Iterable[Finding], facts: ModelFacts) -> list[str]:
    """Put findings into words.

    Numeric columns that may be category codes share one sentence, as do terms that adjust for
    nothing.
    """
    findings = list(findings)
    together = {}
    codes = [finding.values for finding in findings if finding.code == "codes_as_line"]
    if len(codes) > 1:
        names = [values["name"] for values in codes]
        together["codes_as_line"] = found(
            "several_codes_as_lines", names=names, spelling=codes[0]["spelling"]
        )
    idle = [finding.values["term"] for finding in findings if finding.code == "idle_term"]
    if len(idle) > 1:
        together["idle_term"] = found("several_idle_terms", terms=idle)
    said = (say(together.get(finding.code, finding), facts.call) for finding in findings)
    return list(dict.fromkeys(said))


def _remedy(finding: Finding) -> Remedy:
    """Return the arguments that would cure a finding. A shape that no term describes is learned."""
    otherwise = {"learned": True} if finding.code in ("leftover", "faint_shape") else {}
    return finding.values.get("remedy") or otherwise


def _advice(finding: Finding, facts: ModelFacts) -> str:
    """Write out the call that applies a finding's remedy."""
    remedy = _remedy(finding)
    return facts.call.advice(facts.formula, remedy) if remedy else NO_REMEDY


def checks_table(verdicts: Mapping[str, Verdict], facts: ModelFacts) -> pd.DataFrame:
    """Make the table that `diagnose` returns, with a row for each check."""
    rows = []
    for verdict in verdicts.values():
        finding = verdict.finding
        advice = ""
        code = ""
        if finding and (verdict.flagged or finding.code == "harmless"):
            cause = finding.values.get("finding", finding)
            remedy = _remedy(cause)
            code = _advice(cause, facts)
            advice = facts.call.brief_advice(remedy) if remedy else NO_REMEDY
        detail = say(finding, facts.call) if finding else ""
        rows.append((verdict.pvalue, verdict.flagged, advice, detail, code))
    return pd.DataFrame(rows, list(verdicts), ["pvalue", "flagged", "advice", "detail", "code"])


def explained_checks(verdicts: Mapping[str, Verdict], facts: ModelFacts) -> pd.DataFrame:
    """Tabulate the checks for a report, and say why a small p-value has no flag."""
    table = checks_table(verdicts, facts)[["pvalue", "flagged", "detail"]]
    harmless = (table["pvalue"] < 0.05) & (table["detail"] == "")
    table.loc[harmless, "detail"] = "Too weak or too small to move the test."
    return table[~np.isnan(table["pvalue"]) | (table["detail"] != "")]


def flags_of(verdicts: Mapping[str, Verdict], facts: ModelFacts, where: str = "") -> list[Flag]:
    """Make a flag of each failed check. Two that find the same give one, under the later name."""
    found = {
        (
            say(verdict.finding, facts.call),
            _advice(verdict.finding, facts),
            verdict.finding.code,
        ): check
        for check, verdict in verdicts.items()
        if verdict.flagged and verdict.finding
    }
    return [Flag(f"{check} ({where})" if where else check, *text) for text, check in found.items()]


def shared_flags(verdicts: Mapping[Any, Mapping[str, Verdict]], facts: ModelFacts) -> list[Flag]:
    """Return the flags of several fits. Those with the same advice are shown once."""
    alike = defaultdict(list)
    for name, of_fit in verdicts.items():
        for flag in flags_of(of_fit, facts):
            alike[flag.check, flag.advice].append((name, flag))
    return [
        replace(hits[0][1], check=f"{check} (in {quoted([name for name, _ in hits], 3)})")
        for (check, _), hits in alike.items()
    ]


def unchecked_notes(verdicts: Mapping[str, Verdict], facts: ModelFacts) -> list[str]:
    """Word the checks that could not be made, or that found something too small to flag."""
    notes = {
        say(verdict.finding, facts.call): check
        for check, verdict in verdicts.items()
        if verdict.finding and verdict.finding.code in ("too_large", "check_failed", "harmless")
    }
    return [f"{check}: {text}" for text, check in notes.items()]


def refuse_hidden_events(facts: ModelFacts, horizon: float | None) -> None:
    """Refuse risks at a horizon where the formula may have censored competing events."""
    if horizon is not None and facts.doubts_about_risks:
        finding = facts.doubts_about_risks[0]
        raise PredconfError(
            f"{say(finding, facts.call)} If those values all mean a censored time, give Surv() a "
            f"plain column of 0 and 1. For competing events, use: {_advice(finding, facts)}"
        )


def warn_of(fit_warnings: Iterable[Finding], call: Call, prefix: str = "") -> None:
    for warning in fit_warnings:
        warn(prefix + say(warning, call))
