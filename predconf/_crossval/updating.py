"""This module puts another right side of the formula on a cross-validation's folds."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from predconf._base import PredconfError
from predconf._crossval.splits import Splits
from predconf._formula.syntax.updating import updated_formula
from predconf._model.placeholder import with_pred
from predconf._results.updating import advising, with_formula

CALL_AGAIN = "Call cross_validate() again with the change."


def updated_splits(splits: Splits, change: str) -> Splits:
    """Return the same folds of the same rows, under the changed formula."""
    old = splits.confound_model
    formula = with_pred(updated_formula(old.design.formula, change))
    stored = f"A cross-validation that was saved keeps only its formula's columns. {CALL_AGAIN}"
    with advising(stored):
        new = with_formula(old, splits.call, formula)
    if new.design.formula.outcome != old.design.formula.outcome:
        raise PredconfError(f"The estimator was trained on the old outcome. {CALL_AGAIN}")
    if not np.array_equal(new.design.used, old.design.used):
        raise PredconfError(
            f"The new formula has missing values in other rows, so the folds differ. {CALL_AGAIN}"
        )
    return replace(splits, confound_model=new)
