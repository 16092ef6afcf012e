"""A site's policy: a study may tighten it, and neither a study nor a typo loosens it."""

import polars as pl
import pytest
from msgspec.structs import replace

from mosaic_client.folder import SiteFolder
from mosaic_client.policy import Policy, read_policy
from mosaic_server.refusals import SitesRefusedError
from mosaic_server.results import load_results
from mosaic_shared.errors import PolicyError
from mosaic_shared.protocol.messages import Refusal
from mosaic_shared.study.settings import Privacy
from tests import support
from tests.federation import Consortium, PowerCutError

SITE = "site00"
COLUMNS = [column for columns in support.MODALITIES.values() for column in columns]


def consortium(folder, policy, *overrides, frame=None):
    frame = support.cohort(rows=200, sites=2) if frame is None else frame
    data = support.write_sites(frame, folder / "data")
    (data / SITE / "policy.yaml").write_text(policy)
    return Consortium(data, folder / "out", *overrides)


def home(study):
    return SiteFolder(study.out / "sites" / SITE)


def description(study):
    approval, described, *_ = (line.event for line in home(study).ledger.verified()[1])
    assert (approval.kind, described.query) == ("decision", "Describe")
    return described


def first_reply(study):
    with pytest.raises(PowerCutError):
        study.run(cut_before=2)
    return description(study)


@pytest.mark.parametrize(
    ("rule", "loose", "strict"),
    [("min_count", 1, 9), ("min_rows", 0, 50), ("min_sites", 1, 3), ("share_metrics", True, False)],
)
def test_the_stricter_of_site_and_study_holds(rule, loose, strict):
    for site, study in ((loose, strict), (strict, loose)):
        assert getattr(Policy(**{rule: site}).limits(Privacy(**{rule: study})), rule) == strict


@pytest.mark.parametrize(
    ("policy", "study", "declared"),
    [("", 5, True), ("min_count: 10", 5, False), ("min_count: 10", 1, False), ("", 10, False)],
)
def test_min_count_decides_whether_a_level_leaves(tmp_path, policy, study, declared):
    frame = support.cohort(rows=300, sites=1).drop_nulls().with_columns(split=pl.lit("train"))
    ward = pl.when(pl.int_range(pl.len()) < 8).then(pl.lit("burns")).otherwise("ward")
    frame = frame.with_columns(ward=ward)
    event = first_reply(consortium(tmp_path, policy, f"privacy.min_count={study}", frame=frame))
    assert ("burns" in str(event.content)) == declared


def test_a_site_under_min_rows_adds_nothing_and_the_study_goes_on(tmp_path):
    study = consortium(tmp_path, "min_rows: 500", "privacy.min_rows=0")
    study.run()
    event = description(study)
    assert event.withheld == ("all training rows, as fewer than 500 patients pass the limits",)
    assert not event.content["patterns"]
    assert "1 of 2 sites had too few rows to add any." in load_results(study.out).notes


def test_unshared_metrics_are_in_no_result(tmp_path):
    study = consortium(tmp_path, "share_metrics: no", "privacy.share_metrics=true")
    study.run()
    results = load_results(study.out)
    assert (results.sites, results.evaluated_sites) == (2, 1)
    assert SITE not in {*results.by_site, *results.first_stage.by_site, *results.patterns_by_site}
    assert results.overall.rows == results.by_site["site01"].rows


def test_a_barred_column_reaches_no_shared_model(tmp_path):
    allowed = [column.upper() for column in ["y", *COLUMNS] if column not in ("crp", "ward")]
    frame, scores = support.cohort(rows=200, sites=2), []
    altered = frame.with_columns(
        pl.when(pl.col("site") == SITE).then(-pl.col("crp")).otherwise("crp").alias("crp")
    )
    for name, rows in (("true", frame), ("altered", altered)):
        study = consortium(tmp_path / name, f"columns: [{', '.join(allowed)}]", frame=rows)
        study.run()
        scores.append(support.predictions(study.out / "model", study.data / "site01").tolist())
    assert scores[0] == scores[1]
    assert "surgical" not in home(study).ledger.path.read_text()


def misspelt(folder):
    names = ", ".join(["y", *COLUMNS]).replace("sodium", "soduim")
    return consortium(folder, f"columns: [{names}]")


def test_a_misspelt_column_bars_the_real_one(tmp_path):
    assert "the columns sodium, by policy.yaml" in first_reply(misspelt(tmp_path)).withheld
    assert "'soduim'" in Policy(columns=("y", "soduim")).notes(["Y", "sodium"])[0]
    assert Policy(columns=("y",)).notes(["Y"]) == Policy().notes(["Y"]) == []


def test_a_misspelt_column_is_in_the_sites_notes(tmp_path):
    first_reply(study := misspelt(tmp_path))
    assert "'soduim'" in " ".join(home(study).notes())


@pytest.mark.parametrize(
    ("policy", "override", "refusal", "words"),
    [
        (
            "min_sites: 3",
            "privacy.min_sites=1",
            Refusal("min_sites", 3),
            "3 sites .*min_sites.*add",
        ),
        (
            "min_sites: 1",
            "privacy.min_sites=4",
            Refusal("min_sites", 4),
            "4 sites .*min_sites.*add",
        ),
        ("require_masking: yes", "privacy.masking=false", Refusal("masking"), "require_m.*set"),
        ("columns: [age]", "seed=0", Refusal("outcome"), "rule: columns.*list it"),
        ("encoders: [a]", "neural.modules={labs:b}", Refusal("encoders"), "rule: encoders.*list"),
        ("min_cuont: 9", "seed=0", Refusal("policy"), "cannot read its policy"),
    ],
)
def test_a_refusal_names_rule_threshold_and_remedy(tmp_path, policy, override, refusal, words):
    study = consortium(tmp_path, policy, override)
    with pytest.raises(SitesRefusedError, match=f"{SITE}.*{words}"):
        study.run()
    ((_, replies),) = study.grid.rounds()
    assert next(reply.body for reply in replies if reply.site == SITE) == refusal
    assert "policy.yaml" in home(study).problem()


def test_a_lone_site_cannot_meet_require_masking(tmp_path):
    study = consortium(tmp_path, "require_masking: true", frame=support.cohort(sites=1))
    with pytest.raises(SitesRefusedError, match="require_masking"):
        study.run()


def test_a_listed_encoder_is_allowed(tmp_path):
    study = consortium(tmp_path, "encoders: [b]", "neural.modules={labs:b}")
    with pytest.raises(SitesRefusedError) as refused:
        study.run()
    assert refused.value.sites == ["site01"]


def test_the_details_of_an_error_stay_at_the_site(tmp_path, monkeypatch):
    def fail(*_):
        raise KeyError("Jane Doe")

    monkeypatch.setattr("mosaic_client.site.answer", fail)
    study = consortium(tmp_path, "")
    with pytest.raises(SitesRefusedError) as refused:
        study.run()
    assert "Jane" not in str(refused.value) + str(study.grid.received)
    assert "Jane Doe" in home(study).problem()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_is_read_as_people_save_it(tmp_path, encoding):
    text = "min_count: 012 # ours\r\n\r\nshare_metrics: No\r\ncolumns:\r\n- größe\r\n- no\r\n- 010"
    (tmp_path / "policy.yaml").write_bytes(text.encode(encoding))
    expected = replace(Policy(), min_count=12, share_metrics=False, columns=("größe", "no", "010"))
    assert read_policy(tmp_path) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("min_cuont: 9", "min_cuont"),
        ("Min_Count: 9", "Min_Count"),
        ("privacy:\n  min_count: 9", "privacy"),
        ("min_count: 9\nmin_count: 2", "line 2 repeats min_count"),
        ("min_count: 9\n---\nmin_rows: 9", "single document"),
        ("min_count:9", "space after the colon"),
        ("min_count: 0", "min_count"),
        ("min_rows: 1.000", "min_rows"),
        ("columns:\n# - age", "gives columns no value"),
        ("columns: age, y", "columns"),
        ("columns: [[age]]", "columns"),
        ("share_metrics: never", "share_metrics"),
        ("false", "rule: value"),
    ],
)
def test_a_doubtful_policy_stops_the_site(tmp_path, text, words):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(PolicyError, match=f"cannot be read: (?s:.*){words}(?s:.*)Its rules"):
        read_policy(tmp_path)


@pytest.mark.parametrize(
    "name", ["policy.yml", "Policy.yaml", "policy.yaml.txt", "policy", "site policy (1).yaml"]
)
def test_a_misnamed_policy_stops_the_site(tmp_path, name):
    (tmp_path / name).write_text("min_count: 9")
    with pytest.raises(PolicyError, match="Rename"):
        read_policy(tmp_path)


def test_a_broken_link_is_not_an_absent_policy(tmp_path):
    (tmp_path / "policy.csv").touch()
    assert read_policy(tmp_path) == Policy()
    (tmp_path / "policy.yaml").symlink_to(tmp_path / "gone")
    with pytest.raises(PolicyError):
        read_policy(tmp_path)
