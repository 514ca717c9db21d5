"""Scene reconstruction: a timeline of what happened in a trace. It uses no model."""

import asyncio

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from gateway.analysis.timeline import scenes
from gateway.api.access import Analyst, Gateway, Viewer
from gateway.api.bodies import while_connected
from gateway.api.sessions import Cursor, event_stream
from gateway.model import Json, Model
from gateway.sessions import projections, records
from gateway.sessions.request import Id

router = APIRouter(prefix="/api", tags=["scenes"])
PATH = "/agent/v1/scene-reconstruct"


class Reconstruct(Model):
    trace_id: Id


@router.get("/traces/{trace_id}/scenes")
async def timeline(trace_id: str, request: Request, service: Gateway, caller: Viewer) -> Json:
    """The timeline at once, with no session."""
    view = await service.intake.view(caller, trace_id)
    found = await while_connected(request, scenes(service.library, view.skill))
    return {"success": True, "scenes": [scene.wire() for scene in found]}


@router.post(PATH)
async def reconstruct(body: Reconstruct, request: Request, service: Gateway, caller: Analyst) -> Json:
    run = await service.sessions.reconstruct(caller, body.trace_id, request.state.request_id)
    return {"success": True, "analysisId": run.id, "sessionId": run.session}


@router.get(PATH + "/{analysis_id}/stream", response_class=StreamingResponse)
def scene_stream(analysis_id: str, after: Cursor, caller: Viewer) -> StreamingResponse:
    return event_stream(caller.vault, records.find_run(caller.vault, analysis_id), after)


@router.get(PATH + "/{analysis_id}/status")
@router.get(PATH + "/{analysis_id}/tracks")
def scene_status(analysis_id: str, caller: Viewer) -> Json:
    turn = projections.turn(caller.vault, records.find_run(caller.vault, analysis_id))
    return {"success": True, "analysisId": analysis_id, "scenes": turn.get("result", {}).get("scenes", [])} | turn


@router.post(PATH + "/{analysis_id}/cancel")
async def scene_cancel(analysis_id: str, service: Gateway, caller: Analyst) -> Json:
    run = await asyncio.to_thread(records.find_run, caller.vault, analysis_id)
    return {"success": True, "analysisId": run.id, "status": (await service.runner.cancel(caller.vault, run)).status}
