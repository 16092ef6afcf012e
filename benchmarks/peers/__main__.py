"""MOSAIC beside declearn, Flower and NVIDIA FLARE. Needs Linux, `unshare`, `ip` and `openssl`."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.peers.contenders import CONTENDERS, Result
from benchmarks.peers.programs.design import ROUNDS
from benchmarks.peers.table import table
from benchmarks.workload import write_workload


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--repeats", type=_positive, default=5, help="each on new data")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--seed", type=int, default=1, help="of the first repeat's data")
    parser.add_argument("--rounds", type=_positive, default=ROUNDS, help="for the peers")
    options = parser.parse_args()
    results: dict[str, list[Result]] = {name: [] for name in options.only}
    with tempfile.TemporaryDirectory() as folder:
        for repeat in range(options.repeats):  # in turns, so that a change of load falls on all
            write_workload(data := Path(folder) / f"data{repeat}", seed=options.seed + repeat)
            for name, runs in results.items():
                (out := Path(folder) / f"{name}-{repeat}").mkdir()
                runs.append(CONTENDERS[name].run(data, out, options.rounds))
                print(f"{name}: {runs[-1].cost.seconds:.2f} s", file=sys.stderr)
    print(table(results))


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


if __name__ == "__main__":
    main()
