"""Append-only logs. Each event is encrypted, and chained to the one before by a MAC over its ciphertext."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import bindparam, insert, select, update

from gateway.model import Json
from gateway.store.crypto import Key
from gateway.store.schema import events, logs
from gateway.store.vault import Vault

VERSION = 1
LINGER_S = 0.025
PAGE = 500
#: The log that a tenant has from its birth, and that is never deleted.
AUDIT = "audit trail"
MEASURES = ("inputTokens", "outputTokens", "cachedTokens")

_THIS = (logs.c.tenant == bindparam("who"), logs.c.id == bindparam("which"))
_HEAD, _MOVE_HEAD = select(logs).where(*_THIS), update(logs).where(*_THIS)
_AFTER = select(events).where(events.c.tenant == bindparam("who"), events.c.log == bindparam("which"))
_AFTER = _AFTER.where(events.c.seq > bindparam("after")).order_by(events.c.seq).limit(PAGE)
_OF_TYPES = _AFTER.where(events.c.type.in_(bindparam("types", expanding=True)))


@dataclass(frozen=True)
class Event:
    seq: int
    run: str
    type: str
    at: float
    data: Json


def day(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).date().isoformat()


def empty_head(tenant: str, key: Key, log: str) -> Json:
    return {"tenant": tenant, "id": log, "seq": 0, "digest": b"", "seal": _seal(key, log, b""), "size": 0}


def append(vault: Vault, log: str, run: str, entries: Sequence[tuple[str, Json]]) -> int:
    """Append in one transaction, and return the last event's number. Tokens are metered here and nowhere else."""
    this = {"who": vault.tenant, "which": log}
    with vault.writing(log) as db:
        head = db.execute(_HEAD, this).first()
        seq, digest, size = (head.seq, head.digest, head.size) if head else (0, b"", 0)
        if head.seal != _seal(vault.key, log, digest) if head else log == AUDIT:
            digest = b"broken"  # sealing anew would hide that the log was cut short
        rows: list[Json] = []
        for type, data in entries:
            seq += 1
            row: Json = {"tenant": vault.tenant, "log": log, "seq": seq, "version": VERSION, "run": run, "type": type}
            row |= {"at": time.time(), "payload": vault.key.seal(f"event {seq} of {log}", to_json(data))}
            row["digest"] = digest = _link(vault, digest, row)
            rows.append(row)
            if type == "model_response":
                for measure in MEASURES:
                    vault.count(day(row["at"]), measure, data["usage"].get(measure, 0))
        db.execute(insert(events), rows)
        growth = sum(len(row["payload"]) for row in rows)
        end = {"seq": seq, "digest": digest, "seal": _seal(vault.key, log, digest), "size": size + growth}
        if head:
            db.execute(_MOVE_HEAD, this | end)
        else:
            db.execute(insert(logs), {"tenant": vault.tenant, "id": log} | end)
        vault.charge(db, growth)
    return int(seq)


def read(vault: Vault, log: str, after: int = 0, types: Collection[str] | None = None) -> Iterator[Event]:
    for row in _rows(vault, log, after, types):
        data = from_json(vault.key.open(f"event {row.seq} of {log}", row.payload))
        yield Event(row.seq, row.run, row.type, row.at, data)


def verify(vault: Vault, log: str) -> tuple[int, str | None]:
    """How many events are intact, and what is wrong after them, if anything."""
    # The head is read first: a live run may append while the events are read, and those events are checked too.
    seals = {head.seal for head in vault.rows(_HEAD, {"who": vault.tenant, "which": log})}
    count, digest, ended = 0, b"", _seal(vault.key, log, b"") in seals
    for row in _rows(vault, log, 0, None):
        if row.seq != count + 1:
            return count, f"Event {count + 1} was removed."
        try:
            digest = _link(vault, digest, row._mapping)
        except (TypeError, AttributeError, ValueError):  # SQLite lets a column hold a value of any type
            return count, f"Event {row.seq} was edited."
        if digest != row.digest:
            return count, f"Event {row.seq} was edited or moved, or events before it were removed."
        count += 1
        ended = ended or _seal(vault.key, log, digest) in seals
    return count, None if ended else f"Events after {count} were removed, or the log's end was altered."


def _seal(key: Key, log: str, digest: bytes) -> bytes:
    return key.mac(f"end of {log}", digest)


def _link(vault: Vault, previous: bytes, row: Any) -> bytes:
    header = [row[name] for name in ("log", "seq", "version", "run", "type")] + [row["at"].hex(), previous.hex()]
    return vault.mac("log", to_json(header) + row["payload"])


def _rows(vault: Vault, log: str, after: int, types: Collection[str] | None) -> Iterator[Any]:
    query = _AFTER if types is None else _OF_TYPES
    while rows := vault.rows(query, {"who": vault.tenant, "which": log, "after": after, "types": [*(types or ())]}):
        yield from rows
        if len(rows) < PAGE:
            return
        after = rows[-1].seq


class Log:
    """A Witness that writes in order, in batches. An event that nobody waits for lingers a little, for company.

    `check` runs inside each transaction, and stops the write by raising.
    """

    def __init__(self, vault: Vault, id: str, run: str = "", check: Callable[[], None] = lambda: None) -> None:
        self._vault, self._id, self._run, self._check = vault, id, run, check
        self._queued: list[tuple[str, Json]] = []
        self._writer: asyncio.Task[None] | None = None
        self._awaited = asyncio.Event()
        self._failure: Exception | None = None

    def note(self, type: str, data: Json) -> None:
        last_type, last = self._queued[-1] if self._queued else ("", {})
        if type == last_type == "answer_token" and data.get("turn") == last.get("turn"):
            self._queued[-1] = type, last | {"token": last["token"] + data["token"]}
        else:
            self._queued.append((type, data))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())

    async def record(self, type: str, data: Json) -> None:
        self.note(type, data)
        await self.flush()

    async def flush(self) -> None:
        if self._writer and not self._writer.done():
            self._awaited.set()
            await asyncio.shield(self._writer)
        if self._failure:
            raise self._failure

    async def _write(self) -> None:
        while self._queued and not self._failure:  # after a failure, a later event would hide the hole
            with suppress(TimeoutError):
                async with asyncio.timeout(LINGER_S):
                    await self._awaited.wait()
            batch, self._queued = self._queued, []
            try:
                await asyncio.to_thread(self._commit, batch)
            except Exception as error:
                self._failure = error
        self._awaited.clear()

    def _commit(self, batch: list[tuple[str, Json]]) -> None:
        with self._vault.writing():
            self._check()
            append(self._vault, self._id, self._run, batch)
