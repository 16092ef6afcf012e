"""One site's files, and a coordinator that a test drives a round at a time."""

import secrets

import numpy as np
import polars as pl
from msgspec.structs import replace

from mosaic.config import resolve_settings
from mosaic_client.approval import approve
from mosaic_client.folder import SiteFolder
from mosaic_client.policy import Policy
from mosaic_client.private.budget import Budget
from mosaic_client.site import Site
from mosaic_shared.protocol.messages import Reply, Request
from mosaic_shared.protocol.private_queries import PrivateCounts
from mosaic_shared.protocol.queries import Describe
from mosaic_shared.records import from_bytes, to_bytes
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.terms import Study
from tests import support

FILES = {
    "history": ["age", "ward"],
    "labs": ["crp", "urea"],
    "labels": ["y", "days", "split", "patient"],
}
BITS = 24


def cohort(family, rows):
    """All cells are text, as in a file."""
    frame, rng = support.cohort(rows=rows, sites=1), np.random.default_rng(0)
    outcomes = {
        "gaussian": frame["y"],
        "binomial": frame["died"],
        "poisson": pl.Series(rng.poisson(2, rows)),
        "multiclass": pl.Series(rng.choice(["a", "b", "c"], rows)),
    }
    days = pl.Series(rng.uniform(1, 9, rows))
    frame = frame.with_columns(y=outcomes[family], days=days, patient="id")
    return frame.select("id", *(c for columns in FILES.values() for c in columns)).cast(pl.String)


def write(frame, folder):
    """A file with no row keeps its header."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in FILES.items():
        table = frame.select("id", *(column for column in columns if column in frame))
        table = table.filter(pl.any_horizontal(pl.exclude("id").is_not_null()))
        table.write_csv(folder / f"{name}.csv")
    return folder


def counts(rho):
    schema = Schema((Modality("history", ("age",), {}),))
    return PrivateCounts(rho, schema, np.zeros((3, 1)), ())


class LoneSite:
    """Every round is answered by a new `Site`, as after a restart."""

    def __init__(self, root, frame):
        self.data, self.folder = write(frame, root / "data"), SiteFolder(root / "site")
        self.folder.create_identity()

    def approve(self, *overrides, **changes):
        settings = resolve_settings(overrides=["outcome=y", "privacy.epsilon=1", *overrides])
        roster = (self.folder.member("a"),)
        self.study = Study(secrets.token_hex(8), roster, replace(settings, **changes))
        approve(self.folder, "a", self.study, "An officer", days=1)

    def begin(self, *overrides, **changes):
        self.approve(*overrides, **changes)
        return self.ask(1, Describe())

    def request(self, number, query):
        return to_bytes(Request(self.study, number, query, BITS, ()))

    def send(self, request):
        return from_bytes(Site("a", self.data, self.folder.path).reply(request), Reply).body

    def ask(self, number, query):
        return self.send(self.request(number, query))

    def spent(self):
        return [spend.rho for spend in Budget(self.folder, Policy(), self.study).spends().values()]
