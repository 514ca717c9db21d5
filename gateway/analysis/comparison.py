"""What changed between runs, matched by name, and whether it is more than noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median, variance
from typing import Literal, Protocol, TypeVar

from gateway.analysis.evidence import (
    SEVERITIES,
    Column,
    Display,
    Evidence,
    Finding,
    Language,
    Meta,
    Severity,
    Table,
)
from gateway.analysis.labels import label
from gateway.model import Model

#: With fewer runs than this on a side, there is no spread to judge a change by.
LEAST_RUNS = 3
#: The chance that noise alone gives any regression in one comparison.
FALSE_ALARM = 0.01
#: A change below this share of the reference, or below its unit's floor, is noise however steady.
LEAST_CHANGE = 0.05
FLOORS = {"ns": 1e6, "us": 1e3, "ms": 1.0, "s": 1e-3, "B": 1e6, "KB": 1e3, "MB": 1.0, "%": 1.0}
#: In a few runs, a cause counts as new only if it explains this many times the reference's time, and this much more.
NEW_FACTOR, NEW_MS = 3, 10
MAX_CHANGES = 60
MAX_RUNS = 100
BASELINE_NAME = r"^\w[\w.+-]{0,63}$"

Verdict = Literal["regression", "new", "higher", "improvement", "gone", "lower", "one_side", "noise"]
_ORDER = ("regression", "new", "higher", "improvement", "gone", "lower", "one_side", "noise")


class Measured(Protocol):
    @property
    def findings(self) -> Sequence[Finding]: ...
    @property
    def evidence(self) -> Sequence[Evidence]: ...


class Spread(Model):
    runs: int
    median: float
    low: float
    high: float


class Change(Model):
    name: str
    kind: Literal["measure", "cause"]
    #: None for a cause that takes no time, such as a leak: then a run counts 1 if it has the cause.
    unit: str | None = None
    reference: Spread | None = None
    current: Spread | None = None
    change: float | None = None
    change_pct: float | None = None
    verdict: Verdict
    severity: Severity = "info"


class Comparison(Model):
    current_runs: int
    reference_runs: int
    #: The worst regression or new cause; `info` if there is none.
    severity: Severity
    #: Whether any measure or cause is on both sides.
    comparable: bool
    changes: list[Change]
    summary: str
    #: The same changes as a table that an answer can cite.
    evidence: Evidence

    def markdown(self, language: Language) -> str:
        heads = [label(language, key) for key in ("what", "reference", "current", "change", "reading")]
        rows = [[f"`{row[0].replace('`', chr(39))}`", *row[1:]] for row in self.rows(language)]
        lines = [
            "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (heads, ["---"] * 5, *rows)
        ]
        return "\n".join([f"## {label(language, 'comparison')}", "", self.summary, "", *(lines if rows else [])])

    def rows(self, language: Language) -> list[list[str]]:
        """Name, reference, current, change and reading, as a reader sees them."""
        return [
            [
                change.name,
                *(
                    label(language, "absent")
                    if change.kind == "cause" and side and not side.high
                    else _spread_text(side, change.unit)
                    for side in (change.reference, change.current)
                ),
                ("" if change.change is None else f"{change.change:+,.1f} {change.unit or ''}".strip())
                + ("" if change.change_pct is None else f" ({change.change_pct:+,.0f}%)"),
                label(language, change.verdict),
            ]
            for change in self.changes
        ]


@dataclass
class _Series:
    name: str
    kind: Literal["measure", "cause"]
    skill: str
    unit: str | None
    #: Of the current runs' finding.
    severity: Severity = "info"
    current: list[float] = field(default_factory=list)
    reference: list[float] = field(default_factory=list)


M = TypeVar("M", bound=Model)


def as_reference(measured: M) -> M:
    """A copy of a survey, a skill's result or one table, with ids that cannot be taken for the current trace's."""
    if isinstance(measured, Evidence):
        ref = "ref:" + measured.meta.evidence_ref_id.removeprefix("ref:")
        return measured.model_copy(
            update={"meta": measured.meta.model_copy(update={"evidence_ref_id": ref, "side": "reference"})}
        )
    fields = dict(measured)
    findings = [
        finding.model_copy(
            update={"evidence_refs": ["ref:" + ref.removeprefix("ref:") for ref in finding.evidence_refs]}
        )
        for finding in fields["findings"]
    ]
    return measured.model_copy(update={"findings": findings, "evidence": [as_reference(e) for e in fields["evidence"]]})


def compare(
    current: Sequence[Measured],
    reference: Sequence[Measured],
    language: Language = "en",
    evidence_id: str = "comparison.changes",
) -> Comparison:
    series = _series(current, reference)
    enough = min(len(current), len(reference)) >= LEAST_RUNS
    changes = [_judge(each, FALSE_ALARM / len(series)) for each in series]
    changes.sort(
        key=lambda c: (SEVERITIES.index(c.severity), _ORDER.index(c.verdict), c.unit != "ms", -abs(c.change or 0))
    )
    shared = any(change.verdict != "one_side" for change in changes)
    changes = changes[:MAX_CHANGES]
    sentences = [
        label(language, "compared", current=len(current), reference=len(reference)),
        "" if shared else label(language, "nothing_shared"),
        "" if enough else label(language, "too_few", least=LEAST_RUNS),
    ]
    return Comparison(
        current_runs=len(current),
        reference_runs=len(reference),
        severity=changes[0].severity if changes else "info",
        comparable=shared,
        changes=changes,
        summary=" ".join(filter(None, sentences)),
        evidence=_table(changes, evidence_id, language),
    )


def _series(current: Sequence[Measured], reference: Sequence[Measured]) -> list[_Series]:
    found: dict[str, _Series] = {}
    sides = {"current": current, "reference": reference}
    for side, runs in sides.items():
        for run in runs:
            for name, (skill, unit, value) in _headline(run).items():
                getattr(found.setdefault(name, _Series(name, "measure", skill, unit)), side).append(value)
    causes = {f.id: f for runs in (reference, current) for run in runs for f in run.findings if _is_cause(f)}
    for name, cause in causes.items():
        each = found[name] = _Series(
            name, "cause", name.partition(":")[0], None if cause.explained_ms is None else "ms"
        )
        for side, runs in sides.items():
            for run in runs:
                finding = next((f for f in run.findings if f.id == name), None)
                # A run without the cause counts as zero, unless it did not measure the scene at all.
                if finding:
                    getattr(each, side).append(finding.explained_ms or 0.0 if each.unit else 1.0)
                elif any(table.meta.skill_id == each.skill for table in _own(run)):
                    getattr(each, side).append(0.0)
        severities = sorted(SEVERITIES.index(f.severity) for run in current for f in run.findings if f.id == name)
        each.severity = SEVERITIES[severities[len(severities) // 2]] if severities else "info"
    return list(found.values())


def _is_cause(finding: Finding) -> bool:
    return finding.severity != "info" and finding.scene != "quality"


def _own(run: Measured) -> list[Evidence]:
    """A result's tables of its own trace: it may also hold those of a reference that it was compared with."""
    tables = [table for table in run.evidence if table.meta.source == "skill"]
    return [table for table in tables if table.meta.side == "current"] or tables


def is_headline(table: Evidence) -> bool:
    return table.meta.evidence_ref_id.partition("~")[0].endswith(".headline")


def _headline(run: Measured) -> dict[str, tuple[str, str, float]]:
    """The measures of each skill's `headline` table. Where a session ran a skill twice, the first counts."""
    measures: dict[str, tuple[str, str, float]] = {}
    seen = set()
    for table in _own(run):
        skill, columns = table.meta.skill_id or "", table.display.columns
        if skill in seen or not is_headline(table):
            continue
        seen.add(skill)
        for row in table.data.rows:
            names = [str(cell) for column, cell in zip(columns, row, strict=True) if column.type == "text" and cell]
            for column, cell in zip(columns, row, strict=True):
                if column.type == "number" and column.unit and isinstance(cell, int | float):
                    name = f"{skill}.{column.name}" + (f" ({', '.join(names)})" if names else "")
                    measures.setdefault(name, (skill, column.unit, cell))
    return measures


def _judge(series: _Series, threshold: float) -> Change:
    before, after = _spread(series.reference), _spread(series.current)
    change = Change(
        name=series.name, kind=series.kind, unit=series.unit, reference=before, current=after, verdict="one_side"
    )
    if not before or not after:
        return change
    delta = change.change = round(after.median - before.median, 3)
    change.change_pct = round(100 * delta / before.median, 1) if before.median else None
    share = abs(delta) / abs(before.median) if before.median else math.inf
    if share < LEAST_CHANGE or abs(delta) < FLOORS.get(series.unit or "", 1e-9):
        change.verdict = "noise"
    elif min(before.runs, after.runs) >= LEAST_RUNS:
        real = _chance(series.current, series.reference) < threshold
        change.verdict = "noise" if not real else "regression" if delta > 0 else "improvement"
    elif series.kind == "cause" and _dwarfs(after, before, series.unit):
        change.verdict = "new"
    elif series.kind == "cause" and _dwarfs(before, after, series.unit):
        change.verdict = "gone"
    else:
        change.verdict = "higher" if delta > 0 else "lower"
    if change.verdict in ("regression", "new"):
        by_size: Severity = "high" if share >= 0.25 else "warning" if share >= 0.1 else "medium"
        change.severity = series.severity if series.kind == "cause" else by_size
    return change


def _dwarfs(larger: Spread, smaller: Spread, unit: str | None) -> bool:
    return larger.low >= NEW_FACTOR * smaller.high and larger.low - smaller.high >= (NEW_MS if unit else 1)


def _chance(a: list[float], b: list[float]) -> float:
    """The one-sided p-value of Welch's t-test, with its degrees of freedom rounded down."""
    parts = [variance(side) / len(side) for side in (a, b)]
    if not sum(parts):
        return 0.0
    freedom = int(sum(parts) ** 2 / (parts[0] ** 2 / (len(a) - 1) + parts[1] ** 2 / (len(b) - 1)) + 1e-9)
    angle = math.atan(abs(fmean(a) - fmean(b)) / math.sqrt(sum(parts) * freedom))
    # Student's distribution has a finite series in this angle, one for odd degrees of freedom and one for even.
    odd = freedom % 2
    term, total = math.cos(angle) if odd else 1.0, 0.0
    for k in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (k + 1) / (k + 2)
    inside = (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total
    return (1 - inside) / 2


def _spread(values: list[float]) -> Spread | None:
    return (
        Spread(runs=len(values), median=round(median(values), 3), low=min(values), high=max(values)) if values else None
    )


def _spread_text(spread: Spread | None, unit: str | None) -> str:
    if not spread:
        return "–"
    middle = f"{spread.median:,.1f} {unit or ''}".strip()
    return middle if spread.runs == 1 else f"{middle} ({spread.low:,.1f}–{spread.high:,.1f})"


def _table(changes: list[Change], evidence_id: str, language: Language) -> Evidence:
    columns = [
        *(Column(name=name, type="text") for name in ("name", "verdict", "unit")),
        *(Column(name=name, type="number") for name in ("reference", "current", "change")),
        Column(name="change_pct", type="number", unit="%"),
    ]
    rows = [
        [c.name, c.verdict, c.unit, *(s and s.median for s in (c.reference, c.current)), c.change, c.change_pct]
        for c in changes
    ]
    return Evidence(
        meta=Meta(evidence_ref_id=evidence_id, source="comparison"),
        data=Table.model_validate({"columns": [column.name for column in columns], "rows": rows}),
        display=Display(title=label(language, "comparison"), columns=columns),
    )
