"""What a tenant keeps between sessions: named baselines, and the findings of its public runs. Calls block."""

import asyncio
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from pydantic import Field

from gateway.analysis.briefing import table_text
from gateway.analysis.comparison import compare, is_headline
from gateway.analysis.evidence import Column, Display, Evidence, Finding, Meta, Table
from gateway.analysis.registry import Tool
from gateway.analysis.result import Result
from gateway.errors import BadInput, Conflict, Forbidden, NotFound, OverLimit
from gateway.model import Model
from gateway.sessions import projections, records
from gateway.sessions.workbench import Workbench
from gateway.store.vault import Vault

MAX_BASELINES = 200
#: How many of the latest runs are searched, and how many findings are given.
MAX_SEARCHED, MAX_RECALLED = 300, 12


class Measurements(Model):
    """As much of a result as comparing needs."""

    run_id: str
    trace_name: str
    trace_sha256: str
    private: bool = False
    findings: list[Finding]
    evidence: list[Evidence]


class Baseline(Model):
    name: str
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    runs: list[Measurements]


class Memory(Model):
    date: str
    trace_name: str
    findings: list[Finding]


def stored_result(vault: Vault, id: str) -> Result:
    """`id` is a run's, or a session's, which stands for its last completed run."""
    runs = records.runs_of(vault, id) if vault.get("session", id) else [records.find_run(vault, id)]
    for run in reversed(runs):
        if run.status == "completed" and "conclusion" in (result := projections.turn(vault, run)["result"]):
            return Result.model_validate(result)
    raise Conflict("NO_RESULT", "That session or run has no completed analysis.", "`smp list` shows their status.")


def measurements(vault: Vault, ids: Sequence[str]) -> list[Measurements]:
    """One for each trace: the same trace analysed twice is one run of the app, and would only fake a small spread."""
    found = [_measured(stored_result(vault, id)) for id in dict.fromkeys(ids)]
    return list({each.trace_sha256: each for each in found}.values())


def save_baseline(vault: Vault, name: str, ids: Sequence[str]) -> Baseline:
    """It replaces one of the same name, and outlasts the sessions that it was made from."""
    baseline = Baseline(name=name, runs=measurements(vault, ids))
    if any(run.private for run in baseline.runs):
        raise Forbidden(
            "PRIVATE_RUN", "A private run cannot be a baseline.", "Analyse the trace with no private source."
        )
    with vault.writing():
        if not vault.get("baseline", _key(vault, name)) and len(vault.page("baseline")) >= MAX_BASELINES:
            raise OverLimit("TOO_MANY_BASELINES", f"A tenant may keep {MAX_BASELINES} baselines.", "Delete one.")
        vault.put("baseline", _key(vault, name), baseline.model_dump_json().encode())
    return baseline


def find_baseline(vault: Vault, name: str) -> Baseline:
    if not (record := vault.get("baseline", _key(vault, name))):
        raise NotFound("BASELINE_NOT_FOUND", "There is no such baseline.", "`smp baseline list` shows them.")
    return Baseline.model_validate_json(record.data)


def list_baselines(vault: Vault) -> list[Baseline]:
    return [Baseline.model_validate_json(record.data) for record in vault.page("baseline")]


def delete_baseline(vault: Vault, name: str) -> None:
    vault.delete("baseline", _key(vault, find_baseline(vault, name).name))


def remembered(result: Result) -> dict[tuple[str, str], bytes]:
    """The record to store with a completed run, for `recall_findings`. A private run leaves none."""
    findings = [Finding(**dict(finding)) for finding in result.findings if finding.scene != "quality"][:MAX_RECALLED]
    if result.manifest.private or not findings:
        return {}
    memory = Memory(date=result.manifest.created_at[:10], trace_name=result.manifest.traces[0].name, findings=findings)
    return {("memory", result.run_id): memory.model_dump_json().encode()}


class RecallArgs(Model):
    query: str = Field(max_length=200)


class BaselineArgs(Model):
    name: str = Field("", max_length=200)


async def recall_findings(bench: Workbench, args: RecallArgs) -> str:
    """Search the findings of this team's earlier analyses by keywords, such as a package or a slice's name."""
    words = set(re.findall(r"[\w.#$]+", args.query.casefold()))
    scored = {}
    for record in await asyncio.to_thread(bench.caller.vault.page, "memory", MAX_SEARCHED):
        if record.owner == bench.view().holder:
            continue
        memory = Memory.model_validate_json(record.data)
        for finding in memory.findings:
            text = f"{finding.id} {finding.scene} {finding.title} {memory.trace_name}".casefold()
            row = (memory.date, memory.trace_name, finding.severity, finding.title, finding.explained_ms)
            scored[row] = sum(word in text for word in words)
    rows = sorted((row for row in scored if scored[row]), key=lambda row: -scored[row])[:MAX_RECALLED]
    if not rows:
        return "No earlier finding matches."
    columns = [Column(name=name, type="text") for name in ("date", "trace", "severity", "finding")]
    columns.append(Column(name="explained_ms", type="number", unit="ms"))
    evidence = Evidence(
        meta=Meta(evidence_ref_id=bench.free_id("earlier"), source="comparison"),
        data=Table(columns=[column.name for column in columns], rows=[list(row) for row in rows]),
        display=Display(title="Findings of earlier analyses", columns=columns),
    )
    bench.keep([evidence])
    return table_text(evidence)


async def compare_baseline(bench: Workbench, args: BaselineArgs) -> str:
    """Compare this trace with a saved baseline. With no name, list the baselines."""
    vault, view = bench.caller.vault, bench.view()
    if not args.name:
        return ", ".join(each.name for each in await asyncio.to_thread(list_baselines, vault)) or "There are none."
    baseline = await asyncio.to_thread(find_baseline, vault, args.name)
    skills = {table.meta.skill_id: table.meta.params for run in baseline.runs for table in run.evidence}
    results = [
        await view.skill(skill, {"package": params.get("package")})
        for skill, params in skills.items()
        if skill in view.library.skills
    ]
    current = Measurements(
        run_id="",
        trace_name=view.trace.filename,
        trace_sha256=view.trace.sha256,
        findings=[finding for result in results for finding in result.findings],
        evidence=[table for result in results for table in result.evidence],
    )
    if any(run.trace_sha256 == current.trace_sha256 for run in baseline.runs):
        raise BadInput("SAME_TRACE_COMPARISON", "This trace is part of that baseline.", "Name another.")
    comparison = await asyncio.to_thread(compare, [current], baseline.runs, view.language, bench.free_id("baseline"))
    comparison.evidence.display.title += f": {baseline.name}"
    bench.keep([comparison.evidence])
    return f"{comparison.summary}\n{table_text(comparison.evidence)}"


TOOLS = [Tool(recall_findings), Tool(compare_baseline)]


def _key(vault: Vault, name: str) -> str:
    """A record's id is stored in the clear, and a name may say something."""
    return vault.mac("baseline", name.encode(errors="replace")).hex()


def _measured(result: Result) -> Measurements:
    own = [table for table in result.evidence if table.meta.source == "skill" and table.meta.side == "current"]
    for table in own:
        table.meta.sql = ""
        table.data.rows = table.data.rows if is_headline(table) else []
    return Measurements(
        run_id=result.run_id,
        trace_name=result.manifest.traces[0].name,
        trace_sha256=result.manifest.traces[0].sha256,
        private=result.manifest.private,
        findings=[Finding(**dict(finding)) for finding in result.findings],
        evidence=own,
    )
