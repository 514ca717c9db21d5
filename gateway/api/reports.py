"""Stored HTML reports. A report's id is its run's."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from gateway.analysis.report import CSP
from gateway.api.access import Analyst, Viewer
from gateway.api.bodies import attachment
from gateway.errors import NotFound
from gateway.model import Json
from gateway.store.vault import Vault

router = APIRouter(prefix="/api/reports", tags=["reports"])


@router.get("/{report_id}", response_class=HTMLResponse)
def view(report_id: str, caller: Viewer) -> HTMLResponse:
    return HTMLResponse(_html(caller.vault, report_id), headers={"Content-Security-Policy": CSP})


@router.get("/{report_id}/export", response_class=HTMLResponse)
def export(report_id: str, caller: Viewer) -> HTMLResponse:
    return HTMLResponse(_html(caller.vault, report_id), headers=attachment(f"report-{report_id}.html"))


@router.delete("/{report_id}")
def delete(report_id: str, caller: Analyst) -> Json:
    _html(caller.vault, report_id)
    caller.vault.delete("report", report_id)
    return {"success": True}


def _html(vault: Vault, id: str) -> bytes:
    record = vault.get("report", id)
    if record is None:
        raise NotFound("REPORT_NOT_FOUND", "There is no such report.", "`smp list` shows the sessions that have one.")
    return record.data
