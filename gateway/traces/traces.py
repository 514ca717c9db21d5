"""A tenant's stored traces. Calls block."""

from datetime import datetime

from pydantic import Field

from gateway.errors import BadInput, NotFound
from gateway.model import Model
from gateway.store.vault import Blob, Record, Vault

KIND = "trace"


class Trace(Model):
    id: str
    filename: str
    size: int
    sha256: str
    uploaded_at: datetime
    status: str = "ready"
    #: What an engine is expected to need for it.
    memory_mb: int
    blob: str = Field("", exclude=True)


def save(vault: Vault, trace: Trace, blob: Blob) -> None:
    vault.put(KIND, trace.id, trace.model_dump_json().encode(), owner=_alias(vault, trace.sha256), blob=blob)


def find(vault: Vault, id: str, code: str = "TRACE_NOT_UPLOADED") -> Trace:
    record = vault.get(KIND, id)
    if record is None:
        raise NotFound(code, "There is no such trace, or it was deleted.", "Upload it, and start a new session.")
    return _trace(record)


def page(vault: Vault, limit: int, cursor: str | None, sha256: str | None) -> list[Trace]:
    after = vault.get(KIND, cursor) if cursor else None
    if cursor and not after:
        raise BadInput("INVALID_CURSOR", "The cursor is not that of a stored trace.", "List from the start.")
    return [_trace(r) for r in vault.page(KIND, limit, after=after, owner=sha256 and _alias(vault, sha256))]


def _alias(vault: Vault, sha256: str) -> str:
    """Finds a trace by its content, without showing a reader of the database which files a tenant has."""
    return vault.mac("trace", sha256.encode()).hex()


def _trace(record: Record) -> Trace:
    return Trace.model_validate_json(record.data).model_copy(update={"blob": record.blob})
