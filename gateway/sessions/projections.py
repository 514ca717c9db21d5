"""Event streams, turns and listings. Each only reads the log."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

from pydantic_core import to_json

from gateway.model import Json
from gateway.sessions import records
from gateway.sessions.records import Run, Session
from gateway.store import log
from gateway.store.log import Event
from gateway.store.vault import Vault

TERMINAL = ("analysis_completed", "error", "analysis_cancelled")
STREAMED = (
    "progress",
    "findings",
    "thought",
    "agent_task_dispatched",
    "agent_response",
    "answer_token",
    "conclusion",
    *TERMINAL,
)
BATCH = 500


def iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def run_events(vault: Vault, run: Run, types: Collection[str], after: int = 0) -> Iterator[Event]:
    for event in log.read(vault, run.session, max(after, run.first_seq - 1), {*types, *TERMINAL, "run_started"}):
        if event.run == run.id and event.type in types:
            yield event
        if event.type in TERMINAL or (event.type == "run_started" and event.run != run.id):
            return


async def stream(vault: Vault, run: Run, after: int) -> AsyncIterator[bytes]:
    """Server-sent events, in batches as they are logged. A batch is empty when nothing has happened for a while."""
    started = await asyncio.to_thread(next, run_events(vault, run, ["run_started"]))
    about = {"runId": run.id, "requestId": started.data["requestId"], "runSequence": run.sequence}

    def frame(seq: int, type: str, data: Json, at: float) -> bytes:
        body = to_json({"type": type, "data": data, "timestamp": round(at * 1000)} | about)
        return b"id: %d\nevent: %b\ndata: %b\n\n" % (seq, type.encode(), body)

    def look() -> tuple[bool, list[bytes], Event | None]:
        """Only bytes are kept: a result takes several times as much memory when parsed, in each stream."""
        active = records.find_run(vault, run.id).active
        events = list(islice(run_events(vault, run, STREAMED, after), BATCH))
        frames = [frame(event.seq, event.type, event.data, event.at) for event in events]
        return active, frames, replace(events[-1], data={}) if events else None

    after, at = max(after, run.first_seq), run.at
    yield frame(after, "connected", {"sessionId": run.session}, at)
    with vault.replicas.watching(run.session) as changed:
        while True:
            active, frames, last = await asyncio.to_thread(look)
            yield b"".join(frames)
            if last:
                after, at = last.seq, last.at
            if last.type in TERMINAL if last else not active:
                break
            if len(frames) < BATCH:
                await changed()
    if not last:  # the cursor was at or past the end already, and must not creep into the next run
        after = (await asyncio.to_thread(next, run_events(vault, run, TERMINAL))).seq
    # The event after a terminal one is never streamed, so its number is free.
    yield frame(after + 1, "end", {}, at)


def turn(vault: Vault, run: Run) -> Json:
    """A run: what was asked, how it ran, and its result. Without a result, the evidence so far."""
    shown: Json = {"turnId": run.id, "runId": run.id, "status": run.status, "createdAt": iso(run.at)}
    partial = () if run.status == "completed" else ("findings", "evidence")
    for event in run_events(vault, run, ("run_started", "analysis_completed", "error", *partial)):
        if event.type == "analysis_completed":
            shown["result"] = event.data
        elif event.type == "error":
            shown |= {name: event.data[name] for name in ("error", "code", "hint")}
        elif event.type == "evidence":
            shown.setdefault("evidence", []).append(event.data["evidence"])
        else:
            shown |= event.data
    return shown


def summary(session: Session, runs: list[Run]) -> Json:
    own = [run for run in runs if run.session == session.id]
    shown = session.wire() | {"sessionId": session.id, "turnCount": len(own)}
    return shown | ({"status": own[-1].status, "runId": own[-1].id} if own else {"status": "completed"})


def listing(vault: Vault, limit: int, offset: int) -> list[Json]:
    """The most recently used first."""
    sessions = [Session.model_validate_json(record.data) for record in vault.page("session", limit, offset=offset)]
    runs = records.runs_of(vault, *(session.id for session in sessions))
    return [summary(session, runs) for session in sessions]
