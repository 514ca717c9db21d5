"""The geometry of the charts, in percentages. charts.html draws them; every mark links to its row."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.analysis.definitions import CHARTS
from gateway.analysis.evidence import Evidence, Params

MAX_BARS = 8
MAX_NAME_CHARS = 44
MAX_STACK_FRAMES = 4
_ORDER = ("frames", "breakdown", "states", "wait_chain", "stacks")
#: Thread states keep their colours from chart to chart.
_TONES = {"running": "run", "runnable": "ready", "uninterruptible": "io", "i/o": "io", "io": "io", "sleep": "sleep"}


@dataclass
class Mark:
    row: int
    text: str
    #: Its length, and where it starts.
    size: float
    offset: float = 0
    #: What it is, from the outermost in; the last is the one that matters.
    path: list[str] = field(default_factory=list)
    note: str = ""
    tone: str = "plain"


@dataclass
class Chart:
    kind: str
    table: Evidence
    column: str
    marks: list[Mark]
    #: For frames: the top of the scale, and the deadline as points of a line.
    top: str = ""
    deadline: str = ""


def charts(evidence: Sequence[Evidence]) -> list[Chart]:
    found = []
    for table in evidence:
        kind = table.display.chart or ""
        if table.meta.source == "skill" and kind in CHARTS and set(CHARTS[kind]) <= set(table.data.columns):
            column = "frame_ms" if kind == "frames" else CHARTS[kind][-1]
            rows = [dict(zip(table.data.columns, cells, strict=False)) for cells in table.data.rows]
            if any(_size(row.get(column)) for row in rows):
                found.append(_frames(table, rows) if kind == "frames" else _bars(kind, table, column, rows))
    skills = [chart.table.meta.skill_id for chart in found]
    return sorted(found, key=lambda chart: (skills.index(chart.table.meta.skill_id), _ORDER.index(chart.kind)))


def short(name: str) -> str:
    """A long name without the middle of its package: "performResume:com…MainActivity"."""
    return name if len(name) <= MAX_NAME_CHARS else re.sub(r"\b([a-z]\w*)\.(?:[a-z]\w*\.){2,}(?=\w)", r"\1…", name)


def _size(cell: object) -> float:
    return max(cell, 0) if isinstance(cell, int | float) and math.isfinite(cell) else 0


def _bars(kind: str, table: Evidence, column: str, rows: list[Params]) -> Chart:
    sizes = [_size(row.get(column)) for row in rows]
    whole = sum(sizes) if kind == "states" else max(sizes)
    marks = []
    for n, row in enumerate(rows[:MAX_BARS]):
        name = str(row.get(CHARTS[kind][0]) or "?")
        text = f"{sizes[n]:,}".removesuffix(".0") + (" ms" if column.endswith("_ms") else "")
        mark = Mark(n, text, round(100 * sizes[n] / whole, 2), round(100 * sum(sizes[:n]) / whole, 2), [name])
        if kind in ("states", "wait_chain"):
            state = str(row.get("state")).lower()
            mark.tone = next((tone for word, tone in _TONES.items() if word in state), "other")
        if kind == "wait_chain":
            mark.path, mark.note = (
                name.split(" → "),
                " · ".join(str(row[key]) for key in ("state", "slice") if row.get(key)),
            )
        elif kind == "stacks":
            mark.path, mark.note = name.split(";")[-1:], " ← ".join(name.split(";")[-2 : -MAX_STACK_FRAMES - 1 : -1])
        if mark.size >= 1 or kind == "states":
            marks.append(mark)
    return Chart(kind, table, column, marks)


def _frames(table: Evidence, rows: list[Params]) -> Chart:
    times = [(_size(row.get("frame_ms")), _size(row.get("deadline_ms"))) for row in rows]
    # Room above the deadline, so that a run of good frames does not look tall.
    top = max(max(frame, 1.5 * deadline) for frame, deadline in times)
    width = 100 / len(rows)
    marks = [
        Mark(n, f"{frame:,} ms / {deadline:,} ms", round(100 * frame / top, 2), round(n * width, 3))
        for n, (frame, deadline) in enumerate(times)
    ]
    for mark, row in zip(marks, rows, strict=True):
        mark.tone = "late" if row.get("missed") else "quiet"
    points = [
        f"{(n + edge) * width:.2f},{100 - 100 * deadline / top:.1f}"
        for n, (_, deadline) in enumerate(times)
        for edge in (0, 1)
        if deadline
    ]
    return Chart("frames", table, "frame_ms", marks, f"{top:,.0f} ms", " ".join(points))
