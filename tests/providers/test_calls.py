"""A provider's failures and dialects, as one call meets them."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.errors import GatewayError, ProviderFailed
from gateway.providers import calls, failures
from gateway.providers.protocols import APIS
from gateway.providers.scrub import StreamScrubber
from gateway.providers.turn import Part, Turn
from tests.providers.harness import PROTOCOLS, QUESTION, SQL, ask, converse, provider_at, sdk_body, send
from tests.providers.test_inbound import VALUES, places
from tests.scripted_model import KEY, Call, Cut, Fail, Raw, Say, ScriptedModel, Silence, Think

pytestmark = pytest.mark.anyio


def sse(*events):
    return Raw([f"data: {json.dumps(event)}\r\n\r\n".encode() for event in events])


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


async def failure_of(proxy, protocol="messages"):
    with pytest.raises(GatewayError) as caught:
        await ask(proxy, protocol)
    assert caught.value.hint
    return caught.value


@pytest.mark.parametrize(
    ("step", "code", "attempts"),
    [
        (Fail(401), "AUTH_FAILED", 1),
        (Fail(403), "AUTH_FAILED", 1),
        (Fail(404), "MODEL_NOT_FOUND", 1),
        (Fail(400), "REJECTED_REQUEST", 1),
        (Fail(400, "max_completion_tokens is too large"), "REJECTED_REQUEST", 1),
        (Fail(400, "Your credit balance is too low to access the API."), "OUT_OF_CREDIT", 1),
        (Fail(402), "OUT_OF_CREDIT", 1),
        (Fail(429, code="insufficient_quota"), "OUT_OF_CREDIT", 1),
        (Fail(429), "RATE_LIMITED", 4),
        (Fail(429, headers={"retry-after": "3600"}), "RATE_LIMITED", 1),
        (Fail(429, headers={"retry-after": "Fri, 31 Dec 2100 00:00:00 GMT"}), "RATE_LIMITED", 1),
        (Fail(500), "UNAVAILABLE", 4),
        (Fail(529), "UNAVAILABLE", 4),
        (Fail(500, headers={"x-should-retry": "false"}), "UNAVAILABLE", 1),
        (Raw([b"<html>Sign in</html>"], "text/html"), "BAD_REPLY", 1),
        (Raw([b"data: {not json\n\n"]), "BAD_REPLY", 1),
    ],
)
async def test_a_failure_is_named_and_retried_only_if_that_can_help(make_proxy, model, events, step, code, attempts):
    model.script = [step] * 9
    error = await failure_of(make_proxy("chat_completions"), "chat_completions")
    assert (error.code, model.url in error.message) == (f"PROVIDER_{code}", True)
    assert len(model.requests) == len(events.of("model_request")) == len(events.of("model_retry")) + 1 == attempts
    assert events.of("model_response") == []


async def test_a_passing_failure_is_retried_after_the_wait_it_asks_for(make_proxy, model, events, protocol):
    model.script = [Fail(429, headers={"retry-after-ms": "20"}), Fail(503), Say("Now.")]
    assert (await ask(make_proxy(protocol), protocol))[0].text == "Now."
    assert [(e["status"], e["waitMs"]) for e in events.of("model_retry")] == [(429, 20), (503, 1)]


async def test_a_redirect_is_not_followed(make_proxy, model):
    with ScriptedModel([Say("Hello.")]) as elsewhere:
        model.script = [Fail(307, headers={"location": elsewhere.url + "/v1/messages"})]
        assert ((await failure_of(make_proxy())).code, elsewhere.requests) == ("PROVIDER_REDIRECTED", [])


async def test_a_compressed_reply_is_not_opened(make_proxy, model):
    model.script = [Fail(200, headers={"content-encoding": "gzip", "content-type": "text/event-stream"})]
    assert (await failure_of(make_proxy())).code == "PROVIDER_BAD_REPLY"
    assert model.requests[0].headers["accept-encoding"] == "identity"


async def test_silence_ends_at_the_deadline(make_proxy, model, events):
    model.script = [Silence()]
    error = await failure_of(make_proxy(changes={"deadlines": {"response_s": 0.2}}))
    assert (error.code, "0.2 s" in error.message, len(model.requests)) == ("PROVIDER_TIMEOUT", True, 1)
    assert events.of("model_response")[0]["usage"]["estimated"]


async def test_a_cut_stream_is_an_error_and_is_metered(make_proxy, model, events, protocol):
    model.script = [Cut(Say("x" * 90))] * 2
    assert (await failure_of(make_proxy(protocol), protocol)).code == "PROVIDER_STREAM_CUT"
    (response,) = events.of("model_response")
    assert (response["text"], response["usage"]["outputTokens"], len(model.requests)) == ("x" * 90, 30, 1)


async def test_a_stream_that_closes_cleanly_before_its_end_is_cut_too(make_proxy, model):
    model.script = [sse(delta(content="Half"))]
    assert (await failure_of(make_proxy("chat_completions"), "chat_completions")).code == "PROVIDER_STREAM_CUT"


@pytest.mark.parametrize(
    ("protocol", "event", "code"),
    [
        ("messages", {"type": "error", "error": {"type": "overloaded_error", "message": "Why"}}, "UNAVAILABLE"),
        ("responses", {"type": "error", "code": "rate_limit_exceeded", "message": "Why"}, "RATE_LIMITED"),
        (
            "responses",
            {"type": "response.failed", "response": {"error": {"code": "invalid_prompt", "message": "Why"}}},
            "REJECTED_REQUEST",
        ),
        ("chat_completions", {"error": {"code": 402, "message": "Why"}}, "OUT_OF_CREDIT"),
    ],
)
async def test_an_error_inside_a_stream(make_proxy, model, monkeypatch, protocol, event, code):
    monkeypatch.setattr(calls.random, "uniform", lambda *_: 0)
    model.script = [sse(event)] * 4
    error = await failure_of(make_proxy(protocol), protocol)
    assert (error.code, error.message.endswith("It said: Why")) == (f"PROVIDER_{code}", True)


async def test_a_refusal_is_not_taken_for_an_answer(make_proxy, model):
    model.script = [sse({"type": "message_delta", "delta": {"stop_reason": "refusal"}}, {"type": "message_stop"})]
    assert (await failure_of(make_proxy())).code == "MODEL_REFUSED"


async def test_an_endless_reply_is_stopped(make_proxy, model):
    model.script = [Say(["x" * 100_000] * 30)]
    assert (await failure_of(make_proxy())).code == "PROVIDER_BAD_REPLY"


@pytest.mark.parametrize("filler", [b": ping\n\n", b"data: {}\n\n"])
async def test_an_endless_stream_of_nothing_is_stopped(make_proxy, model, monkeypatch, filler):
    monkeypatch.setattr("gateway.providers.door.MAX_STREAM_BYTES", 100_000)
    model.script = [Raw([filler * 20_000])]
    assert (await failure_of(make_proxy())).code == "PROVIDER_BAD_REPLY"


@pytest.mark.parametrize("charset", ["ISO-8859-1", "zlib"])
async def test_a_stream_is_utf8_whatever_its_header_says(make_proxy, model, charset):
    event = json.dumps(delta("stop", content="启动慢" * 5000), ensure_ascii=False)
    model.script = [Raw([f"data: {event}\n\n".encode()], f"text/event-stream; charset={charset}")]
    assert await ask(make_proxy("chat_completions"), "chat_completions") == [Part("text", "启动慢" * 5000)]


async def test_a_key_in_an_error_is_hidden(make_proxy, model):
    model.script = [Fail(401, f"Bad key\x1b[2J {KEY}, or {KEY[:9]}*****{KEY[-4:]}.\n" + "x" * 99_000)]
    message = (await failure_of(make_proxy())).message
    assert "Bad key" in message and message.isprintable() and len(message) < 600
    assert KEY[:9] not in message and KEY[-4:] not in message


async def test_a_key_in_a_reply_reaches_neither_the_sandbox_nor_the_log(make_proxy, model, events, protocol):
    model.script = [Think(KEY, then=[Say(["It is ", *KEY, "!"]), Call("execute_sql", {"sql": KEY})])]
    reply = (await send(make_proxy(protocol), protocol, sdk_body(protocol))).decode()
    assert "It is ****!" in reply
    assert KEY[-8:] not in reply + json.dumps(events) + "".join(event["token"] for event in events.of("answer_token"))


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([KEY, KEY[:5], KEY[:2], "s", " ", "é"]), max_size=8),
    st.lists(st.integers(1, 40), min_size=1),
)
def test_no_chunking_lets_a_key_through(words, sizes):
    text, scrubber, shown, at = "".join(words), StreamScrubber([KEY]), "", 0
    for size in [*sizes, len(text)]:
        shown, at = shown + scrubber.feed(text[at : at + size]), at + size
    shown += scrubber.flush()
    assert KEY[5:9] not in shown
    assert len(shown) == len(text.replace(KEY, "****")) and (KEY in text or shown == text)


@settings(max_examples=300)
@given(st.sampled_from(PROTOCOLS), st.data())
def test_any_value_in_a_providers_stream_is_read_or_refused(protocol, data):
    parts = [Part("thought", "Hm.", seal="s"), Part("text", "So."), Part("call", "{}", "c1", SQL)]
    stream = json.loads(json.dumps([event for event in APIS[protocol].reply(parts, "1", "m") if event != "[DONE]"]))
    holder, key = places(stream)[data.draw(st.integers(0, len(places(stream)) - 1))]
    holder[key], turn = data.draw(VALUES), Turn()
    with suppress(ProviderFailed):
        for event in filter(lambda event: isinstance(event, dict), stream):
            APIS[protocol].read(event, turn)
        assert json.dumps(list(APIS[protocol].reply(turn.parts, "2", "m")))


@given(VALUES, st.text(max_size=30))
def test_any_error_body_gives_a_short_printable_message(body, wait):
    error = failures.rejection(
        "https://a", failures.stream_status(body), {"retry-after": wait}, json.dumps(body).encode(), []
    )
    assert error.message.isprintable() and len(error.message) < 600


async def test_ollamas_dialect(make_proxy, model, events):
    """Whole calls that may share an index, `reasoning`, `max_tokens`, and no key."""
    whole = [{"index": 0, "id": id, "function": {"name": SQL, "arguments": f'{{"sql":"{id}"}}'}} for id in "ab"]
    steps = [delta(reasoning="Hm."), *(delta(tool_calls=[call]) for call in whole), delta("stop")]
    model.script = [sse(*steps, {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 4}}), Say("Done.")]
    await converse(make_proxy(provider=provider_at(model, "chat_completions", OPENAI_API_KEY="")), "chat_completions")
    first, second = model.requests
    assert [call["args"] for call in events.of("model_response")[0]["toolCalls"]] == [{"sql": "a"}, {"sql": "b"}]
    assert (events.of("thought"), b"Hm." in second.raw) == ([{"thought": "Hm."}], False)
    assert ("authorization" in first.headers, "max_tokens" in first.body) == (False, True)


async def test_a_reply_that_fills_the_output_limit_is_partial_whatever_the_server_says(make_proxy, model):
    model.script = [Say("It was caused")]
    await ask(proxy := make_proxy(provider=provider_at(model, "responses", OPENAI_MAX_OUTPUT_TOKENS="3")), "responses")
    assert proxy.partial == "output_budget"


async def test_deepseeks_dialect(make_proxy, model, events):
    """Keep-alive comments, null fields, and its own name for cache hits."""
    usage = {"usage": {"prompt_tokens": 90, "completion_tokens": 4, "prompt_cache_hit_tokens": 64}}
    step = sse(delta(content=None, reasoning_content="Hm.") | {"usage": None}, delta("stop", content="So.") | usage)
    model.script = [Raw([b": keep-alive\n\n", *step.chunks, b"data: [DONE]\n\n"])]
    parts = await ask(make_proxy("chat_completions"), "chat_completions")
    assert [part.text for part in parts] == ["Hm.", "So."]
    assert events.of("model_response")[0]["usage"] == {"inputTokens": 90, "outputTokens": 4, "cachedTokens": 64}


async def test_deepseek_running_out_of_capacity_is_no_answer(make_proxy, model):
    model.script = [sse(delta(content="Half"), delta("insufficient_system_resource"))]
    assert (await failure_of(make_proxy("chat_completions"), "chat_completions")).code == "PROVIDER_STREAM_CUT"


async def test_broken_arguments_and_a_missing_id_are_mended(make_proxy, model):
    model.script = [sse(delta("tool_calls", tool_calls=[{"function": {"name": SQL, "arguments": '{"sql": "SEL'}}]))]
    (call,) = await ask(make_proxy("chat_completions"), "chat_completions")
    assert (call.text, call.id[:5]) == ("{}", "call_")


async def test_a_phase_is_kept(make_proxy, model):
    model.script = [Say("Yes.")]
    await ask(make_proxy("responses"), "responses", [QUESTION, Part("text", "Looking.", name="commentary"), QUESTION])
    assert model.requests[0].history[1]["phase"] == "commentary"


@pytest.mark.parametrize(("name", "field"), [("gpt-5.4-mini", "max_completion_tokens"), ("gpt-oss:20b", "max_tokens")])
async def test_the_output_limit_has_the_name_that_the_model_knows(make_proxy, model, name, field):
    model.script = [Say("Yes.")]
    await ask(make_proxy(provider=provider_at(model, "chat_completions", OPENAI_MODEL=name)), "chat_completions")
    assert [key for key in model.requests[0].body if key.startswith("max_")] == [field]


@pytest.mark.parametrize(
    ("protocol", "field", "complaint"),
    [
        ("chat_completions", "store", 'Unknown name "store": Cannot find field.'),
        ("chat_completions", "stream_options", "stream_options: extra inputs are not permitted"),
        ("chat_completions", "max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        ("responses", "include", "Encrypted content is not supported with this model."),
        ("messages", "cache_control", "system.0.cache_control: Extra inputs are not permitted"),
    ],
)
async def test_an_optional_field_that_a_server_refuses_is_left_out(make_proxy, model, protocol, field, complaint):
    model.script = [Fail(400, complaint), Call("execute_sql"), Say("Done.")]
    await converse(make_proxy(protocol), protocol)
    assert [f'"{field}"'.encode() in request.raw for request in model.requests] == [True, False, False]


async def test_responses_is_never_asked_without_store_false(make_proxy, model):
    model.script = [Fail(400, "store must be true")] * 2
    await failure_of(make_proxy("responses"), "responses")
    assert [request.body["store"] for request in model.requests] == [False]


async def test_the_gateways_own_call_has_no_tools_and_is_logged(door, model, policy, events, protocol):
    model.script = [Think("Hm.", then=Say("fast"))]
    provider = provider_at(model, protocol, CLAUDE_LIGHT_MODEL="small", OPENAI_LIGHT_MODEL="small")
    settings = {"purpose": "classifier", "system": "Choose.", "prompt": "Why?", "light": True, "max_tokens": 9}
    assert await calls.complete(door, provider, policy, events, **settings) == "fast"
    assert (model.requests[0].body["model"], model.requests[0].tools) == ("small", [])
    assert [type for type, _ in events] == ["model_request", "model_response"]
