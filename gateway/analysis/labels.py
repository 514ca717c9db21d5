"""The fixed words of results, reports and the terminal, in each language."""

import tomllib
from functools import cache
from pathlib import Path

from gateway.analysis.evidence import Language


@cache
def _labels() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def label(language: Language, key: str, /, **values: object) -> str:
    return _labels()[key][language == "zh-CN"].format(**values)
