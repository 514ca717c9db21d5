"""Each tenant's audit trail: a chained log of who changed or downloaded what."""

from datetime import datetime
from itertools import islice

from gateway import logs
from gateway.errors import NotFound, Unavailable
from gateway.model import Model
from gateway.store import log
from gateway.store.vault import Vault
from gateway.tenants.identity import Caller

MAX_TARGET_CHARS = 300


class Entry(Model):
    seq: int
    at: datetime
    actor: str
    role: str
    action: str
    target: str
    #: "ok", or the code of the error.
    outcome: str


def record(caller: Caller, action: str, target: str, outcome: str = "ok") -> None:
    """If the store cannot take the entry it goes to the process's log, so a full disk does not block deletes."""
    entry = {"actor": caller.name, "role": caller.role, "action": action, "target": target[:MAX_TARGET_CHARS]}
    entry["outcome"] = outcome
    try:
        log.append(caller.vault, log.AUDIT, "", [("audit", entry)])
    except (NotFound, Unavailable) as error:
        logs.fault(error, tenant=caller.tenant, audit_not_stored=entry)


def page(vault: Vault, after: int, limit: int) -> list[Entry]:
    """Oldest first."""
    events = islice(log.read(vault, log.AUDIT, after), limit)
    return [Entry.model_validate(event.data | {"seq": event.seq, "at": event.at}) for event in events]
