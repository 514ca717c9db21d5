import asyncio
import sys

import pytest
from sqlalchemy import select, text

from gateway.errors import Unavailable
from gateway.store import replicas
from gateway.store.schema import loose_blobs
from tests.store.contents import blob_names, sql, stream

pytestmark = pytest.mark.anyio

UPLOADER = """
import asyncio, os
from gateway.policy import load_policy
from gateway.settings import load_settings
from gateway.store.store import Store

async def main():
    async def chunks():
        yield bytes(100_000)

    async with Store(load_settings(os.environ), load_policy()).opened() as store:
        async with store.vault("default").write_blob(chunks()) as blob:
            print(store.replicas.id, blob.id, flush=True)
            await asyncio.sleep(300)

asyncio.run(main())
"""


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def test_a_killed_replica_is_seen_dead_and_its_upload_is_swept(store, settings):
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", UPLOADER, env=settings.environ, stdout=-1)
    try:
        replica, blob = (await child.stdout.readline()).decode().split()
        store.sweep()
        assert store.replicas.alive(replica) and blob in blob_names(store)
    finally:
        child.kill()
        await child.communicate()
    await until(lambda: not store.replicas.alive(replica))
    store.sweep()
    assert blob not in blob_names(store) and not sql(store, select(loose_blobs))


async def test_a_blob_that_was_swept_cannot_be_given_to_a_record(store, vault):
    async with vault.write_blob(stream(b"data")) as blob:
        store.loose.drop(blob.id)
        with pytest.raises(Unavailable, match="cleaned up"):
            vault.put("trace", "t", b"", blob=blob)
    assert vault.get("trace", "t") is None


async def test_a_commit_wakes_watchers(opened, settings, store, vault, kind, monkeypatch):
    monkeypatch.setattr(replicas, "POLL_S", 3600)
    async with opened(settings) as other:
        # Beside SQLite, only the writer's own process is woken; the others look again every POLL_S.
        with (other if kind == "shared" else store).replicas.watching("topic") as changed:
            with vault.writing("topic"):
                pass
            await asyncio.wait_for(changed(), 30)


async def test_a_replica_outlives_the_loss_of_its_database_connections(opened, new_settings):
    settings = new_settings("shared")
    async with opened(settings) as first, opened(settings) as second:
        others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        sql(first, text(f"SELECT pg_terminate_backend(pid, 5000) {others}"))
        second.vault("default").put("note", "a", b"written after")
        await until(lambda: first.replicas.alive(second.replicas.id))
        assert first.vault("default").get("note", "a").data == b"written after"
