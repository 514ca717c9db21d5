from pathlib import Path

import pytest

from gateway.analysis.evidence import Scope
from gateway.analysis.skill import SkillResult
from gateway.analysis.survey import language_of, route, survey
from gateway.errors import BadInput
from tests.analysis.surveying import ask, gaps, library, runner, text

EXAMPLE = Path(__file__).parents[2] / "examples" / "slow_startup.perfetto-trace"
QUESTIONS = {
    "startup": [
        "Why was startup slow?",
        "It takes ages to open",
        "What is the TTID?",
        "冷启动为什么慢",
        "why is com.foo.battery slow to start",
    ],
    "scrolling": ["The list stutters", "How many frames were dropped?", "It feels laggy", "滑动掉帧", "页面很卡"],
    "anr": ["What caused the ANR?", "The app isn't responding", "It froze", "分析一下ANR原因", "应用卡死了"],
    "memory": ["Is there a leak?", "Which process has the highest RSS?", "Why was my app killed?", "内存泄漏了吗"],
    "cpu": ["Which thread is busiest?", "What are the hot functions?", "CPU占用高"],
    "interaction": ["Taps feel slow", "点击响应慢"],
    "io": ["Is it waiting on I/O?", "磁盘读写慢吗"],
    "power": ["What drains the battery?", "为什么耗电"],
    "network": ["Who uses the most network traffic?", "哪个应用流量最多"],
    "page_load": ["How fast did the pages load?", "What is the LCP?", "网页加载慢"],
    "blocking": ["Which binder calls are slow?", "Any lock contention?", "主线程在等什么"],
    "general": ["Where does the time go?", "What is the top GPU kernel?", "时间都花在哪了"],
}


@pytest.mark.parametrize(("scene", "question"), [(scene, q) for scene, each in QUESTIONS.items() for q in each])
def test_a_question_reaches_its_scene(scene, question):
    assert route(library(), question) == [scene]


@pytest.mark.parametrize("question", ["", "Why is it slow?", "有什么问题？", "Is the ratio odd?", "a." * 50_000])
def test_a_vague_question_names_no_scene(question):
    assert route(library(), question) == []


def test_the_language_is_the_questions():
    assert (language_of("为什么 startup 慢"), language_of("Pourquoi ça rame ?")) == ("zh-CN", "en")


@pytest.fixture(scope="module")
async def example(open_trace):
    return await open_trace(EXAMPLE)


@pytest.mark.anyio
async def test_a_question_runs_only_its_scenes_skills(example):
    ran = []

    async def run(skill, params):
        ran.append(skill)
        return await runner(example)(skill, params)

    answer = await survey(library(), run, "Why was startup slow?", Scope())
    assert ran == ["overview", "startup"] and answer.covered
    assert not (await ask(example, "How many classes load during startup?")).covered


@pytest.mark.anyio
async def test_a_launch_that_binder_and_the_system_take_half_of_between_them_is_not_called_the_apps_own(example):
    assert "the app's own" not in text(await ask(example, "Why was startup slow?"))


@pytest.mark.anyio
async def test_a_guess_at_the_scene_gives_way_but_a_named_one_does_not(example):
    guessed = await ask(example, "Why is this page slow?")
    assert (guessed.scene, guessed.findings[0].cause, gaps(guessed)[0]) == ("startup", "binder", "browser_events")
    named = await ask(example, "Why is the LCP slow?")
    assert (named.scene, gaps(named)) == ("page_load", ["browser_events"])
    assert guessed.stands_in and not named.stands_in


@pytest.mark.anyio
async def test_one_failing_skill_is_reported_and_the_rest_go_on(example):
    async def run(skill, params):
        failed = SkillResult(skill_id=skill, error="no such column")
        return failed if skill == "scrolling" else await runner(example)(skill, params)

    answer = await survey(library(), run, "", Scope())
    assert answer.errors == {"scrolling": "no such column"} and not answer.covered
    assert answer.findings[0].cause == "binder"


@pytest.mark.anyio
async def test_a_package_narrows_the_analysis(example):
    own = await ask(example, "Why is org.sample.reader slow to start?")
    assert own.findings[0].cause == "binder"
    assert [(i.target, i.status, len(i.processes)) for i in own.identities] == [("org.sample.reader", "resolved", 1)]
    other = await ask(example, "", package="com.example.backup")
    assert "org.sample.reader" not in str(other.findings) and "launches" in gaps(other)


@pytest.mark.anyio
@pytest.mark.parametrize("package", ["com.absent.app", "x' OR '1'='1", "$apps :package *"])
async def test_a_package_that_is_absent_lists_those_that_are_there(example, package):
    answer = await ask(example, "Why was startup slow?", package=package)
    assert [finding.cause for finding in answer.findings] == ["package_not_found", "contents"]
    assert package in answer.findings[0].title and "org.sample.reader" in answer.findings[0].description
    assert answer.identities[0].status == "not_found"


@pytest.mark.anyio
async def test_an_absent_package_in_the_question_is_said_first(example):
    answer = await ask(example, "Why is com.absent.app slow to start?")
    assert [finding.cause for finding in answer.findings[:2]] == ["package_not_found", "binder"]


@pytest.mark.anyio
async def test_a_time_range_narrows_the_analysis(example):
    disk = next(finding for finding in (await ask(example, "startup")).findings if finding.cause == "io")
    within = await ask(example, "startup", start_ns=disk.start_ts, end_ns=disk.end_ts)
    timed = [(finding.cause, finding.explained_ms) for finding in within.findings if finding.explained_ms]
    assert timed == [("io", round((disk.end_ts - disk.start_ts) / 1e6, 1))]
    assert gaps(await ask(example, "startup", start_ns=disk.end_ts + 10**9)) == ["launches"]
    with pytest.raises(BadInput, match="outside the trace, which runs from 100000000000"):
        await ask(example, "startup", start_ns=0, end_ns=10**9)
