"""Who is asking, and what they may do."""

from dataclasses import dataclass
from typing import Literal, get_args

from gateway.errors import Forbidden
from gateway.policy import Policy
from gateway.store.vault import Vault

#: Each role can do all that the ones before it can. Only the operator's reaches beyond one tenant.
Role = Literal["viewer", "analyst", "admin", "operator"]
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class Caller:
    vault: Vault
    role: Role
    #: A key's id or an OIDC subject. It is written to the audit trail.
    name: str
    #: The operator's policy, narrowed for this tenant.
    policy: Policy

    @property
    def tenant(self) -> str:
        return self.vault.tenant

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: Role) -> None:
        if not self.has(role):
            message = f"This needs the role {role}, and yours is {self.role}."
            raise Forbidden("ROLE_REQUIRED", message, f"Ask for a key with the role {role}.")
