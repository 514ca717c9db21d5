import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select, update

from gateway.errors import NotFound, Unavailable
from gateway.store import log
from gateway.store.schema import loose_blobs, metadata, records
from tests.store.contents import blob_names, put_blob, read_blob, sql, stream

pytestmark = pytest.mark.anyio


async def test_a_record_is_replaced_and_its_size_is_charged_once(vault):
    vault.put("note", "a", b"x" * 1000)
    first = vault.stored_bytes()
    vault.put("note", "a", b"y" * 400)
    assert vault.get("note", "a").data == b"y" * 400
    assert vault.stored_bytes() == first - 600
    vault.delete("note", "a")
    assert (vault.get("note", "a"), vault.stored_bytes()) == (None, 0)


async def test_pages_are_newest_first(vault):
    for id in "abcde":
        vault.put("note", id, b"", owner="odd" if id in "ace" else None)

    def ids(*args, **options):
        return "".join(record.id for record in vault.page("note", *args, **options))

    assert (ids(), ids(2), ids(2, offset=2), ids(owner="odd")) == ("edcba", "ed", "cb", "eca")
    assert ids(after=vault.get("note", "c")) == "ba"


async def test_a_tenant_reaches_nothing_of_another(new_vault):
    mine, theirs = new_vault(), new_vault()
    blob = await put_blob(theirs, "t", b"theirs")
    log.append(theirs, "t", "", [("note", {})])
    assert (mine.get("trace", "t"), mine.page("trace"), list(log.read(mine, "t"))) == (None, [], [])
    with pytest.raises(Unavailable, match="damaged"):
        await read_blob(mine, blob)
    mine.delete("trace", "t")
    mine.delete_log("t")
    assert await read_blob(theirs, blob) == b"theirs"
    assert log.verify(theirs, "t") == (1, None)
    with mine.writing(), pytest.raises(RuntimeError):
        theirs.put("note", "a", b"")


@pytest.mark.parametrize("id", ["a\0b", "\ud800", "", "'; --"])
async def test_an_id_that_a_database_would_refuse_is_just_missing(store, vault, id):
    assert vault.get("note", id) is None
    vault.delete("note", id)
    with pytest.raises(NotFound):
        store.vault(id)


async def test_only_owners_take_things_with_them(store, vault):
    vault.put("session", "s", b"")
    vault.put("baseline", "s", b"")
    async with vault.write_blob(stream(b"state")) as blob:
        vault.put("snapshot", "n", b"", owner="s", blob=blob)
    log.append(vault, "s", "", [("note", {})])
    vault.delete("baseline", "s")
    assert vault.get("snapshot", "n") and len(list(log.read(vault, "s"))) == 1
    vault.delete("session", "s")
    assert (vault.get("snapshot", "n"), list(log.read(vault, "s")), vault.stored_bytes()) == (None, [], 0)
    assert blob.id not in blob_names(store)


async def test_a_failed_transaction_keeps_the_blob_that_it_deleted(vault):
    blob = await put_blob(vault, "t", b"kept")
    with pytest.raises(ZeroDivisionError), vault.writing():
        vault.delete("trace", "t")
        raise ZeroDivisionError
    assert await read_blob(vault, vault.get("trace", "t").blob) == b"kept" == await read_blob(vault, blob)


async def test_a_check_inside_a_transaction_holds_across_replicas(opened, settings, vault):
    def add_if_room(vault, id):
        with vault.writing():
            if len(vault.page("seat")) < 5:
                vault.put("seat", str(id), b"")
            vault.count("today", "tries", 1)

    async with opened(settings) as other:
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(add_if_room, [vault, other.vault(vault.tenant)] * 12, range(24)))
    assert (len(vault.page("seat")), vault.count("today", "tries", 0)) == (5, 24)


@pytest.mark.parametrize("size", [0, 1, 16384, 11_000_000])  # the last is a multipart upload
async def test_a_blob_comes_back_whole(vault, size):
    data = random.Random(size).randbytes(size)
    assert await read_blob(vault, await put_blob(vault, "t", data)) == data
    assert vault.stored_bytes() > size


@pytest.mark.parametrize("fault", ["not kept", "source fails", "cancelled", "cancelled at once"])
async def test_an_unfinished_blob_leaves_nothing(store, vault, fault):
    before, midway = blob_names(store), asyncio.Event()

    async def source():
        yield bytes(100_000)
        midway.set()
        if fault == "source fails":
            raise ConnectionResetError
        if fault != "not kept":
            await asyncio.Future()

    async def write():
        async with vault.write_blob(source()):
            pass

    task = asyncio.create_task(write())
    await (asyncio.sleep(0) if fault == "cancelled at once" else midway.wait())
    if fault.startswith("cancelled"):
        task.cancel()
    (outcome,) = await asyncio.gather(task, return_exceptions=True)
    assert type(outcome) is {"not kept": type(None), "source fails": ConnectionResetError}.get(
        fault, asyncio.CancelledError
    )
    assert (blob_names(store), sql(store, select(loose_blobs)), vault.stored_bytes()) == (before, [], 0)


async def test_nothing_is_stored_in_the_clear(store, vault):
    blob = await put_blob(vault, "t", b"canary" * 1000)
    vault.put("note", "a", b"canary")
    log.append(vault, "s", "", [("note", {"text": "canary"})])
    assert b"canary" not in b"".join(store.blobs.read(blob))
    assert "canary" not in repr([sql(store, select(table)) for table in metadata.sorted_tables])


async def test_a_record_moved_to_another_id_is_refused(store, vault):
    vault.put("note", "a", b"secret")
    sql(store, update(records).where(vault.own(records)).values(id="b"))
    with pytest.raises(Unavailable, match="damaged"):
        vault.get("note", "b")


@pytest.mark.parametrize("harm", ["flipped", "cut", "emptied", "extended", "swapped", "removed"])
async def test_a_harmed_blob_is_refused(store, vault, harm):
    blob, other = await put_blob(vault, "a", bytes(100_000)), await put_blob(vault, "b", bytes(100_000))
    stored = b"".join(store.blobs.read(blob))
    harmed = {
        "flipped": stored[:500] + bytes([stored[500] ^ 1]) + stored[501:],
        "cut": stored[:50_000],
        "emptied": b"",
        "extended": stored + b"x",
        "swapped": b"".join(store.blobs.read(other)),
    }
    store.blobs.delete(blob)
    if harm in harmed:
        with store.blobs.writer(blob) as write:
            write(harmed[harm])
    with pytest.raises(Unavailable, match="damaged"):
        await read_blob(vault, blob)
