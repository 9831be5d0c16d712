"""Run the study, and write its tables and figure into the docs."""

import argparse
import pkgutil
import sys
import time
from importlib import import_module
from inspect import signature
from pathlib import Path

import pandas as pd

from calibration import figure, finished
from calibration.cell import Cell, cpu_seconds, misses
from predconf._core.parallel import progress

DOCS = Path(__file__).parent.parent / "docs" / "calibration"


def all_cells(abide: Path | None) -> list[Cell]:
    """From every module here that has `cells()`, or `cells(abide)` if it uses that table."""
    cells = []
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if make := getattr(import_module(f"calibration.{module.name}"), "cells", None):
            cells += make(abide) if signature(make).parameters else make()
    return cells


def print_times(cells: list[Cell]) -> None:
    """A table at a time, since even the sample takes minutes."""
    total = 0.0
    for table in dict.fromkeys(cell.table for cell in cells):
        own = [cell for cell in cells if cell.table == table]
        total += (minutes := sum(map(cpu_seconds, progress(own, table))) / 60)
        print(f"{table}: {len(own)} cells, {minutes:.1f} CPU-minutes", flush=True)
    print(f"About {total:.0f} CPU-minutes for {len(cells)} cells.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m calibration", description=__doc__)
    parser.add_argument("tables", nargs="*", help="only these tables")
    parser.add_argument("--abide", type=Path, help="the ABIDE table, for the 'abide' cells")
    parser.add_argument("--cells", default="", help="only the cells whose name holds this text")
    parser.add_argument("--runs", type=int, help="a trial with so many runs; writes no table")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--resume", action="store_true", help="keep the cells that have finished")
    parser.add_argument("--time", action="store_true", help="only estimate the CPU time")
    options = parser.parse_args()
    cells = all_cells(options.abide)
    known = list(dict.fromkeys(cell.table for cell in cells))
    if unknown := set(options.tables) - set(known):
        parser.error(f"no table {', '.join(unknown)}; there are {', '.join(known)}")

    tables = options.tables or known
    wanted = [x for table in tables for x in cells if x.table == table and options.cells in x.name]
    if not wanted:
        parser.error(f"no cell's name holds {options.cells!r}")
    if options.time:
        print_times(wanted)
        return 0
    if not options.resume:
        finished.forget(wanted, options.runs)

    missed, start = [], time.monotonic()
    for table in dict.fromkeys(cell.table for cell in wanted):
        chosen, rates = [cell for cell in wanted if cell.table == table], {}
        for cell in chosen:
            place, minutes = wanted.index(cell) + 1, (time.monotonic() - start) / 60
            status = f"Cell {place} of {len(wanted)}, after {minutes:.0f} min: {table}, {cell.name}"
            print(status, file=sys.stderr, flush=True)
            rates[cell.name] = finished.rates_of(cell, options.runs, options.jobs)
        missed += [miss for cell in chosen for miss in misses(cell, rates[cell.name])]
        frame = pd.DataFrame(list(rates.values()), pd.Index(list(rates), name="setting"))
        runs = frame.pop("runs").astype(int)
        frame = (100 * frame).round(1).assign(runs=runs)
        print(f"\n{table}\n{frame.to_string(na_rep='')}", flush=True)
        if not options.runs:
            if options.cells:  # the other rows stay as they are
                stored = pd.read_csv(DOCS / f"{table}.csv", index_col=0)
                order = [cell.name for cell in cells if cell.table == table]
                frame = (
                    pd.concat([stored.drop(frame.index, errors="ignore"), frame])
                    .reindex(order)
                    .dropna(how="all")
                )
            frame.to_csv(DOCS / f"{table}.csv")
    if not options.runs and (not options.tables or "null" in options.tables):
        figure.draw(DOCS)
    print("", *(missed or ["Every target is met."]), sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
