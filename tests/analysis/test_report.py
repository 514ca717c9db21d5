import re
from html.parser import HTMLParser

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.analysis.comparison import compare
from gateway.analysis.definitions import CHARTS
from gateway.analysis.evidence import Gap, Location
from gateway.analysis.labels import _labels
from gateway.analysis.report import fragment, render
from gateway.analysis.result import Hypothesis, Result
from gateway.analysis.survey import Survey
from tests.analysis.results import EVIDENCE, HOSTILE, finding, result, table


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.by_id, self.links = [], "", {}, {}
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        tag, attrs = self.tags[-1] if self.tags else ("", {})
        if tag not in ("script", "style"):
            self.text += data
            self.by_id.setdefault(attrs.get("id"), data)
            self.links.setdefault(data, attrs.get("href"))

    def assert_inert(self):
        ids = [attrs["id"] for _, attrs in self.tags if "id" in attrs]
        assert len(ids) == len(set(ids))
        for tag, attrs in self.tags:
            assert tag not in ("img", "iframe", "form", "object", "base") and not {"src", "style"} & set(attrs)
            assert not any(name.startswith("on") for name in attrs)
            assert tag != "script" or attrs["type"] == "application/json"
            assert tag != "a" or attrs["href"].removeprefix("#") in ids


def charted(name):
    cell = {"start_ts": 5, "missed": 1, "chain": f"main → {name}", "stack": f"root;{name}"}
    kind = {"start_ts": "timestamp", "missed": "number", "samples": "number"}
    tables = []
    for chart, names in CHARTS.items():
        columns = {column: "ms" if column.endswith("_ms") else kind.get(column, "text") for column in names}
        row = [cell.get(column, name if columns[column] == "text" else 12.5) for column in names]
        tables.append(table(f"s.{chart}", columns, [row, [None] * len(row)], chart=chart))
    return tables


def test_a_number_called_advice_is_shown_as_not_measured():
    assert (
        "Aim low, as 2.5 s suggested, not measured is usual."
        in Page(render(result("Aim low, as 2.5 s [advice] is usual."))).text
    )


def test_each_number_links_to_its_cell_and_a_failed_one_is_marked():
    html = render(result("**0.1 s** [s.causes#0], 30 ms [s.causes#1], 64.0% [=s.causes#0.dur_ms / s.launch#0.dur_ms]"))
    page = Page(html)
    page.assert_inert()
    assert page.by_id[page.links["0.1 s"][1:]] == "100.2"
    assert page.by_id[page.links["64%"][1:]] == "64"  # in the finding
    assert page.by_id[page.links["64.0%"][1:]] == "64.019%"
    assert "30 ms unverified: the evidence cited has 23.8 ms" in page.text
    assert "SELECT * FROM s.causes" in page.text and "0" * 64 in page.text


def test_hostile_names_stay_text_everywhere():
    names = table("s.headline", {"name": "text", "dur_ms": "ms"}, [[HOSTILE, 5]])
    located = [Location(source_id="x", path=HOSTILE, line=1)]
    found = finding(title=f"`{HOSTILE}` {HOSTILE}", description=HOSTILE, recommendations=[HOSTILE], locations=located)
    survey = Survey(
        scene="startup",
        findings=[found],
        evidence=[*EVIDENCE, names, table("sql.2", {HOSTILE: "text"}, [[HOSTILE]], "agent_sql"), *charted(HOSTILE)],
        gaps=[Gap(id="x", message=HOSTILE, config=HOSTILE, command=HOSTILE)],
        errors={"x": HOSTILE},
    )
    extras = {"plan": [HOSTILE], "notes": [HOSTILE], "hypotheses": [Hypothesis(statement=HOSTILE)]}
    for answer in (None, f'{HOSTILE}\n\n![i](//example.invalid/i) <https://example.invalid>\n```" onclick="x\n```'):
        made = result(
            answer, survey=survey, query=HOSTILE, trace_name=HOSTILE, comparison=compare([survey], [survey]), **extras
        )
        html = render(made)
        page = Page(html)
        page.assert_inert()
        assert "<script>alert(1)</script>" in page.text and not re.search("[\x1b\u202e]", html)
        assert {attrs["class"] for tag, attrs in page.tags if tag == "figure"} == set(CHARTS)


def test_a_stored_result_gives_the_same_page():
    made = result("It began at 9007199254740993 [s.launch#0].", language="zh-CN")
    assert render(Result.model_validate(made.wire())) == render(made)
    assert "已核实" in render(made)


def test_a_cited_row_is_shown_however_far_down_it_is():
    long = table("sql.2", {"n": "number"}, [[n] for n in range(1000)], "agent_sql")
    page = Page(fragment(result("It is 900 [sql.2#900].", evidence=[long])))
    assert page.by_id[page.links["900"][1:]] == "900" and "899" not in page.text


PIECES = [*'19.-#[]()|`*_\\\n <>&"!', " ms", "[s.causes#0]", "100.2 ms", "```", "|-|-|\n", "\ue000\ue010\ue001", "<b>"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_answer_renders_inert(answer):
    html = fragment(result(answer, survey=Survey(evidence=EVIDENCE[:1])))
    Page(html).assert_inert()
    assert "<b>" not in html and not re.search("[\ue000-\ue020]", html)


def test_every_label_has_both_languages():
    assert all(len(texts) == 2 and all(texts) for texts in _labels().values())
