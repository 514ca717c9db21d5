import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import BUNDLED
from gateway.errors import BadInput
from gateway.policy import PRESETS, allows, load_policy

BASE = load_policy()
TEXT = 'extends = "production"\n\n[limits]\n# less than usual\nstorage_mb = 5\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "ours.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_policy(str(tmp_path / "ours.toml"))

    return load


@pytest.mark.parametrize("preset", PRESETS)
def test_no_preset_bends_a_promise(preset):
    policy = load_policy(preset)
    assert not (policy.agent.subagents or policy.agent.tunnel_hosts or policy.providers.local_origins)
    assert "qoder-agent-sdk" not in policy.agent.runtimes and policy.providers.environment_tenants == ["default"]


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), TEXT.replace("\n", " \n").strip()])
def test_a_file_lies_over_its_preset_however_it_is_saved(load, text):
    assert load(text) == load_policy("production").changed({"name": "ours", "limits": {"storage_mb": 5}})


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (TEXT + "storage_gb = 1", 6, "limits.storage_gb"),
        (TEXT + "storage = 1", 6, "limits.storage"),
        (TEXT + 'retention_days = "30"', 6, "limits.retention_days"),
        (TEXT + "retention_days = 0", 6, "greater than 0"),
        (TEXT + "retention_days = 1,000", 6, "Expected newline"),
        (TEXT + "retention_days =", 6, "Invalid value"),
        (TEXT + "storage_mb = 6\n", 6, "Cannot overwrite"),
        (TEXT + "[deadlines]\nrun_s = inf", 7, "finite"),
        (TEXT + "[limit]\nstorage_mb = 6", 6, "limit:"),
        (TEXT + '[agent]\nruntimes = [\n  "claude",\n]', 7, "claude-agent-sdk"),
        ("[sandbox.engine]\nwarm = 1\n[sandbox.agent]\nwarm = -1", 4, "sandbox.agent.warm"),
        ("[sandbox]\ntrace_memory_mb = 1\nmemory_mb = 1", 3, "sandbox.memory_mb"),
        ("\nlimits.storage_mb = 1.5", 2, "limits.storage_mb"),
        ("\nlimits = { storage_mb = -1 }", 2, "limits.storage_mb"),
        ('\nextends = "prod"', 2, "local, ci, production"),
        (b"\n# caf\xe9", 2, "not UTF-8"),
    ],
)
def test_a_mistake_is_named_by_its_line(load, text, line, words):
    with pytest.raises(BadInput) as refusal:
        load(text)
    assert re.search(rf"ours.toml.*line {line}\b", refusal.value.message) and words in refusal.value.message


def test_a_misspelt_preset_lists_the_presets():
    with pytest.raises(BadInput, match="local, ci, production"):
        load_policy("prod")


@pytest.mark.parametrize(
    "typed", ["https://API.example.com/", "https://api.example.com/v1", "https://api.example.com:443"]
)
def test_an_origin_may_be_typed_as_a_base_url(load, typed):
    policy = load(f'[providers]\norigins = ["{typed}", "https://*.example.org", "http://10.0.0.1:*"]')
    assert policy.providers.origins == ["https://api.example.com", "https://*.example.org", "http://10.0.0.1:*"]
    policy.check_narrower({"providers": {"origins": [typed]}})


def test_an_origin_without_a_scheme_is_refused(load):
    with pytest.raises(BadInput, match=r"line 2.*https://"):
        load('[providers]\nlocal_origins = ["localhost:11434"]')


def test_only_a_star_is_special():
    assert allows(["http://[::1]:*"], "http://[::1]:11434") and not allows(["a?", "[ab]"], "a")


PATTERNS = st.lists(st.text("ab*?[]!", min_size=1, max_size=4), max_size=3)


@given(PATTERNS, PATTERNS, st.text("ab[]!", max_size=4), st.integers(1, 99), st.integers(1, 99))
def test_narrowing_never_allows_more(granted, wished, name, limit, wished_limit):
    policy = BASE.changed({"agent": {"tools": granted}, "limits": {"storage_mb": limit}})
    narrowed = policy.narrowed({"agent": {"tools": wished}, "limits": {"storage_mb": wished_limit}})
    assert narrowed.limits.storage_mb == min(limit, wished_limit)
    assert allows(narrowed.agent.tools, name) <= (allows(granted, name) and allows(wished, name))


def test_a_tenant_keeps_what_both_allow_when_the_operator_tightens():
    tightened = BASE.changed({"agent": {"tools": ["execute_sql", "other"]}})
    assert tightened.narrowed({"agent": {"tools": ["execute_*"]}}).agent.tools == ["execute_sql"]


def test_the_docs_name_every_key():
    docs = (BUNDLED / "docs/policy.md").read_text()

    def keys(section):
        return [
            key
            for name, value in section.items()
            for key in (keys(value) or [name] if isinstance(value, dict) else [name])
        ]

    assert [key for key in keys(BASE.model_dump(exclude={"name"})) if f"`{key}`" not in docs] == []
