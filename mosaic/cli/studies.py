"""The commands for one machine."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from mosaic.cli.common import (
    Command,
    EventColumn,
    File,
    Folder,
    OutcomeColumn,
    Overrides,
    Overwrite,
    RunFolder,
    SettingsFile,
    command_group,
    study_settings,
)
from mosaic_shared.errors import MosaicError

app = command_group()

SiteData = Annotated[Path, typer.Option(metavar="SITE_DIR", help="One CSV file a modality.")]
AcceptUnits = Annotated[
    bool, typer.Option("--accept-units", help="Go on if a column looks to be in other units.")
]


@app.command(cls=Command)
def demo(
    context: typer.Context,
    overrides: Overrides = None,
    out: RunFolder = Path("runs/demo"),
    overwrite: Overwrite = False,
) -> None:
    """Make five synthetic hospitals and run a study on them.

    Their files stay in RUN/data, as an example of the layout that `simulate` reads.
    KEY=VALUE changes a setting, such as preset=paper; `mosaic settings` lists them.
    """
    from mosaic.demo import OUTCOME, write_demo_data
    from mosaic.display import say
    from mosaic.run_folder import check_free

    data = out / "data"
    check_free(out, overwrite=overwrite)
    if data.exists() and not (data / ".demo").exists():
        raise MosaicError(f"{data} exists, and is not the demo's. Give another --out.")
    data.mkdir(parents=True, exist_ok=True)
    (data / ".demo").touch()
    write_demo_data(data)
    simulate(context, data, out, overrides, OUTCOME, overwrite=overwrite)
    model, site = out / "sites" / "north" / "model", data / "north"
    say(f"The synthetic hospitals' files are in {data}. Next, score one hospital's patients:")
    say(f"  {shlex.join(['mosaic', 'predict', str(model), '--data', str(site)])} --out risks.csv")


@app.command(cls=Command)
def simulate(
    context: typer.Context,
    data: Folder,
    out: RunFolder,
    overrides: Overrides = None,
    outcome: OutcomeColumn = None,
    event: EventColumn = None,
    study: SettingsFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a federated study on one machine.

    DATA holds one folder for each site:

    \b
      <site>/<modality>.csv  `id` and its columns; no row = not observed
      <site>/labels.csv      `id`, outcomes, optional `split` and `patient`

    KEY=VALUE changes a setting, such as preset=paper or seed=1, and wins over --study.
    `mosaic settings` lists them.

    \b
    Example:
      mosaic simulate data --outcome death --out runs/first
    """
    from mosaic import display, simulation

    settings = study_settings(outcome, study, overrides, event)
    with display.progress():
        run = simulation.simulate(data, out, settings, overwrite=overwrite, workers=context.obj)
    display.show_run(run)


@app.command(cls=Command)
def rehearse(
    data: Folder,
    out: RunFolder,
    overrides: Overrides = None,
    outcome: OutcomeColumn = None,
    event: EventColumn = None,
    study: SettingsFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Run `simulate` between real processes, with real keys and TLS, on loopback.

    It takes the same arguments and writes the same RUN folder. The default, runtime=direct, runs
    `serve` and `join`; runtime=flower runs Flower's SuperLink and SuperNodes.
    """
    from mosaic.deployment.spawner import Spawner

    with closing(Spawner()) as spawner:  # first, so that it loads while this process does
        from mosaic import display
        from mosaic.deployment import rehearsal

        chosen = [word for word in overrides or () if word.startswith("runtime=")]
        others = [word for word in overrides or () if word not in chosen]
        settings = study_settings(outcome, study, others, event)
        runtime = chosen[-1].removeprefix("runtime=") if chosen else "direct"
        with display.progress():
            run = rehearsal.rehearse(data, out, settings, runtime, spawner, overwrite=overwrite)
    display.show_run(run)


@app.command(cls=Command)
def predict(
    model: Folder,
    data: SiteData,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write predictions.")],
    overrides: Overrides = None,
    accept_units: AcceptUnits = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each modality's contribution to the prediction.")
    ] = False,
) -> None:
    """Score new patients with a saved model.

    MODEL is a site's own RUN/sites/<site>/model, or the coordinator's RUN/model. Needs no labels
    and no network. Writes each patient's id, pattern, prediction, 90% interval and flags.

    KEY=VALUE changes how files are read, such as reading.encoding=cp1252, or survival's horizon.

    \b
    Example:
      mosaic predict runs/first/sites/north/model --data new --out risks.csv
    """
    from mosaic import display, prediction

    scored = prediction.predict(
        model, data, out, overrides or (), accept_units=accept_units, explain=explain
    )
    for warning in scored.warnings:
        display.alert("Warning", warning)
    count = len(scored.table)
    display.say(f"Wrote {count:,} prediction{'' if count == 1 else 's'} to {out}.")


@app.command(cls=Command)
def calibrate(
    model: Folder,
    data: SiteData,
    out: Annotated[
        Path, typer.Option(metavar="MODEL2", help="A new folder for the adapted model.")
    ],
    overrides: Overrides = None,
    accept_units: AcceptUnits = False,
) -> None:
    """Adapt the coordinator's MODEL to a hospital that took no part, on its own labels.

    Needs no network, and sends nothing. It shows how both models do on the site's test rows;
    test_fraction=0 then calibrates on all rows.
    """
    from mosaic import calibration, display

    figures, notes = calibration.calibrate(
        model, data, out, overrides or (), accept_units=accept_units
    )
    display.show_table("Model", list(figures.items()))
    for note in notes:
        display.alert("Note", note)
    display.say(f"Saved the calibrated model in {out}.")


@app.command(cls=Command)
def evaluate(
    model: Folder,
    data: SiteData,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report.")],
    overrides: Overrides = None,
    split: Annotated[
        Literal["all", "test"], typer.Option(help="All labelled rows, or only the test rows.")
    ] = "all",
    accept_units: AcceptUnits = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the report, metrics and tables in DIR.")
    ] = False,
) -> None:
    """Validate a saved MODEL on new labelled data, without changing it.

    Needs no network, and sends nothing. Writes DIR/report.html, DIR/metrics.json and DIR/tables.

    KEY=VALUE sets subgroups, baseline, threshold, horizon, report, privacy.min_count or reading.*.

    \b
    Example:
      mosaic evaluate runs/first/model --data new --out validation subgroups=[sex]
    """
    from mosaic import display, validation

    results, warnings = validation.validate(
        model,
        data,
        out,
        overrides or (),
        test_only=split == "test",
        accept_units=accept_units,
        overwrite=overwrite,
    )
    cells = [("All", results.overall)]
    for name, levels in results.by_subgroup.items():
        cells += [
            (f"{name}: {level}", metrics) for level, metrics in levels.items() if metrics.rows
        ]
    display.show_table("Patients", cells)
    for warning in warnings:
        display.alert("Warning", warning)
    written = [name for name in validation.PRODUCTS if (out / name).exists()]
    display.say(f"Saved in {out}: {', '.join(written)}.")


@app.command(cls=Command)
def ledger(
    file: File,
    receipts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The coordinator's receipts.json, to check against too."),
    ] = None,
) -> None:
    """Show what left a site, and check that the record is whole.

    FILE is a site's ledger.jsonl. Fails if a line was changed, added or cut.
    """
    from mosaic.ledger_view import show_ledger

    show_ledger(file, receipts)


@app.command(cls=Command)
def settings() -> None:
    """List every setting, with its default and its meaning."""
    from mosaic.config import describe_settings
    from mosaic.display import say

    for key, default, meaning in describe_settings():
        say(f"{key}={default}", "bold")
        say(f"    {meaning}")
