"""A site or the coordinator gets SIGKILL in mid-study, is started again, and nothing changes."""

import random
import time
from contextlib import closing
from dataclasses import dataclass

import pytest

from mosaic.deployment.direct import DirectRuntime
from mosaic.deployment.flower import FlowerRuntime
from mosaic.deployment.flower.runtime import LINK, NGINX
from mosaic.deployment.runtime import COORDINATOR, site_process
from tests.deployment.studies import Reference, until

SITES = [("site-site00",), ("site-site01",)]
MOST_STUDIES = 5


@dataclass(frozen=True)
class Target:
    runtime: type
    overrides: tuple[str, ...]
    victims: list[tuple[str, ...]]  # for each kill, the processes that die together
    round_seconds: float
    patience: float


DIRECT = Target(DirectRuntime, ("outcome=died",), 2 * [*SITES, (COORDINATOR,)], 0.025, 120)
# Killing the submission alone leaves its ServerApp alive.
FLOWER = Target(
    FlowerRuntime,
    ("outcome=y", "preset=paper"),
    [SITES[0], (COORDINATOR, LINK, NGINX), (COORDINATOR,)],
    5,
    400,
)


def await_round(runtime, number, seconds):
    def reached():
        status = runtime.status()
        return status.state == "finished" or (status.round >= number and not status.absent)

    until(reached, runtime, seconds)


def disturb(runtime, target, victims, rounds, rng):
    """Kill each victim in a round of its own. Return those that the study's end has spared."""
    sites = {site_process(each): each for each in runtime.deployment.hospitals}
    struck = 0
    for done, number in enumerate(sorted(rng.sample(range(1, rounds + 1), len(victims)))):
        names, delay = victims[done], rng.uniform(0, target.round_seconds)
        # A later round than the last kill's, so that its victim is past starting up.
        await_round(runtime, max(number, struck + 1), target.patience)
        time.sleep(delay)
        alive = [name for name in names if runtime.processes.is_running(name)]
        if runtime.status().state == "finished":
            return victims[done:]
        assert names[0] in alive
        for name in alive:
            runtime.processes.kill(name)
        status = runtime.status()
        if names[0] in sites:
            runtime.start_site(sites[names[0]])
        else:
            runtime.start_coordinator()
        if status.state == "finished":
            return victims[done:]
        struck = status.round
        print(f"Killed {', '.join(alive)} in round {struck}: {status.purpose}")
    return []


@pytest.mark.parametrize(
    ("target", "seed"),
    [
        *(pytest.param(DIRECT, seed, id=f"direct-{seed}") for seed in range(5)),
        pytest.param(FLOWER, 0, id="flower-0", marks=pytest.mark.slow),
    ],
)
def test_kills_end_in_the_undisturbed_model(target, seed, tmp_path):
    reference, rng = Reference(tmp_path, *target.overrides), random.Random(seed)
    victims = rng.sample(target.victims, len(target.victims))
    for study in range(MOST_STUDIES):
        with closing(target.runtime(reference.deployment(tmp_path / f"{study}"))) as runtime:
            runtime.start()
            victims = disturb(runtime, target, victims, reference.run.results.rounds, rng)
            reference.assert_reached_by(runtime, target.patience)
            if not victims:
                runtime.start_coordinator()  # on a finished study, it changes nothing
                reference.assert_reached_by(runtime, target.patience)
                return
    pytest.fail(f"{MOST_STUDIES} studies ended before {victims} could be killed.")
