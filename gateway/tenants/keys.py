"""API keys. A key is shown once; the store keeps only a MAC of it, under the tenant's data key.

The MAC covers the role and the expiry too, so write access to the database is not enough to make or promote a key.
"""

import hmac
import re
import secrets
import time
from datetime import datetime

from sqlalchemy import bindparam, insert, select, update

from gateway.errors import BadInput, NotFound, OverLimit, Unauthorized
from gateway.model import Model
from gateway.store.schema import keys
from gateway.store.store import DEFAULT_TENANT, Store
from gateway.store.vault import Vault, new_id
from gateway.tenants.identity import Caller, Role

MAX_LIVE_KEYS = 1000
TENANT_ID = r"[a-z0-9][a-z0-9-]{0,62}"

_TOKEN = re.compile(rf"smp_({TENANT_ID})_([0-9a-f]{{16}})_[0-9a-f]{{48}}")
_GET = select(keys).where(keys.c.tenant == bindparam("tenant"), keys.c.id == bindparam("id"))


class ApiKey(Model):
    id: str
    tenant: str
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


def invalid() -> Unauthorized:
    hint = "Ask your admin for a new key. On the gateway's own machine, `smp key create` makes one."
    return Unauthorized("INVALID_KEY", "The key is unknown or was revoked.", hint)


def create(caller: Caller, name: str, role: Role, days: float | None = None) -> tuple[ApiKey, str]:
    """A key for the caller's tenant, and its secret."""
    caller.require(role)
    if role == "operator" and caller.tenant != DEFAULT_TENANT:
        raise BadInput("INVALID_ROLE", "Only the tenant default has operator's keys.", "Choose the role admin.")
    vault, id, now = caller.vault, new_id(), time.time()
    token = f"smp_{vault.tenant}_{id}_{secrets.token_hex(24)}"
    expires_at = None if days is None else now + days * 86400
    row = {"tenant": vault.tenant, "id": id, "name": name, "role": role, "at": now, "expires_at": expires_at}
    live = keys.c.revoked_at.is_(None) & (keys.c.expires_at.is_(None) | (keys.c.expires_at > now))
    with vault.writing() as db:
        if (
            not caller.has("operator")
            and len(vault.rows(select(keys.c.id).where(vault.own(keys), live))) >= MAX_LIVE_KEYS
        ):
            raise OverLimit("KEY_LIMIT", f"A tenant may have {MAX_LIVE_KEYS} live keys.", "Revoke some.")
        db.execute(insert(keys), row | {"digest": _digest(vault, token, role, expires_at)})
        return _get(vault, id), token


def listed(vault: Vault) -> list[ApiKey]:
    return [_described(row._asdict()) for row in vault.rows(select(keys).where(vault.own(keys)).order_by(keys.c.at))]


def revoke(caller: Caller, id: str) -> ApiKey:
    vault = caller.vault
    with vault.writing() as db:
        caller.require(_get(vault, id).role)
        this = update(keys).where(vault.own(keys), keys.c.id == id, keys.c.revoked_at.is_(None))
        db.execute(this.values(revoked_at=time.time(), digest=secrets.token_bytes(32)))
        return _get(vault, id)


def identify(store: Store, token: str) -> tuple[Vault, Role, str]:
    """The tenant, role and id of a key. A missing tenant looks like a wrong key."""
    if not (parts := _TOKEN.fullmatch(token)):
        raise invalid()
    try:
        vault = store.vault(parts[1])
    except NotFound:
        raise invalid() from None
    for row in vault.rows(_GET, {"tenant": vault.tenant, "id": parts[2]}):
        if hmac.compare_digest(row.digest, _digest(vault, token, row.role, row.expires_at)):
            if row.expires_at is not None and row.expires_at <= time.time():
                raise Unauthorized("KEY_EXPIRED", "The key has expired.", invalid().hint)
            return vault, row.role, row.id
    raise invalid()


def _digest(vault: Vault, token: str, role: str, expires_at: float | None) -> bytes:
    return vault.mac("api key", f"{token} {role} {expires_at!r}".encode())


def _get(vault: Vault, id: str) -> ApiKey:
    if id.isalnum() and (rows := vault.rows(_GET, {"tenant": vault.tenant, "id": id})):
        return _described(rows[0]._asdict())
    raise NotFound("KEY_NOT_FOUND", "There is no such key.", "`smp key list` shows them.")


def _described(row: dict[str, object]) -> ApiKey:
    return ApiKey.model_validate(row | {"created_at": row["at"]})
