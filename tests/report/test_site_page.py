"""A site's report.html and metrics.json, as a run leaves them."""

import json

import polars as pl
import pytest
from msgspec.structs import replace

from mosaic_client.folder import SiteFolder
from mosaic_client.report import analysis, page, writing
from mosaic_client.report.verdict import direction
from mosaic_client.site import Site
from mosaic_shared.evaluation.metrics import Comparison
from tests import support
from tests.federation import Consortium
from tests.outcomes import cohorts


def report(site):
    return json.loads((site / "metrics.json").read_text()), (site / "report.html").read_text(
        "utf-8"
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return cohorts.write_sites(
        cohorts.cohort("gaussian", rows=120, sites=2), tmp_path_factory.mktemp("data")
    )


@pytest.mark.parametrize("family", cohorts.FAMILIES)
def test_every_family_compares_four_models(tmp_path, family):
    cohorts.run(cohorts.cohort(family), tmp_path, family, "calibration.boosting=false")
    figures, html = report(tmp_path / "run/sites/site0")
    assert figures["format_version"] == 1
    assert set(figures["models"]) == {"alone", "first_stage", "calibrated", "without_site"}
    found = figures["overall"]["contrasts"]["calibrated_vs_alone"]
    assert found["interval"][0] < found["difference"] < found["interval"][1]
    assert found["other"] == pytest.approx(figures["models"]["alone"][figures["metric"]], abs=0.01)
    assert 0.6 < found["value"] / found["other"] < 1.5
    assert sum(cell["rows"] for cell in figures["by_pattern"].values()) == found["rows"]
    assert f"{found['other']:.3f}" in html


def test_a_site_that_shares_nothing_has_a_whole_report_across_processes(
    data, tmp_path, monkeypatch
):
    monkeypatch.setattr(Site, "_workspace", fresh_workspace)
    consortium = Consortium(data, tmp_path, "privacy.share_metrics=false")
    consortium.run()
    site = tmp_path / "sites/site0"
    figures, html = report(site)
    last = SiteFolder(site).ledger.verified()[1][-1].event
    assert last.query == "Evaluate"
    assert [each["round"] for each in figures["ledger"]["sent"]] == list(range(1, last.round + 1))
    assert "all test rows: not shared" in html
    assert figures["models"]["calibrated"]["mse"] > 0

    first = consortium.study
    consortium.approve(replace(first, run="second", settings=replace(first.settings, report=False)))
    consortium.out = tmp_path / "second"
    consortium.run()
    assert report(site / "earlier-models" / first.run) == (figures, html)
    assert not (site / "report.html").exists()
    assert not (site / "metrics.json").exists()


def fresh_workspace(site, study, policy):
    return writing.Workspace(site.data, site.folder, study, policy)


@pytest.mark.parametrize(("module", "step"), [(analysis, "analyse"), (page, "site_page")])
def test_a_fault_in_the_report_stays_out_of_the_study(data, tmp_path, monkeypatch, module, step):
    monkeypatch.setattr(module, step, lambda *_: 1 / 0)
    monkeypatch.setattr(Site, "_workspace", fresh_workspace)
    Consortium(data, tmp_path).run()
    folder = SiteFolder(tmp_path / "sites/site0")
    assert folder.notes().count(writing.FAULT) == 1
    assert "ZeroDivisionError" in (folder.path / "site.log").read_text()
    assert folder.problem() is None
    assert "refusal" not in {line.event.kind for line in folder.ledger.verified()[1]}


def test_one_site_has_nothing_to_compare(tmp_path):
    cohorts.run(cohorts.cohort("multiclass", rows=120, sites=1), tmp_path, "multiclass")
    figures, html = report(tmp_path / "run/sites/site0")
    assert set(figures["unavailable"]) == {"alone", "without_site"}
    assert "this site is the whole consortium" in html


def test_names_stay_text_and_sites_without_labels_or_test_rows_are_told_why(tmp_path):
    name = "<img src=x>{{7*7}}"
    frame = support.cohort().rename({"age": name})
    frame = support.blank(frame, ["y"], (pl.col("site") == "site01") & (pl.col("split") == "train"))
    frame = frame.filter((pl.col("site") != "site02") | (pl.col("split") == "train"))
    support.run(frame, tmp_path, modalities={"history": [name, "ward"], "labs": ["crp"]})
    pages = [report(site)[1] for site in sorted(tmp_path.glob("run/sites/*"))]
    assert "&lt;img src=x&gt;{{7*7}}" in pages[0]
    assert "<img" not in pages[0]
    assert "under 10 labelled training rows" in pages[1]
    assert "no labelled test rows" in pages[2]


@pytest.mark.parametrize(
    ("metric", "interval", "expected"),
    [("auroc", (0.1, 0.2), 1), ("mse", (0.1, 0.2), -1), ("mse", (-2, -1), 1), ("mse", (-1, 1), 0)],
)
def test_the_verdict_follows_the_interval(metric, interval, expected):
    assert direction(Comparison(metric, interval=interval)) == expected
