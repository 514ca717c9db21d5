"""Run by test_store.py, in a mount namespace where the data folder is a small tmpfs."""

import asyncio
import os
from contextlib import suppress
from itertools import count

import pytest

from gateway.errors import Unavailable
from gateway.policy import load_policy
from gateway.settings import load_settings
from gateway.store import log
from gateway.store.store import Store
from gateway.tenants import audit
from gateway.tenants.tenants import Tenants
from tests.store.contents import blob_names, put_blob, read_blob


async def main():
    settings, policy = load_settings(os.environ), load_policy()
    async with Store(settings, policy).opened() as store:
        vault, tenants = store.vault("default"), Tenants(store, policy, settings)
        key = tenants.first_key()
        kept, _ = await put_blob(vault, "kept", b"kept"), await put_blob(vault, "large", bytes(3 << 20))
        before = blob_names(store)
        with pytest.raises(Unavailable, match="storage is full"):
            await put_blob(vault, "too large", bytes(20 << 20))
        assert blob_names(store) == before

        with suppress(OSError), (settings.backend_data_dir / "someone else's").open("wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        with pytest.raises(Unavailable, match="storage is full"):
            for written in count():  # noqa: B007
                log.append(vault, "s", "", [("note", {})])
        assert log.verify(vault, "s")[0] == written

        audit.record(tenants.authenticate(key), "GET", "/api/traces/kept/file")
        assert await read_blob(vault, kept) == b"kept"
        vault.delete("trace", "large")
        assert log.append(vault, "s", "", [("note", {})]) == written + 1
        assert log.verify(vault, "s") == (written + 1, None)
        assert (vault.get("trace", "large"), blob_names(store)) == (None, {kept})


asyncio.run(main())
