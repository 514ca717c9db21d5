import os
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.servers"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No test may see this machine's own model or gateway settings.
for name in list(os.environ):
    if name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE_", "QODER", "SMARTPERFETTO_")):
        del os.environ[name]

REAL_TRACES = Path(os.environ.get("REAL_TRACES", Path(__file__).parents[2] / "shared" / "traces"))


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time at which they were made, and every worker must give a test the same name."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def real_trace():
    """Gives the path of a public trace, by name. They are not ours to ship, so they may be absent."""

    def find(name):
        if not (REAL_TRACES / name).exists():
            pytest.skip(f"the public trace {name} is not in {REAL_TRACES}; set REAL_TRACES")
        return REAL_TRACES / name

    return find


@pytest.fixture(scope="session")
async def backend(anyio_backend):
    from gateway.policy import load_policy
    from gateway.sandbox.backends import open_backend

    async with open_backend(load_policy(), "docker", print) as opened:
        yield opened


@pytest.fixture(scope="module")
async def open_trace(backend):
    """Loads a path or bytes into a sandboxed engine, which lasts until the end of the module unless closed."""
    from gateway.traces.engine import Engine

    async def chunks(data):
        for start in range(0, len(data), 1 << 20):
            yield data[start : start + (1 << 20)]

    async with AsyncExitStack() as stack:

        async def load(source):
            engine = await stack.enter_async_context(Engine(backend))
            await engine.load(chunks(source if isinstance(source, bytes) else source.read_bytes()))
            return engine

        yield load


@pytest.fixture(scope="module")
def start_gateway(tmp_path_factory):
    """Starts a whole gateway in Docker, which lasts until the end of the module. See tests/harness.py."""
    from tests.harness import running

    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(running(tmp_path_factory.mktemp("gateway"), **settings))


@pytest.fixture(scope="module")
def gateway(start_gateway):
    """A gateway with no provider."""
    return start_gateway()
