"""One .gitignore file's rules. They run on RE2, since Python's expressions can backtrack for hours on many stars."""

import re
from contextlib import suppress

import re2  # type: ignore[import-untyped]

from gateway.errors import BadInput

MAX_RULE_CHARS = 512

_PIECE = re.compile(
    r"(?P<folders>(?<![^/])\*{2,}/)|(?P<rest>(?<![^/])\*{2,}$)|(?P<name>\*+)|(?P<one>\?)"
    r"|\[(?P<negated>[!^]?)(?P<set>\]?(?:\[:\w+:\]|[^\]])*)\]|\\?(?P<plain>.)"
)
_WILDCARDS = {"folders": "(?:.*/)?", "rest": ".+", "name": "[^/]*", "one": "[^/]"}
_QUIET = re2.Options()
_QUIET.log_errors = False


class Gitignore:
    def __init__(self, name: str, lines: list[str]) -> None:
        self._set = re2.Set.FullMatchSet(_QUIET)
        self._ignores: list[bool] = []
        for line in lines:
            if line and not line.startswith("#") and len(line) <= MAX_RULE_CHARS:
                with suppress(re2.error):  # git passes over a malformed rule too
                    self._set.Add(_expression(re.sub(r"^!|(?<!\\) +$", "", line)))
                    self._ignores.append(not line.startswith("!"))
        try:
            self._set.Compile()
        except re2.error:
            raise BadInput("INVALID_GITIGNORE", f"The rules in {name} are too complex.", "Simplify them.") from None

    def ignores(self, path: str) -> bool | None:
        """What the last rule that names this very entry says, if any does. A folder's path ends with "/"."""
        matches = self._set.Match(("d" if path.endswith("/") else "f") + path.removesuffix("/"))
        return self._ignores[max(matches)] if matches else None


def _expression(rule: str) -> str:
    pattern = rule.removesuffix("/")
    start = ("d" if rule.endswith("/") else "[df]") + ("" if "/" in pattern else _WILDCARDS["folders"])
    return start + _PIECE.sub(_translated, pattern.removeprefix("/"))


def _translated(piece: re.Match[str]) -> str:
    if piece["set"] is not None:
        return ("[^/" if piece["negated"] else "[") + re.sub(r"^(?=[]-])", r"\\", piece["set"]) + "]"
    return _WILDCARDS.get(piece.lastgroup or "") or str(re2.escape(piece["plain"]))
