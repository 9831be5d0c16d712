"""This check looks for a column of folds that the user did not name."""

from __future__ import annotations

import re

from predconf._analyses.checks.candidates import Candidate, words_of
from predconf._core.findings import Verdict, found
from predconf._model.nested_fits import NestedFits

# "cv" by itself may mean cardiovascular, and a fold change is a measurement.
_FOLD_WORDS = re.compile(r"(?<![a-z])(k|cv)?folds?(?![a-z]|.?change)|^cv(.?(split|id|iter))?$")
_MOST_UNEVEN_FOLDS = 20


def unnamed_folds(fits: NestedFits) -> Verdict:
    """Flag a column that looks like the folds of a cross-validation.

    Predictions do not show that they are out of fold, so this goes by the column's name.
    """
    design = fits.design
    table = fits.design.table
    if fits.predictions.out_of_fold or fits.options.declared_fixed:
        return Verdict()
    levels = (
        [] if table.index is None else [name for name in table.index.names if isinstance(name, str)]
    )
    for name in dict.fromkeys([*table.names, *levels]):
        if not _FOLD_WORDS.search(words_of(name)) or table.names.count(name) > 1:
            continue
        folds = Candidate(name, name, table.column(name), design).groups
        if (
            folds
            and folds.size > 1
            and (folds.size <= _MOST_UNEVEN_FOLDS or folds.counts.max() <= 2 * folds.counts.min())
        ):
            return Verdict(
                flagged=True, finding=found("unnamed_folds", name=name, remedy={"folds": name})
            )
    return Verdict()
