"""Finds the numbers in a text, tells them from digits that are part of a name, and says how exact each is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from gateway.analysis.claims.spelled import spelled_out
from gateway.analysis.claims.units import UNIT_PATTERN, Unit, convert, unit_named

#: How far a round number may lie from the evidence after "about", and after "over" or "under".
ABOUT = Decimal("0.05")
BOUND = Decimal("0.15")

Hedge = Literal["about", "over", "under"]

_MULTIPLES = {"k": 3, "K": 3, "千": 3, "thousand": 3, "万": 4, "M": 6, "million": 6, "亿": 8, "billion": 9}
_NUMBER = re.compile(
    r"(?P<other>\d{4}-\d\d-\d\d|\d+(?:\.\d+){2,}|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?![\d.]\d|\d)|0x[\da-fA-F]+)"
    r"|(?P<digits>(?:\d{1,3}(?:[,\u202f\u2009]\d{3})+(?!,?\d)|\d+)(?:\.\d+)?(?:[eE][-+]?\d\d?(?!\w))?"
    r"|(?<![\w.)\]])\.\d+)"
    r"(?P<plus>\+|\s?[多余])?"
    r"(?:(?P<multiple>[kKM]|\s?(?:thousand|million|billion|[千万亿]))(?![A-Za-z]))?"
    rf"(?:(?P<between>[*_`]{{0,3}}[^\S\n]?-?[*_`]{{0,3}})(?P<unit>{UNIT_PATTERN})|(?P<times>[x×](?![A-Za-z\d])))?"
)
_END = r"[\s*_`(（]*$"
_HEDGES: dict[Hedge, re.Pattern[str]] = {
    "about": re.compile(
        r"(?:\b(?:about|around|roughly|approx\.?|approximately|nearly|almost|some|circa|close to)"
        rf"|[~～≈]|约为?|大概|将近|接近|近){_END}",
        re.I,
    ),
    "under": re.compile(
        rf"(?:\b(?:under|below|less than|fewer than|at most|up to|within)|[<≤]=?|不到|不足|低于|少于|不超过){_END}",
        re.I,
    ),
    "over": re.compile(
        rf"(?:\b(?:over|above|more than|longer than|at least|exceed(?:s|ed|ing)?)"
        rf"|(?<![-=])[>≥]=?|超过了?|高于|至少){_END}",
        re.I,
    ),
}
_ABOUT_AFTER = re.compile(r"[\s*_`]*(?:左右|上下|or so\b)")
_SIGN = re.compile(r"(?:^|(?<=[\s(（:：=|*`\u4e00-\u9fff]))[-−+]$")
_IN_A_NAME = re.compile(r"(?:[A-Za-z]|[A-Za-z\d]_+)$")
_JOINED_TO_A_NAME = re.compile(r"[A-Za-z][-:#@$./\[]$|(?:\.[a-z]+:|\b[Ll]ines )\d+[-–]$")
_NAME_GOES_ON = re.compile(r"[A-Za-z]|_+[A-Za-z\d]|-(?:bit|byte|core|way)\b|\s?(?:分位|百分位)")
_VERSION = re.compile(
    r"(?:\b(?:Android|API(?: level)?|SDK|Pixel|Java|Chrome|Perfetto|[Vv]ersion|[Ll]ines?)|版本|第)\s?$"
)
_ORDINAL = re.compile(
    r"(?:\b(?:step|phase|stage|option|top|the (?:worst|slowest|longest)|(?-i:Cause|Finding)|hypothesis|rank|no\.)"
    r"|#(?!\s)|步骤|阶段|方案|(?<![当目之此先提])前)\s?$",
    re.I,
)
_IDENTIFIER = re.compile(
    r"(?:\b(?:u?[pt]id|uid|id|cpus?|cores?|frames?|vsync|launch|thread|process|navigation)|#(?!\s)|进程|线程|核心?|帧)[\s=`(]{0,2}$",
    re.I,
)
_JOINT = re.compile(r"[\s*`]*(?:[-–—~～/,，、→到至和]|->|,? ?(?:to|and|vs\.?|(?P<restates>or|of)))[\s*`]*")
_NUMBERING = re.compile(r"[\s>#*_(（-]*")
_NUMBERING_ENDS = re.compile(r"[*_]*(?:[.)](?!\d)|[、）])")


@dataclass
class Quantity:
    """A number as written. `start` and `end` span its unit too, unless emphasis or a code span parts them."""

    start: int
    end: int
    value: Decimal
    #: The place value of the last digit written.
    step: Decimal
    unit: Unit | None = None
    sign: int = 0
    hedge: Hedge | None = None
    #: Follows a word such as "pid" or "CPU", so it may name something rather than measure it.
    identifier: bool = False
    #: A word follows it, as in "3 frames".
    counts: bool = False
    #: The unit of the range or list that it stands in, as for 10 in "10 to 20 ms".
    shared_unit: Unit | None = None
    #: The same for the numbers of one range or list; 0 outside any.
    series: int = 0

    @property
    def dimension(self) -> str | None:
        unit = self.unit or self.shared_unit
        return unit.dimension if unit else None

    def fits(self, value: Decimal, unit: Unit | None, slack: Decimal = Decimal(0)) -> bool:
        """Whether this is a fair way to write that value. Within the share `slack`, the last digit may be one off."""
        if self.sign and value and (value < 0) != (self.sign < 0):
            return False
        if unit is None:
            return self.unit is None and self._near(abs(value), slack)
        if written := self.unit or self.shared_unit:
            # "0 s" is not a way to write 400 ms.
            readings = convert(abs(value), unit, written) if self.value or not value or written == unit else []
            if any(self._near(reading, slack) for reading in readings):
                return True
        # With its unit left out, a number must be exact or fractional, and count nothing: "3 frames" is not 3 ms.
        plain = self.unit is None and not (self.counts and self.step == 1 and self.value < 10**6)
        return plain and (abs(value) == self.value or (self.step < 1 and self._near(abs(value), slack)))

    def _near(self, value: Decimal, slack: Decimal) -> bool:
        gap = value - self.value
        if abs(gap) <= max(self.step / 2, min(self.step, value * slack)):
            return True
        if not self.hedge or (self.hedge != "about" and (gap > 0) != (self.hedge == "over")):
            return False
        if self.hedge != "about" and abs(gap) < self.step:
            return True
        # "About 430" is less exact than "about 431", but never by more than its last digit or a few percent.
        coarse = Decimal(1).scaleb(int(self.value.normalize().as_tuple().exponent)) if self.step >= 1 else self.step
        coarse *= 5 if self.value / coarse % 5 == 0 and self.value < 100 * coarse else 1
        return abs(gap) < coarse and abs(gap) <= max(value, self.value) * (ABOUT if self.hedge == "about" else BOUND)


def find_quantities(text: str) -> list[Quantity]:
    found = list(_scan(text))
    taken = {at for quantity in found for at in range(quantity.start, quantity.end)}
    found += [
        Quantity(start, end, Decimal(value), Decimal(1), unit_named(unit), hedge="about")
        for start, end, value, unit in spelled_out(text)
        if start not in taken
    ]
    found.sort(key=lambda quantity: quantity.start)
    for quantity, following in zip(found[-2::-1], found[::-1], strict=False):
        if joint := _JOINT.fullmatch(text, quantity.end, following.start):
            if not quantity.unit:
                quantity.shared_unit = following.unit or following.shared_unit
            if not joint["restates"] and (quantity.unit or quantity.shared_unit) == (
                following.unit or following.shared_unit
            ):
                quantity.series = following.series = following.series or following.end
    return found


def _scan(text: str) -> Iterator[Quantity]:
    for match in _NUMBER.finditer(text):
        if match["other"] or len(match["digits"]) > 24:
            if not match["other"]:
                yield Quantity(*match.span("digits"), Decimal("1e99"), Decimal("1e99"))
            continue
        start = match.start()
        before = text[max(0, start - 24) : start].rpartition("\n")[2]
        after = text[match.end() : match.end() + 12]
        unit = unit_named(match["unit"]) or (unit_named("%") if before.endswith("百分之") else None)
        if _IN_A_NAME.search(before) or (not unit and _is_label(match, before, after)):
            continue
        value = Decimal(re.sub(r"[,\u202f\u2009]", "", match["digits"]))
        value = value.scaleb(_MULTIPLES.get((match["multiple"] or "").strip(), 0))
        sign = 0 if not _SIGN.search(before) else 1 if before.endswith("+") else -1
        hedge = next((name for name, pattern in _HEDGES.items() if pattern.search(before)), None)
        yield Quantity(
            start - abs(sign),
            match.end("digits") if re.search("[*_`]", match["between"] or "") else match.end(),
            value,
            Decimal(1).scaleb(int(value.as_tuple().exponent)),
            unit,
            sign,
            "over" if match["plus"] else "about" if _ABOUT_AFTER.match(after) else hedge,
            identifier=not unit and bool(_IDENTIFIER.search(before)),
            counts=bool(re.match(r"[ *`]*[^\W\d_]", after)),
        )


def _is_label(match: re.Match[str], before: str, after: str) -> bool:
    """Digits with no unit that measure nothing: in a name, a version, an ordinal, or a list's numbering."""
    digits = match["digits"]
    if _VERSION.search(before) or (digits.isdigit() and _JOINED_TO_A_NAME.search(before)):
        return True
    if not digits.isdigit():
        return bool(re.fullmatch(r"#+ ", before) and re.fullmatch(r"\d\.\d", digits))
    if _NAME_GOES_ON.match(after):
        return True
    numbering = _NUMBERING.fullmatch(before) and _NUMBERING_ENDS.match(after)
    bracketed = (
        before[-1:] in ("(", "（")
        and len(digits) == 1
        and re.match(r"\) \w|）\w", after)
        and before[-3:-1].strip() in ":;,：；"
    )
    return len(digits) <= 2 and bool(numbering or bracketed or (_ORDINAL.search(before) and int(digits) <= 20))
