"""Two gateway processes on one PostgreSQL and one bucket."""

import os
import signal

import httpx2
import pytest

from gateway.client import Client
from gateway.errors import GatewayError
from tests.harness import EXAMPLE, KEY, environment, running, serving, until
from tests.scripted_model import Call, Hold, Say, ScriptedModel

POLICY = "limits.concurrent_runs = 1"
COUNT = Call("execute_sql", {"sql": "SELECT count(*) AS n FROM slice"})


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def replicas(tmp_path, shared_storage, model):
    shared = shared_storage() | model.env("pi-agent-core") | {"SMARTPERFETTO_DRAIN_S": "60"}
    (tmp_path / "first").mkdir()
    env = os.environ | environment(tmp_path / "first", shared, POLICY + "\nsandbox.agent.warm = 0")
    with (
        serving(env, tmp_path / "first.log") as (process, url),
        Client(url, KEY) as first,
        running(tmp_path, shared, POLICY) as second,
    ):
        yield process, first, second.client


def test_any_replica_streams_cancels_and_resumes_and_ends_a_dead_ones_run(replicas, model):
    process, first, second = replicas
    trace = first.upload(EXAMPLE)
    model.script = [COUNT, Say("The first answer."), *(Hold(Say("one two three"), after=1) for _ in range(2))]
    session = second.result(first.analyze(trace, "Why was startup slow?", mode="fast"))["sessionId"]

    run = first.follow_up(session, "To be cancelled", mode="fast")
    next(event for event in second.events(run) if event.type == "answer_token")
    waiting = second.analyze(trace, "Why?", provider_id="none")
    with pytest.raises(AssertionError):  # the tenant's one slot is taken, on the other replica
        until(lambda: second.status(waiting.session_id)["status"] != "pending", 1.5)
    second.cancel(run)
    assert first.status(session)["status"] == "cancelled"
    first.result(waiting)

    events = second.events(first.follow_up(session, "To be cut off", mode="fast"))
    next(event for event in events if event.type == "answer_token")
    process.kill()
    terminal, end = list(events)[-2:]
    assert (terminal.type, terminal.data["code"], end.type) == ("error", "GATEWAY_STOPPED", "end")

    model.script = [Say("The last answer.")]
    assert second.result(second.follow_up(session, "Go on", mode="fast"))["answer"] == "The last answer."
    assert "sql.1" in model.requests[-1].tool_results[0]  # from the opaque state that the dead replica stored


def test_sigterm_drains(replicas, model):
    process, first, second = replicas
    trace = first.upload(EXAMPLE)
    model.script = [hold := Hold(Say("one two three"), after=1)]
    run = first.analyze(trace, "Why was startup slow?", mode="fast")
    assert hold.reached.wait(60)
    process.send_signal(signal.SIGTERM)
    until(lambda: httpx2.get(f"{first.url}/ready", trust_env=False).status_code == 503)
    with pytest.raises(GatewayError) as refusal:
        first.analyze(trace, "One more")
    assert refusal.value.code == "DRAINING"
    hold.release()
    assert second.result(run)["answer"] == "one two three"
    assert process.wait(30) == 0
