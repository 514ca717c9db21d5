import pytest

from tests.scripted_model import ScriptedModel


@pytest.fixture(scope="module")
def server():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def model(server):
    server.script, server.requests[:] = [], []
    return server


@pytest.fixture(scope="module")
def model_env(server):
    """The lightest runtime. tests/agents runs the same paths on all of them."""
    return server.env("pi-agent-core")
