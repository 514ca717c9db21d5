"""The fixed words of results, reports and the terminal, in each language."""

import tomllib
from functools import cache
from pathlib import Path

from gateway.analysis.evidence import Language


@cache
def _labels() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def label(language: Language, key: str, /, **values: object) -> str:
    """A key with no words of its own, such as a new code, stands for itself."""
    return texts[language == "zh-CN"].format(**values) if (texts := _labels().get(key)) else key
