"""An attacker tells two neighbours apart from what the gate releases.

The noise cannot be seeded. The bound on ε is wrong less than once in a million runs.
"""

import numpy as np
import pytest
from scipy import stats

from mosaic_client.answers import answer
from mosaic_client.folder import RunState, SiteFolder
from mosaic_client.gate import Gate
from mosaic_client.policy import Policy
from mosaic_client.workspace import Workspace
from mosaic_shared.privacy import noise
from mosaic_shared.protocol.messages import Request
from mosaic_shared.protocol.statistics import flatten
from tests.private.lone_site import BITS, cohort, counts, write

EPSILON, TRIALS, ERROR = 2, 600, 1e-7


def lower_bound(site):
    site.approve(f"privacy.epsilon={EPSILON}")
    privacy, gate = site.study.settings.privacy, Gate("a", site.folder)
    query = counts(noise.study_rho(privacy))
    request, state = Request(site.study, 2, query, BITS, ()), RunState(bytes(32))
    frame = cohort("binomial", 40).drop_nulls("y").filter(split="train")
    answers = [
        answer(query, Workspace(write(rows, site.data), site.folder, site.study, Policy()))
        for rows in (frame[1:], frame)
    ]
    without, having = map(flatten, answers)
    direction = having - without
    assert np.linalg.norm(direction) == pytest.approx(query.sensitivity)

    def accused(statistic):
        bodies = [gate.release(request, state, statistic, ())[0] for _ in range(TRIALS)]
        released = np.array([body.words.view(np.int64) for body in bodies]) / 2**BITS
        return int(((released - without) @ direction > 0.6 * direction @ direction).sum())

    false, true = map(accused, answers)
    most_false = stats.beta.ppf(1 - ERROR, false + 1, TRIALS - false)
    least_true = stats.beta.ppf(ERROR, true, TRIALS - true + 1)
    return np.log((least_true - privacy.delta) / most_false)


@pytest.fixture(autouse=True)
def _no_state_on_disk(monkeypatch):
    monkeypatch.setattr(SiteFolder, "remember", lambda *_: None)


def test_the_audit_stays_under_the_claim(site):
    assert lower_bound(site) < EPSILON


def test_the_audit_catches_a_tenth_of_the_noise(site, monkeypatch):
    monkeypatch.setattr(noise, "own_share", lambda *_: 0.1)
    assert lower_bound(site) > EPSILON
