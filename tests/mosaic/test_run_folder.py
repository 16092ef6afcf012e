"""A run replaces another only when asked, and a failed run loses nothing."""

import os
from pathlib import Path

import pytest

from mosaic.run_folder import PRODUCTS, staged_run
from mosaic_shared.files import write_atomically
from tests.support import cohort, write_sites


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_run_is_replaced_only_when_asked_and_only_by_a_whole_one(simulate_cli, tmp_path):
    simulate_cli(cohort()).succeeded()
    (notes := tmp_path / "run" / "notes.txt").write_text("mine")
    before = contents(tmp_path / "run")
    simulate_cli().refused("already holds a run", "--overwrite")
    simulate_cli(None, "--overwrite", "first_stage.max_steps=1").refused("did not converge")
    assert contents(tmp_path / "run") == before
    simulate_cli(None, "--overwrite", outcome="y").succeeded()
    assert "outcome: y" in (tmp_path / "run" / "study.yaml").read_text()
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("failing", range(2 * len(PRODUCTS)))
def test_a_swap_that_fails_midway_restores_the_old_run(tmp_path, monkeypatch, failing):
    def run(text):
        with staged_run(tmp_path / "data", tmp_path / "run", overwrite=True) as stage:
            for name in PRODUCTS:
                (stage / name).write_text(text)

    def rename(source, target):
        if next(calls) == failing:
            raise PermissionError("open in another program")
        return source.replace(target)

    run("old")
    before, calls = contents(tmp_path), iter(range(100))
    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(PermissionError):
        run("new")
    assert contents(tmp_path) == before


def test_what_is_no_run_is_never_replaced(cli, tmp_path):
    data = write_sites(cohort(), tmp_path / "sites")
    (tmp_path / "file").touch()
    for folder in ("other/model", "other/data"):
        (tmp_path / folder).mkdir(parents=True)
    before = contents(tmp_path)
    command = ("simulate", data, "--outcome", "y", "--overwrite", "--out")
    cli(*command, tmp_path).refused("would replace")
    cli(*command, data / "run").refused("pass for a site")
    cli(*command, tmp_path / "file").refused("is a file")
    cli(*command, tmp_path / "other").refused("no finished run")
    assert contents(tmp_path) == before


def test_the_demo_leaves_real_data_alone(cli, tmp_path):
    before = contents(write_sites(cohort(), tmp_path / "data"))
    cli("demo", "--out", tmp_path, "--overwrite").refused("not the demo's")
    assert contents(tmp_path / "data") == before


def test_every_file_of_a_run_is_on_disk_before_it_is_published(simulate_cli, tmp_path, monkeypatch):
    flushed = set()

    def record(descriptor):
        assert not (tmp_path / "run" / "model").exists()
        flushed.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record)
    simulate_cli(cohort()).succeeded()
    assert flushed == {p.stat().st_ino for p in (tmp_path / "run").rglob("*") if p.is_file()}


def test_a_users_folder_does_not_pass_for_a_stage(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", (flushed := []).append)
    write_atomically(tmp_path / ".running-studies" / "state", b"kept")
    assert flushed
