"""Tool calls from the user's own agent. They run on a workbench, and are logged in one session a key, trace and day."""

import asyncio
import time
from dataclasses import dataclass

from pydantic import Field, ValidationError
from pydantic_core import to_json

from gateway.analysis.briefing import as_data, findings_text
from gateway.analysis.evidence import Evidence, Scope
from gateway.analysis.registry import PREFIX, Tool, ToolReply
from gateway.analysis.survey import survey
from gateway.errors import BadInput, GatewayError
from gateway.model import Json, Model
from gateway.policy import allows
from gateway.sessions import records
from gateway.sessions.analysis import Equipment
from gateway.sessions.records import Session
from gateway.sessions.tools import CORE
from gateway.sessions.workbench import Workbench
from gateway.store import log
from gateway.tenants import quotas
from gateway.tenants.identity import Caller
from gateway.traces import traces
from gateway.traces.traces import Trace
from gateway.typed_files import problems

TRACES_A_PAGE = 50
#: `fetch_artifact` looks this far back in the session's log, which is about a hundred calls.
RECENT_EVENTS = 500


class Page(Model):
    after: str | None = Field(None, max_length=128, description="The last id of the page before.")


class Topic(Model):
    question: str = Field("", max_length=2000)
    package: str | None = Field(None, max_length=255)


async def list_traces(caller: Caller, args: Page) -> str:
    """List the stored traces, newest first. The other tools take a trace's id."""
    found = await asyncio.to_thread(traces.page, caller.vault, TRACES_A_PAGE, args.after, None)
    lines = [f"{trace.id} {trace.filename} ({trace.size:,} bytes, {trace.uploaded_at:%F %R} UTC)" for trace in found]
    return as_data("\n".join(lines)) if lines else "There are no traces."


async def get_findings(bench: Workbench, args: Topic) -> str:
    """Start here: what the tested analyses find in a trace, the worst first. A question narrows them."""
    view = bench.view()
    found = await survey(view.library, view.skill, args.question, Scope(package=args.package), view.language)
    bench.keep(found.evidence)
    notes = [gap.message for gap in found.gaps] + [f"{skill} failed: {why}" for skill, why in found.errors.items()]
    tables = ", ".join(table.meta.evidence_ref_id for table in found.evidence) or "none"
    lines = [findings_text(found.findings) or "No findings.", *([as_data("\n".join(notes))] if notes else [])]
    return "\n".join([*lines, f"Tables for fetch_artifact: {tables}"])


LIST_TRACES = Tool(list_traces)
GET_FINDINGS = Tool(get_findings)


@dataclass(frozen=True)
class Visitor:
    equipment: Equipment
    caller: Caller

    @property
    def _trace_tools(self) -> list[Tool]:
        return [GET_FINDINGS, *CORE, *self.equipment.tools]

    def listing(self) -> list[Json]:
        """The tools that the policy allows, as MCP describes them."""
        return [
            {"name": tool.name, "description": tool.description, "inputSchema": _schema(tool)}
            for tool in (LIST_TRACES, *self._trace_tools)
            if allows(self.caller.policy.agent.tools, tool.name)
        ]

    async def call(self, name: str, args: Json) -> ToolReply:
        try:
            if name not in (tool["name"] for tool in self.listing()) and "traceId" not in args:
                raise BadInput("TOOL_NOT_ALLOWED", "That tool is not offered.", "List the tools.")
            if name == LIST_TRACES.name and allows(self.caller.policy.agent.tools, name):
                return ToolReply(await list_traces(self.caller, Page.model_validate(args)))
            if not isinstance(trace_id := args.get("traceId"), str):
                raise BadInput("TRACE_ID_REQUIRED", "traceId is missing.", "list_traces gives the ids.")
            bench = await asyncio.to_thread(self._workbench, trace_id, recall=name == "fetch_artifact")
            return await bench.call(PREFIX + name, args)
        except ValidationError as error:
            return ToolReply(f"INVALID_ARGUMENTS: {problems(error)}", is_error=True)
        except GatewayError as error:
            return ToolReply(error.for_agent, is_error=True)

    def _workbench(self, trace_id: str, recall: bool) -> Workbench:
        caller, vault = self.caller, self.caller.vault
        with vault.writing():
            quotas.storage_left(caller)
            trace = traces.find(vault, trace_id)
            session = self._session(trace)
            seq = log.append(vault, session, "", [("mcp_request", {"caller": caller.name})])

        def not_deleted() -> None:
            records.find_session(vault, session)

        witness = log.Log(vault, session, check=not_deleted)
        bench = Workbench(
            caller, witness, {"current": self.equipment.intake.view_of(caller, trace, session)}, first_id=seq
        )
        bench.offer(self._trace_tools)
        for event in log.read(vault, session, seq - RECENT_EVENTS, ["evidence"]) if recall else ():
            evidence = Evidence.model_validate(event.data["evidence"])
            bench.evidence[evidence.meta.evidence_ref_id] = evidence
        return bench

    def _session(self, trace: Trace) -> str:
        """Every replica derives the same id, so MCP needs no session of its own."""
        vault, name = self.caller.vault, self.caller.name
        id = vault.mac("tools session", to_json([name, trace.id, log.day(time.time())]))[:8].hex()
        if not vault.get("session", id):
            query = f"MCP tool calls by {name}"
            records.save_session(
                vault, Session(id=id, kind="tools", trace_id=trace.id, trace_name=trace.filename, query=query)
            )
        return id


def _schema(tool: Tool) -> Json:
    """A session's tools choose between its two traces. Here each call names its own."""
    if tool is LIST_TRACES:
        return tool.schema
    own = {name: field for name, field in tool.schema["properties"].items() if name != "trace"}
    required = ["traceId", *tool.schema.get("required", [])]
    return tool.schema | {"properties": {"traceId": {"type": "string"}} | own, "required": required}
