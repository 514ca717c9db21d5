"""Anthropic's Messages API, which Bedrock, Vertex, DeepSeek and many gateways also speak."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from gateway.model import Json
from gateway.providers.protocols.content import items, member, text_of
from gateway.providers.turn import Ask, Part, Stop, Turn, dumps, refusal

PATH = "/messages"
REFUSED = frozenset(
    {"source", "mcp_servers", "allowed_callers", "container", "thread", "fallbacks", "betas", "anthropic_beta"}
)
OPTIONAL = {"thinking": r"adaptive|thinking\.(type|display)", "cache_control": r"cache_control|prompt caching"}

#: Claude 4.6 and later. Other models are left to their own default.
_ADAPTIVE = re.compile(r"claude-[a-z]+-(4[-.][6-9]|[5-9])(?!\d)")
_STOPS: dict[str, Stop] = {
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "refusal": "refusal",
}


def tool_name(tool: Any) -> str:
    match tool:
        case {"name": str(name)} if tool.get("type") in (None, "custom"):
            return name
    raise refusal("a tool that the provider would run")


def history(body: Json) -> Iterator[Part]:
    for message in items(body.get("messages")):
        match message:
            case {"role": "system", "content": content}:
                text_of(content)
            case {"role": "user" | "assistant" as role, "content": content}:
                blocks = [{"type": "text", "text": content}] if isinstance(content, str) else items(content)
                yield from (_part(role, block) for block in blocks)
            case _:
                raise refusal("a message of an unknown kind")


def _part(role: str, block: Any) -> Part:
    match role, block:
        case "user", {"type": "tool_result", "tool_use_id": str(id)}:
            return Part("result", text_of(block.get("content")), id, is_error=block.get("is_error") is True)
        case "assistant", {"type": "tool_use", "id": str(id), "name": str(name), "input": dict(args)}:
            return Part("call", dumps(args).decode(), id, name)
        case "assistant", {"type": "thinking", "thinking": str(text), "signature": str(seal)}:
            return Part("thought", text, seal=seal)
        case "assistant", {"type": "redacted_thinking", "data": str(seal)}:
            return Part("thought", name="redacted_thinking", seal=seal)
    return Part("prompt" if role == "user" else "text", text_of([block]))


def _block(part: Part) -> Json:
    match part:
        case Part("result"):
            failed = {"is_error": True} if part.is_error else {}
            return {"type": "tool_result", "tool_use_id": part.id, "content": part.text or "(empty)"} | failed
        case Part("call"):
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.args}
        case Part("thought", name="redacted_thinking"):
            return {"type": "redacted_thinking", "data": part.seal}
        case Part("thought"):
            return {"type": "thinking", "thinking": part.text, "signature": part.seal}
    return {"type": "text", "text": part.text}


def request(ask: Ask) -> Json:
    # A marker caches all that comes before it. A call with no tools is never continued, so it gets none.
    marker = {"cache_control": {"type": "ephemeral"}} if ask.tools and "cache_control" not in ask.refused else {}
    body: Json = {"model": ask.model, "stream": True, "system": [{"type": "text", "text": ask.system} | marker]}
    if ask.tools:
        body["tools"] = [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in ask.tools]
        if _ADAPTIVE.search(ask.model) and "thinking" not in ask.refused:
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
        if not ask.may_call:
            body["tool_choice"] = {"type": "none"}
    messages: list[Json] = [
        {"role": "assistant" if from_model else "user", "content": [_block(part) for part in parts]}
        for from_model, parts in groupby(ask.history, lambda part: part.from_model)
    ]
    messages[-1]["content"][-1] |= marker
    return body | {"max_tokens": ask.max_output, "messages": messages}


def read(event: Json, turn: Turn) -> None:
    match event:
        case {"type": "message_start" | "message_delta"}:
            usage = member(event, "usage") or member(event.get("message"), "usage")
            turn.count(input=usage.get("input_tokens"), output=usage.get("output_tokens"))
            turn.count(read=usage.get("cache_read_input_tokens"), written=usage.get("cache_creation_input_tokens"))
            if isinstance(reason := member(event, "delta").get("stop_reason"), str):
                turn.stop = _STOPS.get(reason, "end_turn")
        case {"type": "message_stop"}:
            turn.stop = turn.stop or "end_turn"
        case {"index": int(at), "content_block": {"type": "tool_use"} as block}:
            # Some gateways send the arguments whole, here, and no deltas.
            whole = dumps(block["input"]).decode() if block.get("input") else ""
            turn.add(at, "call", whole, id=block.get("id"), name=block.get("name"))
        case {"index": int(at), "content_block": {"type": "redacted_thinking", "data": seal}}:
            turn.add(at, "thought", name="redacted_thinking", seal=seal)
        case {"index": int(at), "content_block": dict(piece)} | {"index": int(at), "delta": dict(piece)}:
            if piece.get("type") in ("text", "text_delta"):
                turn.add(at, "text", piece.get("text"))
            elif piece.get("type") in ("thinking", "thinking_delta", "signature_delta"):
                turn.add(at, "thought", piece.get("thinking"), seal=piece.get("signature"))
            elif piece.get("type") == "input_json_delta" and turn.get(at):
                turn.add(at, "call", piece.get("partial_json"))


def reply(parts: list[Part], id: str, model: str) -> Iterator[Json | str]:
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": model, "content": []}
    usage = {"input_tokens": 0, "output_tokens": 0}
    yield {"type": "message_start", "message": message | {"stop_reason": None, "stop_sequence": None, "usage": usage}}
    for index, part in enumerate(parts):
        block, deltas = _block(part), []
        if part.kind == "call":
            block["input"], deltas = {}, [{"type": "input_json_delta", "partial_json": part.text}]
        elif part.kind == "text":
            block["text"], deltas = "", [{"type": "text_delta", "text": part.text}]
        elif block["type"] == "thinking":
            block |= {"thinking": "", "signature": ""}
            deltas = [
                {"type": "thinking_delta", "thinking": part.text},
                {"type": "signature_delta", "signature": part.seal},
            ]
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = "tool_use" if any(part.kind == "call" for part in parts) else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": stop, "stop_sequence": None}, "usage": usage}
    yield {"type": "message_stop"}
