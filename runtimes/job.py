"""What the relay hands an adapter. gateway/agents/job.py writes it."""

from dataclasses import dataclass
from typing import Any, Protocol

#: The SDK is given stand-ins for these three. The gateway's proxy sets the real ones on every request.
MODEL = "smartperfetto"
SYSTEM = "Set by the gateway."
KEY = "none"

SERVER = "smartperfetto"
PREFIX = f"mcp__{SERVER}__"


@dataclass(frozen=True)
class Job:
    prompt: str
    protocol: str
    #: Names without the prefix.
    tools: list[str]
    state: bytes = b""
    keep_state: bool = False
    subagents: bool = False
    fake_stream: bool = False
    qoder: dict[str, Any] | None = None


class Adapter(Protocol):
    """Each adapter's module has a class of this name, made with the relay's port. Any error ends the sandbox."""

    async def warm(self, job: Job) -> None:
        """Get ready for a job like this one. If it is run, the gateway cans one model reply and refuses the next."""

    async def run(self, job: Job) -> None:
        """Continue the conversation, or `job.state` if there is one, until the SDK's loop ends."""

    async def state(self) -> bytes:
        """What a new sandbox needs to continue."""
