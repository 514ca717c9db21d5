"""All that the gateway keeps. Each tenant's part is reached only through its vault."""

import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from threading import Lock

from sqlalchemy import Connection, bindparam, delete, insert, select, text

from gateway.errors import BadInput, Conflict, NotFound, Unavailable
from gateway.policy import Policy
from gateway.settings import Settings
from gateway.store import log
from gateway.store.blobs import open_blobs
from gateway.store.crypto import Key, MasterKeys
from gateway.store.database import BUSY_MS, open_database
from gateway.store.loose import LooseBlobs
from gateway.store.replicas import Replicas
from gateway.store.schema import logs, tenants
from gateway.store.vault import Vault

DEFAULT_TENANT = "default"

_TENANT = select(tenants).where(tenants.c.id == bindparam("id"))


def no_tenant() -> NotFound:
    return NotFound("TENANT_NOT_FOUND", "There is no such tenant.", "`smp tenant list` shows them.")


class Store:
    def __init__(self, settings: Settings, policy: Policy) -> None:
        folder = settings.backend_data_dir
        self.master = MasterKeys(settings.master_key_file or folder / "master.key")
        if policy.storage.separate_master_key and self.master.path.resolve().is_relative_to(folder.resolve()):
            raise BadInput(
                "MASTER_KEY_IN_DATA_FOLDER",
                f"The {policy.name} policy keeps the master key outside the data folder.",
                "Set SMARTPERFETTO_MASTER_KEY_FILE to a file elsewhere, made with `openssl rand -hex 32`.",
            )
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.blobs = open_blobs(settings)
            self.engine = open_database(settings)
        except OSError as error:
            message = f"Cannot use the data folder {folder}: {error.strerror}."
            raise BadInput("DATA_DIR_UNUSABLE", message, "Set SMARTPERFETTO_BACKEND_DATA_DIR.") from None
        self.replicas = Replicas(settings, self.engine)
        self.loose = LooseBlobs(self.engine, self.blobs, self.replicas)
        self.sqlite = not settings.database_url
        # SQLite has one writer, and makes the others sleep and retry. Waiting in line here is far quicker.
        self._write_lock = Lock() if self.sqlite else nullcontext()
        self._makes_master_key = self.sqlite and not settings.master_key_file
        self._scrubbed = True

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["Store"]:
        try:
            if not self.tenant_ids():
                with suppress(Conflict):  # another process was first
                    self.create_tenant(DEFAULT_TENANT)
            self.vault(DEFAULT_TENANT)  # a wrong master key should stop the start, not the first request
            async with self.replicas.joined():
                yield self
        finally:
            self.engine.dispose()

    def vault(self, tenant: str) -> Vault:
        """Never cached: another replica may have deleted the tenant, or rotated the master key."""
        try:
            return self._vault(tenant)
        except Unavailable as error:
            if error.code != "WRONG_MASTER_KEY":
                raise
            return self._vault(tenant)  # a rotation may have ended between reading the row and reading the key

    def tenant_ids(self) -> list[str]:
        with self.engine.connect() as db:
            return list(db.scalars(select(tenants.c.id).order_by(tenants.c.id)))

    @contextmanager
    def exclusive(self) -> Iterator[Connection]:
        """A transaction during which no replica writes to any tenant."""
        with self._write_lock, self.engine.begin() as db:
            db.execute(text("BEGIN IMMEDIATE" if self.sqlite else "LOCK tenants IN EXCLUSIVE MODE"))
            yield db

    def offer_master_key(self, keys: list[Key]) -> None:
        """Only the default place gets a key made for it: a missing file that a setting names is a mistake."""
        if self._makes_master_key and not os.path.lexists(self.master.path):
            self.master.write(keys)

    def create_tenant(self, tenant: str, policy: str = "{}") -> None:
        with self.exclusive() as db:
            if db.execute(_TENANT, {"id": tenant}).first():
                raise Conflict("TENANT_EXISTS", f"The tenant {tenant} exists already.", "Choose another id.")
            if not db.execute(select(tenants).limit(1)).first():
                self.offer_master_key([Key()])
            key = Key()
            row = {"id": tenant, "at": time.time(), "policy": policy, "stored_bytes": 0}
            db.execute(insert(tenants), row | {"wrapped_key": self.master.wrap(tenant, key)})
            db.execute(insert(logs), log.empty_head(tenant, key, log.AUDIT))

    def delete_tenant(self, tenant: str) -> None:
        """Destroys its data key, and every row and blob."""
        with self.vault(tenant).writing() as db:
            self.loose.abandon_all(db, tenant)
            db.execute(delete(tenants).where(tenants.c.id == tenant))
        self.loose.sweep()
        self.scrub()

    def scrub(self) -> None:
        """Empty SQLite's journal, which still holds deleted keys. Behind a long reader, `sweep` does it later."""
        if self.sqlite:
            with self._write_lock, self.engine.connect() as db:
                db.execute(text("PRAGMA busy_timeout=500"))  # writers wait for as long as this does
                try:
                    self._scrubbed = not db.scalar(text("PRAGMA wal_checkpoint(TRUNCATE)"))
                finally:
                    db.execute(text(f"PRAGMA busy_timeout={BUSY_MS}"))

    def sweep(self) -> None:
        """Remove what dead replicas left."""
        self.loose.sweep()
        self.replicas.forget_dead()
        if not self._scrubbed:
            self.scrub()

    def _vault(self, tenant: str) -> Vault:
        with self.engine.connect() as db:
            row = tenant.isprintable() and db.execute(_TENANT, {"id": tenant}).first()
        if not row:
            raise no_tenant()
        key = self.master.unwrap(tenant, row.wrapped_key)
        parts = self.engine, self._write_lock, self.blobs, self.loose, self.replicas
        return Vault(tenant, row.at, key, row.policy, *parts)
