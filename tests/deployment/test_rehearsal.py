"""`mosaic rehearse` on its default runtime, the direct one, as a user runs it."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from mosaic.config import resolve_settings
from mosaic.deployment.processes import MOSAIC
from mosaic.simulation import simulate
from tests.deployment.studies import assert_same_predictions, until, working_in
from tests.support import REAL_DATA, cohort, needs_real_data, write_sites

needs_proc = pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="/proc is absent")


@pytest.fixture
def data(tmp_path):
    return write_sites(cohort(sites=2), tmp_path / """St Mary's "data" é""")


@contextmanager
def rehearsal(data, folder, outcome="y"):
    command = [*MOSAIC, "rehearse", data, "--out", "run", "--outcome", outcome]
    with subprocess.Popen(
        command, cwd=folder, start_new_session=True, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def layout(run):
    return {path.relative_to(run) for path in run.rglob("*") if "arrays" not in path.name}


def assert_rehearsed_as_simulated(data, folder, outcome):
    with rehearsal(data, folder, outcome) as process:
        _, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    assert not working_in(folder)
    run, simulated = folder / "run", folder / "simulated"
    simulate(data, simulated, resolve_settings(overrides=[f"outcome={outcome}"]))
    assert_same_predictions(run, simulated, data)
    assert layout(run) == layout(simulated)


def test_a_synthetic_cohort_gives_the_simulations_run(data, tmp_path):
    assert_rehearsed_as_simulated(data, tmp_path, "y")


@needs_real_data
def test_heart_disease_gives_the_simulations_run(tmp_path):
    assert_rehearsed_as_simulated(REAL_DATA / "heart_disease", tmp_path, "disease")


def test_bad_data_fails_and_names_the_file(data, tmp_path):
    labs = data / "site01" / "labs.csv"
    labs.write_text(labs.read_text().replace("id,", "subject,", 1))
    with rehearsal(data, tmp_path) as process:
        _, errors = process.communicate(timeout=120)
    assert process.returncode == 1
    assert "labs.csv" in errors and "Traceback" not in errors
    assert not working_in(tmp_path)
    assert not (tmp_path / "run").exists()


@needs_proc
@pytest.mark.parametrize("moment", ["logs/site-site01.log", "journal/0002.request"])
def test_ctrl_c_leaves_no_process(data, tmp_path, moment):
    with rehearsal(data, tmp_path) as process:
        until(lambda: any(tmp_path.glob(f"run/.running-*/{moment}")))
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=30)
    assert process.returncode == 130, errors
    until(lambda: not working_in(tmp_path), seconds=2)
    assert not (tmp_path / "run").exists()


def test_closed_standard_streams_do_no_harm(data, tmp_path):
    command = [*MOSAIC, "rehearse", data, "--out=run", "--outcome=y"]
    closed = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    subprocess.run([*closed, *command], cwd=tmp_path, timeout=120, check=True)
    assert (tmp_path / "run" / "metrics.json").exists()


@needs_proc
@pytest.mark.parametrize(("command", "name"), [("rehearse", "\udcff/a"), ("simulate", "a/\udcff")])
def test_a_folder_name_that_no_document_can_hold_is_refused(tmp_path, command, name):
    (site := tmp_path / name).mkdir(parents=True)
    words = [*MOSAIC, command, site.parent, "--out=run", "--outcome=y"]
    ended = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "is not valid UTF-8" in ended.stderr and "Traceback" not in ended.stderr
