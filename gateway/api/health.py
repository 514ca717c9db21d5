"""Whether the gateway is up, ready, and what it would run an analysis on."""

import asyncio
import shutil

from fastapi import APIRouter, Response

from gateway import __version__, metrics
from gateway.agents.catalog import FAKE_STREAM_CAVEAT, RUNTIMES
from gateway.api.access import Gateway, Operator, Viewer
from gateway.errors import Unavailable
from gateway.model import Json

router = APIRouter(tags=["health"])


@router.get("/health")
async def health() -> Json:
    return {"status": "OK", "version": __version__}


@router.get("/ready")
async def ready(service: Gateway) -> Json:
    """503 while the gateway drains, or cannot reach its database."""
    if service.runner.draining:
        raise Unavailable("DRAINING", "The gateway is shutting down.")
    try:
        await asyncio.to_thread(service.store.tenant_ids)
    except Unavailable as error:  # its text names hosts, and this route takes no key
        raise Unavailable(error.code, "The database does not answer.") from None
    return {"status": "OK"}


@router.get("/api/runtime-health")
async def runtime_health(service: Gateway, caller: Viewer) -> Json:
    engine = await asyncio.to_thread(service.providers.health, caller.vault, caller.policy)
    if engine["providerMode"] == "fake_stream":
        engine["caveat"] = FAKE_STREAM_CAVEAT
    runtimes = [
        capabilities.wire()
        | {
            "runtime": name,
            "allowed": name in caller.policy.agent.runtimes,
            "installed": await service.backend.installed(name),
        }
        for name, capabilities in RUNTIMES.items()
    ]
    return {
        "success": True,
        "version": __version__,
        "aiEngine": engine,
        "runtimes": runtimes,
        "sandbox": service.backend.name,
        "policy": service.policy.name,
        "tenant": caller.tenant,
        "role": caller.role,
        "perfettoUiUrl": service.settings.perfetto_ui_url,
    }


@router.get("/metrics", response_class=Response)
async def prometheus(service: Gateway, _: Operator) -> Response:
    text = metrics.exposition(
        runs_queued=len(service.runner.queue.waiting),
        runs_running=service.runner.queue.running.total(),
        trace_memory_bytes=service.engines.memory_mb << 20,
        disk_free_bytes=shutil.disk_usage(service.settings.backend_data_dir).free,
    )
    return Response(text, media_type="text/plain; version=0.0.4")
