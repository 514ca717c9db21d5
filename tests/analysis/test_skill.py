import asyncio
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.analysis.library import load_library
from gateway.analysis.queries import literal
from gateway.analysis.skill import bind, run_skill
from gateway.analysis.wording import sentence
from gateway.errors import BadInput
from tests.analysis.surveying import library, runner
from tests.analysis.test_library import SQL, write
from tests.analysis.test_survey import EXAMPLE


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.integers(1 - 2**63, 2**63 - 1) | st.none())
def test_a_bound_value_comes_back_as_itself(value):
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(f"SELECT {literal(value)}").fetchall() == [(value,)]


@pytest.mark.parametrize(
    "params",
    [
        {"pakage": "a"},
        {"package": 7},
        {"package": "a\0b"},
        {"package": "a" * 1001},
        {"start_ns": "1; DROP TABLE slice"},
        {"start_ns": 1.5},
        {"start_ns": float("inf")},
        {"start_ns": 10**400},
        {"start_ns": 2**63},
        {"start_ns": 5, "end_ns": 5},
    ],
)
def test_bad_parameters_are_refused(params):
    with pytest.raises(BadInput):
        bind(library().skills["startup"], params)


def test_parameters_have_one_form_and_timestamps_keep_every_digit():
    given = {"package": None, "start_ns": str(2**53 + 1)}
    assert bind(library().skills["startup"], given) == {"start_ns": 2**53 + 1}


@given(st.text())
def test_a_name_stays_inside_its_backticks_and_is_never_a_template(name):
    line = sentence("In {name}[ after {gone}].", {"name": name, "gone": None}, {}, "en")
    assert line.startswith("In `") and line.endswith("`.") and line.count("`") == 2 and len(line.splitlines()) == 1


@pytest.fixture(scope="module")
async def example(open_trace):
    return await open_trace(EXAMPLE)


@pytest.mark.anyio
async def test_the_manuals_skill_runs_with_its_parameter(example, tmp_path):
    skill = load_library(write(tmp_path)).skills["slow_sections"]
    usual = await run_skill(skill, {"package": "system_server"}, example.query)
    assert "getAuthToken" in str(usual.findings) and usual.findings[0].severity == "low"
    assert (await run_skill(skill, {"min_ms": 10**6}, example.query)).findings == []


@pytest.mark.anyio
async def test_sql_that_fails_sets_the_error(example, tmp_path):
    skill = load_library(write(tmp_path, SQL, "s.name", "s.nmae")).skills["slow_sections"]
    assert "no such column: s.nmae" in (await run_skill(skill, {}, example.query)).error


@pytest.mark.anyio
async def test_interleaved_runs_agree_and_leave_no_tables(open_trace):
    engine = await open_trace(EXAMPLE)
    run = runner(engine)
    alone = await run("startup", {})
    first, other, second = await asyncio.gather(run("startup", {}), run("startup", {"end_ns": 5}), run("startup", {}))
    assert first == second == alone and other.findings == []
    assert (await engine.query("SELECT name FROM sqlite_master WHERE name GLOB '_smp*'")).rows == []


@pytest.mark.anyio
async def test_every_query_runs_even_where_its_checks_would_skip_it(example):
    for skill in library().skills.values():
        tables = {name: table.model_copy(update={"requires": []}) for name, table in skill.tables.items()}
        unchecked = skill.model_copy(update={"requires": [], "tables": tables})
        assert (await run_skill(unchecked, {}, example.query)).error is None
