"""Gives each number of an answer its verdict."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from itertools import islice

from gateway.analysis.claims import Claim, ClaimVerification, Status
from gateway.analysis.claims.citations import ADVICE, Citation, find_citations
from gateway.analysis.claims.layout import Layout
from gateway.analysis.claims.quantities import Quantity, find_quantities
from gateway.analysis.claims.units import UNIT_PATTERN, Unit, convert, unit_named
from gateway.analysis.claims.values import Reader, Value
from gateway.analysis.evidence import Evidence

#: How many of the citations around a number it is compared with, nearest first.
MAX_CITATIONS = 8
#: How many of the values that an answer cites it may repeat, rounded, with no citation.
MAX_REPEATED = 100
#: Cells read or compared for one answer. Numbers past it are marked as unverified.
MAX_WORK = 50_000
#: A sum of rounded parts may be one off in its last digit, if that is no more than this share of it.
SUM_SLACK = Decimal("0.02")

_HEADING_UNIT = re.compile(rf"(?:^\s*|[(（\[,/_ ])({UNIT_PATTERN})[)）\]*\s\x01]*$|^[\s*]*(%)")
_RANK_HEADING = re.compile(r"[\s*]*(?:#|no\.?|rank|step|order|priority|序号|排名|优先级)[\s*]*", re.I)
_ADVISES = re.compile(
    r"(?<![\w.])(?:keep|aim|should|target|goal|try|limit|reduce|cut|bring|get|stay|consider|recommends?|ideally|"
    r"would|could|expect|sav(?:e|ings?)|record|capture|raise|increase|cap|split|guidelines?)\b"
    r"|预计|建议|目标|应[该当]|(?<![响对相效])应(?!用)|控制|保持|[可能]降[到至低]|尽量|录制|采集|可以(?![看发确])",
    re.I,
)
_SETS_A_TARGET = re.compile(
    r"(?:\b(?:under|below|within|less than|at most|at least|no more than|to|save|"
    r"(?:reduce|cut|shorten|lower|drop|improve|shrink|speed)\b.{0,60} by|"
    r"(?:aim|record|capture)\b.{0,30} for|(?:target|goal|limit)(?: of| is|:)?)"
    r"|[<≤]|控制在|保持在|目标[是为：]?|[降压]低?[到至]|低于|不超过|至少|缩短|节省|录制|采集)"
    r"(?: about| around| roughly)?[\s*_`~约]*(?:[\d.]+ ?[-–] ?)?$",
    re.I,
)
#: What follows one of these says what happened, whatever advice came before it.
_REPORTS = re.compile(r"[;；]|\b(?:because|since|which|but|currently|now|took|lasted|spent|(?:was|were) \w+)\b")
_SAYS_HOW_TO_RECORD = re.compile(r"[\W\d]*(?:please )?(?:(?:re-?)?(?:record|capture)|re-?run|repeat) ", re.I)
_CALLED_ADVICE = re.compile(rf"(?: ?[-–—~～到至] ?[\d.]+)?[^\d\n\x01]{{0,30}}{re.escape(ADVICE.strip())}")
_WORD_AND_DIGITS = re.compile(r"(?<![^\s`\"'(*\\])([^\s`\"'(*\\]{1,80} [#(]?\d+)")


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


def match_values(text: str, values: list[Value]) -> list[Claim]:
    """The numbers of a plain text, such as a finding's, that are among these values."""
    matches = [(quantity, _best(quantity, values)) for quantity in find_quantities(text)]
    return [_claim(text, quantity, "verified", value) for quantity, value in matches if value]


class _Check:
    def __init__(self, answer: str, evidence: Sequence[Evidence]) -> None:
        self.answer = answer
        self.tables = {each.meta.evidence_ref_id: each for each in evidence}
        self.layout = Layout(answer, find_citations(answer, self.tables))
        self.reader = Reader(self.tables)
        self.compared = 0
        #: What has matched its own citation: by sentence and by paragraph, and by the number as it was written.
        self.used: set[tuple[tuple[int, int], Value]] = set()
        self.stated: dict[tuple[Decimal, Unit | None], Value] = {}
        self.resolved: dict[tuple[str, int], tuple[list[Value], str | None]] = {}

    def claims(self) -> list[Claim]:
        layout = self.layout
        quantities = [each for found in find_quantities(layout.text) if (each := self._measurement(found))]
        cited = [self._values(each, layout.attached(each.end) or layout.own(each.start)) for each in quantities]
        matches: list[Value | None] = [None] * len(quantities)
        taken: set[tuple[int, Value | None]] = set()
        # Each number of a list or a range needs a cell of its own. The more exact choose first.
        for n, quantity in sorted(enumerate(quantities), key=lambda pair: pair[1].step):
            free = [value for value in cited[n][0] if not quantity.series or (quantity.series, value) not in taken]
            matches[n] = _best(quantity, free)
            taken.add((quantity.series, matches[n]))
        for quantity, match in zip(quantities, matches, strict=True):
            if match:
                block = layout.block(quantity.start)
                self.used |= {(layout.sentence(quantity.start), match), ((block.start, block.end), match)}
                self.stated.setdefault((quantity.value, quantity.unit), match)
        claims = []
        for quantity, (values, reason), match in zip(quantities, cited, matches, strict=True):
            loose = not layout.attached(quantity.end)
            if match := match or (self._elsewhere(quantity, values) if loose and not reason else None):
                claims.append(_claim(self.answer, quantity, "agent_query" if match.by_agent else "verified", match))
            elif loose and self._is_advice(quantity):
                claims.append(_claim(self.answer, quantity, "advice"))
            elif values or reason:
                claims.append(_claim(self.answer, quantity, "mismatch", _closest(quantity, values), reason))
            elif not (quantity.identifier and quantity.value in self.identifiers):
                claims.append(_claim(self.answer, quantity, "uncited"))
        return claims

    def _elsewhere(self, quantity: Quantity, own: list[Value]) -> Value | None:
        """A number may rest on an earlier citation of its sentence, or repeat one that the answer cites elsewhere."""
        alike = [value for value in own if value.dimension == quantity.dimension]
        if any(_fits(quantity, value) for value in alike):
            return None  # Another number of its list has that cell.
        block, cites = self.layout.block(quantity.start), self.layout.of_sentence(quantity.start)
        passage = self.layout.sentence(quantity.start) if cites else (block.start, block.end)
        if alike and not any((passage, value) in self.used for value in alike):
            return None  # Its citation serves no other number, so it was meant for this one.
        if match := _best(quantity, self._values(quantity, cites)[0]):
            return match
        if (quantity.unit or not own) and (match := self.stated.get((quantity.value, quantity.unit))):
            return match
        # Rounded anew only in a passage with no citations, and never a count, which too easily matches by chance.
        return (
            _best(quantity, list(islice(self.stated.values(), MAX_REPEATED)))
            if quantity.dimension and not own
            else None
        )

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
        values: list[Value] = []
        reason = None
        for citation in citations[:MAX_CITATIONS]:
            if self.compared + self.reader.cells_read > MAX_WORK:
                return [], "the answer cites more than can be checked"
            shared = not block.start <= citation.start < block.end
            if (key := (citation.text, start)) not in self.resolved:
                self.resolved[key] = self.reader.values(citation, self.answer[start:end], shared)
            values += self.resolved[key][0]
            reason = reason or self.resolved[key][1]
            self.compared += len(self.resolved[key][0])
        # Directly before a formula stands its outcome, not one of its operands.
        outcomes = [value for value in values if value.formula and value.dimension == quantity.dimension]
        only_formula = len(citations) == 1 and self.layout.attached(quantity.end)
        return outcomes if outcomes and only_formula else values, reason

    def _is_advice(self, quantity: Quantity) -> bool:
        start = max(self.layout.sentence(quantity.start)[0], quantity.start - 160)
        clause = _REPORTS.split(self.layout.text[start : quantity.start])
        targets = _ADVISES.search(clause[-1]) and _SETS_A_TARGET.search(clause[-1])
        called = _CALLED_ADVICE.match(self.layout.text, quantity.end)
        return bool(called or targets or _SAYS_HOW_TO_RECORD.match(clause[-1]))

    def _in_a_name(self, ending_in_digits: str) -> bool:
        words = _WORD_AND_DIGITS.findall(" ".join(ending_in_digits.rsplit(" ", 2)[-2:]))
        return bool(words and ending_in_digits.endswith(words[-1]) and words[-1] in self.names)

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
    return quantity.fits(value.number, value.unit, SUM_SLACK if is_sum else Decimal(0))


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
