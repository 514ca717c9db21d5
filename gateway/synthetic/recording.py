"""Turns what a device did into a Perfetto trace."""

from collections.abc import Iterable, Iterator
from typing import Any

from perfetto.trace_builder.proto_builder import TraceProtoBuilder

from gateway.synthetic.android_packets import PAYLOADS, trace_class
from gateway.synthetic.device import RUNNABLE, SMALL_CORES, Device, Fields, Thread

_EVENTS_PER_BUNDLE = 200
#: The recording service ends a finished trace with its statistics.
CLOSING: Fields = {"trace_stats": {"total_buffers": 1, "buffer_stats": [{"buffer_size": 1 << 26}]}}


def opening(device: Device, sdk: int) -> list[Fields]:
    processes = [{"pid": t.pid, "ppid": 1, "cmdline": [t.process]} for t in device.threads if t.tid == t.pid]
    threads = [{"tid": t.tid, "tgid": t.pid, "name": t.name} for t in device.threads]
    return [
        {"trace_config": {"buffers": [{"size_kb": 65536}], "unique_session_name": "synthetic"}},
        {"system_info": {"android_build_fingerprint": "synthetic/not-a-real-device", "android_sdk_version": sdk}},
        {"timestamp": device.start, "process_tree": {"processes": processes, "threads": threads}},
    ]


def body(device: Device) -> Iterator[Fields]:
    for thread in device.threads:
        if not thread.asleep:
            thread.block()
    for core in range(len(device.cores)):
        frequency = {"cpu_id": core, "state": 1_800_000 if core in SMALL_CORES else 2_800_000}
        events = [{"timestamp": device.start, "pid": 0, "cpu_frequency": frequency}, *_switches(device, core)]
        # Only a switch belongs to a core; the trace processor takes any other event's thread from the event.
        events += device.events if core == 0 else []
        events.sort(key=lambda event: event["timestamp"])
        for first in range(0, len(events), _EVENTS_PER_BUNDLE):
            yield {"ftrace_events": {"cpu": core, "event": events[first : first + _EVENTS_PER_BUNDLE]}}
    yield from device.packets


def _switches(device: Device, core: int) -> Iterator[Fields]:
    def switch(time: int, old: Thread | None, state: int, new: Thread | None) -> Fields:
        fields: Fields = {"prev_state": state}
        for side, thread in (("prev", old), ("next", new)):
            name, tid = (thread.name, thread.tid) if thread else (f"swapper/{core}", 0)
            fields |= {f"{side}_comm": name, f"{side}_pid": tid, f"{side}_prio": 120}
        return {"timestamp": time, "pid": fields["prev_pid"], "sched_switch": fields}

    turns = device.cores[core]
    for index, turn in enumerate(turns):
        if index == 0 or turns[index - 1].end < turn.start:
            yield switch(turn.start, None, RUNNABLE, turn.thread)
        follows = index + 1 < len(turns) and turns[index + 1].start == turn.end
        # A thread that moves to another core leaves this one first.
        yield switch(turn.end - 1, turn.thread, turn.state, turns[index + 1].thread if follows else None)


def build(packets: Iterable[Fields]) -> tuple[Any, Any]:
    """Two `Trace` messages with these packets: those that the trace builder knows, and Android's own."""
    builder = TraceProtoBuilder()  # type: ignore[no-untyped-call]
    android = trace_class()()
    for fields in packets:
        (builder.trace if PAYLOADS.isdisjoint(fields) else android).packet.add(trusted_packet_sequence_id=1, **fields)
    return builder.trace, android


def serialise(traces: Iterable[Any]) -> bytes:
    return b"".join(trace.SerializeToString() for trace in traces)


def record(device: Device, sdk: int) -> bytes:
    return serialise(build([*opening(device, sdk), *body(device)]) + build([CLOSING]))
