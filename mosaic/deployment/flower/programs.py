"""What Flower's own programs need: their environment, and settings as TOML."""

import json
import os
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from mosaic.deployment.runtime import LOOPBACK


def environment(home: Path) -> dict[str, str]:
    """Flower starts its children by bare name, and would send loopback calls to a web proxy."""
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    direct = os.environ.get("no_proxy", os.environ.get("NO_PROXY"))
    return {
        **os.environ,
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
        "no_proxy": direct if direct == "*" else ",".join(filter(None, [direct, LOOPBACK])),
        "FLWR_HOME": str(home),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
    }


def toml_lines(values: Mapping[str, str]) -> str:
    lines = (f"{key} = {json.dumps(text, ensure_ascii=False)}\n" for key, text in values.items())
    return "".join(lines).replace("\x7f", r"\u007f")
