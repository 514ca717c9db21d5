"""The gateway's only way out to a provider: the origin policy, the address guard, outbound proxies and TLS."""

import asyncio
import os
import re
import socket
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Self
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx2

from gateway import __version__
from gateway.errors import Forbidden
from gateway.policy import Policy, allows
from gateway.providers import failures, urls
from gateway.providers.failures import Failure
from gateway.providers.profile import Provider
from gateway.providers.scrub import complaint

CONNECT_S = 10
MAX_SMALL_BODY_BYTES = 65_536
MAX_STREAM_BYTES = 64 * 2**20
#: A reply is handed on in pieces of this size, and gives up the event loop after this long.
PIECE_BYTES, TURN_S = 4096, 0.005
GOOGLE_TOKENS = "https://oauth2.googleapis.com"
#: The makers' own origins. No tenant controls their names, so they need no guard and reach a proxy by name.
_MAKERS = re.compile(
    r"https://(api\.(anthropic|openai|deepseek)\.com|bedrock-runtime\.[a-z]{2}(-[a-z]+)+-\d\.amazonaws\.com"
    r"|(oauth2|([a-z0-9-]+-)?aiplatform|aiplatform\.(us|eu)\.rep)\.googleapis\.com)"
)

#: A tenant can name a host whose look-up hangs, which must not take the threads that the store runs on.
_LOOKUPS = ThreadPoolExecutor(32, "resolver")

Resolver = Callable[[str], Awaitable[list[str]]]


@dataclass
class Outgoing:
    url: str
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    #: Kept out of errors.
    secrets: list[str] = field(repr=False)


async def system_resolver(host: str) -> list[str]:
    found = await asyncio.get_running_loop().run_in_executor(_LOOKUPS, socket.getaddrinfo, host, None)
    return list(dict.fromkeys(str(address[4][0]) for address in found))


def check_origin(provider: Provider, policy: Policy, origin: str) -> bool:
    """Raises if the policy bars this origin. True if its address must still pass the guard."""
    if not (allows(policy.providers.origins, origin) or (origin == GOOGLE_TOKENS != provider.origin)):
        message = f"The policy does not allow the provider origin {origin}."
        raise Forbidden("PROVIDER_ORIGIN_DENIED", message, "Use another, or have it added to providers.origins.")
    if provider.by_operator or _MAKERS.fullmatch(origin) or allows(policy.providers.local_origins, origin):
        return False
    if not origin.startswith("https://"):
        raise _not_public(origin)
    return True


class Door:
    """It speaks to transports, not to an HTTP client, so there is nothing to follow a redirect or keep a cookie."""

    def __init__(self, environ: Mapping[str, str] = os.environ, resolver: Resolver = system_resolver) -> None:
        self._environ, self._resolver = environ, resolver
        self._pools: dict[tuple[str, bool], httpx2.AsyncHTTPTransport] = {}
        self._tls: ssl.SSLContext | None = None
        #: Access tokens with their expiry, by a digest of the credential that bought them.
        self.tokens: dict[bytes, tuple[str, float]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    @asynccontextmanager
    async def post(self, provider: Provider, policy: Policy, outgoing: Outgoing) -> AsyncIterator[httpx2.Response]:
        """Gives a 200 response, not yet read. All else, and a network error while it is read, raises a Failure."""
        origin, patience = urls.split(outgoing.url)[0], policy.deadlines.response_s
        guarded = check_origin(provider, policy, origin)
        try:
            async with AsyncExitStack() as stack:
                response = await self._send(stack, outgoing, origin, guarded, patience)
                stack.push_async_callback(response.aclose)
                # Event streams are always UTF-8, and a header must not choose the codec that we run.
                response.stream, response.encoding = _Bounded(response, origin), "utf-8"
                plain = response.headers.get("content-encoding", "identity") == "identity"
                if response.status_code != 200:
                    body = await small_body(response) if plain else b""
                    raise failures.rejection(origin, response.status_code, response.headers, body, outgoing.secrets)
                if not plain:  # We asked for no compression, which could hide gigabytes in one read.
                    raise failures.bad_reply(origin)
                yield response
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, socket.gaierror) as error:
            raise _unreachable(origin, complaint(str(error), outgoing.secrets)) from None
        except httpx2.TimeoutException:
            raise silence(origin, policy) from None
        except httpx2.SSEError:
            raise failures.bad_reply(origin) from None
        except (httpx2.TransportError, ssl.SSLError):
            raise failures.cut(origin) from None

    async def _send(
        self, stack: AsyncExitStack, outgoing: Outgoing, origin: str, guarded: bool, patience: float
    ) -> httpx2.Response:
        url = httpx2.URL(outgoing.url)
        host, proxy = url.raw_host.decode(), self._proxy_for(url)
        secure = url.scheme == "https" or proxy.startswith("https:")
        tls = await self._trust() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if guarded:
            addresses = await self._resolver(host)
            if not addresses or not all(map(urls.is_public, addresses)):
                raise _not_public(origin)
            # Connect to the very address that was checked, through a proxy too. A pool files connections by
            # address, and would hand one that was verified for this name to another, so this one is not shared.
            targets = [url.copy_with(host=address) for address in addresses]
            transport = await stack.enter_async_context(_transport(proxy, tls))
        else:
            if (proxy, secure) not in self._pools:
                self._pools[proxy, secure] = _transport(proxy, tls)
            targets, transport = [url], self._pools[proxy, secure]
        ours = {"host": url.netloc.decode(), "accept-encoding": "identity", "user-agent": f"smp/{__version__}"}
        timeout = httpx2.Timeout(patience, connect=min(CONNECT_S, patience)).as_dict()
        while True:
            request = httpx2.Request(
                "POST",
                targets.pop(0),
                headers=outgoing.headers | ours,
                content=outgoing.body,
                extensions={"timeout": timeout, "sni_hostname": host},
            )
            try:
                response = await transport.handle_async_request(request)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                if not targets:
                    raise
            else:
                response.request = request
                return response

    def _proxy_for(self, url: httpx2.URL) -> str:
        def setting(name: str) -> str:
            return (self._environ.get(f"{name}_proxy") or self._environ.get(f"{name.upper()}_PROXY") or "").strip()

        proxy, exempt = setting(url.scheme) or setting("all"), f"localhost,127.0.0.1,::1,[::1],{setting('no')}"
        if not proxy or setting("no") == "*" or proxy_bypass_environment(url.netloc.decode(), {"no": exempt}):
            return ""
        return proxy if "://" in proxy else f"http://{proxy}"

    async def _trust(self) -> ssl.SSLContext:
        """The system's authorities and the operator's own. Loading them is slow, so it waits until it is needed."""
        if self._tls is None:
            tls = await asyncio.to_thread(httpx2.create_ssl_context, trust_env=False)
            file, folder = (self._environ.get(name) or None for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
            try:
                if file or folder:
                    await asyncio.to_thread(tls.load_verify_locations, file, folder)
            except OSError:
                message = "SSL_CERT_FILE does not name a readable file of certificates."
                raise Failure("PROVIDER_TLS_FAILED", message, "Point it at a PEM file, or unset it.") from None
            self._tls = tls
        return self._tls


class _Bounded(httpx2.AsyncByteStream):
    """A tenant's own server can send empty events without end, faster than they are parsed."""

    def __init__(self, response: httpx2.Response, origin: str) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream, self._origin = response.stream, origin

    async def __aiter__(self) -> AsyncIterator[bytes]:
        left, since = MAX_STREAM_BYTES, time.monotonic()
        async for chunk in self._stream:
            if (left := left - len(chunk)) < 0:
                raise failures.bad_reply(self._origin)
            for start in range(0, len(chunk), PIECE_BYTES):
                yield chunk[start : start + PIECE_BYTES]
                if time.monotonic() - since > TURN_S:
                    await asyncio.sleep(0)
                    since = time.monotonic()

    async def aclose(self) -> None:
        await self._stream.aclose()


async def small_body(response: httpx2.Response) -> bytes:
    body = b""
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) >= MAX_SMALL_BODY_BYTES:
            break
    return body[:MAX_SMALL_BODY_BYTES]


def silence(origin: str, policy: Policy) -> Failure:
    message = f"The provider at {origin} gave no answer for {policy.deadlines.response_s:g} s."
    return Failure(
        "PROVIDER_TIMEOUT", message, "Ask again. For a slow model, raise deadlines.response_s in the policy."
    )


def _transport(proxy: str, tls: ssl.SSLContext) -> httpx2.AsyncHTTPTransport:
    # With no cap on connections, one tenant's silent provider cannot make another's request wait for one.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=30)
    try:
        via = httpx2.Proxy(proxy, ssl_context=tls if proxy.startswith("https:") else None) if proxy else None
        return httpx2.AsyncHTTPTransport(verify=tls, proxy=via, limits=limits)
    except (ValueError, ImportError, httpx2.InvalidURL):
        message = "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY does not name an HTTP proxy."
        raise Failure("PROVIDER_UNREACHABLE", message, "Write it as http://host:port.") from None


def _not_public(origin: str) -> Forbidden:
    hint = "Use a public HTTPS URL, or have the operator list this origin in providers.local_origins."
    return Forbidden("PROVIDER_ADDRESS_DENIED", f"{origin} is not HTTPS at a public address.", hint)


def _unreachable(origin: str, reason: str) -> Failure:
    if "SSL" in reason:
        hint = "Check the URL's scheme. For a private certificate authority, set SSL_CERT_FILE on the gateway."
        return Failure("PROVIDER_TLS_FAILED", f"TLS with {origin} failed: {reason}.", hint)
    hint = "Check the URL, that the server is running, and HTTPS_PROXY if this network needs one."
    return Failure("PROVIDER_UNREACHABLE", f"Cannot connect to {origin}: {reason or 'timed out'}.", hint, retries=1)
