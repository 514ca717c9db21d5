"""The output guard: it learns the private text that a model was shown, and replaces echoes of it with references.

Text is compared folded: as UTF-8, without case, white space, invisible characters or Markdown's emphasis marks.
Lengths are in those bytes, so a Chinese character counts as three.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

#: Any run of this length is an echo. It is about seven words, which two texts seldom share by chance.
WINDOW = 32
#: So is a whole line or string literal of these lengths, and a secret-like token or a piece of one.
CODE_LINE, PROSE_LINE, LITERAL, SECRET, SECRET_PIECE = 12, 20, 14, 6, 12
#: An echo that is mostly names from the trace stays readable if less than this is left without them.
BESIDE_NAMES = 10

_CODE = re.compile(r"[=(){};\[\]<>\"]")
_WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"[A-Za-z0-9][\w+/-]{7,}", re.ASCII)
_QUOTED = re.compile(r"""["']([^\s"']{8,})["']""")
_ASSIGNED = re.compile(
    r"""(?:pass(?:word|wd|phrase)|secret|token|api.?key|密码|密钥|口令)\w{0,30}["']?(?:\s{0,9}:\s?String)?"""
    r"""\s{0,9}(?:[:=：是为]|\bis\b)\s{0,9}(?:["'`]([^"'`]{6,})["'`]|([^\s"'`().,;。，]{6,})[.。]?\s*$)""",
    re.IGNORECASE,
)
_ORDINARY = re.compile(r"[A-Za-z]+\d{1,2}[A-Za-z]*|\d+[a-zA-Z]{0,2}")  # ViewPager2, Base64Encoder, 1000000L


@lru_cache(maxsize=8192)
def _fold_one(character: str) -> bytes:
    plain = unicodedata.normalize("NFKC", character).casefold()
    return "".join(c for c in plain if c not in "*`~\\" and unicodedata.category(c)[0] not in "CZM").encode()


def _fold(text: str) -> bytes:
    return b"".join(map(_fold_one, text))


def _secrets(line: str) -> Iterator[str]:
    for quoted, bare in _ASSIGNED.findall(line):
        yield quoted or bare
    yield from (literal for literal in _QUOTED.findall(line) if not literal.isalpha())
    for token in _TOKEN.findall(line):
        if any(map(str.isdigit, token)):
            if not _ORDINARY.fullmatch(token) or (token.isdigit() and len(set(token)) > 3):
                yield token
        elif len(token) >= 12 and (token.isupper() or token.count("-") > 1):
            yield token


@dataclass
class _Echo:
    """Its ends count the stream's characters."""

    start: int
    end: int
    reference: str
    secret: bool


class Guard:
    def __init__(self) -> None:
        self._windows: dict[bytes, str] = {}
        #: Shorter patterns, each with its reference and whether it is secret-like.
        self._short: dict[bytes, tuple[str, bool]] = {}
        #: Their lengths, by their last bytes, which thousands of lines of code can share.
        self._lengths: dict[bytes, set[int]] = {}
        self._names: set[str] = set()
        self._name_words: set[str] = set()
        self._name_text = bytearray()
        #: Whether the model has been shown any private text.
        self.armed = False

    def learn(self, path: str, first_line: int, lines: Iterable[str]) -> None:
        """Call with consecutive lines of a file, before the model sees them."""
        self.armed = True
        self.allow([path])
        text, references = b"", []
        for number, line in enumerate(lines, first_line):
            folded, reference = _fold(line), f"[{path}:{number}]"
            text += folded
            references += [reference] * len(folded)
            literals = [(_fold(literal), LITERAL) for literal in line.split('"')[1::2]]
            for whole, least in (*literals, (folded, CODE_LINE if _CODE.search(line) else PROSE_LINE)):
                if least <= len(whole) < WINDOW:
                    self._short.setdefault(whole, (reference, False))
                    self._lengths.setdefault(whole[-SECRET:], set()).add(len(whole))
            for secret in map(_fold, _secrets(line)):
                for start in range(max(1, len(secret) - SECRET_PIECE + 1) if len(secret) >= SECRET else 0):
                    piece = secret[start : start + SECRET_PIECE]
                    self._short[piece] = (reference, True)
                    self._lengths.setdefault(piece[-SECRET:], set()).add(len(piece))
        for start in range(len(text) - WINDOW + 1):
            self._windows.setdefault(text[start : start + WINDOW], references[start])

    def allow(self, names: Iterable[str]) -> None:
        """Keep these readable. Never pass text that a model could have chosen."""
        for name in set(names) - self._names:
            self._names.add(name)
            self._name_words.update(word for word in _WORD.findall(name.casefold()) if len(word) > 2)
            self._name_text += _fold(name) + b"\n"

    def allows(self, name: str) -> bool:
        return name in self._names

    def clean(self, text: str) -> str:
        if not self.armed:
            return text
        stream = self.stream()
        return stream.feed(text) + stream.end()

    def stream(self) -> "Stream":
        return Stream(self)

    def _matches(self, tail: bytes) -> Iterator[tuple[int, str, bool]]:
        """The length, reference and secrecy of each pattern that `tail` ends with."""
        if reference := self._windows.get(tail):
            yield WINDOW, reference, False
        for length in self._lengths.get(tail[-SECRET:], ()):
            if length <= len(tail) and (pattern := tail[-length:]) in self._short:
                reference, secret = self._short[pattern]
                yield length, reference, secret and pattern not in self._name_text

    def _only_names(self, text: str) -> bool:
        words = _WORD.findall(text.casefold())
        others = [
            word
            for word in words
            if word not in self._name_words and not (len(word) >= SECRET_PIECE and _fold(word) in self._name_text)
        ]
        return len(others) < len(words) and len(_fold("".join(others))) < BESIDE_NAMES


class Stream:
    """All that `feed` and `end` return, joined, is the same however the text was cut."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._held, self._released = "", 0
        #: The last folded bytes, and the character that each came from.
        self._tail = b""
        self._origins: list[int] = []
        self._echoes: list[_Echo] = []

    def feed(self, text: str) -> str:
        """Return the text that no later echo can reach back to."""
        start = self._released + len(self._held)
        self._held += text
        for position, character in enumerate(text, start):
            for byte in _fold_one(character):
                self._tail = self._tail[1 - WINDOW :] + bytes([byte])
                self._origins = [*self._origins[1 - WINDOW :], position]
                for length, reference, secret in self._guard._matches(self._tail):
                    self._add(_Echo(self._origins[-length], position + 1, reference, secret))
        return self._release(self._origins[0] if self._origins else self._released)

    def end(self) -> str:
        return self._release(self._released + len(self._held))

    def _add(self, echo: _Echo) -> None:
        while self._echoes and self._echoes[-1].end > echo.start:
            earlier = self._echoes.pop()
            first = earlier if earlier.start <= echo.start else echo
            echo = _Echo(first.start, echo.end, first.reference, earlier.secret or echo.secret)
        self._echoes.append(echo)

    def _release(self, limit: int) -> str:
        out = []
        while self._echoes and self._echoes[0].end <= limit:
            echo = self._echoes.pop(0)
            out.append(self._take(echo.start))
            text = self._take(echo.end)
            out.append(echo.reference if echo.secret or not self._guard._only_names(text) else text)
        out.append(self._take(min(limit, self._echoes[0].start) if self._echoes else limit))
        return "".join(out)

    def _take(self, end: int) -> str:
        taken, self._held = self._held[: end - self._released], self._held[end - self._released :]
        self._released = end
        return taken
