"""Settings from their defaults, a study file and Hydra's key=value overrides, in that order."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import yaml

from mosaic_shared.errors import SettingsError
from mosaic_shared.study.settings import Settings

BARE = re.compile(r"([a-z][a-z_.]*)=([A-Za-z]\w*|(?:0|[1-9]\d*)(?:\.\d+)?)", re.ASCII)
BOUNDS = {"ge": "at least", "gt": "over", "le": "at most", "lt": "under"}
NOUNS: dict[Any, str] = {
    msgspec.inspect.BoolType: "true or false",
    msgspec.inspect.FloatType: "a number",
    msgspec.inspect.IntType: "a whole number",
    msgspec.inspect.NoneType: "null",
    msgspec.inspect.StrType: "text",
    msgspec.inspect.TupleType: "two numbers, as [least,greatest]",
    msgspec.inspect.VarTupleType: "a list such as [a,b]",
}


Override = str | tuple[str, Any]  # as typed, or from Python


def resolve_settings(
    study_file: Path | None = None, overrides: Sequence[Override] = (), base: Settings | None = None
) -> Settings:
    values = msgspec.to_builtins(base or Settings())
    kinds = _types()
    given = [
        *(_read_study(study_file) if study_file else ()),
        *(
            ("The command line", *_parsed(each)) if isinstance(each, str) else ("The call", *each)
            for each in overrides
        ),
    ]
    for source, key, value in given:
        if not (found := _setting(key, kinds)):
            raise SettingsError(f"{source} has the unknown setting {key!r}. {_hint(key, kinds)}")
        (*sections, name), kind = found
        section = values
        for part in sections:
            section = section[part]
        section[name] = _as_text_where_due(value, kind)
        try:
            msgspec.convert(values, Settings, strict=False)
        except msgspec.ValidationError as error:
            allowed = " or ".join(map(_allowed, _alternatives(kind)))
            raise SettingsError(
                f"{source} has a wrong value for {key!r}. Give {allowed}."
            ) from error
    return msgspec.convert(values, Settings, strict=False)


def as_overrides(keywords: Mapping[str, Any]) -> list[Override]:
    """A section, such as privacy={"epsilon": 4}, changes only the settings that it names."""
    kinds, overrides = _types(), list[Override]()
    for key, value in keywords.items():
        if isinstance(value, Mapping) and key not in kinds:
            overrides += [(f"{key}.{name}", each) for name, each in value.items()]
        else:
            overrides.append((key, value))
    return overrides


def all_among(overrides: Sequence[Override], starts: tuple[str, ...]) -> bool:
    """Whether each begins with one of `starts`, such as "reading." or "seed="."""
    return all(
        (each if isinstance(each, str) else f"{each[0]}=").startswith(starts) for each in overrides
    )


def describe_settings() -> Iterator[tuple[str, str, str]]:
    """Every setting's name, default and meaning."""
    for key, field in _fields(msgspec.inspect.type_info(Settings)):
        value = field.default_factory() if callable(field.default_factory) else field.default
        yield key, _typed(value), field.type.extra_json_schema["description"]


def changed_settings(settings: Settings) -> Iterator[str]:
    """Each setting that is not at its default, as key=value."""
    for key, default, _ in describe_settings():
        if (value := _typed(attrgetter(key)(settings))) != default:
            yield f"{key}={value}"


def _setting(key: str, kinds: Mapping[str, Any]) -> tuple[list[str], Any] | None:
    """The path and type of a setting, or of one entry of it, whose own name may hold dots."""
    if key in kinds:
        return key.split("."), kinds[key]
    for name, kind in kinds.items():
        if isinstance(kind, msgspec.inspect.DictType) and key.startswith(f"{name}."):
            return [*name.split("."), key.removeprefix(f"{name}.")], kind.value_type
    return None


@cache
def _types() -> Mapping[str, Any]:
    return {key: field.type.type for key, field in _fields(msgspec.inspect.type_info(Settings))}


def _typed(value: Any) -> str:
    return msgspec.json.encode(value).decode().replace('"', "")


def _fields(kind: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in kind.fields:
        if isinstance(field.type, msgspec.inspect.StructType):
            yield from _fields(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


def _parsed(override: str) -> tuple[str, Any]:
    """A bare word or number is taken as in a study file. Hydra, slow to load, parses the rest."""
    if bare := BARE.fullmatch(override):
        return bare[1], None if bare[2].lower() == "null" else bare[2]

    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        parsed = OverridesParser.create().parse_override(override)
    except HydraException as error:
        raise SettingsError(
            f"{override!r} is not a setting. Write key=value, such as seed=1, and put text with "
            "spaces or signs in quotes, such as \"reading.missing=['n.a.','?']\"."
        ) from error
    if parsed.is_sweep_override() or parsed.is_delete():
        raise SettingsError(f"{override!r} must give one value. Write a list as [a,b].")
    return parsed.key_or_group, parsed.value()


def _read_study(path: Path) -> Iterator[tuple[str, str, Any]]:
    """Each setting's place, name and value as written: YAML would make `yes` true and 010 eight."""
    try:
        study = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise SettingsError(
            f"{where} is not valid YAML. Write 'key: value' lines in UTF-8, indent with spaces, "
            "close every bracket and quote, and quote text that starts with *."
        ) from error
    if study is None:
        return
    if not isinstance(study, yaml.MappingNode):
        raise SettingsError(f"{path} must list settings as 'key: value' lines.")
    seen = set()
    for line, key, node in _flattened(study):
        if key in seen:
            raise SettingsError(f"{path}, line {line} repeats the setting {key!r}. Keep one.")
        seen.add(key)
        yield f"{path}, line {line}", key, _written(node)


def _flattened(section: yaml.Node, prefix: str = "") -> Iterator[tuple[int, str, yaml.Node]]:
    """Down to single entries of a mapping, so that each has its own line and may not repeat."""
    kinds = _types()
    for name, node in section.value:
        key = f"{prefix}{name.value}"
        has_entries = isinstance(kinds.get(key), msgspec.inspect.DictType)
        if isinstance(node, yaml.MappingNode) and (has_entries or not prefix):
            yield from _flattened(node, f"{key}.")
        else:
            yield name.start_mark.line + 1, key, node


def _written(node: yaml.Node) -> Any:
    """No setting takes a mapping here, or a list within a list: those are left to be refused."""
    if isinstance(node, yaml.SequenceNode):
        return [_written(item) if isinstance(item, yaml.ScalarNode) else {} for item in node.value]
    if isinstance(node, yaml.MappingNode):
        return {}
    return None if node.tag.endswith(":null") else node.value


def _allowed(kind: Any) -> str:
    """The values of one type, in words."""
    if choices := getattr(kind, "values", ()):
        return " or ".join(map(str, choices))
    if isinstance(kind, msgspec.inspect.DictType):
        return f"pairs such as {{name:value}}, where each value is {_allowed(kind.value_type)}"
    limits = [
        f"{words} {limit:,.15g}"
        for bound, words in BOUNDS.items()
        if (limit := getattr(kind, bound, None)) is not None
    ]
    noun = NOUNS.get(type(kind), "a value as `mosaic settings` describes")
    return f"{noun} ({', '.join(limits)})" if limits else noun


def _alternatives(kind: Any) -> Sequence[Any]:
    return getattr(kind, "types", (kind,))


def _as_text_where_due(value: Any, kind: Any) -> Any:
    """A level or a missing code such as -999 is text, though it parses as a number."""
    if isinstance(kind, msgspec.inspect.VarTupleType):
        items = value if isinstance(value, list | tuple) else [value]
        return [_as_text_where_due(item, kind.item_type) for item in items]
    if isinstance(kind, msgspec.inspect.DictType) and isinstance(value, dict):
        return {str(key): _as_text_where_due(each, kind.value_type) for key, each in value.items()}
    is_text = any(isinstance(each, msgspec.inspect.StrType) for each in _alternatives(kind))
    return str(value) if is_text and isinstance(value, int | float) else value


def _hint(key: str, kinds: Mapping[str, Any]) -> str:
    close = [name for name in kinds if key in name.split(".")]
    close = close or difflib.get_close_matches(key, list(kinds), n=1)
    return f"Did you mean {' or '.join(close)}?" if close else "`mosaic settings` lists them all."
