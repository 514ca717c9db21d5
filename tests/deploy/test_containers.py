"""The gateway's own image, with a launcher. The test engine has no bridge, so the gateway uses the host's loopback."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import closing

import docker
import httpx2
import pytest
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer

from gateway import BUNDLED
from gateway.client import Client
from gateway.sandbox.gateway_image import TAG
from tests.deploy.analysis import analyse
from tests.harness import EXAMPLE, KEY, environment, smp, until
from tests.scripted_model import ScriptedModel
from tests.servers import free_ports, program

SOCKET = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    kinds = "gateway", "engine", "claude-agent-sdk", "openai-agents-sdk"
    built = smp("images", "build", *kinds, env=environment(tmp_path_factory.mktemp("images")))
    assert built.returncode == 0, built.stderr
    assert len(built.stdout.split()) == 4 and TAG in built.stdout.split()
    with closing(docker.from_env()) as client:
        yield client


def is_ready(url):
    try:
        return httpx2.get(f"{url}/ready", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def test_the_image_analyses_a_real_trace_through_the_launcher(engine, real_trace, tmp_path, monkeypatch):
    trace, (port,) = real_trace("api32_startup_warm.perfetto-trace"), free_ports(1)
    monkeypatch.setattr(testcontainers_config, "ryuk_disabled", True)
    (tmp_path / "key").write_text(secrets.token_hex(32))
    (tmp_path / "key").chmod(0o644)
    shared = engine.volumes.create()
    serve = ["python3", "-m", "gateway.sandbox.launcher_server"]
    launcher = DockerContainer(TAG, entrypoint=serve, user="0:10001", network_mode="none", cap_drop=["ALL"])
    launcher.with_volume_mapping(SOCKET, "/var/run/docker.sock").with_volume_mapping(shared.name, "/run/launcher", "rw")
    gateway = DockerContainer(TAG, network_mode="host", cap_drop=["ALL"], restart_policy={"Name": "on-failure"})
    gateway.with_volume_mapping(shared.name, "/run/launcher").with_volume_mapping(tmp_path / "key", "/key")
    with ScriptedModel() as model:
        gateway.with_envs(
            **model.env("claude-agent-sdk"),
            SMARTPERFETTO_SANDBOX="launcher",
            SMARTPERFETTO_BACKEND_HOST="127.0.0.1",
            SMARTPERFETTO_BACKEND_PORT=str(port),
            SMARTPERFETTO_API_KEY=KEY,
            SMARTPERFETTO_MASTER_KEY_FILE="/key",
        )
        try:
            with launcher, gateway, Client(f"http://127.0.0.1:{port}", KEY, trust_env=False) as client:
                until(lambda: is_ready(client.url), 120)
                assert "100.2 ms" in analyse(client, trace, model, "launcher")["findings"][0]["title"]
                assert gateway.exec(["sh"]).exit_code != 0
        finally:
            shared.remove(force=True)


def test_compose_brings_up_a_hardened_gateway_that_keeps_its_data(engine, tmp_path):
    (port,), project = free_ports(1), f"test-{secrets.token_hex(4)}"
    shutil.copy(BUNDLED / "compose.yaml", tmp_path)
    shutil.copytree(BUNDLED / "deploy", tmp_path / "deploy")
    (tmp_path / "secrets").mkdir()
    for name, value in {"api_key": KEY, "master_key": secrets.token_hex(32), "anthropic_api_key": ""}.items():
        (tmp_path / "secrets" / name).write_text(value)
        (tmp_path / "secrets" / name).chmod(0o644)

    def compose(*arguments):
        command = [program("docker-compose"), "--project-name", project, *arguments]
        environ = os.environ | {"DOCKER_SOCKET": SOCKET}
        done = subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with ScriptedModel() as model, Client(f"http://127.0.0.1:{port}", KEY, trust_env=False) as client:
        address = {"SMARTPERFETTO_BACKEND_HOST": "127.0.0.1", "SMARTPERFETTO_BACKEND_PORT": str(port)}
        settings = json.dumps(model.env("openai-agents-sdk") | address)
        changes = f"network_mode: host, ports: !reset [], healthcheck: {{interval: 1s}}, environment: {settings}"
        (tmp_path / "compose.override.yaml").write_text(f"services: {{gateway: {{{changes}}}}}")
        try:
            compose("up", "--detach", "--wait")
            result = analyse(client, EXAMPLE, model, "launcher")
            assert result["manifest"]["policy"] == "production"
            details = engine.api.inspect_container(compose("ps", "--quiet", "gateway").strip())
            assert details["Config"]["User"] == "10001:10001" and details["HostConfig"]["ReadonlyRootfs"]
            assert "docker.sock" not in str(details["Mounts"]) and KEY not in str(details)
            compose("up", "--detach", "--wait", "--force-recreate")
            assert client.status(result["sessionId"])["status"] == "completed"
        finally:
            compose("down", "--volumes")
