"""Scene reconstruction: what happened in a trace, in order."""

from gateway.analysis.library import Library
from gateway.analysis.survey import Run
from gateway.errors import Unavailable
from gateway.model import Model, Timestamp

#: The shortest stretch without a frame, an input, a launch or an ANR that counts as idle.
MIN_IDLE_NS = 2_000_000_000


class Scene(Model):
    type: str
    start_ts: Timestamp
    end_ts: Timestamp
    duration_ms: float
    app_package: str | None = None


async def scenes(library: Library, run: Run) -> list[Scene]:
    """Every row of every table of the `timeline` skill, and the idle stretches between them, by start time."""
    result = await run("timeline", {})
    if result.error:
        raise Unavailable("TIMELINE_FAILED", f"The timeline could not be built: {result.error}", "Try again.")
    found = [
        Scene.model_validate({**row, "app_package": row["package"]})
        for table in library.skills["timeline"].tables
        for row in result.rows(table)
    ]
    found.sort(key=lambda scene: scene.start_ts)
    idle = []
    busy_until = found[0].end_ts if found else 0
    for scene in found:
        if scene.start_ts - busy_until >= MIN_IDLE_NS:
            duration_ms = round((scene.start_ts - busy_until) / 1e6, 1)
            idle.append(Scene(type="idle", start_ts=busy_until, end_ts=scene.start_ts, duration_ms=duration_ms))
        busy_until = max(busy_until, scene.end_ts)
    return sorted(found + idle, key=lambda scene: scene.start_ts)
