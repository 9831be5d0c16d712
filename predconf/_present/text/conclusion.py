"""This module puts a conclusion and its corrections into words.

An `Answer` holds the conclusion's numbers, and each of its "steps" records one correction. A
"learned shape" is a function of the confounds that the formula omits, estimated nonparametrically.
"""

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
_NONLINEAR = "nonlinear effects of the confounds"
#: These corrections add terms to the formula, and share one sentence.
_TERMS = ("added_curve", "added_interaction", "added_smooths")
_ALL_PAIRS = "many pairs of confounds"
#: Each other correction as a sentence, and as the words that follow "after allowing for".
_CORRECTIONS = {
    "pooled_imputations": (
        "The column {name} marks stacked imputations, so they were pooled by Rubin's rules.",
        "multiple imputation",
    ),
    "guessed_folds": (
        "The column {name} was taken for cross-validation folds, so the more cautious of the "
        "usual test and the one-sided fold test was used.",
        "cross-validation",
    ),
    "averaged_repeats": (
        "The column {name} marks repeats of a cross-validation, so their results were averaged.",
        "repeated cross-validation",
    ),
    "sampling_weights": (
        "The weights look like a survey's, so design-based standard errors were used.",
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
        "Learners were fitted to the confounds of the training rows, and their predictions were "
        "adjusted for.",
        _NONLINEAR,
    ),
    "learned_shape": (
        "The prediction follows the confounds in ways that the formula misses, so that pattern was "
        "estimated (by variance components) and adjusted for.",
        _NONLINEAR,
    ),
    "ran_backwards": (
        "The prediction's adjusted effect runs backwards, so the increment is taken to be 0.",
        "",
    ),
    "robust_errors": ("Robust (HC3) standard errors were used, as {cause}.", "{fault}"),
    "small_sample_errors": (
        "Small-sample (CR2) standard errors were used, as few units decide the test.",
        "the small number of units",
    ),
    "permutation_test": ("A permutation test with a fixed seed was used, as {cause}.", "{fault}"),
}
#: These are the `_CAUSES` as nouns, to follow "after allowing for".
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
_MOST_NAMES = 3


def _column(argument: object) -> str:
    """Name the column, the index or the row order that an argument of a remedy stands for."""
    if argument is True or argument == Code("range(len(data))"):
        return "the order of the rows"
    if isinstance(argument, Code):
        return "the index" if "index" in argument.text else "the given groups"
    return str(argument)


def _change(step: Finding) -> str:
    """Say what a guess about dependence did to the fit, naming the columns that it took."""
    remedy = step.values.get("remedy") or {}
    parts = []
    if groups := remedy.get("groups"):
        columns = groups if isinstance(groups, list) else [groups]
        parts.append(f"clustering by {phrases.listing([_column(column) for column in columns])}")
    if time := remedy.get("time"):
        parts.append(f"serial dependence along {_column(time)}")
    return (
        f"the standard errors allow for {', and for '.join(parts)}"
        if parts
        else "it was adjusted for as a factor"
    )


def words_of_step(step: Finding) -> list[str]:
    """Return one correction as a sentence, and as the words that follow "after allowing for"."""
    cause = step.values.get("cause") or ""
    values = {
        "name": step.values.get("name"),
        "cause": _CAUSES.get(cause),
        "fault": _FAULTS.get(cause),
        "change": _change(step),
    }
    return [text.format(**values) for text in _CORRECTIONS[step.code]]


def _added_terms(answer: Answer, most_names: int | None = None) -> list[str]:
    """Name the curves and the interactions that were added to the formula."""
    curved: list[str] = []
    interactions = []
    for step in answer.steps:
        if step.code == "added_interaction":
            name = step.values["name"]
            pairs = "pairwise interactions of the confounds"
            interactions.append(pairs if name == _ALL_PAIRS else f"the interaction of {name}")
        elif step.code in _TERMS:
            curved += step.values.get("names") or [step.values["name"]]
    curved = list(dict.fromkeys(curved))
    curves = "curves" if len(curved) > 1 else "a curve"
    if most_names and len(curved) > most_names:
        curved = [f"{len(curved)} confounds"]
    named = [f"{curves} in {phrases.listing(curved)}"] if curved else []
    return [*named, *dict.fromkeys(interactions)]


def corrections(answer: Answer, most_names: int | None = _MOST_NAMES) -> tuple[str, ...]:
    """Put the corrections into sentences. The terms that were added share one."""
    terms = _added_terms(answer, most_names)
    # A comma keeps the last term apart from a list of curves.
    listed = ", and ".join(terms) if terms and " and " in terms[0] else phrases.listing(terms)
    added = f"The formula was extended by {listed}."
    texts = (added if step.code in _TERMS else words_of_step(step)[0] for step in answer.steps)
    return tuple(dict.fromkeys(texts))


def allowed_for(answer: Answer) -> list[str]:
    """Name what the corrections allowed for. Several nonlinear effects are named as one."""
    others = [words_of_step(step)[1] for step in answer.steps if step.code not in _TERMS]
    terms = _added_terms(answer, _MOST_NAMES)
    if len(terms) > 1 or _NONLINEAR in others:
        terms = [_NONLINEAR]
    return [words for words in dict.fromkeys([*terms, *others]) if words]


def cannot_tell(answer: Answer) -> bool:
    """Say whether the result stopped being significant once a shape was learned.

    It is False if the rows that trained the prediction were used. They might decide the matter.
    """
    codes = {step.code for step in answer.steps}
    return (
        answer.status == "explained" and "learned_shape" in codes and "added_training" not in codes
    )


def sentence(answer: Answer, facts: ModelFacts) -> str:
    """State the conclusion for a paper. Where nothing is found, it gives the upper limit."""
    subject = phrases.prediction_name(facts)
    several = len(facts.prediction) > 1
    verb = "explain" if several else "explains"
    what = f"the {facts.variation} in {facts.outcome}"
    beyond = phrases.beyond(facts) if facts.confounds else f"({phrases.beyond(facts)})"
    allowed = allowed_for(answer)
    after = f", after allowing for {phrases.listing(allowed)}" if allowed else ""
    after = after.replace(_NONLINEAR, "their nonlinear effects")
    size = phrases.percent(answer.increment)
    high = phrases.percent(answer.high)
    test = phrases.state_test(answer.test)
    if answer.status == "no test":
        text = f"{subject} {verb} {size} of {what} {beyond}{after}. There is {test}."
        guessed = [step.values["name"] for step in answer.steps if step.code == "guessed_folds"]
        if guessed and not answer.formula_test.reason:
            text += f" If the predictions are not out of fold, leave out the column {guessed[0]}."
        return text
    if answer.status in ("significant", "survives"):
        limits = f"95% CI {phrases.percent(answer.low)} to {high}"
        direction = phrases.state_direction(answer.direction, facts)
        direction = "" if answer.direction > 0 < facts.expected_sign else direction
        if not answer.direction and answer.test.alternative != "two-sided":
            direction = "no clear direction; "  # the fold test and the effect differ in sign
        return f"{subject} {verb} {size} ({limits}) of {what} {beyond}{after} ({direction}{test})."
    if answer.test.pvalue == 1 and answer.test.statistic == 0:
        test = "p = 1"
    text = (
        f"There is no evidence that {subject} {verb} any of {what} {beyond}{after} ({test}). "
        f"The increment is {size}, and at most {high} (upper 95% confidence limit)."
    )
    if cannot_tell(answer) and facts.folds is None:
        text += (
            " These rows cannot tell a real increment from those effects; the rows that trained "
            f"the model may ({facts.call.training})."
        )
    return text


def conclusion_of(answer: Answer, facts: ModelFacts) -> Conclusion:
    """Make the public `Conclusion` from the numbers of an answer, by adding its words."""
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


def changed_size(answer: Answer) -> bool:
    """Say whether the corrections changed the increment, and not only its test and interval."""
    return abs(answer.increment - answer.formula_increment) > 1e-10


def as_typed(answer: Answer) -> str:
    """Give the formula's own increment, if the corrections changed it."""
    size = phrases.percent(answer.formula_increment)
    return f"Uncorrected, the increment would be {size}." if changed_size(answer) else ""


def methods(answer: Answer) -> str:
    """Describe every correction, for a paper's methods."""
    return " ".join(corrections(answer, None))
