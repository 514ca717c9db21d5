"""Turns a credential into a Caller. Calls block."""

import hmac
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial

from gateway import logs
from gateway.errors import GatewayError, NotFound, Unauthorized
from gateway.policy import Policy
from gateway.settings import Settings
from gateway.store.store import DEFAULT_TENANT, Store, no_tenant
from gateway.store.vault import Vault
from gateway.tenants import audit, keys, retention, wishes
from gateway.tenants.identity import Caller, Role
from gateway.tenants.quotas import RequestRate


class Tenants:
    def __init__(self, store: Store, policy: Policy, settings: Settings) -> None:
        self._store, self._policy, self._operator_key = store, policy, settings.api_key
        self._narrowed = lru_cache(maxsize=1024)(partial(wishes.applied, policy))
        self._issuer = None
        if settings.oidc_issuer:
            from gateway.tenants.oidc import Issuer

            self._issuer = Issuer(settings)
        self._rate = RequestRate()
        #: An operator's key that lives only in this process, for commands that run the gateway themselves.
        self.local_key = secrets.token_urlsafe(32)

    def authenticate(self, token: str | None) -> Caller:
        """Also counts the request against the rate limit."""
        if not token:
            hint = "Send it as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
            raise Unauthorized("KEY_REQUIRED", "This request needs a key.", hint)
        if _same(token, self.local_key):
            return self._caller(self._store.vault(DEFAULT_TENANT), "operator", "local")
        caller = self._caller(*self._identify(token))
        if caller.has("operator"):  # counted apart, so that no tenant's traffic or policy locks the operator out
            self._rate.admit(caller.vault, "operator requests", self._policy.limits.requests_per_minute)
        else:
            self._rate.admit(caller.vault, "requests", caller.policy.limits.requests_per_minute)
        return caller

    def caller(self, tenant: str) -> Caller:
        """For the gateway's own work in a tenant."""
        return self._caller(self._store.vault(tenant), "operator", "gateway")

    def callers(self) -> Iterator[Caller]:
        for tenant in self._store.tenant_ids():
            with suppress(NotFound):  # deleted meanwhile
                yield self.caller(tenant)

    def within(self, caller: Caller, tenant: str) -> Caller:
        """The operator, in another tenant. To anyone else, there is no other tenant."""
        if not caller.has("operator"):
            raise no_tenant()
        return self._caller(self._store.vault(tenant), caller.role, caller.name)

    def first_key(self) -> str | None:
        """Makes the operator's key, unless the settings give one or one was ever made."""
        if self._operator_key:
            return None
        caller = self.caller(DEFAULT_TENANT)
        with caller.vault.writing():
            if any(key.role == "operator" for key in keys.listed(caller.vault)):
                return None
            key, token = keys.create(caller, "first start", "operator")
            audit.record(caller, "create key", key.id)
        return token

    def expire(self) -> None:
        for caller in self.callers():
            try:
                retention.expire(caller)
            except GatewayError as error:  # one tenant's damage must not stop the others' retention
                logs.fault(error, tenant=caller.tenant)

    def _identify(self, token: str) -> tuple[Vault, Role, str]:
        if self._operator_key and _same(token, self._operator_key):
            return self._store.vault(DEFAULT_TENANT), "operator", "SMARTPERFETTO_API_KEY"
        if self._issuer and token.count(".") == 2:
            return self._issuer.identify(self._store, token)
        return keys.identify(self._store, token)

    def _caller(self, vault: Vault, role: Role, name: str) -> Caller:
        return Caller(vault, role, name, self._narrowed(vault.wishes))


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))
