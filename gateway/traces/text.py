"""Evens out how text traces are saved, where the engine's parsers would trip on it."""

import re

from gateway.errors import BadInput

MAX_HELD_BYTES = 4096
_JSON = re.compile(rb"\s*(\{|\[\s*([]{]|$))")
_OLD_LINE_END = re.compile(rb"\r\n|\r(?=[^\n])")
_TEXT = bytes(range(32, 256)) + b"\t\r\n"


class Evener:
    """Give it each chunk in turn, then call `end`. A binary trace passes unchanged."""

    def __init__(self) -> None:
        self._kind = ""
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        if chunk and not self._kind:
            if chunk.startswith((b"\xff\xfe", b"\xfe\xff")):
                hint = (
                    "Save it as UTF-8. PowerShell's `>` does this: record to a file on the device, and `adb pull` it."
                )
                raise BadInput("TRACE_FORMAT_UNKNOWN", "The file is saved as UTF-16.", hint)
            chunk = chunk.removeprefix(b"\xef\xbb\xbf")
            binary = chunk[:4096].translate(None, _TEXT)
            self._kind = "binary" if binary else "json" if _JSON.match(chunk) else "lines"
        if self._kind == "binary":
            return chunk
        # White space waits for what follows it: the JSON parser refuses a chunk after its last bracket.
        text = _OLD_LINE_END.sub(b"\n", self._held + chunk)
        end = max(len(text.rstrip()), len(text) - MAX_HELD_BYTES)
        self._held = text[end:]
        return text[:end]

    def end(self) -> bytes:
        """The line parsers drop a last record that no blank line ends."""
        return b"\n\n" if self._kind == "lines" else b""
