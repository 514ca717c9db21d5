"""Filling a rule's texts from one row, so that every number in them is a cell of that row."""

import re
from collections.abc import Mapping

from gateway.analysis.definitions import Phrases
from gateway.analysis.evidence import Cell, Language

MAX_NAME_CHARS = 300
#: `{column}`, or `{column:group}` for the phrase that the cell names in that group.
FIELD = re.compile(r"\{(\w+)(?::(\w+))?\}")
_OPTIONAL = re.compile(r"\[([^][]*)\]")

Row = Mapping[str, Cell]


def key(template: str, row: Row) -> str:
    """An identifier: cells as they are, and nothing for NULL."""
    return FIELD.sub(lambda field: "" if row[field[1]] is None else str(row[field[1]]), template).rstrip(":")


def sentence(template: str, row: Row, phrases: Phrases, language: Language, absent: str | None = None) -> str | None:
    """The text with its cells; None if a cell is NULL or has no phrase, unless `absent` stands in for it.

    A clause in `[square brackets]` is dropped by itself instead.
    """

    def cell_text(column: str, group: str | None, absent: str | None) -> str | None:
        cell = row.get(column)
        if cell is None:
            return absent
        if group:
            phrase = phrases.get(group, {}).get(str(cell)) or phrases.get(group, {}).get("*")
            # A phrase cannot use its own group again, so it cannot loop.
            others = {name: texts for name, texts in phrases.items() if name != group}
            return sentence(phrase.of(language), row, others, language, absent) if phrase else absent
        if isinstance(cell, str):
            # The traced app wrote this, so it is set apart in backticks, on one line and cut short.
            return "`" + (" ".join(cell.replace("`", "'").split())[:MAX_NAME_CHARS] or "?") + "`"
        return f"{cell:,}".removesuffix(".0")

    def filled(clause: str, absent: str | None) -> str | None:
        parts = FIELD.split(clause)
        text = parts[0]
        for column, group, rest in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            if (cell := cell_text(column, group, absent)) is None:
                return None
            text += cell + rest
        return str(text)

    clauses = [
        filled(clause, None) or "" if position % 2 else filled(clause, absent)
        for position, clause in enumerate(_OPTIONAL.split(template))
    ]
    return None if None in clauses else "".join(filter(None, clauses)).strip()
