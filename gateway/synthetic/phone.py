"""An app on a phone with its system services, and the ways in which its threads can be held up."""

from collections.abc import Callable
from random import Random

from gateway.synthetic.device import BIG_CORES, MS, SMALL_CORES, Device, Thread

_APPS = ("com.example.notes", "org.sample.reader", "net.demo.transit", "com.example.shop")
_CLASSES = ("FeedRepository", "SessionStore", "ThemeLoader", "SyncEngine", "ImageCache", "FlagClient", "RouteTable")
_METHODS = ("load", "prepare", "refresh", "open", "resolve", "warmUp")


class Phone:
    def __init__(self, seed: int, start_s: int = 100) -> None:
        self.random = random = Random(seed)
        self.device = device = Device(random, start_s * 1000 * MS, flags_interrupts=random.random() < 0.5)
        #: Android 11 has no frame timeline, and marks launches differently.
        self.sdk = random.choice((30, 33, 34))
        self.system = device.process("system_server")
        self.server = self.system.spawn("binder:1000_3")
        self.compositor = device.process("/system/bin/surfaceflinger")
        self.vsync = self.compositor.spawn("app", SMALL_CORES)
        self.hal = device.process("/vendor/bin/hw/keymint-service")
        self.other = device.process("com.example.backup")
        self.hogs = [self.other.spawn(f"compress-{core}", (core,)) for core in BIG_CORES]
        self.main = device.process(random.choice(_APPS))
        self.render = self.main.spawn("RenderThread")
        self.worker = self.main.spawn(random.choice(("pool-2-thread-1", "DefaultDispatch", "db-writer")))
        self.collector = self.main.spawn("HeapTaskDaemon")
        self._names = [f"{name}.{method}" for name in _CLASSES for method in _METHODS]
        random.shuffle(self._names)
        self._named: dict[str, str] = {}

    def name(self, role: str) -> str:
        """A method's name, the same each time for a role and different between roles."""
        if role not in self._named:
            self._named[role] = self._names.pop()
        return self._named[role]

    def about(self, ms: float) -> float:
        return ms * self.random.uniform(0.7, 1.3)

    def busy(self, thread: Thread, ms: float) -> None:
        """Works, reads the disk or sleeps."""
        (thread.run, thread.read_disk, thread.sleep)[sum(self.name("busy").encode()) % 3](ms)

    def background(self, until: int, bursts: int = 150) -> None:
        """What else goes on: short work everywhere, and long waits that hold up nothing that matters."""
        span_ms = (until - self.device.start) / MS
        for owner, name in ((self.system, "android.bg"), (self.other, "sync"), (self.main, "OkHttp Dispatch")):
            thread = owner.spawn(name, SMALL_CORES)
            for burst in range(bursts):
                thread.sleep(self.random.expovariate(bursts / span_ms) * 0.8)
                thread.work(f"{name} task{burst % 7}", self.about(0.15))
        poller, reader, holder = (self.main.spawn(name, SMALL_CORES) for name in ("poller", "prefetch", "indexer"))
        poller.wake(self.device.start)
        with poller.section("epoll_wait"):
            poller.sleep(span_ms)
        reader.wake(self.device.start + int(self.about(span_ms / 20) * MS))
        with reader.section("Prefetcher.fill"):
            reader.read_disk(span_ms / 4)
            with reader.contends(holder, "com.example.Indexer.rebuild"):
                holder.sleep(span_ms / 3)


#: Holds up the main thread for about this many milliseconds, and gives the words that a right answer has.
Delay = Callable[[Phone, float], list[str]]


def _sleep(phone: Phone, ms: float) -> list[str]:
    with phone.main.section(phone.name("sleep")):
        phone.main.sleep(ms)
    return [phone.name("sleep")]


def _lock(phone: Phone, ms: float) -> list[str]:
    with (
        phone.main.section(phone.name("lock")),
        phone.main.contends(phone.worker, f"com.example.{phone.name('owner')}"),
        phone.worker.section(phone.name("holding")),
    ):
        phone.busy(phone.worker, ms)
    return [phone.worker.name, phone.name("holding")]


def _binder(phone: Phone, ms: float) -> list[str]:
    with phone.main.section(phone.name("binder")), phone.main.calls(phone.server, "IAccountManager::getAuthToken"):
        phone.server.run(ms * 0.1)
        with phone.server.calls(phone.hal, "IKeyMintDevice::begin"):
            phone.busy(phone.hal, ms * 0.9)
    return ["keymint-service"]


def _thread_wait(phone: Phone, ms: float) -> list[str]:
    with phone.main.section(phone.name("await")), phone.main.waits_for(phone.worker):
        phone.worker.work(phone.name("task"), ms)
    return [phone.worker.name, phone.name("task")]


def _io(phone: Phone, ms: float) -> list[str]:
    with phone.main.section(phone.name("io")):
        for _ in range(8):
            phone.main.read_disk(phone.about(ms / 8))
            phone.main.run(0.05)
    return [phone.name("io")]


def _gc(phone: Phone, ms: float) -> list[str]:
    with phone.main.section("WaitForGcToComplete Alloc"), phone.main.waits_for(phone.collector):
        phone.collector.work("Background concurrent copying GC", ms)
    return ["garbage|GC"]


def _starve(phone: Phone, ms: float) -> list[str]:
    for hog in phone.hogs:
        hog.wake(phone.main.now)
        hog.run(ms)
        hog.block()
    phone.main.run(0.3)
    return [phone.other.process]


def _slow_core(phone: Phone, ms: float) -> list[str]:
    with phone.main.section(phone.name("slow")):
        phone.main.run(ms, SMALL_CORES)
    return ["small|little|小核"]


def _work(phone: Phone, ms: float) -> list[str]:
    phone.main.work(phone.name("work"), ms)
    return [phone.name("work")]


def _repeated(name: str, words: str) -> Delay:
    def delay(phone: Phone, ms: float) -> list[str]:
        for number in range(12):
            phone.main.work(name.format(number), phone.about(ms / 12))
        return [words]

    return delay


#: By the `Finding.cause` that names each.
DELAYS: dict[str, Delay] = {
    "sleep": _sleep,
    "lock": _lock,
    "binder": _binder,
    "thread_wait": _thread_wait,
    "io": _io,
    "gc": _gc,
    "cpu_starvation": _starve,
    "slow_core": _slow_core,
    "cpu_work": _work,
    "class_loading": _repeated("Lcom/example/di/Module{};", "class|类"),
    "inflate": _repeated("inflate", "inflat"),
    "layout": _repeated("measure", "measure|layout|布局"),
}
