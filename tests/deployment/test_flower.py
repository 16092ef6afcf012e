"""Studies on a real SuperLink, real SuperNodes and real nginx, all on loopback."""

import http.client
import os
import shutil
import signal
import ssl
import subprocess
import time
import tomllib
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose

from mosaic.config import resolve_settings
from mosaic.deployment.flower import FlowerRuntime
from mosaic.deployment.flower.bundle import Bundle
from mosaic.deployment.flower.control import Control
from mosaic.deployment.flower.link import Link
from mosaic.deployment.flower.nginx import nginx_configuration
from mosaic.deployment.flower.programs import toml_lines
from mosaic.deployment.flower.runtime import FLOWER
from mosaic.deployment.processes import MOSAIC
from mosaic.deployment.runtime import COORDINATOR, LOOPBACK, Deployment, site_process
from mosaic.run_folder import site_folders
from mosaic.simulation import simulate
from mosaic_client.enrolment import Hospital
from mosaic_server.consortium import Consortium
from mosaic_server.job import Job
from mosaic_shared.errors import MosaicError
from mosaic_shared.study.documents import Enrolment, Proposal, load_document, save_document
from tests.support import REAL_DATA, cohort, needs_real_data, predictions, write_sites

needs_nginx = pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
needs_proc = pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="/proc is absent")
FEWEST_ROUNDS = ["outcome=y", "preset=paper"]
CANARY = "canary-7f3a91"


@pytest.fixture
def data(tmp_path):
    return write_sites(cohort(sites=2), tmp_path / f"""St Mary's "{CANARY}" é""")


@pytest.fixture
def runtime(data, tmp_path):
    settings = resolve_settings(overrides=FEWEST_ROUNDS)
    deployment = Deployment.create(site_folders(data), tmp_path / """a "run's" folder""", settings)
    with closing(FlowerRuntime(deployment)) as runtime:
        yield runtime


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def processes_in(folder):
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found[int(process.name)] = (process / "cmdline").read_text()
    return found


@contextmanager
def rehearsal(data, folder, overrides, **options):
    command = [*MOSAIC, "rehearse", data, "--out", "run", "runtime=flower", *overrides]
    with subprocess.Popen(command, cwd=folder, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def assert_as_simulated(run, data, overrides, simulated):
    simulate(data, simulated, resolve_settings(overrides=overrides))
    for site, folder in site_folders(data).items():
        for model in ("model", f"sites/{site}/model"):
            expected = predictions(simulated / model, folder)
            assert_allclose(predictions(run / model, folder), expected, rtol=0, atol=1e-6)


def has_answered(hospital, number):
    return f'"round":{number},' in hospital.folder.ledger.path.read_text()


def submit(runtime, study, out):
    link, file = runtime.link, out.with_suffix(".json")
    save_document(Proposal(study), file)
    command = [*FLOWER, "submit", link.consortium.path, file, "--out", out]
    return subprocess.run(
        [*command, f"--link-port={link.port}"], capture_output=True, text=True, timeout=180
    )


@needs_proc
def test_rehearsal_without_nginx_predicts_as_the_simulation(data, tmp_path):
    path = os.pathsep.join(p for p in os.get_exec_path() if not shutil.which("nginx", path=p))
    with rehearsal(data, tmp_path, FEWEST_ROUNDS, env={**os.environ, "PATH": path}) as process:
        assert process.wait(400) == 0
    until(lambda: not processes_in(tmp_path), 2)
    run, simulated = tmp_path / "run", tmp_path / "simulated"
    assert_as_simulated(run, data, FEWEST_ROUNDS, simulated)

    def layout(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if "arrays" not in path.name}

    assert layout(run) == layout(simulated)


@needs_proc
def test_ctrl_c_leaves_no_process(data, tmp_path):
    with rehearsal(data, tmp_path, FEWEST_ROUNDS) as process:
        until(lambda: any("flwr-clientapp" in each for each in processes_in(tmp_path).values()))
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
    until(lambda: not processes_in(tmp_path), 2)
    assert not (tmp_path / "run").exists()


@needs_nginx
def test_nginx_forwards_only_the_fleet_api(runtime):
    runtime.start_coordinator()
    deployment, consortium = runtime.deployment, runtime.link.consortium
    public = Link(consortium, consortium.register().port)
    context = ssl.create_default_context(cafile=consortium.authority_certificate)

    def status(method, path):
        with closing(http.client.HTTPSConnection(LOOPBACK, public.port, context=context)) as client:
            client.request(method, path, b"", {"Content-Type": "application/protobuf"})
            return client.getresponse().status

    assert status("POST", "/v1/fleet/pull-messages") == 401
    assert status("POST", "/v1/fleet/register-node") == 401
    assert status("GET", "/v1/fleet/pull-messages") == status("GET", "/health") == 404
    for path in (
        "/v1/control/list-nodes",
        "/v1/fleet/../control/list-nodes",
        "/v1/fleet/%2e%2e/control/list-nodes",
        "/v1/fleet/..%2fcontrol%2flist-nodes",
        "/v1/fleet/..%252fcontrol%252flist-nodes",
        "/v1/control/list-nodes/../../fleet/pull-messages",
        "/v1/control/list-nodes?/v1/fleet/pull-messages",
        "//v1/fleet/pull-messages",
    ):
        assert status("POST", path) == 404, path
        until(lambda path=path: path in (public.home / "nginx-refused.log").read_text(), 10)

    control = Control(public.address, consortium.authority_certificate)
    with closing(control), pytest.raises(MosaicError, match="404"):
        control.register(b"any key")
    until(lambda: (deployment.out / "status.json").exists())
    bundle = Bundle(public, "outside")
    bundle.write(Job(deployment.study, str(deployment.out)), {})
    with pytest.raises(MosaicError, match=r"404|Not Found"):
        bundle.start()


@needs_nginx
def test_refusals_through_nginx_carry_no_exception_text(runtime, data, tmp_path):
    deployment, processes, consortium = (
        runtime.deployment,
        runtime.processes,
        runtime.link.consortium,
    )
    study, (sound, broken) = deployment.study, deployment.hospitals
    stranger = Hospital.create(tmp_path / "stranger", "stranger", sound.data)
    stranger.accept(consortium.enrol(load_document(stranger.enrolment, Enrolment)))
    consortium.revoke("stranger")
    for file in broken.data.iterdir():
        file.unlink()
    runtime.start()
    runtime.start_site(stranger)
    until(lambda: "does not admit stranger" in processes.log(site_process(stranger)))
    processes.kill(site_process(stranger))

    until(lambda: COORDINATOR in processes.exited())
    assert processes.exited() == {COORDINATOR: 1}
    assert f"{broken.name!r} cannot use its files" in processes.log(COORDINATOR)
    assert CANARY in broken.folder.problem()

    # An exception from outside the site's own handling, and the status of the attempt before.
    (lock := broken.folder.state / "lock").unlink(missing_ok=True)
    lock.symlink_to(tmp_path)
    again = submit(runtime, study, deployment.out)
    assert again.returncode == 1
    assert f"{broken.name!r} met an unexpected error" in again.stderr
    assert "state/lock" in processes.log(site_process(broken))
    until(lambda: has_answered(sound, 1))

    consortium.revoke(broken.name)
    assert "is not enrolled" in submit(runtime, study, deployment.out).stderr
    unapproved = replace(study, run="unapproved", roster=study.roster[:1])
    refused = submit(runtime, unapproved, tmp_path / "unapproved")
    assert refused.returncode == 1
    assert "has not approved this study" in refused.stderr
    with closing(Control(runtime.link.address, consortium.authority_certificate)) as control:
        assert sorted(node is None for node in control.nodes().values()) == [False, True]

    runtime.close()
    seen = {"output": (again.stdout + again.stderr).encode()}
    for path in deployment.out.rglob("*"):
        if path.is_file() and not path.relative_to(deployment.out).as_posix().startswith(
            ("sites/", "logs/site-")
        ):
            seen[path] = path.read_bytes()
    assert runtime.link.database in seen
    for secret in (CANARY, "state/lock"):
        assert not [where for where, content in seen.items() if secret.encode() in content]


@pytest.mark.parametrize(
    ("hosts", "listeners"),
    [
        (["localhost", "hub.example"], ["127.0.0.1:8443"]),
        (["::1"], ["[::1]:8443"]),
        (["hub.example", "127.0.0.1"], ["8443"]),
        (["2001:db8::1"], ["8443", "[::]:8443"]),
    ],
)
def test_nginx_listens_where_sites_connect(tmp_path, hosts, listeners):
    Consortium.create(tmp_path, hosts, 8443)
    lines = map(str.split, nginx_configuration(Link.open(tmp_path, 9092)).splitlines())
    assert [words[1] for words in lines if words[:1] == ["listen"]] == listeners
    with pytest.raises(MosaicError, match="another --link-port"):
        nginx_configuration(Link.open(tmp_path, 8443))


def test_any_text_survives_as_toml():
    values = {"data": "a 'b' \"c\" \\d=e\n\x7f é 🏥"}
    assert tomllib.loads(toml_lines(values)) == values


@pytest.mark.slow
@needs_real_data
def test_heart_disease_on_four_nodes_predicts_as_the_simulation(tmp_path):
    data, overrides = REAL_DATA / "heart_disease", ["outcome=disease"]
    assert len(site_folders(data)) == 4
    with rehearsal(data, tmp_path, overrides) as process:
        assert process.wait(1800) == 0
    assert_as_simulated(tmp_path / "run", data, overrides, tmp_path / "simulated")
