"""Filling a rule's texts from one row, so that every number in them is a cell of that row."""

import re
from collections.abc import Mapping

from gateway.analysis.definitions import Phrases
from gateway.analysis.evidence import Cell, Language

MAX_NAME_CHARS = 160
#: `{column}`, or `{column:group}` for the phrase that the cell names in that group.
FIELD = re.compile(r"\{(\w+)(?::(\w+))?\}")

Row = Mapping[str, Cell]


def key(template: str, row: Row) -> str:
    """An identifier: cells as they are, and nothing for NULL."""
    return FIELD.sub(lambda field: "" if row[field[1]] is None else str(row[field[1]]), template).rstrip(":")


def sentence(template: str, row: Row, phrases: Phrases, language: Language, absent: str | None = None) -> str | None:
    """The text with its cells; None if a cell is NULL or has no phrase, unless `absent` stands in for it.

    A text cell was written by the traced app, so it goes in backticks, on one line and cut short.
    """
    parts = FIELD.split(template)
    text = parts[0]
    for column, group, rest in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        cell = row.get(column)
        if cell is None:
            filled = absent
        elif group:
            phrase = phrases[group].get(str(cell))
            filled = sentence(phrase.of(language), row, phrases, language, absent) if phrase else absent
        elif isinstance(cell, str):
            filled = "`" + (" ".join(cell.replace("`", "'").split())[:MAX_NAME_CHARS] or "?") + "`"
        else:
            filled = f"{cell:,}".removesuffix(".0")
        if filled is None:
            return None
        text += filled + rest
    return text
