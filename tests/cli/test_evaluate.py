import json
import re

import pytest

from gateway.errors import BadInput
from gateway.evaluation import Case, entrants, read_cases
from tests.harness import TINY, environment, smp
from tests.scripted_model import Call, Fail, Say, ScriptedModel

CASES = """
[[case]]
name = "work"
trace = "tiny.json"
question = "What took the time?"
expect = ["the work slice|the job"]
reject = ["garbage"]
"""


@pytest.fixture
def cases(tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team" / "tiny.json").write_bytes(TINY)
    (tmp_path / "team" / "cases.toml").write_bytes(b"\xef\xbb\xbf" + CASES.replace("\n", "\r\n").encode())
    return tmp_path / "team" / "cases.toml"


def test_one_model_on_two_runtimes(tmp_path, cases):
    right, wrong = Say("It was the `work` slice."), Say("It was garbage collection, for 77 ms.")
    with ScriptedModel([Call("list_skills"), right, right, wrong, Fail(401)]) as model:  # They take turns.
        runtimes = ["--runtime", "claude-agent-sdk", "--runtime", "pi-agent-core"]
        env = environment(tmp_path, model.env(), "[sandbox.agent]\nwarm = 0\n[sandbox.engine]\nwarm = 0")
        done = smp("eval", cases, *runtimes, "--repeat", 2, "--mode", "fast", "--format", "json", env=env)
    assert done.returncode == 1 and "PROVIDER_AUTH_FAILED" in done.stderr, done.stderr
    report = json.loads(done.stdout)
    alone, claude, pi = report["summary"]
    assert (alone["entrant"], alone["runs"], alone["turns"]) == ("findings alone", 1, 0)
    assert claude["entrant"] == "scripted-model on claude-agent-sdk"
    assert [claude[key] for key in ("failed", "accuracyPct", "verifiedClaimsPct", "turns")] == [0, 50, 0, 1.5]
    assert claude["inputTokens"] == round(
        sum(len(request.raw) // 4 for request in (*model.requests[:2], model.requests[3])) / 2
    )
    assert claude["cacheHitPct"] == pytest.approx(50, abs=0.2) and claude["medianMs"] > 0
    assert [pi[key] for key in ("failed", "accuracyPct", "verifiedClaimsPct")] == [1, 50, None]
    # The same question, prompt and tools, whatever the runtime; and it really was another runtime.
    assert model.requests[2].body == model.requests[3].body
    shown = smp("show", report["trials"][2]["sessionId"], "--format", "json", env=env)
    assert "pi-agent-core" in shown.stdout and "claude-agent-sdk" not in shown.stdout


def test_synthetic_cases_against_a_server(start_gateway):
    from gateway.synthetic import CAUSES

    with ScriptedModel([Say("It is a mystery.")]) as model:
        gateway = start_gateway(env=model.env())
        done = gateway.smp("eval", "--case", next(iter(CAUSES)), "--repeat", 1, "--mode", "fast")
        refused = gateway.smp("eval", "--case", "nothing")
    assert done.returncode == 0, done.stderr
    _, alone, scripted = (re.split(r"  +", line) for line in done.stdout.splitlines() if line.strip("-─ "))
    assert alone[:4] == ["findings alone", "1", "0", "100.0"]
    assert scripted[:4] == ["scripted-model on claude-agent-sdk", "1", "0", "0.0"]
    assert refused.returncode == 2 and "CASE_NOT_FOUND" in refused.stderr


def test_what_cannot_be_compared_is_refused_before_any_run(gateway, start_gateway):
    with pytest.raises(BadInput, match="no model"):
        entrants(gateway.client, [], [])
    with ScriptedModel() as model, pytest.raises(BadInput, match="reached by messages"):
        entrants(start_gateway(env=model.env()).client, [], ["openai-agents-sdk"])


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ("A **lock** held\nby `Worker\\_1`.", True),
        ("A MONITOR held by worker_1.", True),
        ("A lock.", False),
        ("A lock held by worker_1, or GC.", False),
    ],
)
def test_scoring(answer, right):
    case = Case(name="x", trace="x", question="Why?", expect=["lock | monitor", "held by Worker_1"], reject=["gc"])
    assert case.is_answered_by(answer) is right


@pytest.mark.parametrize(
    ("old", "new"), [("the job", ""), ('"the work slice|the job"', ""), ("reject", "rejects"), ("[[case]]", "[case]")]
)
def test_a_case_that_could_not_be_scored_is_refused(cases, old, new):
    cases.write_text(CASES.replace(old, new))
    with pytest.raises(BadInput, match=r"cases\.toml: case"):
        read_cases(cases, [])
