"""Reads a model request from a sandbox, which is hostile input. Only the conversation in it is kept."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic_core import from_json

from gateway.providers.calls import is_blank
from gateway.providers.protocols import Api
from gateway.providers.protocols.content import items, text_of
from gateway.providers.turn import Part, refusal

MAX_REQUEST_BYTES = 16 * 2**20
#: Parsed, a short value takes many times its bytes, so their number is limited too.
MAX_REQUEST_VALUES = 200_000
MAX_PARTS = 10_000

#: The Claude adapter puts this in a sub-agent's system prompt.
SUBAGENT_MARK = "SMARTPERFETTO_SUBAGENT"
#: The betas that the pinned SDKs announce by themselves. None is passed on.
KNOWN_BETAS = re.compile(
    r"(claude-code|interleaved-thinking|fine-grained-tool-streaming|context-management|prompt-caching-scope|effort"
    r"|structured-outputs|redact-thinking|thinking-token-count|thinking-binding-controls|thinking-display-[a-z]+"
    r"|mid-conversation-system)-[0-9-]+"
)
#: These hold a tool's schema or arguments, whose keys are data.
_DATA = ("input_schema", "parameters")


@dataclass(frozen=True)
class Inbound:
    history: list[Part]
    tools: set[str]
    subagent: bool


def read_request(api: Api, path: str, headers: dict[str, str], raw: bytes) -> Inbound:
    """Raises Forbidden for anything that is not a plain streaming request of this API."""
    if path.partition("?")[0] != "/v1" + api.PATH:
        raise refusal("another path than its protocol's")
    if not all(KNOWN_BETAS.fullmatch(beta) for beta in re.findall(r"[^,\s]+", headers.get("anthropic-beta", ""))):
        raise refusal("an unknown beta")
    if len(raw) > MAX_REQUEST_BYTES or _too_many_values(raw):
        raise refusal(f"more than {MAX_REQUEST_BYTES} bytes or {MAX_REQUEST_VALUES} values")
    try:
        body = from_json(raw, allow_inf_nan=False)
    except ValueError:
        raise refusal("a body that is not JSON") from None
    if not isinstance(body, dict):
        raise refusal("a body that is not an object")
    _check_keys(body, api.REFUSED)
    tools = {api.tool_name(tool) for tool in items(body.get("tools") or [])}
    history = list(islice((part for part in api.history(body) if not is_blank(part)), MAX_PARTS + 1))
    if not history or len(history) > MAX_PARTS or history[-1].from_model:
        raise refusal(f"no question to answer, or more than {MAX_PARTS} parts")
    if body.get("stream") is not True:
        raise refusal("streaming turned off")
    return Inbound(history, tools, SUBAGENT_MARK in text_of(body.get("system")))


def _too_many_values(raw: bytes) -> bool:
    """Counts the commas and brackets outside strings, without parsing. Tables inside strings are full of both."""
    if sum(map(raw.count, (b",", b"[", b"{"))) <= MAX_REQUEST_VALUES:
        return False
    pieces = raw.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MAX_REQUEST_VALUES)
    outside = b"".join(pieces[::2])
    return sum(map(outside.count, (b",", b"[", b"{"))) > MAX_REQUEST_VALUES


def _check_keys(value: Any, refused: frozenset[str]) -> None:
    """Nothing unknown is passed on in any case. This makes a known way out an error rather than a silent omission."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if key in refused and inner is not None and inner is not False:
                raise refusal(f"`{key}`")
            if key not in _DATA and (value.get("type"), key) != ("tool_use", "input"):
                _check_keys(inner, refused)
    elif isinstance(value, list):
        for inner in value:
            _check_keys(inner, refused)
