"""What survival and multiclass outcomes keep at the site."""

import numpy as np
import polars as pl

from mosaic_shared.method.outcome import class_code
from mosaic_shared.model.store import load_model
from tests.federation import Consortium
from tests.outcomes.cohorts import CLASSES, cohort, model_at, run, scored, with_cells, write_sites


def traffic(frame, folder, *overrides):
    """Every byte that the coordinator sent, received or saved, with masking off."""
    data = write_sites(frame, folder / "data")
    grid = Consortium(data, folder / "run", "privacy.masking=false", *overrides).run()
    saved = [*model_at(folder).iterdir(), folder / "run" / "metrics.json"]
    replies = [reply for each in grid.received for reply in each]
    return b"".join([*grid.sent, *replies, *(path.read_bytes() for path in saved)])


def holds(data, number):
    return np.float64(number).tobytes() in data or repr(float(number)).encode() in data


def test_no_event_time_reaches_the_coordinator(tmp_path):
    frame = cohort("survival")
    frame = frame.with_columns(pl.col("y") + np.random.default_rng(0).random(len(frame)))
    seen = traffic(frame, tmp_path, "event=died")
    assert not [time for time in frame["y"] if holds(seen, time)]
    kept = b"".join(path.read_bytes() for path in model_at(tmp_path, "site0").iterdir())
    own = frame.filter(site="site0", split="train", died=1)["y"]
    assert all(holds(kept, time) for time in own)


def test_the_shared_slopes_depend_on_times_only_by_their_order(tmp_path):
    frame = cohort("survival").with_columns(pl.col("y") + 1)
    # Two of one site's times move, without changing its total or passing another time.
    train = frame.filter(site="site0", split="train")["y"]
    first, second = 4, 9
    moved = pl.col("y").replace(
        {
            first: first + 0.5 / (train == first).sum(),
            second: second - 0.5 / (train == second).sum(),
        }
    )
    other = frame.with_columns(y=pl.when(site="site0").then(moved).otherwise("y"))
    coefs = []
    for name, each in (("given", frame), ("moved", other)):
        run(each, tmp_path / name, "survival", "first_stage.penalty=1")
        coefs.append(load_model(model_at(tmp_path / name)).first_stage.coef[1:])
    np.testing.assert_allclose(*coefs, atol=1e-7)


def test_a_rare_class_stays_at_its_site_which_still_gets_a_model(tmp_path):
    frame = cohort("multiclass")
    few = frame.filter(site="site0", split="train")["id"][:4]
    seen = traffic(with_cells(frame, "y", "angiosarcoma", few), tmp_path)
    assert b"luminal" in seen
    assert b"angiosarcoma" not in seen
    assert not holds(seen, class_code("angiosarcoma"))
    assert b"angiosarcoma" not in (tmp_path / "run/sites/site0/ledger.jsonl").read_bytes()
    model = load_model(model_at(tmp_path, "site0"))
    assert model.outcome.classes == CLASSES
    assert model.calibration is not None


def test_a_site_with_under_five_events_shares_no_label_and_still_gets_a_model(tmp_path):
    frame = cohort("survival")
    events = frame.filter(site="site0", split="train", died=1)["id"]
    results = run(with_cells(frame, "died", 0, events[4:]), tmp_path, "survival").results
    assert results.labelled_rows == len(frame.filter(pl.col("site") != "site0", split="train"))
    table = scored(model_at(tmp_path, "site0"), tmp_path / "data" / "site0")
    assert table["prediction"].is_between(0, 1, closed="none").all()


def test_a_site_is_shown_the_class_names_that_it_will_declare(cli, tmp_path):
    data = write_sites(cohort("multiclass"), tmp_path / "data") / "site0"
    cli("site", "init", tmp_path / "site", "--name", "site0", "--data", data).succeeded()
    printed = cli("site", "describe", tmp_path / "site", "--outcome", "y").succeeded().out
    assert "basal / luminal / normal" in printed
