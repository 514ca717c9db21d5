"""Gives each number of an answer its verdict."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import Literal

from gateway.analysis.claims.citations import (
    CellRef,
    Citation,
    Value,
    cited_values,
    find_citations,
    row_values,
)
from gateway.analysis.claims.layout import Layout
from gateway.analysis.claims.quantities import Quantity, find_quantities
from gateway.analysis.claims.units import UNIT_PATTERN, convert, unit_named
from gateway.analysis.evidence import Evidence
from gateway.model import Model

#: How many of the citations around a number it is compared with, nearest first.
MAX_CITATIONS = 8
#: How many of the values that an answer cites it may repeat, rounded, with no citation.
MAX_REPEATED = 200

Status = Literal["verified", "agent_query", "advice", "mismatch", "uncited"]

_HEADING_UNIT = re.compile(rf"(?:^\s*|[(（\[,/_ ])({UNIT_PATTERN})[)）\]*\s\x01]*$|^[\s*]*(%)")
_RANK_HEADING = re.compile(r"[\s*]*(?:#|no\.?|rank|step|order|priority|序号|排名|优先级)[\s*]*", re.I)
_ADVISES = re.compile(
    r"\b(?:keep|aim|should|target|goal|try|limit|reduce|cut|bring|get|stay|consider|recommends?|ideally|would|could|"
    r"record|capture|rerun|repeat|raise|increase|cap|split|guidelines?)\b|建议|目标|应该?|控制|保持|降[到至低]|尽量|录制|采集|可以",
    re.I,
)
_SETS_A_TARGET = re.compile(
    r"(?:\b(?:under|below|within|less than|at most|at least|no more than|to|"
    r"(?:aim|record|capture)\b.{0,30} for|(?:target|goal|limit)(?: of| is|:)?)"
    r"|[<≤]|控制在|保持在|目标[是为：]?|降低?[到至]|低于|不超过|至少|录制|采集)"
    r"(?: about| around| roughly)?[\s*_`~约]*(?:[\d.]+ ?[-–] ?)?$",
    re.I,
)
_WORD_AND_DIGITS = re.compile(r"(?<![^\s`\"'(*\\])([^\s`\"'(*\\]{1,80} [#(]?\d+)")


class Claim(Model):
    """One number. `start` and `end` count the code points of the answer."""

    text: str
    start: int
    end: int
    status: Status
    #: What it matched; for a mismatch, the closest of the values cited.
    cells: list[CellRef] = []
    formula: str | None = None
    evidence_value: str | None = None
    #: What is wrong with its citation, if anything.
    reason: str | None = None

    @property
    def unsupported(self) -> bool:
        return self.status in ("mismatch", "uncited")


class ClaimVerification(Model):
    status: Literal["passed", "failed", "not_checked"]
    checked_claim_count: int
    verified_claim_count: int
    unsupported_claim_count: int
    claim_results: list[Claim]


def check_claims(answer: str, evidence: Sequence[Evidence]) -> ClaimVerification:
    claims = _Check(answer, evidence).claims()
    checked = sum(claim.status != "advice" for claim in claims)
    unsupported = sum(claim.unsupported for claim in claims)
    return ClaimVerification(
        status="failed" if unsupported else "passed" if checked else "not_checked",
        checked_claim_count=checked,
        verified_claim_count=sum(claim.status == "verified" for claim in claims),
        unsupported_claim_count=unsupported,
        claim_results=claims,
    )


def match_row(text: str, evidence: Evidence, row: int) -> list[Claim]:
    """The numbers of a plain text that one row holds, such as those of a finding."""
    values = row_values(evidence, row) if 0 <= row < len(evidence.data.rows) else []
    matches = [(quantity, _best(quantity, values)) for quantity in find_quantities(text)]
    return [_claim(text, quantity, "verified", value) for quantity, value in matches if value]


class _Check:
    def __init__(self, answer: str, evidence: Sequence[Evidence]) -> None:
        self.answer = answer
        self.tables = {each.meta.evidence_ref_id: each for each in evidence}
        self.layout = Layout(answer, find_citations(answer, self.tables))
        self.resolved: dict[tuple[str, int], tuple[list[Value], str | None]] = {}

    def claims(self) -> list[Claim]:
        layout = self.layout
        quantities = [each for found in find_quantities(layout.text) if (each := self._measurement(found))]
        cited = [self._values(q, layout.attached(q.end) or layout.own(q.start)) for q in quantities]
        matches = [_best(quantity, values) for quantity, (values, _) in zip(quantities, cited, strict=True)]
        matched = [(quantity, match) for quantity, match in zip(quantities, matches, strict=True) if match]
        used = {(layout.sentence(quantity.start), match) for quantity, match in matched}
        stated = {(quantity.value, quantity.unit): match for quantity, match in matched}
        measured = list({(v.number, v.unit, v.by_agent): v for _, v in matched if v.unit}.values())[:MAX_REPEATED]
        claims = []
        for quantity, (values, reason), match in zip(quantities, cited, matches, strict=True):
            attached = layout.attached(quantity.end)
            if not match and not attached and not reason:
                # Its citation may be there for another number, or for none: then this one may rest on an earlier
                # citation, or repeat a number that the answer cites elsewhere.
                alike = [value for value in values if value.dimension == quantity.dimension]
                if not alike or any((layout.sentence(quantity.start), value) in used for value in alike):
                    match = _best(quantity, self._values(quantity, layout.of_sentence(quantity.start))[0])
                    match = match or (
                        stated.get((quantity.value, quantity.unit)) if quantity.unit or not values else None
                    )
                match = match or (_best(quantity, measured) if quantity.dimension and not values else None)
            if match:
                claims.append(_claim(self.answer, quantity, "agent_query" if match.by_agent else "verified", match))
            elif not attached and self._is_advice(quantity):
                claims.append(_claim(self.answer, quantity, "advice"))
            elif values or reason:
                claims.append(_claim(self.answer, quantity, "mismatch", _closest(quantity, values), reason))
            elif not (quantity.identifier and quantity.value in self.identifiers):
                claims.append(_claim(self.answer, quantity, "uncited"))
        return claims

    def _measurement(self, quantity: Quantity) -> Quantity | None:
        """The quantity with its column's unit, or None where its digits are code, a rank or part of a name."""
        text, start, end = self.layout.text, quantity.start, quantity.end
        kind, span = self.layout.block(start).kind, self.layout.code_span(start)
        alone = span == text[start:end]
        if kind == "code" or (span and not alone and span in self.texts):
            return None
        if quantity.unit:
            return quantity
        if (kind == "diagram" or (span and not alone)) and not quantity.shared_unit:
            return None
        heading = self.layout.column_heading(start)
        if _RANK_HEADING.fullmatch(heading) and quantity.value < 100:
            return None
        if self._in_a_name(text[max(0, start - 90) : end]):
            return None
        if (unit := _HEADING_UNIT.search(heading)) and not quantity.identifier:
            return replace(quantity, unit=unit_named(unit[1] or unit[2]))
        return quantity

    def _values(self, quantity: Quantity, citations: list[Citation]) -> tuple[list[Value], str | None]:
        """What these citations point at, and what is wrong with the first that points at nothing."""
        block, (start, end) = self.layout.block(quantity.start), self.layout.sentence(quantity.start)
        values, reason = [], None
        for citation in citations[:MAX_CITATIONS]:
            shared = not block.start <= citation.start < block.end
            if (key := (citation.text, start)) not in self.resolved:
                self.resolved[key] = cited_values(citation, self.tables, self.answer[start:end], shared)
            values += self.resolved[key][0]
            reason = reason or self.resolved[key][1]
        return values, reason

    def _is_advice(self, quantity: Quantity) -> bool:
        start = max(self.layout.sentence(quantity.start)[0], quantity.start - 160)
        clause = re.split(
            r"[;；]|\b(?:because|since|which|but|currently|now)\b", self.layout.text[start : quantity.start]
        )
        return bool(_ADVISES.search(clause[-1]) and _SETS_A_TARGET.search(clause[-1]))

    def _in_a_name(self, ending_in_digits: str) -> bool:
        word = re.search(r"[^\s`\"'(*\\]{1,80} [#(]?\d+$", ending_in_digits)
        return bool(word and word[0] in self.names)

    @cached_property
    def texts(self) -> str:
        """The names that skills read from the trace, one a line."""
        tables = [table for table in self.tables.values() if table.meta.source == "skill"]
        cells = {cell for table in tables for row in table.data.rows for cell in row if isinstance(cell, str)}
        return "\n".join(" ".join(cell.replace("`", "'").split()) for cell in cells)

    @cached_property
    def names(self) -> set[str]:
        """Each word of those names that digits follow, with the digits: "doFrame 1234"."""
        return set(_WORD_AND_DIGITS.findall(self.texts))

    @cached_property
    def identifiers(self) -> set[Decimal]:
        return {
            Decimal(cell)
            for table in self.tables.values()
            for row in table.data.rows
            for column, cell in zip(table.display.columns, row, strict=False)
            if column.type == "id" and isinstance(cell, int)
        }


def _best(quantity: Quantity, values: list[Value]) -> Value | None:
    """A skill's cell is preferred to the agent's, and then the earlier citation."""
    return min((value for value in values if _fits(quantity, value)), key=lambda value: value.by_agent, default=None)


def _fits(quantity: Quantity, value: Value) -> bool:
    if value.exact:
        return not quantity.unit and quantity.value == value.number
    if value.by_agent and not value.unit and quantity.unit:
        # The agent's columns may declare no unit: take the number as it stands, or as Perfetto's nanoseconds.
        return any(quantity.fits(value.number, unit) for unit in (quantity.unit, unit_named("ns")))
    is_sum = value.formula is not None and "/" not in value.formula and value.unit is not None
    return quantity.fits(value.number, value.unit, slack=2 if is_sum else 1)


def _closest(quantity: Quantity, values: list[Value]) -> Value | None:
    def distance(value: Value) -> Decimal:
        readings = convert(value.number, value.unit, quantity.unit) if value.unit and quantity.unit else []
        return abs(abs(readings[0] if readings else value.number) - quantity.value)

    return min((value for value in values if value.dimension == quantity.dimension), key=distance, default=None)


def _claim(
    text: str, quantity: Quantity, status: Status, value: Value | None = None, reason: str | None = None
) -> Claim:
    claim = Claim(
        text=text[quantity.start : quantity.end], start=quantity.start, end=quantity.end, status=status, reason=reason
    )
    if value:
        claim.cells, claim.formula = list(value.cells), value.formula
        digits = f"{value.number:.3f}".rstrip("0").rstrip(".")
        claim.evidence_value = f"{digits} {value.unit.name}".replace(" %", "%") if value.unit else digits
    return claim
