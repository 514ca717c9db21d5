"""What a route takes to learn its caller. Naming the role also audits the request, so no route can forget to."""

from collections.abc import AsyncIterator, Callable
from typing import Annotated

from anyio import CancelScope, to_thread
from fastapi import Depends, Request, params
from fastapi.exceptions import RequestValidationError
from fastapi.security import APIKeyHeader, HTTPBearer, SecurityScopes

from gateway.errors import GatewayError
from gateway.service import Service
from gateway.tenants import audit
from gateway.tenants.identity import ROLES, Caller, Role

#: A GET is audited if its route has one of these as a segment.
DOWNLOADS = {"file", "export", "report", "reports", "log"}

_bearer = HTTPBearer(auto_error=False, description="An API key, or an OIDC token. The scope is the least role.")
_header = APIKeyHeader(name="X-API-Key", auto_error=False)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Gateway = Annotated[Service, Depends(_service)]


async def identify(request: Request) -> Caller:
    """Authenticates a request, once. FastAPI reads a body before any dependency, so the app calls this sooner."""
    if not hasattr(request.state, "caller"):
        bearer, tenants = await _bearer(request), (await _service(request)).tenants
        token = bearer.credentials if bearer else await _header(request)
        request.state.caller = await to_thread.run_sync(tenants.authenticate, token)
    caller: Caller = request.state.caller
    return caller


async def _caller(
    request: Request,
    needs: SecurityScopes,
    # These two put the ways to send a key into the OpenAPI document.
    _with_bearer: Annotated[object, Depends(_bearer)],
    _with_header: Annotated[object, Depends(_header)],
) -> AsyncIterator[Caller]:
    caller = await identify(request)
    outcome = "FAILED"
    try:
        caller.require(next(role for role in ROLES if role in needs.scopes))
        yield caller
        outcome = "ok"
    except GatewayError as error:
        outcome = error.code
        raise
    except RequestValidationError:
        outcome = "INVALID_REQUEST"
        raise
    finally:
        download = DOWNLOADS & set(request.scope["route"].path.split("/"))
        visited: list[Caller] = getattr(request.state, "visited", [])
        if request.method != "GET" or download or visited or outcome == "ROLE_REQUIRED":
            made = getattr(request.state, "audited", "")
            target = " ".join(filter(None, [request.scope["path"], made, *(f"in {each.tenant}" for each in visited)]))
            with CancelScope(shield=True):
                for each in caller, *visited:
                    await to_thread.run_sync(audit.record, each, request.method, target, outcome)


async def _within(request: Request, service: Gateway) -> Callable[[Caller, str | None], Caller]:
    def within(caller: Caller, tenant: str | None) -> Caller:
        if tenant is None or tenant == caller.tenant:
            return caller
        request.state.visited = [visitor := service.tenants.within(caller, tenant)]
        return visitor

    return within


#: Takes the operator into the tenant that a request names. That tenant's audit trail shows each such visit.
Within = Annotated[Callable[[Caller, str | None], Caller], Depends(_within)]


def _role(least: Role) -> params.Security:
    # With the scope "function", the audit entry is durable before the reply begins.
    return params.Security(_caller, scopes=[least], scope="function")


Viewer = Annotated[Caller, _role("viewer")]
Analyst = Annotated[Caller, _role("analyst")]
Admin = Annotated[Caller, _role("admin")]
Operator = Annotated[Caller, _role("operator")]
