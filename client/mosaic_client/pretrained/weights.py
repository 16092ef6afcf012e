"""A model's files: downloading them, finding them offline, and their digest."""

import hashlib
import os
import re
import shlex
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from mosaic_shared.errors import DataError

WEIGHTS = ["model.safetensors", "model-*.safetensors"]
TOKENIZERS = [
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
    "tokenizer.model",
]
# All that is downloaded and digested. None of these formats can hold code.
FILES = [
    *WEIGHTS,
    *TOKENIZERS,
    "added_tokens.json",
    "config.json",
    "merges.txt",
    "model.safetensors.index.json",
    "preprocessor_config.json",
    "processor_config.json",
    "special_tokens_map.json",
    "tokenizer_config.json",
]
PICKLES = ["*.bin", "*.pt", "*.pth", "*.ckpt", "*.pkl"]
HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


class PretrainedError(DataError):
    """A pretrained model is absent or cannot be used."""


def fetch(name: str) -> Path:
    """Download the model unless `name` is a folder, and return its folder."""
    if folder := _own_folder(name):
        return folder
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, allow_patterns=FILES))
    except Exception as error:  # the hub's and its HTTP client's errors share no base
        raise PretrainedError(
            f"{name} could not be downloaded from Hugging Face ({first_line(error)}). Check the "
            "name and the connection, and set HF_TOKEN if the model is gated. Without a "
            "connection, fetch it on another computer and copy its folder here."
        ) from error
    if not matching(folder, WEIGHTS):
        raise PretrainedError(
            f"{name} has no model.safetensors on Hugging Face. Other formats can run code when "
            "they load, so choose a model that is published as safetensors."
        )
    return folder


def locate(name: str) -> Path:
    """The model's folder on this computer, found without the network."""
    if folder := _own_folder(name):
        return folder
    from huggingface_hub import snapshot_download

    absent = PretrainedError(
        f"The pretrained model {name} is not on this computer. "
        f"Download it with `mosaic fetch {shlex.quote(name)}`."
    )
    try:
        folder = Path(snapshot_download(name, allow_patterns=FILES, local_files_only=True))
    except (OSError, ValueError) as error:
        raise absent from error
    if not (matching(folder, WEIGHTS) and (folder / "config.json").is_file()):
        raise absent
    return folder


def weights_digest(name: str) -> str:
    """SHA-256 of what `sha256sum` prints for the model's files, in order of name."""
    files = matching(locate(name), FILES)
    lines = (f"{_digest(file, _version(file))}  {file.name}\n" for file in files)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def matching(folder: Path, patterns: list[str]) -> list[Path]:
    found = (file for pattern in patterns for file in folder.glob(pattern) if file.is_file())
    return sorted(found, key=lambda file: file.name)


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def _version(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def _digest(file: Path, version: tuple[int, ...]) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _own_folder(name: str) -> Path | None:
    """The checked folder that `name` gives, or None for a Hugging Face name."""
    if not find_spec("transformers"):
        raise PretrainedError(
            f"The model {name} needs MOSAIC's `pretrained` extra. In MOSAIC's folder, run "
            '`pip install -c constraints.txt ".[pretrained]"`.'
        )
    # The libraries read these once, on import. Hub kernels are downloaded code.
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", USE_HUB_KERNELS="0")
    folder = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises for an unknown user)
    if not (name and folder.is_dir()):
        if HUB_NAME.fullmatch(name):
            return None
        raise PretrainedError(
            f"{name!r} is neither a folder nor a Hugging Face name such as microsoft/resnet-50. "
            "Correct the setting `pretrained`."
        )
    if not matching(folder, WEIGHTS) and matching(folder, PICKLES):
        raise PretrainedError(
            f"{folder} holds its weights only as a pickle, which can run code when it loads. "
            "Get the model as model.safetensors."
        )
    if not (matching(folder, WEIGHTS) and (folder / "config.json").is_file()):
        raise PretrainedError(
            f"{folder} lacks config.json or model.safetensors. "
            "Name the folder that holds both, as transformers' save_pretrained writes them."
        )
    return folder
