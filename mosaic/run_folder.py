"""The RUN folder. A run appears in it only when it is whole, and replaces another only if asked."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec import Struct

from mosaic_client.enrolment import Hospital
from mosaic_server.results import Results, load_results
from mosaic_shared.errors import DataError, MosaicError
from mosaic_shared.files import STAGE_PREFIX, check_utf8, settle

PRODUCTS = (
    "model",
    "sites",
    "tables",
    "report.html",
    "study.yaml",
    "receipts.json",
    "metrics.json",
)


class Run(Struct, frozen=True):
    folder: Path
    results: Results
    site_notes: dict[str, list[str]]


def site_folders(data: Path) -> dict[str, Path]:
    layout = "DATA holds one folder a site, each with its tables, such as labs.csv and labels.csv."
    if not data.is_dir():
        raise DataError(f"{data} is not a folder. {layout}")
    if (data / "data").is_dir():
        from mosaic_client.layout import is_meds  # which loads Polars

        if is_meds(data):
            return {data.resolve().name: data}
    sites = {
        path.name: path
        for path in sorted(data.iterdir())
        if path.is_dir() and not path.name.startswith((".", "__"))
    }
    if not sites:
        raise DataError(f"{data} has no site in it. {layout}")
    for name in sites:
        check_utf8(name)
    if (data / "policy.yaml").exists():
        raise DataError(f"{data / 'policy.yaml'} binds no site. Put it in each site's folder.")
    return sites


def check_free(out: Path, *, overwrite: bool) -> None:
    if out.exists() and not out.is_dir():
        raise MosaicError(f"{out} is a file. Give --out a folder.")
    taken = [name for name in PRODUCTS if (out / name).exists()]
    if taken and not (out / "metrics.json").exists():
        raise MosaicError(f"{out / taken[0]} exists, and is no finished run's. Give another --out.")
    if taken and not overwrite:
        raise MosaicError(f"{out} already holds a run. Give another --out, or pass --overwrite.")


@contextmanager
def staged_run(data: Path, out: Path, *, overwrite: bool) -> Iterator[Path]:
    """A folder to run in. Other files in `out` are left alone, and a failed run leaves nothing."""
    if out.resolve().is_relative_to(data.resolve()):
        raise MosaicError(f"{out} lies in {data}, where it would pass for a site. Move --out.")
    if any(data.resolve().is_relative_to((out / name).resolve()) for name in PRODUCTS):
        raise MosaicError(f"The run would replace {data}. Give another --out.")
    check_free(out, overwrite=overwrite)
    created = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(dir=out, prefix=STAGE_PREFIX))
    try:
        yield stage
        check_free(out, overwrite=overwrite)
        _publish(stage, out)
    finally:
        shutil.rmtree(stage)
        if created and not any(out.iterdir()):
            out.rmdir()


def _publish(stage: Path, out: Path) -> None:
    """Swap the runs, or undo every move. metrics.json leaves first and arrives last."""
    settle(*(stage / name for name in PRODUCTS))
    replaced = [name for name in reversed(PRODUCTS) if (out / name).exists()]
    moves = [(out / name, stage / f"replaced-{name}") for name in replaced]
    moves += [(stage / name, out / name) for name in PRODUCTS if (stage / name).exists()]
    with ExitStack() as undo:
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()


def problem_at(hospitals: list[Hospital]) -> MosaicError | None:
    """On one machine the user is every site, and may read what a site tells no coordinator."""
    for hospital in hospitals:
        if problem := hospital.folder.problem():
            named = str(hospital.data) in problem
            return MosaicError(problem if named else f"At {hospital.name}: {problem}")
    return None


def finished(stage: Path, out: Path, hospitals: list[Hospital]) -> Run:
    """Gather the results, and discard the keys that served this one run."""
    for hospital in hospitals:
        shutil.rmtree(hospital.folder.state)
    return Run(out, load_results(stage), {each.name: each.folder.notes() for each in hospitals})
