"""Blobs that no record holds: being written, or being removed. A row names each, so a crash leaves none behind."""

from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection, Engine, delete, insert, literal, select, update

from gateway.errors import Unavailable
from gateway.store.blobs import Blobs
from gateway.store.replicas import Replicas
from gateway.store.schema import loose_blobs, records

#: No replica has this id, so any of them may remove such a blob.
_ABANDONED = "0"


@dataclass(frozen=True)
class LooseBlobs:
    engine: Engine
    blobs: Blobs
    replicas: Replicas

    def add(self, db: Connection, tenant: str, blob: str) -> None:
        db.execute(insert(loose_blobs), {"tenant": tenant, "id": blob, "replica": self.replicas.id})

    def abandon_all(self, db: Connection, tenant: str) -> None:
        held = select(records.c.tenant, records.c.blob, literal(_ABANDONED))
        held = held.where(records.c.tenant == tenant, records.c.blob.is_not(None))
        db.execute(insert(loose_blobs).from_select(["tenant", "id", "replica"], held))

    def keep(self, db: Connection, blob: str) -> None:
        """A record holds the blob from this transaction on."""
        mine = delete(loose_blobs).where(loose_blobs.c.id == blob, loose_blobs.c.replica == self.replicas.id)
        if not db.execute(mine).rowcount:
            message = "The data was cleaned up before it could be kept, as when a replica loses its database."
            raise Unavailable("DATABASE_UNAVAILABLE", message, "Try again.")

    def drop(self, blob: str) -> None:
        """Remove a blob, unless a record has kept it. If that fails, a later sweep removes it."""
        this = loose_blobs.c.id == blob
        with suppress(Unavailable), self.engine.connect() as db:
            if db.execute(select(loose_blobs).where(this)).first() and self._claim(blob):
                self.blobs.delete(blob)
                db.execute(delete(loose_blobs).where(this))
                db.commit()

    def sweep(self) -> None:
        """Remove what dead replicas left."""
        with self.engine.connect() as db:
            rows = db.execute(select(loose_blobs)).all()
        for row in rows:
            if not self.replicas.alive(row.replica):
                self.drop(row.id)

    def _claim(self, blob: str) -> bool:
        """Either this or `keep` wins, so no record is left holding a blob that is gone."""
        try:
            with self.engine.begin() as db:
                claim = update(loose_blobs).where(loose_blobs.c.id == blob).values(replica=_ABANDONED)
                return bool(db.execute(claim).rowcount)
        except Unavailable as error:
            if error.code != "DISK_FULL":
                raise
            return True  # nothing can be kept either, and removing the blob is what makes room
