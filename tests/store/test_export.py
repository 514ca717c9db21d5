import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.policy import load_policy
from gateway.store import export, log
from gateway.store.store import Store


@pytest.fixture(scope="module")
def exported(new_settings):
    store = Store(new_settings("local"), load_policy())
    store.create_tenant("default")
    vault = store.vault("default")
    texts = [("note", {"text": text, "ms": 0.1}) for text in ("one", "二\u2028\x1b[2J", "three")]
    log.append(vault, "s", "r", [*texts, ("sealed", {"type": "thought", "box": "private"})])
    yield vault, list(export.lines(vault, "s"))
    store.engine.dispose()


def intact(vault, lines):
    _, problem, last = export.check(lines)
    return not problem and export.sealed(vault, **last)


def test_an_export_is_plain_text_without_a_private_runs_boxes(exported):
    vault, lines = exported
    assert all(line.isascii() and line[:-1].isprintable() for line in lines) and "private" not in "".join(lines)
    assert intact(vault, lines) and intact(vault, [line.replace("\n", "\r\n") for line in lines] + [""])


@pytest.mark.parametrize(
    ("order", "problem"),
    [
        ([1, 2, 3], "Event 1 was removed"),
        ([0, 2, 3], "Event 2 was removed"),
        ([0, 2, 1, 3], "Event 2 was removed or moved"),
        ([0, 1, 2], "Events after 3 were removed"),
        ([0, 1, 2, 3, 3], "Event 5"),
        ([], "Events after 0"),
    ],
)
def test_removed_and_moved_lines_are_named(exported, order, problem):
    assert export.check([exported[1][n] for n in order])[1].startswith(problem)


@given(st.data())
def test_any_edit_is_found(exported, data):
    vault, lines = exported
    n = data.draw(st.integers(0, 3))
    at = data.draw(st.integers(1, len(lines[n]) - 2))
    new = data.draw(st.sampled_from(['"data":1,', "", "0"]) | st.text(max_size=3))
    edited = lines[n][:at] + new + lines[n][at + data.draw(st.integers(0, 1)) :]
    assert intact(vault, [*lines[:n], edited, *lines[n + 1 :]]) == (edited == lines[n])


@pytest.mark.parametrize("line", ["[]", "7", '"seq"', "null", '{"seq":1}', "[" * 100_000])
def test_other_files_are_not_exports(line):
    assert "not an exported log" in export.check([line])[1]


def test_moving_the_seal_to_a_shorter_file_is_found(exported):
    vault, lines = exported
    shorter = [*lines[:2], lines[2][:-2] + f',"seal":"{json.loads(lines[3])["seal"]}"}}']
    assert export.check(shorter)[1] is None and not intact(vault, shorter)
