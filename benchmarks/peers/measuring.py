"""Time, traffic and memory of some commands, in Linux namespaces of their own.

Only loopback exists there, its counter sees no other traffic, and no process outlives the run.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

UNSHARE = ("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child")
TICK, TICKS_A_SAMPLE, TIMEOUT = 0.01, 5, 300


@dataclass(frozen=True)
class Cost:
    seconds: float
    loopback_bytes: int
    memory_bytes: int


def measure(
    commands: Sequence[Sequence[str]],
    folder: Path,
    environment: Mapping[str, str],
    until: Path | None = None,
) -> Cost:
    """Start the commands together, and stop when `until` appears or, without it, all have ended."""
    request = json.dumps([commands, until and str(until)])
    done = subprocess.run(
        [*UNSHARE, sys.executable, "-P", __file__, request],
        cwd=folder,
        env={k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        | {**environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )
    if done.returncode:
        for log in sorted(folder.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text(errors='replace')[-2000:]}", file=sys.stderr)
        raise SystemExit(f"Failed: {' '.join(commands[0])}")
    return Cost(**json.loads(done.stdout))


def _watch(commands: list[list[str]], until: str | None) -> Cost:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    started, processes, peak, ticks = time.perf_counter(), [], 0, 0
    for number, command in enumerate(commands):
        with Path(f"{number}.log").open("wb") as log:
            processes.append(subprocess.Popen(command, stdout=log, stderr=log, process_group=0))
    while True:
        codes, seconds = [process.poll() for process in processes], time.perf_counter() - started
        if Path(until).exists() if until else set(codes) == {0}:
            return Cost(seconds, _loopback_bytes(), max(peak, _resident_bytes()))
        if any(codes) or None not in codes or seconds > TIMEOUT:
            raise SystemExit(f"No model after {seconds:.0f} s. Exit statuses: {codes}")
        if ticks % TICKS_A_SAMPLE == 0:
            peak = max(peak, _resident_bytes())
        ticks += 1
        time.sleep(TICK)


def _resident_bytes() -> int:
    """Summed over every process but this one, which is number 1."""
    pages = 0
    for process in Path("/proc").iterdir():
        if process.name.isdigit() and process.name != "1":
            with suppress(OSError):
                pages += int((process / "statm").read_bytes().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


def _loopback_bytes() -> int:
    return int(Path("/proc/net/dev").read_text().partition(" lo:")[2].split()[0])


if __name__ == "__main__":
    print(json.dumps(asdict(_watch(*json.loads(sys.argv[1])))))
