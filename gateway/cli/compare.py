"""Commands that compare runs and keep baselines."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.analyses import DEFAULT_QUESTION, Package, Threshold, fail_at, is_id, upload
from gateway.cli.show import print_comparison, print_table
from gateway.cli.terminal import Format, connect, emit, say
from gateway.errors import BadInput, GatewayError

if TYPE_CHECKING:
    from gateway.client import Client

app = typer.Typer()
baselines = typer.Typer(help="Keep runs under a name, to compare with later.", no_args_is_help=True)
app.add_typer(baselines, name="baseline")

Runs = Annotated[
    list[str], typer.Argument(metavar="RUN...", help="Session or run ids, trace files, or folders of them.")
]
Query = Annotated[str, typer.Option(help="What to measure in trace files. They are analysed without a model.")]


@app.command()
def compare(
    runs: Runs,
    reference: Annotated[
        list[str] | None, typer.Option(metavar="RUN", help="A run to compare with. Repeatable.")
    ] = None,
    baseline: Annotated[str | None, typer.Option(metavar="NAME", help="A saved baseline to compare with.")] = None,
    query: Query = DEFAULT_QUESTION,
    package: Package = None,
    fail_on: Annotated[Threshold | None, typer.Option(help="Exit 1 on a change this severe.")] = None,
    format: Format = "text",
) -> None:
    """Compare runs with reference runs or a baseline, and tell changes from noise."""
    from gateway.analysis.comparison import Comparison
    from gateway.client import part

    if bool(reference) == bool(baseline):
        raise BadInput(
            "REFERENCE_REQUIRED", "Give either --reference or --baseline.", "`smp compare new/ --reference old/`"
        )
    current, before = _expand(runs), _expand(reference or [])
    with connect("pools" if any(isinstance(each, Path) for each in current + before) else "nothing") as client:
        if baseline:
            client.request("GET", f"/api/baselines/{part(baseline)}")  # before the long work
        body = {
            "current": _ids(client, current, query, package),
            "reference": _ids(client, before, query, package),
            "baseline": baseline,
        }
        reply = client.request("POST", "/api/comparisons", json=body)["comparison"]
    comparison = Comparison.model_validate(reply)
    emit(format, reply["changes"] if format == "ndjson" else reply, lambda: print_comparison(comparison))
    if fail_on and not comparison.comparable:
        raise GatewayError(
            "NOTHING_COMPARED", "No measure is on both sides.", "Compare traces of the same app and scene."
        )
    if fail_on:
        fail_at(fail_on, comparison.severity)


@baselines.command()
def save(
    name: str, runs: Runs, query: Query = DEFAULT_QUESTION, package: Package = None, format: Format = "text"
) -> None:
    """Save runs as a baseline, replacing any of that name."""
    from gateway.analysis.comparison import BASELINE_NAME
    from gateway.client import part

    if not re.fullmatch(BASELINE_NAME, name):
        raise BadInput("INVALID_REQUEST", "That is no name for a baseline.", "Use up to 64 letters, digits and . + - _")
    given = _expand(runs)
    with connect("pools" if any(isinstance(each, Path) for each in given) else "nothing") as client:
        body = {"runs": _ids(client, given, query, package)}
        saved = client.request("PUT", f"/api/baselines/{part(name)}", json=body)["baseline"]
    emit(format, saved, lambda: say(f"Saved the baseline {name}. Runs: {len(saved['runs'])}."))


@baselines.command("list")
def list_(format: Format = "text") -> None:
    """List the baselines."""
    with connect() as client:
        found = client.request("GET", "/api/baselines")["baselines"]
    rows = [[each["name"], each["createdAt"][:10], len(each["runs"]), each["runs"][0]["traceName"]] for each in found]
    advice = "No baselines yet. `smp baseline save NAME RUN...` makes one."
    emit(format, found, lambda: print_table(["name", "saved", "runs", "first trace"], rows) if rows else say(advice))


@baselines.command()
def rm(name: str) -> None:
    """Delete a baseline."""
    from gateway.client import part

    with connect() as client:
        client.request("DELETE", f"/api/baselines/{part(name)}")
    say(f"Deleted the baseline {name}.")


def _expand(runs: list[str]) -> list[str | Path]:
    """Ids as they are, and the files of each path. It refuses what the gateway would, before the long work."""
    from gateway.analysis.comparison import MAX_RUNS

    found: list[str | Path] = []
    for given in runs:
        path = Path(given)
        if is_id(given):
            found.append(given)
        elif path.is_file():
            found.append(path)
        # A benchmark's output folder has its summary beside the traces.
        elif files := [each for each in path.glob("[!.]*") if each.is_file() and "benchmarkData" not in each.name]:
            found += sorted(files)
        else:
            raise BadInput("FILE_UNREADABLE", f"{path} is no file, id or folder of traces.", "Check the path.")
    if len(found) > MAX_RUNS:
        raise BadInput("TOO_MANY_RUNS", f"That is {len(found):,} runs, and a side may have {MAX_RUNS}.", "Give fewer.")
    return found


def _ids(client: "Client", runs: list[str | Path], query: str, package: str | None) -> list[str]:
    def measure(file: Path) -> str:
        say(f"Measuring {file}")
        run = client.analyze(upload(client, str(file)), query, provider_id="none", options={"packageName": package})
        return str(client.result(run)["runId"])

    return [measure(each) if isinstance(each, Path) else each for each in runs]
