"""What a run may still spend, and how a long conversation is made to fit the model's context."""

from dataclasses import dataclass, replace

from gateway.providers.profile import Tuning
from gateway.providers.turn import Part, Usage

#: Output tokens kept back for the conclusion.
CONCLUSION_TOKENS = 1024
#: What the JSON around a part adds.
PART_BYTES = 100
#: Once over the limit, cut to this share of it, so that the next turns keep one prefix and hit the cache.
LOW_WATER = 0.75

ELIDED = "[Removed to save space. Call the tool again if you need this result.]"
SHORTENED = "\n[The rest was removed to save space. Ask for less.]"


@dataclass(frozen=True)
class Meter:
    """A limit, and what a token counts against it. Tokens and dollars are both measured this way."""

    reason: str
    limit: float
    input: float = 1
    cached: float = 1
    output: float = 1

    def left(self, used: Usage) -> float:
        fresh = used.input_tokens - used.cached_tokens
        return self.limit - fresh * self.input - used.cached_tokens * self.cached - used.output_tokens * self.output

    def input_room(self, used: Usage) -> float:
        """The most input tokens that still leave enough for a conclusion."""
        return (self.left(used) - CONCLUSION_TOKENS * self.output) / max(self.input, 1e-12)

    def output_room(self, used: Usage, input_tokens: float) -> float:
        return (self.left(used) - input_tokens * self.input) / max(self.output, 1e-12)


def meters(max_tokens: int, tuning: Tuning) -> list[Meter]:
    found = [Meter("token_budget", max_tokens)]
    if tuning.max_budget_usd:
        fresh, cached = tuning.input_usd_per_mtok or 0, tuning.cached_usd_per_mtok
        prices = fresh, fresh if cached is None else cached, tuning.output_usd_per_mtok or 0
        found.append(Meter("cost_budget", tuning.max_budget_usd * 1e6, *prices))
    return found


def size(history: list[Part]) -> int:
    return sum(len(f"{part.text}{part.id}{part.name}{part.seal}".encode()) + PART_BYTES for part in history)


class Context:
    """Remembers which results it removed, and removes them from every later request of the run too."""

    def __init__(self) -> None:
        self._elided: set[int] = set()

    def fit(self, history: list[Part], room: int) -> list[Part] | None:
        """At most `room` bytes of the conversation, or None if its latest question alone needs more.

        Old results go first, then the oldest questions with their answers, then the ends of the newest results.
        """
        history = [replace(part, text=ELIDED) if _mark(part) in self._elided else part for part in history]
        total = size(history)
        if total <= room:
            return history
        newest = max((n for n, part in enumerate(history) if part.from_model), default=0)
        for n, part in enumerate(history[:newest]):
            if part.kind == "result" and len(part.text) > len(ELIDED) and total > room * LOW_WATER:
                self._elided.add(_mark(part))
                history[n] = replace(part, text=ELIDED)
                total += size([history[n]]) - size([part])
        start = 0
        for n in range(1, len(history)):
            if history[n].kind == "prompt" and history[n - 1].kind == "text" and total > room:
                total, start = total - size(history[start:n]), n
        return _shortened(history[start:], total - room) if total > room else history[start:]


def _mark(part: Part) -> int:
    return hash((part.kind, part.id, part.text))


def _shortened(history: list[Part], excess: int) -> list[Part] | None:
    """Takes `excess` bytes from the long results, from each in proportion."""
    note = len(SHORTENED)
    long = {
        n: text
        for n, part in enumerate(history)
        if part.kind == "result" and len(text := part.text.encode()) > 2 * note
    }
    total = sum(map(len, long.values()))
    keep = total - excess - note * len(long)
    if keep < 0:
        return None
    for n, text in long.items():
        history[n] = replace(history[n], text=text[: len(text) * keep // total].decode(errors="ignore") + SHORTENED)
    return history
