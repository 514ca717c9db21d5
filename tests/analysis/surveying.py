"""Asks a question of a loaded engine, as a run does."""

from functools import cache

from gateway.analysis.evidence import Scope
from gateway.analysis.library import load_library
from gateway.analysis.skill import run_skill
from gateway.analysis.survey import language_of, survey

library = cache(load_library)


def runner(engine, language="en"):
    return lambda skill, params: run_skill(library().skills[skill], params, engine.query, language)


async def ask(engine, question="", **scope):
    language = language_of(question)
    answer = await survey(library(), runner(engine, language), question, Scope(**scope), language)
    assert answer.errors == {}
    return answer


def cells(answer, cause):
    """The row behind the first finding of this cause."""
    finding = next(finding for finding in answer.findings if finding.cause == cause)
    table = next(e.data for e in answer.evidence if e.meta.evidence_ref_id == finding.evidence_refs[0])
    return dict(zip(table.columns, table.rows[finding.row], strict=True))


def text(answer):
    return "\n".join(f"{finding.title} {finding.description}" for finding in answer.findings)


def gaps(answer):
    return [gap.id for gap in answer.gaps]


def problems(answer):
    return [finding for finding in answer.findings if finding.severity != "info"]
