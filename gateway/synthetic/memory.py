"""A script for an app's memory: counters, collections, kills and a heap dump."""

from gateway.synthetic.device import MS, Fields
from gateway.synthetic.phone import Phone

_SECONDS = 30
_SUPERCLASS = "java.lang.Class.superClass"
# Values of HeapGraphType.Kind and HeapGraphRoot.Type.
_ARRAY, _WEAK_REFERENCE, _STICKY_CLASS = 4, 9, 5


def use_memory(phone: Phone, cause: str | None) -> list[str]:
    main, random, device = phone.main, phone.random, phone.device
    start, polls = main.now, _SECONDS * 4
    growth_mb = random.uniform(80, 400) if cause == "memory_growth" else random.uniform(-5, 10)
    spike = random.randrange(20, polls - 30)
    for poll in range(polls):
        # Neither the largest process nor a passing spike is growth.
        app_mb = 150 + growth_mb * poll / polls + random.uniform(0, 15) + (300 if spike <= poll < spike + 8 else 0)
        sizes = ((main, app_mb), (phone.system, 700 + random.uniform(0, 20)), (phone.other, 60))
        processes = [
            {"pid": thread.pid, "vm_rss_kb": int((mb + 80) * 1024), "rss_anon_kb": int(mb * 1024), "rss_file_kb": 81920}
            for thread, mb in sizes
        ]
        device.packets.append({"timestamp": start + poll * 250 * MS, "process_stats": {"processes": processes}})
    collections = random.randint(60, 150) if cause == "gc_churn" else random.randint(2, 6)
    for number in range(collections):
        phone.collector.wake(start + number * _SECONDS * 1000 * MS // collections)
        phone.collector.mark("C", "Heap size (KB)", random.randint(60_000, 70_000))
        phone.collector.work("Background young concurrent copying GC", phone.about(45))
        phone.collector.mark("C", "Heap size (KB)", random.randint(20_000, 22_000))
    killer = device.process("/system/bin/lmkd")
    victims = [(device.process(f"com.example.cached{n}"), random.randint(900, 999)) for n in range(2)]
    victims += [(main, random.choice((0, 100, 200)))] if cause == "low_memory_kill" else []
    for number, (victim, score) in enumerate(victims):
        killer.wake(start + (_SECONDS - 2 + number) * 1000 * MS)
        killer.mark("N", "lowmemorykiller", f"lmk,{victim.pid},3,{score}")
    if cause == "leak" or random.random() < 0.5:
        leaked = random.randint(2, 5) if cause == "leak" else 0
        device.packets.append({"timestamp": start + polls * 250 * MS, "heap_graph": _heap(phone, leaked)})
    return [phone.name("static")] if cause == "leak" else [main.process] if cause else []


def _heap(phone: Phone, leaked: int) -> Fields:
    """One live activity, one that only a weak reference holds, a large cache, and `leaked` held by a static list."""
    types: dict[str, Fields] = {}
    fields: dict[str, int] = {}
    objects: list[Fields] = []

    def type_id(name: str, **more: object) -> int:
        return int(types.setdefault(name, {"id": len(types) + 1, "class_name": name, **more})["id"])

    def new(name: str, size: int, *held: tuple[str, int]) -> int:
        names = [fields.setdefault(field, len(fields) + 1) for field, _ in held if field]
        references = {"reference_field_id": names, "reference_object_id": [target for _, target in held]}
        objects.append({"id": len(objects) + 1, "type_id": type_id(name), "self_size": size, **references})
        return len(objects)

    def activity() -> int:
        return new(screen, 400, (f"{screen}.cover", new("byte[]", phone.random.randint(1, 3) << 20)))

    screen = f"{phone.main.process}.DetailActivity"
    type_id("android.app.Activity")
    type_id("java.lang.ref.WeakReference", kind=_WEAK_REFERENCE)
    type_id("java.lang.Object[]", kind=_ARRAY)
    record = "android.app.ActivityThread$ActivityClientRecord"
    static = f"com.example.{phone.name('static')}"
    listeners = [
        ("", new("com.example.Listener", 16, ("com.example.Listener.this$0", activity()))) for _ in range(leaked)
    ]
    items = new(
        "java.util.ArrayList", 20, ("java.util.ArrayList.elementData", new("java.lang.Object[]", 64, *listeners))
    )
    roots = [
        new(f"java.lang.Class<{screen}>", 100, (_SUPERCLASS, new("java.lang.Class<android.app.Activity>", 100))),
        new(record, 100, (f"{record}.activity", activity())),
        new("java.lang.ref.WeakReference", 24, ("java.lang.ref.Reference.referent", activity())),
        new("java.lang.Class<com.example.Tiles>", 100, ("com.example.Tiles.cache", new("byte[]", 40 << 20))),
        new(f"java.lang.Class<{static.rpartition('.')[0]}>", 100, (static, items)),
    ]
    return {
        "pid": phone.main.pid,
        "types": list(types.values()),
        "field_names": [{"iid": iid, "str": name} for name, iid in fields.items()],
        "objects": objects,
        "roots": [{"root_type": _STICKY_CLASS, "object_ids": roots}],
    }
