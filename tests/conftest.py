import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No test may see this machine's own model or gateway settings.
for name in list(os.environ):
    if name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE_", "QODER", "SMARTPERFETTO_")):
        del os.environ[name]

REAL_TRACES = Path(os.environ.get("REAL_TRACES", Path(__file__).parents[2] / "shared" / "traces"))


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
