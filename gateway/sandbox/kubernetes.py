"""Sandboxes as pods. A pod's own stdout goes to its node's log, so the pipe is an `exec` under an idle process 1.

A NetworkPolicy does nothing unless the cluster's network enforces it. So before a pod is given anything, it must
fail to reach a canary in this process, which a control pod reaches at the same time.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import lru_cache, partial

from gateway.errors import BadInput, Unavailable
from gateway.model import Json
from gateway.policy import BackendName, Policy, Resources
from gateway.sandbox import recipe
from gateway.sandbox.base import FATE_WAIT_S, Fate, Kind
from gateway.sandbox.cluster import Cluster, Exec, open_cluster
from gateway.sandbox.conformance import SMALL, works

PREFIX = "SMARTPERFETTO_KUBERNETES_"
ROLE_LABEL = "smartperfetto/role"
#: For scheduling, pulling the image and the network check. A pod's deadline is its lifetime and this.
START_S = 120
#: How long the kubelet may take to say why a container ended.
STATUS_S = 15
#: Long enough for a lost first packet to be sent again.
CONNECT_S = 1.5
#: Some networks apply a policy a moment after the pod starts.
NETWORK_TRIES = 5
CONTROL = SMALL.model_copy(update={"lifetime_s": 600})
NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


class Pod:
    _pipe: Exec | None = None

    def __init__(self, cluster: Cluster, manifest: Json, living: set["Pod"]) -> None:
        self._cluster, self._living, self.name = cluster, living, manifest["metadata"]["name"]
        self._creating = asyncio.create_task(cluster.pods("POST", json=manifest))
        self._closing: asyncio.Task[None] | None = None
        living.add(self)

    async def running(self) -> None:
        await asyncio.shield(self._creating)
        status: Json = {}
        with suppress(TimeoutError):
            async with asyncio.timeout(START_S):
                while (status := await self._status()).get("phase") == "Pending":
                    if _state(status).get("reason") in NO_IMAGE:
                        break
                    await asyncio.sleep(0.1)
        if status.get("phase") != "Running":
            said = [item.get("message") for item in (_state(status), status, *status.get("conditions", ()))]
            message = f"The pod {self.name} did not start: {next(filter(None, said), status.get('phase', 'deleted'))}"
            raise Unavailable("SANDBOX_UNAVAILABLE", message, "Check that its image is pushed, and a node has room.")

    async def reaches(self, host: str, port: int) -> bool | None:
        probe = await self._cluster.exec(self.name, recipe.PROBE)
        try:
            return await works(probe, "connect", host, port, CONNECT_S)
        finally:
            await probe.end()

    async def run(self, command: list[str]) -> None:
        self._pipe = await self._cluster.exec(self.name, command)
        self.reader, self.send = self._pipe.reader, self._pipe.send

    async def fate(self) -> Fate:
        assert self._pipe
        ended, _ = await asyncio.wait([self._pipe.receiving], timeout=FATE_WAIT_S)
        state: Json = {}
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(STATUS_S):
                while ended and (state := _state(await self._status())) and "exitCode" not in state:  # noqa: ASYNC110
                    await asyncio.sleep(0.2)
        return Fate(self._pipe.exit_code, state.get("reason") == "OOMKilled", self._pipe.stderr.text())

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        await asyncio.gather(self._creating, *[self._pipe.end()] if self._pipe else [], return_exceptions=True)
        with suppress(Unavailable):  # its deadline and the reaper remain
            await self._cluster.pods("DELETE", self.name)
        self._living.discard(self)

    async def _status(self) -> Json:
        status: Json = (await self._cluster.pods("GET", self.name)).get("status", {})
        return status


def _state(status: Json) -> Json:
    """The details of its container's state, be that waiting, running or terminated."""
    return next((state for item in status.get("containerStatuses", ()) for state in item["state"].values()), {})


class Kubernetes:
    name: BackendName = "kubernetes"

    def __init__(self, cluster: Cluster, policy: Policy, environ: Mapping[str, str], canary: tuple[str, int]) -> None:
        self._cluster, self._policy, self._environ, self._canary = cluster, policy, environ, canary
        self._recipe = lru_cache(partial(recipe.Recipe.read, environ))
        self._control: Pod | None = None
        self._one_control = asyncio.Lock()
        self.living: set[Pod] = set()

    async def describe(self) -> str:
        runtime = self._policy.sandbox.oci_runtime or "default"
        return f"Kubernetes, namespace {self._cluster.namespace}, RuntimeClass {runtime}"

    async def installed(self, kind: Kind) -> bool:
        """Only a node can tell. The operator pushes an image for each runtime that the policy allows."""
        return kind in ("engine", *self._policy.agent.runtimes)

    async def build(self, kind: Kind, *, accept_terms: bool = False) -> None:
        if not await self.installed(kind):
            raise recipe.not_built(kind)

    async def start(self, kind: Kind, *, probe: Resources | None = None) -> Pod:
        limits = recipe.resources(self._policy, kind, probe)
        pod = Pod(self._cluster, self._manifest(kind, limits, "sandbox"), self.living)
        try:
            await pod.running()
            await self._check_network(pod)
            await pod.run(recipe.init_command(limits.lifetime_s, limits.processes) + recipe.command(kind, probe))
        except BaseException:
            await pod.close()
            raise
        return pod

    async def reap(self) -> int:
        """A dead gateway's pods end when their pipes close, or at their deadlines. This deletes what has ended."""
        query = {"labelSelector": ROLE_LABEL, "fieldSelector": "status.phase!=Pending,status.phase!=Running"}
        names = {item["metadata"]["name"] for item in (await self._cluster.pods("GET", params=query))["items"]}
        names -= {pod.name for pod in self.living}
        await asyncio.gather(*(self._cluster.pods("DELETE", name) for name in names))
        return len(names)

    async def _check_network(self, pod: Pod) -> None:
        for _ in range(NETWORK_TRIES):
            control = asyncio.create_task(self._control_reaches())
            try:
                reached, reachable = await pod.reaches(*self._canary), await control
            finally:
                control.cancel()
                await asyncio.gather(control, return_exceptions=True)
            if reached is False and reachable:
                return
            await asyncio.sleep(0.5)
        if reached:
            message = "This cluster does not enforce the sandboxes' NetworkPolicy: a sandbox reached the gateway."
            hint = "Apply deploy/kubernetes, on a cluster whose network plugin enforces NetworkPolicy."
            raise Unavailable("NETWORK_POLICY_NOT_ENFORCED", message, hint)
        message = "A sandbox's isolation cannot be shown: the check did not run, or the control pod failed it too."
        hint = "Let the sandboxes' namespace reach the canary at {}:{}; see docs/kubernetes.md.".format(*self._canary)
        raise Unavailable("SANDBOX_UNAVAILABLE", message, hint)

    async def _control_reaches(self) -> bool:
        async with self._one_control:
            if self._control:
                with suppress(Unavailable):
                    await self._control.running()
                    return bool(await self._control.reaches(*self._canary))
                await self._control.close()  # its time was up
            self._control = Pod(self._cluster, self._manifest("engine", CONTROL, "control"), self.living)
            await self._control.running()
            return bool(await self._control.reaches(*self._canary))

    def _manifest(self, kind: Kind, limits: Resources, role: str) -> Json:
        profile = self._environ.get(PREFIX + "SECCOMP_PROFILE")
        registry = self._environ.get(PREFIX + "REGISTRY", "").rstrip("/")
        deadline, cpu = limits.lifetime_s + START_S, max(1, int(limits.cpus * 1000))
        container = {
            "name": "sandbox",
            "image": f"{registry}/{self._recipe(kind).tag}".lstrip("/"),
            "command": recipe.init_command(deadline),
            "env": [{"name": name, "value": value} for name, value in recipe.ENVIRONMENT.items()],
            "workingDir": "/tmp",
            "terminationMessagePath": "/shut/termination-log",
            "volumeMounts": [
                {"name": "scratch", "mountPath": "/tmp"},
                {"name": "nothing", "mountPath": "/dev/shm", "readOnly": True},
            ],
            "resources": {
                "requests": {"memory": f"{min(limits.memory_mb, 256)}Mi", "cpu": f"{min(cpu, 50)}m"},
                "limits": {"memory": f"{limits.memory_mb}Mi", "cpu": f"{cpu}m"},
            },
            "securityContext": {
                "runAsNonRoot": True,
                # A pod cannot ask for a process limit, and RLIMIT_NPROC counts a user's processes on the whole node.
                "runAsUser": 20_000 + secrets.randbelow(40_000),
                "runAsGroup": recipe.USER,
                "readOnlyRootFilesystem": True,
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "Localhost" if profile else "RuntimeDefault", "localhostProfile": profile},
            },
        }
        return {
            "metadata": {"name": f"{role}-{secrets.token_hex(8)}", "labels": {ROLE_LABEL: role}},
            "spec": {
                "containers": [container],
                "volumes": [
                    {"name": "scratch", "emptyDir": {"medium": "Memory", "sizeLimit": f"{limits.scratch_mb}Mi"}},
                    {"name": "nothing", "emptyDir": {}},
                ],
                "hostname": "sandbox",
                "restartPolicy": "Never",
                "activeDeadlineSeconds": deadline,
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": False,
                "enableServiceLinks": False,
                "dnsPolicy": "None",
                "dnsConfig": {"nameservers": ["127.0.0.1"]},
                "runtimeClassName": self._policy.sandbox.oci_runtime or None,
            },
        }


@asynccontextmanager
async def open_kubernetes(policy: Policy, environ: Mapping[str, str]) -> AsyncIterator[Kubernetes]:
    """Starts one sandbox to check the cluster, so that a gateway on an unsafe one never serves."""
    hint = "deploy/kubernetes/gateway.yaml sets it to the pod's own address."
    if not (host := environ.get(PREFIX + "CANARY_HOST")):
        raise BadInput("INVALID_SETTING", f"{PREFIX}CANARY_HOST is not set.", hint)
    async with AsyncExitStack() as stack:
        try:
            canary = await asyncio.start_server(lambda _, writer: writer.close(), host, 0)
        except OSError as error:
            raise BadInput("INVALID_SETTING", f"Cannot listen on {PREFIX}CANARY_HOST: {error}.", hint) from None
        stack.callback(canary.close)
        namespace = environ.get(PREFIX + "NAMESPACE", "smartperfetto-sandboxes")
        cluster = await stack.enter_async_context(open_cluster(environ, namespace))
        backend = Kubernetes(cluster, policy, environ, canary.sockets[0].getsockname()[:2])
        stack.push_async_callback(lambda: asyncio.gather(*(pod.close() for pod in list(backend.living))))
        await (await backend.start("engine")).close()
        yield backend
