"""The tools that read a trace and keep notes. A model reads each docstring, so they are short."""

import re
from itertools import accumulate
from typing import Annotated, Literal

from pydantic import Field
from pydantic_core import to_json

from gateway.analysis.briefing import findings_text, table_text
from gateway.analysis.comparison import as_reference
from gateway.analysis.evidence import Column, Display, Evidence, Meta, Params, Side, Table
from gateway.analysis.registry import Tool
from gateway.analysis.result import Hypothesis
from gateway.errors import BadInput, NotFound
from gateway.model import Model
from gateway.sessions.workbench import Workbench
from gateway.store.vault import new_id

MAX_ROWS = 1000
MAX_TABLE_BYTES = 500_000
#: Of the rows in one reply. `fetch_artifact` has the rest.
PAGE_CHARS = 6000
MAX_ENTRIES = 20
_UNITS = {
    "dur": "ns",
    "ns": "ns",
    "us": "us",
    "ms": "ms",
    "s": "s",
    "bytes": "B",
    "kb": "KB",
    "mb": "MB",
    "pct": "%",
    "percent": "%",
}

Line = Annotated[str, Field(max_length=1000)]


class SqlArgs(Model):
    sql: str
    trace: Side = "current"


class SchemaArgs(Model):
    query: str


class NoArgs(Model):
    pass


class SkillArgs(Model):
    skill_id: str
    params: Params = {}
    trace: Side = "current"


class ArtifactArgs(Model):
    id: str
    offset: int = Field(0, ge=0)


class PlanArgs(Model):
    steps: list[Line] = Field(min_length=1, max_length=12)


class HypothesisArgs(Model):
    id: str = Field("", max_length=100)
    statement: Line
    status: Literal["open", "confirmed", "rejected"] = "open"
    basis: Line = ""


class NoteArgs(Model):
    note: Line


async def execute_sql(bench: Workbench, args: SqlArgs) -> str:
    """Run PerfettoSQL. Library modules are included for you. End a column's name with its unit, as in `dur_ms`."""
    table = await bench.view(args.trace).sql(args.sql, MAX_ROWS)
    fitting = sum(size <= MAX_TABLE_BYTES for size in accumulate(len(to_json(row)) for row in table.rows))
    table = Table(
        columns=table.columns, rows=table.rows[:fitting], truncated=table.truncated or fitting < len(table.rows)
    )
    id = bench.free_id("ref:sql" if args.trace == "reference" else "sql")
    evidence = Evidence(
        meta=Meta(evidence_ref_id=id, source="agent_sql", side=args.trace, sql=args.sql),
        data=table,
        display=Display(title="The agent's query", columns=[_column(table, i) for i in range(len(table.columns))]),
    )
    bench.keep([evidence])
    return table_text(evidence, max_chars=PAGE_CHARS)


async def lookup_sql_schema(bench: Workbench, args: SchemaArgs) -> str:
    """Search the engine's tables, functions and macros by keywords. An exact name gives each column's meaning."""
    _, schema = await bench.view().engines.about()
    return schema.search(args.query)[:PAGE_CHARS] or "Nothing matches. Try other words."


async def list_skills(bench: Workbench, args: NoArgs) -> str:
    """List the skills: tested analyses whose numbers count as verified."""
    skills = bench.view().library.skills.values()
    return "\n".join(f"{skill.id}({', '.join(skill.params)}): {skill.description}" for skill in skills)


async def invoke_skill(bench: Workbench, args: SkillArgs) -> str:
    """Run a skill. Each takes the params package, start_ns and end_ns."""
    result = await bench.view(args.trace).skill(args.skill_id, args.params)
    if args.trace == "reference":
        result = as_reference(result)
    bench.keep(result.evidence)
    if result.error and not result.evidence:
        raise BadInput("SKILL_FAILED", result.error, "Try another skill, or your own SQL.")
    lines = [findings_text(result.findings)] if result.findings else []
    lines += [gap.message for gap in result.gaps] + ([f"It then failed: {result.error}"] if result.error else [])
    lines += [table_text(table, max_chars=PAGE_CHARS // len(result.evidence)) for table in result.evidence]
    return "\n".join(lines) or "The skill found no rows."


async def fetch_artifact(bench: Workbench, args: ArtifactArgs) -> str:
    """Read more rows of any table, by its id."""
    if args.id not in bench.evidence:
        raise NotFound(
            "ARTIFACT_NOT_FOUND", "No table has that id.", f"There are: {', '.join(list(bench.evidence)[-60:])}."
        )
    return table_text(bench.evidence[args.id], args.offset, max_chars=PAGE_CHARS)


async def submit_plan(bench: Workbench, args: PlanArgs) -> str:
    """Say what you will check that the findings leave open. Needed once before execute_sql."""
    bench.notebook.plan, bench.gated = args.steps, False
    return _noted(bench)


async def record_hypothesis(bench: Workbench, args: HypothesisArgs) -> str:
    """Record a possible cause. Give its id again to change it."""
    new = Hypothesis(**dict(args) | {"id": args.id or new_id()})
    others = [known for known in bench.notebook.hypotheses if known.id != new.id and known.statement != new.statement]
    bench.notebook.hypotheses = [*others, new][-MAX_ENTRIES:]
    return _noted(bench)


async def write_note(bench: Workbench, args: NoteArgs) -> str:
    """Keep a short note for the report and for later questions."""
    bench.notebook.notes = [*bench.notebook.notes, args.note][-MAX_ENTRIES:]
    return _noted(bench)


CORE = [Tool(tool) for tool in (execute_sql, lookup_sql_schema, list_skills, invoke_skill, fetch_artifact)]
NOTEBOOK = [Tool(tool) for tool in (submit_plan, record_hypothesis, write_note)]


def _noted(bench: Workbench) -> str:
    bench.log.note("notebook", bench.notebook.wire())
    return "Recorded."


def _column(table: Table, index: int) -> Column:
    name = table.columns[index]
    word = re.sub(r"[^a-z]+$", "", name.lower())
    word = re.split(r"[^a-z]", word)[-1]
    if any(isinstance(row[index], str) for row in table.rows):
        return Column(name=name, type="text")
    if word in ("ts", "id", "pid", "tid", "upid", "utid"):
        return Column(name=name, type="timestamp" if word == "ts" else "id")
    return Column(name=name, type="number", unit=_UNITS.get(word))
