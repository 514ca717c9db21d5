"""Shares one replica's run slots between tenants."""

import asyncio
import itertools
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class _Ticket:
    tenant: str
    limit: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)


class FairQueue:
    """A free slot goes to the tenant with the fewest runs going, then to the one that was served longest ago."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._turns = itertools.count(1)
        self._served: dict[str, int] = {}
        self.waiting: list[_Ticket] = []
        self.running: Counter[str] = Counter()

    @asynccontextmanager
    async def slot(self, tenant: str, limit: int) -> AsyncIterator[None]:
        ticket = _Ticket(tenant, limit)
        self.waiting.append(ticket)
        self._grant()
        try:
            await ticket.granted.wait()
            yield
        finally:
            if ticket.granted.is_set():
                self.running[tenant] -= 1
            else:
                self.waiting.remove(ticket)
            self._grant()

    def _grant(self) -> None:
        while self.running.total() < self._slots:
            ready = [ticket for ticket in self.waiting if self.running[ticket.tenant] < ticket.limit]
            if not ready:
                return
            ticket = min(ready, key=lambda t: (self.running[t.tenant], self._served.get(t.tenant, 0)))
            self.waiting.remove(ticket)
            self.running[ticket.tenant] += 1
            self._served[ticket.tenant] = next(self._turns)
            ticket.granted.set()
