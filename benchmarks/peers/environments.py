"""Each peer's own environment, built from its pins when they change."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PINS = Path(__file__).with_name("pins")


def peer_python(peer: str) -> Path:
    folder, pins = ROOT / ".peers" / peer, PINS / f"{peer}.txt"
    python, stamp = folder / "bin" / "python", folder / "pins.txt"
    if not stamp.exists() or stamp.read_bytes() != pins.read_bytes():
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        _uv("venv", "--clear", "--python", sys.executable, folder)
        # Without bytecode, the first run would be charged for compiling it.
        _uv("pip", "sync", "--compile-bytecode", "--python", python, pins)
        stamp.write_bytes(pins.read_bytes())
    return python


def _uv(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)
