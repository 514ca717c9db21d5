"""OpenAI's Responses API, used without its storage: every request carries the whole conversation, and no item's id."""

import re
from collections.abc import Iterator
from typing import Any

from gateway.model import Json
from gateway.providers.protocols.content import items, member, objects, text_of
from gateway.providers.turn import Ask, Part, Turn, refusal

PATH = "/responses"
REFUSED = frozenset(
    {"image_url", "file_url", "file_id", "conversation", "prompt", "background", "previous_response_id"}
    | {"additional_tools", "allowed_callers"}
)
OPTIONAL = {"include": r"\binclude\b|encrypted content is not supported", "reasoning": r"reasoning\.effort"}

_PHASES = ("commentary", "final_answer")


def tool_name(tool: Any) -> str:
    match tool:
        case {"type": "function", "name": str(name)}:
            return name
    raise refusal("a tool that the provider would run")


def history(body: Json) -> Iterator[Part]:
    given = body.get("input")
    for item in [{"role": "user", "content": given}] if isinstance(given, str) else items(given):
        match item:
            case {"type": "function_call", "call_id": str(id), "name": str(name), "arguments": str(args)}:
                yield Part("call", args, id, name)
            case {"type": "function_call_output", "call_id": str(id), "output": output}:
                yield Part("result", text_of(output), id)
            case {"type": "reasoning", "encrypted_content": str(seal)} if seal:
                yield Part("thought", text_of(item.get("summary")), seal=seal)
            case {"type": "reasoning"}:
                pass  # Without its ciphertext it could only refer to something stored.
            case {"role": "user" | "assistant" | "system" | "developer" as role, "content": content} if item.get(
                "type"
            ) in (None, "message"):
                text, phase = text_of(content), item.get("phase")
                if role == "assistant":
                    yield Part("text", text, name=phase if phase in _PHASES else "")
                elif role == "user":
                    yield Part("prompt", text)
            case _:
                raise refusal("an item reference, or an item of an unknown kind")


def _item(part: Part) -> Json:
    match part.kind:
        case "call":
            return {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.text}
        case "result":
            return {"type": "function_call_output", "call_id": part.id, "output": part.text}
        case "thought":
            summary = [{"type": "summary_text", "text": part.text}] if part.text else []
            return {"type": "reasoning", "summary": summary, "encrypted_content": part.seal}
    phase = {"phase": part.name} if part.name in _PHASES else {}
    return {"type": "message", "role": "assistant" if part.from_model else "user", "content": part.text} | phase


def request(ask: Ask) -> Json:
    body: Json = {"model": ask.model, "stream": True, "store": False, "instructions": ask.system}
    if ask.tools:
        body["tools"] = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.schema, "strict": False}
            for t in ask.tools
        ]
        if "include" not in ask.refused:
            body["include"] = ["reasoning.encrypted_content"]
        if re.match(r"gpt-5\.[1-4]", ask.model) and "reasoning" not in ask.refused:  # these do not reason unless told
            body["reasoning"] = {"effort": "medium"}
        if not ask.may_call:
            body["tool_choice"] = "none"
    return body | {"max_output_tokens": ask.max_output, "input": [_item(part) for part in ask.history]}


def read(event: Json, turn: Turn) -> None:
    match event:
        case {"type": "response.output_text.delta" | "response.refusal.delta", "output_index": int(at)}:
            turn.add(at, "text", event.get("delta"))
        case {
            "type": "response.reasoning_summary_text.delta" | "response.reasoning_text.delta",
            "output_index": int(at),
        }:
            turn.add(at, "thought", event.get("delta"))
        case {"type": "response.function_call_arguments.delta", "output_index": int(at)}:
            turn.add(at, "call", event.get("delta"))
        case {"type": "response.output_item.done", "output_index": int(at), "item": dict(item)}:
            _finish(at, item, turn)
        case {"type": "response.completed" | "response.incomplete", "response": dict(response)}:
            if not turn.parts:
                for at, item in enumerate(objects(response, "output")):
                    _finish(at, item, turn)
            usage, reason = member(response, "usage"), member(response, "incomplete_details").get("reason")
            turn.count(input=usage.get("input_tokens"), output=usage.get("output_tokens"))
            turn.count(cached=member(usage, "input_tokens_details").get("cached_tokens"))
            cut = event["type"] == "response.incomplete" or response.get("status") == "incomplete"
            turn.stop = "refusal" if reason == "content_filter" else "max_tokens" if cut else "end_turn"


def _finish(at: int, item: Json, turn: Turn) -> None:
    """A finished item repeats its text, which counts only if no deltas came."""
    streamed = (part := turn.get(at)) and part.text
    if item.get("type") == "function_call":
        turn.add(at, "call", "" if streamed else item.get("arguments"), id=item.get("call_id"), name=item.get("name"))
    elif item.get("type") == "reasoning":
        turn.add(at, "thought", seal=item.get("encrypted_content"))
    elif item.get("type") == "message":
        turn.add(at, "text", name=item.get("phase"))
        for block in [] if streamed else objects(item, "content"):
            turn.add(at, "text", block.get("text"))


def reply(parts: list[Part], id: str, model: str) -> Iterator[Json | str]:
    return (event | {"sequence_number": n} for n, event in enumerate(_events(parts, id, model)))


def _events(parts: list[Part], id: str, model: str) -> Iterator[Json]:
    response: Json = {"id": f"resp_{id}", "object": "response", "created_at": 0, "model": model, "tools": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto"}
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": []}}
    output = []
    for index, part in enumerate(part for part in parts if part.kind != "thought" or part.seal):
        prefix = {"call": "fc", "thought": "rs"}.get(part.kind, "msg")
        item: Json = _item(part) | {"id": f"{prefix}_{id}_{index}", "status": "completed"}
        at = {"item_id": item["id"], "output_index": index}
        empty: Json = {"call": {"arguments": ""}, "thought": {"summary": []}, "text": {"content": []}}
        opened = item | empty[part.kind] | {"status": "in_progress"}
        yield {"type": "response.output_item.added", "output_index": index, "item": opened}
        if part.kind == "call":
            yield {"type": "response.function_call_arguments.delta", **at, "delta": part.text}
        elif part.kind == "text":
            block = {"type": "output_text", "text": part.text, "annotations": []}
            item["content"] = [block]
            yield {"type": "response.content_part.added", **at, "content_index": 0, "part": block | {"text": ""}}
            yield {"type": "response.output_text.delta", **at, "content_index": 0, "delta": part.text, "logprobs": []}
        elif part.text:
            summary = at | {"summary_index": 0}
            yield {
                "type": "response.reasoning_summary_part.added",
                **summary,
                "part": item["summary"][0] | {"text": ""},
            }
            yield {"type": "response.reasoning_summary_text.delta", **summary, "delta": part.text}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
        output.append(item)
    usage: Json = dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), 0)
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    yield {
        "type": "response.completed",
        "response": response | {"status": "completed", "output": output, "usage": usage},
    }
