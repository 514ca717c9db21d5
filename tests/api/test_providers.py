"""Stored providers and the pin, over HTTP. The only providers that are ever called are on loopback."""

import json

import pytest

from gateway.client import AGENT, Client
from gateway.errors import GatewayError
from gateway.providers import stored
from gateway.providers.pin import Pin
from tests.harness import until
from tests.scripted_model import KEY, Call, Fail, Hold, Raw, Say, ScriptedModel

ROUTE = "/api/v1/providers"
SECRET = "sk-a-tenants-own-7c41"
ANSWER = Say("It was work.")


@pytest.fixture(scope="module")
def servers():
    """The operator's provider, one that the policy lets tenants use, and one that it does not."""
    with ScriptedModel() as operators, ScriptedModel() as listed, ScriptedModel() as unlisted:
        yield operators, listed, unlisted


@pytest.fixture(scope="module")
def gateway(start_gateway, servers):
    return start_gateway(env=servers[0].env(), policy=f'[providers]\nlocal_origins = ["{servers[1].url}"]')


@pytest.fixture(autouse=True)
def clean(gateway, servers):
    for server in servers:
        server.script, server.requests, server.stateless = [ANSWER], [], True
    stored.deactivate(gateway.service.store.vault("default"))


@pytest.fixture
def admin(gateway):
    """An admin who is not the operator, in a tenant of its own."""
    tenant = f"team-{len(gateway.service.store.tenant_ids())}"
    gateway.client.request("POST", "/api/tenants", json={"id": tenant})
    key = gateway.client.request("POST", f"/api/keys?tenant={tenant}", json={"name": "a", "role": "admin"})["secret"]
    with Client(gateway.url, key, trust_env=False) as client:
        yield client


def add(client, url, **connection):
    connection = {"baseUrl": url, "apiKey": SECRET + "\n", "agentRuntime": "opencode"} | connection
    profile = {"name": "Ours", "type": "custom", "models": {"primary": "m"}, "connection": connection}
    return client.request("POST", ROUTE, json=profile)["provider"]["id"]


def edit(client, id, /, **patch):
    return client.request("PATCH", f"{ROUTE}/{id}", json=patch)["provider"]


def trial(client, id):
    return client.request("POST", f"{ROUTE}/{id}/test")["result"]


def refusal(action, *arguments, **options):
    with pytest.raises(GatewayError) as caught:
        action(*arguments, **options)
    return caught.value.status, caught.value.code


def test_a_providers_life(admin, servers):
    id = add(admin, servers[1].url + "/v1/")
    (shown,) = admin.request("GET", ROUTE + "/")["providers"]
    assert (shown["connection"]["apiKey"], shown["isActive"]) == ("****7c41", False)
    assert edit(admin, id, **shown | {"name": "Renamed", "tuning": {"maxTurns": 3}})["tuning"] == {"maxTurns": 3}
    assert edit(admin, id, tuning={"maxTurns": None})["tuning"] == {}
    assert trial(admin, id)["success"] and servers[1].requests[0].headers["authorization"] == f"Bearer {SECRET}"
    assert admin.request("GET", "/api/usage")["days"][0]["inputTokens"] == len(servers[1].requests[0].raw) // 4
    assert admin.request("POST", f"{ROUTE}/{id}/activate")["provider"]["isActive"]
    engine = admin.request("GET", "/api/runtime-health")["aiEngine"]
    assert (engine["activeProvider"]["name"], engine["credentialSource"]) == ("Renamed", "provider-manager")
    admin.request("DELETE", f"{ROUTE}/{id}")
    assert admin.request("GET", f"{ROUTE}/effective")["aiEngine"]["providerMode"] == "unconfigured"
    assert refusal(admin.request, "GET", f"{ROUTE}/{id}") == (404, "PROVIDER_NOT_FOUND")


def test_no_secret_is_ever_shown(gateway, servers):
    names = [
        "claudeApiKey",
        "claudeAuthToken",
        "openaiApiKey",
        "awsBearerToken",
        "awsAccessKeyId",
        "awsSecretAccessKey",
    ]
    names += ["awsSessionToken", "gcpServiceAccountJson", "piAgentCoreModelJson", "qoderAccessToken"]
    id = add(
        gateway.client,
        servers[1].url,
        **dict.fromkeys(names, SECRET),
        openCodeModelJson=json.dumps({"apiKey": SECRET}),
        apiKey="short",
    )
    gateway.client.request("POST", f"{ROUTE}/{id}/activate")
    for path in (ROUTE, f"{ROUTE}/{id}", f"{ROUTE}/effective", "/api/runtime-health"):
        assert not {word for word in (SECRET[:-4], "hort") if word in gateway.http.get(path).text}


def test_every_template_names_real_fields(gateway):
    fields = gateway.client.request("GET", "/openapi.json")["components"]["schemas"]["Connection"]["properties"]
    templates = gateway.client.request("GET", f"{ROUTE}/templates")["templates"]
    assert len(templates) == 7 and {name for each in templates for name in each["fields"]} <= set(fields)


@pytest.mark.parametrize(
    "body",
    [[], "x", {"name": "a", "type": "custom", "connection": []}, {"name": "\ud800", "\ud800": {"\ud800": 1}}],
    ids=range(4),
)
def test_a_body_of_another_shape_is_a_400(gateway, servers, body):
    sent = {"content": json.dumps(body), "headers": {"content-type": "application/json"}}
    assert gateway.http.post(ROUTE, **sent).status_code == 400
    assert gateway.http.patch(f"{ROUTE}/{add(gateway.client, servers[1].url)}", **sent).status_code == 400


def test_a_key_is_bound_to_its_origin(gateway, servers):
    client, (_, first, second) = gateway.client, servers
    id = add(client, first.url, claudeBaseUrl=second.url)
    for connection in (
        {"baseUrl": second.url},
        {"baseUrl": second.url, "apiKey": "****7c41"},
        {"baseUrl": second.url, "openaiApiKey": "hides-the-old-one"},
        {"agentRuntime": "claude-agent-sdk"},
        {"openCodeModelJson": json.dumps({"baseUrl": second.url})},
    ):
        assert refusal(edit, client, id, connection=connection) == (400, "PROVIDER_KEY_REQUIRED")
    edit(client, id, connection={"baseUrl": first.url + "/other/v1"})
    edit(client, id, connection={"baseUrl": second.url, "apiKey": "another"})
    assert trial(client, id)["success"] and second.requests[0].headers["authorization"] == "Bearer another"


def test_a_tenant_cannot_name_a_local_url(admin, servers):
    assert refusal(add, admin, servers[2].url) == (403, "PROVIDER_ADDRESS_DENIED")
    assert trial(admin, add(admin, servers[2].url.replace("http:", "https:")))["step"] == "address"


def test_an_admin_cannot_move_a_url_that_the_operator_set(gateway, servers):
    id = add(gateway.client, servers[2].url)
    key = gateway.client.request("POST", "/api/keys", json={"name": "a", "role": "admin"})["secret"]
    with Client(gateway.url, key, trust_env=False) as admin:
        edit(admin, id, name="Still the operator's")
        assert trial(admin, id)["success"]
        for connection in {"baseUrl": servers[2].url + "/admin"}, {"claudeBaseUrl": servers[0].url}:
            assert refusal(edit, admin, id, connection=connection) == (403, "PROVIDER_ADDRESS_DENIED")


def test_the_operators_key_serves_only_the_tenants_granted_it(gateway, admin, servers):
    assert trial(gateway.client, "environment")["success"]
    assert refusal(trial, admin, "environment") == (404, "PROVIDER_NOT_FOUND")
    assert not admin.request("GET", "/api/runtime-health")["aiEngine"]["configured"]
    vault, wider = (
        gateway.service.store.vault(admin.request("GET", "/api/usage")["tenant"]),
        {"environment_tenants": ["team-*"]},
    )
    assert gateway.service.providers.select(vault, gateway.service.policy.changed({"providers": wider})).api_key == KEY


def test_the_operators_key_never_reaches_a_tenants_url(gateway, servers):
    assert trial(gateway.client, add(gateway.client, servers[1].url, apiKey="", agentRuntime="claude-agent-sdk"))[
        "success"
    ]
    assert not {"x-api-key", "authorization"} & set(servers[1].requests[0].headers)


@pytest.mark.parametrize(
    ("narrower", "code"),
    [({"providers": {"origins": []}}, "PROVIDER_ORIGIN_DENIED"), ({"agent": {"runtimes": []}}, "RUNTIME_NOT_ALLOWED")],
)
def test_a_narrower_policy_bars_a_stored_provider(admin, servers, narrower, code):
    admin.request("POST", f"{ROUTE}/{(id := add(admin, servers[1].url))}/activate")
    admin.request("PUT", "/api/policy", json={"policy": narrower})
    assert refusal(add, admin, servers[1].url) == (403, code)
    assert (trial(admin, id)["step"], admin.request("GET", "/api/runtime-health")["aiEngine"]["code"]) == (
        "policy",
        code,
    )
    assert servers[1].requests == []


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (Fail(401), "authentication"),
        (Fail(429), "quota"),
        (Fail(404), "model"),
        (Fail(400, "does not support tools"), "request"),
        (Raw([b"Hi"], "text/html"), "reply"),
    ],
)
def test_a_test_says_which_step_failed(gateway, servers, step, name):
    servers[1].script = [step]
    result = trial(gateway.client, add(gateway.client, servers[1].url))
    assert (result["success"], result["step"], bool(result["hint"]), len(servers[1].requests[0].tools)) == (
        False,
        name,
        True,
        1,
    )


def test_a_test_tries_the_light_model_too(gateway, servers):
    servers[1].script = [lambda request: Fail(404) if request.body["model"] == "typo" else ANSWER]
    edit(gateway.client, id := add(gateway.client, servers[1].url), models={"light": "typo"})
    assert [trial(gateway.client, id)[name] for name in ("step", "model")] == ["model", "typo"]


def test_the_command(gateway, servers):
    added = gateway.smp(
        "provider",
        "add",
        "openai",
        "--name",
        "Mine",
        "--url",
        servers[1].url,
        "--secret",
        "apiKey",
        "--set",
        "maxTurns=4",
        "--format",
        "json",
        input=f"\ufeff{SECRET}\r\n",
    )
    assert (json.loads(added.stdout)["tuning"], "smp provider use" in added.stderr) == ({"maxTurns": 4}, True)
    assert gateway.smp("provider", "use", "Mine").returncode == 0
    assert "from Mine" in gateway.smp("provider", "list").stderr
    servers[1].script = [Fail(401)]
    tried = gateway.smp("provider", "test")
    assert (tried.returncode, "step authentication" in tried.stderr) == (1, True)
    assert servers[1].requests[0].headers["authorization"] == f"Bearer {SECRET}"
    for option in "--set", "--secret":
        slip = gateway.smp("provider", "edit", "Mine", option, f"apiKey={SECRET}")
        assert (slip.returncode, SECRET in slip.stderr) == (2, False)


class TestThePin:
    """Each row of the table in docs/providers.md. Pi is the runtime that starts soonest."""

    @staticmethod
    def pi(url, **changes):
        described = {"id": "m", "baseUrl": url, "api": "openai-completions"} | changes
        return {"agentRuntime": "pi-agent-core", "piAgentCoreModelJson": json.dumps(described), "apiKey": SECRET}

    @pytest.fixture(scope="class")
    @staticmethod
    def trace(gateway):
        return gateway.upload()

    @pytest.fixture
    def id(self, gateway, servers):
        servers[1].script = [Call("execute_sql", {"sql": "SELECT 1"}), ANSWER]
        return add(gateway.client, servers[1].url, **self.pi(servers[1].url))

    @pytest.fixture
    def session(self, gateway, trace, id):
        gateway.client.request("POST", f"{ROUTE}/{id}/activate")
        return gateway.client.result(gateway.client.analyze(trace, "What ran?", mode="fast"))["sessionId"]

    @staticmethod
    def follow_up(gateway, server, session):
        """Whether the reply said that the snapshot changed, and the follow-up's first request."""
        before, run = len(server.requests), gateway.client.follow_up(session, "And then?", mode="fast")
        gateway.client.result(run)
        return run.provider_snapshot_changed, server.requests[before]

    def test_a_new_name_or_another_active_provider_changes_nothing(self, gateway, servers, id, session):
        edit(gateway.client, id, name="Renamed", category="Other")
        gateway.client.request("POST", f"{ROUTE}/{add(gateway.client, servers[2].url)}/activate")
        changed, request = self.follow_up(gateway, servers[1], session)
        assert (changed, len(request.tool_results), servers[0].requests, servers[2].requests) == (False, 1, [], [])

    def test_a_new_key_or_tuning_continues_without_the_opaque_state(self, gateway, servers, id, session):
        for patch in {"connection": {"apiKey": "rotated"}}, {"tuning": {"maxTurns": 5}}:
            edit(gateway.client, id, **patch)
            changed, request = self.follow_up(gateway, servers[1], session)
            assert (changed, request.tool_results, request.headers["authorization"]) == (True, [], "Bearer rotated")
            assert ANSWER.text in request.prompts[0]
        assert not self.follow_up(gateway, servers[1], session)[0]

    def test_another_origin_runtime_protocol_or_model_is_refused_and_so_is_none(self, gateway, servers, id, session):
        client, url = gateway.client, servers[1].url
        for patch in (
            {"connection": self.pi(servers[2].url)},
            {"connection": self.pi(url) | {"agentRuntime": "opencode"}},
            {"connection": self.pi(url, api="openai-responses")},
            {"connection": self.pi(url, id="other")},
            {"connection": self.pi(url), "models": {"light": "other"}},
        ):
            edit(client, id, **patch)
            assert refusal(client.follow_up, session, "And?") == (409, "PROVIDER_PIN_MISMATCH")
        edit(client, id, models={"light": None})
        assert not client.request("POST", f"{AGENT}/resume", json={"sessionId": session})["providerSnapshotChanged"]
        client.request("DELETE", f"{ROUTE}/{id}")
        assert refusal(client.follow_up, session, "And?") == (404, "PROVIDER_NOT_FOUND")
        assert (servers[0].requests, len(servers[1].requests), servers[2].requests) == ([], 2, [])

    def test_an_edit_does_not_move_a_run_that_is_under_way(self, gateway, servers, trace, id):
        client, (_, first, second) = gateway.client, servers
        client.request("POST", f"{ROUTE}/{add(client, second.url)}/activate")
        first.script[0] = hold = Hold(first.script[0])
        run = client.analyze(trace, "What ran?", mode="fast", provider_id=id)
        until(hold.reached.is_set)
        edit(client, id, connection=self.pi(second.url) | {"apiKey": "for-the-second"})
        hold.release()
        assert client.result(run)["answer"] == ANSWER.text
        assert ([r.headers["authorization"] for r in first.requests], second.requests) == ([f"Bearer {SECRET}"] * 2, [])
        assert refusal(client.follow_up, run.session_id, "And?") == (409, "PROVIDER_PIN_MISMATCH")


def test_the_snapshot_hash_differs_between_tenants(gateway, admin):
    service, tenant = gateway.service, admin.request("GET", "/api/usage")["tenant"]
    provider = service.providers.select(service.store.vault("default"), service.policy)
    pins = [Pin.of(service.store.vault(name), provider) for name in ("default", tenant)]
    assert pins[0].provider_snapshot_hash != pins[1].provider_snapshot_hash and KEY not in pins[0].model_dump_json()
