"""An analysis from question to report: modes, tools, checks, comparison and follow-ups."""

import json
import re

import pytest

from gateway.client import AGENT
from gateway.errors import GatewayError
from gateway.model import Model
from tests.harness import EXAMPLE, TINY, running
from tests.scripted_model import Call, Fail, Say

WHY = "Why was startup slow?"
COUNT = Call("execute_sql", {"sql": "SELECT count(*) AS slices FROM slice"})
CORE = ["execute_sql", "lookup_sql_schema", "list_skills", "invoke_skill", "fetch_artifact", "owner_of"]


class Component(Model):
    name: str


async def owner_of(bench, args: Component) -> str:
    """Say which team owns a component."""
    if args.name == "bug":
        raise ValueError("a secret in an exception")
    return f"{args.name} belongs to the platform team"


@pytest.fixture(scope="module")
def gateway(start_gateway, model_env):
    return start_gateway(env=model_env, tools=[owner_of], policy="[budgets]\nfast_turns = 6\nfull_turns = 9")


@pytest.fixture(scope="module")
def trace(gateway):
    return gateway.upload(EXAMPLE)


def ask(gateway, trace, query=WHY, **settings):
    return gateway.client.result(gateway.client.analyze(trace, query, **settings))


def tools_of(request):
    return [name.rpartition("__")[2] for name in request.tools]


def test_an_easy_question_takes_one_small_call_that_holds_the_findings(gateway, trace, model):
    model.script = [Say("See the findings.")]
    result = ask(gateway, trace, provider_id="environment")
    (request,) = model.requests
    assert (result["mode"], result["rounds"], result["modelUsed"]) == ("fast", 1, True)
    assert result["findings"][0]["title"] in request.prompts[0]
    assert tools_of(request) == CORE
    assert len(request.raw) < 15_000


def test_each_tool_answers_from_the_trace(gateway, trace, model):
    model.script = [
        [
            Call("execute_sql", {"sql": "SELECT startup_type FROM android_startups"}),
            Call("lookup_sql_schema", {"query": "android_startups"}),
            Call("list_skills", {}),
            Call("invoke_skill", {"skillId": "startup"}),
            Call("owner_of", {"name": "camera"}),
        ],
        Call(
            "execute_sql",
            {"sql": "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n) SELECT i, 'row' || i FROM n"},
        ),
        Call("fetch_artifact", {"id": "sql.2", "offset": 998}),
        Say("Done."),
    ]
    result = ask(gateway, trace, mode="fast")
    rows, schema, skills, skill, owner, endless, rest = model.requests[-1].tool_results
    assert '"cold"' in rows and "startup_id" in schema and "startup(" in skills and "platform team" in owner
    assert result["findings"][0]["title"] in skill
    assert len(endless) < 7000 and "row999" not in endless and "row999" in rest


def test_a_number_is_verified_only_against_a_skills_rows(gateway, trace, model):
    def cite(request):
        value, ref = re.search(r"([\d.]+) ms.*?(\[\S+#\d+])", request.prompts[0].partition("Findings")[2]).groups()
        return Say(f"It took {value} ms {ref}. Also 77.7 ms [sql.1#0]. And 31337.5 ms {ref}.")

    model.script = [Call("execute_sql", {"sql": "SELECT 77.7 AS made_up_ms"}), cite]
    claims = ask(gateway, trace, mode="fast")["claimVerificationResult"]
    assert [claim["status"] for claim in claims["claimResults"]] == ["verified", "agent_query", "mismatch"]


def test_full_mode_gates_sql_on_a_plan_keeps_notes_and_repairs_once(gateway, trace, model):
    model.script = [
        COUNT,
        Call("submit_plan", {"steps": ["count the slices"]}),
        [COUNT, Call("write_note", {"note": "a note"}), *(Call("record_hypothesis", {"statement": s}) for s in "ab")],
        Say("It took 31337.5 ms."),
        Say("It took 31338.5 ms."),
    ]
    result = ask(gateway, trace, mode="full")
    refused, _, counted, *_ = model.requests[-1].tool_results
    assert "PLAN_REQUIRED" in refused and "sql.1" in counted
    assert len(model.requests) == 5 and "31337.5" in model.requests[-1].prompts[-1]
    assert (result["analysisPlan"], result["analysisNotes"]) == (["count the slices"], ["a note"])
    assert sorted(hypothesis["statement"] for hypothesis in result["hypotheses"]) == ["a", "b"]
    assert result["claimVerificationResult"]["unsupportedClaimCount"] == 1
    assert len(model.requests[0].raw) < 15_000


@pytest.mark.parametrize(("mode", "turns"), [("fast", 6), ("full", 9)])
def test_at_its_turn_budget_a_run_concludes_and_is_marked_partial(gateway, trace, model, mode, turns):
    model.script = [Call("list_skills", {})] * (turns - 1) + [Say("What I have so far.")]
    result = ask(gateway, trace, mode=mode)
    assert (result["partial"], result["terminationReason"], result["rounds"]) == (True, "turn_budget", turns)


@pytest.mark.parametrize(("verdict", "mode"), [(Say("fast"), "fast"), (Say("hmm"), "full"), (Fail(400), "full")])
def test_a_light_model_routes_what_the_rules_cannot(start_gateway, server, model, verdict, mode):
    gateway = start_gateway(env=server.env("openai-agents-sdk") | {"OPENAI_LIGHT_MODEL": "small"})
    model.script = [verdict, Say("An answer."), Say("An answer.")]
    assert ask(gateway, gateway.upload(), "List the distinct names")["mode"] == mode
    assert (model.requests[0].body["model"], model.requests[0].tools) == ("small", [])


def test_a_sessions_definitions_reach_no_skill_and_no_other_session(gateway, model):
    trace = gateway.upload(TINY)
    forge = "DROP VIEW slice; CREATE VIEW slice AS SELECT 'forged' AS name; SELECT name FROM slice"
    model.script = [
        Call("execute_sql", {"sql": forge}),
        Call("invoke_skill", {"skillId": "general", "params": {"start_ns": 0}}),
        Say("Done."),
        Call("execute_sql", {"sql": "SELECT name FROM slice"}),
        Say("Done."),
    ]
    ask(gateway, trace, mode="fast")
    forged, skill = model.requests[-1].tool_results
    ask(gateway, trace, mode="fast")
    assert "forged" in forged and "work" in skill and "forged" not in skill
    assert '"work"' in model.requests[-1].tool_results[0]


def test_a_comparison_keeps_its_reference_even_in_fast_mode(gateway, trace, model):
    reference, other = gateway.upload(TINY), gateway.upload(TINY)
    on_reference = Call("execute_sql", {"sql": "SELECT name FROM slice", "trace": "reference"})
    model.script = [on_reference, Say("First."), on_reference, Say("Second.")]
    first = ask(gateway, trace, mode="fast", reference_trace_id=reference)
    second = ask(gateway, trace, mode="fast", session_id=first["sessionId"])
    assert first["comparisonReportSection"] and second["comparisonReportSection"]
    assert all('"work"' in rows for rows in model.requests[-1].tool_results)
    with pytest.raises(GatewayError) as refusal:
        ask(gateway, trace, session_id=first["sessionId"], reference_trace_id=other)
    assert refusal.value.code == "REFERENCE_TRACE_MISMATCH"
    gateway.client.request("DELETE", f"/api/traces/{reference}")
    with pytest.raises(GatewayError) as refusal:
        ask(gateway, trace, session_id=first["sessionId"])
    assert refusal.value.code == "REFERENCE_TRACE_NOT_UPLOADED"


def test_a_selection_narrows_the_analysis(gateway):
    two = [
        {"name": name, "ph": "X", "ts": ts, "dur": 9000, "pid": 1, "tid": 1}
        for name, ts in (("early", 0), ("late", 10_000))
    ]
    trace = gateway.upload(json.dumps(two).encode())
    for selection in (
        {"kind": "area", "startNs": "10000000", "endNs": 19_000_000},
        {"kind": "track_event", "eventId": 1},
    ):
        titles = str(
            [f["title"] for f in ask(gateway, trace, "Why slow?", provider_id="none", selection=selection)["findings"]]
        )
        assert "late" in titles and "early" not in titles


def test_a_range_outside_the_trace_is_refused(gateway, trace):
    with pytest.raises(GatewayError, match="outside the trace"):
        ask(gateway, trace, provider_id="none", selection={"kind": "area", "startNs": 1, "endNs": 2})


def test_a_follow_up_keeps_the_package_and_the_language(gateway, trace):
    options = {"packageName": "org.sample.reader", "outputLanguage": "zh-CN"}
    session = ask(gateway, trace, provider_id="none", options=options)["sessionId"]
    kept = ask(gateway, trace, "And why?", session_id=session)
    assert (kept["language"], kept["scope"]) == ("zh-CN", {"package": "org.sample.reader"})
    assert ask(gateway, trace, "And the others?", session_id=session, options={"packageName": ""})["scope"] == {}


@pytest.mark.parametrize("repair", [Fail(401), Say("It took", truncated=True)])
def test_the_first_answer_stands_if_its_repair_fails(gateway, trace, model, repair):
    model.script = [Say("It took 31337.5 ms."), repair]
    result = ask(gateway, trace, mode="full")
    assert (result["answer"], result["terminationReason"]) == ("It took 31337.5 ms.", "repair_failed")


def test_a_trace_deleted_in_mid_run_is_not_called_damaged(gateway, model):
    trace = gateway.upload()
    model.script = [lambda _: gateway.http.delete(f"/api/traces/{trace}") and COUNT, Say("Done.")]
    ask(gateway, trace, mode="fast")
    assert "TRACE_NOT_UPLOADED" in model.requests[-1].tool_results[0]


def test_the_log_grows_with_the_conversation_and_rebuilds_every_request(gateway, trace, model):
    model.script = [step for n in range(4) for step in (COUNT, Say(f"Answer {'x' * 3000}."))]
    session = ask(gateway, trace, mode="fast")["sessionId"]
    for _ in range(3):
        gateway.client.result(gateway.client.follow_up(session, "And then?", mode="fast"))
    logged = [event for event in gateway.log(session) if event.type == "model_request"]
    assert sum(len(json.dumps(event.data)) for event in logged) < 2 * len(model.requests[-1].raw)
    steps = gateway.client.trajectory(session, type="model_request")
    assert [step["data"]["body"] for step in steps["steps"]] == [request.body for request in model.requests]
    assert (steps["totals"]["modelCalls"], steps["totals"]["toolCalls"]) == (8, 4)
    assert sum(window["inputTokens"] for window in steps["windows"]) == steps["totals"]["inputTokens"] > 0


def test_a_follow_up_works_after_a_restart_with_or_without_opaque_state(tmp_path, model_env, model):
    model.script = [COUNT, Say("The first answer."), Say("The second answer."), Say("The third answer.")]
    with running(tmp_path, model_env) as gateway:
        session = ask(gateway, gateway.upload(), "The first question", mode="fast")["sessionId"]
    with running(tmp_path, model_env) as gateway:
        assert gateway.client.request("POST", f"{AGENT}/resume", json={"sessionId": session})["turnCount"] == 1
        gateway.client.result(gateway.client.follow_up(session, "The second question", mode="fast"))
        assert "sql.1" in model.requests[-1].tool_results[0]
        gateway.service.store.vault("default").delete("snapshot", session)
        gateway.client.result(gateway.client.follow_up(session, "The third question", mode="fast"))
        (rebuilt,) = model.requests[-1].prompts
        assert all(f"The {text}" in rebuilt for text in ("first question", "first answer", "second answer"))
        assert not model.requests[-1].tool_results


def test_a_session_without_a_model_stays_without(gateway, trace, model):
    first = ask(gateway, trace, provider_id="none")
    second = ask(gateway, trace, session_id=first["sessionId"])
    assert (first["modelUsed"], second["modelUsed"], model.requests) == (False, False, [])


def test_the_policy_decides_the_tools(start_gateway, model_env, model):
    gateway = start_gateway(env=model_env, policy='[agent]\ntools = ["*_skill*"]')
    model.script = [COUNT, Say("Done.")]
    session = ask(gateway, gateway.upload(), mode="fast")["sessionId"]
    assert tools_of(model.requests[0]) == ["list_skills", "invoke_skill"]
    assert gateway.client.trajectory(session)["totals"]["denials"] == 1


def test_a_fault_ends_the_run_and_its_text_goes_nowhere(gateway, trace, model, capfd):
    model.script = [Call("owner_of", {"name": "bug"})]
    with pytest.raises(GatewayError) as failure:
        ask(gateway, trace, mode="fast")
    assert failure.value.code == "INTERNAL_ERROR"
    assert "a secret" not in failure.value.message + capfd.readouterr().err
