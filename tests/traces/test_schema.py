import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import BadInput
from gateway.traces.schema import Schema
from tests.harness import TINY

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def engine(open_trace):
    return await open_trace(TINY)


@pytest.fixture(scope="module")
async def schema(engine):
    return await Schema.read(engine.query)


@pytest.mark.parametrize(
    ("sql", "module"),
    [
        ("SELECT count(*) FROM android_startups", "android.startup.startups"),
        ("select count(*) from slice, THREAD_SLICE;", "slices.with_context"),
        ("SELECT time_to_ms(5000000) -- of android_anrs", "time.conversion"),
        ("CREATE PERFETTO TABLE mine AS SELECT ts FROM android_anrs; SELECT count(*) FROM mine", "android.anrs"),
    ],
)
async def test_the_modules_that_a_query_uses_are_included(engine, schema, sql, module):
    prepared = schema.prepare(sql, 10)
    assert prepared.count("INCLUDE") == 1 and f"MODULE {module};" in prepared
    assert len((await engine.query(prepared)).rows) == 1


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 'android_anrs; LIMIT' /* thread_slice */",
        "WITH thread_slice AS (SELECT 1) SELECT * FROM thread_slice",
        "SELECT 1 AS android_anrs",
        "SELECT s.name AS n FROM slice s",
    ],
)
async def test_names_that_are_not_the_librarys_include_nothing(engine, schema, sql):
    assert "INCLUDE" not in schema.prepare(sql, 10)
    assert len((await engine.query(schema.prepare(sql, 10))).rows) == 1


async def test_a_statement_that_writes_rows_gets_no_limit(engine, schema):
    fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 50) INSERT INTO t SELECT i FROM n"
    await engine.query(schema.prepare("CREATE TABLE t(i); " + fill, 3))
    assert (await engine.query("SELECT count(*) FROM t")).rows == [[50]]


async def test_endless_rows_end_at_the_bound(engine, schema):
    sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n; -- all of them"
    table = await engine.query(schema.prepare(sql, 3), 3)
    assert (table.rows, table.truncated) == ([[1], [2], [3]], True)


@given(
    st.sampled_from(["", " ", "-- a 'note\n", "/* ; limit */"]),
    st.sampled_from(["a", "'x;--'", "'it''s'", "(SELECT 1 LIMIT 1)", '"b;c"', "[d--e]", "`limit`"]),
    st.sampled_from(["", " ORDER BY a DESC", " LIMIT 2", " limit (1+1)", " UNION ALL VALUES (9)"]),
    st.sampled_from(["", ";", " ;\r\n", " -- end", "; /* open"]),
)
def test_preparing_never_changes_the_rows(before, column, clause, after):
    db = sqlite3.connect(":memory:")
    db.execute('CREATE TABLE t AS SELECT value a, 1 "b;c", 2 "d--e", 3 "limit" FROM json_each(\'[1,2,3,4]\')')
    sql = f"{before}SELECT {column} FROM t{clause}{after}"
    assert db.execute(Schema([]).prepare(sql, 100)).fetchall() == db.execute(sql).fetchall()
    db.close()


@pytest.mark.parametrize(
    ("sql", "advice"),
    [("SELECT * FROM android_startup", "android_startups"), ("SELECT duration FROM slice", "slice has: id, ts, dur")],
)
async def test_errors_come_with_advice(engine, schema, sql, advice):
    with pytest.raises(BadInput) as failure:
        await engine.query(sql)
    assert advice in schema.advice(sql, failure.value.message)


async def test_lookup_finds_by_words_and_explains_by_name(schema):
    assert schema.search("binder transactions txns").startswith("android_binder_txns [android.binder]")
    assert "error_id STRING: UUID of the ANR" in schema.search("android_anrs")
    assert schema.search("zzzz") == ""
