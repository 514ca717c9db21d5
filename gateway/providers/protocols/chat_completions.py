"""OpenAI's Chat Completions API, as OpenAI, Ollama, DeepSeek and compatible gateways speak it."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from gateway.model import Json
from gateway.providers.protocols.content import items, member, objects, text_of
from gateway.providers.turn import Ask, Part, Stop, Turn, refusal

PATH = "/chat/completions"
REFUSED = frozenset({"web_search_options", "image_url", "file", "functions"})
# Unlike Responses, this API stores nothing unless asked to, so a server that does not know `store` needs no telling.
OPTIONAL = {
    "store": r"\bstore\b",
    "stream_options": r"stream_options",
    "max_tokens": r"(use|unknown|unrecognized).{0,40}max_completion_tokens",
}

#: OpenAI's reasoning models refuse `max_tokens`, which is the only name that Ollama and DeepSeek know.
_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
_STOPS: dict[str, Stop] = {"length": "max_tokens", "content_filter": "refusal"}
#: DeepSeek and some gateways end a reply that broke off with one of these.
_BROKEN = ("insufficient_system_resource", "aborted", "error")


def tool_name(tool: Any) -> str:
    match tool:
        case {"type": "function", "function": {"name": str(name)}}:
            return name
    raise refusal("a tool that the provider would run")


def history(body: Json) -> Iterator[Part]:
    for message in items(body.get("messages")):
        match message:
            case {"role": "system" | "developer", "content": content}:
                text_of(content)
            case {"role": "user", "content": content}:
                yield Part("prompt", text_of(content))
            case {"role": "tool", "tool_call_id": str(id), "content": content}:
                yield Part("result", text_of(content), id)
            case {"role": "assistant"}:
                yield Part("thought", text_of(message.get("reasoning_content")), name="reasoning_content")
                yield Part("text", text_of(message.get("content")))
                yield from map(_call, items(message.get("tool_calls") or []))
            case _:
                raise refusal("a message of an unknown kind")


def _call(call: Any) -> Part:
    match call:
        case {"type": "function", "id": str(id), "function": {"name": str(name), "arguments": str(args)}}:
            return Part("call", args, id, name)
    raise refusal("a tool call of an unknown kind")


def _assistant(parts: list[Part]) -> Json:
    message: Json = {"role": "assistant", "content": "".join(part.text for part in parts if part.kind == "text")}
    # DeepSeek must be given its `reasoning_content` back. Servers that say `reasoning` do not ask for it.
    if thought := "".join(part.text for part in parts if (part.kind, part.name) == ("thought", "reasoning_content")):
        message["reasoning_content"] = thought
    for part in parts:
        if part.kind == "call":
            call = {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": part.text}}
            message.setdefault("tool_calls", []).append(call)
    return message


def _user(part: Part) -> Json:
    who = {"role": "tool", "tool_call_id": part.id} if part.kind == "result" else {"role": "user"}
    return who | {"content": part.text}


def request(ask: Ask) -> Json:
    optional = {"store": False, "stream_options": {"include_usage": True}}
    body: Json = {"model": ask.model, "stream": True} | {k: v for k, v in optional.items() if k not in ask.refused}
    if ask.tools:
        body["tools"] = [
            {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
            for t in ask.tools
        ]
        if not ask.may_call:
            body["tool_choice"] = "none"
    new_name = bool(_REASONING_MODEL.match(ask.model)) != ("max_tokens" in ask.refused)
    messages: list[Json] = [{"role": "system", "content": ask.system}]
    for from_model, group in groupby(ask.history, lambda part: part.from_model):
        parts = list(group)
        messages += [_assistant(parts)] if from_model else map(_user, parts)
    if "deepseek" in ask.model.lower():  # it wants the field back even from a turn in which it did not think
        messages = [{"reasoning_content": ""} | each if each["role"] == "assistant" else each for each in messages]
    return body | {"max_completion_tokens" if new_name else "max_tokens": ask.max_output, "messages": messages}


def read(event: Json, turn: Turn) -> None:
    usage = member(event, "usage")
    turn.count(input=usage.get("prompt_tokens"), output=usage.get("completion_tokens"))
    turn.count(
        cached=member(usage, "prompt_tokens_details").get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    )
    for choice in objects(event, "choices")[:1]:
        delta = member(choice, "delta")
        if name := next((name for name in ("reasoning_content", "reasoning") if delta.get(name)), None):
            turn.add("thought", "thought", delta[name], name=name)
        if text := delta.get("content") or delta.get("refusal"):
            turn.add("text", "text", text)
        for call in objects(delta, "tool_calls"):
            function = member(call, "function")
            key = _call_key(call, turn)
            turn.add(key, "call", function.get("arguments"), id=call.get("id"), name=function.get("name"))
        if (reason := choice.get("finish_reason")) and isinstance(reason, str) and reason not in _BROKEN:
            turn.stop = _STOPS.get(reason, "end_turn")


def _call_key(call: Json, turn: Turn) -> tuple[int, int]:
    """Some servers give every call the same index, or none, so a new id starts a new call too."""
    index, nth = call["index"] if isinstance(call.get("index"), int) else 0, 0
    while turn.get((index, nth + 1)):
        nth += 1
    latest = turn.get((index, nth))
    return index, nth + bool(latest and latest.id and call.get("id") and call["id"] != latest.id)


def reply(parts: list[Part], id: str, model: str) -> Iterator[Json | str]:
    head = {"id": f"chatcmpl-{id}", "object": "chat.completion.chunk", "created": 0, "model": model}
    delta = _assistant(parts)
    for index, call in enumerate(delta.get("tool_calls", [])):
        call["index"] = index
    finish = "tool_calls" if "tool_calls" in delta else "stop"
    usage = dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0)
    yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}
    yield "[DONE]"
