"""A tenant's stored profiles, and which of them is active. Calls block."""

from pydantic.alias_generators import to_camel

from gateway.errors import BadInput, Forbidden, NotFound, OverLimit
from gateway.model import Json, Model
from gateway.policy import Policy
from gateway.providers.door import check_origin
from gateway.providers.profile import SECRETS, Profile, Provider
from gateway.providers.resolve import parse_profile, resolve
from gateway.providers.scrub import MASK
from gateway.providers.urls import split
from gateway.store.vault import Vault, new_id

MAX_PROFILES = 100
#: The end of a shorter secret would give too much of it away.
MIN_HINTED_CHARS = 12

_KIND, _ACTIVE = "provider", ("provider choice", "active")
#: What a reply adds to a profile. A client may send them back.
_READ_ONLY = ("id", "isActive", "effective")


class Stored(Model):
    id: str
    profile: Profile
    #: Whether the operator chose its URLs.
    by_operator: bool

    @property
    def provider(self) -> Provider:
        return resolve(self.profile, self.id, self.by_operator)

    def view(self, active: str | None) -> Json:
        """For replies: secrets are masked."""
        provider, connection = self.provider, self.profile.connection.model_dump(exclude_defaults=True)
        connection |= {name: _masked(secret) for name, secret in _secrets(self.profile).items()}
        effective = {"runtime": provider.runtime, "protocol": provider.protocol, "origin": provider.origin}
        return (
            {"id": self.id, "isActive": self.id == active}
            | self.profile.wire()
            | {"models": {"primary": provider.model} | self.profile.models.model_dump(exclude_defaults=True)}
            | {"connection": connection, "effective": effective}
        )


def find(vault: Vault, id: str) -> Stored:
    if record := vault.get(_KIND, id):
        return Stored.model_validate_json(record.data)
    hint = "`smp provider list` shows the ones there are. A session whose provider was deleted cannot go on."
    raise NotFound("PROVIDER_NOT_FOUND", "There is no such provider.", hint)


def everyone(vault: Vault) -> list[Stored]:
    found = [Stored.model_validate_json(record.data) for record in vault.page(_KIND)]
    return sorted(found, key=lambda stored: (stored.profile.name, stored.id))


def active_id(vault: Vault) -> str | None:
    record = vault.get(*_ACTIVE)
    return record.data.decode() if record else None


def create(vault: Vault, policy: Policy, data: object, operator: bool) -> Stored:
    profile = parse_profile(_patched({}, data) if isinstance(data, dict) else {})
    with vault.writing():
        if len(vault.page(_KIND)) >= MAX_PROFILES:
            raise OverLimit("TOO_MANY_PROVIDERS", f"A tenant may keep {MAX_PROFILES} providers.", "Delete one.")
        return _save(vault, policy, Stored(id=new_id(), profile=profile, by_operator=operator))


def update(vault: Vault, policy: Policy, id: str, patch: Json, operator: bool) -> Stored:
    """Applies a JSON merge patch (RFC 7396). A secret that is sent back masked stays as it is."""
    with vault.writing():
        old = find(vault, id)
        new = old.model_copy(update={"profile": parse_profile(_patched(old.profile.wire(), patch))})
        before, after = old.provider, new.provider
        given = _patched({}, patch).get("connection", {})
        # Every secret, used or not: a later edit could bring an idle one into use at the new origin.
        kept = [name for name in _secrets(new.profile) if name not in given]
        if kept and before.origin != after.origin:
            message = f"A key is bound to its origin, and this moves the provider to {after.origin or after.runtime}."
            raise BadInput("PROVIDER_KEY_REQUIRED", message, f"Give {', '.join(kept)} again, or clear it.")
        if operator:  # The operator vouches only for URLs that the operator typed.
            new.by_operator |= _addresses(new.profile).keys() <= given.keys()
        else:
            new.by_operator &= (before.urls, _addresses(old.profile)) == (after.urls, _addresses(new.profile))
        return _save(vault, policy, new)


def delete(vault: Vault, id: str) -> None:
    with vault.writing():
        if find(vault, id).id == active_id(vault):
            deactivate(vault)
        vault.delete(_KIND, id)


def activate(vault: Vault, id: str) -> Stored:
    with vault.writing():
        stored = find(vault, id)
        vault.put(*_ACTIVE, id.encode())
        return stored


def deactivate(vault: Vault) -> None:
    vault.delete(*_ACTIVE)


def check_allowed(provider: Provider, policy: Policy) -> Provider:
    if provider.runtime not in policy.agent.runtimes:
        message = f"The policy does not allow the runtime {provider.runtime}."
        raise Forbidden("RUNTIME_NOT_ALLOWED", message, "Use another provider, or have it added to agent.runtimes.")
    for url in provider.urls:
        check_origin(provider, policy, split(url)[0])
    return provider


def _save(vault: Vault, policy: Policy, stored: Stored) -> Stored:
    check_allowed(stored.provider, policy)
    vault.put(_KIND, stored.id, stored.model_dump_json(exclude_defaults=True).encode())
    return stored


def _patched(base: Json, patch: Json, nested: bool = False) -> Json:
    merged = dict(base)
    for key, value in patch.items():
        if (isinstance(value, str) and value.startswith(MASK)) if nested else key in _READ_ONLY:
            continue
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and not nested:
            inner = base.get(key)
            merged[key] = _patched(inner if isinstance(inner, dict) else {}, value, nested=True)
        else:
            merged[key] = value
    return merged


def _secrets(profile: Profile) -> dict[str, str]:
    return {to_camel(name): secret for name in SECRETS if (secret := getattr(profile.connection, name))}


def _addresses(profile: Profile) -> Json:
    """The fields that can hold a URL, in use or not."""
    fields = profile.connection.model_dump(exclude_defaults=True)
    return {name: value for name, value in fields.items() if name.endswith(("Url", "Json"))}


def _masked(secret: str) -> str:
    return MASK + (secret[-4:] if len(secret) >= MIN_HINTED_CHARS and not secret.endswith("}") else "")
