"""All that a sandbox backend does: start an image under the policy, and hand over its pipe."""

import asyncio
from dataclasses import dataclass
from typing import Literal, Protocol

from gateway.policy import BackendName, Resources, Runtime

Kind = Literal["engine"] | Runtime

#: How long `fate` waits for a sandbox that has not ended. Its exit code is then None.
FATE_WAIT_S = 3
#: The exit code of a sandbox that reached its `lifetime_s`.
TIME_IS_UP = 124
#: How often a backend's owner calls `reap`.
REAP_S = 15


@dataclass(frozen=True)
class Fate:
    """Why a sandbox ended. `stderr` is a bounded tail, and untrusted: it can hold trace content."""

    exit_code: int | None
    out_of_memory: bool
    stderr: str


class Sandbox(Protocol):
    #: The sandbox's stdout.
    reader: asyncio.StreamReader

    async def send(self, data: bytes) -> None:
        """Write to its stdin, waiting while that is full. Raises ConnectionError once it has ended."""

    async def fate(self) -> Fate:
        """Ask once the pipe has closed, and before `close`."""

    async def close(self) -> None:
        """Kill and remove it. Safe to call twice."""


class Backend(Protocol):
    name: BackendName

    async def describe(self) -> str:
        """One line for `smp doctor`: what runs the sandboxes, and how the limits are applied."""

    async def installed(self, kind: Kind) -> bool:
        """Whether `start` would need no build."""

    async def build(self, kind: Kind, *, accept_terms: bool = False) -> None:
        """Build the image if need be. Qoder's is refused unless its terms are accepted."""

    async def start(self, kind: Kind, *, probe: Resources | None = None) -> Sandbox:
        """Build the image if need be, and start it. Raises Unavailable if any control cannot be applied.

        With `probe`, the same image under the same controls runs the conformance probe, within those limits too.
        """

    async def reap(self) -> int:
        """Remove the sandboxes that no living gateway holds, and count them."""
