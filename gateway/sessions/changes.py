"""Each model request repeats the conversation, so the log keeps only how it differs from the one before."""

import asyncio
from dataclasses import dataclass

from pydantic_core import to_json

from gateway.model import Json
from gateway.tenants import quotas
from gateway.tenants.identity import Caller
from gateway.witness import Witness


def difference(old: Json, new: Json) -> Json:
    """For each field of `new`: {} if unchanged, a list's length and changed items, or else its new value."""
    change: Json = {}
    for name, value in new.items():
        if name in old and to_json(old[name]) == to_json(value):
            change[name] = {}
        elif isinstance(value, list) and isinstance(old.get(name), list):
            edited = {str(i): item for i, item in enumerate(value) if to_json(old[name][i : i + 1]) != to_json([item])}
            change[name] = {"length": len(value), "items": edited}
        else:
            change[name] = {"set": value}
    return change


def rebuild(old: Json, change: Json) -> Json:
    body = {}
    for name, edit in change.items():
        if "length" in edit:
            items = edit["items"]
            body[name] = [items[str(i)] if str(i) in items else old[name][i] for i in range(edit["length"])]
        else:
            body[name] = edit["set"] if edit else old[name]
    return body


@dataclass
class RequestLog:
    """A Witness that replaces each request's `body` with its `change` from `last`.

    It also stops a request once the tenant's tokens are used up, which its other runs may have done.
    """

    log: Witness
    last: Json
    caller: Caller
    #: Where all that the model sees comes in a request, nothing else has to wait for the disk: the log keeps its order.
    hurried: bool = False

    def note(self, type: str, data: Json) -> None:
        self.log.note(type, data)

    async def record(self, type: str, data: Json) -> None:
        if type == "model_request":
            await asyncio.to_thread(quotas.tokens_left, self.caller)
            data = dict(data)
            body = data.pop("body")
            data["change"], self.last = difference(self.last, body), body
        elif self.hurried:
            return self.log.note(type, data)
        await self.log.record(type, data)
