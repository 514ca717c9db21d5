import io
import json
from contextlib import redirect_stderr

from gateway import logs


def test_a_fault_goes_to_the_stderr_of_the_moment_without_its_text():
    for _ in range(2):
        with io.StringIO() as stderr, redirect_stderr(stderr):
            logs.fault(ValueError("a secret"))
            assert json.loads(stderr.getvalue())["type"] == "ValueError" and "secret" not in stderr.getvalue()
