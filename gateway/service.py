"""The gateway's parts, put together. Entry points reach everything through a Service."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from importlib import import_module

from gateway import logs
from gateway.analysis.library import Library, load_library
from gateway.analysis.registry import Tool
from gateway.errors import GatewayError, Unavailable
from gateway.policy import Policy
from gateway.providers.directory import Providers
from gateway.providers.door import Door
from gateway.sandbox.base import REAP_S, Backend
from gateway.sessions.agents import Agents
from gateway.sessions.analysis import Equipment
from gateway.sessions.runner import Runner
from gateway.sessions.sessions import Sessions
from gateway.settings import Settings
from gateway.store.store import DEFAULT_TENANT, Store
from gateway.tenants.tenants import Tenants
from gateway.traces.engines import Engines
from gateway.traces.intake import Intake

TIDY_S = 1
SWEEP_S = 300


@dataclass(frozen=True)
class Service:
    settings: Settings
    policy: Policy
    store: Store
    tenants: Tenants
    providers: Providers
    door: Door
    backend: Backend
    library: Library
    engines: Engines
    intake: Intake
    agents: Agents
    runner: Runner
    sessions: Sessions

    async def warm_agent(self) -> None:
        """Start the runtime that the default tenant's next run would use."""
        with suppress(GatewayError):  # that run will report it
            caller = await asyncio.to_thread(self.tenants.caller, DEFAULT_TENANT)
            provider = await asyncio.to_thread(self.providers.select, caller.vault, caller.policy, None)
            if provider and await self.backend.installed(provider.runtime):
                self.agents.warm(provider)
                await asyncio.to_thread(import_module, "httpcore2")  # or the first model call would wait for it


@asynccontextmanager
async def open_service(
    settings: Settings, policy: Policy, backend: Backend, engines: Engines, tools: Sequence[Tool], lasting: bool
) -> AsyncIterator[Service]:
    """A `lasting` service keeps sandboxes warm and works ahead. One that serves a single command does neither."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        library = load_library([settings.skills_dir] if settings.skills_dir else [])
        store = await enter(Store(settings, policy).opened())
        providers, door = Providers(settings.environ), await enter(Door(settings.environ))
        intake = await enter(
            Intake(engines, library, survey_ahead=lasting, uploads=policy.limits.concurrent_runs).opened()
        )
        agents = await enter(Agents(backend, policy, refill=lasting).opened())
        runner = await enter(Runner(store, policy).opened())
        equipment = Equipment(library, intake, agents, door, backend.name, tools)
        sessions = Sessions(equipment, providers, runner, settings.output_language)
        tenants = Tenants(store, policy, settings)
        service = Service(
            settings,
            policy,
            store,
            tenants,
            providers,
            door,
            backend,
            library,
            engines,
            intake,
            agents,
            runner,
            sessions,
        )
        await asyncio.to_thread(runner.end_orphans)
        chores = asyncio.create_task(_chores(service))
        stack.push_async_callback(asyncio.wait, [chores])
        stack.callback(chores.cancel)
        yield service


async def _chores(service: Service) -> None:
    """Close idle sandboxes, and clear up after gateways that died."""
    swept = reaped = -float(SWEEP_S)
    while True:
        await asyncio.sleep(TIDY_S)
        try:
            service.agents.tidy()
            await service.engines.tidy()
            await asyncio.to_thread(service.runner.end_orphans)
            if time.monotonic() - swept > SWEEP_S:
                swept = time.monotonic()
                await asyncio.to_thread(service.store.sweep)
            if time.monotonic() - reaped > REAP_S:
                reaped = time.monotonic()
                with suppress(Unavailable):  # the engine is restarting
                    await service.backend.reap()
        except Exception as error:  # the next round tries again
            logs.fault(error)
