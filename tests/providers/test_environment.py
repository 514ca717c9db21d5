"""From variables and profiles to providers. Nothing here makes a request."""

import json

import pytest

from gateway.errors import BadInput
from gateway.providers.environment import RUNTIME, Environment
from gateway.providers.resolve import parse_profile, resolve

URL = "https://models.invalid"
CLAUDE, OPENAI, PI, OPENCODE, QODER = (
    "claude-agent-sdk",
    "openai-agents-sdk",
    "pi-agent-core",
    "opencode",
    "qoder-agent-sdk",
)
PI_JSON, OPENCODE_JSON = "SMARTPERFETTO_PI_AGENT_CORE_MODEL_JSON", "SMARTPERFETTO_OPENCODE_MODEL_JSON"


def profile(type, models=None, tuning=None, **connection):
    data = {"name": "p", "type": type, "models": models or {"primary": "m"}, "connection": connection}
    return resolve(parse_profile(data | {"tuning": tuning or {}}), "id", True)


@pytest.mark.parametrize(
    ("type", "connection", "runtime", "protocol", "root"),
    [
        ("anthropic", {}, CLAUDE, "messages", "https://api.anthropic.com/v1"),
        ("deepseek", {}, CLAUDE, "messages", "https://api.deepseek.com/anthropic/v1"),
        (
            "deepseek",
            {"baseUrl": "https://api.deepseek.com/v1"},
            CLAUDE,
            "messages",
            "https://api.deepseek.com/anthropic/v1",
        ),
        ("deepseek", {"agentRuntime": OPENAI}, OPENAI, "chat_completions", "https://api.deepseek.com/v1"),
        ("deepseek", {"baseUrl": URL + "/team"}, CLAUDE, "messages", URL + "/team/v1"),
        (
            "bedrock",
            {"awsRegion": "us-east-1", "awsBearerToken": "t"},
            CLAUDE,
            "messages",
            "https://bedrock-runtime.us-east-1.amazonaws.com",
        ),
        ("openai", {}, OPENAI, "responses", "https://api.openai.com/v1"),
        ("ollama", {}, OPENAI, "chat_completions", "http://localhost:11434/v1"),
        ("custom", {"baseUrl": URL}, CLAUDE, "messages", URL + "/v1"),
        ("custom", {"baseUrl": URL, "openaiProtocol": "responses"}, OPENAI, "responses", URL + "/v1"),
        (
            "custom",
            {"claudeBaseUrl": URL + "/a", "openaiBaseUrl": URL + "/o", "agentRuntime": CLAUDE},
            CLAUDE,
            "messages",
            URL + "/a/v1",
        ),
        ("custom", {"openaiBaseUrl": URL, "agentRuntime": OPENCODE}, OPENCODE, "chat_completions", URL + "/v1"),
        ("custom", {"qoderAccessToken": "t", "agentRuntime": QODER}, QODER, "messages", ""),
    ],
)
def test_each_type_maps_to_its_runtime(type, connection, runtime, protocol, root):
    provider = profile(type, apiKey="k", **connection)
    assert (provider.runtime, provider.protocol, provider.root) == (runtime, protocol, root)


@pytest.mark.parametrize(
    ("region", "host"), [("", "aiplatform"), ("eu", "aiplatform.eu.rep"), ("us-east5", "us-east5-aiplatform")]
)
def test_vertexs_host_follows_its_region(region, host):
    account = json.dumps({"type": "service_account", "client_email": "a", "private_key": "k", "project_id": "p"})
    assert profile("vertex", gcpRegion=region, gcpServiceAccountJson=account).origin == f"https://{host}.googleapis.com"


@pytest.mark.parametrize(
    ("type", "fields", "words"),
    [
        *[("openai", {"apiKey": "k", "agentRuntime": runtime}, "type custom") for runtime in (PI, OPENCODE, QODER)],
        ("anthropic", {}, "no apiKey"),
        ("anthropic", {"apiKey": "secret\nsecret"}, "line break"),
        ("anthropic", {"apiKey": "k", "models": {"primary": "m\x1b[2J"}}, "models.primary"),
        ("anthropic", {"apiKey": "k", "tuning": {"maxBudgetUsd": 1}}, "prices"),
        ("anthropic", {"apikey": "secret"}, "connection.apikey"),
        ("custom", {}, "no baseUrl"),
        ("custom", {"agentRuntime": PI, "baseUrl": URL}, "no piAgentCoreModelJson"),
        ("custom", {"agentRuntime": PI, "piAgentCoreModelJson": '{"apiKey": "secret",\n}'}, "line 2"),
        ("custom", {"agentRuntime": PI, "piAgentCoreModelJson": '{"apiKeyEnv": "HOME"}'}, "apiKeyEnv"),
        ("bedrock", {"awsRegion": "us-east-1"}, "awsAccessKeyId"),
        ("bedrock", {"awsRegion": "x.invalid/", "awsBearerToken": "t"}, "awsRegion"),
        ("vertex", {"gcpServiceAccountJson": '{"type": "external_account"}'}, "service_account"),
        *[
            ("custom", {name: "x"}, "runtimes come from images")
            for name in (
                "piAgentCoreModulePath",
                "openCodeSdkModulePath",
                "qoderCliPath",
                "awsProfile",
                "envOverrides",
                "apiKeyEnv",
            )
        ],
    ],
)
def test_a_bad_profile_is_explained_without_its_secret(type, fields, words):
    with pytest.raises(BadInput) as caught:
        profile(type, **fields)
    assert words in caught.value.message + caught.value.hint and "secret" not in caught.value.message


def test_the_runtime_is_never_guessed_from_the_keys():
    only = Environment({"OPENAI_API_KEY": "k"})
    assert only.provider() is None and f"{RUNTIME}={OPENAI}" in only.advice()
    assert Environment({"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}).provider().runtime == CLAUDE
    assert Environment({"AWS_ACCESS_KEY_ID": "k", "ANTHROPIC_API_KEY": " "}).provider() is None


def test_claudes_variables():
    provider = Environment(
        {"ANTHROPIC_API_KEY": "the-key\r\n", "CLAUDE_MAX_TURNS": "7", "CLAUDE_QUICK_MAX_TURNS": "2"}
    ).provider()
    assert (provider.api_key, provider.max_turns, provider.quick_max_turns, provider.mode) == (
        "the-key",
        7,
        2,
        "anthropic_direct",
    )
    assert "the-key" not in repr(provider) + json.dumps(provider.describe())
    other = Environment({"ANTHROPIC_AUTH_TOKEN": "t", "ANTHROPIC_BASE_URL": URL}).provider()
    assert (other.bearer, other.mode) == ("t", "anthropic_compatible_proxy")
    assert (bool(provider.light_model), other.light_model) == (True, "")


@pytest.mark.parametrize(
    ("more", "mode"),
    [
        ({}, "openai_responses"),
        ({"OPENAI_BASE_URL": URL}, "openai_chat_completions_compatible"),
        ({"OPENAI_BASE_URL": URL, "OPENAI_AGENTS_PROTOCOL": "responses"}, "openai_responses"),
    ],
)
def test_openais_variables(more, mode):
    assert Environment({RUNTIME: OPENAI, "OPENAI_API_KEY": "k"} | more).provider().mode == mode


def test_pis_opencodes_and_qoders_variables():
    described = {"id": "m", "api": "anthropic-messages", "baseUrl": URL, "apiKey": "k", "maxTokens": 99, "cost": {}}
    pi = Environment(
        {RUNTIME: PI, PI_JSON: json.dumps(described), "SMARTPERFETTO_PI_AGENT_CORE_SYSTEM_PROMPT": "Hi"}
    ).provider()
    assert (pi.model, pi.protocol, pi.api_key, pi.max_output_tokens, pi.system_prompt) == (
        "m",
        "messages",
        "k",
        99,
        "Hi",
    )
    described = json.dumps({"providerID": "own", "modelID": "m", "baseUrl": URL, "apiKey": "k"})
    for variables in {OPENCODE_JSON: described}, {"OPENAI_BASE_URL": URL, "OPENAI_API_KEY": "k", "OPENAI_MODEL": "m"}:
        opencode = Environment({RUNTIME: OPENCODE} | variables).provider()
        assert (opencode.model, opencode.origin, opencode.bearer) == ("m", URL, "k")
    qoder = Environment({RUNTIME: QODER, "QODER_PERSONAL_ACCESS_TOKEN": "t", "QODER_MODEL": "m"}).provider()
    assert (qoder.qoder.token, qoder.model, qoder.urls) == ("t", "m", [])
    assert Environment({RUNTIME: PI, "SMARTPERFETTO_PI_AGENT_CORE_FAKE_STREAM": "1"}).provider().fake_stream


def test_openais_key_does_not_go_to_the_url_in_opencodes_json():
    variables = {RUNTIME: OPENCODE, OPENCODE_JSON: json.dumps({"modelID": "m", "baseUrl": URL}), "OPENAI_API_KEY": "k"}
    assert Environment(variables).provider().secrets == []


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({RUNTIME: "deepseek"}, RUNTIME),
        ({"ANTHROPIC_BASE_URL": "models.invalid"}, "ANTHROPIC_BASE_URL"),
        ({"ANTHROPIC_API_KEY": "two words"}, "ANTHROPIC_API_KEY"),
        ({"ANTHROPIC_API_KEY": "k", "CLAUDE_MAX_TURNS": "many"}, "CLAUDE_MAX_TURNS"),
        ({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "us-east-1", "AWS_PROFILE": "mine"}, "AWS_ACCESS_KEY_ID"),
        ({"CLAUDE_CODE_USE_VERTEX": "1"}, "SMARTPERFETTO_VERTEX_KEY_FILE"),
        ({RUNTIME: OPENAI, "OPENAI_API_KEY": "k", "OPENAI_AGENTS_PROTOCOL": "grpc"}, "OPENAI_AGENTS_PROTOCOL"),
        ({RUNTIME: PI, PI_JSON: "{"}, PI_JSON),
        ({RUNTIME: QODER, "QODERCLI_PATH": "/bin/sh"}, "QODERCLI_PATH"),
    ],
)
def test_a_mistake_names_its_variable(variables, named):
    with pytest.raises(BadInput, match=named):
        Environment(variables).provider()


def test_the_makers_own_url_alone_is_no_provider():
    assert Environment({"ANTHROPIC_BASE_URL": "https://api.anthropic.com/"}).provider() is None
