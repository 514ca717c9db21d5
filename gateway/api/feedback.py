"""Rating an analysis, and turning what went wrong in it into a draft issue."""

import asyncio

from fastapi import APIRouter

from gateway.api.access import Analyst, Gateway
from gateway.model import Json, Model
from gateway.sessions.request import Id
from gateway.tenants import quotas
from gateway.triage.draft import ISSUE_URL, Wish, draft
from gateway.triage.review import opportunity, review
from gateway.triage.source import Feedback, find_source, save_feedback

router = APIRouter(prefix="/api/agent/v1/{session_id}", tags=["feedback"])


class About(Model):
    #: By default, the session's latest run.
    run_id: Id | None = None


class Rating(About, Feedback):
    pass


class DraftRequest(About, Wish):
    pass


@router.post("/feedback")
def rate(session_id: str, body: Rating, caller: Analyst) -> Json:
    quotas.storage_left(caller)
    run = save_feedback(caller.vault, session_id, body.run_id, body)
    return {"success": True, "sessionId": run.session, "runId": run.id}


@router.post("/external-issue/opportunity")
def find_opportunity(session_id: str, body: About, service: Gateway, caller: Analyst) -> Json:
    source = find_source(caller.vault, session_id, body.run_id)
    return {"success": True, "runId": source.run.id} | opportunity(service.providers, caller, source)


@router.post("/external-issue/review")
async def make_review(session_id: str, body: About, service: Gateway, caller: Analyst) -> Json:
    """The reply, unchanged, is the `review` that a draft takes."""
    source = await asyncio.to_thread(find_source, caller.vault, session_id, body.run_id)
    await asyncio.to_thread(quotas.storage_left, caller)
    return {"success": True} | (await review(service.providers, service.door, caller, source)).wire()


@router.post("/external-issue/draft")
def make_draft(session_id: str, body: DraftRequest, service: Gateway, caller: Analyst) -> Json:
    """Nothing is submitted: the user opens `githubUrl`, which is null if the operator has named no tracker."""
    source = find_source(caller.vault, session_id, body.run_id)
    return {"success": True} | draft(caller.vault, source, body, service.settings.environ.get(ISSUE_URL)).model_dump()
