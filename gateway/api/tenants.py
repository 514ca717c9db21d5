"""Tenants, and each one's policy, keys and usage."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import ConfigDict, Field

from gateway.api.access import Admin, Gateway, Operator, Viewer, Within
from gateway.errors import Conflict
from gateway.model import Json, Model
from gateway.store.store import DEFAULT_TENANT
from gateway.tenants import keys, quotas, wishes
from gateway.tenants.identity import Caller, Role

router = APIRouter(prefix="/api", tags=["tenants"])


class Strict(Model):
    """A misspelt field must not quietly give a key that never expires, or a tenant with no limits."""

    model_config = ConfigDict(extra="forbid")


class Wishes(Strict):
    #: Sections and keys as in a policy file.
    policy: Json


class NewTenant(Strict):
    id: Annotated[str, Field(pattern=f"^{keys.TENANT_ID}$")]
    policy: Json = {}


class NewKey(Strict):
    name: Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f\x7f-\x9f]+$")]
    role: Role = "analyst"
    expires_in_days: Annotated[float, Field(gt=0, le=36500, strict=True)] | None = None


@router.get("/tenants")
def list_tenants(service: Gateway, _: Operator) -> Json:
    found = [{"id": each.tenant} | quotas.used(each) for each in service.tenants.callers()]
    return {"success": True, "tenants": found}


@router.post("/tenants", status_code=201)
def create_tenant(body: NewTenant, service: Gateway, caller: Operator, within: Within) -> Json:
    service.store.create_tenant(body.id, wishes.with_layer(service.policy, "{}", "operator", body.policy))
    return {"success": True, "tenant": {"id": body.id} | quotas.used(within(caller, body.id))}


@router.delete("/tenants/{tenant_id}")
async def delete_tenant(tenant_id: str, service: Gateway, _: Operator) -> Json:
    """Destroys the tenant's data key and all its data. Its runs end."""
    if tenant_id == DEFAULT_TENANT:
        message = "The default tenant holds the operator's keys and audit trail."
        raise Conflict("TENANT_NOT_DELETABLE", message, "Delete its traces and sessions instead.")
    await asyncio.to_thread(service.store.delete_tenant, tenant_id)
    service.agents.forget(tenant_id)
    await service.engines.release(lambda place: place.tenant == tenant_id)
    return {"success": True}


@router.put("/tenants/{tenant_id}/policy")
def limit_tenant(tenant_id: str, body: Wishes, service: Gateway, caller: Operator, within: Within) -> Json:
    """Replaces the operator's limits for a tenant. Its admin can narrow them further, and never widen them."""
    return _replace(service, within(caller, tenant_id), "operator", body.policy)


@router.get("/policy")
def get_policy(service: Gateway, caller: Viewer, within: Within, tenant: str | None = None) -> Json:
    """The policy in force, and how the operator and the admin have narrowed the gateway's to get it."""
    return _described(service, within(caller, tenant).vault.wishes)


@router.put("/policy")
def narrow_policy(body: Wishes, service: Gateway, caller: Admin, within: Within, tenant: str | None = None) -> Json:
    """Replaces the admin's part of the tenant's policy."""
    return _replace(service, within(caller, tenant), "admin", body.policy)


@router.get("/keys")
def list_keys(caller: Admin, within: Within, tenant: str | None = None) -> Json:
    return {"success": True, "keys": [key.wire() for key in keys.listed(within(caller, tenant).vault)]}


@router.post("/keys", status_code=201)
def create_key(body: NewKey, request: Request, caller: Admin, within: Within, tenant: str | None = None) -> Json:
    """The reply's `secret` is shown only this once."""
    key, secret = keys.create(within(caller, tenant), body.name, body.role, body.expires_in_days)
    request.state.audited = f"{key.id} ({key.role})"
    return {"success": True, "key": key.wire(), "secret": secret}


@router.delete("/keys/{key_id}")
def revoke_key(key_id: str, caller: Admin, within: Within, tenant: str | None = None) -> Json:
    return {"success": True, "key": keys.revoke(within(caller, tenant), key_id).wire()}


@router.get("/usage")
def usage(caller: Viewer, within: Within, tenant: str | None = None) -> Json:
    """What the tenant uses beside its limits, and its model tokens on each of the latest days that had any."""
    caller = within(caller, tenant)
    return {"success": True, "tenant": caller.tenant, "days": quotas.tokens_by_day(caller.vault)} | quotas.used(caller)


def _replace(service: Gateway, caller: Caller, layer: wishes.Layer, wanted: Json) -> Json:
    return _described(service, wishes.replace(caller.vault, service.policy, layer, wanted))


def _described(service: Gateway, stored: str) -> Json:
    policy = wishes.applied(service.policy, stored).tenants_part()
    return {"success": True, "policy": policy, "narrowedBy": wishes.layers(stored)}
