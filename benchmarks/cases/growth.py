"""How the cost of a fit grows with its rows, columns and sites."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.case import Case, Peer
from benchmarks.cases.fitting import SPLINE, evaluate
from benchmarks.data import cohort


def _wide(columns: int) -> pd.DataFrame:
    values = np.random.default_rng(1).normal(size=(100_000, columns))
    return cohort(len(values)).join(pd.DataFrame(values).add_prefix("x"))


def _all_columns(family: str, data: pd.DataFrame) -> dict[str, Any]:
    return evaluate(family, " + ".join(name for name in data if name.startswith("x")), data)


def _many_sites(rows: int) -> pd.DataFrame:
    return cohort(rows, sites=rows // 500)


def _demeaned(data: pd.DataFrame) -> dict[str, Any]:
    """Least squares within sites, by hand."""
    import patsy

    columns = patsy.dmatrix("0 + y + pred + bs(age, df=5)", data, return_type="dataframe")
    y, pred, *basis = (columns - columns.groupby(data["site"]).transform("mean")).to_numpy().T
    confounds, full = (np.linalg.lstsq(np.transpose(x), y)[1][0] for x in (basis, [*basis, pred]))
    return {"statistic": (confounds - full) / full * (len(y) - data["site"].nunique() - 6)}


def _cases(family: str) -> list[Case]:
    spline, smooth = partial(evaluate, family, SPLINE), partial(evaluate, family, "s(age) + site")
    by_hand = [Peer("pandas, within sites", _demeaned)] if family == "gaussian" else []
    case = partial(Case, data=cohort, run=spline, warmup=2_000)
    return [
        case(f"rows-{family}", "from 300,000 rows", size=300_000, growth=12),
        case(
            f"smooth-rows-{family}",
            "s(age), from 100,000 rows",
            run=smooth,
            size=100_000,
            growth=12,
        ),
        case(
            f"columns-{family}",
            "from 10 confounds, on 100,000 rows",
            data=_wide,
            run=partial(_all_columns, family),
            size=10,
            warmup=1,
            growth=12,
        ),
        case(f"biobank-{family}", "10,000,000 rows", size=10_000_000, gigabytes=4),
        case(
            f"smooth-biobank-{family}",
            "s(age), 10,000,000 rows",
            run=smooth,
            size=10_000_000,
            gigabytes=4,
        ),
        # Their dummy matrix would take 16 GB.
        case(
            f"sites-{family}",
            "2,000 sites in 1,000,000 rows",
            data=_many_sites,
            size=1_000_000,
            peers=by_hand,
            gigabytes=1,
        ),
    ]


CASES = [*_cases("gaussian"), *_cases("binomial")]
