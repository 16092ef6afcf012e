"""The CPU against a CUDA GPU on one machine: time, and how far the results differ.

python -m benchmarks.gpu [neural] [pretrained]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
import torch
from PIL import Image

from mosaic_client.scoring import score_folder
from mosaic_shared.model.store import load_model

SITES, MODALITIES, FACTORS = 4, 3, 8
# Rows a site, columns a modality, and settings.
STUDIES = {
    "usual": (500, 20, []),
    "large": (10_000, 100, ["neural.width=1024", "neural.batch_size=4096"]),
}
ITEMS, BATCH = 128, 16


def write_sites(folder: Path, rows: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(MODALITIES, FACTORS, columns)) / 2
    for site in range(SITES):
        (here := folder / f"site{site}").mkdir(parents=True)
        factors, ids = rng.normal(size=(rows, FACTORS)), pl.Series("id", range(rows))
        for modality, loading in enumerate(loadings):
            values = np.tanh(factors @ loading) + 0.3 * rng.normal(size=(rows, columns))
            table = pl.DataFrame(values.round(3), [f"m{modality}_{c}" for c in range(columns)])
            table = table.insert_column(0, ids).filter(rng.random(rows) >= 0.15 * modality)
            table.write_csv(here / f"m{modality}.csv")
        event = rng.logistic(size=rows) < factors[:, :3].sum(axis=1)
        pl.DataFrame({"id": ids, "event": event}).write_csv(here / "labels.csv")


def simulate(data: Path, run: Path, *overrides: str) -> np.ndarray:
    """Print the run's figures, and return the first site's predictions."""
    command = [sys.executable, "-m", "mosaic", "simulate", str(data), "--outcome", "event"]
    command += ["--out", str(run), "encoder=neural", *overrides]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    results, model = json.loads((run / "metrics.json").read_bytes()), load_model(run / "model")
    print(
        f"{run.name}: {seconds:.1f} s, {results['rounds']} rounds, "
        f"last loss {results['loss_curve'][-1]['training']['total']:.6f}, "
        f"kept {[at for at, step in enumerate(results['loss_curve']) if step['kept']][-1:]}, "
        f"AUROC {results['overall']['auroc']:.5f}"
    )
    scored = score_folder(model, data / "site0", model.settings.reading, accept_units=True)
    return scored.table["prediction"].to_numpy()


def neural(scratch: Path) -> None:
    for name, (rows, columns, overrides) in STUDIES.items():
        write_sites(data := scratch / name, rows, columns)
        cpu, cuda, again = (
            simulate(data, scratch / f"{name}-{run}-{device}", *overrides, f"device={device}")
            for run, device in enumerate(["cpu", "cuda", "cuda"])
        )
        print(
            f"{name}: largest difference in risk {np.abs(cpu - cuda).max():.1e}, "
            f"between the GPU's runs {np.abs(cuda - again).max():.1e}"
        )


def pretrained(scratch: Path) -> None:
    """Full-sized architectures with random weights. Loading and the first batch are not timed."""
    import transformers as hf

    from mosaic_client.pretrained import encoders

    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{n}" for n in range(1000))]
    texts = [" ".join(rng.choice(words[5:], 254)) for _ in range(ITEMS)]
    images = [scratch / f"{index}.png" for index in range(ITEMS)]
    for path in images:
        Image.fromarray(rng.integers(256, size=(224, 224, 3), dtype=np.uint8)).save(path)
    configs = {"resnet-50": hf.ResNetConfig(), "vit-base": hf.ViTConfig(), "bert": hf.BertConfig()}
    for name, config in configs.items():
        model = hf.AutoModel.from_config(config)  # type: ignore[no-untyped-call]
        model.save_pretrained(folder := scratch / name)
        items: list[Any] = [*texts] if name == "bert" else [*images]
        if name == "bert":
            hf.BertTokenizer(vocab={w: n for n, w in enumerate(words)}).save_pretrained(folder)
        else:
            processor = {"image_processor_type": "ViTImageProcessor", "size": 224}
            (folder / "preprocessor_config.json").write_text(json.dumps(processor))
        rows = {}
        for device in ("cpu", "cuda"):
            with patch.object(encoders, "_device", return_value=device):
                encode = encoders.load_encoder(
                    name, folder, "texts" if name == "bert" else "images"
                )
                encode(items[:BATCH])
                start = time.perf_counter()
                rows[device] = np.vstack(
                    [encode(items[at : at + BATCH]) for at in range(0, ITEMS, BATCH)]
                )
            print(f"{name} on {device}: {ITEMS / (time.perf_counter() - start):.1f} a second")
        difference = np.abs(rows["cpu"] - rows["cuda"]).max() / np.abs(rows["cpu"]).max()
        print(f"{name}: largest difference over largest feature {difference:.1e}")


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores, torch {torch.__version__}")
    for part in sys.argv[1:] or ["neural", "pretrained"]:
        with tempfile.TemporaryDirectory() as folder:
            {"neural": neural, "pretrained": pretrained}[part](Path(folder))
