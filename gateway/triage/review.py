"""Has the run's own pinned model review its signals, or else gives a fallback that says it is one, and why."""

import asyncio
import hmac
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, ValidationError

from gateway.errors import BadInput, Conflict, GatewayError, NotFound, ProviderFailed
from gateway.model import Json, Model
from gateway.providers.calls import deadline
from gateway.providers.directory import Providers
from gateway.providers.door import Door
from gateway.providers.profile import Provider
from gateway.providers.proxy import ModelProxy
from gateway.providers.turn import dumps
from gateway.sessions import records
from gateway.store.log import Log
from gateway.store.vault import Vault
from gateway.tenants import quotas
from gateway.tenants.identity import Caller
from gateway.triage import clients
from gateway.triage.source import MAX_SIGNALS, Kind, Signal, Source

MAX_CANDIDATES = 3
#: The signals, any thinking and the review together.
MAX_REVIEW_TOKENS = 12_000
#: In the session's log, the call's events carry this in place of a run's id: it is a part of no run.
RUN = "triage"

Reason = Literal[
    "private_analysis",
    "legacy_provider_pin_missing",
    "provider_snapshot_changed",
    "provider_not_found",
    "provider_credentials_unavailable",
    "runtime_not_supported",
    "agent_invalid",
]
Ownership = Literal["skill", "strategy", "claim_check", "report", "model", "trace_capture", "unknown"]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]

_FALLBACKS: dict[Kind, tuple[Ownership, str]] = {
    "user_reported_inaccuracy": ("unknown", "An answer was reported as wrong"),
    "report_generation_failed": ("report", "A report could not be made"),
    "skill_error": ("skill", "A skill's SQL failed"),
    "unsupported_claim": ("model", "An answer has numbers that its evidence does not support"),
    "partial_quality_gate": ("model", "An answer was incomplete or failed a quality gate"),
    "identity_unresolved": ("skill", "A process could not be identified"),
    "uncertain_claim": ("skill", "An answer needed numbers that no skill gives"),
    "skill_empty_result": ("trace_capture", "The skills found nothing for the scene"),
    "low_scene_confidence": ("strategy", "A question matched no scene well"),
}


class Candidate(Model):
    candidate_id: str = ""
    decision: Literal["report", "needs_user_input", "needs_verification", "not_reportable"]
    ownership: Ownership
    confidence: Literal["high", "medium", "low"]
    title: Line
    agent_assessment: Annotated[str, StringConstraints(max_length=2000)]
    basis_signal_ids: list[str] = Field(min_length=1, max_length=MAX_SIGNALS)
    missing_evidence: list[Line] = Field([], max_length=5)
    user_questions: list[Line] = Field([], max_length=2)


class _Verdict(Model):
    candidates: list[Candidate] = Field(min_length=1, max_length=MAX_CANDIDATES)


class Review(Model):
    source: Literal["agent", "deterministic_fallback"]
    model: str | None = None
    fallback_reason: Reason | None = None
    #: The reason, in words.
    fallback_detail: str | None = None
    signals: list[Signal]
    candidates: list[Candidate]
    server_attestation: str = ""

    def attestation(self, vault: Vault, source: Source) -> str:
        """Ties the review to its run, so that a client can neither edit it nor pass off a fallback as the agent's."""
        content = [source.run.id, self.model_dump(mode="json", exclude={"server_attestation"})]
        return vault.mac("triage review", dumps(content)).hex()

    def check(self, vault: Vault, source: Source) -> None:
        try:
            genuine = hmac.compare_digest(self.attestation(vault, source).encode(), self.server_attestation.encode())
        except ValueError:  # a string that cannot be encoded
            genuine = False
        if not genuine:
            hint = "Send the review exactly as it was given, or ask for a new one."
            raise BadInput("REVIEW_NOT_ATTESTED", "This gateway did not make that review of this run.", hint)


class NoAgent(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason, self.detail = reason, detail


def reviewer(providers: Providers, caller: Caller, source: Source) -> Provider:
    """The provider that made the run, exactly as it was. The active one is never looked at. Blocks."""
    pin = source.pin
    if source.session.private:
        raise NoAgent("private_analysis", "The session could read private sources.")
    if pin is None:
        raise NoAgent("legacy_provider_pin_missing", "The run used no model, so it has no pinned provider.")
    if pin.runtime not in ("claude-agent-sdk", "openai-agents-sdk"):
        raise NoAgent("runtime_not_supported", f"Runs on {pin.runtime} are not reviewed by their model.")
    try:
        provider, changed = providers.resume(caller.vault, caller.policy, pin)
        quotas.tokens_left(caller)
    except Conflict as error:
        raise NoAgent("provider_snapshot_changed", error.message) from None
    except GatewayError as error:
        deleted = isinstance(error, NotFound) and pin.provider_id
        raise NoAgent("provider_not_found" if deleted else "provider_credentials_unavailable", error.message) from None
    if changed:
        raise NoAgent("provider_snapshot_changed", "The provider's key or settings have changed since the run.")
    return provider


def opportunity(providers: Providers, caller: Caller, source: Source) -> Json:
    """Whether the run has anything to report. It calls no model. Blocks."""
    signals = [signal.wire() for signal in source.signals()]
    status = "disabled" if source.session.private else "available" if signals else "not_needed"
    found: Json = {"status": status, "signals": signals, "agentReviewAvailable": True}
    try:
        reviewer(providers, caller, source)
    except NoAgent as no:
        found |= {"agentReviewAvailable": False, "agentReviewUnavailableReason": no.reason}
    return found


async def review(providers: Providers, door: Door, caller: Caller, source: Source) -> Review:
    signals = source.signals()
    if not signals and not source.session.private:
        raise Conflict(
            "NOTHING_TO_REVIEW", "This run gives no signal of a problem.", "If it is wrong, rate it negative."
        )
    try:
        provider = await asyncio.to_thread(reviewer, providers, caller, source)
        candidates = await _ask(door, provider, caller, source, signals)
        made = Review(source="agent", model=provider.model, signals=signals, candidates=candidates)
    except NoAgent as no:
        candidates = [_fallback(signal) for signal in signals[:MAX_CANDIDATES]]
        why: Json = {"fallback_reason": no.reason, "fallback_detail": no.detail}
        made = Review(source="deterministic_fallback", signals=signals, candidates=candidates, **why)
    for n, candidate in enumerate(made.candidates, 1):
        candidate.candidate_id = f"c{n}"
    made.server_attestation = made.attestation(caller.vault, source)
    return made


async def _ask(
    door: Door, provider: Provider, caller: Caller, source: Source, signals: list[Signal]
) -> list[Candidate]:
    def session_exists() -> None:
        records.find_session(caller.vault, source.session.id)

    log = Log(caller.vault, source.session.id, RUN, session_exists)
    if provider.protocol == "responses":
        provider = replace(provider, protocol="chat_completions")
    system, prompt = Path(__file__).with_name("review.md").read_text(), dumps({"signals": signals}).decode()
    try:
        tokens = min(MAX_REVIEW_TOKENS, await asyncio.to_thread(quotas.tokens_left, caller))
        # Two turns, of which one is used: the proxy tells a model to wrap up on the last.
        proxy = ModelProxy(
            door,
            provider,
            caller.policy,
            log,
            system=system,
            tools=[],
            max_turns=2,
            max_tokens=tokens,
            purpose="triage",
        )
        async with deadline(provider, caller.policy):
            text = await clients.ask(proxy, provider.protocol, prompt)
    except GatewayError as error:
        answered = isinstance(error, ProviderFailed) and error.code not in (
            "PROVIDER_AUTH_FAILED",
            "PROVIDER_OUT_OF_CREDIT",
        )
        raise NoAgent("agent_invalid" if answered else "provider_credentials_unavailable", error.message) from None
    finally:
        await log.flush()
    try:  # Models like to put JSON in a code fence.
        candidates = _Verdict.model_validate_json(text[text.find("{") : text.rfind("}") + 1]).candidates
    except ValidationError:
        raise NoAgent("agent_invalid", "The model's reply was not a review in the form asked for.") from None
    if not {id for each in candidates for id in each.basis_signal_ids} <= {signal.signal_id for signal in signals}:
        raise NoAgent("agent_invalid", "The model cited a signal that it was not given.")
    return candidates


def _fallback(signal: Signal) -> Candidate:
    ownership, title = _FALLBACKS[signal.kind]
    return Candidate(
        decision="needs_verification",
        ownership=ownership,
        confidence="low",
        title=title,
        agent_assessment="",
        basis_signal_ids=[signal.signal_id],
        missing_evidence=["A person's check that this is the tool's fault, and not the trace's."],
        user_questions=["What did you expect, and what did you get?"],
    )
