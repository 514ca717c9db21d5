"""A tenant's policy: the gateway's, narrowed by the operator for this tenant, and then by the tenant's admin."""

import json
from typing import Literal

from sqlalchemy import select, update

from gateway.errors import TooLarge
from gateway.model import Json
from gateway.policy import Policy
from gateway.store.schema import tenants
from gateway.store.vault import Vault

MAX_WISHES_BYTES = 16_384

Layer = Literal["operator", "admin"]


def layers(stored: str) -> dict[Layer, Json]:
    found = json.loads(stored)
    return {"operator": found.get("operator", {}), "admin": found.get("admin", {})}


def applied(policy: Policy, stored: str) -> Policy:
    """Narrowing is done at each use, so a tenant follows when the layers above it are tightened."""
    for wishes in layers(stored).values():
        policy = policy.narrowed(wishes)
    return policy


def with_layer(policy: Policy, stored: str, layer: Layer, wishes: Json) -> str:
    """Refuses wishes that ask for more than the layers above allow."""
    if len(json.dumps(wishes)) > MAX_WISHES_BYTES:
        raise TooLarge("POLICY_TOO_LARGE", f"A tenant's policy is at most {MAX_WISHES_BYTES:,} bytes.", "Shorten it.")
    old = layers(stored)
    (policy if layer == "operator" else policy.narrowed(old["operator"])).check_narrower(wishes)
    return json.dumps(old | {layer: wishes})


def replace(vault: Vault, policy: Policy, layer: Layer, wishes: Json) -> str:
    this = tenants.c.id == vault.tenant
    with vault.writing() as db:
        stored = with_layer(policy, db.execute(select(tenants.c.policy).where(this)).scalar_one(), layer, wishes)
        db.execute(update(tenants).where(this).values(policy=stored))
    return stored
