"""What a scripted model can say, and how each of the three APIs writes it: as a stream's events, and whole."""

import json
import re
from dataclasses import dataclass, field

PREFIX = "mcp__smartperfetto__"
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


class Piece(dict):
    """An event that carries a piece of text, thought or arguments."""


def reply(request, step, number, counted):
    parts = _parts(step)
    usage = (len(request.raw) // 4, sum(len(_pieces(part)) for part in parts)) if counted else None
    write = {"messages": _messages, "responses": _responses, "chat_completions": _chat}[request.protocol]
    return write(request, parts, number, usage)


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
        events += [Piece(delta, delta={"type": kind, key: piece}) for piece in pieces]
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
        events += [Piece(type=f"response.{stem}.delta", **at, delta=piece) for piece in pieces]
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
            events += [Piece(chunk({"tool_calls": [at | {"function": {"arguments": piece}}]})) for piece in pieces]
            calls.append(call | {"function": {"name": _name(part), "arguments": "".join(pieces)}})
        else:
            key = "reasoning_content" if isinstance(part, Think) else "content"
            events += [Piece(chunk({key: piece})) for piece in pieces]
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
