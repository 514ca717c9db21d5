"""Reading the files that people type, with errors that name the file and the place."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

from pydantic import ValidationError

from gateway.errors import BadInput
from gateway.model import Json


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput("FILE_UNREADABLE", f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput("FILE_NOT_UTF8", f"{path}, line {line}: not UTF-8.", "Save it as UTF-8.") from None


def read_toml(path: Path) -> Json:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        what = str(error).replace("at end of document", f"at the end of line {len(text.splitlines())}")
        raise BadInput("INVALID_TOML", f"{path}: {what}.", "Correct that line.") from None


def toml_line(text: str, keys: Sequence[str]) -> int:
    """The line of a nested key. tomllib keeps no positions, so find the shortest beginning that defines it."""
    lines = text.split("\n")
    for n, line in enumerate(lines):
        for last in (line, line.partition("=")[0] + "= 0") if keys[-1] in line else ():  # a value may span lines
            with suppress(ValueError, LookupError, TypeError):
                reduce(getitem, keys, tomllib.loads("\n".join([*lines[:n], last])))
                return n + 1
    return 1


def problems(error: ValidationError) -> str:
    """Say what is wrong and where, without repeating the values: they may be secrets."""
    found = ((".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")) for e in error.errors()[:5])
    return "; ".join(f"{place}: {what}".lstrip(": ") for place, what in found)
