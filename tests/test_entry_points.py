"""A session is the same session through every entry point, and the docs' examples work."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gateway import BUNDLED
from gateway.client import AGENT
from tests.harness import EXAMPLE, SMP, environment, smp
from tests.scripted_model import Call, Say, ScriptedModel

QUESTION = "Why was startup slow?"
STEPS = [Call("execute_sql", {"sql": "SELECT package FROM android_startups"}), Say("A binder call held it up.")]
#: Examples that need no key, no other machine and no file of the reader's.
RUNNABLE = ("api.md", "cli.md", "python.md")


@pytest.fixture(scope="module")
def model():
    with ScriptedModel(STEPS, stateless=True) as model:
        yield model


@pytest.fixture(scope="module")
def gateway(start_gateway, model):
    return start_gateway(env=model.env("pi-agent-core"))


def by_client(gateway):
    return gateway.client.analyze(gateway.client.upload(EXAMPLE), QUESTION).session_id


def by_http(gateway):
    body = {"traceId": gateway.client.upload(EXAMPLE), "query": QUESTION}
    return gateway.http.post(f"{AGENT}/analyze", json=body).json()["sessionId"]


def by_remote_command(gateway):
    return json.loads(gateway.smp("run", EXAMPLE, QUESTION, "--format=json").stdout)["sessionId"]


def by_local_command(gateway):
    return json.loads(smp("run", EXAMPLE, QUESTION, "--format=json", env=gateway.env).stdout)["sessionId"]


@pytest.mark.parametrize("make", [by_client, by_http, by_remote_command, by_local_command])
def test_a_session_reads_the_same_through_every_entry_point(gateway, model, make):
    model.requests.clear()
    session = make(gateway)
    with gateway.http.sse(f"{AGENT}/{session}/stream") as source:
        streamed = json.loads(list(source)[-2].data)["data"]
    assert streamed["answer"] == "A binder call held it up."
    assert gateway.client.status(session)["result"] == streamed
    assert gateway.http.get(f"{AGENT}/{session}/turns/latest").json()["turn"]["result"] == streamed
    assert json.loads(gateway.smp("show", session, "--format=json").stdout) == streamed
    assert json.loads(smp("show", session, "--format=json", env=gateway.env).stdout) == streamed

    trajectory = gateway.client.trajectory(session)
    assert json.loads(gateway.smp("trajectory", session, "--format=json").stdout) == trajectory
    sent = [step["data"]["body"] for step in trajectory["steps"] if step["type"] == "model_request"]
    assert sent == [request.body for request in model.requests] and len(sent) == 2


def examples():
    for page in RUNNABLE:
        blocks = re.findall(r"^```(sh|python)\n(.*?)^```", (BUNDLED / "docs" / page).read_text(), re.S | re.M)
        yield from (pytest.param(*block, id=f"{page}-{n}") for n, block in enumerate(blocks))


@pytest.fixture(scope="module")
def plain_gateway(start_gateway):
    return start_gateway()


@pytest.mark.parametrize(("language", "code"), list(examples()))
def test_the_docs_examples_run(plain_gateway, tmp_path, language, code):
    (tmp_path / "examples").symlink_to(EXAMPLE.parent)
    path = f"{Path(SMP[0]).parent}:{os.environ['PATH']}"
    env = os.environ | environment(tmp_path) | {"URL": plain_gateway.url, "PATH": path, "no_proxy": "*"}
    shell = [sys.executable, "-c"] if language == "python" else ["bash", "-eo", "pipefail", "-c"]
    done = subprocess.run([*shell, code], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout, done.stderr


def test_the_docs_links_lead_somewhere():
    for page in [BUNDLED / "README.md", *(BUNDLED / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
            found = page.parent / target if target else page
            assert found.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", found.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (page, anchor)


def test_the_threat_model_names_guards_and_tests_that_exist():
    text = (BUNDLED / "docs/threat-model.md").read_text()
    tests = "".join(path.read_text() for path in (BUNDLED / "tests").rglob("test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []
    assert [path for path in re.findall(r"`(\w+/\w+\.py)`", text) if not (BUNDLED / "gateway" / path).exists()] == []
