"""Registers a source: checks where it comes from, indexes it on a thread, and stores the index."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from gateway.errors import Forbidden, OverLimit
from gateway.knowledge import sources
from gateway.knowledge.index import Index
from gateway.knowledge.selection import MAX_INDEXING_S, Selection
from gateway.knowledge.sources import Kind, Source
from gateway.policy import Policy
from gateway.settings import Settings
from gateway.store.store import DEFAULT_TENANT
from gateway.store.vault import Vault

PROGRESS_S = 0.25
#: Indexing can take minutes, so it must not take the threads that the store runs on.
_INDEXERS = ThreadPoolExecutor(4, "indexer")

Reader = Callable[[Selection], Iterator[tuple[str, str]]]
ROOT_VARIABLES = {"codebase": "SMARTPERFETTO_CODEBASE_ROOTS", "documents": "SMARTPERFETTO_KNOWLEDGE_ROOTS"}


def granted_root(settings: Settings, policy: Policy, tenant: str, kind: Kind, folder: str) -> Path:
    """The tenant's root that holds a folder. The refusal is the same whether or not the folder exists."""
    roots = list(policy.knowledge.roots.get(tenant, []))
    if tenant == DEFAULT_TENANT:
        roots += settings.environ.get(ROOT_VARIABLES[kind], "").replace(",", os.pathsep).split(os.pathsep)
    for root in sorted(Path(os.path.realpath(Path(root.strip()).expanduser())) for root in roots if root.strip()):
        if folder.startswith("/") and folder.isprintable() and Path(os.path.realpath(folder)).is_relative_to(root):
            return root
    hint = f"Give an absolute path under knowledge.roots in the policy or {ROOT_VARIABLES[kind]}, or upload an archive."
    raise Forbidden("PATH_NOT_GRANTED", "That folder is not under a root granted to this tenant.", hint)


_indexing: set[str] = set()


@contextmanager
def turn(tenant: str) -> Iterator[None]:
    """An archive and its index are held in memory, so each tenant indexes one source at a time on a replica."""
    if tenant in _indexing:
        raise OverLimit("INDEXING_BUSY", "This tenant is indexing another source.", "Try again when it has ended.")
    _indexing.add(tenant)
    try:
        yield
    finally:
        _indexing.remove(tenant)


async def register(
    vault: Vault, source: Source, read: Reader, check_room: Callable[[int], None]
) -> AsyncGenerator[int | Source]:
    """Yields how many files are indexed, now and then, and at last the stored source. Closing it stops the work.

    `check_room` gets the index's size inside the transaction that stores it, and refuses it by raising.
    """
    selection = Selection()
    building = asyncio.get_running_loop().run_in_executor(_INDEXERS, _build, read, selection)
    try:
        while not (await asyncio.wait([building], timeout=PROGRESS_S))[0]:
            yield selection.files
    finally:
        selection.deadline = 0
        building.cancel()
    measured = {"files": selection.files, "text_bytes": selection.text_bytes, "skipped": dict(selection.skipped)}
    source = source.model_copy(update=measured | {"indexed_at": datetime.now(UTC)})
    yield await sources.save(vault, source, building.result(), check_room)


def _build(read: Reader, selection: Selection) -> bytes:
    selection.deadline = min(selection.deadline, time.monotonic() + MAX_INDEXING_S)
    with closing(Index()) as index:
        for path, text in read(selection):
            index.add(path, text)
        selection.require_files()
        return index.image()
