import json
from dataclasses import replace

import pytest

from gateway.errors import GatewayError
from gateway.providers.environment import Environment
from tests.providers.clouds import BEARER, TOKEN, Bedrock, Vertex, aws_frame
from tests.providers.harness import ask, converse
from tests.scripted_model import Call, Cut, Fail, Raw, Say

pytestmark = pytest.mark.anyio
SCRIPT = [Call("execute_sql", {"sql": "SELECT 1"}), Say("It is one.")]


@pytest.fixture
def bedrock():
    with Bedrock(SCRIPT) as server:
        yield server


@pytest.fixture
def vertex():
    with Vertex(SCRIPT) as server:
        yield server


@pytest.fixture
def proxy_for(make_proxy):
    return lambda env: make_proxy(provider=Environment(env).provider())


async def failure_of(proxy):
    with pytest.raises(GatewayError) as caught:
        await ask(proxy)
    return caught.value


@pytest.mark.parametrize("more", [{}, {"AWS_SESSION_TOKEN": "session/token=="}, {"AWS_BEARER_TOKEN_BEDROCK": BEARER}])
async def test_bedrock(proxy_for, bedrock, events, more):
    await converse(proxy := proxy_for(bedrock.env() | more))
    assert (proxy.conclusion, bedrock.requests[1].tool_results, proxy.usage.estimated) == ("It is one.", ["42"], None)
    path = "/model/arn:aws:bedrock:eu-west-1:1:application-inference-profile%2Fabc/invoke-with-response-stream"
    assert (bedrock.requests[0].path, bedrock.requests[0].body) == (path, events.of("model_request")[0]["body"])
    assert bedrock.requests[0].headers.get("x-amz-security-token") == more.get("AWS_SESSION_TOKEN")


async def test_bedrock_refuses_a_wrong_key_and_its_echo_is_hidden(proxy_for, bedrock):
    error = await failure_of(
        proxy_for(bedrock.env() | {"AWS_SECRET_ACCESS_KEY": "wrong", "AWS_SESSION_TOKEN": "s3ss10n"})
    )
    assert (error.code, "x-amz-security-token" in error.message, "s3ss10n" in error.message) == (
        "PROVIDER_AUTH_FAILED",
        True,
        False,
    )


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (Raw([aws_frame({"message": "Too long"}, exception_type="validationException")]), "REJECTED_REQUEST"),
        (Raw([aws_frame({"bytes": ""}, event_type="chunk")[:-1] + b"!"]), "BAD_REPLY"),
        (Raw([b"data: this is not an event stream\n\n"]), "BAD_REPLY"),
        (Cut(), "STREAM_CUT"),
    ],
)
async def test_bedrocks_stream_can_fail(proxy_for, bedrock, step, code):
    bedrock.script = [step]
    assert (await failure_of(proxy_for(bedrock.env()))).code == f"PROVIDER_{code}"


async def test_bedrock_frames_may_be_split_anywhere_and_throttling_is_retried(proxy_for, bedrock):
    def bytewise(request):
        data = b"".join(bedrock.framed(request, bedrock.reply(request, Say("Whole."))[0])[1])
        return Raw([data[at : at + 7] for at in range(0, len(data), 7)])

    bedrock.script = [Raw([aws_frame({"message": "Slow down"}, exception_type="throttlingException")]), bytewise]
    assert (await ask(proxy_for(bedrock.env())))[0].text == "Whole."


@pytest.mark.parametrize(("lifetime", "grants"), [(3599, 1), (60, 2)])
async def test_vertex_keeps_a_token_until_it_nears_its_end(proxy_for, vertex, events, tmp_path, lifetime, grants):
    vertex.lifetime = lifetime
    await converse(proxy := proxy_for(vertex.env(tmp_path)))
    path = "/v1/projects/perf/locations/us-east5/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict"
    assert (proxy.conclusion, vertex.grants, vertex.requests[0].path) == ("It is one.", grants, path)
    assert TOKEN not in json.dumps(events)


async def test_vertex_with_a_wrong_or_broken_key(proxy_for, vertex, tmp_path):
    assert (await failure_of(proxy_for(vertex.env(tmp_path, owner="another")))).code == "PROVIDER_AUTH_FAILED"
    assert (await failure_of(proxy_for(vertex.env(tmp_path, private_key="nonsense")))).code == "INVALID_PROVIDER"


async def test_an_echoed_access_token_is_hidden(proxy_for, vertex, tmp_path):
    vertex.script = [Fail(403, f"{TOKEN} lacks a permission")]
    assert (await failure_of(proxy_for(vertex.env(tmp_path)))).message.endswith("**** lacks a permission")


async def test_a_tenants_token_endpoint_passes_the_guard(make_proxy, vertex, model, tmp_path):
    provider = replace(Environment(vertex.env(tmp_path, token_uri=model.url)).provider(), by_operator=False)
    error = await failure_of(make_proxy(provider=provider, changes={"providers": {"local_origins": [vertex.url]}}))
    assert (error.code, model.requests) == ("PROVIDER_ADDRESS_DENIED", [])


@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_a_whole_analysis_on_the_claude_runtime(request, tmp_path, cloud):
    from tests.harness import running

    server = request.getfixturevalue(cloud)
    server.script = [Call("execute_sql", {"sql": "SELECT name FROM slice"}), Say("It was work.")]
    with running(tmp_path, env=server.env(tmp_path) if cloud == "vertex" else server.env()) as gateway:
        result = gateway.client.result(gateway.client.analyze(gateway.upload(), "What ran?", mode="fast"))
        mode = gateway.client.request("GET", "/api/runtime-health")["aiEngine"]["providerMode"]
    assert (result["answer"], result["manifest"]["runtime"]) == ("It was work.", "claude-agent-sdk")
    assert ("work" in server.requests[1].tool_results[0], mode.endswith(cloud)) == (True, True)
