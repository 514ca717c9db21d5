"""The text of a conclusion: a model's, made safe to check and show, or one written from the findings."""

import re
from collections.abc import Sequence
from itertools import islice

from gateway.analysis.claims import Claim, ClaimVerification
from gateway.analysis.evidence import Finding, Gap, Language
from gateway.analysis.labels import label
from gateway.analysis.survey import Survey
from gateway.analysis.unseen import UNSEEN

MAX_ANSWER_CHARS = 60_000
MAX_ANSWER_NUMBERS = 3000
MAX_LISTED_FINDINGS = 8


def normalise(text: str, language: Language) -> str:
    text = UNSEEN.sub("", re.sub(r"\r\n?", "\n", text)).strip()
    # Some models write their reasoning into the answer, or wrap all of it in a fence.
    text = re.sub(r"\A<think(?:ing)?>.*?</think(?:ing)?>\s*", "", text, flags=re.DOTALL)
    text = re.sub(r"\A(`{3,})(?:markdown|md)\n(.*)\n\1\Z", r"\2", text, flags=re.DOTALL)
    surplus = next(islice(re.finditer(r"\d+", text), MAX_ANSWER_NUMBERS, None), None)
    if surplus or len(text) > MAX_ANSWER_CHARS:
        text = (
            text[: min(MAX_ANSWER_CHARS - 100, surplus.start() if surplus else len(text))].rstrip("0123456789.,")
            + f"…\n\n{label(language, 'cut')}"
        )
    return text or label(language, "no_answer")


def unanswered(scene: str, findings: Sequence[Finding], gaps: Sequence[Gap]) -> Gap | None:
    """The gap that is itself the verdict, when the trace does not hold what was asked about."""
    return gaps[0] if gaps and not any(finding.scene == scene for finding in findings) else None


def from_findings(survey: Survey, language: Language) -> tuple[str, str]:
    """The answer without a model: its measurements, which are checked as a model's are, and then its fixed advice."""
    missing = unanswered(survey.scene, survey.findings, survey.gaps)
    quality = [finding for finding in survey.findings if finding.scene == "quality" and finding.severity != "info"]
    shown = [finding for finding in survey.findings if finding.scene != "quality" and not missing]
    shown = shown[:MAX_LISTED_FINDINGS]
    parts = [f"*{label(language, 'no_model')}*"]
    if shown:
        parts.append("\n".join(f"{n}. {_cited(finding)}" for n, finding in enumerate(shown, 1)))
    elif not missing:
        parts.append(label(language, "no_findings"))
    closing = [f"**{missing.message}**"] if missing else []
    if missing and missing.config:
        closing += [label(language, "save_config"), f"```textproto\n{missing.config.strip()}\n```"]
    if missing and missing.command:
        closing += [label(language, "run_command"), f"```sh\n{missing.command.strip()}\n```"]
    closing += [advice for finding in shown[:1] for advice in finding.recommendations]
    if others := [f"- {gap.message}" for gap in survey.gaps if gap is not missing]:
        closing += [f"**{label(language, 'gaps')}**", "\n".join(others)]
    parts += [f"⚠ {_cited(finding)}" for finding in quality]
    return UNSEEN.sub("", "\n\n".join(parts)), UNSEEN.sub("", "".join(f"\n\n{part}" for part in closing))


def _cited(finding: Finding) -> str:
    citation = "".join(f" [{ref}#{finding.row}]" for ref in finding.evidence_refs[:1])
    return f"**{finding.title}** — {finding.description}".removesuffix(" — ") + citation


def claim_note(claim: Claim, language: Language) -> str:
    if claim.status == "mismatch" and claim.reason:
        return label(language, "bad_citation", reason=claim.reason)
    if claim.status == "mismatch" and claim.evidence_value:
        return label(language, "mismatch_closest", value=claim.evidence_value)
    return label(language, claim.status)


def marked(answer: str, claims: Sequence[Claim], language: Language) -> str:
    pieces, done = [], 0
    for claim in claims:
        if claim.status != "verified":
            pieces += [answer[done : claim.end], f" ⟦{'⚠ ' * claim.unsupported}{claim_note(claim, language)}⟧"]
            done = claim.end
    return "".join(pieces) + answer[done:]


def tally(claims: ClaimVerification, language: Language) -> str:
    """Such as "7 of 9 numbers verified · 1 from the agent's queries · 1 unverified"."""
    checked, verified, failed = claims.checked_claim_count, claims.verified_claim_count, claims.unsupported_claim_count
    if not checked:
        return label(language, "claims_none")
    counts = {"claims_agent": checked - verified - failed, "claims_failed": failed}
    rest = [label(language, key, count=count) for key, count in counts.items() if count]
    return " · ".join([label(language, "claims_verified", verified=verified, checked=checked), *rest])
