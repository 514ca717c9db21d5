"""A small model of a phone: threads that run on cores, sleep, wake each other and write trace markers.

Each thread has its own clock, and a script moves it forward. Times are nanoseconds; lengths are milliseconds.
"""

from bisect import bisect, insort
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import Any

MS = 1_000_000
SMALL_CORES, BIG_CORES = (0, 1, 2, 3), (4, 5, 6, 7)
RUNNABLE, SLEEPING, UNINTERRUPTIBLE = 0, 1, 2
_HARD_IRQ = 0x08

Fields = dict[str, Any]


@dataclass
class Turn:
    """One thread's time on one core, and the state it leaves in."""

    start: int
    end: int
    thread: "Thread"
    core: int
    state: int = RUNNABLE


@dataclass
class Device:
    random: Random
    start: int
    #: Older recorders do not mark the wakeups that come from interrupts.
    flags_interrupts: bool = True
    threads: list["Thread"] = field(default_factory=list)
    cores: list[list[Turn]] = field(default_factory=lambda: [[] for _ in SMALL_CORES + BIG_CORES])
    #: Ftrace events, and whole trace packets, as their protobuf fields.
    events: list[Fields] = field(default_factory=list)
    packets: list[Fields] = field(default_factory=list)
    ids: Iterator[int] = field(default_factory=lambda: count(1000))

    def process(self, name: str) -> "Thread":
        """Starts a process and gives its main thread."""
        pid = next(self.ids)
        return Thread(self, name[-15:], pid, pid, name, self.start)

    def event(self, time: int, tid: int, **fields: Any) -> None:
        self.events.append({"timestamp": time, "pid": tid, **fields})

    def free(self, core: int, time: int) -> tuple[int, int]:
        """The first stretch from `time` on in which the core runs nothing."""
        turns = self.cores[core]
        index = bisect(turns, time, key=lambda turn: turn.end)
        while index < len(turns) and turns[index].start <= time:
            time = turns[index].end
            index += 1
        return time, turns[index].start if index < len(turns) else 1 << 62


@dataclass(eq=False)
class Thread:
    device: Device = field(repr=False)
    name: str
    tid: int
    pid: int
    process: str
    now: int
    cores: Sequence[int] = BIG_CORES
    last: Turn | None = None
    asleep: bool = True

    def __post_init__(self) -> None:
        self.device.threads.append(self)

    def spawn(self, name: str, cores: Sequence[int] = BIG_CORES) -> "Thread":
        return Thread(self.device, name, next(self.device.ids), self.pid, self.process, self.device.start, cores)

    def mark(self, kind: str, *parts: object) -> None:
        """Writes an atrace marker."""
        self.device.event(self.now, self.tid, print={"buf": "|".join(map(str, (kind, self.pid, *parts))) + "\n"})
        self.run(0.002)

    def run(self, ms: float, cores: Sequence[int] = ()) -> None:
        """Works for this long on whichever core is free first, waiting and moving as others take them."""
        left = int(ms * MS)
        while left > 0:
            previous = self.last.core if self.last else -1
            options = [(*self.device.free(core, self.now), core) for core in cores or self.cores]
            start, until, core = min(options, key=lambda option: (option[0], option[2] != previous, -option[1]))
            end = min(until, start + left)
            if self.last and (self.last.core, self.last.end, self.last.state) == (core, start, RUNNABLE):
                self.last.end = end
            else:
                self.last = Turn(start, end, self, core)
                insort(self.device.cores[core], self.last, key=lambda turn: turn.start)
            left -= end - start
            self.now = end

    def block(self, state: int = SLEEPING) -> None:
        self.run(0.005)
        if self.last:
            self.last.state = state
        self.asleep = True

    def wake(self, time: int, by: "Thread | None" = None) -> None:
        """Without `by` it is a timer, which the trace credits to the idle task or to a bystander."""
        if not self.asleep:
            self.block()
        self.now, self.asleep = max(time, self.now + 1000), False
        waking = {"comm": self.name, "pid": self.tid, "prio": 120, "success": 1, "target_cpu": self.cores[0]}
        waker = by or self.device.random.choice(self.device.threads)
        tid = waker.tid if by or (waker.pid != self.pid and self.device.random.random() < 0.3) else 0
        flags = _HARD_IRQ if self.device.flags_interrupts and not by else 0
        self.device.event(self.now, tid, sched_waking=waking, common_flags=flags)
        self.now += self.device.random.randint(10_000, 60_000)
        self.run(0.01)

    def sleep(self, ms: float) -> None:
        self.wake(self.now + int(ms * MS))

    def read_disk(self, ms: float) -> None:
        self.block(UNINTERRUPTIBLE)
        time = self.now + int(ms * MS)
        self.device.event(time - 1, 0, sched_blocked_reason={"pid": self.tid, "io_wait": 1})
        self.wake(time)

    @contextmanager
    def section(self, name: str) -> Iterator[None]:
        self.mark("B", name)
        yield
        self.mark("E")

    def work(self, name: str, ms: float) -> None:
        with self.section(name):
            self.run(ms)

    @contextmanager
    def waits_for(self, other: "Thread") -> Iterator[None]:
        """Sleeps while the body moves `other` on."""
        other.wake(self.now, by=self)
        self.block()
        yield
        self.wake(other.now, by=other)
        other.block()

    @contextmanager
    def calls(self, server: "Thread", method: str) -> Iterator[None]:
        """A binder call, which the body serves."""
        call = self._transaction(server, reply=0)
        with self.waits_for(server):
            self.device.event(server.now, server.tid, binder_transaction_received=call)
            server.run(0.02)
            with server.section(f"AIDL::java::{method}::server"):
                yield
            reply = server._transaction(self, reply=1)
        self.device.event(self.now, self.tid, binder_transaction_received=reply)
        self.run(0.01)

    def _transaction(self, to: "Thread", reply: int) -> Fields:
        identity = {"debug_id": next(self.device.ids)}
        fields = {"to_proc": to.pid, "to_thread": to.tid * reply, "reply": reply, "flags": 0x10 * (1 - reply)}
        self.device.event(self.now, self.tid, binder_transaction=identity | fields)
        self.run(0.01)
        return identity

    def contention(self, owner: "Thread", method: str) -> str:
        """ART's name for the slice of a thread that waits for a monitor."""
        return (
            f"monitor contention with owner {owner.name} ({owner.tid}) at void {method}()(Source.java:88) "
            "waiters=0 blocking from java.lang.Object com.example.Cache.get()(Cache.java:31)"
        )

    @contextmanager
    def contends(self, owner: "Thread", method: str) -> Iterator[None]:
        """Waits for a monitor that `owner` holds throughout the body."""
        inner = f"Lock contention on a monitor lock (owner tid: {owner.tid})"
        with self.section(self.contention(owner, method)), self.section(inner), self.waits_for(owner):
            yield
