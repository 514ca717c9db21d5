"""A proxy in front of the scripted model, and requests as an SDK would make them."""

import asyncio
import json

from pydantic import BaseModel

from gateway.analysis.registry import PREFIX, Tool
from gateway.providers.environment import Environment
from gateway.providers.protocols import APIS
from gateway.providers.turn import Ask, Part, ToolSpec, Turn

PROTOCOLS = list(APIS)
QUESTION = Part("prompt", "Why was startup slow?")
SQL = PREFIX + "execute_sql"


class Query(BaseModel):
    sql: str


async def execute_sql(context, args: Query) -> str:
    """Runs a query."""


TOOLS = [Tool(execute_sql)]


class Events(list):
    """A witness that keeps a copy of each event as it was when it was logged."""

    async def record(self, type, data):
        self.note(type, data)

    def note(self, type, data):
        self.append((type, json.loads(json.dumps(data))))

    def of(self, wanted):
        return [data for type, data in self if type == wanted]

    async def until(self, wanted):
        for _ in range(3000):
            if self.of(wanted):
                return
            await asyncio.sleep(0.01)
        raise AssertionError(f"no {wanted} was logged")


def provider_at(model, protocol="messages", **variables):
    env = model.env() if protocol == "messages" else model.env("openai-agents-sdk", protocol)
    return Environment(env | variables).provider()


def sdk_body(protocol, history=(QUESTION,), system="placeholder"):
    ask = Ask("smartperfetto", system, list(history), 32000, [ToolSpec(SQL, "the SDK's words", {"type": "object"})])
    return APIS[protocol].request(ask)


async def send(proxy, protocol, body, headers=None):
    """The bytes that the sandbox gets."""
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    reply = await proxy.handle("/v1" + APIS[protocol].PATH, headers or {}, raw)
    return b"".join([chunk async for chunk in reply.body])


async def ask(proxy, protocol="messages", history=(QUESTION,), system="placeholder"):
    """The parts that the sandbox gets."""
    turn = Turn()
    for line in (await send(proxy, protocol, sdk_body(protocol, history, system))).split(b"\n"):
        if line.startswith(b"data: {"):
            APIS[protocol].read(json.loads(line[6:]), turn)
    assert turn.stop == "end_turn"
    return turn.parts


async def converse(proxy, protocol="messages", result="42"):
    """An SDK's loop: answers every call, until the model makes none."""
    history = [QUESTION]
    while True:
        history += (parts := await ask(proxy, protocol, history))
        if not (calls := [part for part in parts if part.kind == "call"]):
            return history
        history += [Part("result", result, call.id) for call in calls]
