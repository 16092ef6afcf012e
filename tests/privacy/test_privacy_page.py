"""The privacy page keeps up with the code."""

import re
from pathlib import Path
from typing import get_args

from mosaic_client.ledger import Event, Line
from mosaic_client.policy import Policy
from mosaic_shared.protocol.queries import Query, SumQuery

PAGE = (Path(__file__).parents[2] / "docs" / "privacy.md").read_text("utf-8")


def table(heading):
    """The rows under a heading, by the name in backticks in their first cell."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `(\w+)` \|(.*)", section, re.MULTILINE))


def test_every_query_is_in_the_table_of_what_leaves():
    rows = table("What leaves a site")
    assert set(rows) == {query.__name__ for query in get_args(Query)}
    for query in get_args(Query):
        form = "Sum" if issubclass(query, SumQuery) else "Open"
        assert rows[query.__name__].startswith(f" {form} |")


def test_every_policy_rule_is_described():
    assert set(table("The policy file")) == set(Policy.__struct_fields__)


def test_every_ledger_field_is_described():
    fields = {*Line.__struct_fields__, *Event.__struct_fields__} - {"event"}
    assert set(table("The ledger")) == fields
