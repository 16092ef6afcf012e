import os
from pathlib import Path

from mosaic.config import describe_settings

DOCS = Path(__file__).parents[1] / "docs"
SETTINGS_PAGE = """\
# Settings

Give settings as `key=value` after a command, in Hydra's override grammar, or as YAML with
`--study FILE`; the command line wins. Each run writes its own to `RUN/study.yaml`. A misspelt key
is an error. `mosaic settings` prints this list.

| Setting | Default | Meaning |
|---|---|---|
"""


def test_the_settings_page_is_made_from_the_code():
    """Rewrite the page by running this test with UPDATE_DOCS=1."""
    rows = (
        f"| `{key}` | {f'`{default}`' if default else ''} | {meaning} |\n"
        for key, default, meaning in describe_settings()
    )
    page, path = SETTINGS_PAGE + "".join(rows), DOCS / "settings.md"
    if os.environ.get("UPDATE_DOCS"):
        path.write_text(page, "utf-8")
    assert path.read_text("utf-8") == page
