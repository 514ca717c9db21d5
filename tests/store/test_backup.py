import io
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from gateway.errors import BadInput, Conflict, Unavailable
from gateway.store import archive, backup, log, rotation
from gateway.store.archive import Frame
from gateway.store.crypto import Key, MasterKeys
from gateway.store.schema import loose_blobs, records
from gateway.tenants import keys
from gateway.tenants.identity import Caller
from tests.store.contents import blob_names, put_blob, read_blob, sql

pytestmark = pytest.mark.anyio

TRACE = random.Random(1).randbytes(2_500_000)
BLOB = (Frame.BLOB, b"a" * 32)


def backed_up(store, file=None):
    backup.back_up(store, file := file or io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(("source", "target"), [("local", "shared"), ("shared", "local")])
async def test_a_backup_moves_between_kinds_of_store(opened, new_settings, source, target):
    async with opened(new_settings(source)) as old, opened(new_settings(target)) as new:
        old.create_tenant("canary-tenant")
        vault = old.vault("canary-tenant")
        blob = await put_blob(vault, "t", TRACE)
        log.append(vault, "s", "r", [("note", {"n": n}) for n in range(250)])
        _, token = keys.create(Caller(vault, "admin", "test", None), "ci", "viewer", days=1.1)
        data = backed_up(old)
        (master,) = old.master.read()
        assert not any(
            part in data for part in (master.secret, master.secret.hex().encode(), vault.key.secret, b"canary")
        )

        with pytest.raises(BadInput, match="does not open this backup"):
            backup.restore(new, io.BytesIO(data))
        rotation.rotate(old)
        counts = backup.restore(new, io.BytesIO(data), rotation.retired(old))
        restored, role, _ = keys.identify(new, token)
        assert (counts["tenants"], counts["events"], role) == (2, 250, "viewer")
        assert await read_blob(restored, blob) == TRACE
        assert (log.verify(restored, "s"), restored.stored_bytes()) == ((250, None), vault.stored_bytes())
        with pytest.raises(Conflict, match="already holds data"):
            backup.restore(new, io.BytesIO(data), rotation.retired(old))


async def test_a_backup_is_of_one_instant_though_the_store_changes(opened, new_settings, kind):
    async with opened(new_settings(kind)) as old, opened(new_settings("local")) as new:
        vault = old.vault("default")
        for id in "abcd":
            await put_blob(vault, id, id.encode() * 100_000)

        class Busy(io.BytesIO):
            """Each write of the backup is followed by a change, made in one transaction."""

            def write(self, data):
                with vault.writing():
                    vault.put("note", "last", str(log.append(vault, "s", "", [("note", {})])).encode())
                    if self.tell() and len(traces := vault.page("trace")) > 1:
                        vault.delete("trace", traces[0].id)
                return super().write(data)

        backup.restore(new, io.BytesIO(backed_up(old, Busy())), old.master)
        restored = new.vault("default")
        assert log.verify(restored, "s") == (int(restored.get("note", "last").data), None)
        (trace,) = restored.page("trace")
        assert (await read_blob(restored, trace.blob), blob_names(new)) == (b"a" * 100_000, {trace.blob})


async def test_a_missing_blob_fails_the_backup_by_name(store, vault):
    store.blobs.delete(await put_blob(vault, "lost", b"data"))
    with pytest.raises(Unavailable, match=f"the trace lost of the tenant {vault.tenant}"):
        backed_up(store)


async def test_a_restore_leaves_alone_a_bucket_that_is_in_use(opened, new_settings):
    settings = new_settings("shared")
    async with opened(settings) as old, opened(new_settings("shared", s3_bucket=settings.s3_bucket)) as new:
        blob = await put_blob(old.vault("default"), "t", b"data")
        with pytest.raises(Conflict, match="exists already"):
            backup.restore(new, io.BytesIO(backed_up(old)), old.master)
        assert await read_blob(old.vault("default"), blob) == b"data"


async def test_a_harmed_or_hostile_file_restores_nothing(opened, new_settings, kind):
    async with opened(new_settings("local")) as old, opened(new_settings(kind)) as new:
        await put_blob(old.vault("default"), "t", TRACE)
        good = backed_up(old)
        frames = list(archive.read(io.BytesIO(good), old.master))
        rows = [frame for frame in frames if frame[0] == Frame.ROW]

        def forged(*frames):
            with archive.writing(file := io.BytesIO(), old.master) as add:
                for frame in frames:
                    add(*frame)
            return file.getvalue()

        for data in [
            b"",
            b"SQLite format 3\0",
            good.replace(b"format 1", b"format 2", 1),
            *(good[:size] for size in (60, 120, len(good) // 2, len(good) - 1)),
            good + b"x",
            good[:-5] + bytes([good[-5] ^ 1]) + good[-4:],
            forged(),
            forged(*rows),
            forged(*frames, *rows),
            forged(*frames, BLOB),
            forged((Frame.BLOB, b"../escaped"), (Frame.CHUNK, b"x"), *frames),
            forged((Frame.CHUNK, b"x"), *frames),
            *(
                forged(*frames, (Frame.ROW, json.dumps(row).encode()))
                for row in (7, ["alembic_version", {}], ["records", {}])
            ),
        ]:
            with pytest.raises(BadInput, match="The file"):
                backup.restore(new, io.BytesIO(data), old.master)
            assert (blob_names(new), sql(new, select(records)), sql(new, select(loose_blobs))) == (set(), [], [])
        assert backup.restore(new, io.BytesIO(good), old.master)["records"] == 1


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    keys = MasterKeys(tmp_path_factory.mktemp("master") / "key")
    keys.write([Key()])
    return keys


@given(st.lists(st.tuples(st.sampled_from(Frame), st.binary(max_size=200)), max_size=5), st.data())
def test_frames_come_back_exactly_or_not_at_all(master, frames, data):
    with archive.writing(file := io.BytesIO(), master) as add:
        for frame in frames:
            add(*frame)
    whole = bytearray(file.getvalue())
    assert list(archive.read(io.BytesIO(whole), master)) == frames
    whole[data.draw(st.integers(0, len(whole) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(BadInput):
        list(archive.read(io.BytesIO(whole), master))
