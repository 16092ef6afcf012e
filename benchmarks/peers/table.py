"""The results as Markdown."""

from collections.abc import Mapping, Sequence
from statistics import mean, median

from benchmarks.peers.contenders import CONTENDERS, Result

HEADER = """\
| Contender | Time | Range | Time over ours | Rounds | Traffic | Peak memory | Test AUROC |
|---|--:|--:|--:|--:|--:|--:|--:|"""
NOTES = """
- Time: the median, with start-up. A peer's clock stops at its saved model, and its certificates \
and job files are made beforehand. Ours stops when the command ends, evaluation included.
- Test AUROC: the mean. Each repeat draws new data, which all contenders get.
- Time over ours: over `rehearse` for a peer with TLS, over `simulate` for the others.
- Traffic: the loopback interface's byte count, both ways, with headers. `simulate` opens no socket.
- Peak memory: resident memory summed over all processes, sampled every 50 ms."""


def table(results: Mapping[str, Sequence[Result]]) -> str:
    times = {name: [run.cost.seconds for run in runs] for name, runs in results.items()}
    lines = [HEADER]
    for name, runs in results.items():
        ours = times.get("rehearse" if CONTENDERS[name].tls else "simulate")
        cells = [
            CONTENDERS[name].label,
            f"{median(times[name]):.2f} s",
            f"{min(times[name]):.2f} to {max(times[name]):.2f}",
            f"{median(times[name]) / median(ours):.2f}" if ours else "",
            f"{median(run.rounds for run in runs):g}",
            f"{median(run.cost.loopback_bytes for run in runs) / 1e6:.2f} MB",
            f"{median(run.cost.memory_bytes for run in runs) / 1e6:.0f} MB",
            f"{mean(run.auroc for run in runs):.4f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, NOTES])
