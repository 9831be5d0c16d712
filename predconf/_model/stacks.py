"""Tables that hold the same people several times over: as imputations, or as repeats."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from predconf._base import Array
from predconf._design.design import Design

#: What mice, SPSS, SAS and Stata call the number of the imputation.
IMPUTATION_NAMES = (".imp", "imputation_", "_imputation_", "_mi_m", "_mj")
_FEWEST_ROWS = 10
_BEYOND_CHANCE = 1e-6


def named_imputations(design: Design) -> str | None:
    """A column with one of those names that differs among the rows used."""
    table = design.table
    for name in (
        x for x in table.names if x.lower() in IMPUTATION_NAMES and table.names.count(x) == 1
    ):
        numbers = table.column(name)[design.used]
        # In Stata's style mlong, the complete rows are numbered 0 and belong to every imputation.
        if (numbers[~numbers.isin([0, "0"])] if name == "_mi_m" else numbers).nunique() > 1:
            return name
    return None


def are_copies(design: Design, codes: Array, names: Sequence[str]) -> bool:
    """Whether two levels hold the same values of these columns far more often than by chance.

    `codes` give the level of each row used. The order of the rows does not matter.
    """
    sizes = np.bincount(codes)
    alike = np.flatnonzero(sizes == sizes.max())
    # The original data, with their gaps, may make one level smaller.
    if len(alike) < max(len(sizes) - 1, 2) or sizes.max() < _FEWEST_ROWS:
        return False
    rows = np.isin(codes, alike[-2:])
    values = pd.DataFrame({name: design.variables[name][rows].to_numpy() for name in names})
    kinds = pd.factorize(pd.util.hash_pandas_object(values, index=False))[0]
    gaps = np.bincount(kinds, np.where(codes[rows] == alike[-1], 1, -1))
    statistic = np.sum(gaps**2 / np.bincount(kinds))
    return len(gaps) > _FEWEST_ROWS and bool(
        special.chdtr(len(gaps) - 1, statistic) < _BEYOND_CHANCE
    )
