"""Checking a report against its trace."""

import asyncio
from functools import partial

from fastapi import APIRouter, Request

from gateway.analysis.evidence import Side
from gateway.analysis.verify import MAX_REPORT_BYTES, Source, read_report, verify
from gateway.api.access import Analyst, Gateway
from gateway.api.bodies import while_connected
from gateway.errors import BadInput
from gateway.model import Json, Model
from gateway.sessions.request import Id
from gateway.store.vault import new_id
from gateway.traces import traces

router = APIRouter(prefix="/api", tags=["reports"])


class VerifyRequest(Model):
    #: The report's HTML.
    report: str
    reference_trace_id: Id | None = None


@router.post("/traces/{trace_id}/verify", max_body_size=MAX_REPORT_BYTES)
async def verify_report(
    trace_id: str, body: VerifyRequest, request: Request, service: Gateway, caller: Analyst
) -> Json:
    """Measures again on fresh engines, with no model and no cache, and lists what differs."""
    ids: dict[Side, str | None] = {"current": trace_id, "reference": body.reference_trace_id}
    found = {side: await asyncio.to_thread(traces.find, caller.vault, id) for side, id in ids.items() if id}
    result, holder = await asyncio.to_thread(read_report, body.report), f"verify {new_id()}"
    sources = {}
    for side, trace in found.items():
        view = service.intake.view_of(caller, trace, holder, result.language)
        sources[side] = Source(trace.sha256, partial(view.skill, fresh=True), view.sql)
    try:
        async with asyncio.timeout(caller.policy.deadlines.run_s):
            outcome = await while_connected(request, verify(body.report, result, service.library, sources))
    except TimeoutError:
        raise BadInput("RUN_TIMEOUT", "The report's queries ran past the deadline.", "Raise deadlines.run_s.") from None
    finally:
        await service.intake.release(caller.tenant, holder)
    return {"success": True, "verification": outcome.wire()}
