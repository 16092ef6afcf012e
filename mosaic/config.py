"""Settings from their defaults, a study file and Hydra's key=value overrides, in that order."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import yaml

from mosaic_shared.errors import SettingsError
from mosaic_shared.study.settings import Settings


def resolve_settings(
    study_file: Path | None = None, overrides: Sequence[str] = (), base: Settings | None = None
) -> Settings:
    values = msgspec.to_builtins(base or Settings())
    kinds = {key: field.type.type for key, field in _fields(msgspec.inspect.type_info(Settings))}
    given = [("The command line", *_parsed(override)) for override in overrides]
    if study_file:
        given[:0] = [(str(study_file), *entry) for entry in _flattened(_read_study(study_file))]
    for source, key, value in given:
        if key not in kinds:
            raise SettingsError(f"{source} has the unknown setting {key!r}. {_hint(key, kinds)}")
        *sections, name = key.split(".")
        section = values
        for part in sections:
            section = section[part]
        section[name] = _as_text_where_due(value, kinds[key])
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).replace("`", "").partition(" - at $.")
        key = where.partition("[")[0]
        choices = [c for kind in _alternatives(kinds[key]) for c in getattr(kind, "values", ())]
        advice = f"Choose from {', '.join(map(str, choices))}" if choices else problem
        raise SettingsError(f"The setting {key!r} has a wrong value. {advice}.") from error


def describe_settings() -> Iterator[tuple[str, str, str]]:
    """Every setting's name, default and meaning."""
    for key, field in _fields(msgspec.inspect.type_info(Settings)):
        default = msgspec.json.encode(field.default).decode().replace('"', "")
        yield key, default, field.type.extra_json_schema["description"]


def _fields(kind: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in kind.fields:
        if isinstance(field.type, msgspec.inspect.StructType):
            yield from _fields(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


def _parsed(override: str) -> tuple[str, Any]:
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


def _read_study(path: Path) -> Mapping[str, Any]:
    try:
        study = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise SettingsError(f"{path} is not valid YAML. Correct this: {error}") from error
    if not isinstance(study, Mapping):
        raise SettingsError(f"{path} must list settings as 'key: value' lines.")
    return study


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _alternatives(kind: Any) -> Sequence[Any]:
    return getattr(kind, "types", (kind,))


def _as_text_where_due(value: Any, kind: Any) -> Any:
    """A level or a missing code such as -999 is text, though it parses as a number."""
    if isinstance(kind, msgspec.inspect.VarTupleType):
        items = value if isinstance(value, list | tuple) else [value]
        return [_as_text_where_due(item, kind.item_type) for item in items]
    is_text = any(isinstance(each, msgspec.inspect.StrType) for each in _alternatives(kind))
    return str(value) if is_text and isinstance(value, int | float) else value


def _hint(key: str, kinds: Mapping[str, Any]) -> str:
    close = [name for name in kinds if key in name.split(".")]
    close = close or difflib.get_close_matches(key, list(kinds), n=1)
    return f"Did you mean {' or '.join(close)}?" if close else "`mosaic settings` lists them all."
