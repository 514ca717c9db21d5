"""Scripts for a launch, a scroll and an ANR. Each plants one cause, or none, among smaller ones."""

from collections.abc import Callable
from functools import partial

from gateway.synthetic.device import MS, Fields
from gateway.synthetic.phone import DELAYS, Phone

# Values of FrameTimelineEvent's JankType and PresentType.
_NO_JANK, _PREDICTION_ERROR, _COMPOSITOR_LATE, _APP_LATE, _BUFFER_STUFFING = 1, 4, 16, 64, 128
_ON_TIME, _LATE = 1, 2
_FRAME_WORDS = {
    "render_thread": "RenderThread|render thread",
    "gpu": "GPU|dequeueBuffer",
    "high_refresh_rate": "120|refresh rate|刷新率",
    "surfaceflinger": "SurfaceFlinger",
}


def _distractors(phone: Phone, cause: str | None, ms: float) -> list[Callable[[], object]]:
    """Two other delays, each up to half as long."""
    others = phone.random.sample([name for name in DELAYS if name not in (cause, "cpu_work")], 2)
    return [partial(DELAYS[name], phone, ms * phone.random.uniform(0.15, 0.5)) for name in others]


def launch(phone: Phone, cause: str | None) -> list[str]:
    main, system, random = phone.main, phone.system, phone.random
    kind = random.choice(("cold", "cold", "warm"))
    ms = random.uniform(250, 900) if cause else 30
    words: list[str] = []
    delays = _distractors(phone, cause, ms)
    if cause:
        delays.append(lambda: words.extend(DELAYS[cause](phone, ms)))
    phases = {"bindApplication": 45, "activityStart": 30, "activityResume": 12}
    if kind == "warm":
        del phases["bindApplication"]
    places = [random.choice(list(phases)) for _ in delays]

    system.wake(main.now + 20 * MS)
    system.work("MetricsLogger:launchObserverNotifyIntentStarted", 0.1)
    marker = "launchingActivity#7" if phone.sdk >= 33 else f"launching: {main.process}"
    system.mark("S", marker, 0)
    system.work("startActivityInner", phone.about(15))
    main.wake(system.now, by=system)
    system.block()
    for phase, work_ms in phases.items():
        with main.section(phase):
            main.run(phone.about(work_ms))
            with main.calls(phone.server, "IActivityClientController::reportState"):
                phone.server.run(phone.about(1.5))
            for delay, place in zip(delays, places, strict=True):
                if place == phase:
                    delay()
    _frame(phone, 1000 / 60, main.now)
    system.wake(phone.render.now, by=phone.render)
    system.mark("F", marker, 0)
    system.work("MetricsLogger:launchObserverNotifyActivityLaunchFinished", 0.1)
    if phone.sdk >= 33:
        system.mark("I", f"{marker}:completed-{kind}:{main.process}")
    # Worse than anything in the launch, but after it, while nothing is being drawn.
    main.wake(system.now + 100 * MS)
    with main.section("android.os.Handler: com.example.Housekeeping"):
        DELAYS[random.choice(("sleep", "lock", "binder"))](phone, ms * 1.3)
    return words


def _frame(phone: Phone, period_ms: float, vsync: int, cause: str | None = None, ms: float = 0) -> list[str]:
    main, render, device = phone.main, phone.render, phone.device
    token = next(device.ids)
    words = [_FRAME_WORDS[cause]] if cause in _FRAME_WORDS else []
    suffix = f" {token}" if phone.sdk >= 31 else ""
    start = main.now
    with main.section("Choreographer#doFrame" + suffix):
        main.work("animation", phone.about(0.4))
        with main.section("traversal"):
            if cause in DELAYS:
                words = DELAYS[cause](phone, ms)
            main.work("Record View#draw()", ms if cause == "high_refresh_rate" else phone.about(1.5))
            with main.section("postAndWait"):
                render.wake(main.now, by=main)
                main.block()
                render.mark("B", f"DrawFrames{suffix}" if suffix else "DrawFrame")
                render.work("syncFrameState", 0.2)
                main.wake(render.now, by=render)
    main.block()
    with render.section("dequeueBuffer"):
        render.sleep(ms if cause == "gpu" else 0.05)
    render.work("flush commands", ms if cause == "render_thread" else phone.about(1.5))
    render.mark("E")
    render.block()
    if phone.sdk >= 31:
        _timeline(phone, token, vsync, start, int(period_ms * MS), int(ms * MS) if cause == "surfaceflinger" else 0)
    return words


def _timeline(phone: Phone, token: int, vsync: int, start: int, period: int, compositor_delay: int) -> None:
    def span(kind: str, begin: int, end: int, fields: Fields) -> None:
        cookie = {"cookie": next(phone.device.ids)}
        phone.device.packets.append({"timestamp": begin, "frame_timeline_event": {kind: cookie | fields}})
        phone.device.packets.append({"timestamp": end, "frame_timeline_event": {"frame_end": cookie}})

    def verdict(jank: int, on_time: bool) -> Fields:
        present = _ON_TIME if jank == _NO_JANK else _LATE
        return {"jank_type": jank, "present_type": present, "on_time_finish": int(on_time), "prediction_type": 1}

    end = phone.render.now + 300_000
    late = end > vsync + period
    harmless = phone.random.choices((_NO_JANK, _BUFFER_STUFFING, _PREDICTION_ERROR), (85, 12, 3))[0]
    jank = _APP_LATE if late else _COMPOSITOR_LATE if compositor_delay else harmless
    display = {"token": next(phone.device.ids), "pid": phone.compositor.pid}
    layer = f"TX - {phone.main.process}/{phone.main.process}.MainActivity#0"
    surface = {"token": token, "display_frame_token": display["token"], "pid": phone.main.pid, "layer_name": layer}
    span("expected_surface_frame_start", vsync, vsync + period, surface)
    span("actual_surface_frame_start", start, end, surface | verdict(jank, not late))
    latch = vsync + period * (1 + (end - vsync) // period)
    span("expected_display_frame_start", latch, latch + period, display)
    own = verdict(_COMPOSITOR_LATE if compositor_delay else _NO_JANK, not compositor_delay)
    span("actual_display_frame_start", latch, latch + period * 9 // 10 + compositor_delay, display | own)


def scroll(phone: Phone, cause: str | None, frames: int = 90) -> list[str]:
    main, random = phone.main, phone.random
    period_ms = 1000 / (120 if cause == "high_refresh_rate" else random.choice((60, 60, 90, 120)))
    period = int(period_ms * MS)
    plan: dict[int, tuple[str, float]] = {}
    if cause:
        bad = random.sample(range(frames), random.randint(8, 16))
        ms = random.uniform(8, 11) if cause == "high_refresh_rate" else random.uniform(25, 70)
        plan = {number: (cause, ms * random.uniform(0.85, 1.15)) for number in bad[2:]}
        # The worst single frame may well have another cause.
        others = [name for name in DELAYS if name not in (cause, "cpu_work")]
        plan |= {number: (random.choice(others), ms * random.uniform(0.6, 1.8)) for number in bad[:2]}
    words: list[str] = []
    # The delay may be outside the frame, which then starts late and looks short.
    between_frames = bool(cause) and random.random() < 0.3
    vsync = main.now + 50 * MS
    for number in range(frames):
        phone.vsync.wake(vsync)
        phone.vsync.mark("C", "VSYNC-app", number % 2)
        main.wake(phone.vsync.now, by=phone.vsync)
        main.work(f"deliverInputEvent src=0x1002 eventTimeNano={vsync - 4 * MS} id={hex(next(phone.device.ids))}", 0.1)
        planted, ms = plan.get(number, (None, 0))
        if between_frames and planted == cause and planted in DELAYS:
            with main.section("android.os.Handler: com.example.Ticker"):
                said = DELAYS[planted](phone, ms)
            _frame(phone, period_ms, vsync)
        else:
            said = _frame(phone, period_ms, vsync, planted, ms)
        words = said if planted and planted == cause else words
        vsync += period * (1 + (phone.render.now - vsync) // period)
    return words


def anr(phone: Phone, cause: str) -> list[str]:
    main, worker, system, random = phone.main, phone.worker, phone.system, phone.random
    subject, timeout_ms = random.choice(
        (
            (f"Input dispatching timed out (5e1 {main.process}/.MainActivity is not responding. Waited 5000ms)", 5000),
            (f"Broadcast of Intent {{ act=com.example.SYNC flg=0x10000010 cmp={main.process}/.Receiver }}", 10_000),
            (f"executing service {main.process}/.SyncService", 20_000),
        )
    )
    main.wake(main.now + 200 * MS)
    expiry = main.now + (timeout_ms + 5) * MS
    main.mark("B", "android.os.Handler: com.example.Dispatcher")
    for delay in _distractors(phone, cause, timeout_ms * 0.4):
        delay()
    if cause == "deadlock":
        worker.wake(main.now)
        for waiter, owner in ((worker, main), (main, worker)):
            waiter.mark("B", waiter.contention(owner, f"com.example.{phone.name(owner.name)}"))
            waiter.block()
        words = [worker.name]
    else:
        words = DELAYS[cause](phone, timeout_ms)
        main.mark("E")
    system.wake(expiry)
    # Before Android 13 the trace has no report of the ANR, only the stall.
    if phone.sdk >= 33:
        system.mark("C", f"ErrorId:{main.process} {main.pid}#0b5e-41", 1)
        system.mark("C", f"Subject(for ErrorId 0b5e-41):{subject}", 1)
    system.work("appNotResponding", 3)
    return words
