"""What a follow-up knows of the runs before it. It all comes from the log and the snapshot."""

from dataclasses import dataclass, field

from gateway.analysis.evidence import Evidence
from gateway.model import Json
from gateway.sessions.changes import rebuild
from gateway.sessions.records import Run, Snapshot
from gateway.sessions.workbench import Notebook
from gateway.store import log
from gateway.store.vault import Vault


@dataclass
class Past:
    #: The questions that were answered, with their answers.
    turns: list[tuple[str, str]] = field(default_factory=list)
    evidence: dict[str, Evidence] = field(default_factory=dict)
    #: Ids of the evidence in those turns.
    seen: set[str] = field(default_factory=set)
    notebook: Notebook = field(default_factory=Notebook)
    last_request: Json = field(default_factory=dict)
    snapshot: Snapshot | None = None


def recall(vault: Vault, run: Run) -> Past:
    past = Past()
    if run.sequence == 1:
        return past
    question, witnessed = "", set[str]()
    types = ("run_started", "evidence", "notebook", "model_request", "analysis_completed")
    for event in log.read(vault, run.session, types=types):
        match event.type:
            case "run_started":
                question, witnessed = event.data["query"], set()
            case "evidence":
                evidence = Evidence.model_validate(event.data["evidence"])
                past.evidence[evidence.meta.evidence_ref_id] = evidence
                witnessed.add(evidence.meta.evidence_ref_id)
            case "notebook":
                past.notebook = Notebook.model_validate(event.data)
            case "model_request" if "change" in event.data:
                past.last_request = rebuild(past.last_request, event.data["change"])
            case "analysis_completed":
                past.turns.append((question, event.data["answer"]))
                past.seen |= witnessed
    if record := vault.get("snapshot", run.session):
        past.snapshot = Snapshot.model_validate_json(record.data)
    return past
