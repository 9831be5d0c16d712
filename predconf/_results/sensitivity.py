"""One prediction under other sets of confounds, all on the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.checks.diagnosis import Verdicts, diagnose
from predconf._base import PredconfError, warn
from predconf._core.calls import Call
from predconf._core.facts import ModelFacts
from predconf._design import variants
from predconf._design.design import Design
from predconf._formula.syntax.formula import parse
from predconf._formula.syntax.nodes import spell
from predconf._inference.partition import PARTS
from predconf._model.analysis import Analysis
from predconf._model.options import FitOptions
from predconf._model.specification import Specification
from predconf._present.document import Figure, Section, Summary
from predconf._present.plots.bars import partition_bars
from predconf._present.tables import ReportTable
from predconf._present.text import phrases
from predconf._present.text.sentences import flags_of, say
from predconf._results.presentable import Presentable
from predconf._storage import Deferred

_MOST_CHECKED = 8  # with more rows, those that only leave a confound out are not checked
_MAIN, _NONE = "as specified", "unadjusted"


def sensitivity(
    formula: str,
    data: Any,
    confound_sets: Mapping[str, str | Sequence[str]] | None = None,
    *,
    prediction: str | Sequence[str] = "pred",
    family: Any = "gaussian",
    cov_type: str | None = None,
    groups: Any = None,
    link: str | None = None,
    event: Any = None,
    weights: Any = None,
    offset: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    weight_type: str | None = None,
    strata: Any = None,
    folds: Any = None,
    repeats: Any = None,
    expect: str = "positive",
) -> SensitivityResults:
    """Fit the formula, and again with other confounds, on the rows that every fit can use.

    The other fits are: no confounds, each named set, each confound left out, every spline or power
    made linear, and every numeric confound made smooth. The arguments of the model and of its fit
    are as in `glm` and `Model.fit`.

    :param confound_sets: names and terms, such as ``{"size": "s(brain_volume) + sex"}``. Each
        replaces the formula's confounds. A list of terms works too.
    """
    fit = {
        "cov_type": cov_type,
        "groups": groups,
        "strata": strata,
        "folds": folds,
        "repeats": repeats,
        "expect": expect,
    }
    specification = Specification.of(
        Call("sensitivity").given(**fit),
        formula,
        data,
        family,
        link,
        event,
        prediction=prediction,
        missing=missing,
        weights=weights,
        weight_type=weight_type,
        offset=offset,
        context=context,
    )
    main = specification.setup().design
    if not main.confound_terms and not confound_sets:
        raise PredconfError("Give confounds to vary: in the formula, or as confound_sets.")
    named = _named_formulas(main, confound_sets)
    designs = [
        main,
        *(replace(specification, formula=text).setup().design for text in named.values()),
    ]
    keep = np.all([design.used for design in designs], axis=0)

    formulas = {_NONE: variants.with_confounds(main, []), **named, _MAIN: formula}
    if len(names := variants.confound_names(main)) > 1:
        formulas |= {
            f"without {x}": variants.with_confounds(main, variants.without(main, x)) for x in names
        }
    if (linear := variants.straightened(main)) != (smooth := variants.smoothed(main)):
        formulas["linear"] = variants.with_confounds(main, linear)
        formulas["smooth"] = variants.with_confounds(main, smooth)
    if len(formulas) < len(named) + 2 or any(formulas[x] != text for x, text in named.items()):
        raise PredconfError(
            f"A confound set has the name of a built-in row, such as {_MAIN!r}. Rename it."
        )
    dropped = {cause: count for design in designs for cause, count in design.dropped.items()}
    analyses = {}
    for name, text in formulas.items():
        setup = replace(specification, formula=text).setup(None if keep.all() else keep)
        setup.design.dropped = dropped
        analyses[name] = Analysis.of(setup, FitOptions.read(setup, **fit), specification.call)
    return _results(analyses, [*named, _MAIN, _NONE, "linear", "smooth"])


def _results(analyses: dict[str, Analysis], principal: list[str]) -> SensitivityResults:
    doubts = {name: [say(x, fit.call) for x in fit.doubts] for name, fit in analyses.items()}
    for doubt in dict.fromkeys(x for texts in doubts.values() for x in texts):
        warn(f"In {phrases.listing([name for name in doubts if doubt in doubts[name]])}: {doubt}")
    rows = [
        [
            *fit.mean(lambda x: np.append(x.parts, x.partial_corr)),
            fit.test().pvalue,
            fit.first.design.nobs,
            fit.first.design.text,
        ]
        for fit in analyses.values()
    ]
    columns = ["delta", *PARTS[1:], "partial_corr", "pvalue", "nobs", "formula"]
    checked = [x for x in analyses if x in principal or len(analyses) <= _MOST_CHECKED]
    verdicts = Deferred(lambda: _checks({name: analyses[name] for name in checked}))
    frame, main = pd.DataFrame(rows, list(analyses), columns), analyses[_MAIN]
    return SensitivityResults(frame, main.test().method, main.facts, verdicts)


def _checks(analyses: dict[str, Analysis]) -> dict[str, Verdicts]:
    """Rows with the same terms, as "linear" and the formula itself often are, share them."""
    terms = {name: frozenset(x.first.design.confound_terms) for name, x in analyses.items()}
    distinct = {terms[name]: x for name, x in reversed(analyses.items())}
    verdicts = {key: diagnose(x.first) for key, x in distinct.items()}
    return {name: verdicts[key] for name, key in terms.items()}


def _named_formulas(main: Design, sets: Any) -> dict[str, str]:
    if not isinstance(sets, Mapping | None):
        raise PredconfError('confound_sets must be a dict, such as {"age only": "s(age)"}.')
    formulas = {}
    for name, terms in (sets or {}).items():
        listed = [terms] if isinstance(terms, str) else terms
        if not isinstance(listed, Sequence) or not all(isinstance(x, str) for x in listed):
            raise PredconfError(f'The confound set {name!r} must be terms, such as "age + sex".')
        spelled = [spell(x) if x in main.table else x for x in listed if x.strip()]
        formulas[str(name)] = text = variants.with_confounds(main, spelled)
        parse(text)
    return formulas


@dataclass(frozen=True, repr=False, eq=False)
class SensitivityResults(Presentable, kind="sensitivity"):
    """Made by `sensitivity`."""

    _frame: pd.DataFrame
    _method: str
    _facts: ModelFacts
    _verdicts: Deferred[dict[str, Verdicts]]

    def to_frame(self) -> pd.DataFrame:
        """For each set of confounds: the partition, the test and the formula."""
        return self._frame.copy()

    def summary(self) -> Summary:
        facts, adjusted = self._facts, self._frame.drop(_NONE)
        adjusted = adjusted[~adjusted[["delta", "confounds"]].round(10).duplicated()]
        deltas = adjusted["delta"]
        finding = (
            f"Over {len(adjusted)} distinct adjusted models, the increment runs from "
            f"{phrases.percent(deltas.min())} ({deltas.idxmin()}) to "
            f"{phrases.percent(deltas.max())} ({deltas.idxmax()}), "
            f"and p is at most 0.05 in {(adjusted['pvalue'] <= 0.05).sum()}."
        )
        flags = {name: flags_of(x, facts) for name, x in self._verdicts.value.items()}
        shown = self._frame[["delta", "shared", "partial_corr", "pvalue"]].assign(
            flags=[
                ", ".join(x.check for x in flags[name]) if name in flags else "not checked"
                for name in self._frame.index
            ]
        )
        note = "These p-values are not corrected: they show robustness. Do not pick from them."
        return Summary(
            f"Sensitivity: {facts.formula}",
            finding,
            [
                ReportTable("Confounds", shown, {"partial_corr": "+.3f"}),
                phrases.rows_sentence(facts),
            ],
            flags[_MAIN],
            [note, *phrases.closing_notes(facts)],
        )

    def plot(self, *, ax: Any = None) -> Any:
        """The partition under each set of confounds."""
        frame = self._frame.rename(columns={"delta": "prediction"})[list(PARTS)]
        return partition_bars(frame, f"Share of {self._facts.variation}", ax)

    def _section(self) -> Section:
        methods = (
            f"{phrases.model_methods(self._facts)} The analysis, with its "
            f"{self._method}, was repeated on the same rows with "
            f"{len(self._frame) - 1} other sets of confounds."
        )
        figure = Figure("The partition under each set of confounds.", lambda ax: self.plot(ax=ax))
        return Section(
            self.summary(), methods, [figure], [ReportTable("Confounds", self._frame[["formula"]])]
        )
