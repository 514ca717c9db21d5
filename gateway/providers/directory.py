"""Which provider serves a request. One that is chosen and cannot be used is an error: nothing falls back."""

from collections.abc import Mapping

from gateway.errors import BadInput, Forbidden, NotFound
from gateway.model import Json
from gateway.policy import Policy, allows
from gateway.providers import stored
from gateway.providers.environment import Environment
from gateway.providers.pin import Pin
from gateway.providers.profile import Provider
from gateway.store.vault import Vault


class Providers:
    """Calls block."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environment = Environment(environ)

    def select(self, vault: Vault, policy: Policy, provider_id: str | None = None) -> Provider | None:
        """For a new session: the one named, else the active one, else the environment's, else None."""
        return self._get(vault, policy, provider_id or stored.active_id(vault))

    def pin(self, vault: Vault, provider: Provider) -> Pin:
        return Pin.of(vault, provider)

    def resume(self, vault: Vault, policy: Policy, pin: Pin) -> tuple[Provider, bool]:
        """The pinned provider, whichever is active now, and whether its credential or settings have changed."""
        provider = self._get(vault, policy, pin.provider_id)
        if provider is None:
            message = "This session is pinned to the environment's provider, which is no longer available to it."
            raise NotFound("PROVIDER_NOT_FOUND", message, "Set its variables again, or start a new session.")
        return provider, Pin.of(vault, provider).changed_since(pin)

    def advice(self, vault: Vault, policy: Policy) -> str:
        """How this tenant can get a model, when it has none."""
        return self._environment.advice() if _granted(vault, policy) else "To use a model, run `smp provider add`."

    def health(self, vault: Vault, policy: Policy) -> Json:
        """What a new session would run on. If that is nothing, `advice` says why, and `code` is set for a mistake."""
        try:
            if provider := self.select(vault, policy):
                return provider.describe()
            state: Json = {"runtime": self._environment.runtime, "advice": self.advice(vault, policy)}
        except (BadInput, Forbidden) as error:
            state = {"runtime": None, "code": error.code, "advice": f"{error.message} {error.hint}"}
        return state | {
            "model": None,
            "providerMode": "unconfigured",
            "configured": False,
            "credentialSource": "env-or-default",
            "diagnostics": {"protocol": None, "model": None},
        }

    def _get(self, vault: Vault, policy: Policy, id: str | None) -> Provider | None:
        if id:
            return stored.check_allowed(stored.find(vault, id).provider, policy)
        provider = self._environment.provider() if _granted(vault, policy) else None
        return provider and stored.check_allowed(provider, policy)


def _granted(vault: Vault, policy: Policy) -> bool:
    return allows(policy.providers.environment_tenants, vault.tenant)
