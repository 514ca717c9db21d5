"""Agent sandboxes: warm ones for new sessions, and each session's own for a while after its run."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import get_args

from gateway.agents.agent import Agent
from gateway.policy import Policy, Runtime
from gateway.providers.profile import Provider
from gateway.sandbox.base import Backend
from gateway.sandbox.lifetime import lasts_a_run
from gateway.sandbox.pool import Pool
from gateway.sessions.tools import CORE


@dataclass(frozen=True)
class _Kept:
    agent: Agent
    #: The last run in its conversation. Another replica may have served a later one.
    run: str
    since: float


class Agents:
    def __init__(self, backend: Backend, policy: Policy, refill: bool) -> None:
        self._policy, self._refill = policy, refill
        self._pools: dict[Runtime, Pool[Agent]] = {
            runtime: Pool(partial(self._start, backend, runtime), policy.sandbox.agent.warm, self._usable)
            for runtime in get_args(Runtime)
        }
        #: The protocol last used with each runtime, which is the one to warm it for.
        self._protocols: dict[Runtime, str] = {}
        self._kept: dict[tuple[str, str], _Kept] = {}
        self._closing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["Agents"]:
        async with AsyncExitStack() as stack:
            for pool in self._pools.values():
                await stack.enter_async_context(pool)
            try:
                yield self
            finally:
                await asyncio.gather(*self._closing, *(kept.agent.close() for kept in self._kept.values()))

    def warm(self, provider: Provider) -> None:
        self._protocols[provider.runtime] = provider.protocol
        self._pools[provider.runtime].fill(once=not self._refill)

    async def new(self, runtime: Runtime) -> Agent:
        return await self._pools[runtime].take()

    def holds(self, tenant: str, session: str) -> bool:
        return (tenant, session) in self._kept

    def reclaim(self, tenant: str, session: str, run: str | None) -> Agent | None:
        """The session's own agent, if its conversation ends with `run`. Any other that it has is destroyed."""
        kept = self._kept.pop((tenant, session), None)
        if kept and kept.run == run and self._usable(kept.agent):
            return kept.agent
        if kept:
            self._later(kept.agent.close())
        return None

    def keep(self, tenant: str, session: str, run: str, agent: Agent) -> None:
        self._kept[tenant, session] = _Kept(agent, run, time.monotonic())
        self.tidy()

    def forget(self, tenant: str) -> None:
        for owner, session in list(self._kept):
            if owner == tenant:
                self.reclaim(tenant, session, None)

    def tidy(self) -> None:
        """Destroy those idle too long, and the oldest beyond one for each run of a tenant, or two for each slot."""
        held: Counter[str] = Counter()
        for (tenant, session), kept in reversed(list(self._kept.items())):
            held[tenant] += 1
            stale = time.monotonic() - kept.since > self._policy.sandbox.idle_s
            limits = self._policy.limits
            if stale or held[tenant] > limits.concurrent_runs or held.total() > 2 * limits.total_runs:
                self.reclaim(tenant, session, None)

    def _usable(self, agent: Agent) -> bool:
        return agent.alive and lasts_a_run(agent.started_at, self._policy.sandbox.agent, self._policy)

    async def _start(self, backend: Backend, runtime: Runtime) -> Agent:
        return await Agent.start(backend, runtime, CORE, self._protocols.get(runtime, ""))

    def _later(self, closing: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(closing)
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
