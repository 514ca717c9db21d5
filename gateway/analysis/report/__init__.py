"""The report: one HTML file that runs no script and asks for nothing. The same result always gives the same bytes."""

import base64
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.analysis.result import Result
from gateway.analysis.unseen import UNSEEN

if TYPE_CHECKING:
    from jinja2 import Environment

FOLDER = Path(__file__).parent
STYLE = (FOLDER / "report.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
CSP = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; base-uri 'none'; form-action 'none'"
#: The result follows this tag as JSON, for `smp verify`.
DATA_TAG = '<script type="application/json" id="result">'


def render(result: Result) -> str:
    data = json.dumps(result.wire(), separators=(",", ":")).replace("<", "\\u003c")
    return _render("page.html", result, "", style=STYLE, csp=CSP, data=DATA_TAG + data + "</script>")


def fragment(result: Result) -> str:
    """The report's sections, for a page that may show several: its ids start with the run's."""
    return _render("result.html", result, f"{result.run_id}-")


def warm() -> None:
    """Import and compile what rendering needs, so that a caller can do it while it waits for something else."""
    import gateway.analysis.report.view  # noqa: F401

    for name in ("page.html", "result.html", "charts.html", "evidence.html"):
        _templates().get_template(name)


def _render(template: str, result: Result, prefix: str, **extra: str) -> str:
    from gateway.analysis.report.view import View

    view = View(result, prefix)
    return _templates().get_template(template).render(result=result, view=view, t=view.label, **extra)


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    return Environment(
        loader=FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: UNSEEN.sub("\ufffd", value) if type(value) is str else value,
    )
