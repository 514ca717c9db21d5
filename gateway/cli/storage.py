"""`smp backup`, `smp restore` and `smp master-key`. They open the store themselves: no route hands out all tenants."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.terminal import local_only, say
from gateway.errors import BadInput

if TYPE_CHECKING:
    from collections import Counter

    from gateway.store.store import Store

app = typer.Typer()
master_keys = typer.Typer(help="Change the key that wraps each tenant's data key.", no_args_is_help=True)
app.add_typer(master_keys, name="master-key")


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")]) -> None:
    """Copy everything to one encrypted file, while the gateway runs. It does not hold the master key."""
    from gateway.store.backup import back_up
    from gateway.store.crypto import replacing

    piped = str(file) == "-"
    if sys.stdout.isatty() if piped else file.exists():
        message = "Standard output is a terminal." if piped else f"{file} exists already."
        raise BadInput("FILE_UNWRITABLE", message, "Name a new file.")

    try:
        with _store("backup") as store, nullcontext(sys.stdout.buffer) if piped else replacing(file) as output:
            counts = back_up(store, output)
            output.flush()
    except OSError as error:
        raise BadInput("FILE_UNWRITABLE", f"Cannot write {file}: {error.strerror}.", "Check the path.") from None
    say(f"Backed up {_summary(counts)}. Restoring needs the key in {store.master.path}: keep a copy, elsewhere.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file from `smp backup`, or - for standard input.")],
    master_key: Annotated[
        Path | None, typer.Option(help="The key that the backup was made under. Default: this store's.")
    ] = None,
) -> None:
    """Fill an empty store from a backup: all of it, or nothing."""
    from gateway.store import backup
    from gateway.store.crypto import MasterKeys

    try:
        with (
            nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as source,
            _store("restore") as store,
        ):
            counts = backup.restore(store, source, MasterKeys(master_key) if master_key else None)
    except OSError as error:
        raise BadInput("FILE_UNREADABLE", f"Cannot read {file}: {error.strerror}.", "Check the path.") from None
    say(f"Restored {_summary(counts)}.")


@master_keys.command()
def rotate() -> None:
    """Make a new master key and wrap every data key with it. Safe while the gateway runs, and if interrupted."""
    from gateway.store import rotation

    with _store("master-key") as store:
        count, retired = rotation.rotate(store), rotation.retired(store).path
    say(f"Wrapped {count} data keys anew. Earlier backups need the old key, which is now in {retired}.")


@master_keys.command()
def rewrap() -> None:
    """Wrap every data key with the first key in the file. For a file that you edit yourself, such as a Secret."""
    from gateway.store import rotation

    with _store("master-key") as store:
        count = rotation.rewrap(store)
    say(f"Wrapped {count} data keys with the file's first key. Only earlier backups need its other lines.")


@contextmanager
def _store(command: str) -> Iterator["Store"]:
    from anyio.from_thread import start_blocking_portal

    from gateway.policy import load_policy
    from gateway.settings import load_settings
    from gateway.store.store import Store

    local_only(command)
    settings = load_settings(os.environ)
    store = Store(settings, load_policy(settings.policy))
    try:
        if command != "restore" and not store.tenant_ids():
            hint = "Set SMARTPERFETTO_BACKEND_DATA_DIR and the storage settings as the gateway has them."
            raise BadInput("NO_DATA", f"No gateway has used the store of {settings.backend_data_dir}.", hint)
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(store.replicas.joined()):
            yield store
    finally:
        store.engine.dispose()


def _summary(counts: "Counter[str]") -> str:
    return ", ".join(f"{table} ({counts[table]:,})" for table in ("tenants", "records", "events"))
