"""Where tools run. The gateway itself checks, bounds and logs every call, and witnesses every row."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from gateway.analysis.evidence import Evidence, Side
from gateway.analysis.registry import Tool, ToolReply
from gateway.analysis.result import Hypothesis
from gateway.errors import BadInput, Forbidden, GatewayError, OverLimit
from gateway.model import Json, Model
from gateway.policy import allows
from gateway.store.vault import new_id
from gateway.tenants.identity import Caller
from gateway.traces.view import View
from gateway.typed_files import problems
from gateway.witness import Witness

MAX_CALLS = 300
MAX_ARGUMENT_BYTES = 100_000
MAX_REPLY_CHARS = 250_000


class Notebook(Model):
    plan: list[str] = []
    hypotheses: list[Hypothesis] = []
    notes: list[str] = []


@dataclass
class Workbench:
    """The first argument of a tool."""

    caller: Caller
    log: Witness
    views: dict[Side, View]
    #: All that the session has witnessed, by id.
    evidence: dict[str, Evidence] = field(default_factory=dict)
    notebook: Notebook = field(default_factory=Notebook)
    #: Whether the model's own SQL must wait for a plan.
    gated: bool = False
    calls: int = 0
    #: The lowest number that a new table's id may end in.
    first_id: int = 1
    _offered: dict[str, tuple[Tool, Any]] = field(default_factory=dict)

    @property
    def tools(self) -> list[Tool]:
        return [tool for tool, _ in self._offered.values()]

    def offer(self, tools: Iterable[Tool], context: Any = None) -> None:
        """Those that the policy allows. They get `context` in place of the workbench."""
        for tool in tools:
            if allows(self.caller.policy.agent.tools, tool.name):
                self._offered[tool.wire_name] = tool, context or self

    def view(self, side: Side = "current") -> View:
        if side not in self.views:
            raise BadInput("NO_REFERENCE_TRACE", "This session has no reference trace.", "Leave `trace` out.")
        return self.views[side]

    def free_id(self, stem: str) -> str:
        return next(id for n in count(self.first_id) if (id := f"{stem}.{n}") not in self.evidence)

    def keep(self, tables: Iterable[Evidence]) -> None:
        for evidence in tables:
            if self.evidence.get(evidence.meta.evidence_ref_id) != evidence:
                self.evidence[evidence.meta.evidence_ref_id] = evidence
                self.log.note("evidence", {"evidence": evidence.wire()})

    async def call(self, name: str, args: Json) -> ToolReply:
        """A tool's failure is its reply. This raises only when the run must end."""
        self.calls += 1
        if self.calls > MAX_CALLS:
            raise OverLimit(
                "TOOL_CALL_LIMIT", f"The agent made over {MAX_CALLS} tool calls.", "Ask a narrower question."
            )
        task, name, fits = new_id(), name[:200], len(to_json(args)) <= MAX_ARGUMENT_BYTES
        self.log.note("agent_task_dispatched", {"taskId": task, "toolName": name, "args": args if fits else {}})
        try:
            tool, context = self._permit(name)
            if not fits:
                raise BadInput("INVALID_ARGUMENTS", f"The arguments are over {MAX_ARGUMENT_BYTES:,} bytes.")
            try:
                arguments = tool.arguments.model_validate(args)
            except ValidationError as error:
                raise BadInput("INVALID_ARGUMENTS", problems(error)) from None
            text = await tool.function(context, arguments)
            reply = ToolReply(text if len(text) <= MAX_REPLY_CHARS else text[:MAX_REPLY_CHARS] + "\n[cut: too long]")
            outcome = {}
        except GatewayError as error:
            reply = ToolReply(error.for_agent, is_error=True)
            outcome = {"code": error.code}
        await self.log.record(
            "agent_response", {"taskId": task, "result": reply.text, "isError": reply.is_error} | outcome
        )
        return reply

    def _permit(self, name: str) -> tuple[Tool, Any]:
        refusal = None
        if name not in self._offered:
            refusal = Forbidden("TOOL_NOT_ALLOWED", "That tool is not offered in this run.", "Use one that is.")
        elif self.gated and self._offered[name][0].name == "execute_sql":
            refusal = Forbidden("PLAN_REQUIRED", "Your own SQL needs a plan first.", "Call submit_plan.")
        reason = refusal.message if refusal else f"The {self.caller.policy.name} policy and this request offer it."
        self.log.note("permission", {"subject": name, "decision": "deny" if refusal else "allow", "reason": reason})
        if refusal:
            raise refusal
        return self._offered[name]
