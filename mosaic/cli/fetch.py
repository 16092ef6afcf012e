"""The one command that downloads anything."""

from pathlib import Path
from typing import Annotated

import typer

from mosaic.cli.common import Command, command_group
from mosaic_shared.errors import SettingsError

top = command_group()


@top.command(cls=Command)
def fetch(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", hidden=True)] = None,
    study: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Fetch the models of a study.yaml or study.json."),
    ] = None,
) -> None:
    """Download the pretrained model NAME from Hugging Face, and print its digest.

    Only safetensors and configuration files are downloaded. NAME may also be a folder.
    Sites that print the same digest hold the same model.
    """
    from mosaic import display
    from mosaic_client import pretrained

    if not (name or study):
        raise SettingsError("Name a model, as in `mosaic fetch microsoft/resnet-50`, or a --study.")
    names = [*([name] if name else []), *(_models(study) if study else [])]
    if not names:
        display.say(f"{study} names no pretrained model, so there is nothing to fetch.")
    for each in dict.fromkeys(names):
        display.say(f"{each} is in {pretrained.fetch(each)}")
        display.say(f"Digest: {pretrained.weights_digest(each)}", "bold")


def _models(path: Path) -> list[str]:
    from mosaic.config import resolve_settings
    from mosaic_shared.study.documents import Proposal, load_document

    if path.suffix.lower() == ".json":
        return [*load_document(path, Proposal).study.settings.pretrained.values()]
    return [*resolve_settings(path).pretrained.values()]
