"""Triage of real runs, over HTTP."""

import json
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest

from gateway.analysis import report
from gateway.analysis.survey import Identity
from gateway.client import AGENT
from gateway.errors import GatewayError
from gateway.providers.environment import Environment
from gateway.sessions import records
from gateway.triage.source import find_source
from tests.api.test_providers import ROUTE, SECRET, add, edit, refusal
from tests.harness import EXAMPLE
from tests.scripted_model import Fail, Say, ScriptedModel

TRACKER = "https://tracker.invalid/org/repo"
QUESTION = "Why was the Zebra launch slow?"
#: Its number is in no evidence, which is a signal.
ANSWER = Say("The okapi took 7777 ms.")
CANDIDATE = {
    "decision": "report",
    "ownership": "claim_check",
    "confidence": "medium",
    "title": "A number has no citation",
    "agentAssessment": "``` ![x](https://outside.invalid/x) @someone",
    "basisSignalIds": ["s1"],
}


def verdict(*candidates):
    return Say(f"```json\n{json.dumps({'candidates': candidates})}\n```")


@pytest.fixture(scope="module")
def model():
    with ScriptedModel(stateless=True) as server:
        yield server


@pytest.fixture(scope="module")
def gateway(start_gateway, model):
    return start_gateway(env=model.env() | {"SMARTPERFETTO_EXTERNAL_ISSUE_URL": TRACKER + "/issues/"})


@pytest.fixture(scope="module")
def analyse(gateway, model):
    trace = gateway.upload(EXAMPLE, name="zebra-launch.trace")

    def analyse(provider_id=None, **settings):
        model.script = [ANSWER]
        run = gateway.client.analyze(trace, QUESTION, mode="fast", provider_id=provider_id, **settings)
        list(gateway.client.events(run))
        return run

    return analyse


@pytest.fixture(scope="module")
def claude(analyse):
    """A run on the environment's provider."""
    return analyse()


@pytest.fixture(scope="module")
def profile(gateway, model):
    return add(gateway.client, model.url, agentRuntime="openai-agents-sdk", openaiProtocol="responses")


@pytest.fixture(scope="module")
def openai(analyse, profile):
    return analyse(profile)


@pytest.fixture
def step(gateway, model, claude, openai):
    model.script, model.requests = [verdict(CANDIDATE)], []

    def step(run, name, **body):
        path = name if name == "feedback" else f"external-issue/{name}"
        return gateway.client.request("POST", f"{AGENT}/{run.session_id}/{path}", json={"runId": run.run_id} | body)

    return step


@pytest.fixture
def fallback(step, model):
    """The reason for a run's fallback, once it is clear that no model was asked and none is credited."""

    def reason(run):
        asked = len(model.requests)
        review, opportunity = step(run, "review"), step(run, "opportunity")
        assert (review["source"], "model" in review, len(model.requests)) == ("deterministic_fallback", False, asked)
        assert {(c["decision"], c["agentAssessment"]) for c in review["candidates"]} <= {("needs_verification", "")}
        assert (opportunity["agentReviewAvailable"], opportunity["agentReviewUnavailableReason"]) == (
            False,
            review["fallbackReason"],
        )
        return review["fallbackReason"]

    return reason


def draft(step, run, review, **changes):
    return step(run, "draft", **{"review": review, "candidateId": "c1", "sensitiveDataReviewed": True} | changes)


@pytest.mark.parametrize(("which", "path"), [("claude", "/v1/messages"), ("openai", "/v1/chat/completions")])
def test_the_pinned_model_reviews_signals_and_nothing_else(gateway, model, step, request, monkeypatch, which, path):
    for name in "ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS", "OPENAI_ORG_ID", "ANTHROPIC_AUTH_TOKEN":
        monkeypatch.setenv(name, "x-operator: okapi")
    run, client = request.getfixturevalue(which), gateway.client
    opportunity = step(run, "opportunity")
    assert (opportunity["status"], opportunity["signals"][0]["kind"], model.requests) == (
        "available",
        "unsupported_claim",
        [],
    )
    spent = client.request("GET", "/api/usage")["days"][0]["inputTokens"]
    with ScriptedModel() as other:
        client.request("POST", f"{ROUTE}/{add(client, other.url)}/activate")
        review = step(run, "review")
        client.request("POST", f"{ROUTE}/deactivate")
    (sent,) = model.requests
    assert (review["source"], review["model"], other.requests) == ("agent", sent.body["model"], [])
    assert (sent.path, sent.tools, json.loads(sent.prompts[0])) == (path, [], {"signals": opportunity["signals"]})
    assert not [word for word in ("zebra", "okapi", "7777") if word in f"{sent.raw} {sent.headers}".lower()]
    logged = [s["data"] for s in client.trajectory(run.session_id, type="model_request")["steps"]]
    assert (logged[-1]["purpose"], logged[-1]["body"]) == ("triage", sent.body)
    assert client.request("GET", "/api/usage")["days"][0]["inputTokens"] == spent + len(sent.raw) // 4
    assert list(client.events(run))[-2].type == "analysis_completed"


def test_a_changed_or_deleted_provider_is_not_asked(gateway, model, step, fallback, analyse, profile, openai):
    edit(gateway.client, profile, name="Renamed")
    assert step(openai, "opportunity")["agentReviewAvailable"]
    for patch, undo in (
        ({"tuning": {"maxTurns": 3}}, {"tuning": None}),
        ({"models": {"primary": "other"}}, {"models": {"primary": "m"}}),
        ({"connection": {"apiKey": "rotated"}}, None),
    ):
        edit(gateway.client, profile, **patch)
        assert fallback(openai) == "provider_snapshot_changed"
        if undo:
            edit(gateway.client, profile, **undo)
            assert step(openai, "opportunity")["agentReviewAvailable"]
    later = analyse(session_id=openai.session_id)
    assert (fallback(openai), step(later, "opportunity")["agentReviewAvailable"]) == ("provider_snapshot_changed", True)
    edit(gateway.client, profile, connection={"apiKey": SECRET})


def test_a_deleted_provider(gateway, fallback, openai, profile):
    vault = gateway.service.store.vault("default")
    kept = vault.get("provider", profile).data
    gateway.client.request("DELETE", f"{ROUTE}/{profile}")
    assert fallback(openai) == "provider_not_found"
    vault.put("provider", profile, kept)


def test_credentials_that_are_gone_or_rejected(gateway, model, step, fallback, claude, monkeypatch):
    model.script = [Fail(401)]
    assert step(claude, "review")["fallbackReason"] == "provider_credentials_unavailable"
    monkeypatch.setattr(gateway.service.providers, "_environment", Environment({}))
    assert fallback(claude) == "provider_credentials_unavailable"


def test_another_runtime(gateway, model, fallback, analyse):
    id = add(gateway.client, model.url, agentRuntime="pi-agent-core", piAgentCoreModelJson="{}")
    assert fallback(analyse(id)) == "runtime_not_supported"


def test_a_run_with_no_model_and_nothing_wrong_until_the_user_says_so(step, fallback, analyse):
    run = analyse("none")
    assert step(run, "opportunity")["status"] == "not_needed"
    assert refusal(step, run, "review") == (409, "NOTHING_TO_REVIEW")
    step(run, "feedback", rating="negative", comment=f"Wrong for zebra-launch.trace. Mail a@b.invalid, key {SECRET}")
    assert fallback(run) == "legacy_provider_pin_missing"
    made = draft(step, run, step(run, "review"))
    assert "Not reviewed by a model" in made["body"] and "Assessment" not in made["body"]
    assert "Wrong for [name]. Mail [email], key [secret]" in made["body"]
    step(run, "feedback", rating="positive")
    assert step(run, "opportunity")["status"] == "not_needed"


def test_a_private_run(gateway, step, fallback, analyse, tmp_path):
    (tmp_path / "Main.java").write_text("class Main {}")
    source = gateway.smp("codebase", "add", tmp_path).stdout.strip()
    run = analyse(options={"codebaseIds": [source]})
    step(run, "feedback", rating="negative")
    assert (fallback(run), step(run, "opportunity")["status"], step(run, "review")["signals"]) == (
        "private_analysis",
        "disabled",
        [],
    )
    assert refusal(draft, step, run, step(run, "review")) == (403, "PRIVATE_ANALYSIS")


@pytest.mark.parametrize(
    "reply",
    [
        Say("It looks fine to me."),
        verdict(),
        verdict(*[CANDIDATE] * 4),
        verdict(CANDIDATE | {"basisSignalIds": ["s99"]}),
        verdict(CANDIDATE | {"userQuestions": ["a?", "b?", "c?"]}),
        Fail(500),
    ],
)
def test_an_invalid_review_is_not_shown_as_the_agents(model, step, claude, reply):
    model.script = [reply]
    review = step(claude, "review")
    assert (review["source"], review["fallbackReason"], "model" in review) == (
        "deterministic_fallback",
        "agent_invalid",
        False,
    )
    assert review["candidates"][0]["decision"] == "needs_verification"


def test_a_draft_is_a_link_that_the_user_submits(step, claude, openai):
    made = draft(step, claude, step(claude, "review"), answers=["See /home/me/app and com.example.app"])
    link = urlsplit(made["githubUrl"])
    assert (made["githubUrl"].split("?")[0], made["notSubmitted"]) == (TRACKER + "/issues/new", True)
    assert parse_qs(link.query) == {"title": [CANDIDATE["title"]], "body": [made["body"]]}
    assert made["redactions"] == {"url": 1, "path": 1, "name": 1}
    assert "@someone" not in "".join(made["body"].split("```")[::2])
    assert draft(step, openai, step(openai, "review"))["fingerprint"] == made["fingerprint"]


def test_a_long_draft_still_fits_a_link(step, claude):
    made = draft(step, claude, step(claude, "review"), answers=["很慢" * 1000])
    assert len(made["githubUrl"]) <= 7500 and "很慢" * 1000 in made["body"] and "Shortened" in made["githubUrl"]


def test_what_a_draft_refuses(model, step, claude, openai):
    others = (
        CANDIDATE | {"decision": "not_reportable"},
        CANDIDATE | {"decision": "needs_user_input", "userQuestions": ["When?"]},
    )
    model.script = [verdict(CANDIDATE, *others)]
    review = step(claude, "review")
    for changes, code in (
        ({"review": review | {"model": "a better one"}}, "REVIEW_NOT_ATTESTED"),
        ({"review": review | {"serverAttestation": "é"}}, "REVIEW_NOT_ATTESTED"),
        ({"review": step(openai, "review")}, "REVIEW_NOT_ATTESTED"),
        ({"candidateId": "c4"}, "CANDIDATE_NOT_FOUND"),
        ({"candidateId": "c2"}, "CANDIDATE_NOT_REPORTABLE"),
        ({"candidateId": "c3", "answers": [" "]}, "ANSWERS_REQUIRED"),
        ({"sensitiveDataReviewed": False}, "SENSITIVE_DATA_REVIEW_REQUIRED"),
        ({"securitySensitive": True}, "PRIVATE_SECURITY_ADVISORY_REQUIRED"),
        ({"answers": ["It leaked my API key"]}, "PRIVATE_SECURITY_ADVISORY_REQUIRED"),
    ):
        assert refusal(draft, step, claude, **{"review": review} | changes)[1] == code
    assert "When?\nAlways" in draft(step, claude, review, candidateId="c3", answers=["Always"])["body"]


def test_a_report_that_could_not_be_made_is_a_signal(step, analyse, monkeypatch):
    def broken(result):
        raise GatewayError("NO_REPORT", "The report failed.")

    monkeypatch.setattr(report, "render", broken)
    (signal,) = step(analyse("none"), "opportunity")["signals"]
    assert (signal["kind"], signal["references"]) == ("report_generation_failed", ["NO_REPORT"])


def test_the_other_signals_hold_no_name_from_the_trace(gateway, claude):
    source = find_source(gateway.service.store.vault("default"), claude.session_id, None)
    result = source.result.model_copy(deep=True)
    result.skill_errors, result.scene_confident = {"startup": "no such column: zebra"}, False
    result.identity_resolutions, result.termination_reason = (
        [Identity(target="zebra", status="ambiguous")],
        "turn_budget",
    )
    result.findings, result.claim_verification_result.claim_results[0].status = [], "agent_query"
    for table in result.evidence:
        table.data.rows = []
    signals = replace(source, result=result).signals()
    kinds = (
        "skill_error partial_quality_gate identity_unresolved uncertain_claim skill_empty_result low_scene_confidence"
    )
    assert [signal.kind for signal in signals] == kinds.split() and "zebra" not in str(signals)


def test_feedback_goes_with_its_session(gateway, step, analyse):
    run, vault = analyse("none"), gateway.service.store.vault("default")
    step(run, "feedback", rating="negative")
    assert vault.get("feedback", records.latest_run(vault, run.session_id).id)
    gateway.client.request("DELETE", f"{AGENT}/{run.session_id}")
    assert vault.get("feedback", run.run_id) is None


def test_the_command(gateway, step, claude):
    shown = gateway.smp("feedback", claude.session_id, input="")
    assert (shown.stdout, "Reviewed by scripted-model" in shown.stderr, "--reviewed" in shown.stderr) == (
        "",
        True,
        True,
    )
    drafted = gateway.smp("feedback", claude.session_id, "--reviewed", "--answer", "Every time.", input="")
    assert drafted.stdout.startswith(f"# {CANDIDATE['title']}") and "Every time." in drafted.stdout
    assert f"{TRACKER}/issues/new?title=" in drafted.stderr
