"""One measurement, in a process of its own: ``worker CASE PEER SIZE REPEATS OUTPUT``."""

from __future__ import annotations

import ctypes
import gc
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.case import Run
from benchmarks.cases import all_cases

OURS = "predconf"
LONG = 10.0  # seconds; work that takes longer is not repeated


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _measure(run: Run, data: Any) -> dict[str, Any]:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused without being counted
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    memory, wall, cpu = _resident("VmRSS"), time.perf_counter(), time.process_time()
    answers = run(data)
    return {
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "memory": _resident("VmHWM") - memory,
        "answers": {name: np.asarray(value, float).tolist() for name, value in answers.items()},
    }


def main(name: str, peer: str, size: str, repeats: str, output: str) -> None:
    case = all_cases()[name]
    run = case.run if peer == OURS else next(x.run for x in case.peers if x.name == peer)
    if isinstance(run, str):
        files = [Path(output).with_suffix(suffix) for suffix in (".warmup.csv", ".csv")]
        for file, rows in zip(files, (case.warmup, int(size)), strict=True):
            case.data(rows).to_csv(file, index=False)
        script = Path(__file__).with_suffix(".R")
        code = Path(output).with_suffix(".R")
        code.write_text(run)
        subprocess.run(["Rscript", script, code, *files, repeats, str(LONG), output], check=True)
        return
    run(case.data(case.warmup))
    data = case.data(int(size))
    runs = [_measure(run, data)]
    while len(runs) < int(repeats) and runs[-1]["wall"] < LONG:
        runs.append(_measure(run, data))
    Path(output).write_text(json.dumps(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
