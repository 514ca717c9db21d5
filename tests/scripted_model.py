"""A model provider on loopback that does what its script says. It speaks Messages, Responses and Chat Completions.

    with ScriptedModel() as model:
        model.script = [Call("execute_sql", {"sql": "SELECT 1"}), Say("One.")]

Each request takes one step. A step may also be a list of calls, or a function from the `Request` to a step.
With `stateless=True` nothing is used up: the step is the one after the tool results that the request holds.
"""

import itertools
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX = "mcp__smartperfetto__"
KEY = "sk-scripted-4f1c9a7e2b6d8035"
MODEL = "scripted-model"


@dataclass
class Say:
    """Streams `text` a word at a time, or a list of strings piece by piece. `truncated`: stop at the output limit."""

    text: str | list[str]
    truncated: bool = False


@dataclass
class Call:
    name: str
    args: dict = field(default_factory=dict)
    raw: bool = False


@dataclass
class Think:
    thought: str
    then: object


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
        parts, number = _parts(step), next(self._ids)
        usage = (len(request.raw) // 4, sum(len(_pieces(part)) for part in parts)) if self.usage else None
        write = {"messages": _messages, "responses": _responses, "chat_completions": _chat}[request.protocol]
        return write(request, parts, number, usage)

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
            pieces = [n + 1 for n, event in enumerate(events) if isinstance(event, _Piece)]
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


class _Piece(dict):
    """An event that carries a piece of text, thought or arguments."""


def _text(content):
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content or [])


def _parts(step):
    if isinstance(step, list):
        return [part for each in step for part in _parts(each)]
    return [step, *_parts(step.then)] if isinstance(step, Think) else [step]


def _pieces(part):
    if isinstance(part, Call):
        text = json.dumps(part.args)
        return [text[: len(text) // 2], text[len(text) // 2 :]]
    text = part.thought if isinstance(part, Think) else part.text
    return text if isinstance(text, list) else re.findall(r"\s*\S+|\s+", text)


def _name(call):
    return call.name if call.raw else PREFIX + call.name


def _stop(parts, tools, truncated, done):
    if any(isinstance(part, Call) for part in parts):
        return tools
    return truncated if any(isinstance(part, Say) and part.truncated for part in parts) else done


def _messages(request, parts, number, usage):
    events, content = [], []
    for index, part in enumerate(parts):
        pieces, last = _pieces(part), []
        if isinstance(part, Call):
            start = {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": _name(part), "input": {}}
            kind, key, rest = "input_json_delta", "partial_json", {"input": part.args}
        elif isinstance(part, Think):
            start = {"type": "thinking", "thinking": "", "signature": ""}
            kind, key, rest = "thinking_delta", "thinking", {"thinking": "".join(pieces), "signature": "c2lnbmVk"}
            last = [{"type": "signature_delta", "signature": "c2lnbmVk"}]
        else:
            start, kind, key, rest = {"type": "text", "text": ""}, "text_delta", "text", {"text": "".join(pieces)}
        content.append(start | rest)
        delta = {"type": "content_block_delta", "index": index}
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [_Piece(delta, delta={"type": kind, key: piece}) for piece in pieces]
        events += [delta | {"delta": each} for each in last] + [{"type": "content_block_stop", "index": index}]
    sent, written = usage or (0, 0)
    counts = {"input_tokens": sent - sent // 2, "cache_read_input_tokens": sent // 2, "cache_creation_input_tokens": 0}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request.body.get("model", MODEL)}
    stop = {"stop_reason": _stop(parts, "tool_use", "max_tokens", "end_turn"), "stop_sequence": None}
    opening = message | dict.fromkeys(stop) | {"content": [], "usage": counts | {"output_tokens": min(written, 1)}}
    ending = [{"type": "message_delta", "delta": stop, "usage": {"output_tokens": written}}, {"type": "message_stop"}]
    whole = message | stop | {"content": content, "usage": counts | {"output_tokens": written}}
    return [{"type": "message_start", "message": opening}, {"type": "ping"}, *events, *ending], whole


def _responses(request, parts, number, usage):
    events, output = [], []
    for index, part in enumerate(parts):
        pieces, text = _pieces(part), "".join(_pieces(part))
        at = {
            "item_id": f"{({Call: 'fc', Think: 'rs', Say: 'msg'})[type(part)]}_{number}_{index}",
            "output_index": index,
        }
        if isinstance(part, Call):
            start = {"type": "function_call", "call_id": f"call_{number}_{index}", "name": _name(part), "arguments": ""}
            rest, stem, holder, done = {"arguments": text}, "function_call_arguments", None, {"arguments": text}
        elif isinstance(part, Think):
            block, start = {"type": "summary_text", "text": text}, {"type": "reasoning", "summary": []}
            rest, done = {"summary": [block], "encrypted_content": "ZW5jcnlwdGVk"}, {"text": text}
            stem, holder, at = "reasoning_summary_text", "reasoning_summary_part", at | {"summary_index": 0}
        else:
            block = {"type": "output_text", "text": text, "annotations": []}
            start, rest = {"type": "message", "role": "assistant", "content": []}, {"content": [block]}
            stem, holder, done = "output_text", "content_part", {"text": text}
            at |= {"content_index": 0, "logprobs": []}
        start |= {"id": at["item_id"], "status": "in_progress"}
        output.append(start | rest | {"status": "completed"})
        events.append({"type": "response.output_item.added", "output_index": index, "item": start})
        events += [{"type": f"response.{holder}.added", **at, "part": block | {"text": ""}}] if holder else []
        events += [_Piece(type=f"response.{stem}.delta", **at, delta=piece) for piece in pieces]
        events.append({"type": f"response.{stem}.done", **at, **done})
        events += [{"type": f"response.{holder}.done", **at, "part": block}] if holder else []
        events.append({"type": "response.output_item.done", "output_index": index, "item": output[-1]})
    opening = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": request.body.get("model")}
    opening |= {"status": "in_progress", "output": [], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = opening | {"status": _stop(parts, "completed", "incomplete", "completed"), "output": output}
    if whole["status"] == "incomplete":
        whole["incomplete_details"] = {"reason": "max_output_tokens"}
    if usage:
        whole["usage"] = {
            "input_tokens": usage[0],
            "input_tokens_details": {"cached_tokens": usage[0] // 2, "cache_write_tokens": 0},
            "output_tokens": usage[1],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sum(usage),
        }
    events = [{"type": "response.created", "response": opening}, *events]
    events.append({"type": f"response.{whole['status']}", "response": whole})
    for sequence, event in enumerate(events):
        event["sequence_number"] = sequence
    return events, whole


def _chat(request, parts, number, usage):
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": request.body.get("model")}

    def chunk(delta, finish=None):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return head | {"object": "chat.completion.chunk", "choices": choices}

    events, message = [chunk({"role": "assistant", "content": ""})], {"role": "assistant", "content": None}
    for part in parts:
        pieces = _pieces(part)
        if isinstance(part, Call):
            calls = message.setdefault("tool_calls", [])
            at, call = {"index": len(calls)}, {"id": f"call_{number}_{len(calls)}", "type": "function"}
            events.append(chunk({"tool_calls": [at | call | {"function": {"name": _name(part), "arguments": ""}}]}))
            events += [_Piece(chunk({"tool_calls": [at | {"function": {"arguments": piece}}]})) for piece in pieces]
            calls.append(call | {"function": {"name": _name(part), "arguments": "".join(pieces)}})
        else:
            key = "reasoning_content" if isinstance(part, Think) else "content"
            events += [_Piece(chunk({key: piece})) for piece in pieces]
            message[key] = (message.get(key) or "") + "".join(pieces)
    finish, counts = _stop(parts, "tool_calls", "length", "stop"), {}
    events.append(chunk({}, finish))
    if usage:
        tokens = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
        counts = {"usage": tokens | {"prompt_tokens_details": {"cached_tokens": usage[0] // 2}}}
        if request.body.get("stream_options", {}).get("include_usage"):
            events.append(chunk({}) | {"choices": []} | counts)
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    return events, head | {"object": "chat.completion", "choices": choices} | counts
