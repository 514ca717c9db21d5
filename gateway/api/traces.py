"""Traces, and what can be learned from one without a model."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import Field

from gateway.analysis.evidence import Language, Params, Scope
from gateway.analysis.library import Skill
from gateway.analysis.survey import Survey, survey
from gateway.api.access import Analyst, Gateway, Viewer
from gateway.api.bodies import FILE_FORM, UNBOUNDED, Upload, attachment, while_connected
from gateway.errors import trace_too_large
from gateway.model import Json, Model
from gateway.sessions.request import Id
from gateway.tenants import quotas
from gateway.traces import traces
from gateway.traces.view import MAX_SQL_CHARS, find_skill

MAX_ROWS = 100_000

router = APIRouter(prefix="/api", tags=["traces"])


class SqlRequest(Model):
    sql: str = Field(min_length=1, max_length=MAX_SQL_CHARS)
    max_rows: int = Field(1000, ge=1, le=MAX_ROWS)


class SkillRequest(Model):
    trace_id: Id
    params: Params = {}
    output_language: Language | None = None


@router.post("/traces/upload", max_body_size=UNBOUNDED, openapi_extra=FILE_FORM)
async def upload(request: Request, service: Gateway, caller: Analyst) -> Json:
    limit, room = caller.policy.limits.upload_bytes, await asyncio.to_thread(quotas.storage_left, caller)
    file = Upload(request, min(limit, room), quotas.storage_full(caller) if room < limit else trace_too_large(limit))
    trace = await service.intake.receive(caller, file.chunks(), lambda: file.filename)
    request.state.audited = trace.id
    return {"success": True, "trace": trace.wire()}


@router.get("/traces")
def list_traces(
    caller: Viewer,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    cursor: Id | None = None,
    sha256: Annotated[str | None, Query(pattern="^[0-9a-f]{64}$")] = None,
) -> Json:
    found = traces.page(caller.vault, limit + 1, cursor, sha256)
    more = {"nextCursor": found[limit - 1].id} if len(found) > limit else {}
    shown = [trace.wire() for trace in found[:limit]]
    return {"success": True, "traces": shown, "uploadLimitBytes": caller.policy.limits.upload_bytes} | more


@router.get("/traces/{trace_id}")
def get_trace(trace_id: str, caller: Viewer) -> Json:
    return {"success": True, "trace": traces.find(caller.vault, trace_id).wire()}


@router.delete("/traces/{trace_id}")
async def delete_trace(trace_id: str, service: Gateway, caller: Analyst) -> Json:
    """Its sessions and their reports stay."""
    trace = await asyncio.to_thread(traces.find, caller.vault, trace_id)
    await service.intake.delete(caller.vault, trace.id)
    return {"success": True, "trace": trace.wire()}


@router.get("/traces/{trace_id}/file", response_class=StreamingResponse)
def download(trace_id: str, caller: Viewer) -> StreamingResponse:
    trace = traces.find(caller.vault, trace_id)
    headers = attachment(trace.filename) | {"Content-Length": str(trace.size)}
    return StreamingResponse(caller.vault.read_blob(trace.blob), headers=headers, media_type="application/octet-stream")


async def surveyed(
    trace_id: str, request: Request, service: Gateway, caller: Viewer, language: Language | None
) -> tuple[Survey, Language]:
    language = language or service.settings.output_language or "en"
    view = await service.intake.view(caller, trace_id, language)
    return await while_connected(request, survey(service.library, view.skill, "", Scope(), language)), language


@router.get("/traces/{trace_id}/findings")
async def findings(
    trace_id: str, request: Request, service: Gateway, caller: Viewer, language: Language | None = None
) -> Json:
    """All that the skills find, the worst first."""
    found, _ = await surveyed(trace_id, request, service, caller, language)
    return {"success": True} | found.wire()


@router.post("/traces/{trace_id}/query")
async def query(trace_id: str, body: SqlRequest, request: Request, service: Gateway, caller: Analyst) -> Response:
    """Your own SQL, on an engine that serves your key alone."""
    view = await service.intake.view(caller, trace_id)
    table = await while_connected(request, view.sql(body.sql, body.max_rows))
    return await asyncio.to_thread(lambda: JSONResponse({"success": True} | table.wire()))


@router.get("/skills")
def list_skills(service: Gateway, _: Viewer) -> Json:
    return {"success": True, "skills": [_shown(skill) for skill in service.library.skills.values()]}


@router.get("/skills/{skill_id}")
def get_skill(skill_id: str, service: Gateway, _: Viewer) -> Json:
    return {"success": True, "skill": _shown(find_skill(service.library, skill_id))}


@router.post("/skills/execute/{skill_id}")
async def execute_skill(skill_id: str, body: SkillRequest, request: Request, service: Gateway, caller: Analyst) -> Json:
    language = body.output_language or service.settings.output_language or "en"
    view = await service.intake.view(caller, body.trace_id, language)
    result = await while_connected(request, view.skill(skill_id, body.params))
    return {"success": not result.error} | result.wire()


def _shown(skill: Skill) -> Json:
    return skill.model_dump(mode="json", include={"id", "description", "scene", "params", "version"}, exclude_none=True)
