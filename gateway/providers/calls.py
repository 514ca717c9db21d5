"""One call to a model: logged, sent, retried, read and metered, for the proxy and the gateway alike."""

import asyncio
import random
import re
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count

from gateway.errors import ProviderFailed
from gateway.model import Json
from gateway.policy import Policy
from gateway.providers import failures, hosts
from gateway.providers.door import Door, Outgoing, silence
from gateway.providers.failures import Failure
from gateway.providers.profile import Provider
from gateway.providers.protocols import APIS
from gateway.providers.protocols.content import member
from gateway.providers.scrub import StreamScrubber, scrub
from gateway.providers.turn import Ask, Part, Stop, Turn, Usage, dumps
from gateway.witness import Witness

MAX_RETRY_WAIT_S = 60
#: How long to wait for the usage frame, and the end of the response, once the model has stopped.
LINGER_S = 2
#: Thinking counts as output, and some models cannot be told not to think.
THINKING_ROOM = 2048
#: On the safe side for prose and Chinese. Tables can be denser, which the proxy learns from the provider's counts.
BYTES_PER_TOKEN = 3

#: A sealed thought is valid only after the very prompt, tools and messages that led to it.
_STALE_SEAL = re.compile(
    r"invalid `?signature|thinking.*cannot be modified|encrypted content.*could not be", re.IGNORECASE
)


@dataclass
class Call:
    """`number` is the turn. Only a call with the purpose "analysis" streams its answer to the user."""

    door: Door
    provider: Provider
    policy: Policy
    witness: Witness
    ask: Ask
    purpose: str
    number: int = 1
    #: Set once the provider has taken the request on, however the call then ends.
    usage: Usage = field(default_factory=Usage)
    parts: list[Part] = field(default_factory=list)
    stop: Stop | None = None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if part.kind == "text")

    async def make(self) -> None:
        for attempt in count(1):
            try:
                await self._attempt()
                break
            except Failure as failure:
                wait_s = self._wait_before_retry(failure, attempt)
                if wait_s is None:
                    raise
                self.witness.note(
                    "model_retry", {"attempt": attempt, "status": failure.upstream, "waitMs": round(wait_s * 1000)}
                )
                await asyncio.sleep(wait_s)
        if self.stop == "refusal":
            raise ProviderFailed(
                "MODEL_REFUSED", "The model declined to answer.", "Reword the question, or use another model."
            )

    def _wait_before_retry(self, failure: Failure, attempt: int) -> float | None:
        if self.parts:  # The user may have seen some of this reply, and it has been paid for.
            return None
        if failure.upstream in (400, 422):
            blamed = {
                name
                for name, sign in APIS[self.provider.protocol].OPTIONAL.items()
                if re.search(sign, failure.said, re.I)
            }
            if _STALE_SEAL.search(failure.said):
                blamed = {part.seal for part in self.ask.history if part.seal}
            if not blamed <= self.ask.refused:
                self.ask.refused |= blamed
                return 0
        if attempt > failure.retries or (failure.wait_s or 0) > MAX_RETRY_WAIT_S:
            return None
        return failure.wait_s or 0.25 * 2.0**attempt * random.uniform(0.75, 1)

    async def _attempt(self) -> None:
        provider, ask = self.provider, self.ask
        history = [part for part in ask.history if part.seal not in ask.refused]
        body = hosts.body_for(provider, APIS[provider.protocol].request(replace(ask, history=history)))
        outgoing = await hosts.address(self.door, provider, self.policy, ask.model, dumps(body))
        about = {"purpose": self.purpose, "protocol": provider.protocol, "model": ask.model}
        await self.witness.record("model_request", about | {"body": body})
        narrator = _Narrator(self, outgoing.secrets)
        turn, started = Turn(narrator.heard), time.monotonic()
        try:
            await self._read(outgoing, turn)
        except BaseException as error:
            # A provider bills for a request that it took on, even if nobody hears the end of the reply.
            unanswered = isinstance(error, asyncio.CancelledError) or getattr(error, "code", "") == "PROVIDER_TIMEOUT"
            if turn.parts or turn.counts or unanswered:
                turn.stop = None
                self.witness.note("model_response", self._settle(turn, outgoing, started))
            raise
        narrator.finish()
        await self.witness.record("model_response", self._settle(turn, outgoing, started))

    async def _read(self, outgoing: Outgoing, turn: Turn) -> None:
        api, origin = APIS[self.provider.protocol], self.provider.origin
        try:
            with suppress(TimeoutError):
                async with (
                    asyncio.timeout(None) as linger,
                    self.door.post(self.provider, self.policy, outgoing) as response,
                ):
                    async for event in hosts.events(self.provider, response):
                        if error := _error_in(event):
                            turn.stop = None
                            raise failures.rejection(
                                origin, failures.stream_status(error), {}, dumps(error), outgoing.secrets
                            )
                        api.read(event, turn)
                        if turn.stop and linger.when() is None:
                            linger.reschedule(asyncio.get_running_loop().time() + LINGER_S)
        except Failure:
            if not turn.stop:
                raise
        if not turn.stop:
            raise failures.cut(origin)

    def _settle(self, turn: Turn, outgoing: Outgoing, started: float) -> Json:
        """Keeps the reply, free of secrets, with its usage, and gives the event for the log."""
        self.parts = [part for part in (_clean(part, outgoing.secrets) for part in turn.parts) if not is_blank(part)]
        calls = [{"id": part.id, "name": part.name, "args": part.args} for part in self.parts if part.kind == "call"]
        self.stop = turn.stop
        if turn.stop == "end_turn" and calls:
            self.stop = "tool_use"
        elif turn.stop == "end_turn" and turn.counts.get("output") == self.ask.max_output:
            self.stop = "max_tokens"  # Ollama's Responses API calls a reply that it cut off complete.
        # Messages counts what was read from and written to the cache apart. The other APIs include it.
        sent = sum(turn.counts.get(name, 0) for name in ("input", "read", "written"))
        written = turn.counts.get("output", 0)
        exact = bool(sent and written and turn.stop)
        if not exact:
            sent = sent or len(outgoing.body) // BYTES_PER_TOKEN
            written = max(written, -(-sum(len(part.text.encode()) for part in turn.parts) // BYTES_PER_TOKEN))
        cached = min(turn.counts.get("read") or turn.counts.get("cached", 0), sent)
        usage = Usage(input_tokens=sent, output_tokens=written, cached_tokens=cached, estimated=not exact or None)
        self.usage += usage
        return {
            "purpose": self.purpose,
            "turn": self.number,
            "text": self.text,
            "toolCalls": calls,
            "stopReason": self.stop or "interrupted",
            "durationMs": round((time.monotonic() - started) * 1000),
            "usage": usage.wire(),
        }


class _Narrator:
    """Tells the log of answer tokens as they arrive, and of each thought once it is whole."""

    def __init__(self, call: Call, hidden: list[str]) -> None:
        self._call, self._hidden, self._scrubber = call, hidden, StreamScrubber(hidden)
        self._thought = ""

    def heard(self, part: Part, piece: str) -> None:
        if part.kind == "thought":
            self._thought += piece
            return
        self._tell_thought()
        if part.kind == "text":
            self._tell_token(self._scrubber.feed(piece))

    def finish(self) -> None:
        self._tell_thought()
        self._tell_token(self._scrubber.flush())

    def _tell_thought(self) -> None:
        thought, self._thought = self._thought, ""
        if thought.strip() and self._call.ask.tools:
            self._call.witness.note("thought", {"thought": scrub(thought, self._hidden)})

    def _tell_token(self, token: str) -> None:
        if token and self._call.purpose == "analysis":
            self._call.witness.note("answer_token", {"token": token, "turn": self._call.number})


def is_blank(part: Part) -> bool:
    """Providers refuse a conversation that holds an empty text."""
    return part.kind not in ("call", "result") and not part.text.strip() and not part.seal


def _clean(part: Part, hidden: list[str]) -> Part:
    if part.kind == "call":  # Written out again, so that an escape cannot hide a key and no SDK meets broken JSON.
        part = replace(part, text=dumps(part.args).decode(), id=part.id or f"call_{secrets.token_hex(8)}")
    text, id, name, seal = (scrub(each, hidden) for each in (part.text, part.id, part.name, part.seal))
    return Part(part.kind, text, id, name, seal)


def _error_in(event: Json) -> object:
    if event.get("type") == "response.failed":
        return member(event.get("response"), "error") or "the response failed"
    return event.get("error") or (event if event.get("type") == "error" else None)


@asynccontextmanager
async def deadline(provider: Provider, policy: Policy) -> AsyncIterator[None]:
    """For the gateway's own calls: the whole of one, retries included, must end within `deadlines.response_s`."""
    if not provider.root:
        message = f"The runtime {provider.runtime} has no endpoint that the gateway can call."
        raise ProviderFailed("PROVIDER_NOT_CALLABLE", message, "Run an analysis to try it.")
    try:
        async with asyncio.timeout(policy.deadlines.response_s):
            yield
    except TimeoutError:
        raise silence(provider.origin, policy) from None


async def complete(
    door: Door,
    provider: Provider,
    policy: Policy,
    witness: Witness,
    *,
    purpose: str,
    system: str,
    prompt: str,
    light: bool,
    max_tokens: int,
) -> str:
    """One call with no tools."""
    limit = min(max_tokens + THINKING_ROOM, provider.max_output_tokens)
    ask = Ask((light and provider.light_model) or provider.model, system, [Part("prompt", prompt)], limit)
    call = Call(door, provider, policy, witness, ask, purpose)
    async with deadline(provider, policy):
        await call.make()
    return call.text
