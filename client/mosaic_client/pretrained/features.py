"""One row of features for each image or text, computed once."""

import hashlib
import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mosaic_client.images import open_image_file
from mosaic_client.pretrained.cache import FeatureCache, Row
from mosaic_client.pretrained.weights import PretrainedError, locate, weights_digest
from mosaic_shared.arrays import Array

Medium = Literal["images", "texts"]
Encoder = Callable[[Sequence[Any]], Row]

RECIPE = 1  # part of the cache's name: raise it when decoding or pooling changes
BATCH = 16

log = logging.getLogger("mosaic")
# Simulated sites take turns: tokenizers are not thread-safe, and one model fills every core.
_turn = threading.Lock()
_encoders: dict[tuple[Medium, str], Encoder] = {}


def embed_images(name: str, paths: Sequence[Path]) -> Array:
    """The model's pooled features, shape (n, width). No images give shape (0, width)."""
    keys = []
    for path in paths:
        with open_image_file(path) as file:
            keys.append(hashlib.file_digest(file, "sha256").digest())
    return _embed(name, "images", keys, dict(zip(keys, paths, strict=True)))


def embed_texts(name: str, texts: Sequence[str]) -> Array:
    """The mean of the last layer over each text's tokens, shape (n, width)."""
    keys = [hashlib.sha256(text.encode()).digest() for text in texts]
    # Texts of like length share a batch, so that little is spent on padding.
    by_length = sorted(zip(keys, texts, strict=True), key=lambda pair: len(pair[1]))
    return _embed(name, "texts", keys, dict(by_length))


def _embed(name: str, medium: Medium, keys: list[bytes], items: dict[bytes, Any]) -> Array:
    with _turn:
        digest = weights_digest(name)
        if not keys:
            return _encoder(name, medium, digest)([]).astype(np.float64)
        cache = FeatureCache(f"{digest}-{medium}-{RECIPE}")
        rows = cache.read(items)
        absent = [key for key in items if key not in rows]
        for start in range(0, len(absent), BATCH):
            batch = absent[start : start + BATCH]
            encoded = _encoder(name, medium, digest)([items[key] for key in batch])
            if not np.isfinite(encoded).all():
                raise PretrainedError(f"{name} gives features that are not numbers. Use another.")
            cache.write(new := dict(zip(batch, encoded, strict=True)))
            rows |= new
            log.info(f"Encoding {medium}", extra={"done": len(rows), "total": len(items)})
    return np.array([rows[key] for key in keys], dtype=np.float64)


def _encoder(name: str, medium: Medium, digest: str) -> Encoder:
    if (medium, digest) not in _encoders:
        log.info(f"Loading {name}")
        from mosaic_client.pretrained.encoders import load_encoder

        _encoders[medium, digest] = load_encoder(name, locate(name), medium)
    return _encoders[medium, digest]
