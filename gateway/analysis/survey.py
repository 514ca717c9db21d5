"""Answers a question from the skills alone: finds its scene, runs what applies, and ranks the findings."""

import re
from collections.abc import Awaitable, Callable
from typing import Literal

from gateway.analysis.evidence import SEVERITIES, Evidence, Finding, Gap, Language, Params, Scope
from gateway.analysis.library import Library
from gateway.analysis.skill import SkillResult
from gateway.model import Model

Run = Callable[[str, Params], Awaitable[SkillResult]]

GENERAL = "general"
#: Asked nothing in particular of an Android trace, we still say if these scenes could not be measured.
EXPECTED_ON_ANDROID = ("startup", "scrolling")
_DOTTED_NAME = re.compile(r"[A-Za-z]\w*(?:\.[A-Za-z]\w*)+(?::\w+)?", re.ASCII)
_WHY = re.compile(
    r"\b(why|slow\w*|wrong|problems?|issues?|causes?|bottlenecks?|analy[sz]e|diagnose|summar\w+|overview)\b"
    r"|为什么|为何|慢|问题|原因|瓶颈|分析|概[览况]",
    re.IGNORECASE,
)


class Identity(Model):
    """Which processes and threads a name was taken to mean."""

    target: str
    status: Literal["resolved", "ambiguous", "not_found"]
    processes: list[Params] = []
    threads: list[Params] = []


class Survey(Model):
    scene: str = GENERAL
    #: The question named this scene, or named none and got the trace's worst problem.
    confident: bool = False
    #: The findings, or the gaps, answer the question.
    covered: bool = False
    findings: list[Finding] = []
    evidence: list[Evidence] = []
    gaps: list[Gap] = []
    errors: dict[str, str] = {}
    identities: list[Identity] = []
    #: Nothing could be read from the trace.
    empty: bool = False


def language_of(question: str) -> Language:
    return "zh-CN" if re.search(r"[\u4e00-\u9fff]", question) else "en"


def is_empty(overview: SkillResult) -> bool:
    return any(gap.id == "content" for gap in overview.gaps)


def route(library: Library, question: str) -> list[str]:
    """The scenes that a question names, the likeliest first; none if it is vague."""
    # `com.example.battery` names an app, not a scene.
    words = _DOTTED_NAME.sub(lambda name: " " if name[0].count(".") > 1 else name[0], question)
    for field in ("keywords", "hints"):
        # ASCII word boundaries, so that `\banr\b` is found between Chinese characters.
        hits = {
            scene: sum(bool(re.search(word, words, re.IGNORECASE | re.ASCII)) for word in getattr(strategy, field))
            for scene, strategy in library.strategies.items()
        }
        if any(hits.values()):
            return sorted((scene for scene in hits if hits[scene]), key=lambda scene: -hits[scene])
    return []


def ranked(findings: list[Finding]) -> list[Finding]:
    """One scene's findings: problems by the time they explain. With no problem, the summary stays first."""
    if all(finding.severity == "info" for finding in findings):
        return findings
    return sorted(findings, key=lambda f: (f.severity == "info", -(f.explained_ms or 0), SEVERITIES.index(f.severity)))


def _worst(findings: list[Finding]) -> int:
    return min((SEVERITIES.index(finding.severity) for finding in findings), default=len(SEVERITIES))


async def survey(library: Library, run: Run, question: str, scope: Scope, language: Language = "en") -> Survey:
    """`run` gives a skill's result in `language`. A skill that fails is listed in `errors`, and the rest go on."""
    overview = await run("overview", {})
    if is_empty(overview):
        return _gather(Survey(confident=True, covered=True, empty=True), [overview], overview.findings, overview.gaps)

    params: Params = scope.model_dump(by_alias=False, exclude_none=True)
    identities = []
    if package := scope.package or await _package_in(question, run):
        params["package"] = package
        named = await run("processes", {"package": package})
        identities.append(_identity(package, named))
        if identities[0].status == "not_found" and not named.error:
            answer = Survey(confident=True, covered=True, identities=identities)
            return _gather(answer, [named, overview], named.findings + overview.findings, named.gaps)

    asked = route(library, question)
    results: dict[str, list[SkillResult]] = {}
    for scene in asked or sorted(library.strategies, key=lambda scene: scene == GENERAL):
        # Where time goes in general is the answer only when no scene has a problem.
        problems = (f.severity != "info" for each in results.values() for result in each for f in result.findings)
        if scene == GENERAL and not asked and any(problems):
            continue
        results[scene] = [await run(skill, params) for skill in library.strategies[scene].skills]
    found = {scene: ranked([f for result in each for f in result.findings]) for scene, each in results.items()}
    # The sort is stable: among equals, the likelier scene stays first.
    scenes = sorted((scene for scene in asked or library.strategies if scene in found), key=lambda s: _worst(found[s]))
    android = any(row["android"] for row in overview.rows("contents"))
    shown = [
        result
        for scene in scenes
        if asked or found[scene] or (android and scene in EXPECTED_ON_ANDROID)
        for result in results[scene]
    ]
    findings = [finding for scene in scenes for finding in found[scene]]
    if not asked:
        findings.sort(key=lambda finding: finding.severity == "info")
    errors = {result.skill_id: result.error for each in results.values() for result in each if result.error}
    answer = Survey(
        scene=scenes[0] if asked or findings else GENERAL,
        confident=len(asked) == 1 or (not asked and (not question.strip() or bool(_WHY.search(question)))),
        errors=errors,
        identities=identities,
    )
    answer.covered = answer.confident and not errors
    gaps = [gap for result in (*shown, overview) for gap in result.gaps]
    return _gather(answer, [*shown, overview], findings + overview.findings, gaps)


def _gather(answer: Survey, results: list[SkillResult], findings: list[Finding], gaps: list[Gap]) -> Survey:
    answer.findings = list({finding.id: finding for finding in findings}.values())
    answer.evidence = list({e.meta.evidence_ref_id: e for result in results for e in result.evidence}.values())
    answer.gaps = list({gap.id: gap for gap in gaps}.values())
    answer.errors |= {result.skill_id: result.error for result in results if result.error}
    return answer


async def _package_in(question: str, run: Run) -> str | None:
    """The app that the question names, if it names just one that the trace has."""
    names = list(dict.fromkeys(_DOTTED_NAME.findall(question)))[:4]
    present = [name for name in names if (await run("processes", {"package": name[:255]})).rows("matches")]
    return present[0] if len(present) == 1 else None


def _identity(package: str, named: SkillResult) -> Identity:
    rows = named.rows("matches")
    return Identity(
        target=package,
        # An app's other processes (`app:remote`) do not make it ambiguous; a second run of the same one does.
        status="not_found"
        if not rows
        else "ambiguous"
        if len({r["process"] for r in rows}) < len(rows)
        else "resolved",
        processes=[{"upid": row["upid"], "pid": row["pid"], "name": row["process"]} for row in rows],
        threads=[{"utid": row["utid"], "tid": row["pid"], "role": "main"} for row in rows if row["utid"] is not None],
    )
