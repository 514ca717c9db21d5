"""Against an issuer on loopback."""

import base64
import hmac
import json
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import GatewayError
from gateway.tenants import oidc
from gateway.tenants.tenants import Tenants
from tests.servers import in_thread

KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}


class Issuer(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Pages)
        self.url = f"http://127.0.0.1:{self.server_port}/realm"
        self.reset()

    def reset(self):
        self.fetches, self.down = 0, False
        self.discovery = {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        self.keys = [published(algorithm, algorithm) for algorithm in KEYS]

    def token(self, algorithm="RS256", kid=None, key=None, **changes):
        claims = {"iss": self.url, "aud": "gateway", "sub": "ann", "exp": time.time() + 600, "tenant": "camera"}
        claims = {name: value for name, value in (claims | {"role": "analyst"} | changes).items() if value is not None}
        return jwt.encode(claims, key or KEYS[algorithm], algorithm, {"kid": kid or algorithm})


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        self.send_response(500 if self.server.down else 200)
        self.end_headers()
        page = {"keys": self.server.keys} if self.path.endswith("/keys") else self.server.discovery
        self.wfile.write(json.dumps(page).encode())

    def log_message(self, *_):
        pass


def published(algorithm, kid, key=None):
    public = (key or KEYS[algorithm]).public_key()
    return jwt.get_algorithm_by_name(algorithm).to_jwk(public, as_dict=True) | {"kid": kid}


def encoded(part):
    return base64.urlsafe_b64encode(part if isinstance(part, bytes) else json.dumps(part).encode()).decode().rstrip("=")


@pytest.fixture(scope="module")
def issuer():
    with in_thread(issuer := Issuer()):
        yield issuer


@pytest.fixture(scope="module")
def gateway(start_gateway, issuer):
    gateway = start_gateway(env={"SMARTPERFETTO_OIDC_ISSUER": issuer.url, "SMARTPERFETTO_OIDC_AUDIENCE": "gateway"})
    gateway.service.store.create_tenant("camera")
    return gateway


@pytest.fixture
def fresh(gateway, issuer):
    """Gives a function that makes a replica which has fetched nothing, as a function from a token to its outcome."""
    service = gateway.service
    yield lambda **changes: outcomes(
        Tenants(service.store, service.policy, service.settings.model_copy(update=changes))
    )
    issuer.reset()


def outcomes(tenants):
    def outcome(token):
        try:
            caller = tenants.authenticate(token)
        except GatewayError as error:
            return error.code
        return f"{caller.role} of {caller.tenant}"

    return outcome


@pytest.mark.parametrize("algorithm", KEYS)
def test_a_token_acts_in_its_tenant_under_its_subject(gateway, issuer, algorithm):
    headers = {"Authorization": f"Bearer {issuer.token(algorithm)}"}
    assert gateway.http.get("/api/usage", headers=headers).json()["tenant"] == "camera"
    assert gateway.http.get("/api/keys", headers=headers).status_code == 403
    assert "oidc:ann" in gateway.http.get("/api/audit?tenant=camera").text


@pytest.mark.parametrize(
    ("claims", "outcome"),
    [
        ({"role": ["viewer", "admin", 7]}, "admin of camera"),
        ({"role": ["operator", "viewer"], "tenant": ["default"]}, "viewer of default"),
        ({"aud": ["other", "gateway"]}, "analyst of camera"),
        *(({"role": role}, "NO_ROLE") for role in ("operator", "administrator", None, {"admin": True})),
        *(({"tenant": tenant}, "NO_TENANT") for tenant in ("missing", None, ["camera", "default"], "a\0", 1)),
        *(({name: None}, "INVALID_TOKEN") for name in ("exp", "aud", "iss", "sub")),
        ({"exp": 1}, "INVALID_TOKEN"),
        ({"nbf": 2**40}, "INVALID_TOKEN"),
        ({"aud": "gateway2"}, "INVALID_TOKEN"),
        ({"iss": "http://127.0.0.1"}, "INVALID_TOKEN"),
        ({"padding": "x" * 20_000}, "INVALID_TOKEN"),
        ({"kid": "ES256"}, "INVALID_TOKEN"),
        ({"algorithm": "ES256", "key": ec.generate_private_key(ec.SECP256R1())}, "INVALID_TOKEN"),
    ],
)
def test_claims(gateway, issuer, claims, outcome):
    assert outcomes(gateway.service.tenants)(issuer.token(**claims)) == outcome


def test_claims_can_be_nested_or_named_by_url(issuer, fresh):
    outcome = fresh(oidc_role_claim="realm_access.roles", oidc_tenant_claim="https://example.com/team")
    claims = {"realm_access": {"roles": ["viewer"]}, "https://example.com/team": "default"}
    assert outcome(issuer.token(**claims)) == "viewer of default"


def test_no_token_passes_unsigned_or_under_a_shared_secret(issuer, fresh):
    pem = (
        KEYS["RS256"]
        .public_key()
        .public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    )
    issuer.keys.append({"kty": "oct", "kid": "shared", "k": encoded(b"s" * 32)})
    outcome, claims = fresh(), issuer.token().split(".")[1]
    for algorithm, kid, secret in ("none", "RS256", None), ("HS256", "RS256", pem), ("HS256", "shared", b"s" * 32):
        signed = f"{encoded({'alg': algorithm, 'kid': kid})}.{claims}"
        signature = encoded(hmac.digest(secret, signed.encode(), "sha256")) if secret else ""
        assert outcome(f"{signed}.{signature}") == "INVALID_TOKEN"


JSON = st.recursive(
    st.none() | st.integers() | st.text() | st.sampled_from([*oidc.ALGORITHMS, *KEYS]), st.lists, max_leaves=3
)


@given(st.dictionaries(st.sampled_from(["alg", "kid", "crit", "b64", "typ"]), JSON) | JSON, st.binary(max_size=70))
def test_any_header_is_refused_cleanly(gateway, issuer, header, signature):
    token = f"{encoded(header)}.{issuer.token('EdDSA').split('.')[1]}.{encoded(signature)}"
    assert outcomes(gateway.service.tenants)(token) == "INVALID_TOKEN"


def test_keys_rotate_and_unknown_ones_do_not_flood_the_issuer(issuer, fresh, monkeypatch):
    outcome, key = fresh(), ec.generate_private_key(ec.SECP256R1())
    old, new = issuer.token(), issuer.token("ES256", "next", key)
    monkeypatch.setattr(oidc, "RETRY_S", 3600)
    assert outcome(old) == "analyst of camera"
    issuer.keys, issuer.fetches = [published("ES256", "next", key)], 0
    assert ({outcome(new) for _ in range(20)}, issuer.fetches) == ({"INVALID_TOKEN"}, 0)
    monkeypatch.setattr(oidc, "RETRY_S", 0)
    assert (outcome(new), outcome(old)) == ("analyst of camera", "INVALID_TOKEN")


def test_known_keys_outlast_a_short_outage_but_not_their_withdrawal(issuer, fresh, monkeypatch):
    outcome, token = fresh(), issuer.token()
    monkeypatch.setattr(oidc, "RETRY_S", 0)
    monkeypatch.setattr(oidc, "FRESH_S", 0)
    assert outcome(token) == "analyst of camera"
    issuer.down = True
    assert (outcome(token), fresh()(token)) == ("analyst of camera", "OIDC_UNAVAILABLE")
    with monkeypatch.context() as later:
        later.setattr(oidc, "STALE_S", 0)
        assert outcome(token) == "OIDC_UNAVAILABLE"
    issuer.down, issuer.keys = False, issuer.keys[1:]
    assert outcome(token) == "INVALID_TOKEN"


def test_discovery_must_name_this_issuer(issuer, fresh):
    issuer.discovery["issuer"] += "/other"
    assert fresh()(issuer.token()) == "OIDC_UNAVAILABLE"
    assert fresh(oidc_jwks_url=f"{issuer.url}/keys")(issuer.token()) == "analyst of camera"
