from typing import get_args

import pytest

from gateway import BUNDLED
from gateway.agents.catalog import RUNTIMES
from gateway.policy import PRESETS, Runtime, load_policy
from runtimes.relay import ADAPTERS


@pytest.mark.parametrize("runtime", get_args(Runtime))
def test_the_table_gives_the_pinned_version(runtime):
    entry = RUNTIMES[runtime]
    pins = "".join(path.read_text() for path in (BUNDLED / "sandbox_images" / runtime).iterdir() if path.is_file())
    assert f"{entry.package}=={entry.version} " in pins or f'"{entry.package}": "{entry.version}"' in pins
    assert runtime in ADAPTERS


@pytest.mark.parametrize("preset", PRESETS)
def test_no_preset_allows_what_bends_a_promise(preset):
    policy = load_policy(preset).agent
    assert all(RUNTIMES[runtime].proxied for runtime in policy.runtimes)
    assert not policy.subagents and not policy.tunnel_hosts
