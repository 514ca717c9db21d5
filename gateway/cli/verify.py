"""The command that checks a report against its trace."""

from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.analyses import TraceArgument, upload
from gateway.cli.show import plain
from gateway.cli.terminal import Format, connect, emit
from gateway.errors import GatewayError, TooLarge

app = typer.Typer()


@app.command()
def verify(
    report: Annotated[Path, typer.Argument(metavar="REPORT", help="A report's HTML file.")],
    trace: TraceArgument,
    reference: Annotated[str | None, typer.Option(metavar="TRACE", help="The trace that it compared with.")] = None,
    format: Format = "text",
) -> None:
    """Check a report against its trace, with no model. Exits 0 only if all of it is reproduced."""
    from gateway.analysis.verify import MAX_REPORT_BYTES, read_report
    from gateway.typed_files import read_text

    if report.is_file() and report.stat().st_size > MAX_REPORT_BYTES:
        message = f"{report} is over {MAX_REPORT_BYTES >> 20} MiB, too large for a report."
        raise TooLarge("REPORT_TOO_LARGE", message, "Give the report first, then the trace.")
    page = read_text(report)
    read_report(page)  # before a long upload
    with connect("engine") as client:
        body = {"report": page, "referenceTraceId": reference and upload(client, reference)}
        outcome = client.request("POST", f"/api/traces/{upload(client, trace)}/verify", json=body)["verification"]

    def text() -> None:
        counts = "{tablesChecked} tables, {findingsChecked} findings and {claimsChecked} numbers of the answer"
        good = outcome["status"] == "reproduced"
        typer.secho(outcome["status"].capitalize() + ".", fg="green" if good else "red", bold=True, nl=False)
        typer.echo(f" Checked against the trace: {counts.format(**outcome)}.")
        for key, heading in (("differences", "Differs"), ("notRun", "Could not run"), ("notes", "Note")):
            for line in outcome[key]:
                typer.echo(f"{heading}: {plain(' '.join(line.split()))}")

    emit(format, outcome, text)
    if outcome["status"] == "differs":
        raise GatewayError("REPORT_DIFFERS", "The report does not match the trace.", "Analyse the trace again.")
    if outcome["status"] == "incomplete":
        raise GatewayError("REPORT_INCOMPLETE", "Nothing differs, but part of the report could not be checked.")
