import json

from typer.testing import CliRunner

from gateway.cli.main import app
from gateway.sandbox.conformance import Check
from tests.harness import environment, smp
from tests.scripted_model import KEY, ScriptedModel


def test_it_probes_the_sandbox_and_says_what_is_missing(tmp_path):
    done = smp("doctor", env=environment(tmp_path, {"SMARTPERFETTO_SANDBOX": "bubblewrap"}))
    assert done.returncode == 0, done.stderr
    assert "Sandbox: bubblewrap, memory limited by" in done.stdout
    assert done.stdout.count("  ok     engine: ") == 16
    assert "not installed: smp images build qoder-agent-sdk --accept-qoder-terms" in done.stdout
    assert "Never run against Qoder" in done.stdout and "Provider: none" in done.stdout


def test_a_control_that_fails_fails_the_command_and_the_key_is_not_shown(tmp_path, monkeypatch):
    async def broken(*_):
        return [Check("no host network", held=False, works_outside=True)]

    monkeypatch.setattr("gateway.sandbox.conformance.check", broken)
    with ScriptedModel() as model:
        env = environment(tmp_path, model.env("openai-agents-sdk"))
        text, data = (CliRunner().invoke(app, ["doctor", "--format", form], env=env) for form in ("text", "json"))
    assert text.exit_code == data.exit_code == 1
    assert "FAILED engine: no host network" in text.stdout and "on openai-agents-sdk" in text.stdout
    assert json.loads(data.stdout)["success"] is False
    assert KEY not in text.output + data.output


def test_images_build_prints_the_tags(tmp_path):
    done = CliRunner().invoke(app, ["images", "build", "engine"], env=environment(tmp_path))
    assert done.exit_code == 0 and done.stdout.startswith("smartperfetto/engine:")


def test_an_unknown_image_is_refused(tmp_path):
    done = smp("images", "build", "debian", env=environment(tmp_path))
    assert done.returncode == 2 and "There is no image 'debian'" in done.stderr
