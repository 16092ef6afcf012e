"""Redraw the paper's Figures 2 to 7. A second run resumes from the cells under --out."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.paper.claims import claims_table
from benchmarks.paper.figures import draw_figures
from benchmarks.paper.plan import GRIDS, plan
from benchmarks.paper.results import Results
from benchmarks.paper.running import cached, run_cells

REAL_SEEDS = 5


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    cells = plan(GRIDS[options.grid], options.replications, options.neural_replications)
    cache = options.out / "cells"
    run_cells(cells, cache, options.workers)
    results = Results.of(cached(cells, cache))
    draw_figures(results, options.out)
    results.summary().write_csv(options.out / "simulations.csv", float_precision=4)
    (options.out / "claims.md").write_text(claims_table(results), encoding="utf-8")
    if options.data is None:
        print("Figures 6 and 7 need real data: give its folder as --data.")
    else:
        from benchmarks.paper import real

        real.main(options.data, options.out, REAL_SEEDS)
    print(f"Figures and claims.md are in {options.out}.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.paper",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--replications", type=_positive, default=20, help="of linear encoders and raw imputation")
    add("--neural-replications", type=_positive, default=5, help="of every other arm")
    add("--grid", choices=list(GRIDS), default="docs", help="full has all of the paper's points")
    add("--workers", type=_positive, default=2, help="processes, a core each")
    add("--data", type=_folder, help="the folder of the real data sets")
    add("--out", type=Path, default=Path("runs/paper"), help="for the figures and the cache")
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


if __name__ == "__main__":
    main()
