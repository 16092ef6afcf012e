"""The wheel is whole, and works where the checkout cannot be imported."""

import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_holds_every_file_of_every_package(wheel):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    with zipfile.ZipFile(wheel) as archive:
        held = set(archive.namelist())
    for folder in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        package = ROOT / folder
        files = (path for path in package.rglob("*.*") if path.suffix != ".pyc")
        assert {path.relative_to(package.parent).as_posix() for path in files} <= held
    for name in project["tool"]["importlinter"]["root_packages"]:
        assert f"{name}/py.typed" in held


def test_demo_and_rehearse_run_from_the_installed_wheel(wheel, tmp_path):
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    python, mosaic = home / "bin" / "python", home / "bin" / "mosaic"
    install = ("install", "--no-deps", "--no-index", "--no-compile", wheel)
    run(sys.executable, "-m", "pip", "--python", python, *install, cwd=tmp_path)
    # Python does not read the .pth files in a folder added thus, and they lead to the checkout.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    searched = run(python, "-c", "import sys; print(*sys.path, sep='\\n')", cwd=tmp_path)
    assert not {ROOT, *ROOT.iterdir()} & set(map(Path, searched.splitlines()))

    run(mosaic, "demo", "--out", "demo", cwd=tmp_path)
    two_sites = tmp_path / "two"
    two_sites.mkdir()
    for site in ("meadow", "summit"):
        (tmp_path / "demo" / "data" / site).rename(two_sites / site)
    run(mosaic, "rehearse", "two", "--outcome", "readmitted_30d", "--out", "real", cwd=tmp_path)
    for out in ("demo", "real"):
        assert (tmp_path / out / "report.html").is_file()
        assert (tmp_path / out / "sites" / "meadow" / "report.html").is_file()
