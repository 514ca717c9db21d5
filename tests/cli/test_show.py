import re

from gateway.analysis.evidence import Gap
from gateway.analysis.survey import Survey
from gateway.cli.show import print_result, print_table
from tests.analysis.results import EVIDENCE, HOSTILE, finding, result

NAME = HOSTILE + "\x9b31m\r\x07[red]"


def test_hostile_names_reach_the_terminal_as_text(capsys):
    survey = Survey(
        scene="startup", findings=[finding(title=NAME)], evidence=EVIDENCE, gaps=[Gap(id="x", message=NAME)]
    )
    for answer in (None, NAME):
        print_result(result(answer, survey=survey).wire())
    print_table([NAME], [[NAME + "\nforged row"]], NAME)
    out = capsys.readouterr().out
    assert out.count("<script>") == 7 and "[red]" in out and "\nforged" not in out
    assert not re.search("[\x1b\x9b\r\x07\u202e]", out)


def test_the_terminal_marks_what_failed(capsys):
    print_result(result("It slept 120 ms [s.causes#0], or 64% [s.causes#0].").wire())
    out = capsys.readouterr().out
    assert "120 ms ⟦⚠ unverified: the evidence cited has 100.2 ms⟧" in out
    assert "1 of 2 numbers verified · 1 unverified" in out


def test_columns_line_up_with_wide_characters(capsys):
    print_table(["name", "ms"], [["启动", 5], ["a", 100.2], [None, None]])
    assert capsys.readouterr().out == "name     ms\n启动      5\na     100.2\n\n"
