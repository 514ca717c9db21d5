"""Sessions and their runs, as stored. Calls block."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Base64Bytes, Field
from sqlalchemy import Connection, bindparam, func, insert, select, update

from gateway.analysis.evidence import Language
from gateway.errors import Conflict, NotFound
from gateway.model import Json, Model
from gateway.providers.pin import Pin
from gateway.store import log
from gateway.store.schema import ACTIVE, runs
from gateway.store.vault import Vault, new_id

Status = Literal["pending", "running", "completed", "failed", "cancelled", "quota_exceeded"]

_RUN = select(runs).where(runs.c.tenant == bindparam("who"), runs.c.id == bindparam("which"))
_RUNS = select(runs).where(runs.c.tenant == bindparam("who"), runs.c.session.in_(bindparam("which", expanding=True)))
_COUNT = select(func.count()).where(runs.c.tenant == bindparam("who"), runs.c.status == bindparam("which"))


class Session(Model):
    id: str = Field(default_factory=new_id)
    kind: Literal["analysis", "scenes", "tools"] = "analysis"
    trace_id: str
    trace_name: str
    reference_trace_id: str | None = None
    #: The first question.
    query: str
    #: None if it runs without a model.
    pin: Pin | None = None
    private: bool = False
    #: As last given. They hold for follow-ups that do not say.
    package: str | None = None
    language: Language | None = None
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Snapshot(Model):
    """What a follow-up needs beyond the log. A private run leaves none."""

    run_id: str
    pin: Pin
    runtime_version: str
    reference_trace_id: str | None
    quality: Json
    opaque_state: Base64Bytes | None


class Run(Model):
    id: str
    session: str
    sequence: int
    status: Status
    replica: str
    at: float
    #: The number of its first event in the session's log.
    first_seq: int
    cancelled_at: float | None = None

    @property
    def active(self) -> bool:
        return self.status in ACTIVE


def find_session(vault: Vault, id: str) -> Session:
    record = vault.get("session", id)
    if record is None:
        raise NotFound("SESSION_NOT_FOUND", "There is no such session.", "`smp list` shows them.")
    return Session.model_validate_json(record.data)


def save_session(vault: Vault, session: Session) -> None:
    vault.put("session", session.id, session.model_dump_json().encode())


def find_run(vault: Vault, id: str, session: str | None = None) -> Run:
    rows = vault.rows(_RUN, {"who": vault.tenant, "which": id}) if id.isprintable() else []
    if not rows or session not in (None, rows[0].session):
        raise NotFound("RUN_NOT_FOUND", "There is no such run.", "`smp show SESSION` shows a session's runs.")
    return _run(rows[0])


def runs_of(vault: Vault, *sessions: str) -> list[Run]:
    """Oldest first."""
    rows = vault.rows(_RUNS, {"who": vault.tenant, "which": sessions})
    return sorted(map(_run, rows), key=lambda run: run.sequence)


def latest_run(vault: Vault, session: str) -> Run:
    found = runs_of(vault, find_session(vault, session).id)
    if not found:
        raise NotFound("RUN_NOT_FOUND", "This session has no runs.", "Its trajectory shows its tool calls.")
    return found[-1]


def count_runs(vault: Vault, status: Status) -> int:
    return int(vault.rows(_COUNT, {"who": vault.tenant, "which": status})[0][0])


def begin_run(vault: Vault, session: Session, started: Json) -> Run:
    with vault.writing() as db:
        earlier = runs_of(vault, session.id)
        if earlier and earlier[-1].active:
            raise Conflict("RUN_ALREADY_ACTIVE", "This session is still answering.", "Wait for it, or cancel it.")
        id, sequence = new_id(), len(earlier) + 1
        save_session(vault, session)
        first = log.append(vault, session.id, id, [("run_started", started | {"runSequence": sequence})])
        run = Run(
            id=id,
            session=session.id,
            sequence=sequence,
            status="pending",
            replica=vault.replicas.id,
            at=time.time(),
            first_seq=first,
        )
        db.execute(insert(runs), run.model_dump(by_alias=False) | {"tenant": vault.tenant})
    return run


@contextmanager
def while_active(vault: Vault, run: Run, *topics: str) -> Iterator[Connection]:
    """A transaction that is refused once the run has ended, so that nothing follows its terminal event."""
    with vault.writing(*topics) as db:
        if not find_run(vault, run.id).active:
            raise Conflict("RUN_NOT_CANCELLABLE", "The run has ended already.", "Read its status.")
        yield db


def move_run(vault: Vault, run: Run, status: Status, type: str, data: Json) -> None:
    """Log an event and change the status, as one."""
    with while_active(vault, run) as db:
        db.execute(update(runs).where(vault.own(runs), runs.c.id == run.id).values(status=status))
        log.append(vault, run.session, run.id, [(type, data)])


def ask_to_cancel(vault: Vault, run: Run) -> None:
    with while_active(vault, run, run.id) as db:
        db.execute(update(runs).where(vault.own(runs), runs.c.id == run.id).values(cancelled_at=time.time()))


def _run(row: Any) -> Run:
    return Run.model_validate(dict(row._mapping))
