"""The rates of the cells that have finished, kept so that a stopped study can go on."""

import hashlib
import json
from pathlib import Path

import pandas as pd

from calibration.cell import Cell, run_cell

FOLDER = Path(__file__).parent / ".finished"


def _file(cell: Cell, runs: int | None) -> Path:
    key = f"{cell.table}/{cell.name}/{runs or cell.runs}"
    return FOLDER / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.json"


def forget(cells: list[Cell], runs: int | None) -> None:
    for cell in cells:
        _file(cell, runs).unlink(missing_ok=True)


def rates_of(cell: Cell, runs: int | None, n_jobs: int) -> pd.Series:
    """As they were kept, or else from running the cell."""
    file = _file(cell, runs)
    if not file.exists():
        rates, partial = run_cell(cell, runs, n_jobs), file.with_suffix(".partial")
        FOLDER.mkdir(exist_ok=True)
        partial.write_text(json.dumps(rates.to_dict()))
        partial.replace(file)
    return pd.Series(json.loads(file.read_text()))
