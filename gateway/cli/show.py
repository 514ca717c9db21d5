"""Results and tables in a terminal. Text from traces and models loses its controls, and is never read as markup."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from gateway.analysis.unseen import UNSEEN

if TYPE_CHECKING:
    from gateway.analysis.comparison import Comparison
    from gateway.analysis.evidence import Finding, Language
    from gateway.analysis.result import Result
    from gateway.model import Json

MAX_CELL_CHARS = 100
MAX_FINDINGS = 8
_COLOURS = {"critical": "red", "high": "red", "warning": "yellow", "medium": "yellow"}


def plain(text: str) -> str:
    return UNSEEN.sub("\ufffd", text.replace("\r\n", "\n"))


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]], title: str = "") -> None:
    """One line a row, so that it can be piped. Numbers are set right; long text is cut, and whole in --format json."""
    from rich.cells import cell_len

    def text(cell: object) -> str:
        line = "" if cell is None else plain(re.sub(r"[\t\r\n]", " ", str(cell)))
        return line if len(line) <= MAX_CELL_CHARS or len(columns) == 1 else line[: MAX_CELL_CHARS - 1] + "…"

    lines = [[text(cell) for cell in row] for row in (columns, *rows)]
    widths = [max(cell_len(line[n]) for line in lines) for n in range(len(columns))]
    numeric = [any(isinstance(row[n], int | float) for row in rows) for n in range(len(columns))]
    if title:
        typer.secho(text(title), bold=True)
    for n, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [gap + cell if right else cell + gap for cell, gap, right in zip(line, gaps, numeric, strict=True)]
        typer.secho("  ".join(cells).rstrip(), dim=n == 0)


def print_comparison(comparison: "Comparison", language: "Language" = "en") -> None:
    from gateway.analysis.labels import label

    typer.secho(label(language, "comparison"), bold=True)
    typer.echo(plain(comparison.summary))
    rows = [
        [*row, "" if change.severity == "info" else label(language, change.severity)]
        for row, change in zip(comparison.rows(language), comparison.changes, strict=True)
    ]
    if rows:
        print_table(
            [*(label(language, key) for key in ("what", "reference", "current", "change", "reading")), ""], rows
        )


def print_result(wire: "Json") -> None:
    from gateway.analysis.conclusion import unanswered
    from gateway.analysis.labels import label
    from gateway.analysis.result import Result

    result = Result.model_validate(wire)
    language = result.language
    missing = unanswered(result.scene, result.findings, result.gaps)
    if result.model_used:
        _print_answer(result)
    else:
        typer.secho(label(language, "no_model"), dim=True)
        shown = [finding for finding in result.findings if finding.scene != "quality" and not missing]
        for n, finding in enumerate(shown[:MAX_FINDINGS], 1):
            _print_finding(n, finding, language)
        if not shown:
            typer.secho("\n" + plain(missing.message if missing else label(language, "no_findings")), bold=True)
    if result.comparison:
        typer.echo()
        print_comparison(result.comparison, language)
    warnings = [caution.message for caution in result.cautions]
    warnings += [
        f"{f.title}: {f.description}" for f in result.findings if f.scene == "quality" and f.severity != "info"
    ]
    for warning in warnings:
        typer.secho("\n⚠ " + plain(warning), fg="yellow")
    if missing:
        for key, text in (("save_config", missing.config), ("run_command", missing.command)):
            if text:
                typer.echo(f"\n{typer.style(label(language, key), dim=True)}\n{plain(text.strip())}")
    if others := [gap for gap in result.gaps if result.model_used or gap is not missing]:
        typer.secho("\n" + label(language, "gaps"), bold=True)
        typer.echo("\n".join("- " + plain(gap.message) for gap in others))
    made = result.manifest
    parts = [made.model, made.runtime] if result.model_used else []
    parts += [f"sandbox {made.sandbox}", f"policy {made.policy}", f"session {result.session_id}"]
    typer.secho("\n" + plain(" · ".join(filter(None, parts))), dim=True)


def _print_answer(result: "Result") -> None:
    from gateway.analysis.claims.citations import find_citations
    from gateway.analysis.conclusion import marked, tally

    claims = result.claim_verification_result
    text = plain(marked(result.answer, claims.claim_results, result.language))
    for citation in reversed(find_citations(text, {each.meta.evidence_ref_id: each for each in result.evidence})):
        text = (
            text[: citation.start] + typer.style(text[citation.start : citation.end], dim=True) + text[citation.end :]
        )
    text = re.sub(r"⟦[^⟧\n]*⟧", lambda mark: typer.style(mark[0], fg="red" if "⚠" in mark[0] else "cyan"), text)
    typer.echo(text)
    typer.secho("\n" + tally(claims, result.language), fg={"passed": "green", "failed": "red"}.get(claims.status))
    for finding in result.findings:
        for at in finding.locations[:1]:
            typer.echo(plain(f"{at.path}:{at.line}  {finding.title}"))


def _print_finding(rank: int, finding: "Finding", language: "Language") -> None:
    from gateway.analysis.labels import label

    severity = typer.style(f"[{label(language, finding.severity)}]", fg=_COLOURS.get(finding.severity))
    typer.echo(f"\n{rank}. {severity} {typer.style(plain(finding.title), bold=True)}")
    places = [f"{at.path}:{at.line}" for at in finding.locations]
    for line in filter(None, [finding.description, *places, *(f"→ {advice}" for advice in finding.recommendations)]):
        typer.echo("   " + plain(line))
