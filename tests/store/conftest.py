import secrets
from contextlib import asynccontextmanager

import pytest

from gateway.policy import load_policy
from gateway.settings import load_settings
from gateway.store.store import Store


@pytest.fixture(scope="session")
def new_settings(request, tmp_path_factory):
    """Gives a function that returns the settings for an empty store: "local", or "shared" (PostgreSQL and S3)."""

    def create(kind, **changes):
        environ = request.getfixturevalue("shared_storage")() if kind == "shared" else {}
        folder = tmp_path_factory.mktemp("store") / "data"
        return load_settings(environ | {"SMARTPERFETTO_BACKEND_DATA_DIR": str(folder)}).model_copy(update=changes)

    return create


@pytest.fixture(scope="session")
def opened():
    @asynccontextmanager
    async def open(settings):
        async with Store(settings, load_policy()).opened() as store:
            yield store

    return open


@pytest.fixture(scope="session", params=["local", "shared"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def settings(new_settings, kind):
    return new_settings(kind)


@pytest.fixture(scope="module")
async def store(opened, settings):
    async with opened(settings) as store:
        yield store


@pytest.fixture
def new_vault(store):
    def create():
        store.create_tenant(name := secrets.token_hex(4))
        return store.vault(name)

    return create


@pytest.fixture
def vault(new_vault):
    return new_vault()
