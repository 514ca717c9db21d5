"""What the model saw and did, step by step. The page, the route and `smp trajectory` all show this one projection."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from pydantic_core import to_json

from gateway.model import Json
from gateway.sessions.changes import rebuild
from gateway.sessions.projections import iso
from gateway.store import log
from gateway.store.log import Event
from gateway.store.vault import Vault

MAX_PAGE_BYTES = 8 << 20
MEASURES = ("modelCalls", "toolCalls", "denials", "failures", *log.MEASURES)


def trajectory(vault: Vault, session: str, types: Collection[str], run: str | None, after: int, window_s: int) -> Json:
    """The steps after `after`, of the given types or of all. Totals cover the whole session, or the run."""
    steps: list[Json] = []
    totals: Counter[str] = Counter()
    windows: defaultdict[float, Counter[str]] = defaultdict(Counter)
    size, more = 0, False
    for event, data in _steps(vault, session):
        if run and event.run != run:
            continue
        counts = _counts(event)
        totals.update(counts)
        windows[event.at // window_s * window_s].update(counts)
        if event.seq > after and (not types or event.type in types):
            more = size > MAX_PAGE_BYTES
            if not more:
                steps.append(
                    {"seq": event.seq, "runId": event.run, "type": event.type, "at": iso(event.at), "data": data}
                )
                size += len(to_json(data))
    return {
        "steps": steps,
        "nextAfter": steps[-1]["seq"] if more else None,
        "totals": {measure: totals[measure] for measure in MEASURES},
        "windows": [{"start": iso(at)} | {m: counts[m] for m in MEASURES} for at, counts in windows.items()],
    }


def _steps(vault: Vault, session: str) -> Iterator[tuple[Event, Json]]:
    """Requests are made whole again, and a thought's pieces are joined. Tokens are in their `model_response`."""
    body: Json = {}
    thought: list[Event] = []
    for event in log.read(vault, session):
        if event.type == "thought":
            thought.append(event)
            continue
        if thought:
            yield thought[0], {"thought": "".join(piece.data["thought"] for piece in thought)}
            thought = []
        data = dict(event.data)
        if "change" in data:
            data["body"] = body = rebuild(body, data.pop("change"))
        if event.type == "analysis_completed":
            data = {name: data.get(name) for name in ("reportUrl", "totalDurationMs", "partial", "terminationReason")}
        if event.type != "answer_token":
            yield event, {} if event.type == "sealed" else data


def _counts(event: Event) -> dict[str, int]:
    if event.type == "model_response":
        return {"modelCalls": 1} | {measure: event.data["usage"].get(measure, 0) for measure in log.MEASURES}
    return {
        "toolCalls": event.type == "agent_task_dispatched",
        "denials": event.type == "permission" and event.data["decision"] == "deny",
        "failures": event.type == "error" or (event.type == "agent_response" and bool(event.data.get("isError"))),
    }
