"""This module fits one prediction beside other sets of confounds, all on the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from predconf._analyses.concluded_fit import ConcludedFit
from predconf._base import PredconfError
from predconf._core.parallel import progress
from predconf._design import variants
from predconf._design.design import Design
from predconf._formula.syntax.formula import parse
from predconf._formula.syntax.nodes import spell
from predconf._inference.partition import PARTS
from predconf._model.analysis import Analysis
from predconf._model.request import Request

MAIN = "as specified"
UNADJUSTED = "unadjusted"


def fit_alternatives(request: Request, confound_sets: Any) -> dict[str, Analysis]:
    """Return the analysis under each set of confounds."""
    untrained = replace(request, training=None)
    main = untrained.confound_model().design
    if not main.confound_terms and not confound_sets:
        raise PredconfError("Give confounds to vary: in the formula, or as confound_sets.")
    named = _named_formulas(main, confound_sets)
    designs = [
        main,
        *(replace(untrained, formula=text).confound_model().design for text in named.values()),
    ]
    keep = np.all([design.used for design in designs], axis=0)

    formulas = {UNADJUSTED: variants.with_confounds(main, []), **named, MAIN: request.formula}
    if len(names := variants.confound_names(main)) > 1:
        formulas |= {
            f"without {confound}": variants.with_confounds(main, variants.without(main, confound))
            for confound in names
        }
    linear = variants.straightened(main)
    smooth = variants.smoothed(main)
    if linear != smooth:
        formulas["linear"] = variants.with_confounds(main, linear)
        formulas["smooth"] = variants.with_confounds(main, smooth)
    if len(formulas) < len(named) + 2 or any(
        formulas[name] != text for name, text in named.items()
    ):
        raise PredconfError(
            f"A confound set has the name of a built-in row, such as {MAIN!r}. Rename it."
        )
    dropped = {cause: count for design in designs for cause, count in design.dropped.items()}
    analyses = {}
    for name, text in progress(formulas.items(), "Formulas"):
        rows = None if keep.all() else keep
        confound_model = replace(untrained, formula=text).confound_model(rows)
        if request.training is not None and confound_model.design.confound_terms:
            confound_model = replace(request, formula=text).confound_model(rows)
        confound_model = confound_model.with_prediction_of(
            confound_model.design.described(text, dropped)
        )
        analyses[name] = request.analysis(confound_model)
    return analyses


def conclude_each(analyses: dict[str, Analysis], n_jobs: int | None) -> dict[str, ConcludedFit]:
    """Draw the conclusion of each analysis. Those that have the same terms share one."""
    terms = {name: tuple(fitted.first.design.confound_terms) for name, fitted in analyses.items()}
    distinct = {terms[name]: analysis for name, analysis in reversed(analyses.items())}
    fits = {
        key: ConcludedFit.of(analysis, n_jobs)
        for key, analysis in progress(distinct.items(), "Conclusions")
    }
    return {name: fits[key] for name, key in terms.items()}


def sensitivity_table(analyses: dict[str, Analysis], fits: dict[str, ConcludedFit]) -> pd.DataFrame:
    """Return a row for each set of confounds, with its conclusion."""
    rows = [
        {
            **dict(zip(["delta", *PARTS[1:]], fit.answer.partition, strict=True)),
            "partial_corr": fit.answer.partial_corr,
            "pvalue": fit.answer.test.pvalue,
            "nobs": fit.corrected.first.design.nobs,
            "formula": analyses[name].first.design.text,
        }
        | fit.answer.as_row()
        for name, fit in fits.items()
    ]
    return pd.DataFrame(rows, list(fits))


def _named_formulas(main: Design, sets: Any) -> dict[str, str]:
    """Turn the user's sets of confounds into whole formulas, by their names."""
    if not isinstance(sets, Mapping | None):
        raise PredconfError('confound_sets must be a dict, such as {"age only": "s(age)"}.')
    formulas = {}
    for name, terms in (sets or {}).items():
        listed = [terms] if isinstance(terms, str) else terms
        if not isinstance(listed, Sequence) or not all(isinstance(term, str) for term in listed):
            raise PredconfError(f'The confound set {name!r} must be terms, such as "age + sex".')
        spelled = [spell(term) if term in main.table else term for term in listed if term.strip()]
        formulas[str(name)] = text = variants.with_confounds(main, spelled)
        parse(text)
    return formulas
