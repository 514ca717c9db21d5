"""The address guard, proxies and TLS. Names resolve through a stub, and only ever to loopback."""

import socket
from dataclasses import replace

import pytest

from gateway.errors import GatewayError
from gateway.providers import calls, urls
from gateway.providers.door import Door
from tests.providers.harness import Events, provider_at
from tests.providers.network import HOST, certificate, outbound_proxy
from tests.scripted_model import Fail, Say, ScriptedModel

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def secure(authority):
    with ScriptedModel([Say("Hello.")], stateless=True, tls=authority[0]) as server:
        yield server


@pytest.fixture
def seems_public(monkeypatch):
    """Lets 127.0.0.1 and 127.0.0.3 stand for public addresses."""
    monkeypatch.setattr(urls, "is_public", lambda address: address in ("127.0.0.1", "127.0.0.3"))


@pytest.fixture
def attempt(secure, authority, policy, monkeypatch):
    """Calls a URL once for each list of addresses that the resolver is to give. Returns the answers or error codes."""
    monkeypatch.setattr(calls.random, "uniform", lambda *_: 0)

    async def attempt(url, *answers, by_operator=False, env=None, **lists):
        provider = replace(provider_at(secure, ANTHROPIC_BASE_URL=url), by_operator=by_operator)
        outcomes, question = [], {"purpose": "test", "system": "s", "prompt": "p", "light": False, "max_tokens": 9}

        async def resolver(host):
            return answers[len(outcomes)]

        async with Door({"SSL_CERT_FILE": authority[1]} | (env or {}), resolver) as door:
            for _ in answers or [None]:
                try:
                    outcomes.append(
                        await calls.complete(door, provider, policy.changed({"providers": lists}), Events(), **question)
                    )
                except GatewayError as error:
                    outcomes.append(error.code.removeprefix("PROVIDER_"))
        return outcomes

    return attempt


async def test_a_tenants_url_must_be_https_at_a_public_address(attempt, secure, model):
    assert (
        await attempt(f"https://{HOST}:{secure.port}", ["127.0.0.1"], ["::ffff:127.0.0.1"], [])
        == ["ADDRESS_DENIED"] * 3
    )
    assert await attempt(model.url, ["127.0.0.1"]) == ["ADDRESS_DENIED"]
    assert secure.requests == model.requests == []


async def test_plain_http_is_refused_even_at_a_public_address(attempt, model, seems_public):
    assert (await attempt(model.url, ["127.0.0.1"]), model.requests) == (["ADDRESS_DENIED"], [])


async def test_the_address_that_was_checked_is_the_one_connected_to(attempt, secure, seems_public):
    # The name exists only in the stub. Nothing listens at .3, so the next address is tried. Then the name is rebound.
    answers = ["127.0.0.3", "127.0.0.1"], ["127.0.0.2"], ["127.0.0.1", "127.0.0.2"]
    assert await attempt(f"https://{HOST}:{secure.port}", *answers) == ["Hello.", "ADDRESS_DENIED", "ADDRESS_DENIED"]
    assert [request.headers["host"] for request in secure.requests] == [f"{HOST}:{secure.port}"]


async def test_the_certificate_must_be_for_the_name(attempt, secure, seems_public):
    assert await attempt(f"https://other.invalid:{secure.port}", ["127.0.0.1"]) == ["TLS_FAILED"]


async def test_local_origins_and_the_operators_urls_may_be_local(attempt, model):
    model.script = [Say("Hello.")] * 2
    assert await attempt(model.url, local_origins=[model.url]) == ["Hello."]
    assert await attempt(model.url, local_origins=["http://127.0.0.1:1"]) == ["ADDRESS_DENIED"]
    assert await attempt(model.url, by_operator=True) == ["Hello."]


async def test_origins_binds_the_operator_too(attempt, model):
    assert await attempt(model.url, by_operator=True, origins=[]) == ["ORIGIN_DENIED"]
    assert await attempt(model.url, origins=["https://*"], local_origins=["*"]) == ["ORIGIN_DENIED"]
    assert model.requests == []


async def test_a_private_authority_is_trusted_only_when_named(attempt, secure):
    url = f"https://localhost:{secure.port}"
    assert await attempt(url, by_operator=True) == ["Hello."]
    assert await attempt(url, by_operator=True, env={"SSL_CERT_FILE": ""}) == ["TLS_FAILED"]
    assert await attempt(url, by_operator=True, env={"SSL_CERT_FILE": __file__}) == ["TLS_FAILED"]


async def test_an_outbound_proxy_gets_the_name_or_the_checked_address(attempt, secure, seems_public):
    with outbound_proxy(secure.port) as (address, heads):
        url, env = f"https://{HOST}:{secure.port}", {"HTTPS_PROXY": f"http://me:pw@{address}"}
        assert await attempt(url, by_operator=True, env=env) == ["Hello."]
        assert await attempt(url, ["127.0.0.1"], ["127.0.0.2"], env=env) == ["Hello.", "ADDRESS_DENIED"]
        assert await attempt(url, ["127.0.0.1"], env=env | {"no_proxy": "a.invalid, .invalid"}) == ["Hello."]
        assert await attempt(f"https://localhost:{secure.port}", by_operator=True, env=env) == ["Hello."]
    assert [head.split()[1] for head in heads] == [f"{HOST}:{secure.port}", f"127.0.0.1:{secure.port}"]
    assert all("Proxy-Authorization: Basic bWU6cHc=" in head and secure.key not in head for head in heads)


async def test_a_server_that_is_not_running_is_named(attempt):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert await attempt(f"http://127.0.0.1:{unheard.getsockname()[1]}", by_operator=True) == ["UNREACHABLE"]


async def test_no_cookie_is_kept(attempt, model):
    model.script = [Fail(500, headers={"set-cookie": "a=b", "retry-after-ms": "1"}), Say("Hello.")]
    assert await attempt(model.url, by_operator=True) == ["Hello."]
    assert "cookie" not in model.requests[1].headers
