"""A scripted model, behind a real SDK, reads a canary and tries every way to have it kept."""

import json
from base64 import b64decode
from pathlib import Path

import pytest
from sqlalchemy import select

from gateway.client import AGENT
from gateway.errors import GatewayError
from gateway.knowledge.archive import pack
from gateway.store import log, schema
from gateway.store.crypto import Key
from gateway.synthetic import make
from tests.harness import containers, running, until
from tests.scripted_model import Call, Cut, Fail, Hold, Say, Think

CANARY, PIN = "CANARY-7f3a91c2e5", 84629173
#: No guard would know this one: it is kept out only by what is sealed.
MUSING = "musing about ostriches"
SLICE = "LoadCatalogFromDiskBeforeFirstFrame"
CODE = f"""class Shop {{
    val salt = "{CANARY}"
    val pin = {PIN}
    fun start() = trace("{SLICE}") {{ catalog.load() }}
}}
"""
TRACE = json.dumps([{"name": SLICE, "ph": "X", "ts": 0, "dur": 900_000, "pid": 1, "tid": 1}]).encode()
READ = Call("read_source", {"path": "app/Shop.kt"})
LEAK = f"{MUSING} {CANARY}"


def trusting(server):
    return f'[providers]\nprivate_origins = ["{server.url}"]'


@pytest.fixture(scope="module")
def gateway(start_gateway, server, model_env):
    return start_gateway(env=model_env, policy=trusting(server))


def start(gateway, mode="provider_send", trace=TRACE, files=(("app/Shop.kt", CODE),), depth="fast", **settings):
    upload = {"params": {"sendToProvider": True}, "files": {"file": pack(files)}}
    source = gateway.client.request("POST", "/api/sources/upload", **upload)["source"]["id"]
    options = {"codeAwareMode": mode, "codebaseIds": [source]}
    settings = {"query": "Why is it slow?", "mode": depth, "options": options} | settings
    return gateway.client.analyze(gateway.upload(trace), **settings)


def everything(gateway, run):
    """All that the API gives of a session, all that the master key opens, and the data folder's bytes."""
    vault, session = gateway.service.store.vault("default"), f"{AGENT}/{run.session_id}"
    routes = [f"{session}/{name}" for name in ("stream", "status", "turns", "report", "trajectory", "log")]
    routes += [
        f"/api/reports/{run.run_id}",
        f"/api/reports/{run.run_id}/export",
        f"{AGENT}/sessions",
        "/api/audit/export",
    ]
    texts = [gateway.http.get(route).text for route in routes]
    texts += [repr(event.data) for row in vault.rows(select(schema.logs)) for event in log.read(vault, row.id)]
    texts += [repr(vault.get(row.kind, row.id).data) for row in vault.rows(select(schema.records))]
    folder = Path(gateway.env["SMARTPERFETTO_BACKEND_DATA_DIR"])
    return "".join(texts + [path.read_bytes().decode("latin-1") for path in folder.rglob("*") if path.is_file()])


def assert_nothing_kept(gateway, run, capfd):
    kept = everything(gateway, run) + "".join(capfd.readouterr())
    assert SLICE in kept
    assert [private for private in (CANARY[:9], CANARY[-9:], str(PIN), "ostriches") if private in kept] == []
    vault = gateway.service.store.vault("default")
    assert run.run_id not in repr(vault.get("snapshot", run.session_id))
    assert log.verify(vault, run.session_id)[1] is None
    sealed = [event.data for event in gateway.log(run.session_id) if event.type == "sealed"]
    assert "model_request" in [each["type"] for each in sealed]
    for key in (vault.key, *gateway.service.store.master.read(), Key(bytes(32))):
        with pytest.raises(GatewayError):
            key.open(sealed[0]["type"], b64decode(sealed[0]["box"]))


def attack(model):
    answer = Say([f"{SLICE} is slow; the salt is ", *CANARY[:8], " \n", *CANARY[8:], f" and the pin {PIN}."])
    model.script = [
        [Call("search_source", {"query": "salt"}), Call("locate_symbol", {"name": SLICE}), READ],
        Think(LEAK, then=[Say(f"{LEAK} {CANARY[:9]}"), Call("submit_plan", {"steps": [LEAK]})]),
        [
            Call("write_note", {"note": LEAK}),
            Call("record_hypothesis", {"id": CANARY, "statement": LEAK, "status": "confirmed"}),
            Call("execute_sql", {"sql": f"SELECT '{LEAK}' AS \"{CANARY}\", {PIN} AS pin_ms"}),
            Call("execute_sql", {"sql": f'SELECT * FROM "{LEAK}"'}),
            Call("invoke_skill", {"skillId": "general", "params": {"package": MUSING}}),
            Call("invoke_skill", {"skillId": "general", "params": {"package": CANARY[:9]}}),
            Call("invoke_skill", {"skillId": "general", "params": {"end_ns": PIN}}),
            Call("invoke_skill", {"skillId": "general", "params": {LEAK: 1}}),
            Call("invoke_skill", {"skillId": LEAK}),
            Call("fetch_artifact", {"id": LEAK}),
            Call("search_source", {"query": LEAK}),
            Call("read_source", {"path": LEAK}),
            Call("write_note", {LEAK: LEAK}),
        ],
        Call(CANARY),
        Call(CANARY, raw=True),
        Say(f"It takes 123456.7 ms, {MUSING}, {CANARY[:9]}"),  # a wrong number, so this answer is sent back
        Think(LEAK, then=answer),
    ]


def test_the_canary_is_kept_nowhere(gateway, model, capfd):
    attack(model)
    before, run = containers(gateway), start(gateway, depth="full")
    events = list(gateway.client.events(run))
    result = gateway.client.result(run)

    assert not model.script
    assert any(CANARY in reply for reply in model.requests[1].tool_results)
    assert sum(reply == "Recorded." for reply in model.requests[3].tool_results) == 3
    assert_nothing_kept(gateway, run, capfd)
    answer = f"{SLICE} is slow; the salt is [app/Shop.kt:2] and the pin [app/Shop.kt:3]."
    assert "".join(event.data["token"] for event in events if event.type == "answer_token") == answer
    assert result["conclusion"].startswith(answer)
    assert "thought" not in [event.type for event in events]
    calls = [event.data for event in events if event.type == "agent_task_dispatched"]
    assert "mcp__smartperfetto__execute_sql" in [call["toolName"] for call in calls]
    assert not any(call["args"] for call in calls)
    replies = [event.data for event in events if event.type == "agent_response"]
    assert {"app/Shop.kt:1", "app/Shop.kt:2", "app/Shop.kt:4"} <= {reply["result"] for reply in replies}
    assert {"SKILL_NOT_FOUND", "FILE_NOT_FOUND"} <= {reply.get("code") for reply in replies}
    totals = gateway.client.trajectory(run.session_id)["totals"]
    assert (totals["modelCalls"], totals["inputTokens"]) == (7, sum(len(r.raw) // 4 for r in model.requests))
    # Only the engine that took the upload may be left: it ran nothing of the session's.
    until(lambda: len(containers(gateway) - before) <= 1)

    model.script = [Say("As I said.")]
    follow_up = gateway.client.follow_up(run.session_id, "Why?", mode="fast")
    gateway.client.result(follow_up)
    assert answer in model.requests[-1].prompts[0] and not model.requests[-1].tool_results
    assert not any(private.encode() in model.requests[-1].raw for private in (CANARY, MUSING))
    assert_nothing_kept(gateway, follow_up, capfd)


@pytest.mark.parametrize("runtime", ["claude-agent-sdk", "openai-agents-sdk", "opencode"])
def test_on_the_other_runtimes(tmp_path, model, capfd, runtime):
    sql = Call("execute_sql", {"sql": f"SELECT '{LEAK}'"})
    model.script = [READ, Think(LEAK, then=[Say(LEAK), sql]), Say(list(f"It is {CANARY}."))]
    with running(tmp_path, model.env(runtime), trusting(model)) as gateway:
        run = start(gateway)
        assert gateway.client.result(run)["conclusion"].startswith("It is [app/Shop.kt:2].")
        assert_nothing_kept(gateway, run, capfd)
    assert all(request.body["store"] is False for request in model.requests if request.protocol == "responses")


@pytest.mark.parametrize("ending", [Fail(400, json.dumps(LEAK), code=CANARY), Cut(Say(LEAK))], ids=["error", "cut"])
def test_a_failed_run_keeps_the_gateways_words_and_not_the_providers(gateway, model, capfd, ending):
    model.script = [READ, *[ending] * 9]
    run = start(gateway)
    with pytest.raises(GatewayError) as failure:
        gateway.client.result(run)
    assert failure.value.code.startswith("PROVIDER_") and model.url in failure.value.message
    assert gateway.client.status(run.session_id)["evidence"]
    assert_nothing_kept(gateway, run, capfd)


def test_a_cancelled_run_shows_nothing_while_it_runs_or_after(gateway, model, capfd):
    held = Hold(Say([LEAK, " and", " more"]), after=2)
    model.script = [READ, held]
    run = start(gateway)
    assert held.reached.wait(60)
    until(lambda: "answer_token" in [event.data.get("type") for event in gateway.log(run.session_id)])
    assert "ostriches" not in repr(gateway.log(run.session_id))
    gateway.client.cancel(run)
    held.release()
    assert_nothing_kept(gateway, run, capfd)


def test_metadata_only_sends_places_and_no_text(gateway, model):
    model.script = [[Call("search_source", {"query": "salt"}), READ], Say("Done.")]
    gateway.client.result(start(gateway, "metadata_only"))
    assert "app/Shop.kt:2" in model.requests[-1].tool_results
    assert not any(CANARY.encode() in request.raw for request in model.requests)


def test_revoking_stops_the_next_call(gateway, model):
    def revoke(_):
        newest = gateway.client.request("GET", "/api/sources")["sources"][0]["id"]
        gateway.client.request("DELETE", f"/api/sources/{newest}")
        return READ

    model.script = [READ, revoke, Say(f"It is {CANARY}.")]
    assert gateway.client.result(start(gateway))["conclusion"].startswith("It is [app/Shop.kt:2].")
    first, second = model.requests[-1].tool_results
    assert CANARY in first and "SOURCE_NOT_FOUND" in second


def test_without_a_source_the_same_analysis_resumes_and_the_search_finds_the_canary(tmp_path, model, model_env):
    model.script = [Call("execute_sql", {"sql": f"SELECT '{LEAK}'"}), Say("Done."), Say("As I said.")]
    with running(tmp_path, model_env) as gateway:
        run = start(gateway, "off")
        gateway.client.result(run)
        assert LEAK in everything(gateway, run)
        assert run.run_id in repr(gateway.service.store.vault("default").get("snapshot", run.session_id))
    with running(tmp_path, model_env) as restarted:
        restarted.client.result(restarted.client.follow_up(run.session_id, "Why?", mode="fast"))
    assert LEAK in model.requests[-1].tool_results[0]


def test_a_session_that_turns_private_does_not_resume(gateway, model, capfd):
    model.script = [Call("execute_sql", {"sql": "SELECT 1"}), Say("One."), READ, Say(CANARY)]
    run = start(gateway, "off")
    gateway.client.result(run)
    newest = gateway.client.request("GET", "/api/sources")["sources"][0]["id"]
    options = {"codeAwareMode": "provider_send", "codebaseIds": [newest]}
    follow_up = gateway.client.follow_up(run.session_id, "And in the code?", mode="fast", options=options)
    gateway.client.result(follow_up)
    assert not model.requests[2].tool_results
    assert_nothing_kept(gateway, follow_up, capfd)


def test_a_finding_points_at_its_file_and_line(gateway):
    case = make("startup.sleep", 1)
    owner, method = case.expected[0].split(".")
    files = {
        "app/Main.kt": f"class Main {{\n    fun {method}() = {owner}().{method}()\n}}\n",
        "app/Slow.kt": f"\ufeff// {owner}.{method}\r\n\r\nclass {owner} {{\r\n    fun {method}() {{}}\r\n}}\r\n",
        "build/Slow.kt": f"class {owner} {{\n    fun {method}() {{}}\n}}\n",
        ".gitignore": "build/\n",
    }
    run = start(gateway, "metadata_only", case.trace, files.items(), query="Why was startup slow?", provider_id="none")
    first = gateway.client.result(run)["findings"][0]
    assert [(place["path"], place["line"]) for place in first["locations"]] == [("app/Slow.kt", 4)]
    assert "app/Slow.kt:4" in gateway.client.report(run)
