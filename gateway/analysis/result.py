"""The one path from any runtime's answer to a result: normalise, gate, check the claims, and mark what fails."""

import hashlib
import re
from typing import Literal

from gateway.analysis.briefing import prompt_text
from gateway.analysis.claims import ClaimVerification
from gateway.analysis.comparison import Comparison
from gateway.analysis.conclusion import from_findings, marked, normalise
from gateway.analysis.definitions import Strategy
from gateway.analysis.evidence import SEVERITIES, Evidence, Finding, Gap, Language, Scope, Severity, Side
from gateway.analysis.labels import label
from gateway.analysis.survey import Identity, Survey
from gateway.model import Model

MAX_REPAIRS = 20

Mode = Literal["fast", "full"]
Gate = Literal["passed", "failed", "skipped"]


class Hypothesis(Model):
    id: str = ""
    statement: str
    status: Literal["open", "confirmed", "rejected"] = "open"
    basis: str = ""


class TraceStamp(Model):
    side: Side = "current"
    id: str = ""
    name: str
    sha256: str
    size: int | None = None


class Manifest(Model):
    """What made a result. It holds no secret, and no address of a provider."""

    gateway_version: str
    engine_version: str = ""
    library_version: str = ""
    #: ISO 8601.
    created_at: str = ""
    traces: list[TraceStamp]
    provider: str | None = None
    model: str | None = None
    runtime: str | None = None
    sandbox: str
    policy: str
    private: bool = False


class Draft(Model):
    session_id: str
    run_id: str
    report_id: str
    query: str
    language: Language = "en"
    mode: Mode = "fast"
    #: The model's answer; None when no model was used.
    conclusion: str | None
    #: A later question of a session, which need not restate all that the scene's contract asks for.
    follow_up: bool = False
    scope: Scope = Scope()
    survey: Survey
    #: All that the session has witnessed. The survey's and the comparison's tables need not be repeated.
    evidence: list[Evidence] = []
    comparison: Comparison | None = None
    hypotheses: list[Hypothesis] = []
    plan: list[str] = []
    notes: list[str] = []
    rounds: int = 0
    total_duration_ms: int = 0
    #: Why the run stopped early, which makes the result partial.
    termination_reason: str | None = None
    manifest: Manifest


class ResultFinding(Finding):
    #: The row that holds its numbers. The whole table and its SQL are in the result's `evidence`.
    evidence: list[Evidence] = []


class Caution(Model):
    """Something that the reader should know before trusting the answer."""

    kind: Literal["partial", "misdiagnosis", "contract", "skill_error", "identity", "other_scene"]
    severity: Literal["warning", "info"]
    message: str


class Receipt(Model):
    run_id: str
    run_manifest_id: str
    #: `contract`, `claims`, `misdiagnosis` and `identity`.
    quality_gates: dict[str, Gate]


class Result(Model):
    session_id: str
    run_id: str
    query: str
    language: Language
    mode: Mode
    scope: Scope
    scene: str
    scene_confident: bool
    model_used: bool
    #: Markdown, with a mark after every number that is not verified.
    conclusion: str
    #: The same without the marks. The claims' positions refer to this text.
    answer: str
    cautions: list[Caution]
    findings: list[ResultFinding]
    gaps: list[Gap]
    skill_errors: dict[str, str]
    hypotheses: list[Hypothesis]
    analysis_plan: list[str]
    analysis_notes: list[str]
    rounds: int
    total_duration_ms: int
    partial: bool
    termination_reason: str | None = None
    report_id: str
    report_url: str
    comparison: Comparison | None = None
    comparison_report_section: str | None = None
    claim_verification_result: ClaimVerification
    identity_resolutions: list[Identity]
    analysis_receipt: Receipt
    manifest: Manifest
    evidence: list[Evidence]


def finalise(draft: Draft, strategy: Strategy) -> Result:
    from gateway.analysis.claims.check import check_claims

    survey, language = draft.survey, draft.language
    witnessed = [*survey.evidence, *draft.evidence, *([draft.comparison.evidence] if draft.comparison else [])]
    tables = {each.meta.evidence_ref_id: each for each in witnessed}
    evidence = list(tables.values())
    if draft.conclusion is None:
        answer, closing = from_findings(survey, language)
    else:
        answer, closing = normalise(draft.conclusion, language), ""
    claims = check_claims(answer, evidence)
    answer += closing
    cautions, gates = _gates(draft, strategy, answer)
    gates["claims"] = _gate(claims.status != "not_checked", claims.status == "failed")
    warnings = "".join(f"\n\n> ⚠ {each.message}" for each in cautions if each.kind in ("partial", "misdiagnosis"))
    return Result(
        session_id=draft.session_id,
        run_id=draft.run_id,
        query=draft.query,
        language=language,
        mode=draft.mode,
        scope=draft.scope,
        scene=survey.scene,
        scene_confident=survey.confident,
        model_used=draft.conclusion is not None,
        conclusion=marked(answer, claims.claim_results, language) + warnings,
        answer=answer,
        cautions=cautions,
        findings=[_with_evidence(finding, tables) for finding in survey.findings],
        gaps=survey.gaps,
        skill_errors=survey.errors,
        hypotheses=draft.hypotheses,
        analysis_plan=draft.plan,
        analysis_notes=draft.notes,
        rounds=draft.rounds,
        total_duration_ms=draft.total_duration_ms,
        partial=draft.termination_reason is not None,
        termination_reason=draft.termination_reason,
        report_id=draft.report_id,
        report_url=f"/api/reports/{draft.report_id}",
        comparison=draft.comparison,
        comparison_report_section=draft.comparison.markdown(language) if draft.comparison else None,
        claim_verification_result=claims,
        identity_resolutions=survey.identities,
        analysis_receipt=Receipt(
            run_id=draft.run_id,
            run_manifest_id=hashlib.sha256(draft.manifest.model_dump_json().encode()).hexdigest()[:16],
            quality_gates=gates,
        ),
        manifest=draft.manifest,
        evidence=evidence,
    )


def repair_request(result: Result) -> str | None:
    """The message that asks the model to mend its answer; None if there is nothing to mend."""
    problems = [
        f"- {claim.text}, in “{' '.join(result.answer[max(0, claim.start - 40) : claim.end].split())}”: "
        + (claim.reason or ("not in the evidence cited" if claim.status == "mismatch" else "no citation"))
        for claim in result.claim_verification_result.claim_results
        if claim.unsupported
    ][:MAX_REPAIRS]
    problems += [
        f"- {caution.message}"
        for caution in result.cautions
        if caution.kind == "contract" or (caution.kind == "misdiagnosis" and caution.severity == "warning")
    ]
    return prompt_text("repair").format(problems="\n".join(problems)) if problems and result.model_used else None


def worst_severity(result: Result) -> Severity:
    """What `--fail-on` is compared with: the worst change if there is a reference, else the worst finding."""
    if result.comparison:
        return result.comparison.severity
    severities = [finding.severity for finding in result.findings if finding.scene != "quality"]
    return min(severities, key=SEVERITIES.index, default="info")


def _gates(draft: Draft, strategy: Strategy, answer: str) -> tuple[list[Caution], dict[str, Gate]]:
    survey, language = draft.survey, draft.language
    by_model = draft.conclusion is not None
    # Where the scene was not recorded, the right answer says only that.
    bound = by_model and not draft.follow_up and any(finding.scene == strategy.scene for finding in survey.findings)
    unmet = [each for each in strategy.final_report_contract if bound and not re.search(each.pattern, answer, re.I)]
    causes = {finding.cause for finding in survey.findings if finding.severity != "info"}
    wrong = [
        known
        for known in strategy.verifier_misdiagnosis_patterns
        if by_model
        and (not known.when_cause or causes.intersection(known.when_cause))
        and not causes.intersection(known.unless_cause)
        and re.search(known.pattern, answer, re.I)
    ]
    unresolved = [identity for identity in survey.identities if identity.status != "resolved"]
    stopped = [label(language, draft.termination_reason)] if draft.termination_reason else []
    elsewhere = [label(language, "other_scene")] if survey.stands_in else []
    cautions = [
        *(Caution(kind="partial", severity="warning", message=label(language, "partial", reason=r)) for r in stopped),
        *(Caution(kind="other_scene", severity="warning", message=message) for message in elsewhere),
        *(Caution(kind="misdiagnosis", severity=each.severity, message=each.message.of(language)) for each in wrong),
        *(
            Caution(kind="skill_error", severity="warning", message=label(language, "skill_failed", skill=s, error=e))
            for s, e in survey.errors.items()
        ),
        *(
            Caution(kind="identity", severity="warning", message=label(language, each.status, target=each.target))
            for each in unresolved
        ),
        *(
            Caution(kind="contract", severity="info", message=label(language, "left_out", what=each.description))
            for each in unmet
        ),
    ]
    return cautions, {
        "contract": _gate(bound, bool(unmet)),
        "misdiagnosis": _gate(by_model, any(each.severity == "warning" for each in wrong)),
        "identity": _gate(bool(survey.identities), bool(unresolved)),
    }


def _gate(applies: bool, failed: bool) -> Gate:
    return "skipped" if not applies else "failed" if failed else "passed"


def _with_evidence(finding: Finding, tables: dict[str, Evidence]) -> ResultFinding:
    rows = [
        table.model_copy(
            update={
                "meta": table.meta.model_copy(update={"sql": ""}),
                "data": table.data.model_copy(update={"rows": table.data.rows[finding.row : finding.row + 1]}),
            }
        )
        for ref in finding.evidence_refs[:1]
        if (table := tables.get(ref))
    ]
    return ResultFinding(**dict(finding) | {"evidence": rows})
