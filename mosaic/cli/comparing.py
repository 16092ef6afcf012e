"""The commands for methods research."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from mosaic.cli.common import (
    Command,
    Folder,
    OutcomeColumn,
    Overrides,
    SettingsFile,
    command_group,
    study_settings,
)
from mosaic_shared.errors import MosaicError

app = command_group()


@app.command(cls=Command)
def compare(
    data: Folder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the table and plot.")],
    overrides: Overrides = None,
    outcome: OutcomeColumn = None,
    methods: Annotated[
        str, typer.Option(metavar="A,B", help="Only these beside MOSAIC, such as paper,fedavg.")
    ] = "",
    seeds: Annotated[
        int, typer.Option(metavar="N", min=1, help="Fits of each neural method to average over.")
    ] = 1,
    event: Annotated[str | None, typer.Option(hidden=True)] = None,
    study: SettingsFile = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the table and plot in DIR.")
    ] = False,
) -> None:
    """Compare MOSAIC with other methods, on one machine.

    DATA and KEY=VALUE are as for `simulate`. Every method gets the same rows and split. Most of
    the others see all sites' rows pooled, and the table says which.

    \b
    Example:
      mosaic compare data --outcome death --out comparison --seeds 5
    """
    settings = study_settings(outcome, study, overrides, event)
    if not all(map(find_spec, ("matplotlib", "sklearn"))):
        raise MosaicError("compare needs an extra. In the clone, run: pip install '.[compare]'")
    from mosaic import display
    from mosaic.comparison import comparing, table

    with display.progress():
        found = comparing.compare(data, out, settings, _names(methods), seeds, overwrite=overwrite)
    table.show_table(found.scores)
    for note in found.notes:
        display.alert("Note", note)
    display.say(f"Saved in {out}: {', '.join(comparing.PRODUCTS)}.")


@app.command(cls=Command)
def split(
    source: Folder,
    out: Annotated[Path, typer.Option(metavar="DATA", help="A new folder for the sites.")],
    overrides: Overrides = None,
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="Make a site of each value of this column.")
    ] = None,
    sites: Annotated[
        int | None, typer.Option(metavar="N", help="Deal the patients to N sites at random.")
    ] = None,
    size_skew: Annotated[
        float, typer.Option(metavar="RATIO", help="The largest site over the smallest.")
    ] = 1.0,
    outcome_skew: Annotated[
        float, typer.Option(metavar="0..1", help="How far the outcome decides a patient's site.")
    ] = 0.0,
    drop: Annotated[
        float, typer.Option(metavar="SHARE", help="The chance that a modality is dropped.")
    ] = 0.0,
    drop_by: Annotated[
        Literal["random", "site", "outcome"],
        typer.Option(help="For each subject, for whole sites, or more as the outcome rises."),
    ] = "random",
    keep: Annotated[str, typer.Option(metavar="A,B", help="Modalities never to drop.")] = "",
    outcome: OutcomeColumn = None,
    study: SettingsFile = None,
) -> None:
    """Split a table or a data folder into sites, for experiments.

    SOURCE is one table, one site's folder, or a folder of sites. A patient's rows stay together.
    KEY=VALUE sets seed, reading.*, or the modalities of one wide table.

    \b
    Example:
      mosaic split cohort --out data --sites 8 --size-skew 5 --drop 0.3 seed=1
    """
    from msgspec.structs import replace

    from mosaic import display, splitting
    from mosaic.config import resolve_settings
    from mosaic_shared.report.formats import percent

    settings = resolve_settings(study, overrides or ())
    made, notes = splitting.split(
        source,
        out,
        splitting.Parting(by, sites, size_skew, outcome_skew),
        splitting.Dropping(drop, drop_by, _names(keep)),
        replace(settings, outcome=outcome or settings.outcome),
    )
    for site in made:
        shares = ", ".join(f"{name} {percent(share)}" for name, share in site.presence.items())
        display.say(f"{site.name}: {site.subjects:,} rows of {site.patients:,} patients; {shares}")
    for note in notes:
        display.alert("Note", note)
    display.say(f"Wrote {len(made):,} site{'s' * (len(made) > 1)} to {out}.")


def _names(text: str) -> tuple[str, ...]:
    return tuple(name for part in text.split(",") if (name := part.strip()))
