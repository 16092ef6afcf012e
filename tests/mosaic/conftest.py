"""The `mosaic` command, run in this process, and one finished study to share."""

import sys
from dataclasses import dataclass

import polars as pl
import pytest

from mosaic.cli import main
from tests import support


@dataclass(frozen=True)
class Finished:
    code: int
    out: str
    err: str

    def succeeded(self):
        assert self.code == 0, self.err
        return self

    def refused(self, *words):
        """One message, with all of `words`. Any other exception has failed the test already."""
        assert self.code != 0
        assert self.err.count("Error: ") == 1
        assert "Traceback" not in self.err
        assert not [word for word in words if str(word) not in self.err], self.err


@pytest.fixture
def cli(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["mosaic", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main()
        return Finished(exit_.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def simulate_cli(cli, tmp_path):
    """Run on tmp_path/data, written from `frame` if there is one, into tmp_path/run."""

    def call(frame=None, *extra, outcome="died", modalities=support.MODALITIES):
        if frame is not None:
            support.write_sites(frame, tmp_path / "data", modalities)
        data, out = tmp_path / "data", tmp_path / "run"
        return cli("simulate", data, "--outcome", outcome, "--out", out, *extra)

    return call


@pytest.fixture
def predict_cli(cli, tmp_path):
    """Give how the command finished, and its table with every cell as text."""

    def call(model, folder, *extra):
        out = tmp_path / "risks.csv"
        out.unlink(missing_ok=True)
        finished = cli("predict", model, "--data", folder, "--out", out, *extra)
        return finished, pl.read_csv(out, infer_schema=False) if out.exists() else None

    return call


@pytest.fixture(scope="session")
def trained_model(tmp_path_factory):
    """One site's model of `died` in the standard cohort. Tests must not change it."""
    run = support.run(support.cohort(), tmp_path_factory.mktemp("trained"), outcome="died")
    return run.folder / "sites" / "site00" / "model"
