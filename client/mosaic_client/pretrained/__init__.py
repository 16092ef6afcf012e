"""Features from a pretrained model, named as on Hugging Face or by its folder.

Only `fetch` uses the network. PyTorch and transformers load when a feature is not in the cache.
"""

from mosaic_client.pretrained.features import embed_images, embed_texts
from mosaic_client.pretrained.weights import fetch, weights_digest

__all__ = ["embed_images", "embed_texts", "fetch", "weights_digest"]
