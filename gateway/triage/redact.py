"""Takes out of a text what should not be published. It is an aid: the user still reads the draft."""

import re
from collections import Counter
from collections.abc import Iterable

#: A known name shorter than this would match ordinary words.
MIN_NAME_CHARS = 4

#: In order: an earlier kind takes in what a later one would find only a part of.
_KINDS = {
    "secret": r"-----BEGIN[\s\S]*?(?:-----END[ A-Z]*-----|\Z)"
    r"|(?i:\b(?:bearer|basic)\s+(?=\S*[0-9=])\S{8,})"
    r"|(?i:(?:key|token|secret|password|passwd|密钥|密码)[\"']?\s*[:=：]\s*\S+)"
    r"|\b(?:sk-|smp_|gh[pousr]_|xox[a-z]-|AKIA|ASIA|AIza|eyJ)[\w.+/=-]{8,}",
    "url": r"\b[a-zA-Z][a-zA-Z0-9+.-]{1,15}://\S+",
    "email": r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
    "path": r"(?<![\w/])(?:~?/|[A-Za-z]:\\|\\\\)[^\s/\\]+[/\\]\S*",
    "address": r"\b\d{1,3}(?:\.\d{1,3}){3}\b|(?<![\w:])(?:[0-9a-fA-F]{0,4}:){3,7}[0-9a-fA-F]{1,4}\b",
    "name": r"(?<![\w.$-])[A-Za-z][\w$-]*(?:\.[A-Za-z][\w$-]+){2,}",  # a package, a class or a host
    "identifier": r"\barn:\S+|\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}\b"
    r"|(?<![\w+/-])(?=[A-Za-z_+/-]*\d)(?=[\w+/-]*[A-Za-z0-9]{15})[\w+/-]{15,}={0,2}",
}
_PATTERNS = {kind: re.compile(pattern, re.ASCII) for kind, pattern in _KINDS.items()}


class Redactor:
    """`names` are those known to come from the trace or the tenant. `counts` says how many of each kind were taken."""

    def __init__(self, names: Iterable[str]) -> None:
        known = sorted({name for name in names if len(name) >= MIN_NAME_CHARS}, key=len, reverse=True)
        self._known = re.compile("|".join(map(re.escape, known)) or "(?!)", re.IGNORECASE)
        self.counts: Counter[str] = Counter()

    def __call__(self, text: str) -> str:
        # Invisible characters go first, or one could split a secret and keep it from matching.
        text = "".join(char if char.isprintable() or char == "\n" else " " * char.isspace() for char in text)
        for kind, pattern in (*_PATTERNS.items(), ("name", self._known)):
            text, found = pattern.subn(f"[{kind}]", text)
            self.counts[kind] += found
        return text.strip()
