"""Commands that ask a question."""

import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gateway import BUNDLED
from gateway.cli.show import print_result
from gateway.cli.terminal import Format, complain, connect, emit, say
from gateway.errors import BadInput, GatewayError

if TYPE_CHECKING:
    from gateway.analysis.evidence import Severity
    from gateway.client import Client, Json, Run

DEFAULT_QUESTION = "Why is this slow?"

app = typer.Typer()

Threshold = Literal["critical", "high", "warning", "medium", "low"]
TraceArgument = Annotated[str, typer.Argument(metavar="TRACE", help="A trace file, or the id of a stored one.")]
SessionArgument = Annotated[str, typer.Argument(metavar="SESSION", help="A session's id, as `smp list` shows it.")]
Mode = Annotated[Literal["auto", "fast", "full"], typer.Option(help="How deep the model may dig.")]
Package = Annotated[str | None, typer.Option(help="Look only at this package or process.")]
Range = Annotated[str | None, typer.Option("--range", metavar="START:END", help="Only these trace timestamps, in ns.")]
Codebases = Annotated[list[str] | None, typer.Option("--codebase-id", help="A private codebase to use.")]
Documents = Annotated[list[str] | None, typer.Option("--knowledge-source-id", help="Private documents to use.")]
SendText = Annotated[
    bool, typer.Option("--send-private-text", help="Let the provider see their text, not only locations.")
]


def _writable(path: Path | None) -> Path | None:
    if path and (path.is_dir() or not os.access(path.parent, os.W_OK)):
        raise BadInput("FILE_UNWRITABLE", f"Cannot write {path}.", "Name a file in a folder that exists.")
    return path


Out = Annotated[
    Path | None, typer.Option(callback=_writable, help="Where to write the report. With text output: report-ID.html.")
]


@app.command("analyze", hidden=True)
@app.command()
def run(
    trace: TraceArgument,
    question: Annotated[str, typer.Argument(metavar="[QUESTION]")] = DEFAULT_QUESTION,
    query: Annotated[str | None, typer.Option(help="The question, as an option.")] = None,
    mode: Mode = "auto",
    reference: Annotated[str | None, typer.Option(metavar="TRACE", help="A trace to compare with.")] = None,
    provider: Annotated[str | None, typer.Option(help="A provider's id, or `none` for no model.")] = None,
    package: Package = None,
    time_range: Range = None,
    language: Annotated[Literal["en", "zh-CN"] | None, typer.Option(help="Default: the question's.")] = None,
    codebases: Codebases = None,
    documents: Documents = None,
    send_text: SendText = False,
    fail_on: Annotated[
        Threshold | None,
        typer.Option(help="Exit 1 on a finding this severe; with --reference, on a change this severe."),
    ] = None,
    out: Out = None,
    format: Format = "text",
) -> None:
    """Analyse a trace."""
    if query and question != DEFAULT_QUESTION:
        raise BadInput("TWO_QUESTIONS", "There is a question and also --query.", "Give one of them.")
    selection, options = _selection(time_range), _options(package, codebases, documents, send_text)
    with connect("engine" if provider else "agent") as client:
        started = client.analyze(
            upload(client, trace),
            query or question,
            mode=mode,
            provider_id=provider,
            reference_trace_id=reference and upload(client, reference),
            selection=selection,
            options=options | {"outputLanguage": language},
        )
        result = _answer(client, started, format, out, advise=not provider)
    if fail_on:
        _gate(result, fail_on)


@app.command()
def example(format: Format = "text") -> None:
    """Analyse the bundled example: a synthetic trace with a planted cause."""
    say("The example is a synthetic trace of a made-up app, with a planted cause.")
    run(str(BUNDLED / "examples" / "slow_startup.perfetto-trace"), "Why was startup slow?", format=format)


@app.command()
def ask(
    session: SessionArgument,
    question: str,
    mode: Mode = "auto",
    package: Package = None,
    time_range: Range = None,
    codebases: Codebases = None,
    documents: Documents = None,
    send_text: SendText = False,
    out: Out = None,
    format: Format = "text",
) -> None:
    """Ask a follow-up, of the provider that the session began with."""
    selection, options = _selection(time_range), _options(package, codebases, documents, send_text)
    with connect("engine") as client:
        _answer(
            client, client.follow_up(session, question, mode=mode, selection=selection, options=options), format, out
        )


@app.command()
def repl(
    start: Annotated[str, typer.Argument(metavar="TRACE|SESSION", help="A trace file, or a session to continue.")],
    mode: Mode = "auto",
    package: Package = None,
) -> None:
    """Ask one question after another. Ctrl-C cancels an answer; Ctrl-D leaves."""
    with connect("agent") as client:
        session, trace = None, upload(client, start)
        with suppress(GatewayError):  # then it is a trace's id, or the first question will say that it is not
            session, trace = (start, client.status(start)["traceId"]) if trace == start else (None, trace)
        while True:
            print("> ", end="", file=sys.stderr, flush=True)
            if not (line := sys.stdin.readline()) or line.strip() in ("exit", "quit"):
                break
            try:
                if line.strip():
                    started = client.analyze(
                        trace, line, mode=mode, session_id=session, options={"packageName": package}
                    )
                    session = started.session_id
                    print_result(_follow(client, started, "text"))
            except GatewayError as error:
                complain(error)
    if session:
        say(f"\nContinue with `smp repl {session}`.")


def upload(client: "Client", trace: str) -> str:
    from gateway.cli.progress import uploading

    return trace if is_id(trace) else client.upload(trace, progress=uploading)


def save_report(client: "Client", run: "Run", out: Path | None) -> Path:
    path = (out or Path(f"report-{run.run_id}.html")).absolute()
    html = client.report(run)
    try:
        path.write_text(html, encoding="utf-8")
    except OSError as error:
        hint = f"The report is stored: `smp report {run.session_id} --out PATH` writes it elsewhere."
        raise BadInput("FILE_UNWRITABLE", f"Cannot write {path}: {error.strerror}.", hint) from None
    return path


def _answer(client: "Client", run: "Run", format: str, out: Path | None, advise: bool = False) -> "Json":
    result = _follow(client, run, format)
    if format != "ndjson":
        emit(format, result, lambda: print_result(result))
    if advise and not result["modelUsed"]:
        say(client.request("GET", "/api/runtime-health")["aiEngine"].get("advice", ""))
    if out or format == "text":
        path = save_report(client, run, out)
        (print if format == "text" else say)(f"Report: {path}")
    return result


def _gate(result: "Json", fail_on: Threshold) -> None:
    """A gate that could not measure must not pass."""
    from gateway.analysis.result import Result, worst_severity

    checked = Result.model_validate(result)
    absent = any(identity.status == "not_found" for identity in checked.identity_resolutions)
    absent |= any(caution.kind == "other_scene" for caution in checked.cautions)
    if checked.skill_errors or absent or all(finding.scene != checked.scene for finding in checked.findings):
        raise GatewayError("NOT_MEASURED", "What was asked about could not be measured.", "The result says why.")
    if checked.comparison and not checked.comparison.comparable:
        raise GatewayError("NOTHING_COMPARED", "The two traces share no measure.", "Record the same scene in both.")
    fail_at(fail_on, worst_severity(checked))


def fail_at(threshold: Threshold, worst: "Severity") -> None:
    from gateway.analysis.evidence import SEVERITIES

    if SEVERITIES.index(worst) <= SEVERITIES.index(threshold):
        raise GatewayError("THRESHOLD_REACHED", f"The worst severity is {worst}, and --fail-on is {threshold}.")


def _follow(client: "Client", run: "Run", format: str) -> "Json":
    from gateway.cli.progress import following

    try:
        if format == "ndjson":
            return client.result(run, lambda e: print(json.dumps({"type": e.type, "data": e.data}), flush=True))
        with following(run) as watch:
            return client.result(run, watch)
    except KeyboardInterrupt:
        client.cancel(run)
        raise GatewayError("CANCELLED", "Cancelled by Ctrl-C.", f'`smp ask {run.session_id} "…"` goes on.') from None


def is_id(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{16}", text)) and not Path(text).exists()


def _selection(time_range: str | None) -> "Json | None":
    if time_range is None:
        return None
    if not (ends := re.fullmatch(r"\s*(\d+)\s*[:-]\s*(\d+)\s*", time_range)):
        raise BadInput("INVALID_SELECTION", "--range is not two timestamps.", "Write START:END, in nanoseconds.")
    return {"kind": "area", "startNs": ends[1], "endNs": ends[2]}


def _options(
    package: str | None, codebases: list[str] | None, documents: list[str] | None, send: bool
) -> dict[str, Any]:
    return {
        "packageName": package,
        "codebaseIds": codebases or [],
        "knowledgeSourceIds": documents or [],
        "codeAwareMode": "provider_send" if send else "metadata_only",
    }
