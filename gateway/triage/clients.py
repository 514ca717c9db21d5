"""One call through the maker's own client: `anthropic` for Messages, and else `openai`'s Chat Completions.

A client stands where an agent sandbox would. It holds no key, and its only transport is the model proxy, which takes
the conversation and nothing else. So the call is logged, metered and guarded like any other, and no header that a
client finds in the environment can leave.
"""

import asyncio
from collections.abc import Awaitable, Callable

import httpx2

from gateway.errors import GatewayError
from gateway.providers.proxy import ALIAS, ModelProxy

_NOWHERE = "http://proxy.invalid"
_NO_KEY = "added-by-the-proxy"


class _ToProxy(httpx2.AsyncBaseTransport):
    def __init__(self, proxy: ModelProxy) -> None:
        self._proxy = proxy

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        reply = await self._proxy.handle(request.url.path, {}, await request.aread())
        body = b"".join([chunk async for chunk in reply.body])
        return httpx2.Response(reply.status, headers={"content-type": reply.content_type}, content=body)


async def ask(proxy: ModelProxy, protocol: str, prompt: str) -> str:
    async with httpx2.AsyncClient(transport=_ToProxy(proxy), trust_env=False) as http:
        # Importing either package takes about a second.
        call = await asyncio.to_thread(_anthropic if protocol == "messages" else _openai, http)
        try:
            return await call(prompt)
        except Exception as error:  # A client may wrap what its transport raises.
            raise (error.__cause__ if isinstance(error.__cause__, GatewayError) else error) from None


def _anthropic(http: httpx2.AsyncClient) -> Callable[[str], Awaitable[str]]:
    from anthropic import AsyncAnthropic

    api = AsyncAnthropic(api_key=_NO_KEY, base_url=_NOWHERE, http_client=http, max_retries=0).messages

    async def call(prompt: str) -> str:
        async with api.stream(model=ALIAS, max_tokens=1, messages=[{"role": "user", "content": prompt}]) as stream:
            return await stream.get_final_text()

    return call


def _openai(http: httpx2.AsyncClient) -> Callable[[str], Awaitable[str]]:
    from openai import AsyncOpenAI

    api = AsyncOpenAI(api_key=_NO_KEY, base_url=_NOWHERE + "/v1", http_client=http, max_retries=0).chat.completions

    async def call(prompt: str) -> str:
        chunks = await api.create(model=ALIAS, messages=[{"role": "user", "content": prompt}], stream=True)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])

    return call
