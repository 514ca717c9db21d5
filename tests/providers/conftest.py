import pytest

from gateway.policy import load_policy
from gateway.providers.door import Door
from gateway.providers.proxy import ModelProxy
from tests.providers.harness import PROTOCOLS, TOOLS, Events, provider_at
from tests.scripted_model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server


@pytest.fixture(scope="session")
def policy():
    return load_policy()


@pytest.fixture
def events():
    return Events()


@pytest.fixture
async def door():
    async with Door({}) as door:
        yield door


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def make_proxy(door, model, policy, events):
    def make(protocol="messages", *, provider=None, changes=None, **settings):
        settings = {"system": "Our prompt.", "tools": TOOLS, "max_turns": 10, "max_tokens": 10**6} | settings
        provider = provider or provider_at(model, protocol)
        return ModelProxy(door, provider, policy.changed(changes or {}), events, **settings)

    return make
