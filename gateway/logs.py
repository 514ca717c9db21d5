"""The operator's log, as JSON lines on stderr. Callers pass ids, codes and numbers: never content or secrets."""

import sys
import traceback
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

#: `smp serve` turns this on. A command that runs the gateway in process reports only faults.
verbose = False


@lru_cache(1)
def _logger(stream: TextIO) -> Any:
    """Kept by stream: a program that embeds the gateway may replace stderr, and close the old one."""
    from structlog import PrintLogger, processors, wrap_logger

    steps = [processors.add_log_level, processors.TimeStamper("iso"), processors.JSONRenderer()]
    return wrap_logger(PrintLogger(stream), processors=steps)  # type: ignore[arg-type]


def info(event: str, **fields: object) -> None:
    if verbose:
        _logger(sys.stderr).info(event, **fields)


def fault(error: BaseException, **fields: object) -> None:
    """An exception's text can quote anything, so only its type and its frames are logged."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    at = [f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}" for frame in frames]
    _logger(sys.stderr).error("fault", type=type(error).__name__, code=getattr(error, "code", None), at=at, **fields)
