"""The web page: its files, which hold no data and need no key, and results as HTML for it to show."""

import asyncio
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, HTMLResponse

from gateway import __version__
from gateway.analysis import report
from gateway.analysis.evidence import Language
from gateway.analysis.result import Draft, Manifest, finalise
from gateway.api.access import Gateway, Viewer
from gateway.api.traces import surveyed
from gateway.errors import NotFound
from gateway.sessions import memory

FOLDER = Path(__file__).parents[1] / "web"
CSP = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types results"
)
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

router = APIRouter(tags=["web page"])


@router.get("/", include_in_schema=False)
def page() -> FileResponse:
    return FileResponse(FOLDER / "index.html", headers={"Content-Security-Policy": CSP})


@router.get("/web/{name}", include_in_schema=False)
def asset(name: str) -> FileResponse:
    for path in (*FOLDER.iterdir(), report.FOLDER / "report.css"):
        if path.name == name and path.suffix in _TYPES:
            return FileResponse(path, media_type=_TYPES[path.suffix])
    raise NotFound("NOT_FOUND", "The page has no such file.", "Load the page again.")


@router.get("/api/agent/v1/runs/{run_id}/html", response_class=HTMLResponse)
def result_html(run_id: str, caller: Viewer) -> str:
    """A completed run's result, as the sections of its report."""
    return report.fragment(memory.stored_result(caller.vault, run_id))


@router.get("/api/traces/{trace_id}/findings/html", response_class=HTMLResponse)
async def findings_html(
    trace_id: str, request: Request, service: Gateway, caller: Viewer, language: Language | None = None
) -> str:
    """All that the skills find, as the sections of a report."""
    found, language = await surveyed(trace_id, request, service, caller, language)
    draft = Draft(
        session_id="",
        run_id=trace_id,
        report_id="",
        query="",
        language=language,
        conclusion=None,
        survey=found,
        manifest=Manifest(
            gateway_version=__version__, traces=[], sandbox=service.backend.name, policy=caller.policy.name
        ),
    )
    return await asyncio.to_thread(lambda: report.fragment(finalise(draft, service.library.strategies[found.scene])))
