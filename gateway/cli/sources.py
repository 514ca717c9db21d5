"""`smp codebase` and `smp knowledge`: the same commands, for the two kinds of private source."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli.show import print_table
from gateway.cli.terminal import Format, connect, emit, say
from gateway.errors import BadInput, GatewayError, Unavailable

if TYPE_CHECKING:
    from gateway.knowledge.selection import Selection

ROUTE = "/api/sources"

Place = Annotated[Path, typer.Argument(help="A folder, or a zip, tar or tar.gz file.")]
OnServer = Annotated[
    bool, typer.Option("--on-server", help="The folder is on the gateway's machine, under a granted root.")
]
SEND = "Whether its text may be sent to a provider, in runs that ask for that."


def _commands(kind: str, flag: str, help: str) -> typer.Typer:
    group = typer.Typer(help=help, no_args_is_help=True)

    def show(format: str, source: dict[str, Any]) -> None:
        emit(format, source, lambda: print(source["id"]))
        left = ", ".join(f"{count:,} {reason}" for reason, count in source["skipped"].items()) or "nothing"
        say(f"Indexed {source['files']:,} files. Left out: {left}.\nUse it with `smp run TRACE {flag} {source['id']}`.")

    @group.command()
    def add(
        path: Place,
        name: str | None = None,
        send: Annotated[bool, typer.Option("--send", help=SEND)] = False,
        on_server: OnServer = False,
        format: Format = "text",
    ) -> None:
        """Index a source, and print its id."""
        wish = {"kind": kind, "name": name or path.resolve().name[:200] or "source", "sendToProvider": send}
        show(format, _index(path, wish, on_server))

    @group.command()
    def update(id: str, path: Place, on_server: OnServer = False, format: Format = "text") -> None:
        """Index a source again. It keeps its id and its consent."""
        show(format, _index(path, {"replaces": id}, on_server))

    @group.command("list")
    def list_sources(format: Format = "text") -> None:
        """List the registered sources."""
        with connect() as client:
            found = client.request("GET", ROUTE, params={"kind": kind})["sources"]
        rows = [
            [s["id"], s["name"], s["files"], "yes" if s["sendToProvider"] else "no", s["indexedAt"][:19]] for s in found
        ]
        emit(format, found, lambda: print_table(["id", "name", "files", "may be sent", "indexed"], rows))

    @group.command()
    def consent(id: str, send: Annotated[bool, typer.Option(help=SEND)], format: Format = "text") -> None:
        """Give or withdraw the source's consent."""
        source = _call("PATCH", id, json={"sendToProvider": send})["source"]
        emit(format, source, lambda: say(f"Its text may {'' if send else 'not '}be sent to a provider."))

    @group.command()
    def rm(id: str) -> None:
        """Revoke a source and destroy its index."""
        _call("DELETE", id)

    return group


app = typer.Typer()
app.add_typer(_commands("codebase", "--codebase-id", "Register private source code."), name="codebase")
app.add_typer(_commands("documents", "--knowledge-source-id", "Register private documents."), name="knowledge")


def _call(method: str, id: str, **options: Any) -> dict[str, Any]:
    from gateway.client import part

    with connect() as client:
        return client.request(method, f"{ROUTE}/{part(id)}", **options)


def _index(path: Path, wish: dict[str, Any], on_server: bool) -> dict[str, Any]:
    from gateway.knowledge.selection import Selection

    selection, began = Selection(), time.monotonic()
    if on_server:
        route, request = ROUTE, {"json": wish | {"path": str(path)}}
    else:
        route, request = f"{ROUTE}/upload", {"params": wish, "files": {"file": ("source", _archive(path, selection))}}
    with (
        connect() as client,
        client.stream("POST", route, headers={"Accept": "application/x-ndjson"}, **request) as reply,
    ):
        for step in map(json.loads, reply.iter_lines()):
            if "source" in step:
                source: dict[str, Any] = step["source"]
                selection.skipped.update(source["skipped"])
                return source | {"skipped": dict(selection.skipped)}
            if "code" in step:
                error = GatewayError(step["code"], step["error"], step["hint"])
                error.status = step["status"]
                raise error
            if time.monotonic() - began > 1:
                began = time.monotonic()
                say(
                    f"Indexing: {step['indexedFiles']:,}"
                    + (f" of {selection.files:,}" if selection.files else "")
                    + " files"
                )
    raise Unavailable("GATEWAY_UNREACHABLE", "The gateway stopped while it was indexing.", "Try again.")


def _archive(path: Path, selection: "Selection") -> bytes:
    """A folder is filtered here, so that what is left out never leaves this machine."""
    from gateway.knowledge.archive import MAX_ARCHIVE_BYTES, archive_too_large, pack
    from gateway.knowledge.folder import read_folder

    try:
        if path.is_dir():
            say(f"Reading {path}")
            packed = pack(read_folder(Path("/"), path, selection))
            selection.require_files()
            return packed
        if path.stat().st_size > MAX_ARCHIVE_BYTES:
            raise archive_too_large()
        return path.read_bytes()
    except OSError as error:
        raise BadInput("FILE_UNREADABLE", f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
