"""A client for a gateway's HTTP API. The CLI uses it too, so every command works the same against a server."""

import hashlib
import json
import os
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal, Self
from urllib.parse import quote

import httpx2

from gateway.errors import BadInput, GatewayError, Unavailable, trace_too_large

Json = dict[str, Any]
AGENT = "/api/agent/v1"
#: How long `events` tries to reconnect.
PATIENCE_S = 60


@dataclass(frozen=True)
class Run:
    session_id: str
    run_id: str
    provider_snapshot_changed: bool = False


@dataclass(frozen=True)
class Event:
    id: int
    type: str
    data: Json


def part(id: str) -> str:
    """An id as one segment of a path."""
    return quote(id, safe="").replace(".", "%2E") or "%20"


class Client:
    """Every method raises GatewayError, with the gateway's own code and hint."""

    def __init__(self, url: str, key: str, *, trust_env: bool = True) -> None:
        key = key.strip()
        if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+])(:\d{1,5})?(/[!-~]*)?", url, re.ASCII):
            raise BadInput("INVALID_URL", "The gateway's URL is malformed.", "Write it as http://HOST:PORT.")
        if not (key and key.isascii() and key.isprintable()):
            raise BadInput("KEY_REQUIRED", "The gateway's key is missing or garbled.", "Set SMARTPERFETTO_API_KEY.")
        self.url = url.rstrip("/")
        self._http = httpx2.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=httpx2.Timeout(None, connect=10),
            trust_env=trust_env,
            verify=url.startswith("https") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),  # loading authorities is slow
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        """Any route, with the reply's body unread. `options` are httpx's: json, params, files, content."""
        try:
            with self._http.stream(method, path, **options) as reply:
                if not reply.is_success:
                    raise _refusal(reply)
                yield reply
        except UnicodeEncodeError:
            raise BadInput("INVALID_TEXT", "The request holds bytes that are not UTF-8.", "Type it again.") from None
        except httpx2.TransportError as error:
            message = f"No answer from the gateway at {self.url}: {error}."
            raise Unavailable("GATEWAY_UNREACHABLE", message, "Check the URL, and that `smp serve` runs.") from None

    def request(self, method: str, path: str, **options: Any) -> Json:
        """Any route that replies with JSON."""
        with self.stream(method, path, **options) as reply:
            if "json" not in reply.headers.get("content-type", ""):
                raise _refusal(reply)
            body: Json = json.loads(reply.read())
            return body

    def upload(
        self, path: str | Path, *, reuse: bool = True, progress: Callable[[IO[bytes]], IO[bytes]] = lambda file: file
    ) -> str:
        """Returns the trace's id. With `reuse`, a file that the tenant has already is not sent again."""
        path = Path(path)
        name = os.fsencode(path.name).decode(errors="replace")
        try:
            with path.open("rb") as file:
                # Ask first: a server's refusal is read only once the whole file has been sent.
                stored, size = self.request("GET", "/api/traces?limit=200"), path.stat().st_size
                if size > stored["uploadLimitBytes"]:
                    raise trace_too_large(stored["uploadLimitBytes"])
                if reuse and any(trace["size"] == size for trace in stored["traces"]):
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                    if known := self.request("GET", "/api/traces", params={"sha256": digest})["traces"]:
                        return str(known[0]["id"])
                    file.seek(0)
                reply = self.request("POST", "/api/traces/upload", files={"file": (name, progress(file))})
        except OSError as error:
            raise BadInput("FILE_UNREADABLE", f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
        return str(reply["trace"]["id"])

    def analyze(
        self,
        trace_id: str,
        query: str,
        *,
        mode: Literal["fast", "full", "auto"] = "auto",
        provider_id: str | None = None,
        reference_trace_id: str | None = None,
        session_id: str | None = None,
        selection: Json | None = None,
        options: Json | None = None,
    ) -> Run:
        """Start a run. `selection` and `options` are the API's `selectionContext` and `options`."""
        body = {
            "traceId": trace_id,
            "query": query,
            "sessionId": session_id,
            "providerId": provider_id,
            "referenceTraceId": reference_trace_id,
            "selectionContext": selection,
            "options": {"analysisMode": mode} | (options or {}),
        }
        reply = self.request("POST", f"{AGENT}/analyze", json=body)
        return Run(reply["sessionId"], reply["runId"], reply.get("providerSnapshotChanged", False))

    def follow_up(self, session_id: str, query: str, **settings: Any) -> Run:
        """Ask again in a session. Takes the keyword arguments of `analyze`."""
        return self.analyze(self.status(session_id)["traceId"], query, session_id=session_id, **settings)

    def events(self, run: Run, after: int = 0) -> Iterator[Event]:
        """The run's events through `end`, each once. Reconnects by itself, from the last one it got."""
        lost_at = None
        while True:
            try:
                path, cursor = f"{AGENT}/runs/{part(run.run_id)}/stream", {"Last-Event-ID": str(after)}
                with self.stream("GET", path, headers=cursor, timeout=45) as reply:
                    for frame in httpx2.EventSource(reply, max_event_size=None):
                        if int(frame.id) > after:
                            after, lost_at = int(frame.id), None
                            yield Event(after, frame.event, json.loads(frame.data)["data"])
                        if frame.event == "end":
                            return
            except GatewayError as error:
                lost_at = lost_at or time.monotonic()
                if (error.status < 500 and error.status != 429) or time.monotonic() - lost_at > PATIENCE_S:
                    raise
            time.sleep(0.5)

    def result(self, run: Run, watch: Callable[[Event], None] = lambda _: None) -> Json:
        """Wait for the run's result, showing `watch` each event. A failed or cancelled run raises."""
        for event in self.events(run):
            watch(event)
            if event.type == "analysis_completed":
                return event.data
            if event.type == "error":
                raise GatewayError(event.data["code"], event.data["message"], event.data["hint"])
        raise GatewayError("CANCELLED", "The run was cancelled.", "Ask again to go on with the session.")

    def cancel(self, run: Run) -> None:
        self.request("POST", f"{AGENT}/{part(run.session_id)}/cancel", json={"runId": run.run_id})

    def status(self, session_id: str) -> Json:
        return self.request("GET", f"{AGENT}/{part(session_id)}/status")

    def trajectory(self, session_id: str, **filters: Any) -> Json:
        """All pages of it. `filters` are the route's: type, runId, windowSeconds."""
        path = f"{AGENT}/{part(session_id)}/trajectory"
        whole = page = self.request("GET", path, params=filters)
        while page["nextAfter"]:
            page = self.request("GET", path, params=filters | {"after": page["nextAfter"]})
            whole["steps"] += page["steps"]
        return {name: whole[name] for name in ("steps", "totals", "windows")}

    def report(self, run: Run) -> str:
        """The run's report: one self-contained HTML page."""
        with self.stream("GET", f"/api/reports/{part(run.run_id)}") as reply:
            return reply.read().decode()


def _refusal(reply: httpx2.Response) -> GatewayError:
    try:
        body = json.loads(reply.read())
        error = GatewayError(body["code"], body["error"], body.get("hint", ""))
    except (ValueError, LookupError, TypeError):  # a proxy's page, or another server altogether
        error = GatewayError(
            "NOT_A_GATEWAY", f"{reply.url} answered {reply.status_code}, but not as a gateway does.", "Check the URL."
        )
    error.status = reply.status_code
    return error
