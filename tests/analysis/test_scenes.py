"""One small made-up trace for each trap, and for each scene that no public trace covers."""

import json
from struct import pack

import pytest

from gateway.analysis.timeline import scenes as timeline
from gateway.synthetic import recording, scenes
from gateway.synthetic.device import MS
from gateway.synthetic.phone import DELAYS, Phone
from tests.analysis.surveying import ask, cells, gaps, library, problems, runner, text

pytestmark = pytest.mark.anyio


@pytest.fixture
def phone():
    phone = Phone(1)
    phone.sdk = 34
    phone.main.wake(phone.device.start + MS)
    return phone


@pytest.fixture
async def load(open_trace, phone):
    engines = []

    async def load(without=lambda event: False):
        phone.device.events = [event for event in phone.device.events if not without(event)]
        engines.append(await open_trace(recording.record(phone.device, phone.sdk)))
        return engines[-1]

    yield load
    for engine in engines:
        await engine.close()


def packet(phone, ms, **fields):
    phone.device.packets.append({"timestamp": phone.device.start + ms * MS, **fields})


def flag_last_wakeup(phone, interrupted):
    """The trace processor reads a wakeup's interrupt flag only from the compact form."""
    event = phone.device.events.pop()
    waking = {"timestamp": event["timestamp"] - 1000, "pid": event["sched_waking"]["pid"], "common_flags": 8}
    waking |= {"target_cpu": 0, "prio": 120, "comm_index": 0}
    compact = {f"waking_{name}": [value] for name, value in waking.items()}
    compact["intern_table"] = [event["sched_waking"]["comm"]]
    phone.device.packets.append({"ftrace_events": {"cpu": interrupted.last.core, "compact_sched": compact}})


def sleep_until_a_timer_interrupts(phone, thread, work, flagged):
    thread.wake(phone.main.now)
    with phone.main.section("loadConfig"):
        phone.main.block()
        thread.work(work, 300)
        phone.main.wake(thread.now, by=thread)
        if flagged:
            flag_last_wakeup(phone, thread)


@pytest.mark.parametrize("flagged", [True, False])
async def test_a_timer_is_not_blamed_on_the_thread_it_interrupted(phone, load, flagged):
    sleep_until_a_timer_interrupts(phone, phone.server, "compress", flagged)
    answer = await ask(await load(), "What blocked the main thread?")
    assert answer.findings[0].cause == "sleep" and "compress" not in text(answer)


async def test_only_what_the_owner_did_during_the_wait_is_blamed(phone, load):
    phone.worker.wake(phone.main.now)
    phone.worker.work("longBefore", 900)
    phone.main.wake(phone.worker.now + MS)
    with phone.main.section("onClick"), phone.main.contends(phone.worker, "com.example.Db.write"):
        phone.worker.work("meanwhile", 300)
    phone.worker.wake(phone.main.now)
    phone.worker.work("longAfter", 900)
    lock = cells(await ask(await load(), "lock contention"), "lock")
    assert (lock["end_slice"], lock["owner_method"]) == ("meanwhile", "com.example.Db.write")
    assert lock["cause_ms"] == pytest.approx(300, abs=1)


async def test_locks_and_binder_calls_are_followed_without_wakeups(phone, load):
    words = scenes.launch(phone, "binder")
    answer = await ask(await load(without=lambda event: "sched_waking" in event), "startup")
    assert words[0] in answer.findings[0].description and gaps(answer) == ["wakeups"]


async def test_without_wakeups_a_wait_for_a_thread_is_not_called_a_timer(phone, load):
    scenes.launch(phone, "thread_wait")
    first = (await ask(await load(without=lambda event: "sched_waking" in event), "startup")).findings[0]
    assert first.cause == "unknown_wait" and "cannot show" in first.description


async def test_a_launch_is_found_from_the_app_alone(phone, load):
    with phone.main.section("bindApplication"):
        DELAYS["sleep"](phone, 400)
    phone.main.work("activityResume", 5)
    scenes.scroll(phone, None, frames=1)
    answer = await ask(await load(), "startup")
    assert answer.findings[0].cause == "sleep" and "launch markers are missing" in text(answer)


async def test_old_versions_mark_a_launch_without_its_package_and_a_hot_start_not_at_all(phone, load):
    phone.sdk = 22
    phone.system.wake(phone.main.now)
    phone.system.mark("S", "launching", 0)
    phone.main.sleep(1)
    phone.main.work("activityStart", 90)
    scenes.scroll(phone, None, frames=1)
    phone.system.wake(phone.render.now)
    phone.system.mark("F", "launching", 0)
    phone.main.sleep(5000)
    phone.main.work("activityResume", 20)
    scenes.scroll(phone, None, frames=1)
    starts = [s for s in await timeline(library(), runner(await load())) if s.type.endswith("_start")]
    assert [(s.type, s.app_package) for s in starts] == [(f"{t}_start", phone.main.process) for t in ("warm", "hot")]


async def test_without_a_timeline_a_task_between_frames_makes_the_next_one_late(phone, load):
    phone.sdk = 30
    for _ in range(4):
        scenes.scroll(phone, None, frames=5)
        phone.main.wake(phone.main.now + MS)
        phone.main.work("parseFeed", 80)
        phone.main.now -= 45 * MS  # The next scroll starts after a pause; here its first frame is already due.
    answer = await ask(await load(), "jank")
    assert "parseFeed" in answer.findings[0].title and cells(answer, "frames")["missed"] == 3


async def test_a_render_thread_without_a_core_is_not_told_to_draw_less(phone, load):
    phone.render.cores = (4,)
    phone.main.cores = (5,)
    phone.hogs[0].wake(phone.main.now)
    phone.hogs[0].run(400)
    phone.main.run(1)
    with phone.main.section("onResume"), phone.main.section("postAndWait"), phone.main.waits_for(phone.render):
        phone.render.work("syncFrameState", 1)
    starved = cells(await ask(await load(), "What blocked the main thread?"), "cpu_starvation")
    assert (starved["end_thread"], starved["hog"]) == ("RenderThread", phone.other.process)
    assert starved["cause_ms"] == pytest.approx(399, abs=1)


@pytest.mark.parametrize("flagged", [True, False])
async def test_a_timer_that_interrupts_the_apps_own_thread_is_seen_or_else_doubted(phone, load, flagged):
    sleep_until_a_timer_interrupts(phone, phone.worker, "prefetch", flagged)
    first = (await ask(await load(), "What blocked the main thread?")).findings[0]
    assert first.cause == ("sleep" if flagged else "thread_wait")
    assert ("when a timer fired" in first.description) != flagged


async def test_a_process_that_is_no_app_has_its_waits_followed_but_no_anr(phone, load):
    phone.main.process = "server"
    with phone.main.section("handleRequest"):
        DELAYS["io"](phone, 3000)
    with phone.main.section("waitForRequest"):
        phone.main.sleep(900)
    assert [(found.scene, found.cause) for found in problems(await ask(await load()))] == [("blocking", "io")]


async def test_an_events_number_is_no_part_of_a_findings_name(phone, load):
    with phone.main.section("deliverInputEvent src=0x1002 eventTimeNano=123 id=0x4f"):
        phone.main.sleep(300)
    first = (await ask(await load(), "What blocked the main thread?")).findings[0]
    assert first.id == f"blocking:{phone.main.process}:deliverInputEvent:sleep:deliverInputEvent"


async def test_up_to_android_10_an_input_event_is_an_asynchronous_slice(phone, load):
    phone.sdk = 29
    phone.main.mark("S", "deliverInputEvent", 1)
    DELAYS["io"](phone, 600)
    phone.main.mark("F", "deliverInputEvent", 1)
    answer = await ask(await load(), "Why is the tap slow?")
    assert answer.findings[0].cause == "io" and cells(answer, "input_latency")["delivery_ms"] is None


async def test_a_frame_that_took_a_newer_deadline_is_missed_for_what_held_it_up(phone, load):
    resynced_jitter = 4096
    for _ in range(4):
        phone.main.wake(phone.main.now + 50 * MS)
        phone.main.work("parseFeed", 80)
        phone.main.now -= 45 * MS  # The next scroll starts after a pause; here its first frame is already due.
        scenes.scroll(phone, None, frames=1)
    for event in (packet["frame_timeline_event"] for packet in phone.device.packets):
        event.get("actual_surface_frame_start", {})["jank_type"] = resynced_jitter
    answer = await ask(await load(), "jank")
    assert "parseFeed" in answer.findings[0].title and cells(answer, "frames")["missed"] == 4


async def test_a_kill_by_the_kernel_has_its_oom_score(phone, load):
    phone.device.event(phone.main.now, 0, oom_score_adj_update={"pid": phone.main.pid, "oom_score_adj": 200})
    phone.device.event(phone.main.now + MS, 0, mark_victim={"pid": phone.main.pid})
    phone.device.event(phone.main.now + MS, 0, mark_victim={"pid": phone.other.pid})
    kills = problems(await ask(await load(), "memory"))
    assert [kill.severity for kill in kills] == ["high", "low"] and "OOM score of 200" in kills[0].title


async def test_hostile_names_stay_text(phone, load):
    name = "x'); DROP TABLE slice; -- `{cause_ms}` [{site}] $apps <script>"
    phone._named["sleep"] = name
    phone.main.process = "com.evil'--"
    scenes.launch(phone, "sleep")
    first = (await ask(await load(), "startup", package="com.evil'--")).findings[0]
    assert f"`{name.replace('`', chr(39))}`" in first.title and first.symbols == [name]


async def test_a_low_frequency_is_not_blamed_on_the_code(phone, load):
    for core in range(4, 8):
        phone.device.event(phone.main.now, 0, cpu_frequency={"cpu_id": core, "state": 400_000})
        limits = {"cpu_id": core, "min_freq": 300_000, "max_freq": 400_000}
        phone.device.event(phone.main.now, 0, cpu_frequency_limits=limits)
    scenes.launch(phone, "cpu_work")
    answer = await ask(await load(), "startup CPU")
    assert answer.findings[0].cause == "low_frequency"
    assert (cells(answer, "frequency_cap")["lowest_limit_mhz"], cells(answer, "frequency_cap")["top_mhz"]) == (
        400,
        2800,
    )


async def test_an_app_whose_frames_draw_nothing_is_not_the_subject(phone, load):
    phone.sdk = 30
    for _ in range(200):
        phone.other.sleep(5)
        phone.other.work("Choreographer#doFrame", 1)
    scenes.scroll(phone, "high_refresh_rate")
    app = cells(await ask(await load(), "jank"), "frames")
    assert (app["package"], app["frames"], app["deadline_ms"]) == (phone.main.process, 90, 8.333)


async def test_an_anr_in_a_frozen_app_is_not_its_fault(phone, load):
    phone.system.wake(phone.main.now)
    phone.system.work(f"Freeze {phone.main.process}:{phone.main.pid}", 0.1)
    phone.system.sleep(6000)
    phone.system.mark("C", f"ErrorId:{phone.main.process} {phone.main.pid}#1", 1)
    phone.system.mark("C", "Subject(for ErrorId 1):Input dispatching timed out (Waited 5001ms for KeyEvent)", 1)
    answer = await ask(await load(), "ANR")
    assert answer.findings[0].cause == "frozen"
    assert (cells(answer, "anr")["anr_type"], cells(answer, "anr")["window_ms"]) == ("INPUT_DISPATCHING_TIMEOUT", 5001)


async def test_an_anr_in_a_busy_loop_is_not_blamed_on_the_small_core_it_ran_on(phone, load):
    scenes.anr(phone, "slow_core")
    assert (await ask(await load(), "ANR")).findings[0].cause == "cpu_work"


async def test_an_anr_that_only_the_log_names(phone, load):
    clocks = [{"clock_id": clock, "timestamp": phone.device.start} for clock in (1, 6)]
    packet(phone, 0, clock_snapshot={"clocks": clocks})
    line = {"tag": "ActivityManager", "message": "ANR in com.example.old\nPID: 7\nReason: executing service", "pid": 1}
    packet(phone, 5, android_log={"events": [line | {"timestamp": phone.device.start + MS, "prio": 6, "tid": 1}]})
    answer = await ask(await load(), "ANR")
    assert answer.findings[0].title == "The log reports an ANR in `com.example.old`"
    assert "executing service" in text(answer) and "No ANR" not in text(answer)


async def test_a_slice_whose_end_was_lost_is_no_stall(phone, load):
    phone.main.mark("B", "lostItsEnd")
    scenes.scroll(phone, None, frames=3)
    phone.worker.sleep(9000)
    assert (await ask(await load(), "ANR")).findings[0].cause == "no_anr"


async def test_a_tap_that_waits_behind_other_work_and_the_timeline(phone, load):
    scenes.launch(phone, None)
    phone.main.sleep(3000)
    touched = phone.main.now
    packet(phone, 0, clock_snapshot={"clocks": [{"clock_id": c, "timestamp": phone.device.start} for c in (3, 6)]})
    DELAYS["io"](phone, 600)
    phone.main.work(f"deliverInputEvent src=0x1002 eventTimeNano={touched} id=0x1", 2)
    phone.main.sleep(300)
    scenes.scroll(phone, "sleep")
    phone.system.wake(phone.main.now + 100 * MS)
    phone.system.mark("C", "ScreenState", 1)
    scenes.anr(phone, "sleep")
    engine = await load()
    answer = await ask(engine, "Why is the tap slow?")
    assert answer.findings[0].cause == "io"
    assert cells(answer, "input_latency")["delivery_ms"] == pytest.approx(600, rel=0.3)
    kinds = list(dict.fromkeys(scene.type for scene in await timeline(library(), runner(engine))))
    assert kinds[0].endswith("_start")
    assert set(kinds[1:]) == {"idle", "tap", "scroll", "drawing", "jank_region", "screen_off", "anr"}


async def test_power_network_and_native_memory(phone, load):
    rail = {"index": 0, "rail_name": "S2M_VDD_CPUCL2", "subsys_name": "cpu"}
    packet(phone, 0, power_rails={"rail_descriptor": [rail]})
    for ms, energy in ((0, 1_000_000), (2000, 1_500_000)):
        reading = {"index": 0, "timestamp_ms": phone.device.start // MS + ms, "energy": energy}
        packet(phone, ms, power_rails={"energy_data": [reading]})
    phone.system.wake(phone.main.now)
    phone.system.mark("G", "WakeLocks", "SyncLock", 1)
    phone.system.sleep(1500)
    phone.system.mark("H", "WakeLocks", 1)
    packet(phone, 1, packages_list={"packages": [{"name": "com.example.chat", "uid": 10123}]})
    for direction, length in ((1, 1400), (1, 600), (2, 90)):
        packet(phone, 9, network_packet={"direction": direction, "interface": "wlan0", "length": length, "uid": 10123})
    names = [{"iid": iid, "str": name} for iid, name in enumerate((b"libapp.so", b"decodeTile", b"malloc"), 1)]
    dump = {"pid": phone.main.pid, "samples": [{"callstack_id": 1, "self_allocated": 9000, "self_freed": 1000}]}
    profile = {
        "strings": names,
        "mappings": [{"iid": 1, "path_string_ids": [1], "build_id": 1}],
        "frames": [{"iid": iid, "function_name_id": iid + 1, "mapping_id": 1, "rel_pc": iid} for iid in (1, 2)],
        "callstacks": [{"iid": 1, "frame_ids": [1, 2]}],
        "process_dumps": [dump | {"timestamp": phone.device.start + MS}],
    }
    packet(phone, 0, clock_snapshot={"clocks": [{"clock_id": c, "timestamp": phone.device.start} for c in (4, 6)]})
    packet(phone, 20, profile_packet=profile)
    answer = await ask(await load(), "battery, network and memory")
    assert (cells(answer, "power_rail")["energy_mj"], cells(answer, "power_rail")["power_mw"]) == (500, 250)
    assert cells(answer, "wakelock")["held_ms"] == pytest.approx(1500, abs=1)
    assert list(cells(answer, "traffic").values())[:5] == ["com.example.chat", 2090, 2000, 90, 3]
    assert list(cells(answer, "unreleased_memory").values())[2:] == ["decodeTile", 8000, 9000]


async def test_suspend_disk_requests_and_an_app_switch(phone, load):
    now = phone.main.now
    for ms, start in ((100, 1), (900, 0)):
        phone.device.event(now + ms * MS, 0, suspend_resume={"action": "timekeeping_freeze", "val": 0, "start": start})
    for ms, event in ((10, "block_io_start"), (14, "block_io_done")):
        phone.device.event(now + ms * MS, 0, **{event: {"dev": 8, "sector": 64, "rwbs": "R"}})
    phone.main.work("activityResume", 1)
    phone.main.read_disk(5)
    phone.other.wake(now + 1000 * MS)
    phone.other.work("activityResume", 1)
    engine = await load()
    answer = await ask(engine, "battery and disk")
    assert (cells(answer, "suspend")["suspends"], cells(answer, "suspend")["suspended_ms"]) == (1, 800)
    assert cells(answer, "io")["disk_ms"] == pytest.approx(5, abs=0.1)
    assert [row[1:] for e in answer.evidence if "requests" in e.data.columns for row in e.data.rows] == [[1, 4, 4]]
    switches = [(scene.type, scene.app_package) for scene in await timeline(library(), runner(engine))]
    assert switches == [("app_switch", phone.other.process)]


async def test_lost_data_is_reported(phone, load):
    packet(phone, 1, trace_stats={"final_flush_outcome": 2})
    assert [finding.cause for finding in problems(await ask(await load(), "CPU"))] == ["data_loss"]


async def test_a_devtools_trace_and_self_time(open_trace):
    def event(name, ms, **fields):
        return {"name": name, "ts": ms * 1000, "pid": 1, "tid": 1, "cat": "loading", **fields}

    data = {"data": {"navigationId": "A1", "documentLoaderURL": "https://example.test/"}}
    marks = {"navigationStart": 10, "firstContentfulPaint": 910, "largestContentfulPaint::Candidate": 4510}
    events = [event(name, ms, ph="R", args=data) for name, ms in marks.items()]
    spans = (("outer", 1000, 100), ("inner", 1010, 70), ("outer", 1020, 10), ("epoll_wait", 2000, 900))
    events += [event(name, ms, ph="X", dur=length * 1000) for name, ms, length in spans]
    answer = await ask(await open_trace(json.dumps(events).encode()), "page load self time")
    assert (cells(answer, "page_load")["fcp_ms"], cells(answer, "page_load")["lcp_ms"]) == (900, 4500)
    own = [(finding.symbols, finding.explained_ms) for finding in answer.findings if finding.cause == "self_time"]
    assert own == [(["inner"], 60), (["outer"], 40)]


def hprof(classes, instances):
    """A Java heap dump. A class is (id, name, superclass, {static: target}, {field: type}); all are roots."""
    strings = {}

    def string(text):
        return strings.setdefault(text, 1000 + len(strings))

    def record(tag, body):
        return pack(">BII", tag, 0, len(body)) + body

    loads = heap = b""
    for id, name, parent, statics, fields in classes:
        loads += record(2, pack(">IIII", id, id, 0, string(name)))
        heap += pack(">BI", 5, id) + pack(">B9IHH", 0x20, id, 0, parent, 0, 0, 0, 0, 0, 16, 0, len(statics))
        heap += b"".join(pack(">IBI", string(static), 2, target) for static, target in statics.items())
        heap += pack(">H", len(fields)) + b"".join(pack(">IB", string(field), kind) for field, kind in fields.items())
    for id, kind, values in instances:
        heap += pack(">B4I", 0x21, id, 0, kind, len(values)) + values
    names = b"".join(record(1, pack(">I", id) + text.encode()) for text, id in strings.items())
    return b"JAVA PROFILE 1.0.3\0" + pack(">IQ", 4, 1) + names + loads + record(0x1C, heap) + record(0x2C, b"")


async def test_an_hprof_files_own_word_on_what_is_destroyed_and_watched(open_trace):
    reference, boolean = 2, 4
    classes = [
        (1, "java.lang.Object", 0, {}, {}),
        (2, "android.app.Activity", 1, {}, {"mDestroyed": boolean}),
        (3, "com.example.Screen", 2, {"current": 20, "sheet": 23}, {}),
        (4, "android.os.AsyncTask", 1, {"SERIAL_EXECUTOR": 22}, {}),
        (5, "com.example.Task", 1, {}, {"this$0": reference}),
        (6, "com.example.Sheet", 1, {}, {}),
        (7, "java.lang.ref.Reference", 1, {}, {"referent": reference}),
        (8, "leakcanary.KeyedWeakReference", 7, {"watched": 24, "collectable": 26}, {}),
    ]
    instances = [(20, 3, b"\0"), (21, 3, b"\1"), (22, 5, pack(">I", 21)), (23, 6, b""), (24, 8, pack(">I", 23))]
    instances += [(25, 3, b"\1"), (26, 8, pack(">I", 25))]
    leaks = problems(await ask(await open_trace(hprof(classes, instances)), "leak"))
    assert sorted(leak.id for leak in leaks) == [
        "heap:leak:com.example.Screen:android.os.AsyncTask.SERIAL_EXECUTOR",
        "heap:leak:com.example.Sheet:com.example.Screen.sheet",
    ]
    assert "com.example.Task.this$0" in str([leak.recommendations for leak in leaks])
