"""Commands that read a trace without a model."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.analyses import TraceArgument, upload
from gateway.cli.show import plain, print_table
from gateway.cli.terminal import Format, connect, emit, say
from gateway.errors import BadInput, GatewayError

if TYPE_CHECKING:
    from gateway.client import Client, Json

app = typer.Typer()
batch = typer.Typer(help="Do one thing to many traces.", no_args_is_help=True)
app.add_typer(batch, name="batch")

Params = Annotated[str, typer.Option(metavar="JSON", help="The skill's parameters.")]


@app.command()
def query(
    trace: TraceArgument,
    sql: Annotated[str, typer.Option(help="PerfettoSQL. Library modules are included for you.")],
    max_rows: Annotated[int, typer.Option(min=1, max=100_000)] = 1000,
    format: Format = "text",
) -> None:
    """Run SQL on a trace."""
    with connect("engine") as client:
        table = client.request(
            "POST", f"/api/traces/{upload(client, trace)}/query", json={"sql": sql, "maxRows": max_rows}
        )
    columns, rows = table["columns"], table["rows"]
    names = [f"{name}_{at + 1}" if name in columns[:at] else name for at, name in enumerate(columns)]
    value = [dict(zip(names, row, strict=True)) for row in rows] if format == "ndjson" else table
    emit(format, value, lambda: print_table(columns, rows))
    if table["truncated"]:
        advice = "Raise --max-rows for more." if len(rows) == max_rows else "Select fewer or shorter columns for more."
        say(f"Only the first {len(rows):,} rows are shown. {advice}")


@app.command()
def skills(format: Format = "text") -> None:
    """List the skills."""
    with connect() as client:
        found = client.request("GET", "/api/skills")["skills"]
    rows = [[each["id"], ", ".join(each["params"]), each["description"]] for each in found]
    emit(format, found, lambda: print_table(["id", "params", "description"], rows))


@app.command()
def skill(trace: TraceArgument, id: str, params: Params = "{}", format: Format = "text") -> None:
    """Run one skill on a trace."""
    given = _parsed(params)
    with connect("engine") as client:
        result = _execute(client, id, trace, given)
    emit(format, result, lambda: _print(result))
    if not result["success"]:
        raise GatewayError("SKILL_FAILED", result["error"])


@batch.command("skill")
def batch_skill(
    id: str,
    traces: Annotated[list[str], typer.Argument(metavar="TRACE...")],
    params: Params = "{}",
    format: Format = "text",
) -> None:
    """Run one skill on each trace. One that fails does not stop the rest."""
    given, results = _parsed(params), []
    with connect("pools") as client:
        for trace in traces:
            try:
                result = _execute(client, id, trace, given)
            except GatewayError as error:
                if error.code in ("SKILL_NOT_FOUND", "INVALID_SKILL_PARAMS"):
                    raise
                result = {"success": False, "error": f"{error.message} {error.hint}", "code": error.code}
            results.append({"trace": trace} | result)
            if format != "json":
                emit(format, results[-1], lambda: _print(results[-1]))
    if format == "json":
        emit(format, results, print)
    if failed := sum(not result["success"] for result in results):
        raise GatewayError("SKILL_FAILED", f"{failed} of {len(traces)} traces failed.", "Each has its cause above.")


@app.command()
def timeline(trace: TraceArgument, format: Format = "text") -> None:
    """Show what happened in a trace: launches, scrolls, jank, ANRs."""
    with connect("engine") as client:
        scenes = client.request("GET", f"/api/traces/{upload(client, trace)}/scenes")["scenes"]
    fields = ["type", "startTs", "endTs", "durationMs", "appPackage"]
    rows = [[scene.get(field) for field in fields] for scene in scenes]
    emit(format, scenes, lambda: print_table(fields, rows) if rows else say("No scene was recognised in this trace."))


def _parsed(params: str) -> object:
    try:
        return json.loads(params)
    except ValueError as error:
        raise BadInput(
            "INVALID_SKILL_PARAMS", f"--params is not JSON: {error}.", """Write '{"package": "…"}'."""
        ) from None


def _execute(client: "Client", id: str, trace: str, params: object) -> "Json":
    from gateway.client import part

    client.request("GET", f"/api/skills/{part(id)}")  # before a long upload
    body = {"traceId": upload(client, trace), "params": params}
    return client.request("POST", f"/api/skills/execute/{part(id)}", json=body)


def _print(result: "Json") -> None:

    lines = [f"== {result['trace']}", result.get("error")] if "trace" in result else []
    lines += [f"{finding['severity']}: {finding['title']}" for finding in result.get("findings", [])]
    print(plain("\n".join(filter(None, lines + [gap["message"] for gap in result.get("gaps", [])]))))
    for table in result.get("evidence", []):
        print(plain(f"\n{table['display']['title']} [{table['meta']['evidenceRefId']}]"))
        print_table(table["data"]["columns"], table["data"]["rows"])
