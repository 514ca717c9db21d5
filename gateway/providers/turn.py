"""A conversation, apart from any protocol. Nothing but these fields passes between a sandbox and a provider."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import from_json, to_json

from gateway.errors import Forbidden, ProviderFailed
from gateway.model import Json, Model

MAX_REPLY_CHARS = 1_000_000
MAX_REPLY_PARTS = 256

Kind = Literal["prompt", "result", "thought", "text", "call"]
Stop = Literal["end_turn", "tool_use", "max_tokens", "refusal"]


@dataclass
class Part:
    kind: Kind
    #: For a call, its arguments as JSON.
    text: str = ""
    #: Ties a result to its call.
    id: str = ""
    #: A call's tool, a text's phase in Responses, or the kind of block or field that a thought came in.
    name: str = ""
    #: A thought's signature or ciphertext, which the provider wants back unchanged.
    seal: str = ""
    is_error: bool = False

    @property
    def from_model(self) -> bool:
        return self.kind not in ("prompt", "result")

    @property
    def args(self) -> Json:
        """Arguments that are not an object count as none, so the tool tells the model what is missing."""
        try:
            args = from_json(self.text, allow_inf_nan=False)
        except ValueError:
            return {}
        return args if isinstance(args, dict) else {}


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Json


@dataclass
class Ask:
    """All that goes into one request."""

    model: str
    system: str
    history: list[Part]
    max_output: int
    tools: list[ToolSpec] = field(default_factory=list)
    may_call: bool = True
    #: Optional fields and seals that this provider has refused. A run shares one set between its requests.
    refused: set[str] = field(default_factory=set)


class Usage(Model):
    #: Cached tokens included.
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    #: True if the provider gave no count, or an unfinished one, and the gateway made up for it.
    estimated: bool | None = None

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            estimated=self.estimated or other.estimated,
        )


class Turn:
    """One reply, put together from the provider's stream. `heard` is told of each piece as it arrives."""

    def __init__(self, heard: Callable[[Part, str], None] = lambda part, piece: None) -> None:
        self.stop: Stop | None = None
        self.counts: dict[str, int] = {}
        self.chars = 0
        self._parts: dict[Hashable, Part] = {}
        self._heard = heard

    @property
    def parts(self) -> list[Part]:
        return list(self._parts.values())

    def get(self, key: Hashable) -> Part | None:
        return self._parts.get(key)

    def add(
        self, key: Hashable, kind: Kind, piece: Any = None, *, id: Any = None, name: Any = None, seal: Any = None
    ) -> None:
        """Extends the part that `key` names. A value that is not a string counts as absent."""
        piece, id, name, seal = (value if isinstance(value, str) else "" for value in (piece, id, name, seal))
        self.chars += len(piece) + len(id) + len(name) + len(seal)
        part = self._parts.setdefault(key, Part(kind))
        if self.chars > MAX_REPLY_CHARS or len(self._parts) > MAX_REPLY_PARTS:
            message = f"The model's reply passed {MAX_REPLY_CHARS} characters or {MAX_REPLY_PARTS} parts."
            raise ProviderFailed("PROVIDER_BAD_REPLY", message, "Ask again, or use another model.")
        part.id, part.name, part.seal = part.id or id, part.name or name, part.seal + seal
        self._heard(part, piece)
        part.text += piece

    def count(self, **counts: Any) -> None:
        """Takes the counts that make sense. Providers repeat them, or send zero, as a stream goes on."""
        self.counts |= {name: n for name, n in counts.items() if isinstance(n, int) and 0 < n < 10**9}


def dumps(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def refusal(what: str) -> Forbidden:
    """`what` is always our own words: a sandbox's text is not repeated."""
    message = f"The agent sandbox sent a model request with {what}, which the proxy refuses."
    return Forbidden(
        "MODEL_REQUEST_REFUSED", message, "Ask again. If it happens again, run `smp doctor` and report it."
    )
