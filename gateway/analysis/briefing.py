"""What the model is told: a short, stable system prompt, and the question with the evidence already measured."""

import json
import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from gateway.analysis.comparison import Comparison
from gateway.analysis.definitions import Strategy
from gateway.analysis.evidence import Cell, Column, Evidence, Finding, Language
from gateway.analysis.survey import Survey

#: In UTF-8 bytes. With the system prompt and the tools' definitions, the first request stays under 15 KB.
MAX_EVIDENCE_BYTES = 5400
MAX_FINDINGS_BYTES = 2600
MAX_FIRST_TABLE_CHARS = 1100
MAX_TABLE_CHARS = 6000
MAX_CELL_CHARS = 240
MAX_HISTORY_BYTES = 26_000


@cache
def prompt_text(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text(encoding="utf-8").strip()


def system_prompt(mode: str, language: Language, extra: str = "") -> str:
    """`extra` is the operator's own text. Nothing here depends on the trace, so providers can cache it."""
    answer_in = "Answer in Simplified Chinese." if language == "zh-CN" else "Answer in English."
    return "\n\n".join(filter(None, [prompt_text("system"), prompt_text(mode), answer_in, extra.strip()]))


def first_message(
    question: str,
    survey: Survey,
    strategy: Strategy,
    comparison: Comparison | None = None,
    history: Sequence[tuple[str, str]] = (),
    seen: Collection[str] = (),
) -> str:
    """`history` is the conversation to rebuild; `seen` has the ids of the tables that earlier turns measured."""
    tables = [table for table in survey.evidence if table.meta.evidence_ref_id not in seen]
    # An earlier turn may have had no room for this scene's findings, so the first of them are always given.
    data = _findings(survey.findings, MAX_FINDINGS_BYTES if tables else MAX_FINDINGS_BYTES // 2)
    data += [f"Skill {skill} failed: {error[:200]}" for skill, error in survey.errors.items()]
    data += [f"{each.target}: {each.status}" for each in survey.identities if each.status != "resolved"]
    if comparison:
        data += [f"\n{comparison.summary} The reference's ids start with ref:", _table(comparison.evidence, 0, 1500)]
    listed = [table for table in tables if table.display.chart != "frames"]
    room = MAX_EVIDENCE_BYTES - len("\n".join(data).encode())
    shown = _fitting(["\n" + _table(table, 0, MAX_FIRST_TABLE_CHARS) for table in listed], room)
    if rest := [table.meta.evidence_ref_id for table in survey.evidence if table not in listed[: len(shown)]]:
        shown.append("\nMore tables, for fetch_artifact: " + " ".join(rest[:30]))
    parts = [
        _history(history),
        strategy.guidance.strip() if tables else "",
        as_data("\n".join(data + shown).strip()) if data or shown else "",
        "Not in this trace (the report gives the recording config):\n"
        + "\n".join(_fitting([f"- {gap.message}" for gap in survey.gaps], 900))
        if survey.gaps
        else "",
        f"Question: {question}",
    ]
    return "\n\n".join(filter(None, parts))


def table_text(evidence: Evidence, offset: int = 0, max_chars: int = MAX_TABLE_CHARS) -> str:
    """Rows from `offset` on, as many as fit, each with the number by which it is cited."""
    return as_data(_table(evidence, offset, max_chars))


def findings_text(findings: Sequence[Finding]) -> str:
    return as_data("\n".join(_findings(findings))) if findings else ""


def as_data(text: str) -> str:
    """Marks text that came from a trace. Nothing within can close the mark."""
    return "<trace_data>\n" + re.sub("(?i)trace_data", "trace-data", text) + "\n</trace_data>"


def filled_columns(evidence: Evidence) -> list[int]:
    """A skill's table has columns for every kind of cause; those with no value in any row only take room."""
    every, rows = range(len(evidence.display.columns)), evidence.data.rows
    return [n for n in every if evidence.meta.source != "skill" or any(row[n] is not None for row in rows)]


def _findings(findings: Sequence[Finding], room: int = MAX_FINDINGS_BYTES) -> list[str]:
    lines = [
        f"- {finding.severity}: {finding.title}. {finding.description}"
        + "".join(f" [{ref}#{finding.row}]" for ref in finding.evidence_refs[:1])
        + "".join(f" Source: {at.path}:{at.line}" for at in finding.locations[:1])
        # Damage to the trace qualifies all the rest, so it must not be what is cut.
        for finding in sorted(findings, key=lambda finding: finding.scene != "quality" or finding.severity == "info")
    ]
    return ["Findings, ranked:", *_fitting(lines, room)] if lines else []


def _table(evidence: Evidence, offset: int, max_chars: int) -> str:
    ref, rows = evidence.meta.evidence_ref_id, evidence.data.rows
    kept = filled_columns(evidence)
    header = "#," + ",".join(_heading(evidence.display.columns[n]) for n in kept)
    lines = [f"[{ref}#ROW] {evidence.display.title}"[:200], header[: max_chars // 2]]
    room, end = max_chars - sum(map(len, lines)), max(offset, 0)
    # A few rows get their long text whole; a page of many shares the room out.
    width = max(MAX_CELL_CHARS, room // 2 // max(1, (len(rows) - end) * len(kept)))
    for row in rows[end:]:
        line = f"{end}," + ",".join(_cell(row[n], width) for n in kept)
        if len(line) >= room and len(lines) > 2:
            break
        lines.append(line if len(line) < room else line[: max(room, 40)] + "…")
        room, end = room - len(line) - 1, end + 1
    if end < len(rows):
        lines.append(f"({len(rows) - end} more rows: fetch_artifact {ref} from offset {end})")
    elif evidence.data.truncated:
        lines.append("(the query had more rows than these)")
    elif len(lines) == 2:
        lines.append(f"(no rows from offset {offset}; there are {len(rows)})" if rows else "(no rows)")
    return "\n".join(lines)


def _heading(column: Column) -> str:
    name = " ".join(column.name.split())[:60]
    says_it = not column.unit or name.lower().endswith(("_" + column.unit.lower(), "_pct", "bytes"))
    return name if says_it else f"{name}({column.unit})"


def _cell(cell: Cell, width: int) -> str:
    if isinstance(cell, str):
        return json.dumps(cell if len(cell) <= width else cell[:width] + "…", ensure_ascii=False)
    if isinstance(cell, float):
        return str(round(cell, 4) if abs(cell) >= 1 else float(f"{cell:.5g}"))
    return "" if cell is None else str(cell)


def _fitting(parts: list[str], room: int) -> list[str]:
    kept = []
    for part in parts:
        room -= len(part.encode(errors="replace")) + 1
        if room < 0:
            break
        kept.append(part)
    return kept


def _history(turns: Sequence[tuple[str, str]]) -> str:
    latest_first = [f"Question: {question[:2000]}\nAnswer: {answer[:6000]}" for question, answer in reversed(turns)]
    kept = _fitting(latest_first, MAX_HISTORY_BYTES)
    return "Earlier in this session:\n\n" + "\n\n".join(reversed(kept)) if kept else ""
