"""What the skills alone must say of real traces. The right values were worked out independently of them."""

import re

import pytest

from gateway.analysis.timeline import scenes
from tests.analysis.surveying import ask, cells, gaps, library, problems, runner, text

pytestmark = pytest.mark.anyio

BENCHMARK_APP = "androidx.benchmark.integration.macrobenchmark.target"


@pytest.fixture(scope="module")
async def warm_start(open_trace, real_trace):
    return await open_trace(real_trace("api32_startup_warm.perfetto-trace"))


@pytest.fixture
def load(open_trace, real_trace):
    return lambda name: open_trace(real_trace(name))


async def test_a_warm_start_is_mostly_one_sleep(warm_start):
    answer = await ask(warm_start, "Why was startup slow?")
    first, second = answer.findings[:2]
    assert (answer.scene, answer.confident, answer.covered) == ("startup", True, True)
    assert (first.cause, first.explained_ms, first.severity) == ("sleep", 100.2, "high")
    assert "Most of the time is the app's own" in text(answer)
    assert "performResume" in first.title and "156.5 ms warm start" in first.title
    assert "not running" in first.recommendations[0]
    assert (second.cause, second.explained_ms) == ("binder", 23.8)
    launch = cells(answer, "launch")
    assert launch["package"] == BENCHMARK_APP
    measures = ("launch_ms", "initial_display_ms", "full_display_ms", "sleeping_ms", "running_ms")
    assert [launch[name] for name in measures] == [156.5, 154.6, 659.6, 140.5, 13.6]


@pytest.mark.parametrize("question", ["", "这个 trace 有什么问题？"])
async def test_a_vague_question_gets_the_sleep_and_every_number_is_a_cell(warm_start, question):
    answer = await ask(warm_start, question)
    assert [finding.cause for finding in problems(answer)] == ["sleep"] == [answer.findings[0].cause]
    assert cells(answer, "no_anr")["reports"] == "recorded"
    tables = {evidence.meta.evidence_ref_id: evidence.data for evidence in answer.evidence}
    for finding in answer.findings:
        prose = re.sub("`[^`]*`", "", f"{finding.title} {finding.description}")
        numbers = {float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*(?:\.\d+)?", prose)}
        assert numbers <= set(tables[finding.evidence_refs[0]].rows[finding.row]), finding.title


async def test_each_tables_sql_gives_its_rows_on_a_fresh_engine(warm_start, load):
    answer = await ask(warm_start, "Why was startup slow?")
    fresh = await load("api32_startup_warm.perfetto-trace")
    for evidence in answer.evidence:
        assert (await fresh.query(evidence.meta.sql)).rows == evidence.data.rows


async def test_the_timeline_has_the_warm_start(warm_start):
    starts = [scene for scene in await scenes(library(), runner(warm_start)) if scene.type.endswith("_start")]
    assert [(s.type, s.duration_ms, s.app_package) for s in starts] == [("warm_start", 156.5, BENCHMARK_APP)]


async def test_a_trace_cut_short_says_so_and_is_still_analysed(open_trace, real_trace, warm_start):
    whole = real_trace("api32_startup_warm.perfetto-trace").read_bytes()
    answer = await ask(await open_trace(whole[: len(whole) * 97 // 100]), "Why was startup slow?")
    assert {"cut_short", "sleep"} <= {finding.cause for finding in problems(answer)}
    # Each core's events end at a different time, which must not read as a thread that never got a core.
    early = await ask(await open_trace(whole[: len(whole) * 30 // 100]), "Why was startup slow?")
    assert [finding.cause for finding in problems(early)] == ["cut_short"] and "at least" in text(early)
    assert "cut short" not in text(await ask(warm_start, "Why was startup slow?"))


@pytest.mark.parametrize("name", ["catapult_chromeos_system_trace.json", "leakcanary_leak_service_binder.hprof"])
async def test_other_formats_say_when_they_are_cut_short(open_trace, real_trace, name):
    whole = real_trace(name).read_bytes()
    assert "cut short" not in text(await ask(await open_trace(whole)))
    assert "cut short" in text(await ask(await open_trace(whole[: len(whole) // 2])))


async def test_buffer_stuffing_is_not_counted_as_missed_frames(load):
    engine = await load("nowinandroid.perfetto-trace")
    answer = await ask(engine)
    app = cells(answer, "frames")
    assert app["package"] == "com.google.samples.apps.nowinandroid.demo"
    measures = ("frames", "missed", "deadline_ms", "longest_ms", "worst_overrun_ms", "stuffed")
    assert [app[name] for name in measures] == [739, 16, 16.6, 75.4, 108.0, 45]
    assert answer.scene == "scrolling" and "16 of 739" in answer.findings[0].description
    assert "ANR reports were not recorded" in text(answer)
    assert {"scheduling", "launch_events"} <= set(gaps(answer))

    startup = await ask(engine, "Why was startup slow?")
    assert [finding.scene for finding in startup.findings] == ["quality"]
    assert "cannot be measured" in startup.gaps[0].message
    assert "atrace_categories" in startup.gaps[0].config and "perfetto" in startup.gaps[0].command


async def test_a_static_list_holds_two_destroyed_services_and_a_live_one(load):
    answer = await ask(await load("leakcanary_leak_service_binder.hprof"))
    leak = cells(answer, "leak")
    assert [finding.cause for finding in problems(answer)] == ["leak"]
    assert leak["holder"] == "com.example.leakcanary.LeakyService.leakAllTheBinders"
    assert (leak["held_by"], leak["instances"], leak["destroyed"], leak["live"]) == ("static", 3, 2, 1)
    assert "MyBinder.service" in leak["path"]


async def test_the_busiest_thread_is_not_the_idle_task(load):
    answer = await ask(await load("ms_test_trace.perfetto-trace"))
    thread = cells(answer, "busy_thread")
    assert answer.findings[0].cause == "busy_thread"
    assert (thread["thread"], thread["tid"], thread["cpu_ms"]) == ("dhd_rpm_state_t", "547", 319.5)
    assert cells(answer, "contents")["sched_rows"] == 15267


async def test_counters_give_the_largest_process_and_name_no_leak(load):
    answer = await ask(await load("ms_androidBasicMemory.pftrace"), "Is there a memory leak?")
    largest = cells(answer, "peak_rss")
    assert (largest["process"], largest["peak_rss"]) == ("system_server", 428_122_112)
    assert not problems(answer) and "no leak can be named" in answer.gaps[0].message


async def test_samples_and_layer_frames(load):
    answer = await ask(await load("ms_cpu_sampling_not_scoped.pftrace"))
    samples = list(cells(answer, "samples").values())
    assert samples == [742, 684, "/system/bin/traced_perf", 140, "com.android.chrome", 130]
    assert "96 of 161 frames" in text(answer) and answer.findings[0].cause == "cpu_starvation"


async def test_page_loads(load):
    answer = await ask(await load("page_loads.pftrace"))
    table = next(e.data for e in answer.evidence if e.meta.evidence_ref_id == "page_load.navigations")
    columns = dict(zip(table.columns, zip(*table.rows, strict=True), strict=True))
    assert columns["fcp_ms"] == (950, 888, 1031, 539, 475, 763, 1005, 900)
    assert columns["lcp_ms"] == (950, 888, 1132, 539, 475, 852, 1005, None)
    assert "Of 8 navigations" in answer.findings[0].title
    assert [finding.cause for finding in answer.findings].count("page_load") == 8


async def test_atrace_text_shows_only_the_ui_thread(load):
    answer = await ask(await load("flashlight_sample-atrace-output.txt"), "Is there jank?")
    app = cells(answer, "frames")
    assert (app["frames"], app["missed"], app["longest_ms"]) == (158, 0, 0.787)
    assert "UI thread is not slow" in text(answer)
    assert gaps(answer) == ["frame_timeline", "render_thread", "scheduling"]


async def test_unclosed_slices_are_counted(load):
    contents = cells(await ask(await load("catapult_main_thread_has_unclosed_slices.json")), "contents")
    assert (contents["slices"], contents["unclosed_slices"]) == (1684, 4)


async def test_an_unparsed_event_is_reported(load):
    answer = await ask(await load("catapult_webview.json.gz"))
    assert (cells(answer, "contents")["slices"], cells(answer, "unparsed")["events"]) == (8695, 1)


@pytest.mark.parametrize("question", ["", "Why is the GPU slow?"])
async def test_gpu_kernels_are_not_where_the_time_goes(load, question):
    answer = await ask(await load("hta_alexnet.json.gz"), question)
    assert list(cells(answer, "gpu_kernel").values()) == [
        *("ampere_sgemm_32x32_sliced1x4_tn", 6, 2.621),
        *(10.7, 43458.9, "idle"),
    ]
    assert "`cudaDeviceGetStreamPriorityRange` takes 29,927.4 ms" in answer.findings[0].title


async def test_perf_script_text_keeps_its_last_sample(load):
    answer = await ask(await load("ms_perf.data.txt"))
    assert cells(answer, "samples")["samples"] == 102
    assert "native_safe_halt" not in text(answer)


async def test_collapsed_stacks_are_not_empty(load):
    answer = await ask(await load("speedscope_vertx_collapsed.txt"))
    top = cells(answer, "hot_function")
    assert not answer.empty and cells(answer, "samples")["samples"] == 285
    assert (top["function"], top["samples"]) == ("hypercall_page_[k]", 23)


@pytest.mark.parametrize("name", ["catapult_android_systrace.txt", "catapult_chromeos_system_trace.json"])
async def test_a_trace_that_loads_as_empty_is_never_called_healthy(load, name):
    answer = await ask(await load(name), "Is there jank?")
    assert answer.empty
    assert [finding.title for finding in answer.findings] == ["Nothing could be read from this trace"]
