"""The values that a citation points at: the cells of its rows, or the outcome of its formula."""

import ast
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from gateway.analysis.claims import CellRef
from gateway.analysis.claims.citations import REFERENCE, Citation
from gateway.analysis.claims.quantities import find_quantities
from gateway.analysis.claims.units import Unit, unit_named
from gateway.analysis.evidence import Column, Evidence

#: Among more rows than this, some cell would match a wrong number by chance.
MAX_CITED_ROWS = 12
MAX_LISTED_OPERANDS = 24

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


@dataclass(frozen=True)
class Value:
    """Something that a number may be compared with: a cell, or the outcome of a formula."""

    number: Decimal
    unit: Unit | None
    cells: tuple[CellRef, ...]
    by_agent: bool
    formula: str | None = None
    #: An id, which is never rounded.
    exact: bool = False

    @property
    def dimension(self) -> str | None:
        return self.unit.dimension if self.unit else None


class _BadCitation(Exception):
    """Its message says why, to the reader and to the model."""


class Reader:
    """Reads citations against one answer's tables. `cells_read` measures the work that they have asked for."""

    def __init__(self, tables: Mapping[str, Evidence]) -> None:
        self._tables = tables
        self.cells_read = 0

    def values(self, citation: Citation, context: str, shared: bool) -> tuple[list[Value], str | None]:
        """What a citation points at, and what is wrong with it.

        Of many rows, or of rows `shared` by a whole list, a number may rest on those that its `context` names.
        """
        values: list[Value] = []
        try:
            if citation.text.startswith("="):
                return self._formula(citation.text), None
            for reference in REFERENCE.finditer(citation.text):
                evidence, rows = self._rows(reference)
                if not reference["rows"] and not shared and not evidence.data.truncated:
                    whole = CellRef(evidence_ref_id=reference["table"])
                    values.append(Value(Decimal(len(rows)), None, (whole,), _by_agent(evidence), exact=True))
                if rows and (shared or len(rows) > MAX_CITED_ROWS):
                    rows = _named(evidence, rows, context)
                if len(rows) > MAX_CITED_ROWS:
                    raise _BadCitation(f"{reference[0]} spans more than {MAX_CITED_ROWS} rows")
                values += [value for row in rows for value in row_values(evidence, row, reference["column"])]
        except _BadCitation as error:
            return values, str(error)
        return values, None

    def _rows(self, reference: re.Match[str]) -> tuple[Evidence, list[int]]:
        if not (evidence := self._tables.get(reference["table"])):
            raise _BadCitation(f"there is no table {reference['table']}")
        if reference["column"] and reference["column"] not in evidence.data.columns:
            raise _BadCitation(f"{reference['table']} has no column {reference['column']}")
        rows = set() if reference["rows"] else set(range(len(evidence.data.rows)))
        for first, last in re.findall(r"(\d+)(?:[-–](\d+))?", reference["rows"] or ""):
            if (highest := max(int(first), int(last or first))) >= len(evidence.data.rows):
                raise _BadCitation(f"{reference['table']} has no row {highest}")
            rows.update(range(int(first), highest + 1))
        self.cells_read += len(rows) * (1 if reference["column"] else len(evidence.data.columns))
        return evidence, sorted(rows)

    def _formula(self, text: str) -> list[Value]:
        operands: list[list[Value]] = []

        def name(reference: re.Match[str]) -> str:
            evidence, rows = self._rows(reference)
            if not reference["column"]:
                raise _BadCitation(f"an operand needs its column, as in {reference['table']}#0.COLUMN")
            operands.append([value for row in rows for value in row_values(evidence, row, reference["column"], False)])
            return f"_{len(operands) - 1}"

        source = REFERENCE.sub(name, text[1:]).translate(str.maketrans("×÷−", "*/-")).strip()
        try:
            number, unit = _evaluate(ast.parse(source, mode="eval").body, operands)
        except (SyntaxError, ArithmeticError, IndexError, ValueError):
            raise _BadCitation("the formula cannot be computed") from None
        cells = [value for operand in operands for value in operand]
        places = tuple(value.cells[0] for value in cells[:MAX_LISTED_OPERANDS])
        result = Value(number, unit, places, any(value.by_agent for value in cells), formula=text[1:].strip())
        share = [Value(number * 100, unit_named("%"), places, result.by_agent, result.formula)]
        return [result, *(share if unit is None and "/" in source else []), *cells[:MAX_CITED_ROWS]]


def row_values(evidence: Evidence, row: int, only: str | None = None, in_text: bool = True) -> list[Value]:
    """The numbers of a row, and then those within its text, such as the timeout in an ANR's subject."""
    cells = dict(zip(evidence.data.columns, evidence.data.rows[row], strict=False))
    numbers, quoted = [], []
    for column in evidence.display.columns:
        cell = cells.get(column.name)
        if cell is None or only not in (None, column.name):
            continue
        place = (CellRef(evidence_ref_id=evidence.meta.evidence_ref_id, row=row, column=column.name),)
        if isinstance(cell, str) and not re.fullmatch(r"-?\d{1,20}", cell):
            if in_text and re.search(r"\d", cell):
                quoted += [Value(q.value, q.unit, place, _by_agent(evidence)) for q in find_quantities(cell[:500])]
        elif (number := Decimal(str(cell))).is_finite():
            unit = unit_named(_unit_of(column, cells.get("unit")))
            numbers.append(Value(number, unit, place, _by_agent(evidence), exact=column.type == "id"))
    return numbers + quoted


def _unit_of(column: Column, row_unit: object = None) -> str | None:
    """A row's own `unit` cell speaks for those of its number columns that declare none."""
    if column.unit or column.type == "timestamp":
        return column.unit or "ns"
    return row_unit if column.type == "number" and isinstance(row_unit, str) else None


def _by_agent(evidence: Evidence) -> bool:
    return evidence.meta.source == "agent_sql"


def _named(evidence: Evidence, rows: list[int], context: str) -> list[int]:
    """Leaves out rows that the context names no more than any other, as when they all share a package."""
    hits = [
        sum(isinstance(cell, str) and len(cell) > 1 and cell in context for cell in evidence.data.rows[n]) for n in rows
    ]
    fewest = min(hits)
    return [n for n, hit in zip(rows, hits, strict=True) if hit > fewest] or rows


def _evaluate(node: ast.expr, operands: list[list[Value]]) -> tuple[Decimal, Unit | None]:
    match node:
        case ast.Name(id=name):
            (value,) = operands[int(name[1:])]
            return value.number, value.unit
        case ast.Call(func=ast.Name(id="sum" | "avg" as function), args=args) if all(
            isinstance(arg, ast.Name) for arg in args
        ):
            values = [value for arg in args for value in operands[int(ast.unparse(arg)[1:])]]
            total = sum((_in(values[0].unit, value.number, value.unit) for value in values), Decimal(0))
            return total / (len(values) if function == "avg" else 1), values[0].unit
        # Only beside a ratio: anywhere else, ones would add up to any number at all.
        case ast.BinOp(left=ast.Constant(value=1), op=ast.Sub(), right=ast.BinOp(op=ast.Div()) as ratio):
            return 1 - _in(None, *_evaluate(ratio, operands)), None
        case ast.BinOp(left=ast.BinOp(op=ast.Div()) as ratio, op=ast.Sub(), right=ast.Constant(value=1)):
            return _in(None, *_evaluate(ratio, operands)) - 1, None
        # The check converts units and percentages itself, so a written "* 100" or "/ 1e6" adds nothing.
        case ast.BinOp(left=rest, op=ast.Mult() | ast.Div(), right=ast.Constant(value=100 | 1e3 | 1024 | 1e6 | 1e9)):
            return _evaluate(rest, operands)
        case ast.BinOp(left=ast.Constant(value=100), op=ast.Mult(), right=rest):
            return _evaluate(rest, operands)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            (a, unit), (b, other) = _evaluate(left, operands), _evaluate(right, operands)
            if isinstance(op, ast.Mult | ast.Div) and other is None:
                return _OPERATORS[type(op)](a, b), unit
            if isinstance(op, ast.Mult) and unit is None:
                return a * b, other
            if isinstance(op, ast.Div) and other and other.dimension == "time" != (unit and unit.dimension):
                return a / (b * other.size), unit  # a rate, for each second
            if not isinstance(op, ast.Mult):
                return _OPERATORS[type(op)](a, _in(unit, b, other)), None if isinstance(op, ast.Div) else unit
    raise _BadCitation("a formula may only combine cited cells, with + - * / sum() and avg()")


def _in(target: Unit | None, number: Decimal, unit: Unit | None) -> Decimal:
    if unit == target:
        return number
    if not unit or not target or unit.dimension != target.dimension:
        raise _BadCitation("the formula mixes units")
    return number * unit.binary_size / target.binary_size
