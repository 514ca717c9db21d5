"""One contract for every runtime: the real SDK in a real sandbox, through the whole gateway, over HTTP.

A sandbox is slow to start, so most tests of a runtime are follow-ups in one session. None depends on another.
"""

import io
import json
import zipfile
from contextlib import ExitStack, contextmanager
from itertools import groupby

import pytest

from gateway.agents.agent import Agent
from gateway.errors import GatewayError
from gateway.model import Model
from gateway.sandbox.docker import RUN_LABEL
from gateway.sessions import memory
from gateway.sessions.tools import CORE, NOTEBOOK
from tests.harness import running, until
from tests.scripted_model import PREFIX, Call, Cut, Hold, Say, ScriptedModel, Think

CLAUDE, OPENAI, PI, OPENCODE = "claude-agent-sdk", "openai-agents-sdk", "pi-agent-core", "opencode"
USUAL = [(CLAUDE, "messages"), (OPENAI, "responses"), (PI, "chat_completions"), (OPENCODE, "chat_completions")]
CONTRACT = [*USUAL, (OPENAI, "chat_completions")]
OTHER_PROTOCOLS = [(runtime, protocol) for runtime in (PI, OPENCODE) for protocol in ("messages", "responses")]

SLICE = Call("execute_sql", {"sql": "SELECT name, dur FROM slice"})
LARGE = "".join(f"{n:09d}行" for n in range(20_000))
SHOWN = {"thought", "agent_task_dispatched", "agent_response", "answer_token", "conclusion", "analysis_completed"}


class Nothing(Model):
    pass


async def large(bench, args: Nothing):
    """Gives 200,000 characters on one line."""
    return LARGE


OURS = [*(tool.wire_name for tool in CORE), PREFIX + "large"]
FULL = {*OURS, *(tool.wire_name for tool in (*NOTEBOOK, *memory.TOOLS))}


class Rig:
    def __init__(self, folder, runtime, protocol, env=None, policy=""):
        self.runtime, self.protocol, self.session = runtime, protocol, None
        self.model = ScriptedModel()
        self._settings = folder, self.model.env(runtime, protocol) | (env or {}), policy
        self._stack = ExitStack()

    @contextmanager
    def opened(self):
        with self.model, self._stack:
            self.restart()
            self.trace = self.gateway.upload()
            yield self

    def restart(self):
        self._stack.close()
        self.gateway = self._stack.enter_context(running(*self._settings, tools=[large]))
        self.client = self.gateway.client

    def start(self, *script, query="Why was it slow?", mode="fast", alone=False, **options):
        self.model.script, self.model.requests = list(script), []
        session = None if alone else self.session
        self.run = self.client.analyze(self.trace, query, mode=mode, session_id=session, options=options)
        self.session = self.session if alone else self.run.session_id
        return self.run

    def ask(self, *script, **settings):
        self.events = []
        result = self.client.result(self.start(*script, **settings), self.events.append)
        assert not self.model.script
        return result

    def results(self, count=1):
        return self.model.requests[-1].tool_results[-count:]

    def steps(self, type):
        return [
            step["data"]
            for step in self.client.trajectory(self.run.session_id, type=type, runId=self.run.run_id)["steps"]
        ]

    def sandboxes(self):
        """The ids of this gateway's agent containers."""
        backend = self.gateway.service.backend
        found = backend.api.containers(all=True, filters={"label": f"{RUN_LABEL}={backend.run}"})
        return {container["Id"] for container in found if self.runtime in container["Command"]}


@pytest.fixture(scope="module", autouse=True)
def piped():
    """Every byte that any agent sandbox has been sent."""
    sent, send = bytearray(), Agent._send

    async def watched(agent, data):
        sent.extend(data)
        await send(agent, data)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Agent, "_send", watched)
        yield sent


@pytest.fixture(scope="module", params=CONTRACT, ids="-".join)
def rig(request, tmp_path_factory):
    policy = '[providers]\nprivate_origins = ["*"]'
    with Rig(tmp_path_factory.mktemp("rig"), *request.param, policy=policy).opened() as rig:
        yield rig


def round_trip(rig):
    result = rig.ask(Think("Read the slices.", then=SLICE), Say("It was the work slice."))
    assert "work" in rig.results()[0] and "5000000" in rig.results()[0].replace(",", "")
    assert (result["answer"], result["rounds"]) == ("It was the work slice.", 2)
    assert result["manifest"]["runtime"] == rig.runtime
    assert [type for type, _ in groupby(event.type for event in rig.events if event.type in SHOWN)] == [
        "thought",
        "agent_task_dispatched",
        "agent_response",
        "answer_token",
        "conclusion",
        "analysis_completed",
    ]
    for request in rig.model.requests:
        assert (request.protocol, request.tools) == (rig.protocol, OURS)
    # Providers want a turn's reasoning back with its tool results.
    assert b"Read the slices." in rig.model.requests[1].raw
    return result


def test_a_tool_round_trip_gives_the_same_events_and_offers_only_our_tools(rig):
    round_trip(rig)


def test_tokens_stream_as_they_arrive_and_the_report_precedes_completion(rig):
    held, tokens = Hold(Say("First and last"), after=1), []

    def watch(event):
        if event.type == "answer_token":
            tokens.append(event.data["token"])
            held.release()
        if event.type == "analysis_completed":
            assert "First and last" in rig.client.report(rig.run)

    rig.client.result(rig.start(held), watch)
    assert tokens[0] == "First" and "".join(tokens) == "First and last"


def test_each_request_is_logged_first_and_only_the_provider_sees_the_key(rig, piped):
    logged = []

    def noting(step):
        return lambda request: logged.append(rig.steps("model_request")[-1]["body"]) or step

    rig.ask(noting(SLICE), noting(Say("Done.")))
    assert logged == [request.body for request in rig.model.requests]
    key = rig.model.key
    for request in rig.model.requests:
        assert key in (request.headers.get("x-api-key"), request.headers.get("authorization", "")[7:])

    (sandbox,) = rig.sandboxes()
    configuration = rig.gateway.service.backend.api.inspect_container(sandbox)
    assert key not in json.dumps(configuration) and not configuration["Mounts"]
    assert b"Done." in piped and key.encode() not in piped
    assert key not in repr(rig.gateway.log(rig.session)) + rig.client.report(rig.run)


def test_forced_calls_to_a_shell_or_a_file_are_refused(rig):
    shell, file = {"command": "id", "description": "x"}, {"file_path": "/etc/passwd", "filePath": "/etc/passwd"}
    forced = {"Bash": shell, "bash": shell, "Read": file, "read": file, "Agent": {}, PREFIX + "bash": shell}
    rig.ask([Call(name, args, raw=True) for name, args in forced.items()], Say("Refused."))
    for result in rig.results(len(forced)):
        assert any(words in result for words in ("No such tool", "not found", "unavailable tool"))
    assert [step["subject"] for step in rig.steps("permission") if step["decision"] == "deny"] == list(forced)
    assert not rig.steps("agent_task_dispatched")


@pytest.mark.parametrize("query", ["Explain @/etc/passwd please", "/clear", "!id"])
def test_a_question_is_only_text(rig, query):
    rig.ask(Say("No."), query=query)
    (request,) = rig.model.requests
    assert query in request.prompts[-1] and b":x:10001" not in request.raw


def test_bad_arguments_get_the_gateways_own_error(rig):
    rig.ask(Call("execute_sql", {"sql": 7}), Say("Sorry."))
    assert rig.results()[0].startswith("INVALID_ARGUMENTS: sql")


def test_parallel_calls_each_get_their_own_result(rig):
    rig.ask([Call("execute_sql", {"sql": f"SELECT 'row{n}.' AS x"}) for n in range(80)], Say("All of them."))
    assert all(f"row{n}." in result for n, result in enumerate(rig.results(80)))


def test_a_large_result_arrives_whole(rig):
    rig.ask(Call("large"), Say("Read."))
    assert rig.results() == [LARGE]


def test_the_tools_follow_the_mode(rig):
    rig.client.result(rig.start(Say("In full."), Say("In full."), mode="full"))
    assert set(rig.model.requests[0].tools) == FULL
    rig.ask(Say("Quickly."))
    assert rig.model.requests[0].tools == OURS and b"In full." in rig.model.requests[0].raw


def test_an_answer_cut_at_the_output_limit_is_partial(rig):
    result = rig.ask(Say("It was cut at", truncated=True))
    assert result["partial"] and "It was cut at" in result["answer"]


def test_resume_in_a_new_sandbox_and_then_cancel(rig):
    rig.ask(Call("execute_sql", {"sql": "SELECT 'kept' || 'across' AS x"}), Say("Before."))
    before = rig.sandboxes()
    rig.restart()
    rig.ask(Say("After."))
    # Only the SDK's own state holds tool results: a conversation rebuilt from the log has questions and answers.
    assert "keptacross" in rig.results()[0] and b"Before." in rig.model.requests[0].raw
    assert len(rig.sandboxes()) == 1 and not rig.sandboxes() & before

    held = Hold(Say("Never finished"))
    run = rig.start(held)
    assert held.reached.wait(60)
    rig.client.cancel(run)
    assert [event.type for event in rig.client.events(run)][-2:] == ["analysis_cancelled", "end"]
    until(lambda: not rig.sandboxes())
    assert len(rig.model.requests) == 1


def test_a_private_run_stores_nothing(rig):
    canary, archive = "the launch code is canary9f3b and it must stay in this file", io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("App.kt", f"// {canary}\nclass App\n")
    upload = {"files": {"file": ("app.zip", archive.getvalue())}, "params": {"sendToProvider": True}}
    source = rig.client.request("POST", "/api/sources/upload", **upload)["source"]["id"]
    before = rig.sandboxes()

    answer = Think(canary, then=Say(f"It says: {canary}"))
    script = [Call("read_source", {"path": "App.kt"}), answer, answer]
    run = rig.start(*script, alone=True, codebaseIds=[source], codeAwareMode="provider_send")
    result = rig.client.result(run)

    assert canary in rig.model.requests[1].tool_results[0]
    assert "canary9f3b" not in repr(result) + repr(rig.gateway.log(run.session_id)) + rig.client.report(run)
    vault = rig.gateway.service.store.vault("default")
    assert vault.get("report", run.run_id) and not vault.get("snapshot", run.session_id)
    until(lambda: rig.sandboxes() <= before)


@pytest.mark.parametrize(("runtime", "protocol"), OTHER_PROTOCOLS)
def test_other_protocols(tmp_path, runtime, protocol):
    with Rig(tmp_path, runtime, protocol).opened() as rig:
        round_trip(rig)


@pytest.mark.parametrize(("runtime", "protocol"), USUAL)
def test_under_bubblewrap_and_then_a_cut_stream(tmp_path, runtime, protocol):
    with Rig(tmp_path, runtime, protocol, {"SMARTPERFETTO_SANDBOX": "bubblewrap"}).opened() as rig:
        assert round_trip(rig)["manifest"]["sandbox"] == "bubblewrap"
        with pytest.raises(GatewayError) as raised:
            rig.ask(Cut(), Say("An SDK must not try again."))
        assert raised.value.code == "PROVIDER_STREAM_CUT" and len(rig.model.requests) == 1


@pytest.mark.parametrize(("runtime", "megabytes"), [(OPENAI, 40), (OPENCODE, 128)], ids=["the relay", "its child"])
def test_out_of_memory_is_named(tmp_path, runtime, megabytes):
    with Rig(tmp_path, runtime, "responses", policy=f"[sandbox.agent]\nmemory_mb = {megabytes}").opened() as rig:
        with pytest.raises(GatewayError) as raised:
            rig.ask(Say("Never asked."))
        assert raised.value.code == "SANDBOX_OUT_OF_MEMORY" and "sandbox.agent.memory_mb" in raised.value.hint
        until(lambda: not rig.sandboxes())


def test_sub_agents_have_only_our_tools_and_share_the_budget_and_the_log(tmp_path):
    policy = "[agent]\nsubagents = true\n[budgets]\nfull_turns = 5"
    start = Call("Agent", {"description": "Look", "prompt": "Read @/etc/passwd", "subagent_type": "analyst"}, raw=True)
    with Rig(tmp_path, CLAUDE, "messages", policy=policy).opened() as rig:
        shell = Call("Bash", {"command": "id"}, raw=True)
        script = [start, Call("list_skills"), shell, Say("Mine."), Say("The whole answer.")]
        # Sub-agents need a CLI that is not bare, and only such a one would expand the @.
        result = rig.ask(*script, query="Explain @/etc/passwd please", mode="full")
        main, sub, *_, last = rig.model.requests
        assert set(sub.tools) == FULL
        assert main.tools == [*sub.tools, "Agent"]
        assert "No such tool" in rig.model.requests[3].tool_results[-1]
        assert "Mine." in last.tool_results[0]
        assert not any(b":x:10001" in request.raw for request in rig.model.requests)
        assert [step["purpose"] for step in rig.steps("model_request")] == ["analysis", *["subagent"] * 3, "analysis"]
        assert "".join(e.data["token"] for e in rig.events if e.type == "answer_token") == "The whole answer."
        assert result["terminationReason"] == "turn_budget"

        others = [Call("Agent", start.args | {"subagent_type": kind}, raw=True) for kind in ("fork", "general-purpose")]
        rig.client.result(rig.start(others, Say("No."), Say("No."), mode="full"))
        assert all("not found" in result for result in rig.model.requests[1].tool_results[-2:])


def test_pis_fake_stream_is_labelled_and_asks_no_model(tmp_path):
    with Rig(tmp_path, PI, "chat_completions", {"SMARTPERFETTO_PI_AGENT_CORE_FAKE_STREAM": "1"}).opened() as rig:
        assert rig.ask()["answer"].startswith("Capability-limited")
        assert not rig.model.requests
        assert "capability-limited" in json.dumps(rig.client.request("GET", "/api/runtime-health")).lower()
