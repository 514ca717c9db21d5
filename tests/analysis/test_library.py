import re
from pathlib import Path

import pytest

from gateway.analysis.library import load_library
from gateway.analysis.wording import FIELD
from gateway.errors import BadInput
from tests.analysis.surveying import library

MANUAL = (Path(__file__).parents[2] / "docs" / "skills.md").read_text()
#: The manual's example, which each starts with a line that names its file.
FILES = dict(re.findall(r"`((?:skills|strategies)/\w+\.\w+)`:\n\n```\w+\n(.*?)```", MANUAL, re.DOTALL))
YAML, SQL, STRATEGY = FILES


def write(folder, changed=None, old="", new="", encode=str.encode):
    for name, content in FILES.items():
        assert name != changed or old in content
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(encode(content.replace(old, new) if name == changed else content))
    return [folder]


def test_an_operators_folder_adds_a_scene_with_the_global_patterns(tmp_path):
    own = load_library(write(tmp_path))
    assert own.skills["slow_sections"].params["min_ms"].default == 50
    assert "unproven_leak" in [pattern.id for pattern in own.strategies["sections"].verifier_misdiagnosis_patterns]
    assert "sixty_hertz" not in [pattern.id for pattern in own.strategies["sections"].verifier_misdiagnosis_patterns]
    assert own.skills["startup"].version == library().skills["startup"].version and own.version != library().version


def test_files_as_windows_saves_them_mean_the_same(tmp_path):
    plain = load_library(write(tmp_path)).version
    assert load_library(write(tmp_path, encode=lambda s: s.replace("\n", "\r\n").encode("utf-8-sig"))).version == plain


@pytest.mark.parametrize(("name", "old", "new"), [(SQL, "DESC", "ASC"), (YAML, "default: 50", "default: 5")])
def test_a_skills_version_follows_what_decides_its_result(tmp_path, name, old, new):
    before = load_library(write(tmp_path)).skills["slow_sections"].version
    assert load_library(write(tmp_path, name, old, new)).skills["slow_sections"].version != before


@pytest.mark.parametrize(
    ("name", "old", "new", "line_has", "problem"),
    [
        (YAML, "scene:", "sceen: x\nscene:", "sceen", "Extra inputs"),
        (YAML, "scene:", "description: again\nscene:", "again", "repeated"),
        (YAML, "default: 50", "default: many", "many", "min_ms"),
        (YAML, "total_ms: ms", "total_ms: millis", "millis", "Input should be"),
        (YAML, "{total_ms} ms", "{totl} ms", "- table", "no column `totl`"),
        (YAML, "severity: low", "severity: bad", "- table", "severity must be"),
        (YAML, "  sections:", "  others:", "others", "no `-- name: others`"),
        (YAML, "cause: slow_section", "cause: a: b", "a: b", "mapping values"),
        (SQL, "$lanes", "$nowhere", "-- name", "`$nowhere` is not defined"),
        (SQL, "$lanes", "$sections", "-- name", "reads itself"),
        (SQL, ":min_ms", ":max_ms", "-- name", "no parameter `max_ms`"),
        (STRATEGY, "[slow_sections]", "[absent]", "absent", "no skill `absent`"),
        (STRATEGY, "'\\d ms'", "'(unclosed'", "unclosed", "not a regular expression"),
        (STRATEGY, "severity: info", "severity: critical", "critical", "'warning' or 'info'"),
        (STRATEGY, "---\nscene", "scene", "scene", "no front matter"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, name, old, new, line_has, problem):
    with pytest.raises(BadInput, match=re.escape(problem)) as refusal:
        load_library(write(tmp_path, name, old, new))
    line = int(re.search(rf"{name}, line (\d+)", refusal.value.message)[1])
    assert line_has in (tmp_path / name).read_text().splitlines()[line - 1]


def test_a_folder_with_nothing_to_load_is_refused(tmp_path):
    with pytest.raises(BadInput, match="no skills/ or strategies/"):
        load_library([tmp_path / "mistyped"])


def test_every_shipped_text_has_its_chinese_and_no_number_of_its_own():
    for skill in library().skills.values():
        texts = [text for rule in skill.rules for text in (rule.title, *rule.description, *rule.advice)]
        for text in texts + [text for group in skill.phrases.values() for text in group.values()]:
            assert text.zh or not FIELD.sub("", text.en), text
            assert not re.search(r"\d", FIELD.sub("", text.en + text.zh)), text
        assert all(gap.message.zh and gap.config for gap in skill.gaps.values())


@pytest.mark.parametrize(
    ("answer", "marked"),
    [
        ("Startup is clearly CPU-bound.", ["cpu_bound"]),
        ("It is not CPU-bound: it is waiting rather than CPU-bound.", []),
        ("这是 CPU 密集的问题。", ["cpu_bound"]),
        ("这不是 CPU 密集的问题。", []),
        ("RSS is high. The app has a memory leak.", ["unproven_leak"]),
        ("The trace cannot show whether there is a leak. Nothing indicates a leak.", []),
        ("应用存在内存泄漏。", ["unproven_leak"]),
        ("无法判断是否存在泄漏。", []),
        ("Buffer stuffing dropped 45 frames against the 16.7 ms deadline.", ["stuffing_as_drops", "sixty_hertz"]),
        ("Buffer stuffing drops no frames.", []),
    ],
)
def test_a_misdiagnosis_pattern_matches_the_claim_and_not_its_denial(answer, marked):
    patterns = library().strategies["scrolling"].verifier_misdiagnosis_patterns
    assert [each.id for each in patterns if re.search(each.pattern, answer, re.IGNORECASE)] == marked
