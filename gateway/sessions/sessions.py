"""Admits a question: finds or makes its session, holds it to its pins, and queues the run."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from gateway.agents.catalog import RUNTIMES
from gateway.analysis.evidence import Language, Side
from gateway.analysis.survey import language_of
from gateway.analysis.timeline import scenes
from gateway.errors import BadInput, Conflict, Forbidden
from gateway.knowledge.access import Access
from gateway.model import Json
from gateway.providers.directory import Providers
from gateway.providers.environment import NAME as ENVIRONMENT
from gateway.providers.pin import Pin
from gateway.providers.profile import Provider
from gateway.sessions import records
from gateway.sessions.analysis import Analysis, Equipment
from gateway.sessions.records import Run, Session
from gateway.sessions.request import NO_MODEL, Area, Question
from gateway.sessions.runner import Outcome, Runner, Work
from gateway.store.log import Log
from gateway.store.vault import Vault
from gateway.tenants import quotas
from gateway.tenants.identity import Caller
from gateway.traces import traces
from gateway.traces.traces import Trace

NEW_SESSION = "Start a new session for that."


@dataclass(frozen=True)
class Sessions:
    equipment: Equipment
    providers: Providers
    runner: Runner
    language: Language | None

    async def ask(self, caller: Caller, question: Question, request_id: str) -> tuple[Run, bool]:
        """Returns the queued run, and whether the provider's key or tuning has changed since the last one."""
        analysis, changed = None, False

        def begin() -> tuple[Session, Json, Work]:
            nonlocal analysis, changed
            analysis, changed = self._admit(caller, question)
            if analysis.session.private:
                caller.vault.delete("snapshot", analysis.session.id)
            provider, pin = analysis.provider, analysis.session.pin
            started = question.wire() | self._about(caller, request_id) | {"private": analysis.session.private}
            if provider and pin:
                started |= {"provider": provider.name, "model": provider.model, "runtime": provider.runtime}
                started |= {"pin": pin.wire()}
            return analysis.session, started, analysis.perform

        run = await self.runner.start(caller, begin)
        agents = self.equipment.agents
        if analysis and analysis.provider and not agents.holds(caller.tenant, run.session):
            agents.warm(analysis.provider)  # while the skills run
        return run, changed

    async def resume(self, caller: Caller, session_id: str, trace_id: str | None) -> tuple[Session, bool]:
        session = await asyncio.to_thread(records.find_session, caller.vault, session_id)
        question = Question(trace_id=trace_id or session.trace_id, query=session.query, session_id=session_id)
        analysis, changed = await asyncio.to_thread(self._admit, caller, question)
        if analysis.provider and not self.equipment.agents.holds(caller.tenant, session_id):
            self.equipment.agents.warm(analysis.provider)
        return session, changed

    async def reconstruct(self, caller: Caller, trace_id: str, request_id: str) -> Run:
        view = await self.equipment.intake.view(caller, trace_id)

        async def work(run: Run, log: Log) -> Outcome:
            found = [scene.wire() for scene in await scenes(self.equipment.library, view.skill)]
            return Outcome("completed", "analysis_completed", {"sessionId": run.session, "scenes": found})

        def begin() -> tuple[Session, Json, Work]:
            quotas.storage_left(caller)
            session = Session(kind="scenes", trace_id=trace_id, trace_name=view.trace.filename, query="Scene timeline")
            return session, {"traceId": trace_id, "query": session.query} | self._about(caller, request_id), work

        return await self.runner.start(caller, begin)

    async def delete(self, vault: Vault, session_id: str) -> None:
        await asyncio.to_thread(records.find_session, vault, session_id)
        for run in await asyncio.to_thread(records.runs_of, vault, session_id):
            if run.active:
                with suppress(Conflict):  # it has just ended
                    await self.runner.cancel(vault, run)
        await asyncio.to_thread(vault.delete, "session", session_id)
        self.equipment.agents.reclaim(vault.tenant, session_id, None)
        await self.equipment.intake.release(vault.tenant, session_id)

    def _admit(self, caller: Caller, question: Question) -> tuple[Analysis, bool]:
        vault, policy, options = caller.vault, caller.policy, question.options
        if question.session_id:
            session, provider, changed = self._continued(caller, question)
        else:
            trace, changed = traces.find(vault, question.trace_id), False
            wanted = question.provider_id
            provider = None if wanted == NO_MODEL else self.providers.select(vault, policy, wanted)
            session = Session(trace_id=trace.id, trace_name=trace.filename, query=question.query)
        session.reference_trace_id = session.reference_trace_id or question.reference_trace_id
        if session.reference_trace_id == session.trace_id:
            raise BadInput(
                "SAME_TRACE_COMPARISON", "The reference is the same trace, or a copy of it.", "Name another trace."
            )
        pair: dict[Side, Trace] = {"current": traces.find(vault, session.trace_id)}
        if session.reference_trace_id:
            pair["reference"] = traces.find(vault, session.reference_trace_id, "REFERENCE_TRACE_NOT_UPLOADED")
        if isinstance(area := question.selection_context, Area) and area.end_ns <= area.start_ns:
            raise BadInput("INVALID_SELECTION", "The time range ends before it starts.", "Make endNs the larger.")
        origin = provider.origin if provider else None
        session.private |= bool(Access.check(vault, policy, options.source_ids, options.code_aware_mode, origin))
        quotas.storage_left(caller)
        if provider:
            session.pin = Pin.of(vault, provider)
            quotas.tokens_left(caller)
            if session.private and not RUNTIMES[provider.runtime].private_runs:
                raise Forbidden(
                    "PRIVATE_RUN_REFUSED", f"{provider.runtime} never gets a private run.", "Use another runtime."
                )
        session.package = session.package if options.package_name is None else options.package_name or None
        session.language = options.output_language or session.language
        language = session.language or self.language or language_of(question.query)
        return Analysis(self.equipment, caller, session, question, language, pair, provider), changed

    def _continued(self, caller: Caller, question: Question) -> tuple[Session, Provider | None, bool]:
        """A session keeps its trace, its reference and its provider. Nothing falls back to another."""
        session = records.find_session(caller.vault, question.session_id or "")
        if session.kind != "analysis":
            raise BadInput("NOT_AN_ANALYSIS", "This session is not an analysis.", NEW_SESSION)
        if question.trace_id != session.trace_id:
            raise BadInput("TRACE_ID_MISMATCH", "This session is about another trace.", NEW_SESSION)
        if session.reference_trace_id and question.reference_trace_id not in (None, session.reference_trace_id):
            raise Conflict("REFERENCE_TRACE_MISMATCH", "This session is pinned to another reference.", NEW_SESSION)
        provider, changed = (
            self.providers.resume(caller.vault, caller.policy, session.pin) if session.pin else (None, False)
        )
        if question.provider_id not in (None, (provider.id or ENVIRONMENT) if provider else NO_MODEL):
            pinned = f"is pinned to the provider {provider.name}" if provider else "runs without a model"
            raise Conflict("PROVIDER_PIN_MISMATCH", f"This session {pinned}.", NEW_SESSION)
        return session, provider, changed

    def _about(self, caller: Caller, request_id: str) -> Json:
        return {
            "requestId": request_id,
            "caller": caller.name,
            "sandbox": self.equipment.sandbox,
            "policy": caller.policy.name,
        }
