"""Answers a question from the skills alone: finds its scene, runs what applies, and ranks the findings."""

import re
from collections.abc import Awaitable, Callable
from typing import Literal

from gateway.analysis.evidence import SEVERITIES, Evidence, Finding, Gap, Language, Params, Scope
from gateway.analysis.library import Library
from gateway.analysis.skill import SkillResult
from gateway.errors import BadInput
from gateway.model import Model

Run = Callable[[str, Params], Awaitable[SkillResult]]

MAX_NAMES_TRIED = 4
GENERAL = "general"
#: Asked nothing in particular of an Android trace, we still say if these scenes could not be measured.
EXPECTED_ON_ANDROID = ("startup", "scrolling")
#: Each says where time went, so one of them can stand in for another.
ABOUT_TIME = {"startup", "scrolling", "interaction", "page_load", "blocking", "cpu", "io", "network", "anr", GENERAL}
_DOTTED_NAME = re.compile(r"\b[A-Za-z]\w*(?:\.[A-Za-z]\w*)+(?::\w+)?", re.ASCII)
_PACKAGE = re.compile(r"(com|org|net|io|dev|app|cn|de|me|tv)(\.[a-z]\w*)+", re.ASCII)
_INFO = SEVERITIES.index("info")
_WHY = re.compile(
    r"\b(why|slow\w*|wrong|problems?|issues?|causes?|bottlenecks?|analy[sz]e|diagnose|summar\w+|overview)\b"
    r"|\b(caused|makes|is there|was there|any|jank\w*|lag\w*|leak\w*|what happened)\b"
    r"|为什么|为何|慢|卡|问题|原因|瓶颈|分析|概[览况]|有没有|是否|泄[漏露]",
    re.IGNORECASE | re.ASCII,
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
    #: The trace has nothing on the scene that was asked about, so the findings are another's.
    stands_in: bool = False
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


def route(library: Library, question: str, fields: tuple[str, ...] = ("keywords", "hints")) -> list[str]:
    """The scenes that a question names, the likeliest first; none if it is vague."""
    # `com.example.battery` names an app, not a scene.
    words = _DOTTED_NAME.sub(lambda name: " " if name[0].count(".") > 1 else name[0], question)
    for field in fields:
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
    """`run` gives a skill's result in `language`. A skill that fails is listed in `errors`, and the rest go on.

    Raises BadInput for a time range that misses the trace.
    """
    overview = await run("overview", {})
    if is_empty(overview):
        return _gather(Survey(confident=True, covered=True, empty=True), [overview], overview.findings)
    _check_range(scope, overview)
    params: Params = scope.model_dump(by_alias=False, exclude_none=True)
    android = any(row["android"] for row in overview.rows("contents"))
    identities, unknown = [], []
    if package := scope.package or await _package_in(question, run, android):
        named = await run("processes", {"package": package})
        identities.append(_identity(package, named))
        if not named.findings:
            params["package"] = package
        elif scope.package:
            answer = Survey(confident=True, covered=True, identities=identities)
            return _gather(answer, [named, overview], named.findings + overview.findings)
        else:
            # A name in a question may be a library's, so the rest of the trace is still analysed.
            unknown.append(named)

    wanted = route(library, question)
    results, stands_in = await _measure(library, run, params, wanted, android, question)
    asked = [] if stands_in else wanted
    found = {scene: ranked([f for result in each for f in result.findings]) for scene, each in results.items()}
    # The sort is stable: among equals, the likelier scene stays first.
    scenes = sorted((scene for scene in asked or library.strategies if scene in found), key=lambda s: _worst(found[s]))
    answer = Survey(scene=scenes[0] if asked or found[scenes[0]] else GENERAL, identities=identities)
    answer.stands_in = stands_in
    wants_diagnosis = not question.strip() or bool(_WHY.search(question))
    answer.confident = len(asked) == 1 or (not asked and wants_diagnosis)
    answer.errors = {result.skill_id: result.error for each in results.values() for result in each if result.error}
    answer.covered = answer.confident and not answer.errors and (wants_diagnosis or not found.get(answer.scene))

    scenes += [scene for scene in found if scene not in scenes]
    findings = [finding for scene in scenes for finding in found[scene]]
    findings.sort(key=lambda finding: finding.severity == "info")
    shown = [s for s in scenes if s in wanted or found[s] or (android and s in EXPECTED_ON_ANDROID)]
    shown.sort(key=lambda scene: scene not in wanted)
    first = [finding for result in unknown for finding in result.findings]
    everything = [*unknown, *(result for scene in shown for result in results[scene]), overview]
    return _gather(answer, everything, first + findings + overview.findings)


def _check_range(scope: Scope, overview: SkillResult) -> None:
    for row in overview.rows("contents"):
        # Past 2**53 a stored timestamp comes back as text.
        first, last = int(row["trace_start_ts"] or 0), int(row["trace_end_ts"] or 0)
        if (scope.start_ns is not None and scope.start_ns > last) or (
            scope.end_ns is not None and scope.end_ns <= first
        ):
            message = f"The time range is outside the trace, which runs from {first} to {last} ns."
            raise BadInput("RANGE_OUTSIDE_TRACE", message, "Give trace timestamps, not offsets from its start.")


async def _measure(
    library: Library, run: Run, params: Params, wanted: list[str], android: bool, question: str
) -> tuple[dict[str, list[SkillResult]], bool]:
    """Each scene's results, and whether other scenes stand in for the wanted ones."""
    if not wanted:
        return await _run_unasked(library, run, params, list(library.strategies)), False
    results = await _run_scenes(library, run, params, wanted)
    if _findings(results) or not ABOUT_TIME.issuperset(wanted):
        return results, False
    # Off Android, "startup" or "laggy" has its everyday meaning, and anywhere a hint is only a guess at the scene.
    if android and route(library, question, ("keywords",)):
        return results, False
    rest = [scene for scene in library.strategies if scene in ABOUT_TIME and scene not in wanted]
    others = await _run_unasked(library, run, params, rest)
    return (results | others, True) if _findings(others) else (results, False)


async def _run_scenes(library: Library, run: Run, params: Params, scenes: list[str]) -> dict[str, list[SkillResult]]:
    results: dict[str, list[SkillResult]] = {}
    for scene in scenes:
        results[scene] = [await run(skill, params) for skill in library.strategies[scene].skills]
    return results


async def _run_unasked(library: Library, run: Run, params: Params, scenes: list[str]) -> dict[str, list[SkillResult]]:
    results = await _run_scenes(library, run, params, [scene for scene in scenes if scene != GENERAL])
    # Where the time goes is the answer when nothing is wrong.
    if GENERAL in scenes and _worst(_findings(results)) >= _INFO:
        results |= await _run_scenes(library, run, params, [GENERAL])
    return results


def _findings(results: dict[str, list[SkillResult]]) -> list[Finding]:
    return [finding for each in results.values() for result in each for finding in result.findings]


def _gather(answer: Survey, results: list[SkillResult], findings: list[Finding]) -> Survey:
    answer.findings = list({finding.id: finding for finding in findings}.values())
    answer.evidence = list({e.meta.evidence_ref_id: e for result in results for e in result.evidence}.values())
    answer.gaps = list({gap.id: gap for result in results for gap in result.gaps}.values())
    answer.errors |= {result.skill_id: result.error for result in results if result.error}
    return answer


async def _package_in(question: str, run: Run, android: bool) -> str | None:
    """The one app that the question names and the trace has; failing any, on Android, a name like a package's."""
    names = [name[:255] for name in dict.fromkeys(_DOTTED_NAME.findall(question))][:MAX_NAMES_TRIED]
    present = [name for name in names if (await run("processes", {"package": name})).rows("matches")]
    if present:
        return present[0] if len(present) == 1 else None
    return next((name for name in names if android and _PACKAGE.fullmatch(name)), None)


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
