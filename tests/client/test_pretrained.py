import io
import json
import logging
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers as hf
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rich.console import Console
from typer.testing import CliRunner

from mosaic import display
from mosaic.cli.fetch import top
from mosaic_client.pretrained import (
    embed_images,
    embed_texts,
    encoders,
    features,
    fetch,
    weights,
    weights_digest,
)
from mosaic_client.pretrained.weights import PretrainedError
from mosaic_shared.errors import DataError

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "fever", "cough", "rash", "a"]
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    monkeypatch.setenv("MOSAIC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(features, "_encoders", {})
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("network used"))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    bert = hf.BertConfig(vocab_size=len(WORDS), max_position_embeddings=16, **TINY)
    hf.BertForMaskedLM(bert).save_pretrained(root / "bert")
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    hf.BertTokenizer(vocab=vocabulary, model_max_length=8).save_pretrained(root / "bert")
    resnet = hf.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1])
    hf.ResNetModel(resnet).save_pretrained(root / "resnet")
    # A classifier's checkpoint has no pooling layer.
    vit = hf.ViTConfig(image_size=32, patch_size=16, **TINY)
    hf.ViTForImageClassification(vit).save_pretrained(root / "vit")
    for name in ("resnet", "vit"):
        processor = {"image_processor_type": "ViTImageProcessor", "size": 32}
        (root / name / "preprocessor_config.json").write_text(json.dumps(processor))
    return root


@pytest.fixture
def bert(models, tmp_path):
    return shutil.copytree(models / "bert", tmp_path / "bert")


@pytest.fixture
def pictures(tmp_path):
    random = np.random.default_rng(0)
    paths = [tmp_path / f"{index}.png" for index in range(3)]
    for path in paths:
        Image.fromarray(random.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(path)
    return paths


def test_a_text_is_the_mean_over_the_tokens_of_its_windows(bert):
    model = hf.BertModel.from_pretrained(bert).eval()

    def mean(*windows):
        states = [model(torch.tensor([[2, *ids, 3]])).last_hidden_state[0] for ids in windows]
        return torch.cat(states).mean(0).detach().numpy()

    texts = ["fever " * 6 + "cough " * 6 + "rash", "", "cough", "cough"]
    expected = [mean([5] * 6, [6] * 6, [7]), mean([]), mean([6]), mean([6])]
    assert_allclose(embed_texts(str(bert), texts), expected, atol=1e-5)
    assert embed_texts(str(bert), []).shape == (0, 8)


@pytest.mark.parametrize("name", ["resnet", "vit"])
def test_an_image_matches_the_model_run_alone(models, pictures, name):
    model = hf.AutoModel.from_pretrained(models / name).eval()
    rows = embed_images(str(models / name), pictures)
    for row, path in zip(rows, pictures, strict=True):
        pixels = torch.tensor(np.array(Image.open(path))).permute(2, 0, 1)[None] / 127.5 - 1
        output = model(pixels)
        expected = output.last_hidden_state[0, 0] if name == "vit" else output.pooler_output
        assert_allclose(row, expected.detach().flatten(), atol=1e-5)
    assert embed_images(str(models / name), []).shape == (0, 8)
    with pytest.raises(DataError, match=r"gone\.png is missing"):
        embed_images(str(models / name), [models / "gone.png"])


def test_the_cache_follows_content_and_is_private(models, pictures, tmp_path, monkeypatch):
    name = str(models / "resnet")
    first = embed_images(name, pictures)
    monkeypatch.setattr(features, "_encoder", None)
    shutil.copy(pictures[2], pictures[0])
    assert_array_equal(embed_images(name, pictures), first[[2, 1, 2]])
    assert os.name == "nt" or (tmp_path / "cache/features").stat().st_mode & 0o077 == 0


def test_a_damaged_cache_only_warns(bert, tmp_path, caplog):
    first = embed_texts(str(bert), ["fever"])
    next(tmp_path.glob("cache/features/*")).write_bytes(b"damaged" * 99)
    assert_array_equal(embed_texts(str(bert), ["fever"]), first)
    assert caplog.text.count("cannot be used") == 1


def test_threads_share_one_model(bert, monkeypatch):
    loads, load = [], encoders.load_encoder
    monkeypatch.setattr(encoders, "load_encoder", lambda *args: loads.append(1) or load(*args))
    texts = ["fever " * count for count in range(8)]
    with ThreadPoolExecutor(4) as pool:
        rows = [*pool.map(lambda text: embed_texts(str(bert), [text])[0], texts)]
    assert len(loads) == 1
    assert_array_equal(rows, embed_texts(str(bert), texts))


def test_the_digest_covers_the_model_wherever_it_lies(bert, tmp_path):
    digest, hub = weights_digest(str(bert)), tmp_path / "hub/models--lab--tiny"
    shutil.copytree(bert, hub / "snapshots" / ("0" * 40))
    (hub / "refs").mkdir()
    (hub / "refs/main").write_text("0" * 40)
    (bert / "README.md").write_text("Not part of the model.")
    assert weights_digest("lab/tiny") == weights_digest(str(bert)) == digest
    assert embed_texts("lab/tiny", ["rash"]).shape == (1, 8)
    for name in ("model.safetensors", "config.json", "tokenizer.json"):
        (bert / name).write_bytes((bert / name).read_bytes() + b" ")
        assert digest != (digest := weights_digest(str(bert)))


def test_an_absent_model_or_extra_gives_the_command(monkeypatch):
    with pytest.raises(PretrainedError, match="`mosaic fetch lab/absent`"):
        embed_texts("lab/absent", ["fever"])
    with pytest.raises(PretrainedError, match="neither a folder nor"):
        fetch("./models/typo")
    monkeypatch.setattr(weights, "find_spec", lambda _: None)
    with pytest.raises(PretrainedError, match=r"pip install .*\[pretrained\]"):
        fetch("lab/absent")


def test_pickled_weights_are_refused(bert):
    (bert / "model.safetensors").rename(bert / "pytorch_model.bin")
    with pytest.raises(PretrainedError, match="only as a pickle"):
        embed_texts(str(bert), ["fever"])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"num_hidden_layers": 2}, "its weights lack"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "custom code"),
    ],
)
def test_a_model_that_is_incomplete_or_brings_code_is_refused(bert, change, reason):
    config = bert / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    (bert / "own.py").write_text("raise SystemExit")
    with pytest.raises(PretrainedError, match=reason):
        embed_texts(str(bert), ["fever"])


def test_a_model_for_the_other_medium_is_refused(models, pictures):
    with pytest.raises(PretrainedError, match="cannot encode images"):
        embed_images(str(models / "bert"), pictures)
    with pytest.raises(PretrainedError, match="cannot encode texts"):
        embed_texts(str(models / "resnet"), ["fever"])


def test_importing_loads_no_heavy_library():
    code = "import sys, mosaic_client.pretrained; print({'torch', 'transformers'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_command_prints_the_digest_of_a_studys_model(bert, tmp_path):
    (tmp_path / "study.yaml").write_text(f"pretrained:\n  notes: {bert}\n")
    result = CliRunner().invoke(top, ["--study", str(tmp_path / "study.yaml")])
    assert weights_digest(str(bert)) in result.output, result.exception


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(monkeypatch, terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(display, "err", Console(file=io.StringIO(), force_terminal=terminal))
    monkeypatch.setattr(display, "QUIET_SECONDS", -1)
    with display.progress():
        logging.getLogger("mosaic").info("Encoding", extra={"done": 500, "total": 1000})
    shown = display.err.file.getvalue()
    assert "Encoding: 500 of 1,000" in shown
    assert ("━" in shown) == terminal


@pytest.mark.slow
def test_a_fetched_model_knows_synonyms():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    folder = fetch(name)
    assert {file.suffix for file in folder.iterdir()} == {".json", ".txt", ".safetensors"}
    assert weights_digest(name) == weights_digest(str(folder))
    similarity = np.corrcoef(embed_texts(name, ["chest pain", "thoracic ache", "broken toe"]))
    assert similarity[0, 1] > similarity[0, 2] + 0.2
