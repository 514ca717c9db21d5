"""Keeps a credential out of whatever a provider says back."""

import re
from collections.abc import Iterable
from urllib.parse import quote

MASK = "****"
#: Shorter keys are the placeholders that local servers take, such as "ollama", and ordinary words in an answer.
MIN_SECRET_CHARS = 8
MAX_COMPLAINT_CHARS = 400
#: How much of a key's start may stream out before the rest shows what it is. Keys start alike anyway: "sk-".
_LEAD = 3


def scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= MIN_SECRET_CHARS:
            text = text.replace(secret, MASK)
    return text


def complaint(text: str, secrets: Iterable[str]) -> str:
    """A provider's error text as one short printable line, without a key or the half-masked echo of one."""
    for secret in secrets:
        for spelling in (secret, quote(secret, safe=""), secret.replace("/", "\\/")):
            text = text.replace(spelling, MASK)
    words = re.findall(r"\S+", "".join(char if char.isprintable() else " " for char in text[:2000]))
    return " ".join(MASK if "***" in word else word for word in words)[:MAX_COMPLAINT_CHARS]


class StreamScrubber:
    """Scrubs text that arrives in pieces, holding back only what has begun to look like a key."""

    def __init__(self, secrets: list[str]) -> None:
        self._secrets = secrets
        self._tail, self._shown = "", 0

    def feed(self, piece: str) -> str:
        text = scrub(self._tail + piece, self._secrets)
        end = max(self._shown, min((_start_of_prefix(text, secret) for secret in self._secrets), default=len(text)))
        ready = text[self._shown : end]
        self._tail, self._shown = text[max(end - _LEAD, 0) :], min(end, _LEAD)
        return ready

    def flush(self) -> str:
        rest, self._tail, self._shown = self._tail[self._shown :], "", 0
        return rest


def _start_of_prefix(text: str, secret: str) -> int:
    """Where the end of `text` starts to spell `secret`, or the length of `text`."""
    at = text.find(secret[: _LEAD + 1], max(len(text) - len(secret), 0))
    while at >= 0 and not secret.startswith(text[at:]):
        at = text.find(secret[: _LEAD + 1], at + 1)
    return at if at >= 0 else len(text)
