"""Finds the citations in a text.

`[table#2]` cites a row, `[table#2.dur_ms]` a cell and `[table#0-3]` several rows. `[=a#0.x / b#0.y]` cites the operands
of a derived number, and says how they combine, so that nothing has to be searched for.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from gateway.analysis.evidence import Evidence

REFERENCE = re.compile(
    r"(?P<table>(?:ref:)?[A-Za-z_][\w-]*(?:\.[\w-]+)+(?:~\w+)?)"
    r"(?:(?: ?#(?:row|ROW)?|:|,? rows? )"
    r"(?P<rows>\d{1,6}(?:[-–]\d{1,6})?(?:, ?#?\d{1,6}(?:[-–]\d{1,6})?)*)(?:\.(?P<column>\w+))?)?",
    re.ASCII,
)
#: Follows a number that is no measurement, such as a target. It cites nothing, and speaks for that number alone.
ADVICE = " [advice]"
_BRACKETED = re.compile(
    r"(`?)(?:(?<!\\)[\[【]([^\[\]【】\n]{3,400})[\]】]|[(（]([^()（）\[\]\n]{3,200})[)）])\1"
    r"|`[^`\n]+`"  # A name in a code span holds no citation.
)


@dataclass(frozen=True)
class Citation:
    start: int
    end: int
    text: str

    @property
    def tables(self) -> list[str]:
        return [reference["table"] for reference in REFERENCE.finditer(self.text)]


def find_citations(text: str, tables: Mapping[str, Evidence]) -> list[Citation]:
    found = []
    for match in _BRACKETED.finditer(text):
        inner = (match[2] or match[3] or "").strip(" `^")
        references = list(REFERENCE.finditer(inner))
        rest = r"=(?:[-+*/()×÷−,\s\d.e]|sum|avg)*" if inner.startswith("=") else r"[\s,;，；、`]*"
        # A name that only looks like a citation, such as (Main.kt:42), is one only in square brackets and with "#".
        cites = all(each["table"] in tables or (match[2] and "#" in each[0]) for each in references)
        if references and cites and re.fullmatch(rest, REFERENCE.sub("", inner)):
            found.append(Citation(*match.span(), inner))
    return found
