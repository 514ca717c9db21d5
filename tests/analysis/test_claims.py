import pytest
from hypothesis import given
from hypothesis import settings as budget
from hypothesis import strategies as st

from benchmarks.claims import measure
from gateway.analysis.claims.check import check_claims
from tests.analysis.results import EVIDENCE


def verdicts(answer):
    return [(claim.text, claim.status) for claim in check_claims(answer, EVIDENCE).claim_results]


def failed(answer):
    return [claim.text for claim in check_claims(answer, EVIDENCE).claim_results if claim.unsupported]


@pytest.mark.parametrize(
    ("answer", "numbers"),
    [
        ("It slept 100.2 ms [s.causes#0].", 1),
        ("It slept 100ms, or 0.1 s, or 100,200 µs, or 1.002e8 ns [s.causes#0].", 4),
        ("A 100-ms sleep: **100.2** ms; _100.2 ms_; `100.2 ms`; 100.2\u00a0milliseconds [s.causes#0.dur_ms].", 5),
        ("About 160 ms, roughly 150 ms, ~0.16 s, over 150 ms, under 160 ms; 150+ ms [s.launch#0].", 6),
        ("Full display took 1.7 s (1,659.6 ms) [s.launch#0].", 2),
        ("RSS is 428 MB (408 MB), 408.3 MiB, 0.4 GB or 428,122,112 bytes [m.rss#0].", 5),
        ("There are 15,267 rows, about 15k, or 1.5万 [m.rss#0].", 3),
        ("It began at 9007199254740993 [s.launch#0].", 1),
        ("The system waited 5 s [a.anr#0], 12.5 ms less, a change of -12.5 ms or −12.5 ms [a.anr#0].", 4),
        ("They took 8.6–100.2 ms [s.causes#0-2], or 100, 24 and 9 ms [s.causes#0,1,2].", 5),
        ("It slept 100.2 ms [s.causes#0], 64% of the 156.5 ms launch [s.launch#0].", 3),
        ("Under 9 ms [s.causes#ROW2]; 124 ms [=sum(s.causes#0.dur_ms, s.causes#1.dur_ms)].", 2),
        ("It slept 100.2 ms of 156.5 ms [s.causes#0, s.launch#0].", 2),
        ("It slept 100.2 ms. That is 64%. [s.causes#0]", 2),
        ("It slept 100.2 ms `[s.causes#0]`, 23.8 ms (s.causes#1), 8.6 ms [s.causes row 2].", 3),
        ("The launch took 156.5 ms [s.launch#0].\n\nIn short: 157 ms.", 2),
        ("The launch took 156.5 ms [s.launch#0]. Of those 156.5 ms, 100.2 ms was sleep [s.causes#0].", 3),
        ("`frame-c` took 32.5 ms [f.frames]. There are 20 frames [f.frames].", 2),
        ("Sleep is 64% [=s.causes#0.dur_ms / s.launch#0.dur_ms].", 1),
        ("It slept 100.2 ms [s.causes#0].\n\nRemove the 100.2 ms sleep. Binder took 23.8 ms [s.causes#1].", 3),
        ("It is 321% more [=s.causes#0.dur_ms / s.causes#1.dur_ms - 1].", 1),
        ("The rest is 36% [=1 - s.causes#0.dur_ms / s.launch#0.dur_ms].", 1),
        (
            "It is 4.2x [=s.causes#0.dur_ms/s.causes#1.dur_ms], 76.4 ms more [=s.causes#0.dur_ms - s.causes#1.dur_ms].",
            2,
        ),
        ("In all 132.6 ms [=sum(s.causes#0-2.dur_ms)]; a call is 1.7 ms [=s.causes#1.dur_ms / s.causes#1.calls].", 2),
        ("That is 2.7 GB/s [=m.rss#0.rss / s.launch#0.dur_ms].", 1),
        ("It made 588 calls a second [=s.causes#1.calls / s.causes#1.dur_ms].", 1),
        ("100.2 of 156.5 ms is 64% [=(s.causes#0.dur_ms / s.launch#0.dur_ms) * 100].", 3),
        (
            "|#|Name|Time (s)|\n|-|-|-|\n|1|performResume|0.1|\n|2|binder|0.024|\n\nSource: [s.causes]",
            2,
        ),
        ("Causes [s.causes#0-1]:\n\n1. performResume: 100.2 ms\n2. binder: 14 calls", 2),
        ("主线程休眠了100.2毫秒，占64％【s.causes#0】，binder 约24ms，共14次[s.causes#1]。", 4),
        ("线程 tid 547 耗时 25 ms 左右 [s.causes#1]。", 2),
    ],
)
def test_right_numbers_are_verified(answer, numbers):
    assert [status for _, status in verdicts(answer)] == ["verified"] * numbers, verdicts(answer)


@pytest.mark.parametrize(
    ("answer", "wrong"),
    [
        ("It slept 100.2 ms.", "100.2 ms"),
        ("Both took 1 s [=s.causes#0.dur_ms + s.causes#1.dur_ms].", "1 s"),
        ("Both took 0.2 s [=sum(s.causes#0-1.dur_ms)].", "0.2 s"),
        ("It made 16 calls [=s.causes#1.calls + 1 + 1].", "16"),
        ("- Query:\n  ```sql\n  SELECT 1\n\nThe sleep took 999 ms.", "999 ms"),
        ("> ```sql\n> SELECT 1\n\nThe sleep took 999 ms.", "999 ms"),
        ("- ```sql\n  SELECT x\n  ```\n\nThere were 99 calls.", "99"),
        ("```yaml\nsleep: 999 ms\n```", "999 ms"),
        ("These cause 19 late frames.", "19"),
        ("目前19帧掉帧。", "19"),
        ("应用的帧率降到 20 fps。", "20 fps"),
        ("可以看到启动耗时低于 900 ms。", "900 ms"),
        ("The GC makes RSS increase by 900 MB.", "900 MB"),
        ("`com.example.target` slowed to 900 ms.", "900 ms"),
        ("The sleep should go, as it delays the launch by 900 ms.", "900 ms"),
        ("Capture of the screen took 900 ms.", "900 ms"),
        ("It slept 100.3 ms [s.causes#0].", "100.3 ms"),
        ("It slept 100.2 s [s.causes#0].", "100.2 s"),
        ("It slept 64 ms [s.causes#0].", "64 ms"),
        ("It slept 0 s [s.causes#0].", "0 s"),
        ("It slept 23.8 ms [s.causes#0].", "23.8 ms"),
        ("It slept 100.2 ms [s.causes#0.share_pct].", "100.2 ms"),
        ("It slept 100.2 ms [s.causes#7].", "100.2 ms"),
        ("It slept 100.2 ms [made.up#0].", "100.2 ms"),
        ("It slept about 120 ms [s.causes#0].", "120 ms"),
        ("It slept over 110 ms [s.causes#0].", "110 ms"),
        ("It slept over 10 ms [s.causes#0].", "10 ms"),
        ("It took 160 ms [s.launch#0].", "160 ms"),
        ("There were 64 calls [s.causes#0].", "64"),
        ("It changed by +12.5 ms [a.anr#0].", "+12.5 ms"),
        ("It began at 9007199254740992 [s.launch#0].", "9007199254740992"),
        ("Thread 9306 slept [s.causes#0].", "9306"),
        ("A frame took 32.5 ms [f.frames].", "32.5 ms"),
        ("A frame took 32.5 ms [f.frames#0-19].", "32.5 ms"),
        ("Both took 124 ms [s.causes#0][s.causes#1].", "124 ms"),
        ("Binder is 15.2% and both 79.2% [s.causes#0-1].", "79.2%"),
        ("Both took 124 ms [=s.causes#0.dur_ms - s.causes#1.dur_ms].", "124 ms"),
        ("It took 137.3 ms [=s.causes#0.dur_ms * 1.37].", "137.3 ms"),
        ("It took 164.2 ms [=s.causes#0.dur_ms + s.causes#0.share_pct].", "164.2 ms"),
        ("The launch took 156.5 ms [s.launch#0]. The sleep took 156.5 ms in all [s.causes#0].", "156.5 ms"),
        ("Sleep took 100.2 ms [s.causes#0] and binder 100.2 ms in all [s.causes#1].", "100.2 ms"),
        ("Causes [s.causes]:\n- binder: 100.2 ms", "100.2 ms"),
        ("| Name | Time (s) |\n|--|--|\n| a | 100.2 [s.causes#0] |", "100.2"),
        ("They took 100.2, 24 and 23.8 ms [s.causes#0-2].", "24"),
        ("Both took 100.2 ms [=s.causes#0.dur_ms + s.causes#1.dur_ms].", "100.2 ms"),
        ("It slept 100.2 days [s.causes#0].", "100.2 days"),
        ("You should remove the 120 ms sleep.", "120 ms"),
        ("It slept 120 ms, and 500 ms [advice] is usual.", "120 ms"),
        ("It slept 120 ms [s.causes#0] [advice].", "120 ms"),
        ("That is 2.7 MB/s [=m.rss#0.rss / s.launch#0.dur_ms].", "2.7 MB"),
        ("You should fix it, since it sleeps for 120 ms.", "120 ms"),
        ("The lock would block the thread for 120 ms.", "120 ms"),
        ("The trace recorded a sleep; we could see it lasted for 120 ms.", "120 ms"),
        ("It says `took 999 ms`.", "999 ms"),
        ("```\nsleep ── 999 ms\n```", "999 ms"),
        ("## 16 frames were late", "16"),
        ("It slept for five seconds [s.causes#0].", "five seconds"),
        ("休眠了１２０毫秒[s.causes#0]。", "１２０毫秒"),
        ("休眠了三百毫秒[s.causes#0]。", "三百毫秒"),
    ],
)
def test_wrong_or_uncited_numbers_fail(answer, wrong):
    assert failed(answer) == [wrong]


@pytest.mark.parametrize(
    "answer",
    [
        "`Binder:1234_5`, Binder:1234_5, pool-3-thread-1, cpu0, api32, H.264, arm64-v8a, 0x7f3a, 64-bit, 2D",
        "p95 and the 99th percentile, on Android 14 (API 34), a Pixel 6, Compose 1.6.2, v56.0, 2024-05-01 12:30:01",
        "See Foo.kt:42, [app/src/Foo.kt:42-50], (Main.java:7), line 42 and lines 10-20.",
        "1. One\n2) Two\n\n### 3. Three\n#### 3.1 More\n**4.** Four\n5、五",
        "Step 2, the top 3: (1) a; (2) b. 第1帧，前3个",
        "The slice doFrame 4821 of tid 9305, and `Thread.sleep(100)`.",
        "```sql\nSELECT 1 FROM slice WHERE dur > 16e6 -- 16 ms\n```",
        "One thing, a second thing, one second thought. 十分重要，一秒都不能等。",
    ],
)
def test_digits_that_measure_nothing_are_no_claims(answer):
    assert verdicts(answer) == []


@pytest.mark.parametrize(
    "answer",
    [
        "Keep it under 16 ms.",
        "Aim for 500 ms.",
        "That would cut the launch by 100 ms.",
        "启动应低于 500 ms。",
        "Reduce this to about 5 ms.",
        "Re-record with `-t 10s`.",
        "Expect savings of up to 20 ms.",
        "建议控制在 16 毫秒以内。",
        "目标是把每帧耗时压到 6 ms 以内。",
        "That is well under the usual 2.5 s [advice].",
        "Use a **64 MB** buffer [advice].",
    ],
)
def test_a_target_is_labelled_and_not_counted(answer):
    check = check_claims(answer, EVIDENCE)
    assert [claim.status for claim in check.claim_results] == ["advice"]
    assert (check.status, check.checked_claim_count) == ("not_checked", 0)


def test_both_ends_of_a_range_are_advice():
    check = check_claims("每帧省下 3～4 ms [advice]。", EVIDENCE)
    assert [claim.status for claim in check.claim_results] == ["advice", "advice"]
    assert (check.status, check.checked_claim_count) == ("not_checked", 0)


def test_the_agents_own_rows_never_verify():
    answer = "It is 42.4 ms [sql.1#0], and 42% [=sql.1#0.dur / s.causes#0.dur_ms].\n\nSo, 42.4 ms."
    assert [status for _, status in verdicts(answer)] == ["agent_query"] * 3


def test_a_claim_names_its_cell_or_what_is_wrong():
    right, wrong, lost = check_claims(
        "0.1 s [s.causes#0], 30 ms [s.causes#1], 5 ms [s.causes#9]", EVIDENCE
    ).claim_results
    assert right.cells[0].wire() == {"evidenceRefId": "s.causes", "row": 0, "column": "dur_ms"}
    assert (wrong.status, wrong.evidence_value) == ("mismatch", "23.8 ms")
    assert lost.reason == "s.causes has no row 9"


PIECES = [
    *"0159.,-–#[]=()|`*\n /+%x~",
    " ms",
    "s.causes",
    "sql.1",
    "#0",
    ".dur_ms",
    "```",
    "sum(",
    "万",
    "e9",
    "_0",
    "五",
]


@budget(max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.characters(), max_size=40).map("".join))
def test_any_text_gives_claims_that_lie_in_order_within_it(answer):
    done = 0
    for claim in check_claims(answer, EVIDENCE).claim_results:
        assert done <= claim.start < claim.end and answer[claim.start : claim.end] == claim.text
        done = claim.end


def test_an_answer_that_asks_for_too_much_work_is_marked_where_the_check_stops(monkeypatch):
    monkeypatch.setattr("gateway.analysis.claims.check.MAX_WORK", 20)
    first, *_, last = check_claims("It slept 100.2 ms [s.causes#0]. " * 9, EVIDENCE).claim_results
    assert (first.status, last.status, last.reason) == (
        "verified",
        "mismatch",
        "the answer cites more than can be checked",
    )


def test_runaway_padding_is_read_through():
    pad = " " * 25_000
    answer = f"| Time (s){pad}|\n|-|\n" + "| 0.1 [s.causes#0] |\n" * 200 + f"\n{pad}So, 999 ms."
    assert failed(answer) == ["999 ms"]


def test_a_sample_of_the_measurement():
    tried, flagged = measure(300, seed=7)
    assert flagged["correct"] <= 0.02 * tried["correct"]
    assert flagged["corrupted"] >= 0.99 * tried["corrupted"] > 290
