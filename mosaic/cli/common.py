"""Arguments that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from mosaic_shared.errors import SettingsError

if TYPE_CHECKING:
    from mosaic_shared.study.settings import Settings

# Typer loses the help of positional arguments, so each command's docstring describes its own.
Folder = Annotated[Path, typer.Argument(hidden=True)]
File = Annotated[Path, typer.Argument(hidden=True)]
Files = Annotated[list[Path], typer.Argument(hidden=True)]
Name = Annotated[str, typer.Argument(hidden=True)]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", hidden=True)]
RunFolder = Annotated[Path, typer.Option(metavar="RUN", help="The folder for the results.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a run that is in RUN.")]
OutcomeColumn = Annotated[
    str | None, typer.Option(metavar="COL", help="The column of labels.csv to predict.")
]
EventColumn = Annotated[
    str | None, typer.Option(metavar="COL", help="For survival: the column that marks an event.")
]
SettingsFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, as YAML.")]


class Command(TyperCommand):
    def get_help(self, ctx: Any) -> str:
        """Typer escapes brackets for Rich even in plain help."""
        return super().get_help(ctx).replace("\\[", "[")


def command_group(summary: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def study_settings(
    outcome: str | None,
    file: Path | None,
    overrides: Sequence[str] | None,
    event: str | None = None,
) -> "Settings":
    from msgspec.structs import replace

    from mosaic.config import resolve_settings

    settings = resolve_settings(file, overrides or ())
    if not (outcome := outcome or settings.outcome):
        raise SettingsError("Name the column of labels.csv to predict, with --outcome COL.")
    settings = replace(settings, outcome=outcome, event=event or settings.event)
    settings.check()
    return settings
