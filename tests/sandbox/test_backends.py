"""What every backend must do, and the effect of each key of the policy's [sandbox]."""

import asyncio
import os
import random
import signal
import sys

import pytest

from gateway.errors import BadInput, Forbidden, Unavailable
from gateway.policy import Resources, load_policy
from gateway.sandbox.backends import open_backend
from gateway.sandbox.conformance import works
from gateway.sandbox.owner import owner
from gateway.traces.engine import Engine
from tests.harness import ENDLESS
from tests.sandbox.opening import BACKENDS, containers, eventually, launcher, opened, policy, processes

pytestmark = pytest.mark.anyio
every_backend = pytest.mark.parametrize("name", BACKENDS)

#: More than any policy here grants, so that the policy's own values are the ones that apply.
AMPLE = Resources(memory_mb=10**6, processes=10**4, scratch_mb=10**4, cpus=1000, lifetime_s=10**7, warm=0)
NO_ENGINE = {"DOCKER_HOST": "unix:///nonexistent/docker.sock"}


def marker():
    """A lifetime that no other sandbox has. It is an argument of the sandbox's first process."""
    return random.SystemRandom().randrange(10**5, 10**6)


@pytest.mark.parametrize(
    ("name", "section", "kind"),
    [*((name, "engine", "engine") for name in BACKENDS), ("docker", "agent", "openai-agents-sdk")],
)
async def test_each_limit_is_the_policys(name, section, kind):
    async with opened(name, **{section: {"memory_mb": 96, "processes": 12, "scratch_mb": 3, "cpus": 1}}) as backend:
        sandbox = await backend.start(kind, probe=AMPLE)
        assert [await works(sandbox, "fill_scratch", size) for size in (2, 4)] == [True, False]
        assert [await works(sandbox, "start_processes", count) for count in (6, 12)] == [True, False]
        assert [await works(sandbox, "use_cpus", cpus) for cpus in (0.5, 1)] == [True, False]
        assert await works(sandbox, "take_memory", 48, 0)
        assert await works(sandbox, "take_memory", 100, 30) is None
        assert (await sandbox.fate()).out_of_memory


@every_backend
async def test_lifetime_ends_a_spinning_engine(name):
    async with opened(name, engine={"lifetime_s": 2}) as backend, Engine(backend) as engine:
        with pytest.raises(Unavailable, match=r"124|lifetime"):
            await engine.query(ENDLESS)


@every_backend
async def test_a_crash_is_not_out_of_memory_and_stderr_is_bounded(name):
    async with opened(name) as backend:
        sandbox = await backend.start("engine", probe=AMPLE)
        assert await works(sandbox, "x" * 3_000_000) is None  # the probe's error quotes the unknown name
        fate = await sandbox.fate()
        assert (fate.exit_code, fate.out_of_memory) == (1, False)
        assert fate.stderr.endswith("xxx'") and len(fate.stderr) <= 4096
        with pytest.raises(ConnectionError):
            for _ in range(100):
                await sandbox.send(bytes(100_000))
        await sandbox.close()
        await sandbox.close()


@every_backend
async def test_a_cancelled_start_leaves_nothing(name):
    lifetime = marker()
    async with opened(name, engine={"lifetime_s": lifetime}) as backend:
        await backend.build("engine")
        for delay in (0, 0.001, 0.003, 0.01, 0.02, 0.04, 0.08, 0.15):
            starting = asyncio.create_task(backend.start("engine"))
            await asyncio.sleep(delay)
            if not starting.cancel():
                await starting.result().close()
            await asyncio.wait([starting])
        await eventually(lambda: not processes(lifetime))
        if name == "docker":
            assert containers(f"smartperfetto.run={backend.run}") == []
        if name == "bubblewrap" and backend.cgroups:
            assert list(backend.cgroups.glob(f"smartperfetto-*.{os.getpid()}-*")) == []


DOOMED = f"""
import asyncio, sys
from gateway.policy import load_policy
from gateway.sandbox.backends import open_backend
from gateway.traces.engine import Engine

async def main():
    policy = load_policy().changed({{"sandbox": {{"engine": {{"lifetime_s": int(sys.stdin.readline())}}}}}})
    async with open_backend(policy, sys.argv[1], lambda _: None) as backend, Engine(backend) as engine:
        spinning = asyncio.create_task(engine.query({ENDLESS!r}))
        await asyncio.sleep(0.1)
        stuck = asyncio.create_task(engine._sandbox.send(bytes(50 << 20)))
        await asyncio.sleep(0.3)
        print("stuck" if not stuck.done() else "sent", flush=True)
        await spinning

asyncio.run(main())
"""


@every_backend
async def test_a_sandbox_that_reads_nothing_goes_when_its_gateway_is_killed(name):
    lifetime, pipe = marker(), asyncio.subprocess.PIPE
    async with launcher(f"sandbox.engine.lifetime_s = {lifetime}") as environ:
        command = sys.executable, "-c", DOOMED, name
        gateway = await asyncio.create_subprocess_exec(*command, env=environ, stdin=pipe, stdout=pipe)
        try:
            gateway.stdin.write(b"%d\n" % lifetime)
            assert await gateway.stdout.readline() == b"stuck\n"
            assert processes(lifetime)
        finally:
            gateway.kill()
            await gateway.communicate()
        await eventually(lambda: not processes(lifetime))


async def test_docker_keeps_no_log_and_passes_no_proxy_settings(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"proxies": {"default": {"httpProxy": "http://user:secret@proxy.test"}}}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    async with opened("docker") as backend:
        details = backend.api.inspect_container((await backend.start("engine")).name)
    assert details["HostConfig"]["LogConfig"]["Type"] == "none"
    assert "secret" not in str(details)
    assert containers(f"smartperfetto.run={backend.run}") == []


async def test_docker_reaps_only_the_containers_that_nobody_holds():
    async with opened("docker") as backend, opened("docker") as other:
        living = [await backend.start("engine"), await other.start("engine")]
        no_such_pid = f"{owner().rpartition('.')[0]}.{2**22 + 1}"
        for labels in ({"smartperfetto.owner": no_such_pid}, {"smartperfetto.expires": "1"}):
            options = other._options("engine", None)
            other.api.create_container(**options | {"labels": options["labels"] | labels})
        backend.api.create_container(**backend._options("engine", None))  # as when a removal has failed
        await backend.reap()
        left = [item["Names"] for each in (backend, other) for item in containers(f"smartperfetto.run={each.run}")]
        assert left == [[f"/{container.name}"] for container in living]


async def test_docker_takes_a_kill_for_out_of_memory_unless_it_sent_it():
    async with opened("docker") as backend:
        by_kernel, by_docker = await backend.start("engine"), await backend.start("engine")
        os.kill(backend.api.inspect_container(by_kernel.name)["State"]["Pid"], signal.SIGKILL)
        backend.api.kill(by_docker.name)
        fates = [await sandbox.fate() for sandbox in (by_kernel, by_docker)]
    assert [(fate.exit_code, fate.out_of_memory) for fate in fates] == [(137, True), (137, False)]


async def test_requests_to_an_engine_that_is_down_hold_no_sockets(tmp_path):
    link = tmp_path / "docker.sock"
    link.symlink_to(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
    async with open_backend(policy(), "docker", print, os.environ | {"DOCKER_HOST": f"unix://{link}"}) as backend:
        link.unlink()
        before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
        errors = await asyncio.gather(*(backend.reap() for _ in range(40)), return_exceptions=True)
        assert {error.code for error in errors} == {"SANDBOX_UNAVAILABLE"}
        assert len(os.listdir("/proc/self/fd")) < before + 10  # noqa: PTH208


async def test_with_no_engine_the_default_is_bubblewrap():
    for environ, expected in ((os.environ, "docker"), (os.environ | NO_ENGINE, "bubblewrap")):
        async with open_backend(policy(), None, print, environ) as backend:
            assert backend.name == expected


@pytest.mark.parametrize(
    ("rules", "choice", "environ", "error", "text"),
    [
        (load_policy("production"), "bubblewrap", {}, Forbidden, "does not allow bubblewrap"),
        (load_policy("production"), None, NO_ENGINE, Unavailable, "does not answer"),
        (policy(backends=[]), None, {}, Forbidden, "does not allow docker or bubblewrap"),
        (policy(), "docker", NO_ENGINE, Unavailable, "does not answer"),
        (policy(), None, NO_ENGINE | {"PATH": "/nonexistent"}, Unavailable, "bubblewrap is not installed"),
        (policy(), "launcher", {"SMARTPERFETTO_LAUNCHER_SOCKET": "/nonexistent"}, Unavailable, "No such file"),
        (policy(), "none", {}, BadInput, "no sandbox backend"),
        (policy(oci_runtime="absent"), "docker", {}, Unavailable, "(?i)runtime.*absent"),
        (policy(oci_runtime="runsc"), "bubblewrap", {}, Unavailable, "cannot use"),
    ],
)
async def test_what_cannot_be_honoured_is_refused(rules, choice, environ, error, text):
    with pytest.raises(error, match=text) as refusal:
        async with open_backend(rules, choice, print, os.environ | environ) as backend:
            await backend.start("engine")
    assert refusal.value.hint


@pytest.mark.parametrize("name", ["docker", "bubblewrap"])
async def test_qoder_is_never_installed_unasked(name, monkeypatch):
    monkeypatch.setattr("gateway.sandbox.downloads.run", lambda *_, **__: pytest.fail("it began to install"))
    async with opened(name) as backend:
        with pytest.raises(Unavailable) as refusal:
            await backend.start("qoder-agent-sdk")
    assert "--accept-qoder-terms" in refusal.value.hint
