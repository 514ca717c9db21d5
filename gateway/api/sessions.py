"""Asking, following and reading analyses."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.responses import StreamingResponse

from gateway.api.access import Analyst, Gateway, Viewer
from gateway.errors import NotFound
from gateway.model import Json, Model
from gateway.sessions import projections, records
from gateway.sessions.records import Run
from gateway.sessions.request import Id, Question
from gateway.sessions.trajectory import trajectory
from gateway.store.vault import Vault

PING_S = 15
MAX_SEQ = 2**31 - 2

router = APIRouter(prefix="/api/agent/v1", tags=["sessions"])


class Resume(Model):
    session_id: Id
    trace_id: Id | None = None


class Cancel(Model):
    run_id: Id | None = None


async def _cursor(
    last_event_id: Annotated[int, Header(ge=0, le=MAX_SEQ)] = 0,
    query: Annotated[int, Query(alias="lastEventId", ge=0, le=MAX_SEQ)] = 0,
) -> int:
    return max(last_event_id, query)


Cursor = Annotated[int, Depends(_cursor)]


def event_stream(vault: Vault, run: Run, after: int) -> StreamingResponse:
    async def chunks() -> AsyncIterator[bytes]:
        sent = time.monotonic()
        async for frames in projections.stream(vault, run, after):
            if frames or time.monotonic() - sent > PING_S:
                yield frames or b": ping\n\n"
                sent = time.monotonic()

    return StreamingResponse(chunks(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.post("/analyze")
async def analyze(question: Question, request: Request, service: Gateway, caller: Analyst) -> Json:
    """Starts a run and replies at once. With `sessionId` it is a follow-up."""
    run, changed = await service.sessions.ask(caller, question, request.state.request_id)
    request.state.audited = run.session
    return {
        "success": True,
        "sessionId": run.session,
        "runId": run.id,
        "requestId": request.state.request_id,
        "runSequence": run.sequence,
        "isNewSession": run.sequence == 1,
    } | ({"providerSnapshotChanged": True} if changed else {})


@router.post("/resume")
async def resume(body: Resume, service: Gateway, caller: Analyst) -> Json:
    """Checks that the session can go on, and warms a sandbox for it. Starts no run."""
    session, changed = await service.sessions.resume(caller, body.session_id, body.trace_id)
    runs = await asyncio.to_thread(records.runs_of, caller.vault, session.id)
    return {"success": True, "providerSnapshotChanged": changed} | projections.summary(session, runs)


@router.get("/sessions")
def list_sessions(
    caller: Viewer,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    offset: Annotated[int, Query(ge=0, le=MAX_SEQ)] = 0,
) -> Json:
    return {"success": True, "sessions": projections.listing(caller.vault, limit, offset)}


@router.get("/runs/{run_id}/stream", response_class=StreamingResponse)
def run_stream(run_id: str, after: Cursor, caller: Viewer) -> StreamingResponse:
    return event_stream(caller.vault, records.find_run(caller.vault, run_id), after)


@router.get("/{session_id}/stream", response_class=StreamingResponse)
def session_stream(session_id: str, after: Cursor, caller: Viewer) -> StreamingResponse:
    return event_stream(caller.vault, records.latest_run(caller.vault, session_id), after)


@router.get("/{session_id}/status")
def status(session_id: str, caller: Viewer) -> Json:
    """The session, and its latest turn."""
    session = records.find_session(caller.vault, session_id)
    runs = records.runs_of(caller.vault, session.id)
    latest = projections.turn(caller.vault, runs[-1]) if runs else {}
    return (
        {"success": True} | latest | projections.summary(session, runs) | {"query": latest.get("query", session.query)}
    )


@router.post("/{session_id}/cancel")
async def cancel(session_id: str, service: Gateway, caller: Analyst, body: Cancel | None = None) -> Json:
    run = await asyncio.to_thread(_turn, caller.vault, session_id, (body and body.run_id) or "latest")
    run = await service.runner.cancel(caller.vault, run)
    return {"success": True, "sessionId": run.session, "runId": run.id, "status": run.status}


@router.get("/{session_id}/turns")
def turns(
    session_id: str,
    caller: Viewer,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    offset: Annotated[int, Query(ge=0, le=MAX_SEQ)] = 0,
) -> Json:
    runs = records.runs_of(caller.vault, records.find_session(caller.vault, session_id).id)
    shown = [projections.turn(caller.vault, run) for run in runs[offset : offset + limit]]
    return {"success": True, "turnCount": len(runs), "turns": shown}


@router.get("/{session_id}/turns/{turn_id}")
def turn(session_id: str, turn_id: str, caller: Viewer) -> Json:
    """`turn_id` is a run's id, or `latest`."""
    return {"success": True, "turn": projections.turn(caller.vault, _turn(caller.vault, session_id, turn_id))}


@router.get("/{session_id}/report")
def report(session_id: str, caller: Viewer) -> Json:
    """The last completed analysis."""
    session = records.find_session(caller.vault, session_id)
    completed = [run for run in records.runs_of(caller.vault, session.id) if run.status == "completed"]
    if not completed or session.kind != "analysis":
        raise NotFound("REPORT_NOT_FOUND", "This session has no completed analysis.", "Read its status.")
    last = projections.turn(caller.vault, completed[-1])
    about = {
        "traceId": session.trace_id,
        "query": last["query"],
        "summary": {"conclusion": last["result"]["conclusion"]},
    }
    return {"success": True, "report": last["result"] | about}


@router.get("/{session_id}/trajectory")
def get_trajectory(
    session_id: str,
    caller: Viewer,
    types: Annotated[list[str], Query(alias="type")] = [],  # noqa: B006
    run: Annotated[str | None, Query(alias="runId")] = None,
    after: Annotated[int, Query(ge=0, le=MAX_SEQ)] = 0,
    window_s: Annotated[int, Query(alias="windowSeconds", ge=1, le=MAX_SEQ)] = 60,
) -> Json:
    session = records.find_session(caller.vault, session_id)
    return {"success": True} | trajectory(caller.vault, session.id, types, run, after, window_s)


@router.delete("/{session_id}")
async def delete(session_id: str, service: Gateway, caller: Analyst) -> Json:
    """Cancels its run, and deletes its log, snapshot and reports."""
    await service.sessions.delete(caller.vault, session_id)
    return {"success": True, "sessionId": session_id}


def _turn(vault: Vault, session_id: str, turn_id: str) -> Run:
    if turn_id == "latest":
        return records.latest_run(vault, session_id)
    return records.find_run(vault, turn_id, records.find_session(vault, session_id).id)
