"""One prediction under other sets of confounds, all on the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from predconf._base import PredconfError, warn
from predconf._design import variants
from predconf._design.design import Design
from predconf._design.formula import parse, spell
from predconf._design.table import Table
from predconf._diagnostics.diagnosis import diagnose
from predconf._inference.partition import PARTS
from predconf._model.evaluation import Evaluation
from predconf._model.problem import Problem
from predconf._outcomes.response import resolve_family
from predconf._present import wording
from predconf._present.document import Figure, ReportTable, Section, Summary
from predconf._present.presentable import Presentable
from predconf._results.summary import flags_of

_MAIN, _NONE = "as specified", "unadjusted"


def sensitivity(
    formula: str,
    data: Any,
    confound_sets: Mapping[str, str | Sequence[str]] | None = None,
    *,
    prediction: str | Sequence[str] = "pred",
    family: Any = "gaussian",
    cov_type: str = "nonrobust",
    groups: Any = None,
    link: str | None = None,
    event: Any = None,
    weights: Any = None,
    offset: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
) -> SensitivityResults:
    """Fit the formula, and again with other confounds, on the rows that every fit can use.

    The other fits are: no confounds, each named set, each confound left out, every spline or power
    made linear, and every numeric confound made smooth.

    :param confound_sets: names and terms, such as ``{"size": "s(brain_volume) + sex"}``. Each
        replaces the formula's confounds. A list of terms works too.
    """
    table, resolved = Table(data), resolve_family(family, link)
    options: dict[str, Any] = {"prediction": prediction, "missing": missing, "context": context}
    options |= {"weights": weights, "offset": offset}
    main = Design(formula, table, **options)
    if not main.confound_terms and not confound_sets:
        raise PredconfError("Give confounds to vary: in the formula, or as confound_sets.")
    named = _named_formulas(main, confound_sets)
    designs = [main, *(Design(text, table, **options) for text in named.values())]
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
    evaluations = {}
    for name, text in formulas.items():
        design = Design(text, table, keep=keep, **options)
        design.dropped = {x: count for other in designs for x, count in other.dropped.items()}
        evaluations[name] = Evaluation(Problem(design, resolved, event), cov_type, groups)
    for doubt in dict.fromkeys(x for fit in evaluations.values() for x in fit.doubts):
        affected = [name for name, fit in evaluations.items() if doubt in fit.doubts]
        warn(f"In {wording.listing(affected)}: {doubt}")
    return SensitivityResults(evaluations)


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


class SensitivityResults(Presentable):
    """Made by `sensitivity`."""

    def __init__(self, evaluations: dict[str, Evaluation]) -> None:
        self._evaluations, self._main = evaluations, evaluations[_MAIN]
        rows = [
            [
                *x.parts,
                x.partial_corr,
                x.test_with(x.cov_type).pvalue,
                x.problem.design.nobs,
                x.problem.design.text,
            ]
            for x in evaluations.values()
        ]
        columns = ["delta", *PARTS[1:], "partial_corr", "pvalue", "nobs", "formula"]
        self._frame = pd.DataFrame(rows, list(evaluations), columns)

    def to_frame(self) -> pd.DataFrame:
        """For each set of confounds: the partition, the test and the formula."""
        return self._frame.copy()

    def summary(self) -> Summary:
        problem, adjusted = self._main.problem, self._frame.drop(_NONE)
        adjusted = adjusted[~adjusted[["delta", "confounds"]].round(10).duplicated()]
        deltas = adjusted["delta"]
        finding = (
            f"Over {len(adjusted)} distinct adjusted models, the increment runs from "
            f"{wording.percent(deltas.min())} ({deltas.idxmin()}) to "
            f"{wording.percent(deltas.max())} ({deltas.idxmax()}), "
            f"and p is at most 0.05 in {(adjusted['pvalue'] <= 0.05).sum()}."
        )
        flags = {name: flags_of(diagnose(x)) for name, x in self._evaluations.items()}
        shown = self._frame[["delta", "shared", "partial_corr", "pvalue"]].assign(
            flags=[", ".join(flag.check for flag in found) for found in flags.values()]
        )
        note = "These p-values are not corrected: they show robustness. Do not pick from them."
        return Summary(
            f"Sensitivity: {problem.design.text}",
            finding,
            [
                ReportTable("Confounds", shown, {"partial_corr": "+.3f"}),
                wording.rows_sentence(problem),
            ],
            flags[_MAIN],
            [note, *wording.design_notes(problem), wording.INDEPENDENT_DATA],
        )

    def plot(self, *, ax: Any = None) -> Any:
        """The partition under each set of confounds."""
        from predconf._present.plots import partition_bars

        frame = self._frame.rename(columns={"delta": "prediction"})[list(PARTS)]
        return partition_bars(frame, f"Share of {wording.variation(self._main.problem)}", ax)

    def _section(self) -> Section:
        main = self._main
        methods = (
            f"{wording.model_methods(main.problem)} The analysis, with its "
            f"{main.test_with(main.cov_type).method}, was repeated on the same rows with "
            f"{len(self._frame) - 1} other sets of confounds."
        )
        figure = Figure("The partition under each set of confounds.", lambda ax: self.plot(ax=ax))
        return Section(
            self.summary(), methods, [figure], [ReportTable("Confounds", self._frame[["formula"]])]
        )
