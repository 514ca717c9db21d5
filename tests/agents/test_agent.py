"""The gateway's side of the pipe, against a sandbox that sends whatever the test likes."""

import asyncio
import json
import tracemalloc
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.agents.agent import MAX_CONNECTIONS, MAX_HELD_BYTES, MAX_STATE_BYTES, Agent
from gateway.agents.job import Job
from gateway.analysis.registry import ToolReply
from gateway.errors import GatewayError, ProviderFailed
from gateway.sandbox.base import Fate
from gateway.sandbox.pipe import HEADER, MAX_FRAME_BYTES, FrameKind
from runtimes import relay

OPEN, DATA, CLOSE, STATE, JOB, DONE = FrameKind
FULL = b"x" * MAX_FRAME_BYTES
QUESTION = Job("Why?", "", "messages", [])


class Hostile:
    """A sandbox, and its backend."""

    def __init__(self, fate=None):
        self.reader, self.received, self.closed = asyncio.StreamReader(), bytearray(), False
        self._fate = fate or Fate(1, False, "a secret of the session")

    async def start(self, kind):
        return self

    async def send(self, data):
        self.received += data

    async def fate(self):
        return self._fate

    async def close(self):
        self.closed = True

    async def say(self, *chunks):
        for chunk in chunks:
            self.reader.feed_data(chunk)
            for _ in range(6):
                await asyncio.sleep(0)


class Proxy:
    def __init__(self, body=None):
        self.body, self.requests = body or self.hello, []

    async def hello(self):
        for piece in (b"he", b"", b"llo"):
            yield piece

    async def handle(self, path, headers, body):
        self.requests.append((path, body))
        return SimpleNamespace(status=200, content_type="text/event-stream", body=self.body())


def frame(kind, connection=0, payload=b""):
    return HEADER.pack(kind, connection, len(payload)) + payload


def post(path, body):
    return b"POST %s HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n%s" % (path, len(body), body)


def tool_call(name="execute_sql"):
    return post(
        b"/mcp", json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}}).encode()
    )


async def echo(name, args):
    return ToolReply(f"ran {name}")


async def warm(sandbox):
    starting = asyncio.create_task(Agent.start(sandbox, "claude-agent-sdk"))
    await sandbox.say(b"", frame(DONE))
    return await starting


def outcome(chunks, job=QUESTION, proxy=None, fate=None):
    """What a run returns or raises when its sandbox sends these bytes and then closes the pipe."""

    async def run():
        sandbox = Hostile(fate)
        agent = await warm(sandbox)
        running = asyncio.create_task(agent.run(job, proxy or Proxy(), echo))
        await sandbox.say(b"")
        for chunk in chunks:
            if running.done():
                break
            await sandbox.say(chunk)
        sandbox.reader.feed_eof()
        try:
            return await running, bytes(sandbox.received)
        except GatewayError as error:
            assert not agent.alive
            return error, bytes(sandbox.received)
        finally:
            await agent.close()
            assert sandbox.closed
            assert asyncio.all_tasks() == {asyncio.current_task()}

    return asyncio.run(run())


def test_both_ends_agree():
    assert relay.HEADER.format == HEADER.format
    assert all(getattr(relay, kind.name) == kind for kind in FrameKind)
    assert (relay.FRAME_BYTES, relay.STATE_BYTES) == (MAX_FRAME_BYTES, MAX_STATE_BYTES)
    assert relay.CONNECTIONS * 2 == MAX_CONNECTIONS


def test_a_run_serves_the_model_and_the_tools_and_returns_the_state():
    proxy, request = Proxy(), post(b"/v1/messages", b"{}")
    pieces = [frame(DATA, 1, request[at : at + 7]) for at in range(0, len(request), 7)]
    ending = [frame(DATA, 1, tool_call()), frame(STATE, 0, b"sta"), frame(STATE, 0, b"te"), frame(DONE)]
    state, received = outcome([frame(OPEN, 1), *pieces, *ending], proxy=proxy)
    assert state == b"state"
    assert proxy.requests == [("/v1/messages", b"{}")]
    assert received.count(b"0\r\n\r\n") == 1 and b"llo" in received
    assert b"ran mcp__smartperfetto__execute_sql" in received


@pytest.mark.parametrize(
    ("chunks", "named"),
    [
        ([b"a stray print\n"], "unknown kind"),
        ([HEADER.pack(DATA, 1, 2**32 - 1)], "over 256 KiB"),
        ([frame(JOB)], "JOB frame out of turn"),
        ([frame(DATA, 7, b"x")], "DATA frame out of turn"),
        ([frame(OPEN, 1), frame(OPEN, 1)], "OPEN frame out of turn"),
        ([frame(OPEN, n) for n in range(1, MAX_CONNECTIONS + 2)], "over 128 connections"),
        ([frame(OPEN, 1), frame(DATA, 1, b"\0\r\n\r\n")], "not HTTP"),
        ([frame(OPEN, 1), frame(DATA, 1, b"GET /" + FULL[:20_000])], "not HTTP"),
        ([frame(OPEN, 1), frame(DATA, 1, post(b"/", b"").replace(b": 0", b": " + b"9" * 5000))], "not HTTP"),
        ([frame(OPEN, 1), frame(DATA, 1, b"HEAD / HTTP/1.1\r\nhost: x\r\n\r\n")], "unexpected method"),
        (
            [frame(OPEN, 1), frame(DATA, 1, b"POST / HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked\r\n\r\n")],
            "in chunks",
        ),
    ],
)
def test_what_no_relay_sends_ends_the_run(chunks, named):
    error, _ = outcome(chunks)
    assert error.code == "SANDBOX_PROTOCOL" and named in error.message and error.hint


def endless_requests():
    for number in range(1, 9):
        yield frame(OPEN, number) + frame(
            DATA, number, b"POST / HTTP/1.1\r\nhost: x\r\ncontent-length: 999999999\r\n\r\n"
        )
    for n in range(4000):
        yield frame(DATA, n % 8 + 1, FULL)


@pytest.mark.parametrize(
    ("flood", "named"),
    [
        (endless_requests, "32 MiB of requests"),
        (lambda: (frame(STATE, 0, FULL) for _ in range(4000)), "16 MiB of state"),
    ],
)
def test_a_gigabyte_is_refused_in_bounded_memory(flood, named):
    tracemalloc.start()
    try:
        error, _ = outcome(flood())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert named in error.message
    assert peak < 1.5 * MAX_HELD_BYTES


def test_answered_requests_no_longer_count():
    proxy, request = Proxy(), frame(DATA, 1, post(b"/v1/messages", FULL[:-100]))
    state, _ = outcome([frame(OPEN, 1), *[request] * 140, frame(DONE)], proxy=proxy)
    assert state is None and len(proxy.requests) == 140


def test_state_is_refused_from_a_run_that_keeps_none():
    error, _ = outcome([frame(STATE, 0, b"x"), frame(DONE)], Job("Why?", "", "messages", [], keep_state=False))
    assert error.code == "SANDBOX_PROTOCOL"


def test_the_proxys_error_ends_the_run_at_once():
    async def cut():
        yield b"data"
        raise ProviderFailed("CUT", "Cut.")

    error, _ = outcome([frame(OPEN, 1), frame(DATA, 1, post(b"/v1/messages", b"{}")), frame(DONE)], proxy=Proxy(cut))
    assert error.code == "CUT"


@pytest.mark.parametrize(("memory", "code"), [(False, "AGENT_FAILED"), (True, "SANDBOX_OUT_OF_MEMORY")])
def test_a_death_is_named_without_the_sandboxs_words(memory, code):
    error, _ = outcome([frame(OPEN, 1)[:4]], fate=Fate(1, memory, "a secret of the session"))
    assert error.code == code and "secret" not in error.message + error.hint


@pytest.mark.anyio
async def test_a_death_while_starting_shows_its_last_line():
    sandbox = Hostile(Fate(1, False, "Traceback\nNo module named \x1b[31m'agents'\n"))
    sandbox.reader.feed_eof()
    with pytest.raises(GatewayError, match=r"while starting: No module named \[31m'agents'$"):
        await Agent.start(sandbox, "openai-agents-sdk")
    assert sandbox.closed


@pytest.mark.anyio
async def test_a_run_waits_for_the_proxy_and_nothing_is_served_after_it():
    logged = asyncio.Event()

    async def slow_to_log():
        yield b"the last event"
        await logged.wait()

    sandbox, proxy, calls = Hostile(), Proxy(slow_to_log), []
    agent = await warm(sandbox)
    running = asyncio.create_task(agent.run(QUESTION, proxy, lambda *call: calls.append(call)))
    await sandbox.say(b"", frame(OPEN, 1), frame(DATA, 1, post(b"/v1/messages", b"{}")), frame(DONE))
    assert not running.done()
    logged.set()
    await running
    await sandbox.say(frame(DATA, 1, post(b"/v1/messages", b"{}")), frame(DATA, 1, tool_call()))
    assert len(proxy.requests) == 1 and not calls
    assert b"No run is under way" in sandbox.received and b"Method not found" in sandbox.received
    await agent.close()


def test_only_qoder_gets_a_tunnel():
    _, received = outcome([frame(OPEN, 1), frame(DATA, 1, b"CONNECT a.invalid:443 HTTP/1.1\r\nhost: x\r\n\r\n"), b""])
    assert b"HTTP/1.1 403" in received


values = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "arguments"]), inner),
    max_leaves=5,
)
messages = st.fixed_dictionaries(
    {"jsonrpc": st.just("2.0"), "method": st.sampled_from(["initialize", "tools/list", "tools/call", "ping", "?"])},
    optional={"id": values, "params": values},
)
heads = st.builds(
    lambda *parts: b"%s %s HTTP/%s\r\nhost: x\r\n%s\r\n" % parts,
    st.sampled_from([b"GET", b"POST", b"CONNECT", b"DELETE"]),
    st.sampled_from([b"/mcp", b"/v1/messages", b"a.invalid:1"]),
    st.sampled_from([b"1.1", b"1.0", b"2.0"]),
    st.sampled_from([b"", b"upgrade: h2c\r\n", b"connection: close\r\n", b"expect: 100-continue\r\n", b"a: \xff\r\n"]),
)
payloads = st.one_of(
    heads,
    messages.map(lambda message: post(b"/mcp", json.dumps(message).encode())),
    st.builds(post, st.sampled_from([b"/mcp", b"/v1/messages"]), st.binary() | st.just(b"[" * 5000)),
    st.binary(),
)
connections = st.integers(1, 3)
anything = st.one_of(
    st.builds(frame, st.just(DATA), connections, st.lists(payloads, min_size=1, max_size=3).map(b"".join)),
    st.builds(frame, st.just(DATA), connections, payloads),
    st.builds(frame, st.integers(0, 7), st.integers(0, 5), st.binary()),
    st.binary(),
)


@settings(max_examples=400)
@given(st.lists(anything, max_size=8))
def test_any_bytes_end_in_a_result_or_a_clean_refusal(chunks):
    result, _ = outcome([frame(OPEN, 1), frame(OPEN, 2), frame(OPEN, 3), *chunks])
    assert isinstance(result, bytes | None) or result.code in ("SANDBOX_PROTOCOL", "AGENT_FAILED")
