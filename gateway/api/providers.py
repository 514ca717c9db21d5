"""A tenant's providers."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Body, Request
from pydantic import SkipValidation

from gateway.api.access import Admin, Gateway, Viewer
from gateway.model import Json
from gateway.providers import stored, trial
from gateway.providers.profile import Profile
from gateway.providers.resolve import templates
from gateway.store.log import Log
from gateway.tenants import quotas
from gateway.tenants.identity import Caller

router = APIRouter(prefix="/api/v1/providers", tags=["providers"])


def _shown(caller: Caller, provider: stored.Stored) -> Json:
    return {"success": True, "provider": provider.view(stored.active_id(caller.vault))}


@router.get("")
@router.get("/", include_in_schema=False)
def list_providers(caller: Viewer) -> Json:
    active = stored.active_id(caller.vault)
    return {"success": True, "providers": [provider.view(active) for provider in stored.everyone(caller.vault)]}


@router.post("", status_code=201)
@router.post("/", status_code=201, include_in_schema=False)
def create(profile: Annotated[SkipValidation[Profile], Body()], request: Request, caller: Admin) -> Json:
    """Stores a provider. It is not used until it is activated, or named in a request."""
    provider = stored.create(caller.vault, caller.policy, profile, caller.has("operator"))
    request.state.audited = provider.id
    return _shown(caller, provider)


@router.get("/templates")
def list_templates(_: Viewer) -> Json:
    """Each type, with its defaults and the fields of `connection` that it asks for."""
    return {"success": True, "templates": [{"type": type} | each.wire() for type, each in templates().items()]}


@router.get("/effective")
def effective(service: Gateway, caller: Viewer) -> Json:
    """What a new session would use. `provider` is null unless that is a stored one."""
    active = stored.active_id(caller.vault)
    provider = stored.find(caller.vault, active).view(active) if active else None
    return {"success": True, "provider": provider, "aiEngine": service.providers.health(caller.vault, caller.policy)}


@router.post("/deactivate")
def deactivate(caller: Admin) -> Json:
    stored.deactivate(caller.vault)
    return {"success": True}


@router.get("/{provider_id}")
def get_provider(provider_id: str, caller: Viewer) -> Json:
    return _shown(caller, stored.find(caller.vault, provider_id))


@router.patch("/{provider_id}")
def update(provider_id: str, patch: Annotated[Json, Body()], caller: Admin) -> Json:
    """A merge patch: null clears a field, and a masked secret stays. A new origin needs its secrets again."""
    return _shown(caller, stored.update(caller.vault, caller.policy, provider_id, patch, caller.has("operator")))


@router.delete("/{provider_id}")
def delete(provider_id: str, caller: Admin) -> Json:
    """Sessions that are pinned to it can no longer go on."""
    stored.delete(caller.vault, provider_id)
    return {"success": True}


@router.post("/{provider_id}/activate")
def activate(provider_id: str, caller: Admin) -> Json:
    return _shown(caller, stored.activate(caller.vault, provider_id))


@router.post("/{provider_id}/test")
async def test(provider_id: str, service: Gateway, caller: Admin) -> Json:
    """Replies 200 even when the test fails. The id `environment` tests the environment's provider."""
    provider = await asyncio.to_thread(service.providers.named, caller.vault, caller.policy, provider_id)
    await asyncio.to_thread(quotas.tokens_left, caller)
    await asyncio.to_thread(quotas.storage_left, caller)
    log = Log(caller.vault, trial.LOG)
    result = await trial.trial(service.door, provider, caller.policy, log)
    await log.flush()
    return {"success": True, "result": result.wire()}
