"""Runs one skill: its checks, its tables, and the rules that turn rows into findings."""

import hashlib
import json
import secrets
from collections.abc import Iterator
from contextlib import suppress

from gateway.analysis.definitions import MAX_PARAM_CHARS, Rule, Translated
from gateway.analysis.evidence import (
    SEVERITIES,
    Column,
    Display,
    Evidence,
    Finding,
    Gap,
    Language,
    Meta,
    Params,
    Sql,
    Table,
)
from gateway.analysis.library import Skill
from gateway.analysis.queries import needed, script
from gateway.analysis.wording import key, sentence
from gateway.errors import BadInput, GatewayError
from gateway.model import Model

MAX_CELL_CHARS = 2000
_CONFIG = "buffers { size_kb: 131072 fill_policy: RING_BUFFER }\nduration_ms: 20000\n"
_RECORD = (
    "adb shell perfetto --txt -c - -o /data/misc/perfetto-traces/trace.pftrace < config.txtpb"
    " && adb pull /data/misc/perfetto-traces/trace.pftrace"
)


class SkillResult(Model):
    skill_id: str
    evidence: list[Evidence] = []
    findings: list[Finding] = []
    gaps: list[Gap] = []
    error: str | None = None

    def rows(self, table: str) -> list[Params]:
        """The rows of one of the skill's tables by column name; none if the table was left out."""
        for evidence in self.evidence:
            if evidence.meta.evidence_ref_id.partition("~")[0] == f"{self.skill_id}.{table}":
                return [dict(zip(evidence.data.columns, row, strict=True)) for row in evidence.data.rows]
        return []


def bind(skill: Skill, given: Params) -> Params:
    """The given parameters that differ from their defaults, checked and in one form. Raises BadInput."""
    bound: Params = {}
    for name, value in sorted(given.items()):
        if name not in skill.params:
            takes = f"It takes {', '.join(skill.params)}."
            raise BadInput("INVALID_SKILL_PARAMS", f"The skill `{skill.id}` has no parameter {name[:60]!r}.", takes)
        param = skill.params[name]
        if value is None or value == "":
            continue
        try:
            value = param.typed(value)
        except ValueError:
            limit = f" of at most {MAX_PARAM_CHARS} printable characters" if param.type == "text" else ""
            message = f"The parameter `{name}` takes a value of type {param.type}{limit}."
            raise BadInput("INVALID_SKILL_PARAMS", message, "Correct that value.") from None
        if value != param.default:
            bound[name] = value
    start, end = bound.get("start_ns"), bound.get("end_ns")
    if isinstance(start, int) and isinstance(end, int) and start >= end:
        raise BadInput("INVALID_SKILL_PARAMS", "The time range ends before it starts.", "Make `end_ns` the larger.")
    return bound


class _Scratch:
    """One run's intermediate tables, each made once, under names that no other run has."""

    def __init__(self, skill: Skill, params: Params, sql: Sql) -> None:
        self.queries = skill.queries
        self.params = {name: param.default for name, param in skill.params.items()} | params
        self.sql = sql
        self.prefix = f"_smp{secrets.token_hex(4)}_"
        self.made: set[str] = set()
        self.checked: dict[str, bool] = {}

    async def run(self, name: str, form: str, max_rows: int) -> Table:
        *stored, last = needed([name], self.queries)
        stored = [query for query in stored if query.name not in self.made]
        if any(name in query.reads for query in self.queries.values()):
            stored += [] if name in self.made else [last]
            last = last.model_copy(update={"select": f"SELECT * FROM ${name}", "modules": []})
        table = await self.sql(script(stored, last, form, self.params, self.prefix), max_rows=max_rows)
        self.made.update(query.name for query in stored)
        return table

    def alone(self, name: str, form: str) -> str:
        """The same query as `run`, for a fresh engine."""
        *stored, last = needed([name], self.queries)
        return script(stored, last, form, self.params, "smp_")

    async def has_rows(self, name: str) -> bool:
        if name not in self.checked:
            self.checked[name] = bool((await self.run(name, "SELECT 1 FROM ({}\n) LIMIT 1", 1)).rows)
        return self.checked[name]

    async def drop(self) -> None:
        if self.made:
            # Only memory is at stake, and an engine that fails here has lost the tables anyway.
            with suppress(GatewayError):
                await self.sql("".join(f"DROP TABLE IF EXISTS {self.prefix}{name};" for name in self.made) + "SELECT 1")


async def run_skill(skill: Skill, params: Params, sql: Sql, language: Language = "en") -> SkillResult:
    """Raises BadInput for bad parameters. SQL that fails sets `error`, and what came before it is kept."""
    params = bind(skill, params)
    scratch = _Scratch(skill, params, sql)
    result = SkillResult(skill_id=skill.id)
    tables: dict[str, Evidence] = {}
    try:
        await _measure(skill, params, scratch, language, tables, result.gaps)
    except GatewayError as error:
        result.error = error.message.replace(scratch.prefix, "$")
    else:
        # Not after a failure: the engine may be gone, and would load the whole trace again only to drop nothing.
        await scratch.drop()
    result.evidence = list(tables.values())
    found = [finding for rule in skill.rules for finding in _findings(skill, rule, tables, language)]
    first = {finding.id: finding for finding in reversed(found)}
    result.findings = [finding for finding in found if first[finding.id] is finding]
    return result


async def _measure(
    skill: Skill, params: Params, scratch: _Scratch, language: Language, tables: dict[str, Evidence], gaps: list[Gap]
) -> None:
    for name in (*skill.requires, *skill.wants):
        if not await scratch.has_rows(name):
            gap = skill.gaps[name]
            config = _CONFIG + gap.config if gap.config else ""
            command = gap.command or (_RECORD if config else "")
            gaps.append(Gap(id=name, message=gap.message.of(language), config=config, command=command))
            if name in skill.requires:
                return
    suffix = "~" + hashlib.sha256(json.dumps(params).encode()).hexdigest()[:6] if params else ""
    for name, output in skill.tables.items():
        for check in output.requires:
            if not await scratch.has_rows(check):
                break
        else:
            form = "SELECT " + ", ".join(map(_shown, output.columns)) + " FROM ({}\n) LIMIT "
            data = await scratch.run(name, f"{form}{output.limit + 1}", output.limit)
            if data.rows:
                ref, alone = f"{skill.id}.{name}{suffix}", scratch.alone(name, f"{form}{output.limit}")
                tables[name] = Evidence(
                    meta=Meta(evidence_ref_id=ref, source="skill", skill_id=skill.id, params=params, sql=alone),
                    data=data,
                    display=Display(title=output.title.of(language), columns=output.columns, chart=output.chart),
                )


def _shown(column: Column) -> str:
    """Measures are rounded, and texts cut, in the SQL itself, so that the cell, the finding and a rerun all agree."""
    if column.type == "text":
        return f"substr({column.name}, 1, {MAX_CELL_CHARS}) AS {column.name}"
    if column.unit in (None, "ns", "B"):
        return column.name
    digits = "1" if column.unit == "%" else f"iif(abs({column.name}) < 10, 3, 1)"
    return f"round({column.name}, {digits}) AS {column.name}"


def _findings(skill: Skill, rule: Rule, tables: dict[str, Evidence], language: Language) -> Iterator[Finding]:
    if rule.table not in tables:
        return
    data = tables[rule.table].data
    rows = [(number, dict(zip(data.columns, cells, strict=True))) for number, cells in enumerate(data.rows)]

    def said(texts: list[Translated], row: Params) -> list[str]:
        return [line for text in texts if (line := sentence(text.of(language), row, skill.phrases, language))]

    for number, row in [(number, row) for number, row in rows if not rule.when or row[rule.when]][: rule.limit]:
        severity = key(rule.severity, row)
        explained, start, end = row.get(rule.explained or ""), row.get("start_ts"), row.get("end_ts")
        yield Finding(
            id=f"{skill.id}:{key(rule.id, row)}",
            scene=skill.scene,
            cause=key(rule.cause, row),
            severity=next((known for known in SEVERITIES if known == severity), "info"),
            title=sentence(rule.title.of(language), row, skill.phrases, language, absent="?") or "",
            description=("" if language == "zh-CN" else " ").join(said(rule.description, row)),
            recommendations=said(rule.advice, row),
            evidence_refs=[tables[name].meta.evidence_ref_id for name in (rule.table, *rule.see) if name in tables],
            row=number,
            explained_ms=None if isinstance(explained, str) else explained,
            start_ts=start if isinstance(start, int) else None,
            end_ts=end if isinstance(end, int) else None,
            symbols=list(dict.fromkeys(str(row[column]) for column in rule.symbols if row[column])),
        )
