"""Commands that read or delete what is stored."""

import json
from typing import Annotated

import typer

from gateway.cli.analyses import Out, SessionArgument, save_report
from gateway.cli.show import plain, print_result, print_table
from gateway.cli.terminal import Format, connect, emit, say
from gateway.errors import GatewayError

app = typer.Typer()


@app.command("list")
def list_(
    traces: Annotated[bool, typer.Option("--traces", help="List traces instead.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=500)] = 30,
    format: Format = "text",
) -> None:
    """List the latest sessions."""
    from gateway.client import AGENT

    if traces:
        what, path, fields = "traces", "/api/traces", ["id", "uploadedAt", "size", "filename"]
    else:
        what, path, fields = "sessions", f"{AGENT}/sessions", ["sessionId", "createdAt", "status", "traceName", "query"]
    with connect() as client:
        found = client.request("GET", path, params={"limit": limit})[what]
    rows = [[item[f][:16].replace("T", " ") if f.endswith("At") else item[f] for f in fields] for item in found]
    emit(format, found, lambda: print_table(fields, rows) if rows else say(f"No {what} yet. Try `smp example`."))


@app.command()
def show(session: SessionArgument, format: Format = "text") -> None:
    """Show a session's latest answer."""
    with connect() as client:
        status = client.status(session)
    result = status.get("result", {})

    def text() -> None:
        if "conclusion" in result:
            return print_result(result)
        if scenes := result.get("scenes"):
            fields = ["type", "startTs", "durationMs", "appPackage"]
            return print_table(fields, [[scene.get(field) for field in fields] for scene in scenes])
        print(plain(f"{status['status']}: {status.get('error', status['query'])} {status.get('hint', '')}"))
        for finding in status.get("findings", []):
            print(plain(f"  found so far ({finding['severity']}): {finding['title']}"))

    emit(format, result or status, text)


@app.command()
def report(
    session: SessionArgument,
    out: Out = None,
    open_: Annotated[bool, typer.Option("--open", help="Open it in a browser.")] = False,
) -> None:
    """Write a session's latest report to a file."""
    from gateway.client import AGENT, Run, part

    with connect() as client:
        latest = client.request("GET", f"{AGENT}/{part(session)}/report")["report"]
        path = save_report(client, Run(session, latest["runId"]), out)
    print(path)
    if open_:
        import webbrowser

        webbrowser.open(path.as_uri())


@app.command()
def rm(ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Sessions or traces.")]) -> None:
    """Delete sessions, with their logs and reports, or traces."""
    from gateway.client import AGENT, part

    with connect() as client:
        for id in ids:
            try:
                client.request("DELETE", f"/api/traces/{part(id)}")
                say(f"Deleted the trace {id}.")
            except GatewayError as error:
                if error.status != 404:
                    raise
                client.request("DELETE", f"{AGENT}/{part(id)}")
                say(f"Deleted the session {id}. Its trace stays: see `smp list --traces`.")


@app.command()
def trajectory(
    session: SessionArgument,
    types: Annotated[list[str] | None, typer.Option("--type", help="Only steps of this type.")] = None,
    window: Annotated[int, typer.Option(metavar="SECONDS", min=1, help="The width of each total.")] = 60,
    format: Format = "text",
) -> None:
    """Show what the model saw and did, step by step. --format json has each step whole."""
    with connect() as client:
        found = client.trajectory(session, type=types or [], windowSeconds=window)

    if types and not found["steps"]:
        say("No step has that type. Leave --type out to see the types that there are.")

    def text() -> None:
        steps = [
            [s["seq"], s["at"][11:23], s["type"], json.dumps(s["data"], ensure_ascii=False)[:120]]
            for s in found["steps"]
        ]
        print_table(["step", "UTC", "type", "data"], steps)
        totals = [*found["windows"], {"start": "total"} | found["totals"]]
        print_table(list(totals[0]), [list(row.values()) for row in totals])

    emit(format, found["steps"] if format == "ndjson" else found, text)
