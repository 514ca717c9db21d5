"""One analysis, from question to report. Read `Analysis.perform` first."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from gateway import __version__
from gateway.agents.catalog import RUNTIMES
from gateway.analysis import briefing, report
from gateway.analysis.comparison import Comparison, as_reference, compare
from gateway.analysis.evidence import Language, Params, Scope, Side
from gateway.analysis.library import Library
from gateway.analysis.registry import Tool
from gateway.analysis.result import Draft, Manifest, Result, TraceStamp, finalise, repair_request
from gateway.analysis.skill import SkillResult
from gateway.analysis.survey import Survey, survey
from gateway.errors import BadInput, GatewayError, OverLimit, ProviderFailed
from gateway.knowledge.access import Access
from gateway.providers.door import Door
from gateway.providers.profile import Provider
from gateway.sessions import memory, tools
from gateway.sessions.agents import Agents
from gateway.sessions.changes import RequestLog
from gateway.sessions.conversation import Conversation, choose_mode
from gateway.sessions.past import Past, recall
from gateway.sessions.private import PrivateLog
from gateway.sessions.records import Run, Session
from gateway.sessions.request import Area, Question
from gateway.sessions.runner import Outcome
from gateway.sessions.workbench import Notebook, Workbench
from gateway.store.log import Log
from gateway.tenants.identity import Caller
from gateway.traces.intake import Intake
from gateway.traces.traces import Trace
from gateway.traces.view import View


@dataclass(frozen=True)
class Equipment:
    """What every analysis works with."""

    library: Library
    intake: Intake
    agents: Agents
    door: Door
    sandbox: str
    #: An embedding program's own.
    tools: Sequence[Tool]


@dataclass(frozen=True)
class Analysis:
    equipment: Equipment
    caller: Caller
    session: Session
    question: Question
    language: Language
    traces: dict[Side, Trace]
    provider: Provider | None

    async def perform(self, run: Run, log: Log) -> Outcome:
        async with AsyncExitStack() as stack:
            compiled = asyncio.ensure_future(asyncio.to_thread(report.warm))  # while this waits for sandboxes
            past = await asyncio.to_thread(recall, self.caller.vault, run)
            bench, access = await self._workbench(stack, log, past)
            scope = await self._scope(bench.view())
            found, comparison = await self._measure(bench, scope, access)
            log.note(
                "findings", found.model_dump(mode="json", exclude_none=True, include={"scene", "findings", "gaps"})
            )
            strategy = self.equipment.library.strategies[found.scene]
            draft = Draft(
                session_id=run.session,
                run_id=run.id,
                report_id=run.id,
                query=self.question.query,
                language=self.language,
                conclusion=None,
                follow_up=bool(past.turns),
                scope=scope,
                survey=found,
                comparison=comparison,
                manifest=await self._manifest(bench.view()),
            )
            kept = {}
            if self.provider is None:
                result = await asyncio.to_thread(finalise, draft, strategy)
            else:
                talk = Conversation(
                    self.equipment.agents, self.equipment.door, self.provider, self.session, bench, past
                )
                try:
                    result = await self._consult(await stack.enter_async_context(talk), draft, access)
                except GatewayError as error:
                    raise (access.veil(error) if access else error) from None
                kept = talk.keep(result)
            if access:  # its tokens were sealed; the answer has now passed the guard
                log.note("answer_token", {"token": result.answer})
            log.note("conclusion", {"conclusion": result.conclusion})
        result.total_duration_ms = round((time.time() - run.at) * 1000)
        await compiled
        html = await asyncio.to_thread(report.render, result)
        kept |= memory.remembered(result) | {("report", run.id): html.encode()}
        return Outcome("completed", "analysis_completed", result.wire(), kept)

    async def _workbench(self, stack: AsyncExitStack, log: Log, past: Past) -> tuple[Workbench, Access | None]:
        caller, private, options = self.caller, self.session.private, self.question.options
        views = {
            side: self.equipment.intake.view_of(caller, trace, self.session.id, self.language, private)
            for side, trace in self.traces.items()
        }
        proxied = bool(self.provider and RUNTIMES[self.provider.runtime].proxied)
        if not private:
            witness = RequestLog(log, past.last_request, caller, hurried=proxied)
            return Workbench(caller, witness, views, dict(past.evidence), past.notebook), None
        stack.push_async_callback(self.equipment.intake.release, caller.tenant, self.session.id)
        origin = self.provider.origin if self.provider else None
        access = await Access.open(
            caller.vault,
            caller.policy,
            source_ids=options.source_ids,
            mode=options.code_aware_mode,
            provider_origin=origin,
        )
        stack.callback(access.close)
        access.allow(past.evidence.values())
        sealed = PrivateLog(log, access, [tool.wire_name for tool in self._tools(full=True)])
        return Workbench(caller, RequestLog(sealed, {}, caller, hurried=proxied), views, dict(past.evidence)), access

    async def _measure(self, bench: Workbench, scope: Scope, access: Access | None) -> tuple[Survey, Comparison | None]:
        """Evidence first: the skills run before any model is asked."""
        library, query = self.equipment.library, self.question.query

        async def skill(id: str, params: Params) -> SkillResult:
            result = await bench.view().skill(id, params)
            bench.keep(result.evidence)  # at once, in case the run ends before the next
            return result

        found = await survey(library, skill, query, scope, self.language)
        if access:
            found.findings = await access.locate(found.findings)
        if "reference" not in bench.views:
            return found, None
        # A time range means nothing in another trace.
        before = await survey(
            library, bench.view("reference").skill, query, Scope(package=scope.package), self.language
        )
        comparison = compare([found], [before], self.language)
        bench.keep([*as_reference(before).evidence, comparison.evidence])
        return found, comparison

    async def _consult(self, talk: Conversation, draft: Draft, access: Access | None) -> Result:
        """The model answers; its numbers are checked; in full mode it gets one chance to mend them."""
        bench, strategy = talk.bench, self.equipment.library.strategies[draft.survey.scene]
        draft.mode = await choose_mode(talk, self.question, draft.survey)
        bench.offer(self._tools(full=draft.mode == "full"))
        bench.offer(access.tools if access else (), access)
        bench.gated = any(tool.name == "submit_plan" for tool in bench.tools)
        history, seen = await talk.begin(draft.mode, self.language)

        async def answer(prompt: str) -> Result:
            text = await talk.ask(prompt)
            draft.conclusion = access.guard.clean(text) if access else text
            draft.rounds, draft.termination_reason = talk.model.turns, talk.model.partial
            # Of earlier turns' tables only those cited, or each result would repeat the whole session.
            draft.evidence = [
                table
                for id, table in bench.evidence.items()
                if (id not in talk.past.evidence or id in text or id.startswith("ref:"))
                and (not access or access.keeps(table))
            ]
            notebook = Notebook() if access else bench.notebook
            draft.plan, draft.hypotheses, draft.notes = notebook.plan, notebook.hypotheses, notebook.notes
            return await asyncio.to_thread(finalise, draft, strategy)

        result = await answer(
            briefing.first_message(draft.query, draft.survey, strategy, draft.comparison, history, seen)
        )
        if draft.mode == "full" and not result.partial and (repair := repair_request(result)):
            bench.log.note(
                "progress", {"phase": "repair", "message": "Asking the model to mend what failed the checks"}
            )
            first = draft.model_copy()
            with suppress(ProviderFailed, OverLimit):
                if not (mended := await answer(repair)).partial:
                    return mended
            first.termination_reason = "repair_failed"  # the first answer stands, with its marks
            return await asyncio.to_thread(finalise, first, strategy)
        return result

    def _tools(self, full: bool) -> list[Tool]:
        return [*tools.CORE, *(tools.NOTEBOOK + memory.TOOLS if full else ()), *self.equipment.tools]

    async def _scope(self, view: View) -> Scope:
        package, selection = self.session.package, self.question.selection_context
        if selection is None:
            return Scope(package=package)
        if isinstance(selection, Area):
            return Scope(package=package, start_ns=selection.start_ns, end_ns=selection.end_ns)
        if span := await view.span(selection.event_id):
            return Scope(package=package, start_ns=span[0], end_ns=span[1])
        raise BadInput("EVENT_NOT_FOUND", f"The trace has no slice {selection.event_id}.", "Select another.")

    async def _manifest(self, view: View) -> Manifest:
        provider = self.provider
        return Manifest(
            gateway_version=__version__,
            engine_version=(await view.engines.about())[0],
            library_version=self.equipment.library.version,
            created_at=datetime.now(UTC).isoformat(timespec="seconds"),
            traces=[
                TraceStamp(side=side, id=trace.id, name=trace.filename, sha256=trace.sha256, size=trace.size)
                for side, trace in self.traces.items()
            ],
            provider=provider.name if provider else None,
            model=provider.model if provider else None,
            runtime=provider.runtime if provider else None,
            sandbox=self.equipment.sandbox,
            policy=self.caller.policy.name,
            private=self.session.private,
        )
