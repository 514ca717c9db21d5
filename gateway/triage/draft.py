"""An issue for the user to read and submit. The gateway never contacts the tracker."""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote, urlencode

from pydantic import Field, StringConstraints

from gateway import __version__
from gateway.errors import BadInput, Forbidden, NotFound
from gateway.model import Model
from gateway.providers.turn import dumps
from gateway.providers.urls import split
from gateway.store.vault import Vault
from gateway.triage.review import Review
from gateway.triage.source import MAX_COMMENT_CHARS, Source

ISSUE_URL = "SMARTPERFETTO_EXTERNAL_ISSUE_URL"
#: Servers commonly refuse a request line over 8 KiB.
MAX_URL_CHARS = 7500

_SECURITY = re.compile(
    r"vulnerab|exploit|\bCVE-\d|sandbox escape|(prompt|sql|command) injection|\bXSS\b|\bSSRF\b|another tenant"
    r"|(leak|expos)\w* (\w+ ){0,2}(key|credential|secret)|(key|credential|secret)s? (\w+ )?(leak|expos)"
    r"|漏洞|越权|密钥泄",
    re.IGNORECASE,
)
_SHORTENED = "\n\n(Shortened to fit in a link. Paste the whole draft here.)"


class Wish(Model):
    review: Review
    candidate_id: str
    #: In the order of the candidate's questions.
    answers: list[Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_COMMENT_CHARS)]] = Field(
        [], max_length=2
    )
    sensitive_data_reviewed: bool = False
    security_sensitive: bool = False


class Draft(Model):
    title: str
    body: str
    #: None if the operator has named no tracker.
    github_url: str | None
    #: The same for the same kind of problem, on any trace and in any tenant.
    fingerprint: str
    redactions: dict[str, int]
    not_submitted: Literal[True] = True


def draft(vault: Vault, source: Source, wish: Wish, tracker: str | None) -> Draft:
    from jinja2 import Environment, StrictUndefined

    review = wish.review
    review.check(vault, source)
    if source.session.private:
        raise Forbidden(
            "PRIVATE_ANALYSIS", "A private session gives no public draft.", "Try it without private sources."
        )
    candidate = next((each for each in review.candidates if each.candidate_id == wish.candidate_id), None)
    if candidate is None:
        raise NotFound("CANDIDATE_NOT_FOUND", "The review has no such candidate.", "Name one by its candidateId.")
    signals = [signal for signal in review.signals if signal.signal_id in candidate.basis_signal_ids]
    words = [candidate.title, candidate.agent_assessment, *wish.answers, *(signal.summary for signal in signals)]
    if wish.security_sensitive or _SECURITY.search("\n".join(words)):
        message = "This may be a security problem, which must not go into a public issue."
        raise Forbidden("PRIVATE_SECURITY_ADVISORY_REQUIRED", message, "Tell the operator, or open a private advisory.")
    if candidate.decision == "not_reportable":
        raise BadInput("CANDIDATE_NOT_REPORTABLE", "The review found this not worth a report.", "Choose another.")
    answered = [
        (question, answer)
        for question, answer in zip([*candidate.user_questions, "Also:", "Also:"], wish.answers, strict=False)
        if answer
    ]
    if candidate.decision == "needs_user_input" and len(answered) < len(candidate.user_questions):
        raise BadInput("ANSWERS_REQUIRED", "This candidate needs its questions answered.", "Give one answer to each.")
    if not wish.sensitive_data_reviewed:
        hint = "Check the signals and your answers for anything private, then set sensitiveDataReviewed."
        raise BadInput("SENSITIVE_DATA_REVIEW_REQUIRED", "A draft is meant to be made public.", hint)

    redact, scene = source.redactor(), source.result.scene if source.result else "unknown"
    fingerprint = hashlib.sha256(dumps([scene, sorted((s.kind, s.references) for s in signals)])).hexdigest()[:16]
    setting = {"gateway": __version__, "scene": scene, "sandbox": source.events["run_started"]["sandbox"]}
    setting |= {"runtime": source.pin.runtime, "model": source.pin.model} if source.pin else {"model": "none"}
    pages = Environment(undefined=StrictUndefined)
    pages.filters["fenced"] = lambda text: "```text\n" + redact(text).replace("```", "'''") + "\n```"
    body = pages.from_string(Path(__file__).with_name("draft.md").read_text()).render(
        review=review,
        candidate=candidate,
        signals="\n".join(f"{s.kind} ({s.severity}): {s.summary} {', '.join(s.references)}".strip() for s in signals),
        answers="\n\n".join(f"{question}\n{answer}" for question, answer in answered),
        setting="\n".join(f"{name}: {value}" for name, value in setting.items()),
        fingerprint=fingerprint,
    )
    title = " ".join(redact(candidate.title).split())
    link = _link(tracker, title, body) if tracker else None
    return Draft(title=title, body=body, github_url=link, fingerprint=fingerprint, redactions=+redact.counts)


def _link(tracker: str, title: str, body: str) -> str:
    """`tracker` is a repository, its issues, or its page for a new one."""
    try:
        origin, path = split(tracker.partition("?")[0])
    except BadInput:
        raise BadInput("INVALID_SETTING", f"{ISSUE_URL} is not a URL.", "Set it to a repository's address.") from None
    page = origin + re.sub(r"(\.git|/issues(/new)?)$", "", path) + "/issues/new?"
    text, keep = body, len(body)
    while len(link := page + urlencode({"title": title, "body": text}, quote_via=quote)) > MAX_URL_CHARS and keep:
        keep = keep * 9 // 10
        text = body[:keep] + "\n```" * (body[:keep].count("```") % 2) + _SHORTENED
    return link
