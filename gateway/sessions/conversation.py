"""One run's talk with the model: which sandbox it uses, what it resumes from, and what it leaves behind."""

import asyncio
from base64 import b64encode
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from gateway.agents.agent import Agent
from gateway.agents.catalog import RUNTIMES
from gateway.agents.job import Job, Qoder
from gateway.agents.reported import ReportedAnswer
from gateway.analysis import briefing
from gateway.analysis.evidence import Language
from gateway.analysis.result import Mode, Result
from gateway.analysis.survey import Survey
from gateway.errors import ProviderFailed
from gateway.providers.calls import complete
from gateway.providers.door import Door
from gateway.providers.profile import Provider
from gateway.providers.proxy import ModelProxy
from gateway.sessions.agents import Agents
from gateway.sessions.past import Past
from gateway.sessions.records import Session, Snapshot
from gateway.sessions.request import Question
from gateway.sessions.workbench import Workbench
from gateway.tenants import quotas


@dataclass
class Conversation:
    """Its sandbox is destroyed on exit, unless `keep` has left it to the session."""

    agents: Agents
    door: Door
    provider: Provider
    session: Session
    bench: Workbench
    past: Past
    model: ModelProxy | ReportedAnswer = field(init=False)
    _job: Job = field(init=False)
    _agent: Agent | None = None
    _state: bytes | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._agent:
            if self._agent.stderr:
                self.bench.log.note("agent_stderr", {"text": self._agent.stderr})
            await asyncio.shield(self._agent.close())

    @property
    def _lasts(self) -> bool:
        return RUNTIMES[self.provider.runtime].resume and not self.session.private

    async def begin(self, mode: Mode, language: Language) -> tuple[list[tuple[str, str]], set[str]]:
        """Returns the earlier turns that the model must be told again, and the tables that it has seen already."""
        provider, bench, policy, snapshot = self.provider, self.bench, self.bench.caller.policy, self.past.snapshot
        runtime = RUNTIMES[provider.runtime]
        bench.log.note("progress", {"phase": "model", "message": f"Asking {provider.model} in {mode} mode"})
        if not (
            self._lasts and snapshot and (snapshot.pin, snapshot.runtime_version) == (self.session.pin, runtime.version)
        ):
            snapshot = None
        live = self._agent = self.agents.reclaim(
            bench.caller.tenant, self.session.id, snapshot.run_id if snapshot else None
        )
        state = snapshot.opaque_state if snapshot and not live else None
        self._agent = live or await self.agents.new(provider.runtime)

        most = policy.budgets.full_turns if mode == "full" else policy.budgets.fast_turns
        turns = min(most, (provider.max_turns if mode == "full" else provider.quick_max_turns) or most)
        tokens = min(policy.budgets.run_tokens, await asyncio.to_thread(quotas.tokens_left, bench.caller))
        subagents = policy.agent.subagents and runtime.subagents and mode == "full"
        system = briefing.system_prompt(mode, language, provider.system_prompt)
        own = provider.qoder
        qoder = Qoder(own.token, own.model, policy.agent.tunnel_hosts, turns) if own else None
        self._job = Job(
            "", system, provider.protocol, bench.tools, state, self._lasts, subagents, provider.fake_stream, qoder
        )
        if runtime.proxied and not provider.fake_stream:
            self.model = ModelProxy(
                self.door,
                provider,
                policy,
                bench.log,
                system=system,
                tools=bench.tools,
                max_turns=turns,
                max_tokens=tokens,
                extra_tools=("Agent",) if subagents else (),
            )
        else:
            self.model = ReportedAnswer(bench.log, provider.model)
        return ([], self.past.seen) if live or state else (self.past.turns, set())

    async def ask(self, prompt: str) -> str:
        assert self._agent
        self._state = await self._agent.run(replace(self._job, prompt=prompt), self.model, self.bench.call)
        self._job = replace(self._job, state=None)
        return self.model.conclusion

    def keep(self, result: Result) -> dict[tuple[str, str], bytes]:
        """Leave the sandbox to the session, and return the snapshot to store. A private run leaves neither."""
        assert self._agent and self.session.pin
        if not self._lasts:
            return {}
        self.agents.keep(self.bench.caller.tenant, self.session.id, result.run_id, self._agent)
        self._agent = None
        snapshot = Snapshot(
            run_id=result.run_id,
            pin=self.session.pin,
            runtime_version=RUNTIMES[self.provider.runtime].version,
            reference_trace_id=self.session.reference_trace_id,
            quality=result.model_dump(
                mode="json",
                include={
                    "analysis_receipt",
                    "claim_verification_result",
                    "identity_resolutions",
                    "comparison_report_section",
                },
            ),
            opaque_state=self._state and b64encode(self._state),
        )
        return {("snapshot", self.session.id): snapshot.model_dump_json().encode()}


async def choose_mode(talk: Conversation, question: Question, found: Survey) -> Mode:
    """What was asked for; else the context's rules; else a light model's opinion; and `full` when unsure."""
    if question.options.analysis_mode != "auto":
        return question.options.analysis_mode
    if talk.session.reference_trace_id or talk.session.private:
        return "full"
    if found.covered:
        return "fast"
    if not talk.provider.light_model:
        return "full"
    system = (Path(__file__).parent / "classify.md").read_text()
    prompt = briefing.as_data("\n".join(finding.title for finding in found.findings[:8])) + f"\n{question.query}"
    try:
        word = await complete(
            talk.door,
            talk.provider,
            talk.bench.caller.policy,
            talk.bench.log,
            purpose="classifier",
            system=system,
            prompt=prompt,
            light=True,
            max_tokens=200,
        )
    except ProviderFailed:  # if the provider is down, the analysis itself will say so
        return "full"
    return "fast" if word.strip(" \n`.").lower() == "fast" else "full"
