"""This module recognises tables that stack imputations or repeats of the same people."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special

from predconf._base import Array, PredconfError
from predconf._design.design import Design

#: What mice, SPSS, SAS and Stata call the number of the imputation.
IMPUTATION_NAMES = (".imp", "imputation_", "_imputation_", "_mi_m", "_mj")
_FEWEST_ROWS = 10
_BEYOND_CHANCE = 1e-6
# Agreement with a p-value below this shows that two samples hold the same people. Small samples
# cannot give such strong evidence, and get the benefit of the doubt.
_UNLIKELY = 2e-3
_UNLIKELY_IF_SMALL = 0.05
_SMALL_SAMPLE = 30
_FEWEST_REPEATED = 5


def named_imputations(design: Design) -> str | None:
    """Name a column that seems to number imputations, if it varies in the rows used."""
    table = design.table
    for name in (
        column
        for column in table.names
        if column.lower() in IMPUTATION_NAMES and table.names.count(column) == 1
    ):
        numbers = table.column(name)[design.used]
        # In Stata's style mlong, the complete rows are numbered 0 and belong to every imputation.
        if (numbers[~numbers.isin([0, "0"])] if name == "_mi_m" else numbers).nunique() > 1:
            return name
    return None


def are_copies(design: Design, codes: Array, names: Sequence[str]) -> bool:
    """Say whether two sets of rows agree in these columns far more often than by chance.

    It uses the lower tail of Pearson's chi-square for homogeneity, so the order of the rows does
    not matter. `codes` give the set of each row used, such as its supposed imputation or repeat.
    """
    sizes = np.bincount(codes)
    alike = np.flatnonzero(sizes == sizes.max())
    # The original data, with their missing values, may make one level smaller.
    if len(alike) < max(len(sizes) - 1, 2) or sizes.max() < _FEWEST_ROWS:
        return False
    rows = np.isin(codes, alike[-2:])
    values = pd.DataFrame({name: design.variables[name][rows].to_numpy() for name in names})
    kinds = pd.factorize(pd.util.hash_pandas_object(values, index=False))[0]
    differences = np.bincount(kinds, np.where(codes[rows] == alike[-1], 1, -1))
    statistic = np.sum(differences**2 / np.bincount(kinds))
    return len(differences) > _FEWEST_ROWS and bool(
        special.chdtr(len(differences) - 1, statistic) < _BEYOND_CHANCE
    )


def _hold_the_same_values(first: pd.Series, second: pd.Series) -> bool:
    """Say whether two samples of a column agree far more than those of different people would."""
    codes = pd.factorize(np.concatenate([first.to_numpy(object), second.to_numpy(object)]))[0]
    ours, theirs = codes[: len(first)], codes[len(first) :]
    totals = np.bincount(codes)
    small = len(ours) < _SMALL_SAMPLE
    if len(ours) == len(theirs):
        # In a sorted column, a row agrees with its neighbour in the other sample by chance too.
        chance = max(np.mean(ours == np.roll(theirs, 1)), np.sum((totals / len(codes)) ** 2))
        agreeing = np.count_nonzero(ours == theirs)
        if special.bdtrc(agreeing - 1, len(ours), min(chance, 1)) < _UNLIKELY:
            return True
    # In any order, each value is split between the samples more evenly than chance would split it.
    repeated = totals > 1
    if repeated.sum() < min(_FEWEST_REPEATED if small else _FEWEST_ROWS, len(ours) / 2):
        return False
    share = len(ours) / len(codes)
    excess = np.bincount(ours, minlength=len(totals)) - share * totals
    statistic = np.sum((excess**2 / totals)[repeated]) / (share * (1 - share))
    pvalue = special.chdtr(repeated.sum(), statistic)
    return bool(pvalue < (_UNLIKELY_IF_SMALL if small else _UNLIKELY))


def are_same_people(first: Design, second: Design) -> bool:
    """Say whether two designs hold mostly the same people, as two imputations of one table do.

    Whole rows can show it, and so can an outcome with many values, as that is mostly observed.
    Without such an outcome, any column can.
    """
    names = [name for name in first.variables if name in second.variables]
    outcome = [name for name in first.variables_of((first.formula.outcome,)) if name in names]
    telling = [name for name in outcome if first.variables[name].nunique() > first.nobs / 2]
    ours, theirs = (
        pd.DataFrame({name: design.variables[name].to_numpy() for name in names})
        for design in (first, second)
    )
    if any(_hold_the_same_values(ours[name], theirs[name]) for name in telling or names):
        return True
    hashed = partial(pd.util.hash_pandas_object, index=False)
    return _hold_the_same_values(hashed(ours), hashed(theirs))


def require_same_people(designs: Sequence[Design]) -> None:
    """Refuse to pool samples of different people, which Rubin's rules would take for one sample."""
    alike = [are_same_people(*pair) for pair in pairwise(designs)]
    # One pair of small samples may show little, so there the majority decides.
    small = min(design.nobs for design in designs) < _SMALL_SAMPLE
    if not (np.mean(alike) > 0.5 if small else all(alike)):
        raise PredconfError(
            "The imputations seem to hold different people, as their observed values do not "
            "agree. Each must be a completed copy of the same rows, best in the same order. For "
            "the folds of a cross-validation use folds=, and for centres use meta()."
        )


def have_same_rows(first: Design, second: Design) -> bool:
    """Say whether two imputations have as many rows, and have not traded some for others."""
    if first.nobs != second.nobs:
        return False
    for name, ours in first.variables.items():
        theirs = second.variables[name]
        if ours.nunique() > first.nobs / 2:
            # A traded row moves those after it, so that they are found, but in other places.
            in_place = np.mean(ours.to_numpy(object) == theirs.to_numpy(object))
            if ours.is_unique and in_place < theirs.isin(ours).mean() < 1:
                return False
    return True
