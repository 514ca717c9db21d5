"""All that the gateway keeps. Each tenant's part is reached only through its vault."""

import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from sqlalchemy import delete, insert, literal, select, text

from gateway.errors import BadInput, Conflict, NotFound
from gateway.policy import Policy
from gateway.settings import Settings
from gateway.store.blobs import open_blobs
from gateway.store.crypto import Key, MasterKeys
from gateway.store.database import open_database
from gateway.store.replicas import Replicas
from gateway.store.schema import loose_blobs, records, tenants
from gateway.store.vault import Vault

DEFAULT_TENANT = "default"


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
        self._makes_master_key = not settings.master_key_file and not settings.database_url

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
        with self.engine.connect() as db:
            row = db.execute(select(tenants).where(tenants.c.id == tenant)).first()
        if row is None:
            raise NotFound("TENANT_NOT_FOUND", "There is no such tenant.", "`smp tenant list` shows them.")
        key = self.master.unwrap(tenant, row.wrapped_key)
        return Vault(tenant, key, row.policy, self.engine, self.blobs, self.replicas)

    def tenant_ids(self) -> list[str]:
        with self.engine.connect() as db:
            return list(db.scalars(select(tenants.c.id).order_by(tenants.c.id)))

    def create_tenant(self, tenant: str, policy: str = "{}") -> None:
        with self.engine.begin() as db:
            db.execute(text("LOCK tenants IN EXCLUSIVE MODE" if db.dialect.name != "sqlite" else "BEGIN IMMEDIATE"))
            existing = list(db.scalars(select(tenants.c.id)))
            if tenant in existing:
                raise Conflict("TENANT_EXISTS", f"The tenant {tenant} exists already.", "Choose another id.")
            if not existing and self._makes_master_key and not os.path.lexists(self.master.path):
                self.master.write([Key()])
            wrapped = self.master.wrap(tenant, Key())
            row = {"id": tenant, "at": time.time(), "wrapped_key": wrapped, "policy": policy, "stored_bytes": 0}
            db.execute(insert(tenants).values(row))

    def delete_tenant(self, tenant: str) -> None:
        """Destroys its data key, and every row and blob."""
        with self.vault(tenant).writing() as db:
            held = select(records.c.tenant, records.c.blob, literal("0"))
            held = held.where(records.c.tenant == tenant, records.c.blob.is_not(None))
            db.execute(insert(loose_blobs).from_select(["tenant", "id", "replica"], held))
            db.execute(delete(tenants).where(tenants.c.id == tenant))
        self.scrub()
        self.sweep()

    def scrub(self) -> None:
        """Empty SQLite's journal, which still holds deleted keys."""
        if self.engine.dialect.name == "sqlite":
            with self.engine.connect() as db:
                db.execute(text("PRAGMA wal_checkpoint(TRUNCATE)"))

    def sweep(self) -> None:
        """Remove the blobs that a dead replica left half written or half deleted."""
        with self.engine.connect() as db:
            loose = db.execute(select(loose_blobs)).all()
        for row in loose:
            if not self.replicas.alive(row.replica):
                self.blobs.delete(row.id)
                with self.engine.begin() as db:
                    db.execute(delete(loose_blobs).where(loose_blobs.c.id == row.id))
        self.replicas.forget_dead()
