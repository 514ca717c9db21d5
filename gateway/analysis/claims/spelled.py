"""Measurements written in words, such as "five seconds" or "三百毫秒". Counts in words are left alone."""

import re
from collections.abc import Iterator

from gateway.analysis.claims.units import UNIT_PATTERN

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = (
    {word: n for n, word in enumerate(_SMALL.split())}
    | {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
    | {digit: n for n, digit in enumerate("零一二三四五六七八九")}
    | {"两": 2}
)
_PLACES = {"hundred": 100, "thousand": 1000, "十": 10, "百": 100, "千": 1000}
_ENGLISH = "|".join(word for word in (*_VALUES, *_PLACES) if word.isascii())
_SPELLED = re.compile(
    # "One second thought" and "一秒" are more often turns of phrase; "几十毫秒" and "a few hundred ms" name no value.
    rf"(?!(?i:one) second\b|一[秒分小])(?<![几数十百千])(?<!few )(?<!several )"
    rf"((?i:(?:\b(?:{_ENGLISH})[ -](?:and )?){{1,6}})|[零一二两三四五六七八九十百千]{{1,8}})({UNIT_PATTERN})"
)


def spelled_out(text: str) -> Iterator[tuple[int, int, int, str]]:
    """The start, end, value and unit of each."""
    for match in _SPELLED.finditer(text):
        total = digits = 0
        for word in re.findall(r"[a-z]+|[^ -]", match[1].lower()):
            if word in _PLACES:
                total, digits = total + (digits or 1) * _PLACES[word], 0
            else:
                digits += _VALUES.get(word, 0)
        yield *match.span(), total + digits, match[2]
