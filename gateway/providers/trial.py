"""Tests a provider with a request built as an analysis builds it, and says which step failed."""

import time
from pathlib import Path

from gateway.errors import GatewayError
from gateway.model import Model
from gateway.policy import Policy
from gateway.providers.calls import THINKING_ROOM, Call, deadline
from gateway.providers.door import Door
from gateway.providers.profile import Provider
from gateway.providers.stored import check_allowed
from gateway.providers.turn import Ask, Part, ToolSpec
from gateway.witness import Witness

#: The tenant's log that these calls are written to, and metered from.
LOG = "provider tests"
#: In the order in which a request meets them. Any other failure is at the last step, "reply".
STEPS = {
    "policy": ("RUNTIME_NOT_ALLOWED", "PROVIDER_ORIGIN_DENIED"),
    "configuration": ("PROVIDER_NOT_CALLABLE", "INVALID_PROVIDER", "EXTRA_MISSING"),
    "address": ("PROVIDER_ADDRESS_DENIED",),
    "connection": ("PROVIDER_UNREACHABLE", "PROVIDER_REDIRECTED"),
    "tls": ("PROVIDER_TLS_FAILED",),
    "authentication": ("PROVIDER_AUTH_FAILED",),
    "quota": ("PROVIDER_OUT_OF_CREDIT", "PROVIDER_RATE_LIMITED"),
    "model": ("PROVIDER_MODEL_NOT_FOUND",),
    "request": ("PROVIDER_REJECTED_REQUEST",),
}
#: Offered so that a model that cannot take tools fails here, and not in the first analysis.
_TOOL = ToolSpec("ping", "Does nothing.", {"type": "object", "properties": {"note": {"type": "string"}}})


class Trial(Model):
    success: bool
    latency_ms: int
    #: The model that answered first, or the one that failed.
    model: str
    step: str | None = None
    code: str | None = None
    error: str | None = None
    hint: str | None = None


async def trial(door: Door, provider: Provider, policy: Policy, witness: Witness) -> Trial:
    """Asks the primary model, and then the light one. No sandbox is started."""
    text, started = (Path(__file__).parent / "prompts" / "trial.md").read_text(), time.monotonic()
    outcome, model = {}, provider.model
    try:
        check_allowed(provider, policy)
        for model in dict.fromkeys(filter(None, (provider.model, provider.light_model))):
            primary = model == provider.model
            limit = provider.max_output_tokens if primary else min(provider.max_output_tokens, THINKING_ROOM)
            ask = Ask(model, text, [Part("prompt", text)], limit, [_TOOL] if primary else [])
            async with deadline(provider, policy):
                await Call(door, provider, policy, witness, ask, "provider_test").make()
        model = provider.model
    except GatewayError as error:
        step = next((step for step, codes in STEPS.items() if error.code in codes), "reply")
        outcome = {"step": step, "code": error.code, "error": error.message, "hint": error.hint}
    return Trial(success=not outcome, latency_ms=round((time.monotonic() - started) * 1000), model=model, **outcome)
