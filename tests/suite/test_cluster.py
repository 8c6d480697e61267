"""Suites on a dask cluster of two processes, on loopback."""

import os
import signal
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
from suite.suite_cases import RACY, X, wait_for, write_build, write_case, write_script

from ptolab.suite import find_cases, run_cases

distributed = pytest.importorskip("distributed")

from ptolab.suite import cluster as dispatch  # noqa: E402


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        silence_logs=50,
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as cluster:
        yield cluster


def test_a_cluster_gives_the_same_results(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the workers stay where they were, so these relative paths mean nothing to them
    write_case(Path("s/racy"), RACY)
    write_case(Path("s/shared"), RACY, fault="race", lines=[22], repaired="../wrong/kernel.pto")
    write_case(Path("s/wrong"), expected={"y": X})
    write_script(Path("s/crash"), "os._exit(3)")
    (write_build(Path("s/build")) / "case.json").write_text("{}")
    np.savez("s/build/inputs.npz", x=X, y=X)
    np.savez("s/build/expected.npz", y=3 * X[0])
    cases = find_cases(["s"])
    here, there = (
        [case.outcome._replace(seconds=0, cpu_seconds=0, findings=list(case.outcome.findings)) for case in run.cases]
        for run in (run_cases(cases), run_cases(cases, scheduler=cluster.scheduler_address))
    )
    assert [outcome.stage for outcome in there] == [None, "run", "check", None, "compare"]
    assert there == here


def test_the_case_of_a_killed_worker_runs_again(cluster, tmp_path):
    note = tmp_path / "worker"
    first_time = f"""note = pathlib.Path({str(note)!r})
if not note.exists():
    note.write_text(str(os.getppid()))
    while os.getppid() == int(note.read_text()):
        time.sleep(0.02)"""
    write_script(tmp_path / "s/a_held", first_time)
    for index in range(8):
        write_case(tmp_path / f"s/b{index}")
    with distributed.Client(cluster, set_as_default=False) as client:
        workers = set(client.run(os.getpid).values())
    killed = []

    def kill():
        wait_for(lambda: note.exists() and note.read_text())
        (pid,) = workers & {int(note.read_text())}
        os.kill(pid, signal.SIGKILL)
        killed.append(pid)

    killer = threading.Thread(target=kill, daemon=True)
    killer.start()
    results = run_cases(find_cases([tmp_path / "s"]), scheduler=cluster.scheduler_address)
    killer.join()
    assert killed
    assert [case.outcome.status for case in results.cases] == ["OK"] * 9


def test_a_cluster_with_no_workers_fails_the_cases(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "_WORKERLESS_SECONDS", 0)
    write_case(tmp_path / "a")
    with local_cluster(0) as empty:
        (result,) = run_cases(find_cases([tmp_path]), scheduler=empty.scheduler_address).cases
    assert (result.outcome.status, "no workers" in result.outcome.message) == ("FAIL", True)


def test_a_scheduler_that_does_not_answer_is_bad_input(ptolab, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "_CONNECT_SECONDS", 0.2)
    write_case(tmp_path / "a")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        status, _, err = ptolab("test", "a", "--scheduler", f"tcp://127.0.0.1:{unanswered.getsockname()[1]}")
    assert status == 2
    assert "cannot connect to the scheduler" in err
