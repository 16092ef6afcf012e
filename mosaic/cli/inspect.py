"""The commands that look over the data before a study."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mosaic.cli.common import (
    Command,
    EventColumn,
    Folder,
    OutcomeColumn,
    Overrides,
    command_group,
    study_settings,
)
from mosaic_shared.errors import DataError, MosaicError, SettingsError

if TYPE_CHECKING:
    from mosaic_shared.study.settings import Settings

app = command_group()


@app.command(cls=Command)
def init(
    data: Folder,
    overrides: Overrides = None,
    outcome: OutcomeColumn = None,
    event: EventColumn = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path(
        "study.yaml"
    ),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
) -> None:
    """Propose a study for DATA, as a file to edit.

    DATA holds one folder for each site, with one wide table or a file for each modality. It may
    also be one site's folder. KEY=VALUE gives a setting, such as reading.encoding=cp1252.

    \b
    Example:
      mosaic init data --outcome death
      mosaic simulate data --study study.yaml --out runs/first
    """
    import shlex

    from mosaic.display import alert, say
    from mosaic.inspection.proposal import propose
    from mosaic.inspection.study_file import study_text
    from mosaic.inspection.wording import counted, some
    from mosaic_shared.files import write_atomically

    if out.is_dir() or (out.exists() and not overwrite):
        raise MosaicError(f"{out} exists. Give --out another file, or replace it with --overwrite.")
    draft = propose(data, _settings(outcome, event, None, overrides))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, study_text(draft).encode())
    say(f"Wrote {out}.", "bold")
    say(f"  Outcome: {draft.settings.outcome or 'not chosen'}")
    say(f"  Modalities: {some(draft.summaries, 12) or 'none'}")
    if draft.settings.exclude:
        say(f"  Left out: {some(draft.settings.exclude)}")
    for warning in draft.warnings:
        alert("Warning", warning)
    if draft.problems:
        alert("Warning", f"{counted(len(draft.problems), 'problem')} would stop this study:")
    for problem in draft.problems:
        alert("Problem", problem, "red")
    say("Read it and edit it. Then:")
    say(f"  {shlex.join(['mosaic', 'check', str(data), '--study', str(out)])}")


@app.command(cls=Command)
def check(
    data: Folder,
    overrides: Overrides = None,
    outcome: OutcomeColumn = None,
    event: EventColumn = None,
    study: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Settings as YAML, or the coordinator's study.json."),
    ] = None,
) -> None:
    """List every problem in DATA, and show its modalities and patterns.

    DATA holds one folder for each site, or is one site's folder. Nothing is sent or written.
    Fails if a problem would stop the study; warnings alone do not.

    \b
    Example:
      mosaic check data --outcome death
    """
    from mosaic.display import say
    from mosaic.inspection.findings import inspect
    from mosaic.inspection.view import show_findings
    from mosaic.inspection.wording import counted

    if study and _is_document(study):
        if overrides or outcome or event:
            raise SettingsError(f"{study} fixes every setting. Give no other beside it.")
        _check_proposal(data, study)
        return
    settings = _settings(outcome, event, study, overrides)
    findings = inspect(data, settings)
    show_findings(findings, settings)
    if findings.problems:
        problems = counted(len(findings.problems), "problem")
        raise DataError(f"{problems} would stop a study. Each is listed above, with its fix.")
    doubts = len(findings.warnings) + len(findings.leaks)
    say(f"No problem found{', but see the warnings above' if doubts else ''}.", "bold")
    if not settings.outcome:
        say("Give --outcome COL to check labels, leaks and the privacy limits too.")


def _settings(
    outcome: str | None, event: str | None, file: Path | None, overrides: list[str] | None
) -> "Settings":
    """As `study_settings`, but the outcome may be left open."""
    from msgspec.structs import replace

    from mosaic.config import resolve_settings

    settings = resolve_settings(file, overrides or ())
    if outcome or settings.outcome:
        return study_settings(outcome, file, overrides, event)
    return replace(settings, event=event or settings.event)


def _is_document(path: Path) -> bool:
    """A damaged proposal must be refused as one, rather than read as settings."""
    start = path.read_bytes()[:200].lstrip()
    return path.suffix.lower() == ".json" or (start.startswith(b"{") and b'"document"' in start)


def _check_proposal(data: Path, file: Path) -> None:
    from mosaic.deployment.review import checked_files
    from mosaic.display import say
    from mosaic.inspection.findings import inspect
    from mosaic.inspection.view import show_findings
    from mosaic_shared.study.documents import Proposal, load_document

    study = load_document(file, Proposal).study
    if not (findings := inspect(data, study.settings)).problems:
        checked_files(data, study)
        show_findings(findings, study.settings)
        say(f"The files in {data} fit the study.", "bold")
        return
    raise DataError("\n".join(findings.problems))
