"""Comparing stored results, and named baselines."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import Field

from gateway.analysis.comparison import BASELINE_NAME, MAX_RUNS, compare
from gateway.analysis.evidence import Language
from gateway.api.access import Analyst, Viewer
from gateway.errors import BadInput
from gateway.model import Json, Model
from gateway.sessions import memory
from gateway.sessions.request import Id
from gateway.tenants import quotas

router = APIRouter(prefix="/api", tags=["comparisons"])

Name = Annotated[str, Path(pattern=BASELINE_NAME)]
Runs = Annotated[list[Id], Field(max_length=MAX_RUNS, description="Ids of sessions or runs.")]


class CompareRequest(Model):
    current: Runs = Field(min_length=1)
    reference: Runs = []
    baseline: Id | None = None
    output_language: Language = "en"


class BaselineRequest(Model):
    runs: Runs = Field(min_length=1)


@router.post("/comparisons")
def compare_results(body: CompareRequest, caller: Analyst) -> Json:
    """Several runs against several, or against a baseline. Nothing is stored."""
    current = memory.measurements(caller.vault, body.current)
    if bool(body.reference) == bool(body.baseline):
        raise BadInput("REFERENCE_REQUIRED", "Give either reference runs or a baseline.", "Use one, not both.")
    if body.baseline:
        reference = memory.find_baseline(caller.vault, body.baseline).runs
    else:
        reference = memory.measurements(caller.vault, body.reference)
    if {run.trace_sha256 for run in current} & {run.trace_sha256 for run in reference}:
        raise BadInput("SAME_TRACE_COMPARISON", "The same trace is on both sides.", "Leave it out of one.")
    return {"success": True, "comparison": compare(current, reference, body.output_language).wire()}


@router.get("/baselines")
def list_baselines(caller: Viewer) -> Json:
    return {"success": True, "baselines": [_shown(each) for each in memory.list_baselines(caller.vault)]}


@router.get("/baselines/{name}")
def get_baseline(name: Name, caller: Viewer) -> Json:
    return {"success": True, "baseline": _shown(memory.find_baseline(caller.vault, name))}


@router.put("/baselines/{name}")
def save_baseline(name: Name, body: BaselineRequest, caller: Analyst) -> Json:
    """Replaces a baseline of the same name. A private run is refused."""
    quotas.storage_left(caller)
    return {"success": True, "baseline": _shown(memory.save_baseline(caller.vault, name, body.runs))}


@router.delete("/baselines/{name}")
def delete_baseline(name: Name, caller: Analyst) -> Json:
    memory.delete_baseline(caller.vault, name)
    return {"success": True}


def _shown(baseline: memory.Baseline) -> Json:
    return baseline.model_dump(mode="json", exclude={"runs": {"__all__": {"findings", "evidence", "private"}}})
