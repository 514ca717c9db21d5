"""What a session remembers of its provider, so that it can never be moved to another."""

from gateway.errors import Conflict
from gateway.model import Model
from gateway.policy import Runtime
from gateway.providers.profile import Protocol, Provider
from gateway.providers.turn import dumps
from gateway.store.vault import Vault

#: If any of these changes, the session cannot go on.
FIXED = ("runtime", "protocol", "origin", "model", "light_model")


class Pin(Model):
    #: None for the environment's provider.
    provider_id: str | None = None
    credential_source: str
    runtime: Runtime
    protocol: Protocol
    origin: str
    model: str
    light_model: str
    provider_snapshot_hash: str

    @classmethod
    def of(cls, vault: Vault, provider: Provider) -> "Pin":
        # Every field but the name, so that one added later counts too. Keyed, since it covers the credential.
        snapshot = dumps({name: value for name, value in vars(provider).items() if name != "name"})
        return cls(
            provider_id=provider.id,
            credential_source=provider.credential_source,
            provider_snapshot_hash=vault.mac("provider snapshot", snapshot).hex(),
            **{name: getattr(provider, name) for name in FIXED},
        )

    def changed_since(self, pinned: "Pin") -> bool:
        """True if the credential or a setting differs. Raises if this is no longer the same provider."""
        for name in FIXED:
            if (was := getattr(pinned, name)) != (now := getattr(self, name)):
                message = (
                    f"This session is pinned to the {name.replace('_', ' ')} {was}, and its provider now has {now}."
                )
                raise Conflict("PROVIDER_PIN_MISMATCH", message, "Change it back, or start a new session.")
        return self.provider_snapshot_hash != pinned.provider_snapshot_hash
