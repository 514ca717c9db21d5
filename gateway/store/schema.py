"""The tables. Every row has a tenant, and every `payload` is encrypted with that tenant's key."""

from typing import Any

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()


def _tenant(primary_key: bool = True) -> Column[str]:
    return Column("tenant", Text, ForeignKey("tenants.id", ondelete="CASCADE"), primary_key=primary_key, nullable=False)


def _required(name: str, type: Any) -> Column[Any]:
    return Column(name, type, nullable=False)


tenants = Table(
    "tenants",
    metadata,
    Column("id", Text, primary_key=True),
    _required("at", Double),
    _required("wrapped_key", LargeBinary),
    _required("policy", Text),  # JSON: how the operator, and then its admin, narrow its policy
    _required("stored_bytes", BigInteger),
)

keys = Table(
    "keys",
    metadata,
    _tenant(),
    Column("id", Text, primary_key=True),
    Column("digest", LargeBinary, nullable=False, unique=True),
    _required("name", Text),
    _required("role", Text),
    _required("at", Double),
    Column("expires_at", Double),
    Column("revoked_at", Double),
)

# Traces, sessions, results, snapshots, providers and the like. Deleting a record deletes those that it owns.
records = Table(
    "records",
    metadata,
    _tenant(),
    Column("kind", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("owner", Text),
    _required("at", Double),
    _required("size", BigInteger),
    Column("blob", Text),
    _required("payload", LargeBinary),
    Index("records_by_age", "tenant", "kind", "at", "id"),
    Index("records_by_owner", "tenant", "owner"),
)

# Blobs that no record holds: being written or being removed. No foreign key, so that they outlast their tenant.
loose_blobs = Table(
    "loose_blobs",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    _required("replica", Text),
)

# Where each log ends, sealed, so that the removal of its last events shows.
logs = Table(
    "logs",
    metadata,
    _tenant(),
    Column("id", Text, primary_key=True),
    _required("seq", Integer),
    _required("digest", LargeBinary),
    _required("seal", LargeBinary),
    _required("size", BigInteger),
)

events = Table(
    "events",
    metadata,
    _tenant(),
    Column("log", Text, primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    _required("version", Integer),
    _required("run", Text),
    _required("type", Text),
    _required("at", Double),
    _required("payload", LargeBinary),
    _required("digest", LargeBinary),
)

# The queue. A run's status changes in the transaction that logs the change.
runs = Table(
    "runs",
    metadata,
    _tenant(),
    Column("id", Text, primary_key=True),
    _required("session", Text),
    _required("sequence", Integer),
    _required("status", Text),
    _required("replica", Text),
    _required("at", Double),
    _required("first_seq", Integer),
    Column("cancelled_at", Double),
    Index("runs_by_session", "tenant", "session", "sequence", unique=True),
    Index("runs_by_status", "status", "tenant"),
)
#: The statuses of a run that has not ended.
ACTIVE = ("pending", "running")

# Sums over the log's model_response events, by UTC day, and the requests of the current minute.
usage = Table(
    "usage",
    metadata,
    _tenant(),
    Column("period", Text, primary_key=True),
    Column("measure", Text, primary_key=True),
    _required("amount", BigInteger),
)
