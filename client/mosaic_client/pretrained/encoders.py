"""Running a transformers model from its folder: offline, and with none of its own code."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from mosaic_client.images import load_image
from mosaic_client.pretrained.cache import Row
from mosaic_client.pretrained.weights import TOKENIZERS, PretrainedError, first_line, matching

SEALED: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
MAX_WINDOW = 512  # tokens; attention's cost grows with the square
WINDOWS_AT_ONCE = 16
MAX_ASPECT = 8


class ImageEncoder:
    def __init__(self, folder: Path) -> None:
        if not matching(folder, ["preprocessor_config.json", "processor_config.json"]):
            raise ValueError("it has no preprocessor_config.json")
        # One resizing backend everywhere, so that a site with torchvision gets the same numbers.
        self.processor = transformers.AutoImageProcessor.from_pretrained(
            folder, backend="pil", **SEALED
        )
        model, self.has_pooler = _load_model(folder)
        self.model = getattr(model, "vision_model", model)  # one tower of CLIP and its kin
        if hasattr(self.model.config, "mask_ratio"):
            self.model.config.mask_ratio = 0.0  # a masked autoencoder hides patches at random
        self.width = self._pooled([self._pixels(Image.new("L", (96, 64)))]).shape[1]

    def __call__(self, paths: Sequence[Path]) -> Row:
        pixels = [self._pixels(load_image(path)) for path in paths]
        if len({each.shape for each in pixels}) == 1:
            return self._pooled(pixels)
        # Padding to one size would make a row depend on its batch.
        rows = [self._pooled([each]) for each in pixels]
        return np.array(rows, np.float32).reshape(-1, self.width)

    def _pixels(self, image: Image.Image) -> torch.Tensor:
        # Processors enlarge the short side, which would make a thin strip enormous.
        longest = MAX_ASPECT * min(image.size)
        image = image.resize((min(image.width, longest), min(image.height, longest)))
        grey = getattr(self.model.config, "num_channels", 3) == 1
        array = np.atleast_3d(np.array(image.convert("L" if grey else "RGB")))
        prepared = self.processor(array, input_data_format="channels_last", return_tensors="pt")
        return prepared["pixel_values"]

    @torch.inference_mode()
    def _pooled(self, pixels: list[torch.Tensor]) -> Row:
        # A GPU's default convolutions keep ten bits, and would disagree with a site on a CPU.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            output = self.model(pixel_values=torch.cat(pixels).to(_device()))
        pooled = output.get("pooler_output") if self.has_pooler else None
        if pooled is None:
            states = output.last_hidden_state
            pooled = states.mean((2, 3)) if states.ndim == 4 else states[:, 0]
        return pooled.flatten(1).cpu().numpy()


class TextEncoder:
    def __init__(self, folder: Path) -> None:
        # Without these files transformers makes an empty vocabulary, and says nothing.
        if not matching(folder, TOKENIZERS):
            raise ValueError("it has no tokenizer")
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, **SEALED)
        model, _ = _load_model(folder)
        self.model = getattr(model, "text_model", model)
        if model.config.is_encoder_decoder:
            self.model = model.get_encoder()
        # RoBERTa spends two positions on padding.
        positions = getattr(self.model.config, "max_position_embeddings", MAX_WINDOW + 2) - 2
        self.window = min(MAX_WINDOW, self.tokenizer.model_max_length, positions)
        self.width = self._summed(self._windows("a")).shape[1]

    def __call__(self, texts: Sequence[str]) -> Row:
        windows = [(row, ids) for row, text in enumerate(texts) for ids in self._windows(text)]
        windows.sort(key=lambda window: len(window[1]))
        totals, counts = np.zeros((len(texts), self.width)), np.zeros((len(texts), 1))
        for start in range(0, len(windows), WINDOWS_AT_ONCE):
            batch = windows[start : start + WINDOWS_AT_ONCE]
            for (row, ids), total in zip(batch, self._summed([w for _, w in batch]), strict=True):
                totals[row] += total
                counts[row] += len(ids)
        return (totals / np.maximum(counts, 1)).astype(np.float32)

    def _windows(self, text: str) -> list[list[int]]:
        """Consecutive runs of tokens, each between the marks that the model expects."""
        tokens = self.tokenizer(text, return_special_tokens_mask=True, verbose=False)
        ids, marks = tokens["input_ids"], tokens["special_tokens_mask"]
        if len(ids) <= self.window:
            return [ids] if ids else []
        start, end = marks.index(0), len(ids) - marks[::-1].index(0)
        step = self.window - (len(ids) - (end - start))
        return [
            ids[:start] + ids[at : min(at + step, end)] + ids[end:]
            for at in range(start, end, step)
        ]

    @torch.inference_mode()
    def _summed(self, windows: list[list[int]]) -> Row:
        ids = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(window) for window in windows],
            batch_first=True,
            padding_value=self.tokenizer.pad_token_id or 0,
        ).to(_device())
        mask = torch.arange(ids.shape[1]) < torch.tensor([[len(window)] for window in windows])
        mask = mask.to(_device())
        states = self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        return (states * mask[..., None]).sum(1).cpu().numpy()


def load_encoder(name: str, folder: Path, medium: str) -> Callable[[Sequence[Any]], Row]:
    """Load the model and try it once, so that an unsuitable one fails here."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        return ImageEncoder(folder) if medium == "images" else TextEncoder(folder)
    except Exception as error:  # each architecture fails in its own way
        example = "microsoft/resnet-50" if medium == "images" else "FacebookAI/roberta-base"
        raise PretrainedError(
            f"{name} cannot encode {medium}: {first_line(error)}. Name a complete model that "
            f"transformers runs without the model's own code, such as {example}."
        ) from error


def _load_model(folder: Path) -> tuple[Any, bool]:
    """The model, and whether its pooling layer is trained."""
    model, report = transformers.AutoModel.from_pretrained(
        folder,
        use_safetensors=True,
        dtype=torch.float32,
        attn_implementation="eager",  # else config.json could name a kernel to download
        output_loading_info=True,
        **SEALED,
    )
    # transformers fills absent weights at random, which would differ from site to site.
    if absent := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its weights lack {absent[0]}")
    return model.to(_device()).eval(), not report["missing_keys"]


def _device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"
