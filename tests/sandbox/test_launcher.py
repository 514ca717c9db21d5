import asyncio
import json

import pytest

from gateway.errors import Unavailable
from gateway.sandbox.backends import open_backend
from tests.sandbox.opening import launcher, policy

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def environ(anyio_backend):
    async with launcher('agent.runtimes = ["qoder-agent-sdk"]') as settings:
        yield settings


@pytest.mark.parametrize(
    "line",
    [
        b"",
        b"\xff\x00",
        b'{"kind": "debian"}',
        b'{"kind": "engine", "command": ["python3"]}',
        b'{"kind": "engine", "probe": {"memory_mb": -1}}',
        b'{"kind": "engine"}' + b" " * 2000,
    ],
    ids=range(6),
)
async def test_it_takes_nothing_but_a_kind(environ, line):
    reader, writer = await asyncio.open_unix_connection(environ["SMARTPERFETTO_LAUNCHER_SOCKET"])
    writer.write(line + b"\n")
    assert "did not understand" in json.loads((await reader.read())[8:])["refusal"]["message"]
    writer.close()


async def test_its_own_policy_decides_and_it_builds_nothing(environ):
    async with open_backend(policy(), "launcher", print, environ) as backend:
        assert await backend.installed("engine") and not await backend.installed("claude-agent-sdk")
        with pytest.raises(Unavailable, match="does not allow claude-agent-sdk"):
            await backend.start("claude-agent-sdk")
        with pytest.raises(Unavailable, match="is not built"):
            await backend.start("qoder-agent-sdk")
