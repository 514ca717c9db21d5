import asyncio
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import BadInput, Unavailable
from gateway.sandbox.base import Fate
from gateway.traces.engine import MAX_CELL_CHARS, MAX_CELLS, Engine
from tests.harness import ENDLESS, TINY

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def engine(open_trace):
    return await open_trace(TINY)


async def test_cells_keep_their_types_and_fit_json(engine):
    table = await engine.query("SELECT 1 a, 2.5 a, 'é' c, NULL d, x'0102' e, 1e999 f, 9007199254740993 g")
    assert table.columns == ["a", "a", "c", "d", "e", "f", "g"]
    assert table.wire()["rows"] == [[1, 2.5, "é", None, "<2 bytes>", "inf", "9007199254740993"]]


async def test_results_are_bounded_and_the_engine_goes_on(engine):
    many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 200000) SELECT i, 'x' FROM n"
    table = await engine.query(many, 5)
    assert (len(table.rows), table.truncated) == (5, True)
    wide = await engine.query(many.replace("200000", "9000").replace("'x'", ", ".join(["NULL"] * 99)), 9000)
    assert (len(wide.rows) * 100, wide.truncated) == (MAX_CELLS, True)
    assert len((await engine.query("SELECT hex(zeroblob(500000))")).rows[0][0]) == MAX_CELL_CHARS


async def test_an_error_leaves_the_trace_loaded(engine):
    with pytest.raises(BadInput, match="no such table: nope"):
        await engine.query("SELECT * FROM nope")
    assert (await engine.query("SELECT name, dur FROM slice")).rows == [["work", 5_000_000]]


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbf" + TINY, TINY.replace(b", ", b",\r\n"), gzip.compress(TINY)])
async def test_a_trace_as_people_save_it(open_trace, saved):
    assert (await (await open_trace(saved)).query("SELECT name, dur FROM slice")).rows == [["work", 5_000_000]]


async def test_a_gzip_file_cut_short_is_refused_as_that(open_trace):
    with pytest.raises(BadInput) as refusal:
        await open_trace(gzip.compress(TINY)[:-20])
    assert refusal.value.code == "TRACE_CUT_SHORT"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT EXPORT_JSON(1)",
        "SELECT hex(zeroblob(20000000))",
        "CREATE PERFETTO FUNCTION f(x LONG) RETURNS LONG AS SELECT f($x + 1); SELECT f(1)",
    ],
)
async def test_a_query_that_wrecks_the_engine_ends_it(open_trace, sql):
    engine = await open_trace(TINY)
    with pytest.raises(Unavailable) as failure:
        await engine.query(sql)
    assert failure.value.code == "ENGINE_CRASHED"
    assert not engine.alive


async def test_cancelling_a_query_kills_the_engine(open_trace):
    engine = await open_trace(TINY)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(engine.query(ENDLESS), 0.2)
    assert not engine.alive


class Liar:
    """A backend whose one sandbox says whatever it is given."""

    def __init__(self, said):
        self.reader = asyncio.StreamReader()
        self.reader.feed_data(b"\n\x02\x18\x0a" + said)
        self.reader.feed_eof()

    async def start(self, kind):
        return self

    async def fate(self):
        return Fate(0, False, "")

    async def send(self, data): ...

    async def close(self): ...


def _field(tag, payload):
    return tag + bytes([len(payload)]) + payload


_BATCHES = st.builds(
    lambda cells, rest: _field(
        b"\n", b"\x18\x03" + _field(b"\xda\x0c", b"\n\x01a" + _field(b"\x1a", _field(b"\n", cells) + rest + b"0\x01"))
    ),
    st.lists(st.integers(0, 7), max_size=6).map(bytes),
    st.sampled_from([b"", b"\x12\x01\x07", b"\x2a\x02\xff\x00"]),
)


@given(st.binary(max_size=60) | st.binary(max_size=60).map(lambda body: _field(b"\n", body)) | _BATCHES)
def test_any_bytes_from_an_engine_give_a_table_or_a_clean_refusal(said):
    async def ask():
        async with Engine(Liar(said)) as engine:
            try:
                table = await engine.query("SELECT 1")
            except (Unavailable, BadInput) as error:
                assert error.code in ("ENGINE_CRASHED", "SQL_ERROR")
            else:
                assert all(len(row) == len(table.columns) for row in table.wire()["rows"])

    asyncio.run(ask())
