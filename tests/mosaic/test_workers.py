"""`mosaic simulate` as its own process, where the sites run in forked workers."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from mosaic.config import resolve_settings
from mosaic.simulation import simulate
from mosaic.workers import workers_for
from tests.deployment.studies import until, working_in
from tests.deployment.test_rehearsal import needs_proc
from tests.support import cohort, predictions, write_sites

pytestmark = needs_proc


@pytest.fixture
def data(tmp_path):
    return write_sites(cohort(sites=3), tmp_path / "data")


def started(data, *before, verb="simulate"):
    command = [*before, sys.executable, "-m", "mosaic", verb, data, "--outcome=y", "--out=run"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=data.parent, text=True, start_new_session=True, **pipes)


def test_workers_give_the_models_that_threads_do(data, tmp_path):
    with started(data) as process:
        simulate(data, tmp_path / "threads", resolve_settings(overrides=["outcome=y"]))
        assert process.wait(60) == 0
    for site in data.iterdir():
        models = (tmp_path / run / "sites" / site.name / "model" for run in ("run", "threads"))
        assert_allclose(*(predictions(model, site) for model in models), atol=1e-9)
    assert not working_in(tmp_path)


def test_a_sites_problem_reaches_the_user(data):
    (labs := data / "site01" / "labs.csv").write_text(labs.read_text().replace("id,", "who,", 1))
    with started(data) as process:
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 1
    assert str(labs) in errors and "Traceback" not in errors


@pytest.mark.parametrize("ending", ["Ctrl-C", "terminated", "workers killed", "command killed"])
def test_no_worker_outlives_the_command(data, tmp_path, ending):
    with started(data) as process:
        until(lambda: any(tmp_path.glob("run/.running-*/journal/0002.request")))
        if ending == "Ctrl-C":
            os.killpg(process.pid, signal.SIGINT)
        elif ending == "terminated":
            process.terminate()
        elif ending == "command killed":
            process.kill()
        else:
            for worker in working_in(tmp_path).keys() - {process.pid}:
                os.kill(worker, signal.SIGKILL)
        _, errors = process.communicate(timeout=60)
    until(lambda: not working_in(tmp_path))
    assert "Traceback" not in errors
    assert ("has died" in errors) == (ending == "workers killed")
    assert not (tmp_path / "run" / "metrics.json").exists()
    assert (tmp_path / "run").exists() == (ending == "command killed")


@pytest.mark.parametrize("verb", ["simulate", "rehearse"])
def test_a_study_under_nohup_outlasts_its_terminal(data, tmp_path, verb):
    with started(data, "nohup", verb=verb) as process:
        until(lambda: any(tmp_path.glob("run/.running-*/journal/0001.request")))
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 0
    assert (tmp_path / "run" / "metrics.json").exists()


def ignoring(name):
    """Words that start a command with a signal ignored, as its parent may leave it."""
    ignore = f"import os, signal, sys; signal.signal(signal.{name}, signal.SIG_IGN)"
    return sys.executable, "-c", f"{ignore}; os.execv(sys.argv[1], sys.argv[1:])"


def test_a_scripts_background_study_outlasts_ctrl_c(data, tmp_path):
    with started(data, *ignoring("SIGINT")) as process:
        until(lambda: any(tmp_path.glob("run/.running-*/journal/0001.request")))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0


def test_a_study_ends_well_where_children_are_not_waited_for(data):
    with started(data, *ignoring("SIGCHLD")) as process:
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors


def test_threads_serve_where_the_system_refuses_a_process(data, monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr("mosaic.workers.is_fresh", lambda: True)
    monkeypatch.setattr(os, "fork", refuse)
    with workers_for([str(data)]) as workers:
        assert workers is None


def test_output_to_a_full_disk_fails_without_a_traceback():
    command, environment = [sys.executable, "-m", "mosaic", "--help"], {"PYTHONUNBUFFERED": ""}
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            command, env=os.environ | environment, stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert done.returncode and b"No space left" in done.stderr and b"Traceback" not in done.stderr


BUSY_WORKERS = """
import time
from mosaic import workers

workers._answer = lambda pipe: (pipe.send_bytes(b"busy"), time.sleep(30))
started = workers.Workers(3)
print(*(pipe.recv_bytes() for pipe in started.pipes), flush=True)
time.sleep(30)
"""


def test_workers_in_a_long_round_end_with_a_killed_command(tmp_path):
    command = [sys.executable, "-c", BUSY_WORKERS]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().count(b"busy") == 3
        process.kill()
    until(lambda: not working_in(tmp_path), seconds=5)


def test_there_are_no_more_workers_than_allotted_cores(data, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    monkeypatch.setattr("mosaic.workers.is_fresh", lambda: True)
    monkeypatch.setattr("mosaic.workers.Workers", lambda count: io.BytesIO(bytes(count)))
    with workers_for(["--outcome=y", str(data), "x" * 5000]) as workers:
        assert len(workers.read()) == 1


THREADS_IN_A_WORKER = """
from mosaic import workers

def report(pipe):
    import threadpoolctl, torch
    counts = {torch.get_num_threads(), *(p["num_threads"] for p in threadpoolctl.threadpool_info())}
    pipe.send_bytes(bytes(counts))

workers._answer = report
print(*workers.Workers(1).pipes[0].recv_bytes())
"""


def test_a_worker_computes_on_one_thread():
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    command = [sys.executable, "-c", THREADS_IN_A_WORKER]
    assert subprocess.check_output(command, env=environment, timeout=60).split() == [b"1"]
