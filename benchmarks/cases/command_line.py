"""The command line, against a script that reads the file with pandas and prints the summary."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import pandas as pd

import predconf as pc
from benchmarks.case import Case, Peer
from benchmarks.data import cohort
from predconf._cli import main

FORMULA = "y ~ pred + age + site"
WIDE_ROWS = 1_000


def _wide(columns: int) -> pd.DataFrame:
    data = cohort(WIDE_ROWS)
    others = np.random.default_rng(0).normal(size=(WIDE_ROWS, columns - data.shape[1])).round(4)
    return data.join(pd.DataFrame(others).add_prefix("x"))


def _saved(make: Callable[[int], pd.DataFrame], size: int) -> Any:
    file = NamedTemporaryFile(suffix=".csv")  # noqa: SIM115 (deleted when the worker drops it)
    make(size).to_csv(file.name, index=False)
    return file


def _printed_numbers(summary: str) -> dict[str, Any]:
    return {"numbers": [float(x) for x in re.findall(r"-?\d+\.\d+", summary)]}


def _command(file: Any) -> dict[str, Any]:
    with redirect_stdout(io.StringIO()) as output:
        main(["fit", file.name, FORMULA])
    return _printed_numbers(output.getvalue())


def _script(file: Any) -> dict[str, Any]:
    return _printed_numbers(str(pc.ols(FORMULA, pd.read_csv(file.name)).fit().summary()))


_PEERS = [Peer("pandas script", _script, speedup=1 / 1.5)]
CASES = [
    Case(name, work, partial(_saved, make), _command, size, 500, _PEERS)
    for name, work, make, size in (
        ("long_csv", "a summary from a CSV of 500,000 rows", cohort, 500_000),
        ("wide_csv", "a summary from a CSV of 1,000 rows and 5,000 columns", _wide, 5_000),
    )
]
