"""A site's own rules, in policy.yaml beside its data. No study can loosen them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace

from mosaic_client.layout import annotation_columns, rule_columns
from mosaic_shared.errors import PolicyError
from mosaic_shared.method.neural.encoder import Branch
from mosaic_shared.protocol.queries import Query
from mosaic_shared.records import Record
from mosaic_shared.study.settings import Count, Delta, Positive, PositiveCount, Privacy
from mosaic_shared.study.terms import Study

POLICY_FILE = "policy.yaml"
LIKE_A_POLICY = re.compile(r"policy(\.txt|\.json)?|[^.]*polic[^.]*(\.ya?ml)+(\.txt)?", re.I)


class Policy(Record, frozen=True):
    """Where a rule is not given, the study's own setting holds."""

    min_count: PositiveCount = 1
    min_rows: Count = 0
    min_sites: PositiveCount = 1
    require_masking: bool = False
    share_metrics: bool = True
    columns: tuple[str, ...] | None = None  # with the outcome; None allows all
    encoders: tuple[str, ...] = ()  # installed encoder modules that may run here
    epsilon: Positive | None = None  # the budget over all studies; with one, all must be private
    delta: Delta = 1e-6
    shared_noise: bool = False  # whether the budget may rest on other sites' noise

    def limits(self, study: Privacy) -> Privacy:
        """The stricter of each of the site's and the study's limits."""
        return replace(
            study,
            min_count=max(self.min_count, study.min_count),
            min_rows=max(self.min_rows, study.min_rows),
            min_sites=max(self.min_sites, study.min_sites),
            share_metrics=self.share_metrics and study.share_metrics,
        )

    def allows(self, column: str) -> bool:
        return self.columns is None or column.casefold() in map(str.casefold, self.columns)

    def notes(self, columns: Iterable[str]) -> list[str]:
        """Tell of listed names that are not among `columns`: a misspelling bars the real one."""
        known = set(map(str.casefold, columns))
        unmatched = [name for name in self.columns or () if name.casefold() not in known]
        if not unmatched:
            return []
        return [
            f"{POLICY_FILE} lists {', '.join(map(repr, unmatched))} under `columns`, but this "
            "study has no such column here. Check the spelling: only listed columns are shared."
        ]

    def check(self, study: Study, query: Query | None = None) -> None:
        settings = study.settings
        if len(study.roster) < (least := self.limits(settings.privacy).min_sites):
            raise PolicyError(
                f"The rule min_sites asks for at least {least} sites in the study. Add sites, or "
                f"lower the rule in the settings and in {POLICY_FILE}.",
                "min_sites",
                least,
            )
        self._check_mode(settings.privacy)
        if self.require_masking and not study.masked:
            raise PolicyError(
                f"This site's {POLICY_FILE} has the rule require_masking. Run with "
                "privacy.masking=true, and at least two sites.",
                "masking",
            )
        if barred := [name for name in settings.label_columns if not self.allows(name)]:
            raise PolicyError(
                f"The outcome {barred[0]!r} is not among the columns that this site's "
                f"{POLICY_FILE} allows. Add it to `columns`, or predict another.",
                "outcome",
            )
        if barred := [name for name in rule_columns(settings) if not self.allows(name)]:
            raise PolicyError(
                f"An eligibility rule reads {barred[0]!r}, which is not among the columns that "
                f"this site's {POLICY_FILE} allows. Add it to `columns`, or drop the rule.",
                "settings",
            )
        if barred := [name for name in annotation_columns(settings) if not self.allows(name)]:
            raise PolicyError(
                f"`subgroups` or `baseline` reads {barred[0]!r}, which is not among the columns "
                f"that this site's {POLICY_FILE} allows. Add it to `columns`, or leave it out.",
                "settings",
            )
        named = {*settings.neural.modules.values(), *_modules(query)}
        if refused := sorted(named - set(self.encoders)):
            raise PolicyError(
                f"The study uses the encoder {refused[0]!r}, which this site's {POLICY_FILE} does "
                f"not allow. If you trust that package, add the line: encoders: [{refused[0]}]",
                "encoders",
            )

    def _check_mode(self, privacy: Privacy) -> None:
        limited = self.min_count > 1 or self.min_rows > 0
        problems = {
            "holds a privacy budget, so a study must set privacy.epsilon": (
                self.epsilon and not privacy.epsilon
            ),
            "has min_count or min_rows, which privacy.epsilon replaces. To allow that, give it a "
            "budget, such as epsilon: 8": privacy.epsilon and limited and not self.epsilon,
            "holds a budget, and lacks the line shared_noise: true": (
                self.epsilon and privacy.shared_noise and not self.shared_noise
            ),
        }
        for problem, holds in problems.items():
            if holds:
                raise PolicyError(f"This site's {POLICY_FILE} {problem}.", "budget")


def read_policy(data: Path) -> Policy:
    """A file that may be meant as a policy is followed to the letter, or stops the site."""
    found = {path.name for path in data.glob("*") if LIKE_A_POLICY.fullmatch(path.name)}
    if misnamed := sorted(found - {POLICY_FILE}):
        raise PolicyError(
            f"{data / misnamed[0]} looks like a policy, but only {POLICY_FILE} is read. Rename "
            "it to exactly that, or move it out of the folder.",
            "policy",
        )
    if not found:
        return Policy()
    path = data / POLICY_FILE
    try:
        return msgspec.convert(_rules(path.read_bytes()), Policy)
    except (OSError, ValueError) as error:
        rules = ", ".join(Policy.__struct_fields__)
        message = f"{path} cannot be read: {error}. Its rules are {rules}."
        raise PolicyError(message, "policy") from error


def _rules(text: bytes) -> dict[str, object]:
    """Values as written: YAML would make 010 eight, and let a repeated rule undo the first."""
    import yaml  # few sites have a policy

    try:
        document = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise ValueError(error) from error
    if document is None:
        return {}
    if not isinstance(document, yaml.MappingNode):
        raise ValueError("write one 'rule: value' a line, with a space after the colon")
    rules: dict[str, object] = {}
    for name, node in document.value:
        if (rule := str(name.value)) in rules:
            raise ValueError(f"line {name.start_mark.line + 1} repeats {rule}; keep one")
        if node.tag.endswith(":null"):
            raise ValueError(f"line {name.start_mark.line + 1} gives {rule} no value")
        if isinstance(node, yaml.SequenceNode):
            rules[rule] = [item.value for item in node.value]
        elif re.fullmatch("[0-9]+", str(node.value)):
            rules[rule] = int(node.value)
        elif re.fullmatch(r"[0-9]*\.?[0-9]+(e-?[0-9]+)?", str(node.value), re.I):
            rules[rule] = float(node.value)
        elif node.tag.endswith(":bool"):
            rules[rule] = node.value.lower() in ("true", "yes", "on")
        else:
            rules[rule] = node.value
    return rules


def _modules(node: object) -> Iterator[str]:
    """Every encoder module that a query would have the site run."""
    if isinstance(node, Branch) and node.module is not None:
        yield node.module
    elif isinstance(node, Record | tuple):
        for child in astuple(node) if isinstance(node, Record) else node:
            yield from _modules(child)
