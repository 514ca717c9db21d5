"""Putting things into a store, and looking at what is really there."""

from gateway.store.blobs import Folder


async def stream(data, size=300_000):
    for start in range(0, len(data), size):
        yield data[start : start + size]


async def put_blob(vault, id, data, kind="trace"):
    async with vault.write_blob(stream(data)) as blob:
        vault.put(kind, id, b"{}", blob=blob)
    return blob.id


async def read_blob(vault, id):
    return b"".join([chunk async for chunk in vault.read_blob(id)])


def blob_names(store):
    if isinstance(store.blobs, Folder):
        return {path.name for path in store.blobs._path.iterdir()}
    return {entry["path"] for entry in store.blobs._bucket.list().collect()}


def sql(store, statement):
    with store.engine.begin() as db:
        result = db.execute(statement)
        return result.all() if result.returns_rows else None
