"""The engine's SQL library: looking things up in it, and readying someone's own SQL to run."""

import difflib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from gateway.analysis.evidence import Sql
from gateway.errors import BadInput

_NOT_CODE = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^][]*]|--[^\n]*|/\*.*?(?:\*/|$)""", re.S)
_NAME = re.compile(r"(?<![\w.$])(?:(as|table|view|function|macro|exists)\s+)?([a-z_]\w*+!?)(\s+as\s*\()?")


@dataclass(frozen=True)
class Entry:
    module: str
    name: str
    exposed: bool
    description: str
    args: str | None
    columns: str

    def text(self, detailed: bool) -> str:
        def fields(described: str) -> str:
            shape = "\n  {name} {type}: {description:.160}" if detailed else " {name}"
            return ",".join(shape.format(**field) for field in json.loads(described or "[]"))

        call = "" if self.args is None else f"({fields(self.args)} )"
        about = " ".join(self.description.split())[: 600 if detailed else 140]
        return f"{self.name}{call} [{self.module}] {about}\n columns:{fields(self.columns)}".removesuffix("\n columns:")


class Schema:
    def __init__(self, entries: list[Entry]) -> None:
        self._entries = {entry.name: entry for entry in entries}

    @classmethod
    async def read(cls, sql: Sql) -> "Schema":
        try:
            table = await sql((Path(__file__).parent / "sql" / "library.sql").read_text(), max_rows=20_000)
        except BadInput:  # an operator's own build may be too old to describe itself
            return cls([])
        return cls([Entry(*row) for row in table.rows])  # type: ignore[arg-type]

    def search(self, query: str, most: int = 8) -> str:
        if exact := self._entries.get(query.strip().lower()):
            return exact.text(detailed=True)
        words = re.findall(r"[a-z0-9]+", query.lower())[:12]

        def score(entry: Entry) -> float:
            places = ((4, entry.name), (2, entry.module), (1, entry.description.lower()))
            return sum(weight for word in words for weight, text in places if word in text) - len(entry.name) / 100

        ranked = sorted((entry for entry in self._entries.values() if entry.exposed), key=score, reverse=True)
        return "\n".join(entry.text(detailed=False) for entry in ranked[:most] if score(entry) > 0)

    def prepare(self, sql: str, max_rows: int) -> str:
        """Include the modules that it uses, and stop the engine from producing rows that nobody will read."""
        code = _NOT_CODE.sub(lambda found: (" " if found[0][0] in "-/" else "_") * len(found[0]), sql)
        code = code.rstrip("; \t\r\n")
        sql = sql[: len(code)]
        last = code.rpartition(";")[2].lower()
        if re.match(r"\s*(select|with)\b", last) and not re.search(
            r"\b(limit|values|insert|into|update|delete)\b", _outermost(last)
        ):
            sql += f"\nLIMIT {max_rows + 1}"
        modules = {entry.module for entry in self._used(code) if not entry.module.startswith("prelude")}
        return "".join(f"INCLUDE PERFETTO MODULE {module};\n" for module in sorted(modules)) + sql

    def advice(self, sql: str, error: str) -> str:
        """What would help with this error, if we can tell."""
        if missing := re.search(r"no such (?:table|function|macro)\W+(?:main\.)?(\w{1,80})", error):
            names = [name for name, entry in self._entries.items() if entry.exposed]
            near = difflib.get_close_matches(missing[1].lower(), names, 4)
            return f"Did you mean {', '.join(near)}?" if near else ""
        if "no such column" in error:
            tables = [entry for entry in self._used(_NOT_CODE.sub(" ", sql)) if entry.args is None][:4]
            return " ".join(f"{t.name} has: {', '.join(c['name'] for c in json.loads(t.columns))}." for t in tables)
        return ""

    def _used(self, code: str) -> list[Entry]:
        found = _NAME.findall(code.lower())
        own = {name for before, name, after in found if before or after}
        return [
            self._entries[name]
            for name in dict.fromkeys(n for _, n, _ in found)
            if name in self._entries and name not in own
        ]


def _outermost(statement: str) -> str:
    """A statement without what stands in brackets."""
    depth, kept = 0, []
    for part in re.split(r"([()])", statement):
        depth += (part == "(") - (part == ")")
        if depth == 0:
            kept.append(part)
    return " ".join(kept)
