"""Small traces in the shapes that Chrome records, each with one thing that holds up the page."""

import json

import pytest

from gateway.synthetic import recording
from tests.analysis.surveying import ask, cells, gaps, problems

pytestmark = pytest.mark.anyio

PAGE, MAIN = "https://example.test/", 7


def event(name, ms, length=None, tid=MAIN, **data):
    shape = {"ph": "I"} if length is None else {"ph": "X", "dur": length * 1000}
    return {"name": name, "cat": "devtools", "ts": ms * 1000, "pid": 1, "tid": tid, "args": {"data": data}} | shape


def request(key, start, end, **data):
    return [
        event("ResourceSendRequest", start, requestId=key, url=PAGE + key, **data),
        event("ResourceReceiveResponse", end - 1, requestId=key),
        event("ResourceFinish", end, requestId=key),
    ]


def page(answered_ms=120, first_ms=3200):
    return [
        event("navigationStart", 100, navigationId="N", documentLoaderURL=PAGE, isLoadingMainFrame=True),
        *request("N", answered_ms - 1, answered_ms + 1),
        event("firstContentfulPaint", first_ms, navigationId="N"),
        event("largestContentfulPaint::Candidate", 3200, navigationId="N"),
    ]


def trace(events):
    named = {"name": "thread_name", "ph": "M", "pid": 1, "tid": MAIN, "args": {"name": "CrRendererMain"}}
    return json.dumps([named, *events]).encode()


SCRIPT = [event("RunTask", 200, 2900), event("EvaluateScript", 201, 2898, url=PAGE + "app.js")]
LOADS = {
    "server": (page(answered_ms=3100), 3000, "server"),
    "blocking_request": (page() + request("site.css", 150, 2650, renderBlocking="blocking"), 2500, "site.css"),
    # The beacon is as long, but ended too early to be what the paint waited for.
    "late_request": (page(first_ms=200) + request("beacon", 130, 2900) + request("a.png", 400, 3150), 2750, "a.png"),
    # The style sheet only looks slow: the task kept its end from being noted.
    "long_tasks": (page() + SCRIPT + request("site.css", 150, 3110, renderBlocking="blocking"), 2900, "app.js"),
}


@pytest.mark.parametrize("cause", LOADS)
async def test_a_slow_load_leads_with_its_cause(open_trace, cause):
    events, ms, word = LOADS[cause]
    first, *rest = problems(await ask(await open_trace(trace(events)), "Why is this slow?"))
    assert (first.cause, first.explained_ms) == (cause, ms) and word in first.title + first.description
    assert [finding.cause for finding in rest] == ["page_load"]


@pytest.mark.parametrize("question", ["Which network request is slow?", "Why is it so slow to open?", "为什么卡"])
async def test_a_question_in_androids_words_still_gets_the_cause(open_trace, question):
    answer = await ask(await open_trace(trace(LOADS["blocking_request"][0])), question)
    assert (answer.scene, answer.findings[0].cause) == ("page_load", "blocking_request")


async def test_an_iframe_is_no_navigation_and_missing_requests_are_said(open_trace):
    events = [each for each in page() if "Resource" not in each["name"]]
    events += [event("navigationStart", 300, navigationId="ad", isLoadingMainFrame=False)]
    events += [event("firstContentfulPaint", 9000, navigationId="ad")]
    answer = await ask(await open_trace(trace(events)), "LCP")
    assert (cells(answer, "navigations")["navigations"], gaps(answer)) == (1, ["page_requests"])


async def test_a_recent_protobuf_trace_has_its_load_and_its_nested_task(open_trace):
    main, metrics, begin, end, instant = 1, 2, 1, 2, 3

    def packet(ms, track, kind, **fields):
        return {"timestamp": ms * 10**6, "track_event": {"track_uuid": track, "type": kind, **fields}}

    data = [{"name": "data", "dict_entries": [{"name": "navigationId", "string_value": "N"}]}]
    packets = [
        {"track_descriptor": {"uuid": main, "thread": {"pid": 1, "tid": MAIN, "thread_name": "CrRendererMain"}}},
        {"track_descriptor": {"uuid": metrics, "name": "PageLoad"}},
        packet(100, metrics, begin, name="PageLoadMetrics.NavigationToFirstContentfulPaint"),
        packet(150, main, begin, name="ThreadController active"),
        packet(200, main, begin, name="ThreadControllerImpl::RunTask", categories=["toplevel"]),
        packet(3000, main, end),
        packet(3200, main, instant, name="firstContentfulPaint", debug_annotations=data),
        packet(3200, metrics, end),
        packet(3300, main, end),
    ]
    answer = await ask(await open_trace(recording.serialise(recording.build(packets))))
    assert (answer.findings[0].cause, answer.findings[0].explained_ms) == ("long_tasks", 2800)
    assert cells(answer, "page_load")["fcp_ms"] == 3100


async def test_a_slow_click_names_its_handler_and_the_layouts_it_forced(open_trace):
    def timing(kind, ms, start, end, interaction=1):
        data = {"type": kind, "timeStamp": ms, "processingStart": start, "processingEnd": end}
        span = event("EventTiming", ms, interactionId=interaction, **data) | {"id": kind}
        return [span | {"ph": "b"}, span | {"ph": "e", "ts": 1_730_000, "args": {}}]

    events = [*timing("pointerover", 500, 501, 502, 0), *timing("pointerdown", 999, 1001, 1002)]
    events += timing("click", 1000, 1010, 1710)
    events += [event("RunTask", 1005, 710), event("FunctionCall", 1011, 690, functionName="onBuy", url=PAGE)]
    events += [event("Layout", 1020 + 60 * turn, 50) for turn in range(10)]
    answer = await ask(await open_trace(trace(events)), "Why is the click slow?")
    click = cells(answer, "web_input")
    assert [click[name] for name in ("event", "latency_ms", "delivery_ms", "handling_ms")] == ["click", 730, 10, 700]
    assert (click["function"], click["layout_ms"], answer.findings[0].severity) == ("onBuy", 500, "high")
    assert gaps(answer) == ["scheduling"]
