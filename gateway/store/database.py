"""Opens SQLite or PostgreSQL, at the current format."""

import fcntl
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import OperationalError

from gateway.errors import Unavailable
from gateway.settings import Settings

#: The newest revision in migrations/. Comparing with it spares each start the import of Alembic.
FORMAT = "1"
PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON", "temp_store=MEMORY")


def disk_full() -> Unavailable:
    hint = "Nothing stored was lost. Free some space, or delete traces, and try again."
    return Unavailable("DISK_FULL", "The gateway's storage is full.", hint)


def open_database(settings: Settings) -> Engine:
    options: dict[str, Any] = {"hide_parameters": True, "pool_size": 8, "max_overflow": 24}
    if settings.database_url:
        url = make_url(settings.database_url).set(drivername="postgresql+psycopg")
        engine = create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 10}, **options)
    else:
        url = URL.create("sqlite", database=str(settings.backend_data_dir / "gateway.db"))
        engine = create_engine(url, connect_args={"timeout": 30}, **options)
        event.listen(engine, "connect", lambda db, _: [db.execute(f"PRAGMA {pragma}") for pragma in PRAGMAS])
    event.listen(engine, "handle_error", _explain)
    with (settings.backend_data_dir / "start.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with engine.begin() as db:
            db.execute(text("SELECT pg_advisory_xact_lock(0)" if settings.database_url else "BEGIN IMMEDIATE"))
            if _format(db) != FORMAT:
                _migrate(db)
    return engine


def _format(db: Connection) -> str | None:
    if not inspect(db).has_table("alembic_version"):
        return None
    return db.scalar(text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]


def _migrate(db: Connection) -> None:
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": db})
    settings.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    try:
        command.upgrade(settings, "head")
    except util.CommandError:
        message = f"The data is in format {_format(db)}, which a later version wrote; this one reads up to {FORMAT}."
        raise Unavailable("DATA_TOO_NEW", message, "Upgrade the gateway.") from None


def _explain(context: ExceptionContext) -> None:
    cause = context.original_exception
    if getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL" or getattr(cause, "sqlstate", "") == "53100":
        raise disk_full()
    if isinstance(context.sqlalchemy_exception, OperationalError) and not context.is_pre_ping:
        message = f"The database failed: {str(cause).splitlines()[0]}."
        raise Unavailable("DATABASE_UNAVAILABLE", message, "Check the database and its disk, and try again.")
