"""Changes the master key. After every step the file holds a key for every tenant, so it is safe to stop anywhere."""

from sqlalchemy import Connection, select, update

from gateway.store.crypto import Key, MasterKeys
from gateway.store.schema import tenants
from gateway.store.store import Store


def retired(store: Store) -> MasterKeys:
    """Earlier keys. The gateway never reads them; backups made before a rotation need them."""
    return MasterKeys(store.master.path.with_name(store.master.path.name + ".retired"))


def rewrap(store: Store) -> int:
    """Wrap every data key with the first key in the file, and return how many there are."""
    with store.exclusive() as db:
        count = _rewrap(store, db)
    store.scrub()
    return count


def rotate(store: Store) -> int:
    with store.exclusive() as db:
        store.master.write([new := Key(), *store.master.read()])
        count = _rewrap(store, db)
    with store.exclusive():
        first, *old = store.master.read()
        if first.secret == new.secret:  # or else another rotation began meanwhile, and may still need this key
            earlier = retired(store)
            earlier.write(old + (earlier.read() if earlier.path.exists() else []))
            store.master.write([first])
    store.scrub()
    return count


def _rewrap(store: Store, db: Connection) -> int:
    rows = db.execute(select(tenants.c.id, tenants.c.wrapped_key)).all()
    for tenant, wrapped in rows:
        anew = store.master.wrap(tenant, store.master.unwrap(tenant, wrapped))
        db.execute(update(tenants).where(tenants.c.id == tenant).values(wrapped_key=anew))
    return len(rows)
