"""Every run ends: this queues a run, watches its deadline and its cancellation, and logs its one terminal event."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from sqlalchemy import select

from gateway import logs, metrics
from gateway.errors import Conflict, GatewayError, NotFound, OverLimit, Unavailable, internal
from gateway.model import Json
from gateway.policy import Policy
from gateway.sessions import records
from gateway.sessions.queue import FairQueue
from gateway.sessions.records import Run, Session, Status
from gateway.store.log import Log
from gateway.store.replicas import POLL_S
from gateway.store.schema import ACTIVE, runs
from gateway.store.store import Store
from gateway.store.vault import Vault
from gateway.tenants.identity import Caller

CANCELLED = ("analysis_cancelled", {"reason": "The run was cancelled on request."})


@dataclass(frozen=True)
class Outcome:
    status: Status
    type: str
    data: Json
    #: Records, by kind and id, that are stored in the transaction that ends the run.
    kept: dict[tuple[str, str], bytes] = field(default_factory=dict)


Work = Callable[[Run, Log], Awaitable[Outcome]]


def failure(error: GatewayError) -> Outcome:
    data = {"message": error.message, "error": error.message, "code": error.code, "hint": error.hint}
    return Outcome("quota_exceeded" if isinstance(error, OverLimit) else "failed", "error", data)


def _stopped() -> GatewayError:
    return Unavailable("GATEWAY_STOPPED", "The gateway stopped during this run.", "Ask again: the session resumes.")


class Runner:
    def __init__(self, store: Store, policy: Policy) -> None:
        self._store = store
        self.queue = FairQueue(policy.limits.total_runs)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._stopping = asyncio.Event()
        self.draining = False

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["Runner"]:
        try:
            yield self
        finally:
            await self.drain(0)

    async def start(self, caller: Caller, begin: Callable[[], tuple[Session, Json, Work]]) -> Run:
        """`begin` runs inside the transaction that queues the run, so what it has checked still holds."""
        if self.draining:
            raise Unavailable("DRAINING", "The gateway is shutting down.", "Try again in a moment.")
        vault, limits = caller.vault, caller.policy.limits

        def enqueue() -> tuple[Run, Work]:
            with vault.writing():
                session, started, work = begin()
                active = records.count_runs(vault, "pending") + records.count_runs(vault, "running")
                if active >= limits.concurrent_runs + limits.queued_runs:
                    message = f"This tenant has {active} runs under way, and its queue (limits.queued_runs) is full."
                    raise OverLimit("QUEUE_FULL", message, "Wait for one to end, or cancel one.")
                return records.begin_run(vault, session, started), work

        async def launch() -> Run:
            run, work = await asyncio.to_thread(enqueue)
            self._tasks[run.id] = asyncio.create_task(self._supervise(caller, run, work))
            self._tasks[run.id].add_done_callback(lambda _: self._tasks.pop(run.id))
            return run

        return await asyncio.shield(launch())  # a run that is stored must have its task

    async def cancel(self, vault: Vault, run: Run) -> Run:
        """Works from any replica. Returns once the run has ended."""
        with vault.replicas.watching(run.session) as changed:
            await asyncio.to_thread(records.ask_to_cancel, vault, run)
            while (run := await asyncio.to_thread(records.find_run, vault, run.id)).active:
                await changed()
        return run

    async def drain(self, seconds: float) -> None:
        """Take no more runs, give those under way some time, and then end them."""
        self.draining = True
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=seconds)
        self._stopping.set()
        if self._tasks:
            await asyncio.wait(self._tasks.values())

    def end_orphans(self) -> None:
        """End the runs of replicas that have died. Blocks."""
        with self._store.engine.connect() as db:
            query = select(runs.c.tenant, runs.c.id, runs.c.replica).where(runs.c.status.in_(ACTIVE))
            active = db.execute(query).all()
        dead = {replica for replica in {row.replica for row in active} if not self._store.replicas.alive(replica)}
        for row in active:
            if row.replica in dead:
                with suppress(Conflict, NotFound):  # another replica was first
                    vault = self._store.vault(row.tenant)
                    _end(vault, records.find_run(vault, row.id), failure(_stopped()))

    async def _supervise(self, caller: Caller, run: Run, work: Work) -> None:
        vault = caller.vault

        def still_active() -> None:
            with records.while_active(vault, run):
                pass

        log = Log(vault, run.session, run.id, still_active)
        tasks = [
            asyncio.create_task(job)
            for job in (self._perform(caller, run, work, log), self._cancellation(vault, run), self._shutdown())
        ]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        outcome = outcomes[min(map(tasks.index, done))]
        with suppress(Exception):  # if the log has failed, the terminal event must still be tried
            await log.flush()
        while True:
            if isinstance(outcome, BaseException):
                if not isinstance(outcome, GatewayError):
                    logs.fault(outcome, run=run.id)
                outcome = failure(outcome if isinstance(outcome, GatewayError) else internal())
            try:
                await asyncio.to_thread(_end, vault, run, outcome)
                return
            except (Conflict, NotFound):  # ended by another replica, or deleted with its tenant
                return
            except Exception as error:  # the store is full or away: keep trying to say so
                outcome = error if outcome.status == "completed" else outcome
                if self._stopping.is_set():
                    return
                await asyncio.sleep(POLL_S)

    async def _perform(self, caller: Caller, run: Run, work: Work, log: Log) -> Outcome:
        limit, seconds = caller.policy.limits.concurrent_runs, caller.policy.deadlines.run_s
        while True:
            async with self.queue.slot(caller.tenant, limit):
                if await asyncio.to_thread(_claim, caller.vault, run, limit):
                    try:
                        async with asyncio.timeout(seconds):
                            outcome = await work(run, log)
                    except TimeoutError:
                        hint = "Ask a narrower question, or raise deadlines.run_s in the policy."
                        raise Unavailable(
                            "RUN_TIMEOUT", f"The run reached its deadline of {seconds:g} s.", hint
                        ) from None
                    await log.flush()
                    return outcome
            await asyncio.sleep(POLL_S)  # the tenant's other runs are on other replicas

    async def _cancellation(self, vault: Vault, run: Run) -> Outcome:
        with vault.replicas.watching(run.id) as changed:
            while run.active and not run.cancelled_at:
                await changed()
                with suppress(Unavailable):
                    run = await asyncio.to_thread(records.find_run, vault, run.id)
        return Outcome("cancelled", *CANCELLED)

    async def _shutdown(self) -> Outcome:
        await self._stopping.wait()
        return failure(_stopped())


def _claim(vault: Vault, run: Run, limit: int) -> bool:
    with vault.writing():
        if records.count_runs(vault, "running") >= limit:
            return False
        records.move_run(vault, run, "running", "progress", {"phase": "evidence", "message": "Measuring the trace"})
    return True


def _end(vault: Vault, run: Run, outcome: Outcome) -> None:
    with vault.writing():
        records.move_run(vault, run, outcome.status, outcome.type, outcome.data)
        for (kind, id), data in outcome.kept.items():
            vault.put(kind, id, data, owner=run.session)
    seconds = time.time() - run.at
    metrics.run_ended(outcome.status, seconds)
    logs.info(
        "run_ended",
        tenant=vault.tenant,
        run=run.id,
        status=outcome.status,
        code=outcome.data.get("code"),
        seconds=round(seconds, 3),
    )
