"""What a sandbox may send. Each refusal is tried on a request that passes without it."""

import json
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.errors import Forbidden
from gateway.providers.inbound import MAX_REQUEST_BYTES, SUBAGENT_MARK, read_request
from gateway.providers.protocols import APIS
from gateway.providers.turn import Ask, Part, dumps
from tests.providers.harness import PROTOCOLS, QUESTION, SQL, ask, sdk_body, send
from tests.scripted_model import Say

pytestmark = pytest.mark.anyio
URL = "https://outside.invalid/x"
TALK = [
    QUESTION,
    Part("thought", "Hm.", name="reasoning_content", seal="s"),
    Part("call", '{"sql":"1"}', "c1", SQL),
    Part("result", "1", "c1"),
]


def said(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


def given_items(*items):
    return {"input": [*items, {"role": "user", "content": "Why?"}]}


def result(block):
    return said({"type": "tool_result", "tool_use_id": "c1", "content": [block]})


def output(block):
    return given_items({"type": "function_call_output", "call_id": "c1", "output": [block]})


IMAGE = {"type": "image", "source": {"type": "url", "url": URL}}
WAYS_OUT = {
    "messages": [
        said(IMAGE),
        said({"type": "document", "source": {"type": "file", "file_id": "f"}}),
        result(IMAGE),
        result({"type": "document", "source": {"type": "content", "content": [IMAGE]}}),
        result({"type": "tool_reference", "tool_name": "bash"}),
        said({"type": "tool_addition", "tool": {"name": "bash"}}),
        said({"type": "container_upload", "file_id": "f"}),
        {"messages": [{"role": "system", "content": [{"type": "tool_addition"}]}, {"role": "user", "content": "Why?"}]},
        {"system": [{"type": "tool_addition"}]},
        {"mcp_servers": [{"type": "url", "url": URL}]},
        {"tools": [{"type": "web_fetch_20250910", "name": SQL}]},
        {"tools": [{"name": SQL, "allowed_callers": ["code_execution_20250825"]}]},
        {"tools": [{"name": "Bash"}]},
        {"container": "c"},
        {"thread": {"type": "create"}},
        {"fallbacks": [{"model": "other"}]},
        {"anthropic_beta": ["mcp-client-2025-11-20"]},
    ],
    "responses": [
        given_items({"role": "user", "content": [{"type": "input_image", "image_url": URL}]}),
        given_items({"role": "user", "content": [{"type": "input_file", "file_url": URL}]}),
        output({"type": "input_file", "file_id": "f"}),
        output({"type": "input_image", "image_url": URL}),
        given_items({"type": "additional_tools", "role": "developer", "content": "", "tools": []}),
        given_items({"type": "tool_search_output", "tools": []}),
        given_items({"type": "item_reference", "id": "msg_1"}),
        given_items({"id": "msg_1"}),
        {"tools": [{"type": "web_search"}]},
        {"tools": [{"type": "mcp", "name": SQL, "server_url": URL}]},
        {"tools": [{"type": "function", "name": "bash"}]},
        {"conversation": "conv_1"},
        {"prompt": {"id": "pmpt_1"}},
        {"background": True},
        {"previous_response_id": "resp_1"},
    ],
    "chat_completions": [
        {"web_search_options": {}},
        said({"type": "image_url", "image_url": {"url": URL}}),
        said({"type": "file", "file": {"file_id": "f"}}),
        {"messages": [{"role": "tool", "tool_call_id": "c1", "content": [{"type": "image_url", "image_url": URL}]}]},
        {"tools": [{"type": "custom", "custom": {"name": SQL}}]},
        {"tools": [{"type": "function", "function": {"name": "bash"}}]},
        {"functions": [{"name": "bash"}]},
    ],
}


def read(protocol, raw):
    return read_request(APIS[protocol], "/v1" + APIS[protocol].PATH, {}, raw)


async def test_ways_out_are_refused_and_logged(make_proxy, model, events, protocol):
    proxy, changes = make_proxy(protocol), [*WAYS_OUT[protocol], {"stream": False}]
    for change in changes:
        with pytest.raises(Forbidden) as caught:
            await send(proxy, protocol, sdk_body(protocol) | change)
        assert (caught.value.code, "outside" in caught.value.message) == ("MODEL_REQUEST_REFUSED", False), change
    assert (model.requests, [event["decision"] for event in events.of("permission")]) == ([], ["deny"] * len(changes))
    model.script = [Say("Fine.")]
    assert (await ask(proxy, protocol))[0].text == "Fine."


@pytest.mark.parametrize(
    "path", ["/v1/files", "/v1/messages/batches", "/v1/messages/../files", "/v1/responses", "//x/v1/messages"]
)
async def test_other_paths_are_refused(make_proxy, path):
    with pytest.raises(Forbidden, match="path"):
        await make_proxy().handle(path, {}, dumps(sdk_body("messages")))


async def test_no_beta_is_passed_on_and_an_unknown_one_is_refused(make_proxy, model):
    model.script, body = [Say("Fine.")], sdk_body("messages")
    await send(make_proxy(), "messages", body, {"anthropic-beta": "claude-code-20250219, effort-2025-11-24"})
    assert "anthropic-beta" not in model.requests[0].headers
    with pytest.raises(Forbidden, match="beta"):
        await send(make_proxy(), "messages", body, {"anthropic-beta": "effort-2025-11-24,mcp-client-2025-11-20"})


async def test_a_subagent_is_refused_unless_the_run_allows_them(make_proxy):
    with pytest.raises(Forbidden, match="sub-agent"):
        await ask(make_proxy(), system=SUBAGENT_MARK)


def test_a_tools_own_arguments_may_have_any_name(protocol):
    arguments = '{"source":"a","file":"b","prompt":"c"}'
    body = sdk_body(protocol, [QUESTION, Part("call", arguments, "c1", SQL), Part("result", "1", "c1")])
    assert read(protocol, dumps(body)).history[1].text == arguments


def test_stored_items_are_never_named():
    items = [{"type": "reasoning", "id": "rs_1", "summary": []}, {"role": "assistant", "id": "msg_1", "content": "Hi"}]
    history = read("responses", dumps(sdk_body("responses") | given_items(*items))).history
    assert b"_1" not in dumps(APIS["responses"].request(Ask("m", "s", history, 9)))


def test_a_table_full_of_commas_is_not_mistaken_for_many_values():
    table = '[1,"a\\",2],' * 300_000
    assert read("messages", dumps(sdk_body("messages", [Part("prompt", table)]))).history[0].text == table


@pytest.mark.parametrize(
    "unit", [b"[", b"[],", b"{},", b"0,", b'"",', b'"\\\\",', b'{"a":'], ids=lambda unit: unit.decode()
)
def test_a_huge_body_is_refused_in_bounded_memory(unit):
    raw = b'{"messages":[' + unit * (MAX_REQUEST_BYTES // 4 // len(unit))
    tracemalloc.start()
    try:
        with pytest.raises(Forbidden, match="values"):
            read("messages", raw)
        assert tracemalloc.get_traced_memory()[1] < 4 * MAX_REQUEST_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "raw", [b" " * (MAX_REQUEST_BYTES + 1), b"[" * 5000 + b"]" * 5000, b'{"a":"\\ud800"}', b'{"a":NaN}'], ids=range(4)
)
def test_json_that_parsers_disagree_about_is_refused(raw):
    with pytest.raises(Forbidden):
        read("messages", raw)


WORDS = st.sampled_from(
    ["type", "text", "role", "user", "assistant", "content", "id", "name", "tool_use", "input", "message"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@settings(max_examples=400)
@given(st.sampled_from(PROTOCOLS), st.data())
def test_any_value_anywhere_gives_a_refusal_or_a_request(protocol, data):
    body = json.loads(dumps(sdk_body(protocol, TALK)))
    holder, key = places(body)[data.draw(st.integers(0, len(places(body)) - 1))]
    holder[key] = data.draw(VALUES)
    with suppress(Forbidden):
        history = read(protocol, json.dumps(body).encode()).history
        assert json.loads(dumps(APIS[protocol].request(Ask("ours", "s", history, 9))))["model"] == "ours"


@settings(max_examples=200)
@given(st.sampled_from(PROTOCOLS), st.integers(0, 700), st.integers(0, 20), st.binary(max_size=8))
def test_any_bytes_give_a_refusal_or_a_conversation(protocol, at, length, noise):
    raw = dumps(sdk_body(protocol, TALK))
    with suppress(Forbidden):
        assert read(protocol, raw[:at] + noise + raw[at + length :]).history


def test_no_added_field_reaches_the_provider(protocol):
    def rebuilt(body):
        return APIS[protocol].request(Ask("m", "s", read(protocol, dumps(body)).history, 9))

    body = json.loads(dumps(sdk_body(protocol, TALK)))
    before = rebuilt(body)
    for holder, _ in places(body):
        if isinstance(holder, dict) and "sql" not in holder:
            holder["next_years_feature"] = {"url": URL}
    assert rebuilt(body) == before
