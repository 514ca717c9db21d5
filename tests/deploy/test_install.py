"""A wheel and a git install each do the main job, away from the checkout."""

import json
import os
import subprocess
import sys

import pytest

from gateway import BUNDLED
from tests.deploy.analysis import SCRIPT
from tests.harness import environment
from tests.scripted_model import ScriptedModel


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(("source", "backend"), [("wheel", "docker"), ("git", "bubblewrap")])
def test_an_install_does_the_main_job(source, backend, tmp_path):
    uv, venv = [sys.executable, "-m", "uv"], tmp_path / "venv"
    if source == "wheel":
        run(*uv, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, BUNDLED)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{BUNDLED.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=BUNDLED).strip()}"
    run(*uv, "venv", "--python", sys.executable, venv)
    run(*uv, "pip", "install", "--python", venv, "--constraints", BUNDLED / "requirements.txt", package, cwd=tmp_path)
    with ScriptedModel(SCRIPT) as model:
        settings = environment(tmp_path, model.env("openai-agents-sdk") | {"SMARTPERFETTO_SANDBOX": backend})
        environ = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | settings
        result = json.loads(run(venv / "bin/smp", "example", "--format", "json", cwd=tmp_path, env=environ))
    assert "The main thread slept." in result["conclusion"] and result["manifest"]["sandbox"] == backend
    assert result["findings"][0]["scene"] == "startup"
    assert "rows: " in str(model.requests[-1].tool_results)
