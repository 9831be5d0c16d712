import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import Lasso

import predconf as pc
from predconf._core import parallel as _parallel

FORMULA = "y ~ pred + age"


@pytest.fixture(scope="module")
def work():
    data = pc.simulate.situation("plain", 60, effect=0.5, rng=0)
    return np.random.default_rng(0).normal(size=(60, 12)) + data[["pred"]].to_numpy(), data


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_each_dask_worker_gets_the_data_once(client):
    def identify(shared, _):
        time.sleep(0.02)
        shared.append(None)
        return os.getpid(), len(shared)

    with joblib.parallel_config(backend="dask"):
        seen = list(_parallel.run(identify, [], range(40), None, ""))
    # One copy on a worker is seen to grow; a copy for each task would always have length 1.
    for pid in {pid for pid, _ in seen}:
        lengths = sorted(length for other, length in seen if other == pid)
        assert pid != os.getpid()
        assert lengths == list(range(lengths[0], lengths[0] + len(lengths)))


def test_a_searchlight_on_dask_equals_the_serial_one(client, work):
    X, data = work

    def searchlight():
        positions = np.argwhere(np.ones((4, 3)))
        options = {"radius": 1, "estimator": Lasso(0.1), "cv": 2, "n_resamples": 9, "rng": 0}
        return pc.regions.searchlight(X, positions, FORMULA, data, **options).to_frame()

    with joblib.parallel_config(backend="dask"):
        remote = searchlight()
    assert remote.equals(searchlight())


def test_permutations_survive_a_stopped_worker(client, work, tmp_path):
    X, data = work
    holder, stopped = tmp_path / "holder", tmp_path / "stopped"
    home = os.getpid()

    class Waiting(Lasso):
        """On a worker, it waits in mid-task until a worker has been stopped."""

        def fit(self, X, y):
            if os.getpid() != home and not stopped.exists():
                (tmp_path / str(os.getpid())).write_text(str(os.getpid()))
                (tmp_path / str(os.getpid())).replace(holder)
                while not stopped.exists():
                    time.sleep(0.02)
            return super().fit(X, y)

    def stop_one():
        wait_for(holder.exists)
        os.kill(int(holder.read_text()), signal.SIGKILL)
        stopped.touch()

    results = pc.cross_validate(Waiting(0.1), X, FORMULA, data, cv=2)
    serial = results.permutation_test(40, rng=0)
    stopper = threading.Thread(target=stop_one)
    stopper.start()
    with joblib.parallel_config(backend="dask"):
        remote = results.permutation_test(40, rng=0)
    stopper.join()
    assert stopped.exists()
    assert np.array_equal(serial.null_distribution, remote.null_distribution)


INTERRUPTED = """
import os, pathlib, signal, sys, time
import predconf as pc
from sklearn.linear_model import Lasso

signal.signal(signal.SIGINT, signal.default_int_handler)
home, folder = os.getpid(), pathlib.Path(sys.argv[1])

class Endless(Lasso):
    def fit(self, X, y):
        if os.getpid() != home:
            (folder / str(os.getpid())).touch()
            time.sleep(3600)
        return super().fit(X, y)

data = pc.simulate.situation("plain", rng=0)
results = pc.cross_validate(Endless(0.1), data[["pred"]], "y ~ pred + age", data)
try:
    results.permutation_test(999, n_jobs=2)
except KeyboardInterrupt:
    print("stopped", flush=True)
    sys.stdin.read()
"""


def test_ctrl_c_stops_the_work_and_its_workers(tmp_path):
    command = [sys.executable, "-c", INTERRUPTED, str(tmp_path)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as session:
        wait_for(lambda: len(list(tmp_path.iterdir())) == 2)
        session.send_signal(signal.SIGINT)
        assert session.stdout.readline() == "stopped\n"
        # The session goes on, as an interactive one would.
        wait_for(lambda: not any(psutil.pid_exists(int(Path(x).name)) for x in tmp_path.iterdir()))
        assert session.poll() is None


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_a_terminal(terminal, capsys, monkeypatch):
    monkeypatch.setattr(_parallel, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert list(_parallel.run(pow, 2, range(3), None, "Powers")) == [1, 2, 4]
    assert ("Powers" in capsys.readouterr().err) == terminal


def test_a_bar_appears_during_a_long_first_step(capsys, monkeypatch):
    monkeypatch.setattr(_parallel, "_QUIET_SECONDS", 0.15)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for _ in _parallel.progress(range(1), "Waiting"):
        wait_for(lambda: "Waiting" in capsys.readouterr().err)


@pytest.mark.parametrize(
    ("label", "ask"),
    [
        ("Terms", lambda x: x.anova()),
        ("Checks", lambda x: x.diagnose()),
        ("Benchmarks", lambda x: x.robustness()),
        ("Groups", lambda x: x.by(np.arange(60) % 2)),
        ("Errors", lambda x: x.bse),
    ],
)
def test_follow_ups_show_their_progress(work, label, ask, capsys, monkeypatch):
    results = pc.ols(FORMULA, work[1]).fit()
    monkeypatch.setattr(_parallel, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    ask(results)
    assert label in capsys.readouterr().err
