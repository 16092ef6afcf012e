import pytest
from msgspec.structs import replace

from mosaic_server.refusals import SitesRefusedError
from mosaic_server.results import load_results
from mosaic_shared.errors import ProtocolError
from mosaic_shared.protocol.messages import Declaration, Sum
from mosaic_shared.protocol.queries import SumQuery
from tests.federation import Consortium, PowerCutError
from tests.support import cohort, write_sites


@pytest.fixture
def data(tmp_path):
    return write_sites(cohort(), tmp_path / "data")


def test_every_exchange_is_counted_and_every_reply_is_of_two_kinds(data, tmp_path):
    grid = Consortium(data, tmp_path / "run").run()
    results = load_results(tmp_path / "run")
    assert results.rounds == len(grid.sent)
    assert results.bytes_sent == sum(len(reply) for replies in grid.received for reply in replies)
    for request, replies in grid.rounds():
        kind = Sum if isinstance(request.query, SumQuery) else Declaration
        assert [type(reply.body) for reply in replies] == [kind] * 3


@pytest.mark.parametrize("cut_after", [1, 2, 5, 7])
def test_a_restart_replays_the_journal_and_ends_in_the_same_model(data, tmp_path, cut_after):
    undisturbed = Consortium(data, tmp_path / "first").run()
    consortium = Consortium(data, tmp_path / "second")
    with pytest.raises(PowerCutError):
        consortium.run(cut_after)
    answered = consortium.grid.received[-1][0]
    resumed = consortium.run()
    assert len(resumed.sent) == len(undisturbed.sent) - cut_after + 1
    assert resumed.received[0][0] == answered
    for model in ("model", "sites/site01/model"):
        first, second = (tmp_path / run / model / "model.json" for run in ("first", "second"))
        assert first.read_bytes() == second.read_bytes()


def test_another_studys_journal_is_not_replayed(data, tmp_path):
    consortium = Consortium(data, tmp_path / "run")
    with pytest.raises(PowerCutError):
        consortium.run(cut_after=3)
    consortium.study = replace(consortium.study, run="another")
    with pytest.raises(ProtocolError, match="another study"):
        consortium.run()


def test_the_details_of_an_error_stay_at_the_site(data, tmp_path):
    with (data / "site01" / "labs.csv").open("a") as file:
        file.write("late,1,haemolysed,2,3\n")
    consortium = Consortium(data, tmp_path / "run")
    with pytest.raises(SitesRefusedError, match="'site01' cannot use its files"):
        consortium.run()
    received = b"".join(consortium.grid.received[0])
    assert b"labs.csv" not in received
    assert "'sodium'" in (tmp_path / "run/sites/site01/problem.txt").read_text()


def test_a_later_run_keeps_the_sites_earlier_model(data, tmp_path):
    consortium, site = Consortium(data, tmp_path / "run"), tmp_path / "run/sites/site00"
    consortium.run()
    first_run, first_model = consortium.study.run, (site / "model/model.json").read_bytes()
    settings = replace(consortium.study.settings, preset="paper")
    consortium.approve(replace(consortium.study, run="second", settings=settings))
    consortium.out = tmp_path / "second"
    consortium.run()
    assert (site / "earlier-models" / first_run / "model.json").read_bytes() == first_model
    assert (site / "model/model.json").read_bytes() != first_model
