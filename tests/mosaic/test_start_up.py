"""What a command loads. Each of these libraries costs a tenth of a small study's time or more."""

import subprocess
import sys

from tests.support import cohort, write_sites


def loaded(*arguments):
    """By the command, or by any process that it forks."""
    command = [sys.executable, "-X", "importtime", "-m", "mosaic", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_loads_no_numerical_library():
    assert not loaded("--help") & {"numpy", "polars"}


def test_a_small_study_of_tables_loads_only_what_it_uses(tmp_path):
    data = write_sites(cohort(), tmp_path / "data")
    modules = loaded("simulate", data, "--outcome=y", "--out", tmp_path / "run", "report=false")
    assert "polars" in modules
    assert not modules & {"flwr", "hydra", "jinja2", "lightgbm", "scipy.linalg", "scipy.special"}
