"""Choose a sandbox backend. There is no unsandboxed mode, so finding none is an error."""

import os
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

from gateway.errors import BadInput, Forbidden, Unavailable
from gateway.policy import BackendName, Policy
from gateway.sandbox.base import Backend
from gateway.sandbox.cache import Cache, Say

NAMES: tuple[BackendName, ...] = get_args(BackendName)


@asynccontextmanager
async def open_backend(
    policy: Policy, choice: str | None, say: Say, environ: Mapping[str, str] = os.environ
) -> AsyncIterator[Backend]:
    """`choice` names a backend outright. With none: Docker if an engine answers, else bubblewrap.

    `say` gets a line for each slow step of a build. Leaving closes every sandbox that is still open.
    """
    async with AsyncExitStack() as stack:
        failures = []
        for name in _candidates(policy, choice, environ):
            try:
                backend = await stack.enter_async_context(_open(name, policy, Cache(environ, say)))
                break
            except Unavailable as error:
                failures.append(error)
        else:
            message, hint = " ".join(error.message for error in failures), " ".join(error.hint for error in failures)
            raise Unavailable(failures[-1].code, message, hint)
        yield backend


def _candidates(policy: Policy, choice: str | None, environ: Mapping[str, str]) -> list[BackendName]:
    if choice and choice not in NAMES:
        raise BadInput("INVALID_SETTING", f"There is no sandbox backend {choice!r}.", f"Use {', '.join(NAMES)}.")
    wanted = [choice] if choice else ["docker", "bubblewrap"] if sys.platform == "linux" else ["docker"]
    allowed = [name for name in NAMES if name in wanted and name in policy.sandbox.backends]
    if not allowed:
        hint = f"Set SMARTPERFETTO_SANDBOX to one that sandbox.backends lists: {policy.sandbox.backends}."
        raise Forbidden("POLICY_DENIED", f"The policy {policy.name} does not allow {' or '.join(wanted)}.", hint)
    # Importing Docker's client takes longer than starting a sandbox without it.
    signs = Path("/var/run/docker.sock"), Path.home() / ".docker/contexts"
    may_have_engine = environ.get("DOCKER_HOST") or any(map(os.path.exists, signs))
    return allowed if may_have_engine else allowed[-1:]


def _open(name: str, policy: Policy, cache: Cache) -> AbstractAsyncContextManager[Backend]:
    """Each is imported only if it is wanted, since the clients of Docker and Kubernetes are slow to load."""
    if name == "bubblewrap":
        from gateway.sandbox.bubblewrap import open_bubblewrap

        return open_bubblewrap(policy, cache)
    if name == "launcher":
        from gateway.sandbox.launcher import open_launcher

        return open_launcher(cache.environ)
    if name == "kubernetes":
        if not find_spec("kubernetes"):
            hint = "Install the gateway with its `kubernetes` extra."
            raise Unavailable("SANDBOX_UNAVAILABLE", "The Kubernetes client is not installed.", hint)
        from gateway.sandbox.kubernetes import open_kubernetes

        return open_kubernetes(policy, cache.environ)
    from gateway.sandbox.docker import open_docker

    return open_docker(policy, cache)
