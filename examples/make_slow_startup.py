"""Writes slow_startup.perfetto-trace. It is synthetic: no device recorded it.

The planted cause: during a cold start, the main thread's binder call to system_server waits on a second call,
to a vendor service two hops away. Smaller delays, and a longer one after the launch, are there to mislead.
"""

from pathlib import Path

from gateway.synthetic import make

CAUSE, SEED = "startup.binder", 3

if __name__ == "__main__":
    Path(__file__).with_name("slow_startup.perfetto-trace").write_bytes(make(CAUSE, SEED).trace)
