"""Copies a whole store to a stream and back, in a form that depends on neither the database nor the blobs' place."""

import json
import re
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, groupby, islice
from typing import BinaryIO

from sqlalchemy import Connection, LargeBinary, delete, insert, select, text
from sqlalchemy.exc import StatementError

from gateway.errors import Conflict, Unavailable
from gateway.model import Json
from gateway.store import archive
from gateway.store.archive import Frame
from gateway.store.crypto import Key, MasterKeys
from gateway.store.schema import keys, loose_blobs, metadata, records, tenants
from gateway.store.store import DEFAULT_TENANT, Store

BATCH_ROWS = 100

_TABLES = {table.name: table for table in metadata.sorted_tables if table is not loose_blobs}
_HELD = select(records.c.blob, records.c.tenant, records.c.kind, records.c.id).where(records.c.blob.is_not(None))


def back_up(store: Store, file: BinaryIO) -> Counter[str]:
    """The store at one instant, while gateways go on using it. Returns the number of rows of each table."""
    copied: set[str] = set()
    failed: set[str] = set()

    def copy_blobs(db: Connection) -> bool:
        """False if one went missing. It was deleted meanwhile, unless a later snapshot still holds it."""
        whole = True
        for blob, tenant, kind, id in db.execute(_HELD).all():
            if blob in copied:
                continue
            try:
                add(Frame.BLOB, blob.encode())
                for chunk in store.blobs.read(blob):
                    add(Frame.CHUNK, chunk)
                copied.add(blob)
            except Unavailable as error:
                if blob in failed:
                    message = f"Cannot back up the {kind} {id} of the tenant {tenant}. {error.message}"
                    raise Unavailable(error.code, message, f"{error.hint} Or delete the {kind}.") from None
                failed.add(blob)
                whole = False
        return whole

    with archive.writing(file, store.master) as add:
        with store.engine.connect() as db:
            copy_blobs(db)  # most of the work, before a snapshot holds the database's journal open
        while True:
            with _snapshot(store) as db:
                if copy_blobs(db):
                    return _copy_rows(store, db, add)


def restore(store: Store, file: BinaryIO, master: MasterKeys | None = None) -> Counter[str]:
    """All or nothing, into a store that is empty. `master` opens the backup, if the store's own key does not."""
    with store.engine.connect() as db:
        _require_empty(db)
    frames = archive.read(file, master or store.master)
    store.loose.sweep()
    written: set[str] = set()
    try:
        rows = _restore_blobs(store, frames, written)
        with store.exclusive() as db:
            _require_empty(db)
            db.execute(delete(tenants))
            if master:
                store.offer_master_key(master.read()[:1])
            counts = _restore_rows(store, db, rows)
            held = [row.blob for row in db.execute(_HELD)]
            if not written.issuperset(held) or DEFAULT_TENANT not in db.scalars(select(tenants.c.id)).all():
                raise archive.invalid("is incomplete")
            for blob in held:
                store.loose.keep(db, blob)
        return counts
    except (ValueError, LookupError, TypeError, StatementError):
        raise archive.invalid("holds an entry that is not valid") from None
    finally:
        for blob in written:
            store.loose.drop(blob)


@contextmanager
def _snapshot(store: Store) -> Iterator[Connection]:
    with store.engine.connect() as db:
        db.execute(text("BEGIN" if store.sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
        yield db


def _copy_rows(store: Store, db: Connection, add: Callable[[Frame, bytes], object]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, table in _TABLES.items():
        for row in db.execute(select(table).execution_options(yield_per=BATCH_ROWS)):
            values = row._asdict()
            if table is tenants:  # the stream's own encryption wraps it, so a backup needs one master key only
                values["wrapped_key"] = store.master.unwrap(row.id, row.wrapped_key).secret
            add(Frame.ROW, json.dumps([name, values], default=lambda data: b64encode(data).decode()).encode())
            counts[name] += 1
    return counts


def _require_empty(db: Connection) -> None:
    """Any command makes the default tenant, so that alone does not count."""
    contents = select(records.c.id), select(keys.c.id), select(tenants.c.id).where(tenants.c.id != DEFAULT_TENANT)
    if any(db.execute(query.limit(1)).first() for query in contents):
        hint = "Restore into an empty data folder, or an empty database and bucket, before the first `smp serve`."
        raise Conflict("STORE_NOT_EMPTY", "This store already holds data.", hint)


def _restore_blobs(store: Store, frames: Iterator[tuple[int, bytes]], written: set[str]) -> Iterator[tuple[int, bytes]]:
    """Writes the blobs that the stream begins with, and returns the rest of it."""
    write = None
    with ExitStack() as open_blob:
        for frame, data in frames:
            if frame == Frame.CHUNK and write:
                write(data)
            elif frame == Frame.BLOB and re.fullmatch(rb"[0-9a-f]{32}", data):
                open_blob.close()
                if (blob := data.decode()) not in written:
                    _require_absent(store, blob)
                    with store.engine.begin() as db:
                        store.loose.add(db, DEFAULT_TENANT, blob)
                    written.add(blob)
                write = open_blob.enter_context(store.blobs.writer(blob))
            else:
                return chain([(frame, data)], frames)
    return frames


def _require_absent(store: Store, blob: str) -> None:
    """The bucket may be the one that the backup's gateway still uses, and a failed restore removes what it wrote."""
    try:
        next(store.blobs.read(blob), None)
    except Unavailable as error:
        if error.code == "DATA_DAMAGED":
            return
        raise
    raise Conflict("STORE_NOT_EMPTY", f"The blob {blob} exists already.", "Restore into an empty folder or bucket.")


def _restore_rows(store: Store, db: Connection, frames: Iterator[tuple[int, bytes]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, rows in groupby((_row(store, *frame) for frame in frames), lambda row: row[0]):
        while batch := [values for _, values in islice(rows, BATCH_ROWS)]:
            db.execute(insert(_TABLES[name]), batch)
            counts[name] += len(batch)
    return counts


def _row(store: Store, frame: int, data: bytes) -> tuple[str, Json]:
    if frame != Frame.ROW:
        raise ValueError(frame)
    name, given = json.loads(data)
    values: Json = {
        column.name: b64decode(given[column.name]) if isinstance(column.type, LargeBinary) else given[column.name]
        for column in _TABLES[name].columns
    }
    if name == tenants.name:
        values["wrapped_key"] = store.master.wrap(values["id"], Key(values["wrapped_key"]))
    return name, values
