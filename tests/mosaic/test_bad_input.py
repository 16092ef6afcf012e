"""Each mistake gets one message with its place and its fix, and leaves no run behind."""

import json
import shutil

import polars as pl
import pytest

from tests.support import MODALITIES, cohort, write_site, write_sites


@pytest.fixture
def site(tmp_path):
    return write_sites(cohort(), tmp_path / "data") / "site01"


def edit(path, change):
    change(pl.read_csv(path, infer_schema=False)).write_csv(path)


def set_row_5(path, column, text):
    edit(path, lambda table: table.with_columns(table[column].scatter(3, text)))


@pytest.mark.parametrize(
    ("file", "column", "text", "fix"),
    [
        ("labs.csv", "sodium", "haemolysed", "reading.missing"),
        ("labs.csv", "crp", "12 mg", "Keep only the number"),
        ("labs.csv", "crp", "inf", "infinite"),
        ("labs.csv", "crp", "1e999", "infinite"),
        ("labs.csv", "crp", "1e200", "Correct or empty"),
        ("labs.csv", "id", "", "Fill it in"),
        ("labels.csv", "died", "unknown", "Correct or empty"),
        ("labels.csv", "died", "-inf", "infinite"),
        ("labels.csv", "died", "9", "0 or 1"),
        ("labels.csv", "split", "validation", "train or test"),
    ],
)
def test_a_bad_cell(simulate_cli, site, tmp_path, file, column, text, fix):
    set_row_5(site / file, column, text)
    simulate_cli().refused(site / file, "row 5", repr(column), fix)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("file", ["labs.csv", "labels.csv"])
def test_a_repeated_id(simulate_cli, site, file):
    set_row_5(site / file, "id", pl.read_csv(site / file)["id"][0])
    simulate_cli().refused(site / file, "row 5", "'id'", "row 2", "Keep one")


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        ("labs.csv", lambda t: t.drop("crp"), ["site01", "'crp'", "add the column"]),
        ("labs.csv", lambda t: t.with_columns(CRP="crp"), ["'CRP'", "Rename or remove"]),
        ("labs.csv", lambda t: t.with_columns(died=1), ["'died'", "never a feature"]),
        ("labs.csv", lambda t: t.rename({"id": "mrn"}), ["no 'id' column"]),
        ("history.csv", lambda t: t.with_columns(smoker=pl.lit("no")), ["'smoker'", "alike"]),
        ("labels.csv", lambda t: t.with_columns(id="0" + pl.col("id")), ["leading zeros"]),
        ("labels.csv", lambda t: t.with_columns(patient=1), ["row", "'split'", "one side"]),
    ],
)
def test_a_bad_column(simulate_cli, site, file, change, words):
    edit(site / file, change)
    simulate_cli().refused(file, *words)


def test_no_such_outcome(cli, simulate_cli, site, tmp_path):
    simulate_cli(outcome="death").refused("labels.csv", "'death'", "y, died")
    cli("simulate", site.parent, "--out", tmp_path / "run").refused("--outcome")


def test_an_outcome_in_words_needs_its_event(simulate_cli):
    frame = cohort().with_columns(pl.col("died").replace_strict({0: "alive", 1: "dead"}))
    simulate_cli(frame).refused("labels.csv", "'died'", "event_level=")
    simulate_cli(None, "event_level=died").refused("labels.csv", "no cell is 'died'")


@pytest.mark.parametrize(
    "change", [{"died": None}, {"split": pl.lit("test")}, {"died": 0}], ids=["empty", "test", "0"]
)
def test_nothing_to_learn_from(simulate_cli, change):
    simulate_cli(cohort().with_columns(**change)).refused("'died'")


def test_empty_folders(simulate_cli, tmp_path):
    data = tmp_path / "data"
    simulate_cli().refused(data, "not a folder")
    data.mkdir()
    simulate_cli().refused(data, "no site", "one folder a site")
    (data / "west").mkdir()
    simulate_cli(cohort()).refused(data / "west", "no modality file")


def test_a_legacy_code_page_is_named_then_read(simulate_cli, site):
    path = site / "history.csv"
    path.write_bytes(path.read_text().replace("medical", "médical").encode("cp1252"))
    simulate_cli().refused(path, "reading.encoding=cp1252")
    simulate_cli(None, "reading.encoding=cp1252").succeeded()


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("sed=1", ["'sed'", "Did you mean seed?"]),
        ("test_fraction=20", ["'test_fraction'", "under 1"]),
        ("reading.encoding=klingon", ["klingon", "utf-8"]),
        ("reading.categorical=[wart]", ["'wart'"]),
        ("--study=absent.yaml", ["absent.yaml", "Check the path"]),
    ],
)
def test_a_bad_setting(simulate_cli, site, argument, words):
    simulate_cli(None, argument).refused(*words)


def test_a_bad_study_file(simulate_cli, tmp_path):
    (study := tmp_path / "study.yaml").write_text("seed: 1\npreset: papers\n")
    simulate_cli(None, "--study", study).refused(study, "line 2", "'preset'", "default or paper")


def changed_index(path):
    index = json.loads(path.read_bytes())
    index["model"]["settings"]["seed"] = 5
    path.write_text(json.dumps(index))


@pytest.mark.parametrize(
    ("file", "damage", "fix"),
    [
        ("model.json", lambda p: p.unlink(), "RUN/model"),
        ("model.json", lambda p: p.write_bytes(p.read_bytes()[:99]), "Copy the whole folder"),
        ("model.json", lambda p: p.write_bytes(b"[]"), "Copy the whole folder"),
        ("model.json", lambda p: p.write_bytes(b'{"format_version": 99}'), "Upgrade"),
        ("model.json", changed_index, "Copy the whole folder"),
        ("*.safetensors", lambda p: p.unlink(), "Copy the whole folder"),
        ("*.safetensors", lambda p: p.write_bytes(p.read_bytes()[:-1]), "Copy the whole folder"),
    ],
)
def test_a_damaged_model(predict_cli, trained_model, site, tmp_path, file, damage, fix):
    model = shutil.copytree(trained_model, tmp_path / "model")
    damage(next(model.glob(file)))
    finished, table = predict_cli(model, site)
    finished.refused(model, fix)
    assert table is None


def test_bad_files_to_score(predict_cli, trained_model, site, tmp_path):
    set_row_5(site / "labs.csv", "crp", "high")
    predict_cli(trained_model, site)[0].refused(site / "labs.csv", "row 5", "'crp'")
    edit(site / "labs.csv", lambda table: table.drop("crp"))
    predict_cli(trained_model, site)[0].refused(site / "labs.csv", "'crp'", "Rename or add")
    other = write_site(cohort(), tmp_path / "other", {"bloods": MODALITIES["labs"]})
    predict_cli(trained_model, other)[0].refused(other, "labs.csv")
    predict_cli(trained_model, site, "seed=1")[0].refused("reading.*")
