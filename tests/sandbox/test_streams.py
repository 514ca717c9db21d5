import asyncio

from hypothesis import given
from hypothesis import strategies as st

from gateway.sandbox.streams import STDERR, STDERR_BYTES, STDOUT, Streams, frame

blobs = st.builds(bytes.__mul__, st.binary(max_size=20), st.sampled_from([1, 500]))


async def received(data, step):
    streams = Streams()
    for start in range(0, len(data), step):
        streams.data_received(data[start : start + step])
    streams.connection_lost(ConnectionResetError())
    return await streams.reader.read(), streams.tails


@given(st.lists(st.tuples(st.sampled_from([STDOUT, STDERR]), blobs)), st.sampled_from([3, 8, 9, 1000, 10**6]))
def test_channels_are_kept_apart_however_the_bytes_arrive(frames, step):
    stdout, tails = asyncio.run(received(b"".join(frame(*item) for item in frames), step))
    assert stdout == b"".join(data for channel, data in frames if channel == STDOUT)
    assert tails[STDERR] == b"".join(data for channel, data in frames if channel == STDERR)[-STDERR_BYTES:]


@given(blobs)
def test_any_bytes_are_taken_in_bounded_memory(data):
    stdout, tails = asyncio.run(received(data, 64))
    assert len(stdout) <= len(data) and all(len(tail) <= STDERR_BYTES for tail in tails.values())
