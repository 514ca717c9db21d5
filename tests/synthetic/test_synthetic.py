"""A small sample of what benchmarks/accuracy.py measures."""

import runpy

import pytest

from gateway.analysis.evidence import Finding
from gateway.synthetic import CAUSES, make, write_large
from tests.analysis.surveying import ask, cells, problems
from tests.analysis.test_survey import EXAMPLE

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("seed", "cause"), list(enumerate([*CAUSES, None, None])))
async def test_the_planted_cause_ranks_first_and_health_raises_nothing(open_trace, seed, cause):
    case = make(cause, seed)
    engine = await open_trace(case.trace)
    answer = await ask(engine, case.question if cause else "")
    await engine.close()
    assert case.is_answered_by(answer.findings), answer.findings[:2]


def test_a_wrong_answer_is_not_accepted():
    case = make("startup.sleep", 1)
    fields = {"id": "x", "scene": "startup", "cause": "sleep", "severity": "high", "description": ""}
    right = Finding(title=case.expected[0], evidence_refs=[], **fields)
    assert case.is_answered_by([right]) and not make(None, 1).is_answered_by([right])
    for change in ({"cause": "lock"}, {"severity": "info"}, {"title": "somewhere else"}):
        assert not case.is_answered_by([right.model_copy(update=change), right])


def test_the_example_is_what_its_script_makes():
    script = runpy.run_path(str(EXAMPLE.with_name("make_slow_startup.py")))
    assert make(script["CAUSE"], script["SEED"]).trace == EXAMPLE.read_bytes()


async def test_a_large_trace_is_a_launch_and_repeats_of_one_scroll(open_trace, tmp_path):
    write_large(tmp_path / "large", 4)
    answer = await ask(await open_trace(tmp_path / "large"), "startup and jank")
    assert (tmp_path / "large").stat().st_size >= 4e6
    assert cells(answer, "frames")["frames"] == 1 + 2 * 300
    first = {finding.scene: finding.cause for finding in reversed(problems(answer))}
    assert first == {"startup": "lock", "scrolling": "binder"}
