"""Wall time with start-up, and peak memory, of each command on small and large inputs.

python -m benchmarks.speed [commands] [families] [kinds] [scale]
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from benchmarks.real_data import mosaic, timed
from benchmarks.workload import write_workload

SEED = 7  # not the one that was profiled
SIZES = (1500, 15_000)  # subjects at each of four sites


def show(name: str, *figures: tuple[float, float]) -> None:
    cells = (f"{seconds:.1f} s, {memory:,.0f} MB" for seconds, memory in figures)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def simulate(data: Path, *more: str, outcome: str = "event") -> tuple[float, float]:
    out = data.with_name(f"{data.name}-run")
    return mosaic("simulate", data, "--outcome", outcome, "--out", out, "--overwrite", *more)


def workloads(scratch: Path) -> list[Path]:
    for size in SIZES:
        write_workload(scratch / str(size), 4, size, SEED)
    return [scratch / str(size) for size in SIZES]


def commands(scratch: Path) -> None:
    def each(name: str, arguments: Callable[[Path, Path], tuple[object, ...]]) -> None:
        show(name, *(mosaic(*arguments(data, Path(f"{data}-run"))) for data in sets))

    sets, event = workloads(scratch), ("--outcome", "event")
    show("`--help`", mosaic("--help"))
    show("`demo`", mosaic("demo", "--out", scratch / "demo"))
    show("`simulate report=false`", *(simulate(data, "report=false") for data in sets))
    show("`simulate`", *map(simulate, sets))
    each("`rehearse`", lambda data, run: ("rehearse", data, *event, "--out", f"{run}2"))
    each("`check`", lambda data, run: ("check", data, *event))
    each("`init`", lambda data, run: ("init", data, *event, "--out", f"{run}.yaml"))
    each("`split`", lambda data, run: ("split", data, "--sites", 8, "--out", f"{run}3"))
    each("`ledger`", lambda data, run: ("ledger", run / "sites/site000/ledger.jsonl"))
    for name in ("predict", "evaluate", "calibrate"):
        each(
            f"`{name}`, one site",
            lambda data, run, name=name: (
                name,
                run / "model",
                "--data",
                data / "site000",
                "--out",
                f"{run}-{name}",
            ),  # type: ignore[misc]
        )
    show("`mosaic.simulate` from Python", *map(_from_python, sets))
    for count, columns in ((1, 50), (100_000, 50), (1_000_000, 50), (1_000_000, 10)):
        trained, new = scratch / f"trained{count}-{columns}", scratch / f"new{count}-{columns}"
        write_workload(trained, seed=SEED, columns=columns)
        write_workload(new, 1, count, SEED, columns=columns)
        simulate(trained, "report=false")
        scoring = (f"{trained}-run/sites/site000/model", "--data", new / "site000")
        cost = mosaic("predict", *scoring, "--out", f"{new}.csv")
        show(f"`predict`, {count:,} by {3 * columns} columns", cost)


def _from_python(data: Path) -> tuple[float, float]:
    program = "import mosaic, sys; mosaic.simulate(sys.argv[1], 'event')"
    return timed(sys.executable, "-c", program, data)


def families(scratch: Path) -> None:
    sets, rng = workloads(scratch), np.random.default_rng(SEED)
    for path in scratch.glob("*/*/labels.csv"):
        labels = pl.read_csv(path)
        signal = labels["event"].to_numpy()
        labels.with_columns(
            size=rng.normal(signal),
            count=rng.poisson(1 + signal),
            grade=np.array(list("abcd"))[2 * signal + rng.integers(2, size=len(signal))],
            time=rng.exponential(1 + 3 * (1 - signal)),
        ).write_csv(path)
    for name, outcome, *more in (
        ("continuous", "size"),
        ("counts", "count", "family=poisson"),
        ("four classes", "grade"),
        ("survival", "time", "event=event"),
        ("`encoder=neural`", "event", "encoder=neural"),
        ("`privacy.epsilon=4`", "event", "privacy.epsilon=4"),
    ):
        show(name, *(simulate(data, *more, outcome=outcome) for data in sets))


def kinds(scratch: Path) -> None:
    """Each is added to 10 columns. Codes and words follow Zipf's law, 40 a subject."""
    rng = np.random.default_rng(SEED)
    words = np.array(["".join(each) for each in rng.choice(list("abcdeilmnoprstu"), (5000, 6))])
    for kind in ("codes", "text", "images"):
        for size in SIZES:
            write_workload(scratch / f"{kind}{size}", 4, size, SEED, 1, 10)
            for site in (scratch / f"{kind}{size}").iterdir():
                ids = pl.read_csv(site / "labels.csv")["id"]
                drawn = words[rng.zipf(1.3, (size, 40)) % len(words)]
                table = pl.DataFrame({"id": ids, "text": [" ".join(row) for row in drawn]})
                if kind == "codes":
                    table = pl.DataFrame({"id": np.repeat(ids, 40), "code": drawn.ravel()})
                elif kind == "images":
                    table = table.select("id", path=pl.format("pictures/{}.png", "id"))
                    (site / "pictures").mkdir()
                    for path in table["path"]:
                        Image.fromarray(rng.integers(256, size=(64, 64), dtype=np.uint8)).save(
                            site / path
                        )
                table.write_csv(site / f"{kind}.csv")
        show(kind, *(simulate(scratch / f"{kind}{size}") for size in SIZES))


def scale(scratch: Path) -> None:
    for sites, subjects, modalities in (
        (10, 10_000, 3),
        (10, 100_000, 3),
        (4, 25_000, 3),
        (40, 2500, 3),
        (200, 500, 3),
        (4, 25_000, 10),
    ):
        data = scratch / f"{sites}-{subjects}-{modalities}"
        write_workload(data, sites, subjects, SEED, modalities, 150 // modalities)
        seconds, memory = simulate(data, "report=false")
        results = json.loads(Path(f"{data}-run/metrics.json").read_bytes())
        patterns = set().union(*results["patterns_by_site"].values())
        print(
            f"| {sites * subjects:,} | {sites} | {len(patterns)} | {seconds:.1f} s "
            f"| {memory:,.0f} MB | {results['rounds']} | {results['bytes_sent'] / 1e6:,.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (commands, families, kinds, scale)}
    for chosen in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[chosen](Path(folder))
