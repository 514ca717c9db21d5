"""Profiles and traces of programs that are not Android apps, in the shapes that their tools write."""

import gzip
import json

import pytest

from gateway.analysis.conclusion import unanswered
from tests.analysis.surveying import ask, cells, gaps, problems

pytestmark = pytest.mark.anyio


def collapsed(stacks):
    return "".join(f"{stack} {samples}\n" for stack, samples in stacks.items()).encode()


def pprof(measures, stacks):
    """`measures` are `type/unit`. A stack is its frames from the root, and `a+b` has `b` inlined in `a`."""
    strings, functions, frames = {"": 0}, {}, {}

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def message(*fields):
        return b"".join(
            varint(tag << 3) + varint(value)
            if isinstance(value, int)
            else varint(tag << 3 | 2) + varint(len(value)) + value
            for tag, value in fields
        )

    def string(text):
        return strings.setdefault(text, len(strings))

    def numbered(known, name):
        return known.setdefault(name, len(known) + 1)

    fields = [(1, message(*enumerate(map(string, measure.split("/")), 1))) for measure in measures]
    for stack, values in stacks.items():
        places = [numbered(frames, frame) for frame in reversed(stack.split(";"))]
        fields.append((2, message((1, b"".join(map(varint, places))), (2, b"".join(map(varint, values))))))
    fields.append((3, message((1, 1), (5, string("program")))))
    for frame, id in frames.items():
        lines = [(4, message((1, numbered(functions, name)))) for name in reversed(frame.split("+"))]
        fields.append((4, message((1, id), (2, 1), (3, id), *lines)))
    fields += [(5, message((1, id), (2, string(name)))) for name, id in functions.items()]
    return gzip.compress(message(*fields, *((6, text.encode()) for text in strings)))


def spans(*rows, process="tool"):
    """Each row is (name, tid, start in ms, length in ms, args); the main thread's tid is 1."""
    events = [{"name": "process_name", "ph": "M", "pid": 1, "args": {"name": process}}]
    for name, tid, ms, length, args in rows:
        events.append(
            {"name": name, "ph": "X", "pid": 1, "tid": tid, "ts": ms * 1000, "dur": length * 1000, "args": args}
        )
    return json.dumps(events).encode()


async def test_the_hot_function_leads_with_its_caller_and_idle_samples_do_not_count(open_trace):
    stacks = {"(root);(idle)": 900, "main;copyFrames;memcpy": 70, "main;save;memcpy": 10, "main;save": 20}
    answer = await ask(await open_trace(collapsed(stacks)))
    top = cells(answer, "hot_function")
    assert answer.findings[0].cause == "hot_function"
    assert (top["function"], top["share_pct"], top["caller"]) == ("memcpy", 80, "copyFrames")


async def test_where_no_function_stands_out_the_call_above_them_does(open_trace):
    stacks = {f"main;validate;compile;step{number}": 8 for number in range(10)} | {"main;encode": 20}
    answer = await ask(await open_trace(collapsed(stacks)))
    assert answer.findings[0].cause == "hot_path"
    assert list(cells(answer, "hot_path").values()) == ["compile", 80, "main → validate → compile"]


async def test_samples_without_names_say_how_to_get_them(open_trace):
    assert "function_names" in gaps(await ask(await open_trace(collapsed({"main;[unknown]": 9, "main;f": 1}))))
    assert "function_names" not in gaps(await ask(await open_trace(collapsed({"main;[unknown]": 1, "main;f": 9}))))


async def test_a_heap_profile_is_ranked_by_bytes_in_use_and_is_no_cpu_profile(open_trace):
    measures = ["alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes"]
    stacks = {"main;makeIds": (9000, 72_000, 10, 80), "main;loadImages": (5, 60_000, 4, 50_000)}
    answer = await ask(await open_trace(pprof(measures, stacks)))
    assert list(cells(answer, "unreleased_memory").values())[2:] == ["loadImages", 50_000, 60_000]
    assert answer.scene == "memory" and all(finding.scene != "cpu" for finding in answer.findings)


async def test_a_mutex_profile_is_ranked_by_delay_and_names_the_inlining_caller(open_trace):
    stacks = {"main;bump+Unlock": (400, 1000), "main;saveOrder+Unlock": (4, 3_000_000), "main;wake": (900, 50)}
    answer = await ask(await open_trace(pprof(["contentions/count", "delay/nanoseconds"], stacks)))
    assert answer.findings[0].title == "`Unlock` accounts for 3,001,000 `nanoseconds` of `delay`"
    assert cells(answer, "hot_function")["caller"] == "saveOrder"


async def test_workers_that_wait_for_work_are_not_where_the_time_goes(open_trace):
    workers = [("_thread.lock.acquire", tid, 1, 1400, {}) for tid in (2, 3)]
    main = [("find", 1, 1, 1000, {}), ("_thread.lock.acquire", 1, 1001, 300, {})]
    answer = await ask(await open_trace(spans(*main, *workers)))
    own = [(finding.symbols, finding.explained_ms) for finding in answer.findings if finding.cause == "self_time"]
    assert own == [(["find"], 1000), (["_thread.lock.acquire"], 300)]
    assert cells(answer, "background_wait")["self_ms"] == 2800


async def test_clangs_totals_are_not_slices_and_a_call_says_what_it_was_for(open_trace):
    rows = [("Source", 1, 1, 90, {"detail": "regex"}), ("Source", 1, 95, 10, {"detail": "map"})]
    answer = await ask(await open_trace(spans(*rows, ("Total Source", 2, 0, 101, {"count": 2, "avg ms": 50}))))
    top = cells(answer, "self_time")
    assert (top["phase"], top["share_pct"], top["detail"]) == ("Source", 100, "regex")


@pytest.mark.parametrize("question", ["Why is startup slow?", "Which function is slowest?", "Why is app.py slow?", ""])
async def test_a_script_is_no_android_app_and_still_gets_an_answer(open_trace, question):
    answer = await ask(await open_trace(spans(("load", 1, 1, 6000, {}), process="train.py")), question)
    assert not unanswered(answer.scene, answer.findings, answer.gaps) and not problems(answer)
    assert answer.findings[0].symbols == ["load"]


async def test_time_does_not_answer_a_question_about_memory(open_trace):
    answer = await ask(await open_trace(spans(("load", 1, 1, 60, {}))), "Is there a leak?")
    assert unanswered(answer.scene, answer.findings, answer.gaps).id == "heap_dump"
