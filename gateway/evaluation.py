"""Scores models and runtimes on questions with known answers. Every figure is read back from the sessions' logs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints, ValidationError

from gateway.agents.catalog import RUNTIMES
from gateway.client import Client, part
from gateway.errors import BadInput, GatewayError
from gateway.model import Json, Model
from gateway.policy import Runtime
from gateway.sessions.request import NO_MODEL
from gateway.typed_files import problems, read_toml

if TYPE_CHECKING:
    from gateway.providers.directory import Providers

HINT = "docs/evaluation.md shows a file of cases."
#: Any answer about the app would pass these.
NAMES_ONLY_THE_APP = ("memory.memory_growth", "memory.gc_churn", "memory.low_memory_kill")

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
#: Words, or several wordings of them with | between. An empty wording would match every answer.
Words = Annotated[str, StringConstraints(pattern=r"^[^|]*[^|\s][^|]*(\|[^|]*[^|\s][^|]*)*$")]


class Case(Model):
    model_config = ConfigDict(extra="forbid")

    name: Text
    trace: Path
    question: Text
    expect: list[Words] = Field(min_length=1)
    reject: list[Words] = []

    def is_answered_by(self, answer: str) -> bool:
        def holds(words: str) -> bool:
            return any(_folded(wording) in _folded(answer) for wording in words.split("|"))

        return all(map(holds, self.expect)) and not any(map(holds, self.reject))


class _File(Model):
    model_config = ConfigDict(extra="forbid")

    case: list[Case] = Field(min_length=1)


@dataclass(frozen=True)
class Entrant:
    label: str
    provider_id: str | None
    #: In place of the provider's own.
    runtime: Runtime | None = None


class Trial(Model):
    entrant: str
    case: str
    session_id: str
    correct: bool = False
    error: str | None = None
    message: str | None = None
    checked_claims: int = 0
    verified_claims: int = 0
    model_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    duration_ms: int | None = None


def read_cases(path: Path, only: Sequence[str]) -> list[Case]:
    try:
        cases = _File.model_validate(read_toml(path)).case
    except ValidationError as error:
        raise BadInput("INVALID_CASES", f"{path}: {problems(error)}.", HINT) from None
    names = _chosen([case.name for case in cases], only)
    return [case.model_copy(update={"trace": path.parent / case.trace}) for case in cases if case.name in names]


def synthetic_cases(folder: Path, seed: int, only: Sequence[str]) -> list[Case]:
    from gateway import synthetic

    cases: list[Case] = []
    for cause in _chosen([cause for cause in synthetic.CAUSES if cause not in NAMES_ONLY_THE_APP], only):
        made, path = synthetic.make(cause, seed), folder / f"synthetic-{len(cases)}.perfetto-trace"
        if made.expected:
            path.write_bytes(made.trace)
            cases.append(Case(name=cause, trace=path, question=made.question, expect=made.expected))
        elif only:
            raise BadInput("CASE_NOT_FOUND", f"{cause} has no name in the trace to score by.", "Choose another case.")
    return cases


def entrants(client: Client, provider_ids: Sequence[str], runtimes: Sequence[str]) -> list[Entrant]:
    """Each provider on each runtime. With none named, the provider that a run would use, on its own runtime."""
    found = []
    for id in dict.fromkeys(provider_ids) or [None]:
        name, model, protocol, own = _describe(client, id)
        able = [runtime for runtime, can in RUNTIMES.items() if protocol in can.protocols and RUNTIMES[own].proxied]
        for wanted in dict.fromkeys(runtimes) or [own]:
            runtime = next((runtime for runtime in [own, *able] if runtime == wanted), None)
            if runtime is None:
                message = f"{model} is reached by {protocol}, and {wanted} is not a runtime that speaks it."
                raise BadInput("INVALID_RUNTIME", message, f"Choose from {', '.join(able or [own])}.")
            found.append(Entrant(f"{model} on {runtime}" + (f" ({name})" if id else ""), id, runtime))
    return found


def run(
    client: Client,
    providers: "Providers | None",
    cases: Sequence[Case],
    field: list[Entrant],
    repeat: int,
    mode: Literal["fast", "full", "auto"],
) -> Iterator[Trial]:
    """Each run is a new session. `providers` is a gateway's in this process, and is needed to change a runtime."""
    traces = [client.upload(case.trace) for case in cases]  # A bad file is found before any model is paid.
    for case, trace in zip(cases, traces, strict=True):
        # The baseline goes first, so that no model's time includes running the skills.
        for entrant in [Entrant("findings alone", NO_MODEL), *field * repeat]:
            if providers:
                providers.trial_runtime = entrant.runtime
            started = client.analyze(trace, case.question, mode=mode, provider_id=entrant.provider_id)
            try:
                result = client.result(started)
                claims = result["claimVerificationResult"]
                outcome: Json = {
                    "correct": case.is_answered_by(result["answer"]),
                    "checkedClaims": claims["checkedClaimCount"],
                    "verifiedClaims": claims["verifiedClaimCount"],
                    "durationMs": result["totalDurationMs"],
                }
            except GatewayError as error:
                outcome = {"error": error.code, "message": error.message}
            except KeyboardInterrupt:
                client.cancel(started)
                raise
            totals = client.trajectory(started.session_id, type="error")["totals"]
            yield Trial(entrant=entrant.label, case=case.name, session_id=started.session_id, **totals, **outcome)


def summarise(trials: Sequence[Trial]) -> list[Json]:
    """A row for each entrant. A failed run counts as wrong, and in every figure but time."""
    rows = []
    for entrant in dict.fromkeys(trial.entrant for trial in trials):
        own = [trial for trial in trials if trial.entrant == entrant]
        times = [trial.duration_ms for trial in own if trial.duration_ms is not None]
        rows.append(
            {
                "entrant": entrant,
                "runs": len(own),
                "failed": sum(trial.error is not None for trial in own),
                "accuracyPct": _share(sum(t.correct for t in own), len(own)),
                "verifiedClaimsPct": _share(sum(t.verified_claims for t in own), sum(t.checked_claims for t in own)),
                "turns": round(mean(t.model_calls for t in own), 1),
                "inputTokens": round(mean(t.input_tokens for t in own)),
                "outputTokens": round(mean(t.output_tokens for t in own)),
                "cacheHitPct": _share(sum(t.cached_tokens for t in own), sum(t.input_tokens for t in own)),
                "medianMs": round(median(times)) if times else None,
            }
        )
    return rows


def _describe(client: Client, id: str | None) -> tuple[str, str, str, Runtime]:
    """A provider's name, model, protocol and runtime."""
    if id:
        stored = client.request("GET", f"/api/v1/providers/{part(id)}")["provider"]
        return (
            stored["name"],
            stored["models"]["primary"],
            stored["effective"]["protocol"],
            stored["effective"]["runtime"],
        )
    engine = client.request("GET", "/api/runtime-health")["aiEngine"]
    if not engine["configured"]:
        raise BadInput("NO_PROVIDER", "There is no model to evaluate.", engine["advice"])
    return "", engine["model"], engine["diagnostics"]["protocol"], engine["runtime"]


def _chosen(names: list[str], only: Sequence[str]) -> list[str]:
    if unknown := [name for name in only if name not in names]:
        raise BadInput("CASE_NOT_FOUND", f"There is no case {unknown[0]!r}.", f"There are: {', '.join(names)}.")
    return [name for name in names if name in only or not only]


def _folded(text: str) -> str:
    """Without case, line breaks and Markdown's marks, which a model places as it likes."""
    return " ".join(text.translate(dict.fromkeys(b"`*\\")).casefold().split())


def _share(some: int, whole: int) -> float | None:
    return round(100 * some / whole, 1) if whole else None
