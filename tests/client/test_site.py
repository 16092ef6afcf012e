import numpy as np
import pytest
from msgspec.structs import replace

from mosaic_client import site as site_module
from mosaic_client.site import Site
from mosaic_shared.protocol.messages import Refusal, Reply, Request
from mosaic_shared.records import from_bytes, to_bytes
from tests.federation import Consortium, PowerCutError
from tests.support import cohort, write_sites


@pytest.fixture
def in_mid_study(tmp_path):
    """A site that has answered all rounds before the first stage, and the next request."""
    data = write_sites(cohort(sites=1), tmp_path / "data")
    consortium = Consortium(data, tmp_path)
    with pytest.raises(PowerCutError):
        consortium.run(cut_before=5)
    site = Site("site00", data / "site00", tmp_path / "sites" / "site00")
    return site, consortium.grid.sent[-1]


def body(reply):
    return from_bytes(reply, Reply).body


def test_another_request_under_the_same_number_is_refused(in_mid_study):
    site, request = in_mid_study
    first = site.reply(request)
    other = replace(from_bytes(request, Request), fraction_bits=10)
    assert body(site.reply(to_bytes(other))) == Refusal("protocol")
    assert body(site.reply(request)).words.tobytes() == body(first).words.tobytes()


@pytest.mark.parametrize(("spoilt", "code"), [(np.nan, "fit"), (np.inf, "fit"), (1e30, "fit")])
def test_a_spoilt_value_does_not_leave(in_mid_study, monkeypatch, spoilt, code):
    site, request = in_mid_study
    monkeypatch.setattr(
        site_module, "answer", lambda query, _: (replace(query.zeros()[0], deviance=spoilt),)
    )
    assert body(site.reply(request)) == Refusal(code)


def test_an_answer_of_another_shape_does_not_leave(in_mid_study, monkeypatch):
    site, request = in_mid_study
    monkeypatch.setattr(site_module, "answer", lambda _, workspace: workspace.cohort.test.cells)
    assert body(site.reply(request)) == Refusal("protocol")


def test_bytes_that_are_no_request_are_refused(in_mid_study):
    site, request = in_mid_study
    assert body(site.reply(request[:-9])) == Refusal("protocol")
