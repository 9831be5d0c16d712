"""Run predconf and its peers on the same work, check that they agree, and print the ratios.

Times are the best of the repeats, on one BLAS thread. Memory is the peak beyond the data.
A ratio is the row's value over predconf's. The exit status is 1 if any answers disagree.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.case import Case, Peer
from benchmarks.cases import all_cases
from benchmarks.worker import OURS

_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_ROW = "  {:<24}{:>9}{:>9}{:>9}{:>9}{:>9}{:>9}  {}"
_DISAGREES = "DISAGREES"


@dataclass(frozen=True)
class Measurement:
    wall: float
    cpu: float
    memory: float
    answers: dict[str, Any]


def measure(name: str, peer: str, size: int, repeats: int) -> Measurement:
    with TemporaryDirectory() as folder:
        output = Path(folder, "runs.json")
        command = [sys.executable, "-m", "benchmarks.worker", name, peer, size, repeats, output]
        subprocess.run(list(map(str, command)), env=os.environ | _ONE_THREAD, check=True)
        runs = json.loads(output.read_text())
    wall, cpu = (min(run[key] for run in runs) for key in ("wall", "cpu"))
    # Only the first run is sure to find no memory left over from another.
    return Measurement(wall, cpu, max(runs[0]["memory"], 1e6), runs[0]["answers"])


def agreement(peer: Peer, ours: Measurement, theirs: Measurement) -> str:
    wrong = [
        f"{name} is {np.ravel(value)[:4]}, not {np.ravel(ours.answers[name])[:4]}"
        for name, value in theirs.answers.items()
        if not np.allclose(ours.answers[name], value, peer.rtol, peer.atol)
    ]
    return f"{_DISAGREES}: {'; '.join(wrong)}" if wrong else "agrees"


def target(label: str, value: float, low: float | None = None, high: float | None = None) -> str:
    if low is not None:
        return f"{label} ≥ {low:g} {'met' if value >= low else 'MISSED'}"
    if high is not None:
        return f"{label} ≤ {high:g} {'met' if value <= high else 'MISSED'}"
    return ""


def row(label: str, this: Measurement, ours: Measurement, *remarks: str) -> str:
    values = (f"{this.wall:.3f}", f"{this.cpu:.3f}", f"{this.memory / 1e6:.0f}")
    pairs = ((this.wall, ours.wall), (this.cpu, ours.cpu), (this.memory, ours.memory))
    ratios = ("" if this is ours else f"{a / b:.1f}×" for a, b in pairs)
    return _ROW.format(label, *values, *ratios, "; ".join(filter(None, remarks))).rstrip()


def rows(name: str, case: Case, repeats: int, alone: bool) -> Iterator[str]:
    ours = measure(name, OURS, case.size, repeats)
    limits = ("GB", ours.memory / 1e9, case.gigabytes), ("CPU s", ours.cpu, case.seconds)
    yield row(OURS, ours, ours, *(target(label, x, high=most) for label, x, most in limits))
    if case.growth or case.memory_growth:
        large = measure(name, OURS, 10 * case.size, repeats)
        time = target("time", large.wall / ours.wall, high=case.growth)
        memory = target("memory", large.memory / ours.memory, high=case.memory_growth)
        yield row("ten times the size", large, ours, time, memory)
    for peer in () if alone else case.peers:
        theirs = measure(name, peer.name, case.size, repeats)
        time = target("time", theirs.wall / ours.wall, peer.speedup)
        memory = target("memory", theirs.memory / ours.memory, peer.memory)
        yield row(peer.name, theirs, ours, agreement(peer, ours, theirs), time, memory)


def main() -> int:
    cases = all_cases()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("case", nargs="*", help=f"a case or its group: {', '.join(cases)}")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--repeats", type=int, default=3, help="runs of short work (default 3)")
    options = parser.parse_args()
    spellings = {name: {name, *name.split(".")} for name in cases}
    if unknown := set(options.case).difference(*spellings.values()):
        parser.error(f"no case {', '.join(sorted(unknown))}; choose from {', '.join(cases)}")
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    print(f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}")
    print(_ROW.format("", "wall s", "CPU s", "peak MB", "wall", "CPU", "memory", "").rstrip())
    failed = False
    for name, case in cases.items():
        if not options.case or spellings[name] & set(options.case):
            print(f"{name}: {case.work}", flush=True)
            for line in rows(name, case, options.repeats, options.alone):
                print(line, flush=True)
                failed |= _DISAGREES in line
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
