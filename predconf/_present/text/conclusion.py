"""This module puts a conclusion and its corrections into words."""

from __future__ import annotations

from predconf._core.conclusion import Answer, Conclusion
from predconf._core.facts import ModelFacts
from predconf._core.findings import Code, Finding
from predconf._present.text import phrases

_CAUSES = {
    "unequal_variance": "the variances are unequal",
    "overdispersion": "the counts are overdispersed",
    "decisive_rows": "a few rows decide the result",
    "outlying_rows": "a few rows are outliers",
    "confounds_not_proportional": "the confounds' effects are not proportional",
    "prediction_not_proportional": "the prediction's effect is not proportional",
    "separation": "the outcome is separated",
    "few_events": "there are few events for each parameter",
    "wide_sandwich": "robust errors are unreliable for so many columns",
}
#: Each correction as a sentence, and as the words that follow "after allowing for".
_CORRECTIONS = {
    "pooled_imputations": (
        "The column {name} marks stacked imputations, so they were pooled by Rubin's rules.",
        "multiple imputation",
    ),
    "guessed_folds": (
        "The column {name} was taken for the folds of a cross-validation, so the one-sided fold "
        "test was made too.",
        "cross-validation",
    ),
    "averaged_repeats": (
        "The column {name} marks repeats of a cross-validation, so their results were averaged.",
        "repeated cross-validation",
    ),
    "sampling_weights": (
        "The weights look like a survey's, so the errors are robust, design-based ones.",
        "sampling weights",
    ),
    "guessed_groups": (
        "Rows with the same {name} are alike, so {change}.",
        "dependence within {name}",
    ),
    "guessed_time": (
        "Neighbouring rows are alike, as in a time series, so {change}.",
        "serial dependence",
    ),
    "added_training": (
        "Learners were trained on the confounds of the training rows, and their predictions were "
        "added to the confounds.",
        "what the confounds predict from the training rows",
    ),
    "added_curve": (
        "A curve in {name} was added, as both outcome and prediction follow it.",
        "a curve in {name}",
    ),
    "added_interaction": (
        "The interaction of {name} was added, as both outcome and prediction follow it.",
        "the interaction of {name}",
    ),
    "added_smooths": ("The outcome follows a curve in {names}, so s() was used.", ""),
    "learned_shape": (
        "The prediction follows the confounds in ways that the formula misses. What rows with "
        "like confounds share of it was removed, by variance components.",
        "nonlinear effects of the confounds",
    ),
    "ran_backwards": (
        "The prediction's effect runs backwards, as it does where nothing is left to find, so the "
        "increment is 0.",
        "",
    ),
    "robust_errors": ("Robust (HC3) errors were used, as {cause}.", "{fault}"),
    "small_sample_errors": (
        "The errors got the small-sample correction CR2, as few units decide the test.",
        "the small number of units",
    ),
    "permutation_test": ("A permutation test with a fixed seed was used, as {cause}.", "{fault}"),
}
_FAULTS = {
    "unequal_variance": "unequal variances",
    "overdispersion": "overdispersion",
    "decisive_rows": "influential rows",
    "outlying_rows": "outliers",
    "confounds_not_proportional": "non-proportional effects",
    "prediction_not_proportional": "non-proportional effects",
    "separation": "separation",
    "few_events": "the small number of events",
    "wide_sandwich": "the number of columns",
}
_SHAPES = ("added_curve", "added_interaction", "learned_shape")
_MOST_NAMES = 4


def _column(argument: object) -> str:
    if argument is True or argument == Code("range(len(data))"):
        return "the order of the rows"
    if isinstance(argument, Code):
        return "the index" if "index" in argument.text else "the given groups"
    return str(argument)


def _change(step: Finding) -> str:
    """Say what a guess about dependence did to the fit, naming the columns that it took."""
    remedy, parts = step.values.get("remedy") or {}, []
    if groups := remedy.get("groups"):
        columns = groups if isinstance(groups, list) else [groups]
        parts.append(f"clustering by {phrases.listing([_column(x) for x in columns])}")
    if time := remedy.get("time"):
        parts.append(f"serial dependence along {_column(time)}")
    return f"the errors allow for {', and for '.join(parts)}" if parts else "it became a factor"


def _words(step: Finding) -> list[str]:
    cause, names = step.values.get("cause"), step.values.get("names", [])
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} other confounds"]
    values = {
        "name": step.values.get("name"),
        "names": phrases.listing(list(names)),
        "cause": _CAUSES.get(cause or ""),
        "fault": _FAULTS.get(cause or ""),
        "change": _change(step),
    }
    return [text.format(**values) for text in _CORRECTIONS[step.code]]


def corrections(answer: Answer) -> tuple[str, ...]:
    """Return a sentence for each correction."""
    return tuple(dict.fromkeys(_words(step)[0] for step in answer.steps))


def allowed_for(answer: Answer) -> list[str]:
    """Name what the corrections allowed for. A learned shape stands for all other shapes."""
    learned = any(step.code == "learned_shape" for step in answer.steps)
    steps = [step for step in answer.steps if not (learned and step.code in _SHAPES[:2])]
    return [words for words in dict.fromkeys(_words(step)[1] for step in steps) if words]


def cannot_tell(answer: Answer) -> bool:
    """Say whether a finding was lost to a learned shape, which training rows might decide."""
    codes = {step.code for step in answer.steps}
    return (
        answer.status == "explained" and "learned_shape" in codes and "added_training" not in codes
    )


def sentence(answer: Answer, facts: ModelFacts) -> str:
    """State the conclusion for a paper. Where nothing is found, it gives the upper limit."""
    subject, several = phrases.prediction_name(facts), len(facts.prediction) > 1
    verb = "explain" if several else "explains"
    what = f"the {facts.variation} in {facts.outcome}"
    beyond = phrases.beyond(facts) if facts.confounds else f"({phrases.beyond(facts)})"
    allowed = allowed_for(answer)
    after = f", after allowing for {phrases.listing(allowed)}" if allowed else ""
    size, high = phrases.percent(answer.increment), phrases.percent(answer.high)
    test = phrases.state_test(answer.test)
    if answer.status == "no test":
        return f"{subject} {verb} {size} of {what} {beyond}{after}. There is {test}."
    if answer.status in ("significant", "survives"):
        limits = f"95% CI {phrases.percent(answer.low)} to {high}"
        direction = phrases.state_direction(answer.direction, facts)
        direction = "" if answer.direction > 0 < facts.expected_sign else direction
        return f"{subject} {verb} {size} ({limits}) of {what} {beyond}{after} ({direction}{test})."
    if answer.test.pvalue == 1 and answer.test.statistic == 0:
        test = "p = 1"
    text = (
        f"There is no evidence that {subject} {verb} any of {what} {beyond}{after} ({test}). "
        f"The increment is {size}, and at most {high} (the upper 95% limit)."
    )
    if cannot_tell(answer):
        text += (
            " These rows cannot tell a real increment from a shape of the confounds; the rows that "
            f"trained the model may ({facts.call.training})."
        )
    return text


def conclusion_of(answer: Answer, facts: ModelFacts) -> Conclusion:
    return Conclusion(
        answer.increment,
        answer.low,
        answer.high,
        answer.test.pvalue,
        answer.status,
        answer.test,
        corrections(answer),
        sentence(answer, facts),
    )


def as_typed(answer: Answer) -> str:
    """Give the formula's own increment, beside the corrections that changed it."""
    return (
        f"As typed, the formula gives an increment of {phrases.percent(answer.formula_increment)}."
    )


def methods(answer: Answer) -> str:
    """Describe the interval and every correction, for a paper's methods."""
    interval = (
        "The interval of the increment was found for the root of the drop in deviance, and "
        "excludes 0 exactly where p is at most 0.05."
    )
    return " ".join([*corrections(answer), interval])
