"""Stands in for the model proxy where the model's traffic does not pass it: Qoder, and Pi's fake stream.

The answer and its usage are then the sandbox's own word. Tool calls are still witnessed, and claims checked.
"""

import time

from pydantic import Field, ValidationError

from gateway.agents.job import Job
from gateway.model import Model
from gateway.sandbox.pipe import Violation
from gateway.witness import Witness

MAX_ANSWER_CHARS = 200_000
MAX_TUNNELS = 1000


class _Usage(Model):
    input_tokens: int = Field(0, ge=0, le=10**9)
    output_tokens: int = Field(0, ge=0, le=10**9)
    cached_tokens: int = Field(0, ge=0, le=10**9)


class _Report(Model):
    text: str = Field(max_length=MAX_ANSWER_CHARS)
    turns: int = Field(1, ge=0, le=10_000)
    out_of_turns: bool = False
    usage: _Usage = Field(default_factory=_Usage)


class ReportedAnswer:
    """One for a run, with the attributes that a run reads from the proxy."""

    def __init__(self, witness: Witness, model: str) -> None:
        self.conclusion = ""
        self.turns = 0
        self.usage = _Usage()
        self.partial: str | None = None
        self._witness = witness
        self._model = model
        self._hosts: list[str] = []
        self._tunnels = 0
        self._began: float | None = None

    async def begin(self, job: Job) -> None:
        """Log what the sandbox is about to be given."""
        self._hosts = [host.lower() for host in job.qoder.tunnel_hosts] if job.qoder else []
        tools = [{"name": t.wire_name, "description": t.description, "input_schema": t.schema} for t in job.tools]
        body = {"system": job.system, "messages": [{"role": "user", "content": job.prompt}], "tools": tools}
        request = {"purpose": "analysis", "protocol": "reported", "model": self._model, "body": body}
        await self._witness.record("model_request", request)
        self._began = time.monotonic()

    async def permit(self, target: str) -> tuple[str, int] | None:
        """The address to tunnel to, if the policy names it exactly: as `host:port`, or as `host` for port 443."""
        self._tunnels += 1
        if self._tunnels > MAX_TUNNELS:
            raise Violation(f"over {MAX_TUNNELS} requests for a tunnel")
        target = target.lower()
        host, _, port = target.rpartition(":")
        allowed = port.isdecimal() and (target in self._hosts or (port == "443" and host in self._hosts))
        reason = f"The policy's agent.tunnel_hosts {'names' if allowed else 'does not name'} it."
        decision = {"subject": f"tunnel to {target[:300]}", "decision": "allow" if allowed else "deny"}
        await self._witness.record("permission", decision | {"reason": reason})
        return (host.strip("[]"), int(port)) if allowed else None

    async def accept(self, path: str, body: bytes) -> None:
        if path != "/answer" or self._began is None:
            raise Violation("a request other than its one answer")
        try:
            report = _Report.model_validate_json(body)
        except ValidationError:
            raise Violation("an answer that is malformed or too long") from None
        took, self._began = time.monotonic() - self._began, None
        self.conclusion, self.usage = report.text, report.usage
        self.turns += report.turns
        self.partial = "turn_budget" if report.out_of_turns else None
        self._witness.note("answer_token", {"token": report.text, "turn": self.turns})
        response = {"purpose": "analysis", "turn": self.turns, "text": report.text, "toolCalls": []}
        outcome = {"stopReason": "reported", "durationMs": round(took * 1000), "usage": report.usage.wire()}
        await self._witness.record("model_response", response | outcome)
