"""Evens out how traces are saved, where the engine's parsers would trip on it, and notices a missing end."""

import re

from gateway.errors import BadInput

MAX_HELD_BYTES = 1 << 16
_JSON = re.compile(rb"\s*(?:(\{)|\[\s*(?:[]{]|$))")
_OLD_LINE_END = re.compile(rb"\r\n|\r(?=[^\n])")
_TEXT = bytes(range(32, 256)) + b"\t\r\n"
_UP_TO_LAST_EVENT = re.compile(rb"(?s).*\}(?=\s*,\s*\{)")
#: How a whole file of each kind ends. Chrome's format lets a bare array go without its closing bracket.
_ENDINGS = {"array": rb"([][}]|\},)\Z", "object": rb"\}\Z", "heap dump": rb"(?s)\x2c.{4}\0{4}\Z"}


class Evener:
    """Give it each chunk in turn, then call `end`. A binary trace passes unchanged."""

    def __init__(self) -> None:
        self._kind = ""
        self._held = self._tail = b""

    @property
    def cut_short(self) -> bool:
        return not re.search(_ENDINGS.get(self._kind, b""), self._tail)

    def feed(self, chunk: bytes) -> bytes:
        if chunk and not self._kind:
            chunk = chunk.removeprefix(b"\xef\xbb\xbf")
            self._kind = _kind(chunk)
        if self._kind not in ("array", "object", "lines"):
            self._tail = (self._tail + chunk[-9:])[-9:]
            return chunk
        # White space waits for what follows it: the JSON parser refuses a chunk after its last bracket.
        text = _OLD_LINE_END.sub(b"\n", self._held + chunk)
        content, earliest = text.rstrip(), max(0, len(text) - MAX_HELD_BYTES)
        self._tail = (self._tail + content[-9:])[-9:]
        end = len(content)
        if self._kind == "object":  # and so does the last event, which may turn out to be half of one
            end = events.end() if (events := _UP_TO_LAST_EVENT.match(text, earliest)) else 0
        end = max(end, earliest)
        self._held = text[end:]
        return text[:end]

    def end(self) -> bytes:
        """The line parsers drop a last record that no blank line ends, and the JSON parser refuses an open object."""
        if self._kind == "object" and self.cut_short:
            return b"]}"
        return b"\n\n" if self._kind == "lines" else self._held.rstrip()


def _kind(start: bytes) -> str:
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        hint = "Save it as UTF-8. PowerShell's `>` does this: record to a file on the device, and `adb pull` it."
        raise BadInput("TRACE_FORMAT_UNKNOWN", "The file is saved as UTF-16.", hint)
    if start.startswith((b"JAVA PROFILE 1.0.2", b"JAVA PROFILE 1.0.3")):
        return "heap dump"
    if start[:4096].translate(None, _TEXT):
        return "binary"
    json = _JSON.match(start)
    return "lines" if not json else "object" if json[1] else "array"
