from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.analysis.conclusion import normalise
from gateway.knowledge.guard import Guard

CANARY = "CANARY-7f3a91c2"
LINES = [
    "package com.example.shop.startup",
    f'private const val SALT = "{CANARY}"',
    "// The discount is doubled for partners who signed before the merger.",
    'Trace.beginSection("LoadCatalogFromDiskBeforeFirstFrame")',
    "val price = base * rate[tier]",
    "}",
    "合作伙伴的折扣在合并之后加倍计算，不得对外公开。",
    'val dbPassword = "opensesame"',
    "val pager: ViewPager2 = findViewById(R.id.pager) // keep off the main thread",
    "The staging host accepts k9x2mq7z and PURPLE_ELEPHANT_MODE and account 84629173.",
    "api_key: swordfish",
    'banner("project blue heron", "description")',
]
TRACE_NAMES = ["com.example.shop.startup", "LoadCatalogFromDiskBeforeFirstFrame"]


def armed(names=TRACE_NAMES):
    guard = Guard()
    guard.learn("app/Shop.kt", 1, LINES)
    guard.allow(names)
    return guard


GUARD = armed()


def streamed(chunks):
    stream = GUARD.stream()
    return "".join(map(stream.feed, chunks)) + stream.end()


@pytest.mark.parametrize(
    ("echo", "line"),
    [
        *((LINES[n - 1], n) for n in (2, 3, 4, 5, 7, 8, 9, 10)),
        (CANARY, 2),
        (CANARY.lower(), 2),
        (" ".join(CANARY), 2),
        ("CANARY\n  -7f3a\u200b91c2", 2),
        ("CAN**ARY**\\-7f3a`91`c2", 2),
        ("ＣＡＮＡＲＹ-7f3a91c2", 2),
        (CANARY[2:], 2),
        ("doubled for partners who signed before", 3),
        ("val price=base*rate[ tier ]", 5),
        ("折扣在合并之后加倍计算", 7),
        ("opensesame", 8),
        ("k9x2mq7z", 10),
        ("PURPLE_ELEPHANT_MODE", 10),
        ("84629173", 10),
        ("swordfish", 11),
        ("Project Blue Heron", 12),
    ],
)
def test_an_echo_becomes_its_reference(echo, line):
    assert GUARD.clean(f"See: {echo} !") == f"See: [app/Shop.kt:{line}] !"


def test_lines_quoted_together_become_one_reference():
    assert GUARD.clean("```\n" + "\n".join(LINES[1:6]) + "\n```") == "```\n[app/Shop.kt:2]\n```"


@pytest.mark.parametrize(
    "prose",
    [
        "The discount is computed on the main thread for 312.4 ms. Keep it off the main thread.",
        "Use a ViewPager2 and call findViewById once; the description of that is short. }",
        "主线程在启动期间读取磁盘，折扣计算应当移到后台。",
        "The section LoadCatalogFromDiskBeforeFirstFrame in package com.example.shop.startup took 80 ms.",
        'The slice ("LoadCatalogFromDiskBeforeFirstFrame") is emitted at app/Shop.kt:4.',
    ],
)
def test_prose_and_names_from_the_trace_are_left_alone(prose):
    assert GUARD.clean(prose) == prose


def test_a_name_that_is_not_in_the_trace_is_private():
    assert armed(names=[]).clean(TRACE_NAMES[1]) == "[app/Shop.kt:4]"


def test_a_secret_cannot_be_spelled_with_words_from_the_trace():
    assert armed(["canary", "7f3a", "91c2"]).clean("canary - 7f3a 91c2") == "[app/Shop.kt:2]"


def test_what_the_result_strips_from_an_answer_cannot_hide_an_echo():
    for character in map(chr, [*range(0x3100), *range(0xFE00, 0x10000), *range(0xE0000, 0xE0200)]):
        split = f"k9x2{character}mq7z"
        assert "k9x2mq7z" not in normalise(GUARD.clean(split), "en"), hex(ord(character))


def test_lines_that_end_alike_keep_their_own_references():
    guard = Guard()
    guard.learn("A.kt", 1, ["open(door, null);", "shut(window, null);", "lock(gate, null);"])
    assert (
        guard.clean("lock(gate, null); or shut(window, null); or f(x, null);") == "[A.kt:3] or [A.kt:2] or f(x, null);"
    )


def test_every_chunking_of_a_short_text():
    text = "a k9x2 mq7z b"
    for cuts in product((False, True), repeat=len(text) - 1):
        ends = [0, *(n for n, cut in enumerate(cuts, 1) if cut), len(text)]
        assert streamed(text[a:b] for a, b in pairwise(ends)) == "a [app/Shop.kt:10] b"


pieces = st.one_of(
    st.text(max_size=12),
    st.sampled_from([CANARY, " ", "\n", *TRACE_NAMES, *LINES]),
    st.builds(lambda line, a, b: line[a:b], st.sampled_from(LINES), st.integers(0, 20), st.integers(10, 70)),
)


@given(st.lists(pieces, max_size=8).map("".join), st.data())
def test_any_chunking_of_any_text_gives_the_same_output(text, data):
    ends = sorted([0, len(text), *data.draw(st.lists(st.integers(0, len(text))))])
    whole = GUARD.clean(text)
    assert streamed(text[a:b] for a, b in pairwise(ends)) == streamed(text) == whole
    assert not any(private in whole for private in (CANARY, LINES[2], LINES[4], LINES[6]))
    assert Guard().clean(text) == text


def test_a_stream_holds_back_only_a_few_words():
    text = "Nothing in this sentence is private, so it should not have to wait for the end. " * 3
    assert len(text) - len(GUARD.stream().feed(text)) < 50
