"""Which provider serves a request. One that is chosen and cannot be used is an error: nothing falls back."""

from collections.abc import Mapping
from dataclasses import replace

from gateway.errors import BadInput, Forbidden, NotFound
from gateway.model import Json
from gateway.policy import Policy, Runtime, allows
from gateway.providers import stored
from gateway.providers.environment import NAME, Environment
from gateway.providers.pin import Pin
from gateway.providers.profile import Provider
from gateway.store.vault import Vault


class Providers:
    """Calls block."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environment = Environment(environ)
        #: Set by `smp eval`, to try one model on several runtimes.
        self.trial_runtime: Runtime | None = None

    def select(self, vault: Vault, policy: Policy, provider_id: str | None = None) -> Provider | None:
        """For a new session: the one named, else the active one, else the environment's, else None."""
        if provider_id == NAME:
            return stored.check_allowed(self.named(vault, policy, NAME), policy)
        return self._get(vault, policy, provider_id or stored.active_id(vault))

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

    def named(self, vault: Vault, policy: Policy, id: str) -> Provider:
        """A stored provider, or the environment's by the id "environment". The policy is not yet applied."""
        provider = self._shared(vault, policy) if id == NAME else None
        if id == NAME and provider is None:
            raise NotFound("PROVIDER_NOT_FOUND", "The environment names no provider.", self.advice(vault, policy))
        return provider or stored.find(vault, id).provider

    def _get(self, vault: Vault, policy: Policy, id: str | None) -> Provider | None:
        provider = stored.find(vault, id).provider if id else self._shared(vault, policy)
        if provider and self.trial_runtime:
            provider = replace(provider, runtime=self.trial_runtime)
        return provider and stored.check_allowed(provider, policy)

    def _shared(self, vault: Vault, policy: Policy) -> Provider | None:
        """The operator's own key serves only the tenants that the policy names."""
        return self._environment.provider() if _granted(vault, policy) else None


def _granted(vault: Vault, policy: Policy) -> bool:
    return allows(policy.providers.environment_tenants, vault.tenant)
