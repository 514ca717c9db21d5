"""Reading the files that people type, with errors that name the file and the place."""

import tomllib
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
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise BadInput("INVALID_TOML", f"{path}: {error}.", "Correct that line.") from None


def problems(error: ValidationError) -> str:
    """Say what is wrong and where, without repeating the values: they may be secrets."""
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in error.errors()[:5])
