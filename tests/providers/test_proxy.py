import asyncio
import json
from dataclasses import replace

import pytest

from gateway.errors import GatewayError
from gateway.providers import proxy as proxy_module
from gateway.providers.budget import ELIDED, SHORTENED
from gateway.providers.inbound import SUBAGENT_MARK
from gateway.providers.profile import Tuning
from gateway.providers.turn import Part
from tests.providers.harness import QUESTION, SQL, TOOLS, ask, converse, provider_at, sdk_body, send
from tests.scripted_model import KEY, MODEL, Call, Fail, Hold, Say, Think

pytestmark = pytest.mark.anyio
QUERY = Call("execute_sql", {"sql": "SELECT 1"})


async def test_a_conversation_with_thoughts_and_parallel_calls(make_proxy, model, events, protocol):
    model.script = [Think("Look first.", then=[Say("Checking."), QUERY, QUERY]), Say("It slept for 100 ms.")]
    proxy = make_proxy(protocol)
    await converse(proxy, protocol)
    assert (proxy.conclusion, proxy.turns, proxy.partial) == ("It slept for 100 ms.", 2, None)
    assert model.requests[1].tool_results == ["42", "42"]
    assert b"Look first." in model.requests[1].raw, "providers want their reasoning back"
    assert [type for type, _ in events][:4] == ["model_request", "thought", "answer_token", "model_response"]
    assert events.of("thought") == [{"thought": "Look first."}]
    assert [e["token"] for e in events.of("answer_token") if e["turn"] == 2] == ["It", " slept", " for", " 100", " ms."]
    first = events.of("model_response")[0]
    assert [(call["name"], call["args"]) for call in first["toolCalls"]] == [(SQL, QUERY.args)] * 2
    sent = len(model.requests[0].raw) // 4
    assert (first["stopReason"], first["usage"]) == (
        "tool_use",
        {"inputTokens": sent, "outputTokens": 7, "cachedTokens": sent // 2},
    )
    assert proxy.usage.input_tokens == sum(len(request.raw) // 4 for request in model.requests)


async def test_only_the_conversation_comes_from_the_sandbox(make_proxy, model, protocol):
    model.script = [Say("Yes.")]
    body = sdk_body(protocol) | {"model": "dearest", "store": True, "metadata": {"a": "stowaway"}, "n": 128}
    (body.get("messages") or body["input"])[-1]["extra"] = "stowaway"
    await send(make_proxy(protocol), protocol, body, {"x-api-key": "stowaway", "x-other": "stowaway"})
    (request,) = model.requests
    assert (request.body["model"], request.system, request.tools) == (MODEL, "Our prompt.", [SQL])
    assert request.prompts == [QUESTION.text]
    assert TOOLS[0].description.encode() in request.raw
    for word in ("stowaway", "placeholder", "the SDK's words", "32000", '"n"'):
        assert word not in request.raw.decode() + str(request.headers)
    if protocol == "messages":
        assert request.headers["x-api-key"] == KEY
    else:
        assert (request.headers["authorization"], request.body["store"]) == (f"Bearer {KEY}", False)


async def test_a_request_is_logged_before_it_is_sent(make_proxy, model, events, protocol):
    model.script = [lambda request: Say(str([e["body"] for e in events.of("model_request")] == [request.body]))]
    assert (await ask(make_proxy(protocol), protocol))[0].text == "True"


async def test_nothing_is_sent_if_the_log_fails(make_proxy, model, events):
    async def full(type, data):
        raise GatewayError("DISK_FULL", "The disk is full.")

    events.record = full
    with pytest.raises(GatewayError, match="disk is full"):
        await ask(make_proxy())
    assert model.requests == []


async def test_tokens_are_logged_as_they_arrive(make_proxy, model, events, protocol):
    model.script = [hold := Hold(Say("This is slow"))]
    answer = asyncio.create_task(ask(make_proxy(protocol), protocol))
    await events.until("answer_token")
    assert events.of("answer_token") == [{"token": "This", "turn": 1}]
    hold.release()
    assert (await answer)[0].text == "This is slow"


async def test_the_sandbox_is_kept_waiting_politely(make_proxy, model, monkeypatch):
    monkeypatch.setattr(proxy_module, "KEEPALIVE_S", 0.01)
    model.script = [Hold(Say("Not yet"))]
    reply = await make_proxy().handle("/v1/messages?beta=true", {}, json.dumps(sdk_body("messages")).encode())
    assert (await anext(reply.body)).startswith(b":")
    await reply.body.aclose()


async def test_a_cancelled_call_is_still_metered(make_proxy, model, events, protocol):
    model.script, proxy = [Hold(Say("Never finished"))], make_proxy(protocol)
    answer = asyncio.create_task(ask(proxy, protocol))
    await events.until("answer_token")
    answer.cancel()
    await asyncio.wait([answer])
    (response,) = events.of("model_response")
    assert (response["stopReason"], response["usage"]["estimated"]) == ("interrupted", True)
    assert response["usage"]["inputTokens"] == proxy.usage.input_tokens > 50


async def test_usage_is_estimated_when_the_provider_reports_none(make_proxy, model, events, protocol):
    model.script, model.usage = [Say("x" * 300)], False
    await ask(make_proxy(protocol), protocol)
    expected = {"inputTokens": len(model.requests[0].raw) // 3, "outputTokens": 100, "cachedTokens": 0}
    assert events.of("model_response")[0]["usage"] == expected | {"estimated": True}


async def test_cache_markers_end_the_prompt_and_the_conversation(make_proxy, model):
    model.script = [QUERY, QUERY, Say("Done.")]
    await converse(make_proxy())
    unmarked = [r.raw.replace(b',"cache_control":{"type":"ephemeral"}', b"") for r in model.requests]
    assert unmarked[2].startswith(unmarked[1][:-2])
    for request in model.requests:
        assert request.raw.count(b"cache_control") == 2
        assert "cache_control" in request.body["system"][0]
        assert "cache_control" in request.body["messages"][-1]["content"][-1]


@pytest.mark.parametrize(
    ("name", "adaptive"),
    [
        ("claude-sonnet-5-5", True),
        ("us.anthropic.claude-opus-4-6-v1", True),
        ("claude-fable-5", True),
        ("claude-haiku-4-5-20251001", False),
        ("claude-opus-4-20250514", False),
        ("deepseek-v4-pro", False),
    ],
)
async def test_thinking_suits_the_real_model(make_proxy, model, name, adaptive):
    model.script = [Say("Yes.")]
    body = sdk_body("messages") | {"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}
    await send(make_proxy(provider=provider_at(model, CLAUDE_MODEL=name)), "messages", body)
    assert ("thinking" in model.requests[0].body, "output_config" in model.requests[0].body) == (adaptive, False)


async def test_a_call_to_another_tool_is_logged_as_denied(make_proxy, model, events, protocol):
    model.script = [Call("bash", {"command": "id"}, raw=True), Say("I cannot.")]
    await converse(make_proxy(protocol), protocol)
    assert [(e["subject"], e["decision"]) for e in events.of("permission")] == [("bash", "deny")]


async def test_at_the_turn_budget_the_model_must_conclude(make_proxy, model, protocol):
    model.script, proxy = [QUERY, QUERY, [Say("So far, a sleep."), QUERY]], make_proxy(protocol, max_turns=3)
    history = await converse(proxy, protocol)
    assert (proxy.partial, proxy.conclusion, history[-1].kind) == ("turn_budget", "So far, a sleep.", "text")
    assert ["tool_choice" in request.body for request in model.requests] == [False, False, True]
    assert "Write the final answer now" in model.requests[-1].prompts[-1]
    with pytest.raises(GatewayError, match="budget"):
        await ask(proxy, protocol)


def spendthrift(request):
    """Writes all that it is allowed to."""
    words = Say(["x"] * (request.body["max_tokens"] - 2))
    return words if "tool_choice" in request.body else [words, QUERY]


@pytest.mark.parametrize("budget", [1500, 4000, 9000])
async def test_a_run_stays_within_its_token_budget(make_proxy, model, budget):
    model.script = [spendthrift] * 50
    provider = provider_at(model, CLAUDE_MAX_OUTPUT_TOKENS="700")
    proxy = make_proxy(provider=provider, max_turns=50, max_tokens=budget)
    await converse(proxy, result="row " * 500)
    assert (proxy.partial, bool(proxy.conclusion)) == ("token_budget", True)
    assert budget / 3 < proxy.usage.input_tokens + proxy.usage.output_tokens <= budget


async def test_a_run_stays_within_its_dollar_budget(make_proxy, model):
    prices = {"maxBudgetUsd": 0.05, "inputUsdPerMtok": 3, "outputUsdPerMtok": 15, "maxOutputTokens": 500}
    model.script = [spendthrift] * 50
    proxy = make_proxy(provider=replace(provider_at(model), tuning=Tuning(**prices)), max_turns=50)
    await converse(proxy)
    assert (proxy.partial, bool(proxy.conclusion)) == ("cost_budget", True)
    assert 0.02 < (proxy.usage.input_tokens * 3 + proxy.usage.output_tokens * 15) / 1e6 <= 0.05


async def test_a_budget_too_small_for_one_call_is_an_error(make_proxy, model):
    with pytest.raises(GatewayError) as caught:
        await ask(make_proxy(max_tokens=100))
    assert (caught.value.code, caught.value.status, model.requests) == ("RUN_BUDGET_EXCEEDED", 429, [])


async def test_parallel_requests_cannot_outspend_the_budget(make_proxy, model):
    model.script, proxy = [spendthrift] * 40, make_proxy(max_turns=100, max_tokens=5000)
    outcomes = await asyncio.gather(*(ask(proxy) for _ in range(40)), return_exceptions=True)
    codes = {outcome.code for outcome in outcomes if isinstance(outcome, Exception)}
    assert codes == {"RUN_BUDGET_EXCEEDED", "MODEL_REQUEST_REFUSED"}
    assert proxy.usage.input_tokens + proxy.usage.output_tokens <= 5000


async def test_an_answer_cut_at_the_output_limit_is_partial(make_proxy, model, events, protocol):
    model.script, proxy = [Say("The cause is", truncated=True)], make_proxy(protocol)
    await ask(proxy, protocol)
    assert (proxy.conclusion, proxy.partial) == ("The cause is", "output_budget")
    assert events.of("model_response")[0]["stopReason"] == "max_tokens"


async def test_no_answer_is_an_error(make_proxy, model, protocol):
    model.script = [Say(" ")]
    with pytest.raises(GatewayError, match="without an answer"):
        await ask(make_proxy(protocol), protocol)


async def test_old_results_make_room_and_stay_removed(make_proxy, model, protocol):
    model.script = [QUERY] * 12 + [Say("Done.")]
    proxy = make_proxy(protocol, max_turns=20, changes={"budgets": {"context_tokens": 10_000}})
    await converse(proxy, protocol, result="r" * 3000)
    assert max(len(request.raw) for request in model.requests) <= 30_000
    removed = [request.tool_results.count(ELIDED) for request in model.requests]
    assert len(set(removed)) <= 3 and removed == sorted(removed) and removed[-1] > 0
    assert model.requests[-1].tool_results[-1] == "r" * 3000


async def test_a_long_session_loses_its_oldest_questions(make_proxy, model):
    model.script = [Say("Yes.")]
    history = [part for n in range(40) for part in (Part("prompt", f"{n} " + "q" * 2000), Part("text", "An answer."))]
    await ask(make_proxy(changes={"budgets": {"context_tokens": 5000}}), history=[*history, QUESTION])
    (request,) = model.requests
    assert (len(request.raw) <= 15_000, request.history[0]["role"]) == (True, "user")
    assert (request.prompts[-2][:2], request.prompts[-1]) == ("39", QUESTION.text)


async def test_a_result_larger_than_the_context_is_shortened(make_proxy, model):
    model.script = [QUERY, Say("Done.")]
    await converse(make_proxy(changes={"budgets": {"context_tokens": 5000}}), result="行" * 50_000)
    assert 10_000 < len(model.requests[1].raw) <= 15_000
    assert model.requests[1].tool_results[0].endswith("行" + SHORTENED)


async def test_a_small_models_window_holds_the_request_and_the_reply(make_proxy, model):
    model.script = [QUERY, Say("Done.")]
    await converse(make_proxy(provider=provider_at(model, CLAUDE_CONTEXT_WINDOW="8000")), result="r" * 50_000)
    assert 7000 < len(model.requests[1].raw) / 3 + model.requests[1].body["max_tokens"] <= 8000


async def test_a_question_larger_than_the_context_is_an_error(make_proxy):
    with pytest.raises(GatewayError, match="500 tokens"):
        await ask(make_proxy(changes={"budgets": {"context_tokens": 500}}), history=[Part("prompt", "q" * 9000)])


async def test_thoughts_sealed_to_an_earlier_prompt_are_left_out(make_proxy, model):
    stale = Fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block.")
    model.script, proxy = [stale, Say("One."), Say("Two.")], make_proxy()
    history = [QUESTION, Part("thought", "Old.", seal="old"), Part("text", "Before."), QUESTION]
    await ask(proxy, history=history)
    await ask(proxy, history=[*history, Part("thought", "New.", seal="new"), Part("text", "One."), QUESTION])
    assert [(b"Old." in r.raw, b"New." in r.raw) for r in model.requests] == [
        (True, False),
        (False, False),
        (False, True),
    ]


async def test_a_subagent_shares_the_budget_and_leaves_the_last_turn(make_proxy, model, events):
    model.script, proxy = [Say("A detail."), Say("The answer.")], make_proxy(max_turns=2, extra_tools=("Agent",))
    await ask(proxy, system=SUBAGENT_MARK)
    assert (proxy.conclusion, events.of("answer_token")) == ("", [])
    assert (await ask(proxy, system=SUBAGENT_MARK))[0].text == "The budget is spent."
    await ask(proxy)
    assert [request.tools for request in model.requests] == [[SQL], [SQL, "Agent"]]
    assert [event["purpose"] for event in events.of("model_request")] == ["subagent", "analysis"]
    assert proxy.conclusion == "The answer."
