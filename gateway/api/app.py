"""The HTTP application: its routers, its replies to errors, and the headers of every reply."""

import re
import time
from collections.abc import Mapping
from importlib import import_module

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway import __version__, logs, metrics
from gateway.api.access import identify
from gateway.errors import BadInput, GatewayError, internal
from gateway.service import Service
from gateway.store.vault import new_id

ANALYSIS_ROUTERS = ("health", "traces", "scenes", "sessions", "reports", "verify", "mcp")
OTHER_ROUTERS = ("comparisons", "feedback", "providers", "records", "sources", "tenants", "web")
#: Of any request whose route sets no `max_body_size`.
MAX_BODY_BYTES = 1 << 20
_FIELD_CODES = {"traceId": "TRACE_ID_REQUIRED", "query": "QUERY_REQUIRED", "analysisMode": "UNSUPPORTED_ANALYSIS_MODE"}
_HTTP_ERRORS = {
    404: ("NOT_FOUND", "There is no such route."),
    405: ("METHOD_NOT_ALLOWED", "This route does not take that method."),
    413: ("REQUEST_TOO_LARGE", f"The request's body is over the route's limit, usually {MAX_BODY_BYTES:,} bytes."),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_app(service: Service, analysis_only: bool = False) -> FastAPI:
    """`analysis_only` spares a command that reads one trace the import of all else."""
    app = FastAPI(
        title="SmartPerfetto Gateway",
        version=__version__,
        docs_url=None,  # FastAPI's pages load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    for name in ANALYSIS_ROUTERS if analysis_only else ANALYSIS_ROUTERS + OTHER_ROUTERS:
        app.include_router(import_module(f"gateway.api.{name}").router)
    for kind in (GatewayError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _refusal)
    app.add_middleware(Envelope)
    return app


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    headers = None
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        code = _FIELD_CODES.get(first["loc"][-1], "INVALID_REQUEST")
        code = "QUERY_TOO_LONG" if (code, first["type"]) == ("QUERY_REQUIRED", "string_too_long") else code
        place = ".".join(str(part)[:80] for part in first["loc"][1:] or first["loc"])
        error = BadInput(code, f"{place}: {first['msg']}.", "/openapi.json describes every request.")
    elif isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
        error = GatewayError(*_HTTP_ERRORS.get(status, ("INVALID_REQUEST", error.detail)), "See /openapi.json.")
        error.status = status
    elif not isinstance(error, GatewayError):
        error = BadInput("CLIENT_DISCONNECTED", "The client left before its request was answered.")
    return _reply(error, headers)


def _reply(error: GatewayError, headers: Mapping[str, str] | None = None) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else headers
    body = {"success": False, "error": error.message.encode(errors="replace").decode(), "code": error.code}
    return JSONResponse(body | ({"hint": error.hint} if error.hint else {}), error.status, headers)


class Envelope:
    """Gives each request an id and a size limit, its reply the safe headers, and the operator's log one line."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        id = scope.setdefault("state", {})["request_id"] = given if re.fullmatch(r"[!-~]{1,128}", given) else new_id()
        began, status, size = time.monotonic(), 0, 0

        async def bounded() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > (getattr(scope.get("route"), "max_body_size", None) or MAX_BODY_BYTES):
                raise HTTPException(413)
            return message

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in (_HEADERS | {"X-Request-Id": id}).items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            if scope["method"] not in ("GET", "HEAD"):  # or FastAPI would read the body of a caller with no key
                await identify(Request(scope))
            await self.app(scope, bounded, reply)
        except Exception as error:  # the server would log the exception's text
            if status or not isinstance(error, GatewayError):
                logs.fault(error, request=id)
            if not status:
                await _reply(error if isinstance(error, GatewayError) else internal())(scope, receive, reply)
        route = getattr(scope.get("route"), "path", "none")
        metrics.request_answered(route, status)
        ms = round((time.monotonic() - began) * 1000)
        logs.info("request", method=scope["method"], route=route, status=status, ms=ms, request=id)
