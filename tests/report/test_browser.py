"""The pages as Chromium lays them out."""

import html
import json
import re
import shutil
import subprocess

import polars as pl
import pytest

from tests.support import MODALITIES, cohort, run

HOSTILE = "<img src=x onerror=alert(1)><script>alert(1)</script>"
LONG = "hospital" * 12
WIDTHS = (380, 700, 1200)  # a phone, paper and a desk
# The pages may run no script, so one that frames them takes the measurements.
PROBE = """<script>
onload = () => document.body.textContent = JSON.stringify(Array.from(window, frame => ({
  width: frame.innerWidth,
  overflow: frame.document.documentElement.scrollWidth - frame.innerWidth,
  cut: [...frame.document.querySelectorAll(".scroll")]
    .filter(box => box.scrollWidth > box.clientWidth + 1).length,
  requests: frame.performance.getEntriesByType("resource").length,
  active: frame.document.querySelectorAll("script, [src], [href]:not([href^='#'])").length,
  text: frame.document.body.textContent,
})))
</script>"""


def measured(pages, folder):
    frames = (
        f'<iframe width={w} src="{page.as_uri()}"></iframe>' for page in pages for w in WIDTHS
    )
    (probe := folder / "probe.html").write_text(PROBE + "".join(frames))
    options = (
        "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--dump-dom",
        "--allow-file-access-from-files", "--enable-logging=stderr", "--no-proxy-server",
        "--disable-background-networking", "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}",
    )  # fmt: skip
    done = subprocess.run(
        ["chromium", *options, probe.as_uri()], capture_output=True, text=True, timeout=120
    )
    assert "Content Security Policy" not in done.stderr, "the page asked for something"
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", done.stdout, re.S)[1]))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_pages_load_nothing_fit_their_width_and_keep_names_as_text(tmp_path):
    frame = cohort(rows=700, sites=2).rename({"age": HOSTILE})
    frame = frame.with_columns(pl.col("site").replace("site00", f"<b>{LONG}"))
    modalities = {
        name: [HOSTILE if column == "age" else column for column in columns]
        for name, columns in MODALITIES.items()
    }
    done = run(frame, tmp_path, "subgroups=[ward]", outcome="died", modalities=modalities)
    pages = [done.folder / "report.html", *done.folder.glob("sites/*/report.html")]
    views = measured(pages, tmp_path)
    assert len(views) == len(pages) * len(WIDTHS)
    assert HOSTILE in views[0]["text"] and f"<b>{LONG}" in views[0]["text"]
    for view in views:
        assert (view["requests"], view["active"]) == (0, 0)
        assert view["overflow"] <= 0, view["width"]
        assert not view["cut"] or view["width"] < max(WIDTHS)
