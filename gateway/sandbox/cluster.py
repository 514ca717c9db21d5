"""The few calls of the Kubernetes API that sandboxes need, in one namespace. Credentials are the official client's."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, cast

import aiohttp
from kubernetes.aio import client, config

from gateway.errors import Unavailable
from gateway.model import Json
from gateway.sandbox.streams import BUFFER_BYTES, STDERR, STDOUT, Tail

REQUEST_S = 30
KEEPALIVE_S = 30
CHUNK_BYTES = 1 << 18
STATUS = 3
HINT = "Check the cluster, and the gateway's Role in deploy/kubernetes/sandboxes.yaml."


class Exec(asyncio.ReadTransport):
    """A command in a pod. Its WebSocket messages start with a channel byte.

    It is its reader's transport, so that a sandbox that floods its pipe only blocks itself.
    """

    def __init__(self, connection: aiohttp.ClientWebSocketResponse) -> None:
        super().__init__()
        self._connection, self._wanted, self._turn = connection, asyncio.Event(), asyncio.Lock()
        self._wanted.set()
        self.reader = asyncio.StreamReader(BUFFER_BYTES)
        self.reader.set_transport(self)
        self.stderr = Tail()
        self.exit_code: int | None = None
        self.receiving = asyncio.create_task(self._receive())

    def pause_reading(self) -> None:
        self._wanted.clear()

    def resume_reading(self) -> None:
        self._wanted.set()

    async def send(self, data: bytes) -> None:
        async with self._turn:
            for start in range(0, len(data), CHUNK_BYTES):
                if self.receiving.done():
                    raise ConnectionResetError("The sandbox has ended.")
                await self._connection.send_bytes(b"\0" + data[start : start + CHUNK_BYTES])

    async def end(self) -> None:
        self.receiving.cancel()
        await asyncio.wait([self.receiving])
        with suppress(TimeoutError):  # the far end may be stuck behind input that nothing reads
            await asyncio.wait_for(self._connection.close(), 0.2)

    async def _receive(self) -> None:
        try:
            while await self._wanted.wait():
                try:
                    message = await self._connection.receive(KEEPALIVE_S)
                except TimeoutError:
                    await self._connection.pong()  # load balancers drop idle connections
                    continue
                if message.type != aiohttp.WSMsgType.BINARY or not message.data:
                    return
                channel, data = message.data[0], message.data[1:]
                if channel == STDOUT:
                    self.reader.feed_data(data)
                elif channel == STDERR:
                    self.stderr.add(data)
                elif channel == STATUS and data:
                    self.exit_code = _exit_code(json.loads(data))
        except (ConnectionError, ValueError):
            pass
        finally:
            self.reader.feed_eof()


def _exit_code(status: Json) -> int | None:
    causes = {cause.get("reason"): cause.get("message") for cause in status.get("details", {}).get("causes", ())}
    return 0 if status.get("status") == "Success" else int(causes["ExitCode"]) if "ExitCode" in causes else None


class Cluster:
    def __init__(self, settings: Any, session: aiohttp.ClientSession, namespace: str) -> None:
        self._settings, self._session, self.namespace = settings, session, namespace
        self._pods = f"{settings.host}/api/v1/namespaces/{namespace}/pods"

    async def pods(self, method: str, name: str = "", **options: Any) -> Json:
        """A named pod that is not there gives {}."""
        with _asking():
            url, limit = f"{self._pods}/{name}".rstrip("/"), aiohttp.ClientTimeout(REQUEST_S)
            async with self._session.request(method, url, headers=await self._key(), timeout=limit, **options) as reply:
                if reply.status == 404 and name:
                    return {}
                body = cast(Json, await reply.json())
        if not reply.ok:
            raise Unavailable("SANDBOX_UNAVAILABLE", f"Kubernetes refused: {body.get('message')}", HINT)
        return body

    async def exec(self, name: str, command: list[str]) -> Exec:
        query = [("command", part) for part in command] + [(stream, "true") for stream in ("stdin", "stdout", "stderr")]
        with _asking():
            async with asyncio.timeout(REQUEST_S):
                connection = await self._session.ws_connect(
                    f"{self._pods}/{name}/exec",
                    params=query,
                    headers=await self._key(),
                    protocols=["v4.channel.k8s.io"],
                )
        return Exec(connection)

    async def _key(self) -> dict[str, str]:
        """Asked for each time, since a service account's token is rotated."""
        return {entry["key"]: entry["value"] for entry in (await self._settings.auth_settings()).values()}


@asynccontextmanager
async def open_cluster(environ: Mapping[str, str], namespace: str) -> AsyncIterator[Cluster]:
    """As the pod's own service account, or as KUBECONFIG says."""
    library: Any = config
    settings = client.Configuration()
    with _asking():
        if file := environ.get("KUBECONFIG"):
            await library.load_kube_config(file, client_configuration=settings, persist_config=False)
        else:
            library.load_incluster_config(settings)
    tls = cast(Any, client).rest.RESTClientObject(settings).ssl_context
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls, limit=0)) as session:
        yield Cluster(settings, session, namespace)


@contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientResponseError as error:  # its text can hold the request's headers
        raise Unavailable("SANDBOX_UNAVAILABLE", f"Kubernetes answered with status {error.status}.", HINT) from None
    except (aiohttp.ClientError, OSError, config.ConfigException) as error:
        message = f"Kubernetes does not answer: {str(error) or 'it timed out'}"
        raise Unavailable("SANDBOX_UNAVAILABLE", message, "Run in a pod, or set KUBECONFIG.") from None
