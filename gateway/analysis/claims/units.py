"""Units, their spellings, and how one converts to another."""

import re
from decimal import Decimal
from typing import NamedTuple


class Unit(NamedTuple):
    name: str
    dimension: str
    size: Decimal
    #: People mean either 1000 or 1024 bytes by "KB", so a unit has two sizes. They differ only for bytes.
    binary_size: Decimal


def _units(dimension: str, *sizes: tuple[str, str]) -> dict[str, Unit]:
    return {
        spelling: Unit(spellings.split()[0], dimension, Decimal(size.split()[0]), Decimal(size.split()[-1]))
        for spellings, size in sizes
        for spelling in spellings.split()
    }


UNITS = {
    **_units(
        "time",
        ("ns nsec nanosecond nanoseconds 纳秒", "1e-9"),
        ("us µs μs usec microsecond microseconds 微秒", "1e-6"),
        ("ms msec msecs millis millisecond milliseconds 毫秒", "1e-3"),
        ("s sec secs second seconds 秒", "1"),
        ("min mins minute minutes 分钟", "60"),
        ("h hr hrs hour hours 小时", "3600"),
        ("day days 天", "86400"),
    ),
    **_units(
        "size",
        ("B byte bytes 字节", "1"),
        ("KB kB kilobyte kilobytes", "1e3 1024"),
        ("MB megabyte megabytes", "1e6 1048576"),
        ("GB gigabyte gigabytes", "1e9 1073741824"),
        ("KiB", "1024"),
        ("MiB", "1048576"),
        ("GiB", "1073741824"),
    ),
    **_units("rate", ("Hz fps 赫兹", "1"), ("kHz", "1e3"), ("MHz", "1e6"), ("GHz", "1e9")),
    **_units("share", ("% ％ percent pct 个百分点", "0.01")),
    **_units("power", ("uW µW", "1e-6"), ("mW", "1e-3"), ("W watts", "1")),
    **_units("energy", ("uJ µJ uWs", "1e-6"), ("mJ mWs", "1e-3"), ("J joules", "1"), ("mWh", "3.6")),
    **_units("temperature", ("°C ℃", "1")),
}
_FOLDED = {spelling.lower(): unit for spelling, unit in UNITS.items()}

#: A one-letter unit is case-sensitive, so that "5 S" and "2 b" stay words.
UNIT_PATTERN = "|".join(
    (f"(?i:{re.escape(spelling)})" if len(spelling) > 1 else re.escape(spelling))
    + ("(?![A-Za-z])" if spelling[-1].isascii() and spelling[-1].isalpha() else "")
    for spelling in sorted(UNITS, key=len, reverse=True)
)


def unit_named(spelling: str | None) -> Unit | None:
    return _FOLDED.get(spelling.casefold()) if spelling else None


def convert(value: Decimal, source: Unit, target: Unit) -> list[Decimal]:
    """The readings of `value` in the target unit: none across dimensions, and two for some sizes in bytes."""
    if source.dimension != target.dimension:
        return []
    return [value * source.binary_size / target.binary_size, value * source.size / target.size]
