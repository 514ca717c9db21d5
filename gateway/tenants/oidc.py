"""Bearer tokens from one OpenID Connect issuer, whose claims name a tenant and a role."""

import re
import time
from threading import Lock
from typing import Any

import httpx2
import jwt

from gateway import logs
from gateway.errors import Forbidden, NotFound, Unauthorized, Unavailable
from gateway.model import Json
from gateway.settings import TRUSTED_URL, Settings
from gateway.store.store import Store
from gateway.store.vault import Vault
from gateway.tenants.identity import Role

#: Public-key signatures only: with a shared secret, the issuer's published key would sign tokens.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
#: The highest first. The operator's role is never given by a claim.
CLAIMED_ROLES: tuple[Role, ...] = ("admin", "analyst", "viewer")
MAX_TOKEN_CHARS = 16_384
CLOCK_SKEW_S = 30
FETCH_TIMEOUT_S = 5
#: The keys are fetched again once they are this old, and used for up to STALE_S if the issuer cannot be reached.
FRESH_S, STALE_S = 300, 3600
#: The least time between two fetches, so that made-up tokens cannot flood the issuer.
RETRY_S = 10


class Issuer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keys: list[Json] = []
        self._fetched_at = self._tried_at = float("-inf")
        self._fetching = Lock()

    def identify(self, store: Store, token: str) -> tuple[Vault, Role, str]:
        claims, settings = self._claims(token), self._settings
        tenants, roles = _claim(claims, settings.oidc_tenant_claim), _claim(claims, settings.oidc_role_claim)
        hint = "Ask whoever runs your identity provider to set it."
        role = next((role for role in CLAIMED_ROLES if role in roles), None)
        if role is None:
            message = f"The token's claim {settings.oidc_role_claim} names none of {', '.join(CLAIMED_ROLES)}."
            raise Forbidden("NO_ROLE", message, hint)
        try:
            (tenant,) = tenants
            return store.vault(tenant), role, f"oidc:{claims['sub']}"
        except (ValueError, NotFound):
            message = f"The token's claim {settings.oidc_tenant_claim} does not name one tenant of this gateway."
            raise Forbidden("NO_TENANT", message, hint) from None

    def _claims(self, token: str) -> Json:
        if len(token) > MAX_TOKEN_CHARS:
            raise _refused("it is too long")
        try:
            header = jwt.get_unverified_header(token)
            if (algorithm := header.get("alg")) not in ALGORITHMS:
                raise _refused("its algorithm is not a public-key signature")
            key = self._key(header.get("kid"))
            if key.get("alg", algorithm) != algorithm:
                raise _refused("its algorithm is not its key's")
            return jwt.decode(
                token,
                jwt.PyJWK(key, algorithm),
                algorithms=ALGORITHMS,
                audience=self._settings.oidc_audience,
                issuer=self._settings.oidc_issuer,
                leeway=CLOCK_SKEW_S,
                options={"require": ["exp", "sub"], "enforce_minimum_key_length": True},
            )
        except jwt.InvalidTokenError as error:
            raise _refused(str(error)[:200]) from None
        except (jwt.PyJWTError, ValueError):
            raise _refused("it does not fit the issuer's key") from None

    def _key(self, id: str | None) -> Json:
        def known() -> list[Json]:
            return [key for key in self._keys if id in (key.get("kid"), None)]

        usable = bool(known()) and time.monotonic() - self._fetched_at < STALE_S
        wanted = not usable or time.monotonic() - self._fetched_at >= FRESH_S
        # A request whose key is at hand never waits for another's fetch.
        if wanted and self._fetching.acquire(blocking=not usable):
            try:
                if time.monotonic() - self._tried_at >= RETRY_S:
                    self._fetch()
            finally:
                self._fetching.release()
        if time.monotonic() - self._fetched_at >= STALE_S:
            hint = "The gateway's log has the cause. Check SMARTPERFETTO_OIDC_ISSUER."
            raise Unavailable("OIDC_UNAVAILABLE", "The identity provider's signing keys cannot be fetched.", hint)
        if len(keys := known()) != 1:
            raise _refused("it names no signing key of the issuer")
        return keys[0]

    def _fetch(self) -> None:
        try:
            with httpx2.Client(timeout=FETCH_TIMEOUT_S) as http:
                found = http.get(self._settings.oidc_jwks_url or self._discover(http)).raise_for_status().json()
            self._keys = [key for key in found["keys"] if key.get("use", "sig") == "sig"]
            self._fetched_at = time.monotonic()
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError, AttributeError) as error:
            logs.fault(error, oidc_keys_not_fetched=str(error)[:300])  # no token is involved
        finally:
            self._tried_at = time.monotonic()

    def _discover(self, http: httpx2.Client) -> str:
        issuer = str(self._settings.oidc_issuer)
        found = http.get(issuer.rstrip("/") + "/.well-known/openid-configuration").raise_for_status().json()
        if found["issuer"] != issuer:
            raise ValueError(f"the issuer calls itself {found['issuer']}, and the setting must be exactly that")
        if not re.fullmatch(TRUSTED_URL, found["jwks_uri"]):
            raise ValueError("the issuer's jwks_uri is not HTTPS")
        return str(found["jwks_uri"])


def _refused(why: str) -> Unauthorized:
    return Unauthorized("INVALID_TOKEN", f"The token was refused: {why}.", "Sign in again for a new one.")


def _claim(claims: Json, name: str) -> list[str]:
    """A claim's strings. The name is a claim's own (which may be a URL), or a path such as realm_access.roles."""
    value: Any = claims
    for part in [name] if name in claims else name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
