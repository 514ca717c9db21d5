"""Checks a report against its trace, trusting nothing in it.

The report says only what to ask: its question, its scope, and which skills ran. Our own skills measure again, the
result is built again from those rows, and the page is rendered again and compared with the file.
"""

import asyncio
import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Literal

from pydantic import ValidationError

from gateway import __version__
from gateway.analysis import report
from gateway.analysis.comparison import as_reference, compare
from gateway.analysis.conclusion import MAX_ANSWER_CHARS
from gateway.analysis.evidence import Evidence, Scope, Side, Sql
from gateway.analysis.library import Library
from gateway.analysis.result import Draft, Result, finalise
from gateway.analysis.survey import Run, survey
from gateway.errors import BadInput, GatewayError
from gateway.model import Model

MAX_REPORT_BYTES = 32 << 20
MAX_TABLES = 500
MAX_DIFFERENCES = 50


@dataclass(frozen=True)
class Source:
    """A trace on fresh engines. What `sql` runs must not be able to change what `skill` measures."""

    sha256: str
    skill: Run
    sql: Sql


class Verification(Model):
    #: `reproduced` only if everything was run again and nothing differs.
    status: Literal["reproduced", "incomplete", "differs"] = "reproduced"
    tables_checked: int = 0
    findings_checked: int = 0
    claims_checked: int = 0
    differences: list[str] = []
    not_run: list[str] = []
    notes: list[str] = []


def read_report(page: str) -> Result:
    data = page.rpartition(report.DATA_TAG)[2].partition("</script>")[0] if report.DATA_TAG in page else ""
    try:
        result = Result.model_validate_json(data.encode(errors="replace"))
    except ValidationError:
        hint = "Give the HTML file that `smp run` or `smp report` wrote."
        raise BadInput("INVALID_REPORT", "This is not a report, or the data within it is damaged.", hint) from None
    if len(result.evidence) > MAX_TABLES or len(result.answer) > MAX_ANSWER_CHARS or len(result.query) > 10_000:
        raise BadInput("INVALID_REPORT", "The report holds more than one that the gateway writes.", "Make it again.")
    for table in result.evidence:
        if {len(table.data.columns), *map(len, table.data.rows)} != {len(table.display.columns)}:
            raise BadInput("INVALID_REPORT", "A table in the report does not fit its columns.", "Make it again.")
    return result


async def verify(page: str, result: Result, library: Library, sources: Mapping[Side, Source]) -> Verification:
    """`result` is `read_report(page)`."""
    outcome = Verification()
    stamps = {stamp.side: stamp.sha256 for stamp in result.manifest.traces}
    outcome.differences += [
        f"The {side} trace is not the report's: its SHA-256 is {source.sha256}, not {stamps.get(side, 'named')[:64]}."
        for side, source in sources.items()
        if source.sha256 != stamps.get(side)
    ]
    if not outcome.differences:
        again = await _rebuild(result, library, sources, outcome)
        outcome.differences += await _first(_result_differences(result, again))
        outcome.findings_checked = len(again.findings)
        outcome.claims_checked = again.claim_verification_result.checked_claim_count
        if unsupported := again.claim_verification_result.unsupported_claim_count:
            outcome.notes.append(f"Numbers of the answer that the evidence does not support: {unsupported}.")
    if not outcome.differences:  # Rendering cannot be stopped, so it gets only findings and claims that are ours.
        outcome.differences += await _first(_page_differences(page, result))
    if (result.manifest.gateway_version, result.manifest.library_version) != (__version__, library.version):
        outcome.notes.append(
            "The report names another version of the gateway or its skills, which may word or measure differently."
        )
    outcome.differences = [line[:400] for line in outcome.differences[:MAX_DIFFERENCES]]
    outcome.not_run = [line[:400] for line in outcome.not_run]
    outcome.status = "differs" if outcome.differences else "incomplete" if outcome.not_run else "reproduced"
    return outcome


async def _first(differences: Iterator[str]) -> list[str]:
    return await asyncio.to_thread(list, islice(differences, MAX_DIFFERENCES))


async def _rebuild(result: Result, library: Library, sources: Mapping[Side, Source], outcome: Verification) -> Result:
    found = await survey(library, sources["current"].skill, result.query, result.scope, result.language)
    fresh, comparison = [*found.evidence], result.comparison
    if comparison and "reference" in sources:
        scope = Scope(package=result.scope.package)
        before = await survey(library, sources["reference"].skill, result.query, scope, result.language)
        comparison = compare([found], [before], result.language)
        fresh += [*as_reference(before).evidence, comparison.evidence]
    elif comparison:
        outcome.not_run.append("The comparison: give its reference trace, with --reference.")
    known = {table.meta.evidence_ref_id: table for table in fresh}
    evidence = []
    for shown in result.evidence:
        ref = shown.meta.evidence_ref_id
        try:
            table = known.get(ref) or await _again(shown, sources)
            outcome.differences += [f"{ref}: {line}" for line in await _first(_table_differences(shown, table))]
            outcome.tables_checked += 1
        except GatewayError as error:
            table = shown
            outcome.not_run.append(f"{ref}: {error.message}")
        evidence.append(table)
    located = {finding.id: finding.locations for finding in result.findings}
    found.findings = [each.model_copy(update={"locations": located.get(each.id, [])}) for each in found.findings]
    draft = Draft(
        **{
            name: getattr(result, name)
            for name in ("session_id", "run_id", "report_id", "query", "language", "manifest")
        },
        conclusion=result.answer if result.model_used else None,
        follow_up=result.analysis_receipt.quality_gates.get("contract") == "skipped",
        survey=found,
        evidence=evidence,
        comparison=comparison,
        termination_reason=result.termination_reason,
    )
    return await asyncio.to_thread(finalise, draft, library.strategies[found.scene])


async def _again(shown: Evidence, sources: Mapping[Side, Source]) -> Evidence:
    meta = shown.meta
    if meta.side not in sources:
        raise BadInput("NOT_RUN", "it is from the reference trace.")
    if meta.source == "comparison":
        raise BadInput("NOT_RUN", "it rests on other runs.")
    if meta.source == "agent_sql":
        data = await sources[meta.side].sql(meta.sql, max(len(shown.data.rows), 1))
        return shown.model_copy(update={"data": data})
    # The SQL that the report shows for a skill is never run: it could be `SELECT 100.2`.
    measured = await sources[meta.side].skill(meta.skill_id or "", meta.params)
    for table in (as_reference(measured) if meta.side == "reference" else measured).evidence:
        if table.meta.evidence_ref_id == meta.evidence_ref_id:
            return table
    if measured.error:
        raise BadInput("NOT_RUN", measured.error)
    return shown.model_copy(update={"data": shown.data.model_copy(update={"rows": [], "columns": []})})


def _table_differences(shown: Evidence, measured: Evidence) -> Iterator[str]:
    ours, theirs = measured.data.wire(), shown.data.wire()
    if shown.meta.wire() != measured.meta.wire():
        yield "its SQL or its source is not the skill's."
    if shown.display != measured.display:
        yield "its title, columns or units are not the skill's."
    if (ours["columns"], len(ours["rows"]), ours["truncated"]) != (
        theirs["columns"],
        len(theirs["rows"]),
        theirs["truncated"],
    ):
        yield f"the report has {len(theirs['rows'])} rows; the trace gives {len(ours['rows'])}, or other columns."
        return
    for n, (a, b) in enumerate(zip(theirs["rows"], ours["rows"], strict=True)):
        for column, stated, real in zip_longest(ours["columns"], a, b):
            if stated != real:
                yield f"row {n}, {column}: the report has {stated!r:.80}; the trace gives {real!r:.80}."


def _result_differences(stated: Result, again: Result) -> Iterator[str]:
    for n, (a, b) in enumerate(zip_longest(stated.findings, again.findings), 1):
        if (a and a.wire()) != (b and b.wire()):
            said, real = (f"{f.title}. {f.description}" if f else "nothing" for f in (a, b))
            yield f"Finding {n}: " + (
                _contrast(said, real, "the trace gives") if said != real else "its details differ."
            )
    if stated.answer != again.answer:
        yield "The answer: " + _contrast(stated.answer, again.answer, "the findings give")
    elif stated.claim_verification_result != again.claim_verification_result:
        marks = {(claim.start, claim.status) for claim in stated.claim_verification_result.claim_results}
        yield from [
            f"The answer's {claim.text} is not marked as it checks: {claim.status}."
            for claim in again.claim_verification_result.claim_results
            if (claim.start, claim.status) not in marks
        ] or ["The claim check does not give the result that the report shows."]
    elif stated.conclusion != again.conclusion:
        yield "The conclusion: " + _contrast(stated.conclusion, again.conclusion, "the checks give")
    for name in ("scene", "gaps", "cautions", "comparison", "comparison_report_section", "identity_resolutions"):
        if getattr(stated, name) != getattr(again, name):
            yield f"The report's {name.replace('_', ' ')}: not what the trace gives."
    if stated.analysis_receipt.quality_gates != again.analysis_receipt.quality_gates:
        yield "The report's quality gates: not what the checks give."


def _page_differences(page: str, result: Result) -> Iterator[str]:
    try:
        expected = report.render(result)
    except (LookupError, ValueError, ArithmeticError):
        yield "The report's data is not consistent enough to be rendered."
        return
    # An editor or a mail client may add a byte-order mark, or change line ends.
    theirs, ours = (text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip().split("\n") for text in (page, expected))
    for n, (a, b) in enumerate(zip_longest(theirs, ours, fillvalue=""), 1):
        if a != b:
            said, real = (html.unescape(re.sub(r"<[^<>]*>", "", line)) for line in (a, b))
            yield f"The page, line {n}: " + _contrast(*((said, real) if said != real else (a, b)), "its data gives")
            if len(theirs) != len(ours):
                return


def _contrast(said: str, real: str, source: str) -> str:
    same = next((n for n, (a, b) in enumerate(zip_longest(said, real)) if a != b), 0)
    start = max(0, same - 30)
    return f"the report has “{said[start : start + 70].strip()}”; {source} “{real[start : start + 70].strip()}”."
