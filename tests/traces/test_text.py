import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import BadInput
from gateway.traces.text import Evener


def evened(data, cuts, evener=None):
    evener, edges = evener or Evener(), [0, 0, *sorted(cuts), len(data)]
    return [evener.feed(data[start:end]) for start, end in itertools.pairwise(edges)] + [evener.end()]


CUTS = st.sets(st.integers(8, 24))


@given(CUTS)
def test_lines_are_the_same_however_they_were_saved_and_cut(cuts):
    assert b"".join(evened(b"\xef\xbb\xbfmain;a 1\r\n\r\nmain;b 2\r\n", cuts)) == b"main;a 1\n\nmain;b 2\n\n"


@given(CUTS)
def test_lines_may_end_in_a_carriage_return_alone(cuts):
    assert b"".join(evened(b"main;a 1\rmain;b 2\rmain;c 3\r", cuts)) == b"main;a 1\nmain;b 2\nmain;c 3\n\n"


def test_utf_16_is_named():
    with pytest.raises(BadInput, match="UTF-16"):
        Evener().feed("# tracer: nop".encode("utf-16"))


@given(CUTS)
def test_nothing_follows_the_last_bracket_of_json(cuts):
    assert b"".join(evened(b'[{"a b": 1},\r\n {}]\r\n\r\n  ', cuts)) == b'[{"a b": 1},\n {}]'


@given(st.sampled_from([b'[{"a": 1}, {"a": 2}', b'[{"a": 1}, {"a": 2},', b'{"e": [{"a": 1}, {"a": 2}]}']), CUTS)
def test_whole_json_passes_whole_and_does_not_look_cut(data, cuts):
    evener = Evener()
    assert b"".join(evened(data + b"\n", cuts, evener)) == data and not evener.cut_short


@given(CUTS)
def test_an_object_that_stops_in_an_event_is_closed_after_the_one_before(cuts):
    evener = Evener()
    assert b"".join(evened(b'{"e": [{"a": 1}, {"a": 2}, {"a', cuts, evener)) == b'{"e": [{"a": 1}, {"a": 2}]}'
    assert evener.cut_short


@given(st.binary(min_size=24), CUTS)
def test_a_binary_trace_is_untouched(data, cuts):
    assert b"".join(evened(b"\n\x02" + data, cuts)) == b"\n\x02" + data
