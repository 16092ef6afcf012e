"""A model on disk: a folder with model.json and the safetensors file that it names."""

import hashlib
import json
from pathlib import Path
from typing import Any

import msgspec
import safetensors.numpy

from mosaic_shared.errors import ModelError
from mosaic_shared.files import write_atomically
from mosaic_shared.model.model import Model
from mosaic_shared.records import from_parts, to_parts

FORMAT_VERSION = 1
INDEX = "model.json"


def save_model(model: Model, folder: Path) -> None:
    """The index is written last and names its arrays, so a crash leaves the old model whole."""
    plain, arrays = to_parts(model)
    data = safetensors.numpy.save(arrays)
    checksum = _checksum(plain, data)
    target = _arrays_path(folder, checksum)
    write_atomically(target, data)
    index = {"format_version": FORMAT_VERSION, "sha256": checksum, "model": plain}
    text = json.dumps(index, ensure_ascii=False).encode()
    write_atomically(folder / INDEX, msgspec.json.format(text, indent=1))
    for stale in set(folder.glob("arrays-*.safetensors")) - {target}:
        stale.unlink()


def load_model(folder: Path) -> Model:
    if not (folder / INDEX).is_file():
        raise ModelError(
            f"{folder} is not a saved model: it has no {INDEX}. "
            "Give a model's folder, such as RUN/model or RUN/sites/<site>/model."
        )
    try:
        index = json.loads((folder / INDEX).read_bytes())
        if index["format_version"] != FORMAT_VERSION:
            raise ModelError(
                f"{folder / INDEX} has format version {index['format_version']}, and this release "
                f"reads version {FORMAT_VERSION}. Upgrade MOSAIC to open it."
            )
        data = _arrays_path(folder, index["sha256"]).read_bytes()
        if _checksum(index["model"], data) != index["sha256"]:
            raise ValueError("the checksum differs")
        return from_parts(index["model"], safetensors.numpy.load(data), Model)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"The model in {folder} is damaged: {INDEX} or its safetensors file is missing, cut "
            "or changed. Copy the whole folder again, or rerun the study."
        ) from error


def _checksum(plain: Any, arrays: bytes) -> str:
    return hashlib.sha256(json.dumps(plain).encode() + arrays).hexdigest()


def _arrays_path(folder: Path, checksum: str) -> Path:
    return folder / f"arrays-{bytes.fromhex(checksum)[:6].hex()}.safetensors"
