"""Where a request goes, how it is signed and how its reply is framed: plain APIs, Bedrock and Vertex."""

import asyncio
import base64
import hashlib
import time
from collections.abc import AsyncIterator
from urllib.parse import quote, urlencode

import httpx2
from pydantic import ValidationError
from pydantic_core import from_json

from gateway.errors import BadInput, Unavailable
from gateway.model import Json, Model
from gateway.policy import Policy
from gateway.providers import failures, urls
from gateway.providers.door import GOOGLE_TOKENS, Door, Outgoing, small_body
from gateway.providers.profile import Aws, Key, Provider, ServiceAccount
from gateway.providers.protocols import APIS
from gateway.providers.turn import dumps

MAX_EVENT_BYTES = 8 * 2**20
TOKEN_MARGIN_S = 300


class _Grant(Model):
    access_token: Key
    expires_in: float = 0


def body_for(provider: Provider, body: Json) -> Json:
    """The clouds take the model in the path, and the API's version in the body."""
    if provider.type not in ("bedrock", "vertex"):
        return body
    version, moved = (
        ("bedrock-2023-05-31", ("model", "stream")) if provider.type == "bedrock" else ("vertex-2023-10-16", ("model",))
    )
    return {"anthropic_version": version} | {key: value for key, value in body.items() if key not in moved}


async def address(door: Door, provider: Provider, policy: Policy, model: str, body: bytes) -> Outgoing:
    """The request with its URL and credentials."""
    path = APIS[provider.protocol].PATH
    headers, bearer = {"content-type": "application/json"}, provider.bearer
    if provider.type == "bedrock":
        path = f"/model/{quote(model, safe=':')}/invoke-with-response-stream"
    elif provider.service_account:
        path = f"/publishers/anthropic/models/{quote(model, safe='@')}:streamRawPredict"
        bearer = await _google_token(door, provider, policy, provider.service_account)
    elif provider.protocol == "messages":
        headers["anthropic-version"] = "2023-06-01"
    if provider.api_key:
        headers["x-api-key"] = provider.api_key
    if bearer:
        headers["authorization"] = f"Bearer {bearer}"
    outgoing = Outgoing(
        provider.root + path, headers, body, [*provider.secrets, *[bearer] * bool(provider.service_account)]
    )
    if provider.type == "bedrock":
        await asyncio.to_thread(_sign, outgoing, provider.aws)
    return outgoing


async def events(provider: Provider, response: httpx2.Response) -> AsyncIterator[Json]:
    async for data in _aws_frames(response) if provider.type == "bedrock" else _sse_frames(response):
        try:
            event = from_json(data)
        except ValueError:
            raise failures.bad_reply(provider.origin) from None
        if isinstance(event, dict):
            yield event


async def _sse_frames(response: httpx2.Response) -> AsyncIterator[str]:
    async for event in httpx2.EventSource(response, MAX_EVENT_BYTES):
        if event.data.strip() not in ("", "[DONE]"):
            yield event.data


async def _aws_frames(response: httpx2.Response) -> AsyncIterator[bytes]:
    from botocore.eventstream import EventStreamBuffer, ParserError

    buffer = EventStreamBuffer()  # It checks each frame's checksums, and refuses one that is too long.
    async for chunk in response.aiter_raw():
        buffer.add_data(chunk)
        try:
            frames = [_aws_event(frame.headers, frame.payload) for frame in buffer]
        except (ParserError, ValueError, LookupError, TypeError):
            raise httpx2.SSEError("not an AWS event stream") from None
        for frame in frames:
            yield frame


def _aws_event(headers: Json, payload: bytes) -> bytes:
    if kind := headers.get(":exception-type") or headers.get(":error-code"):
        said = from_json(payload) if payload else headers.get(":error-message")
        return dumps({"error": {"type": str(kind), "message": said}})
    return base64.b64decode(from_json(payload)["bytes"]) if headers.get(":event-type") == "chunk" else b"{}"


def _sign(outgoing: Outgoing, aws: Aws | None) -> None:
    """Signs with the given keys alone: no botocore session exists to look for others."""
    try:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials
    except ImportError:
        hint = "Install smartperfetto-gateway[bedrock]."
        raise Unavailable("EXTRA_MISSING", "Bedrock needs botocore, which is not installed.", hint) from None
    if aws:
        request = AWSRequest("POST", outgoing.url, outgoing.headers, outgoing.body)
        credentials = Credentials(aws.access_key_id, aws.secret_access_key, aws.session_token or None)
        SigV4Auth(credentials, "bedrock", aws.region).add_auth(request)
        outgoing.headers = dict(request.headers)


async def _google_token(door: Door, provider: Provider, policy: Policy, account: ServiceAccount) -> str:
    """Trades a signed assertion for an access token (RFC 7523), through the door like any other request."""
    key = hashlib.sha256(f"{provider.id} {provider.root} {account.model_dump_json()}".encode()).digest()
    door.tokens = {key: held for key, held in door.tokens.items() if held[1] > time.time()}
    if key not in door.tokens:
        assertion = await asyncio.to_thread(_assertion, account)
        form = urlencode({"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion})
        headers, origin = {"content-type": "application/x-www-form-urlencoded"}, urls.split(account.token_uri)[0]
        try:
            async with door.post(
                provider, policy, Outgoing(account.token_uri, headers, form.encode(), [assertion])
            ) as reply:
                grant = _Grant.model_validate_json(await small_body(reply))
        except ValidationError:
            raise failures.bad_reply(origin) from None
        except failures.Failure as failure:
            if failure.upstream != 400:  # OAuth's status for a key that is wrong, revoked or disabled.
                raise
            message, hint = f"{origin} rejected the service account.", "Make a new key for it, and check the clock."
            raise failures.Failure("PROVIDER_AUTH_FAILED", message, hint, upstream=401, said=failure.said) from None
        door.tokens[key] = grant.access_token, time.time() + min(grant.expires_in, 3600) - TOKEN_MARGIN_S
    return door.tokens[key][0]


def _assertion(account: ServiceAccount) -> str:
    import jwt

    now = int(time.time())
    claims = {"iss": account.client_email, "aud": f"{GOOGLE_TOKENS}/token", "iat": now, "exp": now + 3600}
    claims["scope"] = "https://www.googleapis.com/auth/cloud-platform"
    try:
        return jwt.encode(claims, account.private_key, "RS256", {"kid": account.private_key_id})
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
        message = "The service account's private_key is not an RSA private key."
        raise BadInput("INVALID_PROVIDER", message, "Use the JSON key file as Google made it.") from None
