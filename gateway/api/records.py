"""Sessions' logs and the audit trail, as records: to read, to export and to check."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from gateway.api.access import Admin, Viewer, Within
from gateway.api.bodies import attachment
from gateway.model import Json, Model
from gateway.sessions.records import find_session
from gateway.store import export, log
from gateway.store.vault import Vault
from gateway.tenants import audit

router = APIRouter(prefix="/api", tags=["records"])


class LastLine(Model):
    hash: Annotated[str, Field(pattern=export.DIGEST)]
    seal: Annotated[str, Field(pattern=export.DIGEST)]


@router.get("/agent/v1/{session_id}/log", response_class=StreamingResponse)
def export_log(session_id: str, caller: Viewer) -> StreamingResponse:
    """The session's log, as JSON Lines."""
    return _exported(caller.vault, find_session(caller.vault, session_id).id)


@router.get("/agent/v1/{session_id}/log/verify")
def verify_log(session_id: str, caller: Viewer) -> Json:
    return _verified(caller.vault, find_session(caller.vault, session_id).id)


@router.get("/audit")
def read_audit(
    caller: Admin,
    within: Within,
    after: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    tenant: str | None = None,
) -> Json:
    """Oldest first. `nextAfter` is there while more follow."""
    entries = audit.page(within(caller, tenant).vault, after, limit + 1)
    more = {"nextAfter": entries[limit - 1].seq} if len(entries) > limit else {}
    return {"success": True, "entries": [entry.wire() for entry in entries[:limit]]} | more


@router.get("/audit/export", response_class=StreamingResponse)
def export_audit(caller: Admin, within: Within, tenant: str | None = None) -> StreamingResponse:
    return _exported(within(caller, tenant).vault, log.AUDIT)


@router.get("/audit/verify")
def verify_audit(caller: Admin, within: Within, tenant: str | None = None) -> Json:
    return _verified(within(caller, tenant).vault, log.AUDIT)


@router.post("/exports/verify")
def verify_export(last: LastLine, caller: Viewer, within: Within, tenant: str | None = None) -> Json:
    """Whether an export of this tenant's ended with this line. Check the file's chain of hashes first."""
    return {"success": True, "intact": export.sealed(within(caller, tenant).vault, last.hash, last.seal)}


def _exported(vault: Vault, id: str) -> StreamingResponse:
    headers = attachment(f"{id}.jsonl")
    return StreamingResponse(export.lines(vault, id), media_type="application/x-ndjson", headers=headers)


def _verified(vault: Vault, id: str) -> Json:
    events, problem = log.verify(vault, id)
    return {"success": True, "intact": not problem, "events": events} | ({"problem": problem} if problem else {})
