"""A site's own rules, in policy.yaml beside its data. No study can loosen them."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import yaml
from msgspec.structs import astuple

from mosaic_shared.errors import PolicyError
from mosaic_shared.method.neural.encoder import Branch
from mosaic_shared.protocol.messages import Request
from mosaic_shared.records import Record

POLICY_FILE = "policy.yaml"


class Policy(Record, frozen=True):
    encoders: tuple[str, ...] = ()  # installed encoder modules that may run here

    def check(self, request: Request) -> None:
        named = {*request.study.settings.neural.modules.values(), *_modules(request.query)}
        if refused := sorted(named - set(self.encoders)):
            raise PolicyError(
                f"The study uses the encoder {refused[0]!r}, which this site's {POLICY_FILE} does "
                f"not allow. If you trust that package, add the line: encoders: [{refused[0]}]"
            )


def read_policy(data: Path) -> Policy:
    path = data / POLICY_FILE
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, Policy)
    except FileNotFoundError:
        return Policy()
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        rules = ", ".join(Policy.__struct_fields__)
        raise PolicyError(f"{path} cannot be read: {error}. Its rules are {rules}.") from error


def _modules(node: object) -> Iterator[str]:
    """Every encoder module that a query would have the site run."""
    if isinstance(node, Branch) and node.module is not None:
        yield node.module
    elif isinstance(node, Record | tuple):
        for child in astuple(node) if isinstance(node, Record) else node:
            yield from _modules(child)
