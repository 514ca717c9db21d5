"""`smp log` and `smp audit`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gateway.cli.show import plain
from gateway.cli.tenants import Tenant, call, table, within
from gateway.cli.terminal import Format, connect, emit
from gateway.errors import BadInput

app = typer.Typer()
logs = typer.Typer(help="Export and check a session's log, or the audit trail.", no_args_is_help=True)
app.add_typer(logs, name="log")

WHICH = "A session's id, or `audit`."


@logs.command()
def export(log: Annotated[str, typer.Argument(help=WHICH)], tenant: Tenant = None) -> None:
    """Print a log as JSON Lines, one event a line."""
    path = "audit/export" if log == "audit" else _session(log, tenant)
    with connect() as client, client.stream("GET", f"/api/{path}", params=within(tenant)) as reply:
        sys.stdout.buffer.writelines(reply.iter_bytes())


@logs.command()
def verify(
    log: Annotated[str, typer.Argument(help=f"{WHICH} Or a file that `smp log export` wrote.")],
    tenant: Tenant = None,
    format: Format = "text",
) -> None:
    """Find an event that was edited, removed or reordered. Exits with 1 if there is one."""
    if log == "audit":
        found = call("GET", "audit/verify", tenant)
    elif log.isalnum() and not Path(log).is_file():
        found = call("GET", f"{_session(log, tenant)}/verify")
    else:
        found = _verify_file(Path(log), tenant)
    verdict = f"Intact: {found['events']:,} events." if found["intact"] else f"NOT intact. {found['problem']}"
    emit(format, found, lambda: print(plain(verdict)))
    raise typer.Exit(0 if found["intact"] else 1)


@app.command()
def audit(
    after: Annotated[int, typer.Option(min=0, help="Begin after the entry with this number.")] = 0,
    tenant: Tenant = None,
    format: Format = "text",
) -> None:
    """Show who changed or downloaded what, oldest first."""
    entries: list[dict[str, Any]] = []
    page: dict[str, Any] = {"nextAfter": after}
    with connect() as client:
        while "nextAfter" in page:
            page = client.request(
                "GET", "/api/audit", params=within(tenant) | {"after": page["nextAfter"], "limit": 1000}
            )
            entries += page["entries"]
    table(format, entries, "seq", "at", "actor", "role", "action", "target", "outcome")


def _session(id: str, tenant: str | None) -> str:
    from gateway.client import part

    if tenant:
        raise BadInput("INVALID_OPTION", "A session's log is read with a key of its own tenant.", "Leave --tenant out.")
    return f"agent/v1/{part(id)}/log"


def _verify_file(path: Path, tenant: str | None) -> dict[str, Any]:
    from gateway.store.export import check
    from gateway.typed_files import read_text

    events, problem, last = check(read_text(path).split("\n"))
    if not problem and not call("POST", "exports/verify", tenant, last)["intact"]:
        events, problem = 0, "Its seal is not this tenant's: it was rewritten, or another tenant exported it."
    return {"success": True, "intact": not problem, "events": events} | ({"problem": problem} if problem else {})
