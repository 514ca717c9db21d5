"""The run that feedback is about, read again from the store, and the signals that it gives. Calls block."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import StringConstraints

from gateway.analysis.result import Result
from gateway.errors import BadInput, Conflict
from gateway.model import Json, Model
from gateway.providers.pin import Pin
from gateway.sessions import projections, records
from gateway.sessions.records import Run, Session
from gateway.store.vault import Vault
from gateway.triage.redact import Redactor

MAX_COMMENT_CHARS = 2000
MAX_SIGNALS = 12
MAX_SUMMARY_CHARS = 600

Kind = Literal[
    "user_reported_inaccuracy",
    "report_generation_failed",
    "skill_error",
    "unsupported_claim",
    "partial_quality_gate",
    "identity_unresolved",
    "uncertain_claim",
    "skill_empty_result",
    "low_scene_confidence",
]
Severity = Literal["high", "warning", "info"]


class Feedback(Model):
    rating: Literal["positive", "negative"]
    comment: Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_COMMENT_CHARS)] = ""


class Signal(Model):
    signal_id: str
    kind: Kind
    severity: Severity
    summary: str
    #: Names of the gateway's own: skills, gates, codes and scenes.
    references: list[str]


@dataclass(frozen=True)
class Source:
    session: Session
    run: Run
    #: As it was for this run. The session's own follows later changes.
    pin: Pin | None
    #: The run's last event of each type that matters here.
    events: dict[str, Json]
    result: Result | None
    feedback: Feedback | None

    def redactor(self) -> Redactor:
        started = self.events["run_started"]
        names = [self.session.trace_name, started["query"], started.get("options", {}).get("packageName")]
        if self.result:
            names += [trace.name for trace in self.result.manifest.traces]
            for identity in self.result.identity_resolutions:
                names += [identity.target, *(process.get("name") for process in identity.processes)]
        return Redactor(name for name in names if isinstance(name, str))

    def signals(self) -> list[Signal]:
        """Counts and the gateway's own names. Of free text there is only the user's comment, redacted."""
        if self.session.private:
            return []
        found: list[tuple[Kind, Severity, str, list[str]]] = []
        if self.feedback and self.feedback.rating == "negative":
            comment = self.redactor()(self.feedback.comment) or "(no comment)"
            found.append(("user_reported_inaccuracy", "high", f"The user rated the answer as wrong: {comment}", []))
        if "conclusion" in self.events and "error" in self.events:
            summary = "The answer was reached, but its report was not made."
            found.append(("report_generation_failed", "high", summary, [self.events["error"]["code"]]))
        found += _of_result(self.result) if self.result else []
        return [
            Signal(
                signal_id=f"s{n}", kind=kind, severity=severity, summary=summary[:MAX_SUMMARY_CHARS], references=refs
            )
            for n, (kind, severity, summary, refs) in enumerate(found[:MAX_SIGNALS], 1)
        ]


def find_source(vault: Vault, session_id: str, run_id: str | None) -> Source:
    session = records.find_session(vault, session_id)
    run = records.find_run(vault, run_id, session.id) if run_id else records.latest_run(vault, session.id)
    if session.kind != "analysis":
        raise BadInput("NOT_AN_ANALYSIS", "This session is not an analysis.", "Name one from `smp list`.")
    if run.active:
        raise Conflict("RUN_ALREADY_ACTIVE", "This run has not ended.", "Wait for it, or cancel it.")
    wanted = ("run_started", "conclusion", "analysis_completed", "error")
    events = {event.type: event.data for event in projections.run_events(vault, run, wanted)}
    pin, result, feedback = (
        events["run_started"].get("pin"),
        events.get("analysis_completed"),
        vault.get("feedback", run.id),
    )
    return Source(
        session,
        run,
        Pin.model_validate(pin) if pin else None,
        events,
        Result.model_validate(result) if result else None,
        Feedback.model_validate_json(feedback.data) if feedback else None,
    )


def save_feedback(vault: Vault, session_id: str, run_id: str | None, feedback: Feedback) -> Run:
    """Replaces the run's earlier feedback. It is deleted with the session."""
    with vault.writing():
        run = find_source(vault, session_id, run_id).run
        vault.put("feedback", run.id, feedback.model_dump_json().encode(), owner=run.session)
    return run


def _of_result(result: Result) -> list[tuple[Kind, Severity, str, list[str]]]:
    claims, scene = result.claim_verification_result.claim_results, result.scene
    wrong = Counter(claim.status for claim in claims if claim.unsupported)
    unsure = sum(claim.status not in ("verified", "advice") and not claim.unsupported for claim in claims)
    gates = [name for name in ("contract", "misdiagnosis") if result.analysis_receipt.quality_gates[name] == "failed"]
    gates += [result.termination_reason] if result.termination_reason else []
    unresolved = sorted({str(each.status) for each in result.identity_resolutions} - {"resolved"})
    gaps, numbers = (
        [gap.id for gap in result.gaps],
        f"of the answer's {result.claim_verification_result.checked_claim_count} numbers",
    )
    skills = {table.meta.skill_id for table in result.evidence if table.meta.skill_id}
    empty = sorted(skills - {table.meta.skill_id for table in result.evidence if table.data.rows})
    nothing = not any(finding.scene == scene for finding in result.findings)
    checks: list[tuple[object, Kind, Severity, str, list[str]]] = [
        (result.skill_errors, "skill_error", "high", "The SQL of these skills failed.", sorted(result.skill_errors)),
        (wrong, "unsupported_claim", "warning", f"{wrong.total()} {numbers} failed the check.", sorted(wrong)),
        (gates, "partial_quality_gate", "warning", f"The {scene} answer failed a gate or stopped early.", gates),
        (unresolved, "identity_unresolved", "warning", "A name did not resolve to one process.", unresolved),
        (unsure, "uncertain_claim", "info", f"{unsure} {numbers} rest on no skill's rows.", []),
        (
            nothing and (empty or gaps),
            "skill_empty_result",
            "info",
            f"The skills found nothing for {scene}.",
            empty + gaps,
        ),
        (not result.scene_confident, "low_scene_confidence", "info", "The question matched no scene well.", [scene]),
    ]
    return [(kind, severity, summary, refs[:10]) for present, kind, severity, summary, refs in checks if present]
