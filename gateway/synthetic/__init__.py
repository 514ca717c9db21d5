"""Seeded synthetic Android traces, each with one planted cause among distractors, or with none."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.analysis.evidence import Finding
from gateway.errors import BadInput
from gateway.synthetic import recording, scenes
from gateway.synthetic.device import MS
from gateway.synthetic.memory import use_memory
from gateway.synthetic.phone import Phone

_WAITS = ("sleep", "lock", "binder", "thread_wait", "io", "gc", "cpu_starvation", "slow_core", "cpu_work")
_BY_SCENE = {
    "startup": (*_WAITS, "class_loading", "inflate"),
    "scrolling": (*_WAITS, "layout", "render_thread", "gpu", "high_refresh_rate", "surfaceflinger"),
    "anr": ("lock", "deadlock", "binder", "sleep", "io", "cpu_work"),
    "memory": ("memory_growth", "gc_churn", "low_memory_kill", "leak"),
}
#: `SCENE.CAUSE`, where CAUSE is the `Finding.cause` that should rank first.
CAUSES = tuple(f"{scene}.{cause}" for scene, causes in _BY_SCENE.items() for cause in causes)
_QUESTIONS = {
    "startup": ("Why was startup slow?", "The app takes ages to launch. Why?", "启动为什么这么慢？"),
    "scrolling": ("Why is scrolling janky?", "What makes the list stutter?", "滑动为什么卡顿？"),
    "anr": ("What caused the ANR?", "Why did the app stop responding?", "应用为什么无响应？"),
    "memory": ("Is there a memory problem?", "内存有什么问题？"),
}
_VAGUE = ("What is wrong here?", "这个 trace 有什么问题？")
_NUMBERED = re.compile(r"(doFrame |DrawFrames |eventTimeNano=)(\d+)")


@dataclass(frozen=True)
class Case:
    trace: bytes
    question: str
    #: Both None for a healthy trace.
    scene: str | None
    cause: str | None
    #: What a right answer mentions, in any case; `a|b` is either.
    expected: list[str]

    def is_answered_by(self, findings: list[Finding]) -> bool:
        """The first finding is the planted cause, as a problem, with its names; or, if healthy, none is a problem."""
        if self.cause is None:
            return all(finding.severity == "info" for finding in findings)
        if not findings or findings[0].severity == "info":
            return False
        first = findings[0]
        text = f"{first.title} {first.description}".lower()
        named = all(any(word in text for word in words.lower().split("|")) for words in self.expected)
        return named and (first.scene, first.cause) == (self.scene, self.cause)


def make(cause: str | None, seed: int) -> Case:
    """A trace with one of CAUSES planted in it, or a healthy one. The same arguments give the same bytes."""
    if cause is not None and cause not in CAUSES:
        raise BadInput("UNKNOWN_CAUSE", f"No planted cause is called {cause!r}.", f"Use one of {', '.join(CAUSES)}.")
    scene, _, planted = (cause or "").partition(".")
    phone = Phone(seed)
    if planted == "surfaceflinger":
        phone.sdk = max(phone.sdk, 33)  # Only the frame timeline shows it.
    # Every trace has a launch and a scroll, healthy unless they hold the cause.
    words = scenes.launch(phone, planted if scene == "startup" else None)
    words += scenes.scroll(phone, planted) if scene == "scrolling" else scenes.scroll(phone, None, frames=30)
    if scene == "anr":
        words += scenes.anr(phone, planted)
    elif scene in ("memory", ""):
        words += use_memory(phone, planted or None)
    phone.background(max(thread.now for thread in phone.device.threads))
    question = phone.random.choice(_QUESTIONS.get(scene, ()) + _VAGUE)
    return Case(recording.record(phone.device, phone.sdk), question, scene or None, planted or None, words)


def write_large(path: Path, megabytes: float, seed: int = 0) -> None:
    """A launch held up by a lock, then the same busy, janky scroll over and over until the file is this large."""
    first, later = Phone(seed), Phone(seed, start_s=110)
    first.sdk = later.sdk = 34
    scenes.launch(first, "lock")
    scenes.scroll(later, "binder", frames=300)
    later.background(later.main.now, bursts=4000)
    period = max(thread.now for thread in later.device.threads) - later.device.start + MS
    head = recording.build([*recording.opening(later.device, 34), *recording.body(first.device)])
    repeated = recording.build(recording.body(later.device))
    events = [event for packet in repeated[0].packet for event in packet.ftrace_events.event]
    frames = [event.print for event in events if _NUMBERED.search(event.print.buf)]
    step = next(later.device.ids)
    with path.open("wb") as file:
        file.write(recording.serialise(head))
        while True:
            file.write(recording.serialise(repeated))
            if file.tell() >= megabytes * 1e6:
                break
            for event in events:
                event.timestamp += period
            _renumber(frames, repeated[1].packet, period, step)
        file.write(recording.serialise(recording.build([recording.CLOSING])))


def _renumber(frames: list[Any], timeline: list[Any], period: int, step: int) -> None:
    """Frames are matched by their numbers, and input events carry their time, so each repeat needs new ones."""
    for marker in frames:
        marker.buf = _NUMBERED.sub(lambda m: f"{m[1]}{int(m[2]) + (period if '=' in m[1] else step)}", marker.buf)
    for packet in timeline:
        packet.timestamp += period
        ((_, event),) = packet.frame_timeline_event.ListFields()
        for name in ("cookie", "token", "display_frame_token"):
            if getattr(event, name, 0):
                setattr(event, name, getattr(event, name) + step)
