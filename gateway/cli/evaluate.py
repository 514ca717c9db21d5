"""`smp eval`: questions with known answers, put to several models or runtimes."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from gateway.cli.show import print_table
from gateway.cli.terminal import Format, connect, emit, local_only, say

app = typer.Typer()

Many = list[str] | None


@app.command("eval")
def evaluate(
    cases: Annotated[
        Path | None, typer.Argument(help="A TOML file of your own cases. Default: synthetic ones.")
    ] = None,
    provider: Annotated[Many, typer.Option(metavar="ID", help="A provider to try. Repeat it to compare.")] = None,
    runtime: Annotated[
        Many, typer.Option(help="Run each provider's model on this runtime. Repeat it to compare.")
    ] = None,
    only: Annotated[Many, typer.Option("--case", metavar="NAME", help="Only this case. May be repeated.")] = None,
    repeat: Annotated[int, typer.Option(min=1, max=100, help="Runs of each case.")] = 3,
    mode: Annotated[Literal["fast", "full", "auto"], typer.Option()] = "auto",
    seed: Annotated[int, typer.Option(min=0, help="Of the synthetic traces.")] = 1,
    format: Format = "text",
) -> None:
    """Compare models or runtimes on questions with known answers."""
    from contextlib import ExitStack
    from tempfile import TemporaryDirectory

    from gateway import evaluation
    from gateway.embed import embedded
    from gateway.errors import GatewayError

    with ExitStack() as stack:
        if cases:
            chosen = evaluation.read_cases(cases, only or [])
        else:
            chosen = evaluation.synthetic_cases(Path(stack.enter_context(TemporaryDirectory())), seed, only or [])
        if runtime:
            local_only("eval --runtime")
            gateway = stack.enter_context(embedded(say=say))
            client, providers = gateway.client, gateway.service.providers
        else:
            client, providers = stack.enter_context(connect("pools")), None
        entrants = evaluation.entrants(client, provider or [], runtime or [])
        say(f"{len(chosen) * repeat * len(entrants)} runs with a model, one after another.")
        trials = []
        for trial in evaluation.run(client, providers, chosen, entrants, repeat, mode):
            outcome = f"{trial.error}: {trial.message}" if trial.error else "right" if trial.correct else "wrong"
            say(f"{trial.entrant}, {trial.case}: {outcome} ({trial.session_id})")
            trials.append(trial)

    rows = evaluation.summarise(trials)
    details = [trial.wire() for trial in trials]
    columns = {
        "entrant": "model and runtime",
        "runs": "runs",
        "failed": "failed",
        "accuracyPct": "right %",
        "verifiedClaimsPct": "verified %",
        "turns": "turns",
        "inputTokens": "tokens in",
        "outputTokens": "tokens out",
        "cacheHitPct": "cached %",
        "medianMs": "median ms",
    }
    table = [[row[key] for key in columns] for row in rows]
    value = details if format == "ndjson" else {"summary": rows, "trials": details}
    emit(format, value, lambda: print_table(list(columns.values()), table))
    if failed := sum(row["failed"] for row in rows):
        raise GatewayError("EVAL_RUNS_FAILED", f"{failed} runs failed, and count as wrong.", "Their causes are above.")
