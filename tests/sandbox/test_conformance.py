import os

import pytest

from gateway.sandbox.conformance import check
from tests.sandbox.opening import BACKENDS, opened, policy

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("name", "kind"),
    [*((name, "engine") for name in BACKENDS), ("docker", "claude-agent-sdk"), ("watchdog", "openai-agents-sdk")],
)
async def test_every_control_holds_and_every_attempt_works_outside(name, kind):
    async with opened(name) as backend:
        checks = await check(backend, policy(), kind)
    assert len(checks) == 16
    assert [found.name for found in checks if not found.held] == []
    assert [found.name for found in checks if not found.works_outside] == ([] if os.geteuid() == 0 else ["not root"])


async def test_it_notices_each_control_that_is_taken_away(monkeypatch):
    async with opened("docker") as backend:
        sealed = backend._options

        def unsealed(kind, probe):
            options = sealed(kind, probe)
            options["command"][4] = "60"  # the lifetime
            host = {"AutoRemove": True, "NetworkMode": "host", "SecurityOpt": ["seccomp=unconfined"]}
            host["Binds"] = [f"{os.path.realpath('/bin/sh')}:/bin/sh:ro"]
            variables = [f"{name}=1" for name in os.environ if name.startswith("SMARTPERFETTO_CANARY")]
            return options | {
                "user": "0",
                "network_disabled": False,
                "host_config": host,
                "environment": ["PATH=/usr/bin", *variables],
            }

        monkeypatch.setattr(backend, "_options", unsealed)
        checks = await check(backend, policy())
    assert [found.name for found in checks if found.held] == ["no host files", "no host processes"]
