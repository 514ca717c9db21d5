"""A private run's log. What is not named here is logged under a key that is never stored."""

from base64 import b64encode
from collections.abc import Collection

from pydantic_core import to_json

from gateway.analysis.evidence import Evidence
from gateway.knowledge.access import Access
from gateway.model import Json
from gateway.store.crypto import Key
from gateway.witness import Witness

WITHHELD = "(private)"
#: Sealed events are padded to a multiple of this, since the lengths of tokens give their words away.
PADDING = 128
#: Fields that the gateway alone fills.
_PLAIN = {
    "model_request": ("purpose", "protocol", "model"),
    "model_retry": ("attempt", "status", "waitMs"),
    "model_response": ("purpose", "turn", "durationMs", "usage"),
}


class PrivateLog:
    """A Witness. `tools` are the wire names of the run's tools: any other name is the model's own text.

    Text is an answer only if no tool call follows it and no later turn replaces it, which is known only at the
    end. So tokens are sealed like thoughts, and the run itself logs the guarded answer when it ends.
    """

    def __init__(self, log: Witness, access: Access, tools: Collection[str] = ()) -> None:
        self._log, self._access, self._key = log, access, Key()
        self._tools = {*tools, *(tool.wire_name for tool in access.tools)}

    async def record(self, type: str, data: Json) -> None:
        *others, last = self._entries(type, data)
        for entry in others:
            self._log.note(*entry)
        await self._log.record(*last)

    def note(self, type: str, data: Json) -> None:
        for entry in self._entries(type, data):
            self._log.note(*entry)

    def _entries(self, type: str, data: Json) -> list[tuple[str, Json]]:
        kept = self._kept(type, data)
        if kept == data:
            entries = []
        else:
            plain = to_json(data)
            box = self._key.seal(type, plain + b" " * (-len(plain) % PADDING))
            entries = [("sealed", {"type": type, "box": b64encode(box).decode()})]
        return entries if kept is None else [*entries, (type, kept)]

    def _kept(self, type: str, data: Json) -> Json | None:
        access = self._access
        match type:
            case "findings":
                return data
            case "progress":
                return {"phase": data["phase"], "message": access.guard.clean(data["message"])}
            case "evidence":
                evidence = Evidence.model_validate(data["evidence"])
                access.allow(evidence)
                return data if access.keeps(evidence) else None
            case "agent_task_dispatched":
                return {"taskId": data["taskId"], "toolName": self._tool(data["toolName"]), "args": {}}
            case "agent_response":
                shown = access.take_shown()
                result = "\n".join(f"{place.path}:{place.line}" for place in shown) or WITHHELD
                status = {field: data[field] for field in ("taskId", "isError", "code") if field in data}
                return status | {"result": result, "locations": [place.wire() for place in shown]}
            case "permission":
                return {"subject": self._tool(data["subject"]), "decision": data["decision"], "reason": WITHHELD}
        return {field: data[field] for field in _PLAIN[type] if field in data} if type in _PLAIN else None

    def _tool(self, name: str) -> str:
        return name if name in self._tools else WITHHELD
