"""Private sources: codebases and folders of documents. No route gives their text back."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from anyio import CancelScope, to_thread
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import Field, StrictBool

from gateway.api.access import Admin, Gateway, Viewer
from gateway.api.bodies import FILE_FORM, UNBOUNDED, Upload
from gateway.errors import GatewayError
from gateway.knowledge import sources
from gateway.knowledge.sources import Kind, Source
from gateway.model import Json, Model
from gateway.store.vault import new_id
from gateway.tenants import audit, quotas
from gateway.tenants.identity import Caller

if TYPE_CHECKING:  # indexing is imported late, as every local command loads this module
    from gateway.knowledge.intake import Reader

NDJSON = "application/x-ndjson"

router = APIRouter(prefix="/api/sources", tags=["private sources"])


class Registration(Model):
    kind: Kind = "codebase"
    name: str | None = Field(None, min_length=1, max_length=200)
    send_to_provider: bool = False
    #: Index this source again. It keeps its id, kind, name and consent.
    replaces: str | None = Field(None, max_length=128)


class Folder(Registration):
    path: str = Field(max_length=4096)


class Consent(Model):
    send_to_provider: StrictBool


@router.get("")
def list_sources(caller: Viewer, kind: Kind | None = None) -> Json:
    found = [source.wire() for source in sources.listed(caller.vault) if kind in (None, source.kind)]
    return {"success": True, "sources": found}


@router.post("")
async def register_folder(body: Folder, request: Request, service: Gateway, caller: Admin) -> Response:
    """A folder on the gateway's machine. With `Accept: application/x-ndjson`, lines of progress come first."""
    from gateway.knowledge import intake
    from gateway.knowledge.folder import read_folder

    async def open_folder(source: Source) -> "Reader":
        root = await asyncio.to_thread(
            intake.granted_root, service.settings, caller.policy, caller.tenant, source.kind, body.path
        )
        source.path, source.name = body.path, source.name or Path(body.path).name
        return partial(read_folder, root, Path(body.path))

    return await _register(request, caller, body, open_folder)


@router.post("/upload", max_body_size=UNBOUNDED, openapi_extra=FILE_FORM)
async def register_archive(wish: Annotated[Registration, Query()], request: Request, caller: Admin) -> Response:
    """A zip, tar or tar.gz file. With `Accept: application/x-ndjson`, lines of progress come first."""
    from gateway.knowledge.archive import MAX_ARCHIVE_BYTES, archive_too_large, read_archive

    async def receive(source: Source) -> "Reader":
        upload = Upload(request, MAX_ARCHIVE_BYTES, archive_too_large())
        data = b"".join([chunk async for chunk in upload.chunks()])
        source.path, source.name = None, source.name or upload.filename[:200]
        return partial(read_archive, data)

    return await _register(request, caller, wish, receive)


@router.get("/{source_id}")
def get_source(source_id: str, caller: Viewer) -> Json:
    return {"success": True, "source": sources.find(caller.vault, source_id).wire()}


@router.patch("/{source_id}")
def set_consent(source_id: str, body: Consent, caller: Admin) -> Json:
    return {"success": True, "source": sources.set_consent(caller.vault, source_id, body.send_to_provider).wire()}


@router.delete("/{source_id}")
def revoke(source_id: str, caller: Admin) -> Json:
    """Destroys the index. A run that is using it is refused from its next tool call on."""
    sources.revoke(caller.vault, source_id)
    return {"success": True}


async def _register(
    request: Request, caller: Caller, wish: Registration, prepare: Callable[[Source], Awaitable["Reader"]]
) -> Response:
    from gateway.knowledge import intake

    await asyncio.to_thread(quotas.storage_left, caller)
    source = Source(id=new_id(), kind=wish.kind, name=wish.name or "", send_to_provider=wish.send_to_provider)
    if wish.replaces:
        source = await asyncio.to_thread(sources.find, caller.vault, wish.replaces)
    request.state.audited = source.id

    def check_room(size: int) -> None:
        if size > quotas.storage_left(caller):
            raise quotas.storage_full(caller)

    async def steps() -> AsyncGenerator[Json]:
        with intake.turn(caller.tenant):
            read = await prepare(source)
            yield {"indexedFiles": 0}
            async with aclosing(intake.register(caller.vault, source, read, check_room)) as progress:
                async for step in progress:
                    yield {"indexedFiles": step} if isinstance(step, int) else {"success": True, "source": step.wire()}

    work = steps()
    await anext(work)  # the request's body is read, or refused, before a reply begins
    if NDJSON in request.headers.get("accept", ""):
        failed = partial(audit.record, caller, request.method, f"{request.scope['path']} {source.id}")
        return StreamingResponse(_lines(work, failed), media_type=NDJSON)
    return JSONResponse([step async for step in work][-1])


async def _lines(steps: AsyncGenerator[Json], failed: Callable[[str], None]) -> AsyncIterator[str]:
    """The request was audited before its reply began, so `failed` adds an entry if no source comes of it."""
    outcome = "FAILED"
    try:
        async with aclosing(steps):
            async for step in steps:
                outcome = "ok" if "source" in step else outcome
                yield json.dumps(step) + "\n"
    except GatewayError as error:
        outcome = error.code
        refusal = {"success": False, "error": error.message, "code": error.code, "hint": error.hint}
        yield json.dumps(refusal | {"status": error.status}) + "\n"
    finally:
        if outcome != "ok":
            with CancelScope(shield=True):
                await to_thread.run_sync(failed, outcome)
