"""One tenant's records and blobs. Nothing here can name another tenant, and nothing is stored in the clear."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from cryptography.exceptions import InvalidTag
from sqlalchemy import ColumnElement, Connection, Engine, Row, Table, bindparam, delete, insert, select, tuple_, update

from gateway.errors import NotFound, Unavailable
from gateway.store.blobs import Blobs, Writer
from gateway.store.crypto import Key, damaged
from gateway.store.loose import LooseBlobs
from gateway.store.replicas import Replicas
from gateway.store.schema import events, logs, records, runs, tenants, usage

#: Deleting a record of these kinds deletes the log of the same id, and the records that name it as their owner.
OWNERS = ("trace", "session", "source")

_CHARGE = update(tenants).where(tenants.c.id == bindparam("who"), tenants.c.at == bindparam("born"))
_CHARGE = _CHARGE.values(stored_bytes=tenants.c.stored_bytes + bindparam("size"))
_GET = select(records).where(*(records.c[name] == bindparam(name) for name in ("tenant", "kind", "id")))
_COUNT = update(usage).where(usage.c.tenant == bindparam("who"), usage.c.period == bindparam("when"))
_COUNT = _COUNT.where(usage.c.measure == bindparam("what")).values(amount=usage.c.amount + bindparam("more"))
_COUNT = _COUNT.returning(usage.c.amount)


@dataclass
class _Write:
    db: Connection
    tenant: str
    topics: set[str] = field(default_factory=set)
    #: To remove, once the records that held them are surely gone.
    blobs: list[str] = field(default_factory=list)


_open_write: ContextVar[_Write | None] = ContextVar("open_write", default=None)


def new_id() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Blob:
    id: str
    size: int


@dataclass(frozen=True)
class Record:
    id: str
    owner: str | None
    at: float
    blob: str | None
    data: bytes


@dataclass(frozen=True)
class Vault:
    """Calls block, except for those on blobs."""

    tenant: str
    #: When the tenant was made. It keeps this vault from writing to a later tenant of the same name.
    born: float
    key: Key
    #: JSON: how this tenant's policy narrows the operator's.
    wishes: str
    engine: Engine
    write_lock: AbstractContextManager[Any]
    blobs: Blobs
    loose: LooseBlobs
    replicas: Replicas

    @contextmanager
    def writing(self, *topics: str) -> Iterator[Connection]:
        """A transaction, or a part of the one that is open. Its commit wakes those who watch the topics.

        It first locks the tenant's row, so a tenant's writes are serial on every replica, and a limit that
        is checked inside one holds.
        """
        with self._write() as write:
            write.topics.update(topics)
            yield write.db

    def rows(self, statement: Any, parameters: dict[str, Any] | None = None) -> Sequence[Row[Any]]:
        if outer := _open_write.get():
            return outer.db.execute(statement, parameters).all()
        with self.engine.connect() as db:
            return db.execute(statement, parameters).all()

    def own(self, table: Table) -> ColumnElement[bool]:
        return table.c.tenant == self.tenant

    def mac(self, purpose: str, data: bytes) -> bytes:
        return self.key.mac(purpose, data)

    def charge(self, db: Connection, size: int) -> None:
        if not db.execute(_CHARGE, {"who": self.tenant, "born": self.born, "size": size}).rowcount:
            raise NotFound("TENANT_NOT_FOUND", "The tenant was deleted.")

    def stored_bytes(self) -> int:
        return sum(row[0] for row in self.rows(select(tenants.c.stored_bytes).where(tenants.c.id == self.tenant)))

    def count(self, period: str, measure: str, amount: int) -> int:
        """Add to one of the tenant's counters, and return its new value."""
        with self.writing() as db:
            total = db.scalar(_COUNT, {"who": self.tenant, "when": period, "what": measure, "more": amount})
            if total is None:
                db.execute(
                    insert(usage), {"tenant": self.tenant, "period": period, "measure": measure, "amount": amount}
                )
        return amount if total is None else int(total)

    def put(self, kind: str, id: str, data: bytes, *, owner: str | None = None, blob: Blob | None = None) -> None:
        """Store a record, or replace it. Its blob, if it has one, is given once and stays."""
        payload = self.key.seal(f"{kind} {id}", data)
        place = {"tenant": self.tenant, "kind": kind, "id": id}
        with self.writing() as db:
            if old := db.execute(_GET, place).first():
                growth = len(payload) - len(old.payload)
                changes = {"payload": payload, "size": old.size + growth, "at": time.time()}
                db.execute(update(records).filter_by(**place).values(changes))
            else:
                growth = len(payload) + (blob.size if blob else 0)
                row = {"owner": owner, "at": time.time(), "size": growth, "blob": blob and blob.id, "payload": payload}
                db.execute(insert(records), place | row)
                if blob:
                    self.loose.keep(db, blob.id)
            self.charge(db, growth)

    def get(self, kind: str, id: str) -> Record | None:
        if not id.isprintable():  # not one of ours, and a database may refuse it
            return None
        found = self.rows(_GET, {"tenant": self.tenant, "kind": kind, "id": id})
        return self._record(found[0]) if found else None

    def page(
        self, kind: str, limit: int = 1000, *, offset: int = 0, owner: str | None = None, after: Record | None = None
    ) -> list[Record]:
        """The most recently written first."""
        query = select(records).where(self.own(records), records.c.kind == kind)
        if owner:
            query = query.where(records.c.owner == owner)
        if after:
            query = query.where(tuple_(records.c.at, records.c.id) < (after.at, after.id))
        query = query.order_by(records.c.at.desc(), records.c.id.desc()).limit(limit).offset(offset)
        return [self._record(row) for row in self.rows(query)]

    def delete(self, kind: str, id: str) -> None:
        """Delete a record with its blob and all that it owns. It works on a full disk, if the record has a blob."""
        if not id.isprintable():
            return
        this = (records.c.kind == kind) & (records.c.id == id)
        try:
            self._delete(this)
        except Unavailable as error:
            if error.code != "DISK_FULL" or _open_write.get() or not (found := self.get(kind, id)) or not found.blob:
                raise
            self.blobs.delete(found.blob)  # the database needs room even to forget
            self._delete(this)

    def delete_log(self, id: str) -> None:
        with self.writing(id) as db:
            size = db.scalar(delete(logs).where(self.own(logs), logs.c.id == id).returning(logs.c.size))
            if size is not None:
                db.execute(delete(events).where(self.own(events), events.c.log == id))
                db.execute(delete(runs).where(self.own(runs), runs.c.session == id))
                self.charge(db, -size)

    @asynccontextmanager
    async def write_blob(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[Blob]:
        """Encrypt a stream as it arrives. The blob is removed on exit unless `put` has given it to a record."""
        id, size = secrets.token_hex(16), 0
        cipher = self.key.encryptor(id)
        stack = ExitStack()

        def begin() -> Writer:
            with self.writing() as db:
                self.loose.add(db, self.tenant, id)
            return stack.enter_context(self.blobs.writer(id))

        def end() -> None:
            with suppress(Unavailable):  # the first failure is the one to report
                stack.close()
            self.loose.drop(id)

        async def clean_up() -> None:
            await asyncio.wait([begun])
            await asyncio.to_thread(end)

        begun = asyncio.ensure_future(asyncio.to_thread(begin))
        try:
            write = await asyncio.shield(begun)
            async for chunk in chunks:
                size += len(chunk)
                await asyncio.to_thread(lambda plain: write(cipher.update(plain)), chunk)
            await asyncio.to_thread(write, cipher.finalize())
            await asyncio.to_thread(stack.close)
            yield Blob(id, size)
        finally:
            await asyncio.shield(clean_up())

    async def read_blob(self, id: str) -> AsyncIterator[bytes]:
        cipher, chunks = self.key.decryptor(id), self.blobs.read(id)
        try:
            while chunk := await asyncio.to_thread(next, chunks, b""):
                yield cipher.update(chunk)
            yield cipher.finalize()
        except InvalidTag:
            raise damaged(f"blob {id}") from None

    def _record(self, row: Row[Any]) -> Record:
        return Record(row.id, row.owner, row.at, row.blob, self.key.open(f"{row.kind} {row.id}", row.payload))

    def _delete(self, which: ColumnElement[bool]) -> None:
        gone = delete(records).where(self.own(records), which).returning(*records.c["kind", "id", "size", "blob"])
        with self._write() as write:
            for kind, id, size, blob in write.db.execute(gone).all():
                self.charge(write.db, -size)
                if blob:
                    self.loose.add(write.db, self.tenant, blob)
                    write.blobs.append(blob)
                if kind in OWNERS:
                    self.delete_log(id)
                    self._delete(records.c.owner == id)

    @contextmanager
    def _write(self) -> Iterator[_Write]:
        if outer := _open_write.get():
            if outer.tenant != self.tenant:
                raise RuntimeError("A transaction belongs to one tenant.")
            yield outer
            return
        with self.write_lock, self.engine.begin() as db:
            self.charge(db, 0)
            write = _Write(db, self.tenant)
            token = _open_write.set(write)
            try:
                yield write
            finally:
                _open_write.reset(token)
            for topic in write.topics:
                self.replicas.announce(db, topic)
        for topic in write.topics:
            self.replicas.wake(topic)
        for blob in write.blobs:
            self.loose.drop(blob)
