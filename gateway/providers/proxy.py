"""The model, as an agent sandbox sees it.

Nothing is forwarded in either direction. The provider's request is built from the sandbox's conversation and our own
model, prompt and tools. Its stream goes to the log as it arrives, and the sandbox gets the finished turn, written anew.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from gateway.analysis.registry import Tool
from gateway.errors import Forbidden, OverLimit, ProviderFailed, TooLarge
from gateway.model import Json
from gateway.policy import Policy
from gateway.providers.budget import CONCLUSION_TOKENS, Context, meters, size
from gateway.providers.calls import BYTES_PER_TOKEN, Call
from gateway.providers.door import Door
from gateway.providers.inbound import Inbound, read_request
from gateway.providers.profile import Provider
from gateway.providers.protocols import APIS
from gateway.providers.turn import Ask, Part, ToolSpec, Usage, dumps, refusal
from gateway.witness import Witness

MAX_WAITING_REQUESTS = 16
KEEPALIVE_S = 10
#: The only model name that a sandbox knows.
ALIAS = "smartperfetto"

_PROMPTS = Path(__file__).parent / "prompts"
CONCLUDE = Part("prompt", (_PROMPTS / "conclude.md").read_text().strip())
SUBAGENT = (_PROMPTS / "subagent.md").read_text().strip()
_SPENT = [Part("text", "The budget is spent.")]
_START_AGENT: Json = {
    "type": "object",
    "properties": {
        "description": {"type": "string"},
        "prompt": {"type": "string"},
        "subagent_type": {"enum": ["analyst"]},
    },
    "required": ["description", "prompt", "subagent_type"],
}


@dataclass(frozen=True)
class Reply:
    status: int
    content_type: str
    body: AsyncIterator[bytes]


class ModelProxy:
    """Serves one run. A refusal or a provider's failure raises, from `handle` or from the body, and ends the run.

    Calls are made one at a time, so each is sized to what the ones before it really left.
    """

    def __init__(
        self,
        door: Door,
        provider: Provider,
        policy: Policy,
        witness: Witness,
        *,
        system: str,
        tools: list[Tool],
        max_turns: int,
        max_tokens: int,
        extra_tools: tuple[str, ...] = (),
        purpose: str = "analysis",
    ) -> None:
        self.system, self.tools = system, tools
        #: The text of the last turn that called no tool.
        self.conclusion = ""
        self.turns, self.usage = 0, Usage()
        #: Why the run had to stop early: turn_budget, token_budget, cost_budget or output_budget.
        self.partial: str | None = None
        self._door, self._provider, self._policy, self._witness = door, provider, policy, witness
        self._api, self._extra_tools, self._purpose = APIS[provider.protocol], extra_tools, purpose
        self._max_turns, self._meters = max_turns, meters(max_tokens, provider.tuning)
        self._context, self._bytes_per_token = Context(), float(BYTES_PER_TOKEN)
        self._refused: set[str] = set()
        self._lock, self._waiting, self._spent = asyncio.Lock(), 0, False

    async def handle(self, path: str, headers: dict[str, str], body: bytes) -> Reply:
        try:
            if self._waiting >= MAX_WAITING_REQUESTS:
                raise refusal(f"{MAX_WAITING_REQUESTS} others waiting")
            inbound = read_request(self._api, path, headers, body)
            if not inbound.tools <= {tool.wire_name for tool in self.tools} | set(self._extra_tools):
                raise refusal("a tool that is not ours")
            if inbound.subagent and not self._extra_tools:
                raise refusal("a sub-agent's prompt")
        except Forbidden as error:
            await self._deny("model_request", error.message)
            raise
        self._waiting += 1
        return Reply(200, "text/event-stream", self._answer(inbound))

    async def _answer(self, inbound: Inbound) -> AsyncIterator[bytes]:
        turn = asyncio.create_task(self._turn(inbound))
        try:
            while not (await asyncio.wait([turn], timeout=KEEPALIVE_S))[0]:
                yield b": the model is working\n\n"
            yield b"".join(map(_frame, self._api.reply(turn.result(), secrets.token_hex(12), ALIAS)))
        finally:
            self._waiting -= 1
            turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)

    async def _turn(self, inbound: Inbound) -> list[Part]:
        async with self._lock:
            if self._spent:
                raise self._over_budget()
            ask, limit, request_bytes = self._plan(inbound)
            if limit and inbound.subagent:  # What is left is kept for the main agent's conclusion.
                return _SPENT
            if limit:
                self.partial, self._spent = limit, True
            if ask is None:
                if not self.turns:
                    raise self._over_budget()
                return _SPENT
            self.turns += 1
            purpose = "subagent" if inbound.subagent else self._purpose
            call = Call(self._door, self._provider, self._policy, self._witness, ask, purpose, self.turns)
            try:
                await call.make()
            finally:
                self.usage += call.usage
            self._bytes_per_token = max(min(BYTES_PER_TOKEN, request_bytes / call.usage.input_tokens), 1)
            return await self._outcome(call, inbound.subagent)

    def _plan(self, inbound: Inbound) -> tuple[Ask | None, str | None, int]:
        """The request that the budgets allow, if any; the budget that makes it the last, if any; and its size."""
        system, tools = self.system, [ToolSpec(tool.wire_name, tool.description, tool.schema) for tool in self.tools]
        if inbound.subagent:
            system += "\n\n" + SUBAGENT
        else:
            about = "Hands one self-contained part of the analysis to a second analyst, who has the same tools."
            tools += [ToolSpec(name, about, _START_AGENT) for name in self._extra_tools]
        fixed = len(system.encode()) + len(dumps(tools)) + size([CONCLUDE])
        tightest = min(self._meters, key=lambda meter: meter.input_room(self.usage))
        affordable, context = tightest.input_room(self.usage), self._policy.budgets.context_tokens
        if window := self._provider.tuning.context_window:
            context = min(context, window - self._provider.max_output_tokens)
        history = self._context.fit(inbound.history, int(min(affordable, context) * self._bytes_per_token) - fixed)
        if history is None:
            if affordable < context:
                return None, tightest.reason, 0
            message = f"The question and its findings need more than the {context} tokens of context allowed."
            hint = "Narrow the question, or raise budgets.context_tokens or the provider's tuning.contextWindow."
            raise TooLarge("CONTEXT_TOO_LARGE", message, hint)
        request_bytes = fixed + size(history)
        tokens = request_bytes / self._bytes_per_token
        most = self._provider.max_output_tokens
        # This turn may call tools only if what it leaves pays for another like it, and for a conclusion.
        spare, reason = min((m.output_room(self.usage, 2 * tokens) - CONCLUSION_TOKENS, m.reason) for m in self._meters)
        limit = reason if spare < CONCLUSION_TOKENS else "turn_budget" if self.turns + 1 >= self._max_turns else None
        if limit:
            history, spare = [*history, CONCLUDE], min(meter.output_room(self.usage, tokens) for meter in self._meters)
        ask = Ask(self._provider.model, system, history, int(min(most, spare)), tools, not limit, self._refused)
        return ask, limit, request_bytes

    async def _outcome(self, call: Call, subagent: bool) -> list[Part]:
        """What the sandbox is given. A turn with no calls left in it ends the SDK's loop."""
        parts, truncated = call.parts, call.stop == "max_tokens"
        if truncated or not call.ask.may_call:  # Half a call cannot be run, and Ollama ignores `tool_choice`.
            parts = [part for part in parts if part.kind != "call"]
        names = [part.name for part in parts if part.kind == "call"]
        for name in names:
            if name not in (tool.name for tool in call.ask.tools):
                await self._deny(name[:100], "The model called a tool that this run does not offer.")
        if names:
            return parts
        if not subagent:
            self.conclusion = call.text
            self.partial = self.partial or ("output_budget" if truncated else None)
            if not call.text and not self.partial:
                hint = "Ask again, or use a model that can call tools."
                raise ProviderFailed("MODEL_GAVE_NO_ANSWER", "The model ended its turn without an answer.", hint)
        return parts if call.text else _SPENT

    async def _deny(self, subject: str, reason: str) -> None:
        await self._witness.record("permission", {"subject": subject, "decision": "deny", "reason": reason})

    def _over_budget(self) -> OverLimit:
        setting = {"cost_budget": "the provider's tuning.maxBudgetUsd", "turn_budget": "the turn limit"}
        name = setting.get(self.partial or "", "budgets.run_tokens or limits.tokens_per_day")
        return OverLimit("RUN_BUDGET_EXCEEDED", "The run's budget does not cover another model call.", f"Raise {name}.")


def _frame(event: Json | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return name.encode() + b"data: " + dumps(event) + b"\n\n"
