"""A result as the report shows it: safe HTML in which each number links to the cell behind it."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from gateway.analysis.briefing import filled_columns
from gateway.analysis.claims import Claim
from gateway.analysis.claims.check import match_values
from gateway.analysis.claims.citations import ADVICE, Citation, find_citations
from gateway.analysis.claims.values import Value, row_values
from gateway.analysis.conclusion import claim_note, tally, unanswered
from gateway.analysis.evidence import Cell, Column, Evidence, Finding
from gateway.analysis.labels import label
from gateway.analysis.report.charts import charts, short
from gateway.analysis.result import Result
from gateway.analysis.unseen import UNSEEN

#: Of a longer table, the report shows this many rows and any that is linked to.
MAX_ROWS = 300

_MARKDOWN = MarkdownIt("zero", {"breaks": True}).enable(
    ["heading", "list", "blockquote", "fence", "table", "hr", "emphasis", "backticks", "escape", "newline"]
)
_SLOT = re.compile("\ue000([\ue010-\ue019]+)\ue001")
_SLOT_DIGITS = {ord("0") + n: 0xE010 + n for n in range(10)}


class Row(NamedTuple):
    number: int
    id: str | None
    #: Each cell's id, if a number links to it, its column's type, and its text.
    cells: list[tuple[str | None, str, str]]


class View:
    """Links are recorded as they are made, so the evidence must be rendered after all that points at it."""

    short = staticmethod(short)

    def __init__(self, result: Result, prefix: str) -> None:
        self.result, self.prefix = result, prefix
        self.tables = {table.meta.evidence_ref_id: table for table in result.evidence}
        self.numbers = {ref: n for n, ref in enumerate(self.tables, 1)}
        self.linked: set[tuple[str, int | None, str | None]] = set()
        self.tally = tally(result.claim_verification_result, result.language)
        self.derived = [claim for claim in result.claim_verification_result.claim_results if claim.formula]
        self.missing = unanswered(result.scene, result.findings, result.gaps)
        problems = [finding for finding in result.findings if finding.severity != "info"]
        self.caveats = [finding for finding in problems if finding.scene == "quality"]
        # Where a scene has a problem, its lesser causes belong in the ranking too: they show what it is not.
        troubled = {finding.scene for finding in problems} - {"quality"}
        self.causes = [f for f in result.findings if f.scene in troubled and (f.severity != "info" or f.explained_ms)]
        self.measured = [finding for finding in result.findings if finding not in (*self.causes, *self.caveats)]
        #: What was measured in the scene of the worst finding, as opposed to what caused it.
        self.summary = next(
            (f for f in result.findings if f.scene == result.findings[0].scene and f.explained_ms is None), None
        )
        if not result.model_used and not self.missing and self.summary in self.measured:
            self.measured.remove(self.summary)  # The verdict has it.
        self.longest = max((finding.explained_ms or 0 for finding in self.causes), default=0)
        self._rows: dict[tuple[str, int], list[Value]] = {}
        # A vague question measures every scene. Only the skills behind the verdict are worth drawing.
        refs = [ref for finding in problems or result.findings[:1] for ref in finding.evidence_refs]
        if result.model_used:
            refs += [
                cell.evidence_ref_id for claim in result.claim_verification_result.claim_results for cell in claim.cells
            ]
        skills = {self.tables[ref].meta.skill_id for ref in refs if ref in self.tables}
        self.charts = charts([table for table in result.evidence if table.meta.skill_id in skills])

    def label(self, key: str, **values: object) -> str:
        return label(self.result.language, key, **values)

    def anchor(self, ref: str, row: int | None = None, column: str | None = None) -> str:
        self.linked.add((ref, row, column))
        names = self.tables[ref].data.columns if ref in self.tables else []
        place = (self.numbers.get(ref, 0), row, names.index(column) if column in names else None)
        return self.prefix + "e" + "-".join(str(part) for part in place if part is not None)

    def answer(self) -> Markup:
        """Numbers and citations pass through Markdown as placeholders, so that no text of the model's becomes a tag."""
        text, claims = self.result.answer, self.result.claim_verification_result.claim_results
        slots = [(claim.start, claim.end, self._claim(claim)) for claim in claims]
        ends = {claim.end for claim in claims if claim.cells and not claim.unsupported}
        for citation in find_citations(text, self.tables):
            start = citation.start - (text[citation.start - 1 : citation.start] == " ")
            # A number that is itself the link needs no note after it.
            if len(text[:start].rstrip("*`)）")) in ends:
                slots.append((start, citation.end, Markup()))
            elif all(ref in self.tables for ref in citation.tables):
                slots.append((start, citation.end, self._citation(citation)))
        slots.sort(key=lambda slot: slot[0])
        source, done = "", 0
        for n, (start, end, html) in enumerate(slots):
            source += UNSEEN.sub("", text[done:start])
            source += f"\ue000{str(n).translate(_SLOT_DIGITS)}\ue001" if html else ""
            done = end
        tokens = _MARKDOWN.parse((source + UNSEEN.sub("", text[done:])).replace(ADVICE, ""))
        for token in tokens:
            token.info = ""
            token.attrs.pop("style", None)
            if token.type.startswith("heading"):
                token.tag = "h3"
        page = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
        return Markup(_SLOT.sub(lambda slot: slots[int("".join(str(ord(c) - 0xE010) for c in slot[1]))][2], page))

    def said(self, text: str, finding: Finding | None = None) -> Markup:
        """A skill's sentence, in which backticks enclose names from the trace."""
        values = self._values(finding.evidence_refs[0], finding.row) if finding and finding.evidence_refs else []
        parts = UNSEEN.sub("\ufffd", text).split("`")
        html = Markup()
        for n, part in enumerate(parts):
            if n % 2:
                html += Markup('<code title="{}">{}</code>').format(part, short(part))
                continue
            done = 0
            for claim in match_values(part, values):
                html += escape(part[done : claim.start]) + self._claim(claim)
                done = claim.end
            html += part[done:]
        return html

    def columns(self, table: Evidence) -> list[Column]:
        return [table.display.columns[at] for at in filled_columns(table)]

    def rows(self, table: Evidence) -> Iterator[Row]:
        ref = table.meta.evidence_ref_id
        kept = filled_columns(table)
        wanted = {row for linked, row, _ in self.linked if linked == ref}

        def anchor(row: int, column: str | None) -> str | None:
            return self.anchor(ref, row, column) if (ref, row, column) in self.linked else None

        for n, cells in enumerate(table.data.rows):
            if n < MAX_ROWS or n in wanted:
                shown = [(table.display.columns[at], cells[at]) for at in kept]
                yield Row(n, anchor(n, None), [(anchor(n, c.name), c.type, cell_text(cell, c)) for c, cell in shown])

    def _values(self, ref: str, row: int) -> list[Value]:
        if (ref, row) not in self._rows and ref in self.tables and 0 <= row < len(self.tables[ref].data.rows):
            self._rows[ref, row] = row_values(self.tables[ref], row, in_text=False)
        return self._rows.get((ref, row), [])

    def _claim(self, claim: Claim) -> Markup:
        html, note = escape(claim.text), claim_note(claim, self.result.language)
        if claim.cells:
            cell = claim.cells[0]
            source = claim.formula or f"{cell.evidence_ref_id}#{cell.row}.{cell.column}".removesuffix("#None.None")
            derived = claim.formula and f"{self.prefix}d{claim.start}"
            target = derived or self.anchor(cell.evidence_ref_id, cell.row, cell.column)
            title = UNSEEN.sub("", f"{source} = {claim.evidence_value}")
            html = Markup('<a class="number" href="#{}" title="{}">{}</a>').format(target, title, html)
        if claim.status == "verified":
            return html
        kind = "unverified" if claim.unsupported else claim.status
        return Markup('<span class="{}">{} <small>{}</small></span>').format(kind, html, note)

    def _citation(self, citation: Citation) -> Markup:
        ref = citation.tables[0]
        row = re.search(rf"{re.escape(ref)}#(\d+)", citation.text)
        target = self.anchor(ref, int(row[1]) if row and int(row[1]) < len(self.tables[ref].data.rows) else None)
        return Markup('<a class="cite" href="#{}" title="{}">{}</a>').format(target, citation.text, self.numbers[ref])


def cell_text(cell: Cell, column: Column) -> str:
    if cell is None or (isinstance(cell, float) and not math.isfinite(cell)):
        return "–"
    if isinstance(cell, str) or column.type != "number" or abs(cell) > 2**53:
        return str(cell)
    return f"{cell:,}".removesuffix(".0")
