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
from mosaic_shared.study.settings import Count, PositiveCount, Privacy

POLICY_FILE = "policy.yaml"


class Policy(Record, frozen=True):
    """Where a rule is not given, the study's own setting holds."""

    min_count: PositiveCount = 1
    min_rows: Count = 0
    min_sites: PositiveCount = 1
    require_masking: bool = False
    share_metrics: bool = True
    columns: tuple[str, ...] | None = None  # with the outcome; None allows all
    encoders: tuple[str, ...] = ()  # installed encoder modules that may run here

    def limits(self, study: Privacy) -> Privacy:
        """The stricter of each of the site's and the study's limits."""
        return Privacy(
            min_count=max(self.min_count, study.min_count),
            masking=study.masking,
            min_rows=max(self.min_rows, study.min_rows),
            min_sites=max(self.min_sites, study.min_sites),
            share_metrics=self.share_metrics and study.share_metrics,
        )

    def allows(self, column: str) -> bool:
        return self.columns is None or column.casefold() in map(str.casefold, self.columns)

    def check(self, request: Request) -> None:
        study, settings = request.study, request.study.settings
        if len(study.roster) < (least := self.limits(settings.privacy).min_sites):
            raise PolicyError(
                f"The rule min_sites asks for at least {least} sites in the study. Add sites, or "
                f"lower the rule in the settings and in {POLICY_FILE}.",
                "min_sites",
                least,
            )
        if self.require_masking and not study.masked:
            raise PolicyError(
                f"This site's {POLICY_FILE} has the rule require_masking. Run with "
                "privacy.masking=true, and at least two sites.",
                "masking",
            )
        if not self.allows(settings.outcome):
            raise PolicyError(
                f"The outcome {settings.outcome!r} is not among the columns that this site's "
                f"{POLICY_FILE} allows. Add it to `columns`, or predict another.",
                "outcome",
            )
        named = {*settings.neural.modules.values(), *_modules(request.query)}
        if refused := sorted(named - set(self.encoders)):
            raise PolicyError(
                f"The study uses the encoder {refused[0]!r}, which this site's {POLICY_FILE} does "
                f"not allow. If you trust that package, add the line: encoders: [{refused[0]}]",
                "encoders",
            )


def read_policy(data: Path) -> Policy:
    path = data / POLICY_FILE
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, Policy)
    except FileNotFoundError:
        return Policy()
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        rules = ", ".join(Policy.__struct_fields__)
        message = f"{path} cannot be read: {error}. Its rules are {rules}."
        raise PolicyError(message, "policy") from error


def _modules(node: object) -> Iterator[str]:
    """Every encoder module that a query would have the site run."""
    if isinstance(node, Branch) and node.module is not None:
        yield node.module
    elif isinstance(node, Record | tuple):
        for child in astuple(node) if isinstance(node, Record) else node:
            yield from _modules(child)
