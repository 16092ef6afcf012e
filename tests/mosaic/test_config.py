"""Settings from defaults, a study file and overrides."""

import msgspec
import pytest
import yaml

from mosaic.config import describe_settings, resolve_settings
from mosaic_shared.errors import SettingsError
from mosaic_shared.study.settings import Settings


@pytest.fixture
def study(tmp_path):
    def write(text):
        (path := tmp_path / "study.yaml").write_bytes(text)
        return path

    return write


def test_overrides_win_over_the_study_file(study):
    path = study(b"\xef\xbb\xbfseed: 3\r\nranks:\r\n  shared: 2\r\nfirst_stage.penalty: 1e-3\r\n")
    settings = resolve_settings(path, ["seed=4"])
    assert (settings.seed, settings.ranks.shared, settings.first_stage.penalty) == (4, 2, 0.001)


def test_a_saved_study_reads_back(study):
    settings = resolve_settings(overrides=["outcome='null'", "calibration.enabled=false"])
    assert (
        resolve_settings(study(yaml.safe_dump(msgspec.to_builtins(settings)).encode())) == settings
    )
    assert resolve_settings(study(b"# nothing yet\n")) == Settings()


@pytest.mark.parametrize("level", ["yes", "010", "1.50", "2020-01-01"])
def test_text_in_a_study_file_is_taken_as_written(study, level):
    settings = resolve_settings(study(f"event_level: {level}\nreading.missing: [{level}]".encode()))
    assert (settings.event_level, settings.reading.missing) == (level, (level,))


def test_codes_on_the_command_line_are_text():
    settings = resolve_settings(overrides=["event_level=2", "reading.missing=[-999,'?']"])
    assert (settings.event_level, settings.reading.missing) == ("2", ("-999", "?"))


MAPPINGS = b"""
modalities:
  labs: [Na, "lab_*", 010]
  age:  age
kinds: {notes: text}
pretrained:
  notes: org/model-1.5
reading:
  rename:
    Na (mmol/L): sodium
    temp.c: temperature
neural.modules: {labs: mine}
eligibility:
  - age >= 18
  - ward in [a,b]
"""


def test_mappings_in_a_study_file_read_back(study):
    settings = resolve_settings(study(MAPPINGS))
    assert settings.modalities == {"labs": ("Na", "lab_*", "010"), "age": ("age",)}
    assert (settings.kinds, settings.pretrained) == ({"notes": "text"}, {"notes": "org/model-1.5"})
    assert settings.reading.rename == {"Na (mmol/L)": "sodium", "temp.c": "temperature"}
    assert settings.neural.modules == {"labs": "mine"}
    assert settings.eligibility == ("age >= 18", "ward in [a,b]")
    saved = yaml.safe_dump(msgspec.to_builtins(settings)).encode()
    assert resolve_settings(study(saved)) == settings


def test_an_entry_is_added_and_a_whole_mapping_replaces(study):
    overrides = [
        "kinds.genes=wide",
        "modalities={vitals:[hr,bp_*,7]}",
        "modalities.labs=[a,b]",
        "reading.rename={1:one}",
        "eligibility=['age >= 18']",
    ]
    settings = resolve_settings(study(MAPPINGS), overrides)
    assert settings.kinds == {"notes": "text", "genes": "wide"}
    assert settings.modalities == {"vitals": ("hr", "bp_*", "7"), "labs": ("a", "b")}
    assert (settings.reading.rename, settings.eligibility) == ({"1": "one"}, ("age >= 18",))
    assert Settings().kinds == {}


def test_every_setting_is_described():
    assert all(meaning for _, _, meaning in describe_settings())


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("shared=2", "Did you mean ranks.shared"),
        ("zzzz=2", "mosaic settings"),
        ("seed", "key=value"),
        ("seed=1,2", "one value"),
        ("seed=1.5", "'seed'. Give a whole number"),
        ("ranks.shared=-1", r"whole number \(at least 0\) or null"),
        ("test_fraction=nan", "'test_fraction'"),
        ("family=logistic", "binomial or gaussian"),
        ("calibration.enabled=maybe", "true or false"),
        ("reading.missing={a:1}", "a list"),
        ("kinds.notes=prose", "'kinds.notes'. Give codes or image"),
        ("kinds=text", "pairs such as"),
    ],
)
def test_a_bad_override(override, message):
    with pytest.raises(SettingsError, match=message):
        resolve_settings(overrides=[override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"seed: 1\n\tpreset: paper", "line 2 is not valid YAML"),
        (b"outcome: d\xe9c\xe8s", "UTF-8"),
        (b"kinds:\n  a: text\n  a: wide", "line 3 repeats"),
        (b"modalities:\n  a: {b: c}", "line 2 has a wrong value"),
        (b"seed=1", "'key: value'"),
        (b"seed: 1\nseed: 2", "line 2 repeats"),
        (b"ranks:\n  shard: 1", "line 2 has the unknown setting 'ranks.shard'"),
        (b"ranks:\n  shared: {a: 1}", "line 2 has a wrong value"),
    ],
)
def test_a_bad_study_file(study, text, message):
    with pytest.raises(SettingsError, match=f"study.yaml.*{message}"):
        resolve_settings(study(text))


@pytest.mark.parametrize("value", ["0", "1", "12", "0.25", "2.0", "true", "False", "null", "paper"])
def test_a_bare_value_means_what_it_does_to_hydra(value):
    def outcome(override):
        try:
            settings = resolve_settings(overrides=[override])
        except SettingsError as error:
            return str(error)
        return msgspec.json.encode(settings).lower()  # Hydra would spell the text true as True

    for key, _, _ in describe_settings():
        assert outcome(f"{key}={value}") == outcome(f"{key}= {value}"), key
