"""A model provider on loopback that does what its script says. It speaks Messages, Responses and Chat Completions.

    with ScriptedModel() as model:
        model.script = [Call("execute_sql", {"sql": "SELECT 1"}), Say("One.")]

Each request takes one step. A step may also be a list of calls, or a function from the `Request` to a step.
With `stateless=True` nothing is used up: the step is the one after the tool results that the request holds.
"""

import itertools
import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.scripted_replies import MODEL, PREFIX, Call, Piece, Say, Think, reply

__all__ = ["KEY", "MODEL", "PREFIX", "Call", "Cut", "Fail", "Hold", "Raw", "Say", "ScriptedModel", "Silence", "Think"]

KEY = "sk-scripted-4f1c9a7e2b6d8035"


@dataclass
class Fail:
    """An HTTP error. By default it asks for an immediate retry, so a lasting failure is `[Fail(429)] * 9`."""

    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=lambda: {"retry-after-ms": "1"})
    code: str | None = None


@dataclass
class Silence:
    """Accepts the request and never answers."""


@dataclass
class Cut:
    """Drops the connection after the last word of `step`, before the frames that end a reply."""

    step: object = field(default_factory=lambda: Say("The answer is cut"))


@dataclass
class Hold:
    """Streams the first `after` pieces of `step`, sets `reached`, and goes on only after `release()`."""

    step: object
    after: int = 1
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def release(self):
        self.released.set()


@dataclass
class Raw:
    """Answers 200 with exactly these chunks."""

    chunks: list[bytes]
    content_type: str = "text/event-stream"


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    raw: bytes
    body: dict
    at: float

    @property
    def protocol(self):
        path = self.path.split("?")[0]
        return {"responses": "responses", "completions": "chat_completions"}.get(path.split("/")[-1], "messages")

    @property
    def tools(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools", [])]

    @property
    def history(self):
        items = self.body.get("messages") or self.body.get("input") or []
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @property
    def system(self):
        inline = [_text(item["content"]) for item in self.history if item.get("role") in ("system", "developer")]
        return _text(self.body.get("system") or self.body.get("instructions") or "") + "".join(inline)

    @property
    def prompts(self):
        """The text of each user message."""
        return [text for item in self.history if item.get("role") == "user" and (text := _text(item["content"]))]

    @property
    def tool_results(self):
        results = []
        for item in self.history:
            if item.get("role") == "tool" or item.get("type") == "function_call_output":
                results.append(_text(item.get("content") or item.get("output") or ""))
            elif isinstance(item.get("content"), list):
                results += [_text(b.get("content", "")) for b in item["content"] if b.get("type") == "tool_result"]
        return results


class ScriptedModel:
    """`usage=False` reports no token counts. `tls` is a server-side SSLContext."""

    key = KEY

    def __init__(self, script=(), *, stateless=False, usage=True, tls=None):
        self.script, self.stateless, self.usage = list(script), stateless, usage
        self.requests: list[Request] = []
        self.closing = threading.Event()
        self._lock, self._ids = threading.Lock(), itertools.count(1)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def env(self, runtime="claude-agent-sdk", protocol=None):
        """The environment that points a gateway at this server."""
        chosen = {"SMARTPERFETTO_AGENT_RUNTIME": runtime}
        if runtime == "claude-agent-sdk":
            return chosen | {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_MODEL": MODEL}
        if runtime == "openai-agents-sdk":
            endpoint = {"OPENAI_BASE_URL": self.url + "/v1", "OPENAI_API_KEY": KEY, "OPENAI_MODEL": MODEL}
            return chosen | endpoint | {"OPENAI_AGENTS_PROTOCOL": protocol or "responses"}
        api = {"messages": "anthropic-messages", "responses": "openai-responses"}.get(protocol, "openai-completions")
        endpoint = {"baseUrl": self.url + "/v1", "apiKey": KEY, "api": api}
        if runtime == "pi-agent-core":
            return chosen | {"SMARTPERFETTO_PI_AGENT_CORE_MODEL_JSON": json.dumps(endpoint | {"id": MODEL})}
        return chosen | {"SMARTPERFETTO_OPENCODE_MODEL_JSON": json.dumps(endpoint | {"modelID": MODEL})}

    def next_step(self, request):
        with self._lock:
            self.requests.append(request)
            if self.stateless:
                step, results = self.script[-1], len(request.tool_results)
                for candidate in self.script:
                    if results <= 0:
                        step = candidate
                        break
                    results -= len(candidate) if isinstance(candidate, list) else 1
            else:
                step = self.script.pop(0) if self.script else Fail(400, "the script has no more steps")
        return step(request) if callable(step) else step

    def reply(self, request, step):
        """The events of a streamed reply, and the body of a whole one."""
        return reply(request, step, next(self._ids), self.usage)

    def streaming(self, request):
        return bool(request.body.get("stream"))

    def framed(self, request, events):
        """The content type, and one chunk an event."""
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        chunks = [f"{name}data: {json.dumps(event)}\n\n".encode() for name, event in zip(names, events, strict=True)]
        return "text/event-stream", chunks + [b"data: [DONE]\n\n"] * (request.protocol == "chat_completions")


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):  # A client may hang up at any time.
            super().handle()

    def do_POST(self):
        model, raw = self.server.model, self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(raw) if raw.startswith(b"{") else {}
        request = Request(self.path, headers, raw, body, time.perf_counter())
        step = model.next_step(request)
        if isinstance(step, Silence):
            model.closing.wait()
            self.close_connection = True
        elif isinstance(step, Fail):
            kinds = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
            error = {"type": kinds.get(step.status, "api_error"), "message": step.message, "code": step.code}
            self._whole(step.status, {"type": "error", "error": error}, step.headers)
        elif isinstance(step, Raw):
            self._stream(step.content_type, step.chunks)
        else:
            events, whole = model.reply(request, step.step if isinstance(step, Cut | Hold) else step)
            pieces = [n + 1 for n, event in enumerate(events) if isinstance(event, Piece)]
            if not model.streaming(request):
                self._whole(200, whole, {}, cut=isinstance(step, Cut))
            elif isinstance(step, Cut):
                content_type, chunks = model.framed(request, events)
                self._stream(content_type, chunks[: pieces[-1]], cut=True)
            elif isinstance(step, Hold):
                self._stream(*model.framed(request, events), hold=step, hold_at=[0, *pieces][step.after])
            else:
                self._stream(*model.framed(request, events))

    def _whole(self, status, body, headers, cut=False):
        data = json.dumps(body).encode()
        self._head(status, {"content-type": "application/json", "content-length": len(data)} | headers)
        self.wfile.write(data[: len(data) // 2] if cut else data)
        self.close_connection = cut

    def _stream(self, content_type, chunks, cut=False, hold=None, hold_at=None):
        self._head(200, {"content-type": content_type, "transfer-encoding": "chunked"})
        for n, chunk in enumerate(chunks):
            if n == hold_at:
                hold.reached.set()
                while not (hold.released.wait(0.05) or self.server.model.closing.is_set()):
                    pass
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if not cut:
            self.wfile.write(b"0\r\n\r\n")
        self.close_connection = cut

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def _text(content):
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content or [])
