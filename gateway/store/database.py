"""Opens SQLite or PostgreSQL, at the current format."""

import fcntl
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import OperationalError

from gateway.errors import BadInput, Unavailable
from gateway.settings import Settings
from gateway.store.crypto import damaged

#: The newest revision in migrations/. Comparing with it spares each start the import of Alembic.
FORMAT = "1"
BUSY_MS = 30_000
PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON", "temp_store=MEMORY")


def disk_full() -> Unavailable:
    hint = "Nothing stored was lost. Free some space, or delete traces, and try again."
    return Unavailable("DISK_FULL", "The gateway's storage is full.", hint)


def missing_extra(setting: str, extra: str) -> BadInput:
    hint = f"Install smartperfetto-gateway[{extra}]."
    return BadInput("EXTRA_MISSING", f"{setting} is set, but its driver is not installed.", hint)


def open_database(settings: Settings) -> Engine:
    options: dict[str, Any] = {"hide_parameters": True, "pool_size": 8, "max_overflow": 24}
    if settings.database_url:
        if not find_spec("psycopg"):
            raise missing_extra("SMARTPERFETTO_DATABASE_URL", "postgres")
        url = make_url(settings.database_url).set(drivername="postgresql+psycopg")
        engine = create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 10}, **options)
    else:
        url = URL.create("sqlite", database=str(settings.backend_data_dir / "gateway.db"))
        engine = create_engine(url, connect_args={"timeout": BUSY_MS / 1000}, **options)
        event.listen(engine, "connect", lambda db, _: [db.execute(f"PRAGMA {pragma}") for pragma in PRAGMAS])
    event.listen(engine, "handle_error", _explain)
    try:
        # SQLite does not wait for another process that is turning the same new file to WAL, hence the file lock.
        with (settings.backend_data_dir / "start.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with engine.begin() as db:
                if _format(db) != FORMAT:
                    db.execute(text("SELECT pg_advisory_xact_lock(-1)" if settings.database_url else "BEGIN IMMEDIATE"))
                    _migrate(db)
    except BaseException:
        engine.dispose()
        raise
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
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
    if code in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "53100"):
        raise disk_full()
    if code in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
        raise damaged("database")
    if isinstance(context.sqlalchemy_exception, OperationalError) and not context.is_pre_ping:
        message = f"The database failed: {str(cause).splitlines()[0]}."
        raise Unavailable("DATABASE_UNAVAILABLE", message, "Check the database and its disk, and try again.")
