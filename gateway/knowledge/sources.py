"""A tenant's registered sources. Each is a record that owns its index, which is an encrypted blob."""

import asyncio
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from typing import Literal

from gateway.errors import NotFound
from gateway.knowledge.index import Index
from gateway.model import Model
from gateway.store.vault import Blob, Vault

Kind = Literal["codebase", "documents"]
CHUNK = 1 << 20


class Source(Model):
    id: str
    kind: Kind
    name: str
    #: The folder on the gateway's machine, if it did not come as an archive.
    path: str | None = None
    #: The source's own consent to `provider_send`.
    send_to_provider: bool = False
    index_id: str = ""
    indexed_at: datetime | None = None
    files: int = 0
    text_bytes: int = 0
    #: How many files were left out, by reason.
    skipped: dict[str, int] = {}


def find(vault: Vault, id: str) -> Source:
    if record := vault.get("source", id):
        return Source.model_validate_json(record.data)
    hint = "`smp codebase list` and `smp knowledge list` show the registered ones."
    raise NotFound("SOURCE_NOT_FOUND", "There is no such private source, or it was revoked.", hint)


def listed(vault: Vault) -> list[Source]:
    return [Source.model_validate_json(record.data) for record in vault.page("source")]


def set_consent(vault: Vault, id: str, send_to_provider: bool) -> Source:
    with vault.writing():
        return _put(vault, find(vault, id).model_copy(update={"send_to_provider": send_to_provider}))


def revoke(vault: Vault, id: str) -> None:
    """Destroy the source and its index."""
    vault.delete("source", find(vault, id).id)


async def save(vault: Vault, source: Source, image: bytes, check_room: Callable[[int], None]) -> Source:
    """Store a source with its serialised index, which replaces the one that it had."""

    async def chunks() -> AsyncIterator[bytes]:
        for start in range(0, len(image), CHUNK):
            yield image[start : start + CHUNK]

    def commit(blob: Blob) -> Source:
        with vault.writing():
            # Read again: it may have been revoked, or lost its consent, while it was being indexed.
            before = find(vault, source.id) if source.index_id else source
            check_room(blob.size)
            vault.put("source_index", blob.id, b"", owner=source.id, blob=blob)
            changes = {"index_id": blob.id, "send_to_provider": before.send_to_provider}
            saved = _put(vault, source.model_copy(update=changes))
        if before.index_id:
            vault.delete("source_index", before.index_id)
        return saved

    async with vault.write_blob(chunks()) as blob:
        return await asyncio.to_thread(commit, blob)


async def open_index(vault: Vault, source: Source) -> Index:
    image = bytearray()
    async for chunk in vault.read_blob(source.index_id):
        image += chunk
    return await asyncio.to_thread(Index, image)


def _put(vault: Vault, source: Source) -> Source:
    vault.put("source", source.id, source.model_dump_json().encode())
    return source
