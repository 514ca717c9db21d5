"""What an agent sandbox is asked to do."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.analysis.registry import Tool
from gateway.sandbox.pipe import Frame, FrameKind


@dataclass(frozen=True)
class Qoder:
    token: str = field(repr=False)
    model: str | None
    #: The policy's `agent.tunnel_hosts`.
    tunnel_hosts: Sequence[str]
    max_turns: int


@dataclass(frozen=True)
class Job:
    prompt: str
    system: str
    protocol: str
    tools: Sequence[Tool]
    #: What an earlier `run` returned. Only for an agent that has not run yet.
    state: bytes | None = None
    keep_state: bool = True
    subagents: bool = False
    fake_stream: bool = False
    qoder: Qoder | None = None

    def encode(self) -> bytes:
        """runtimes/job.py reads this. Only Qoder is sent the system prompt: for the rest, the proxy sets it."""
        job: dict[str, object] = {
            "prompt": self.prompt,
            "protocol": self.protocol,
            "tools": [tool.name for tool in self.tools],
            "keep_state": self.keep_state,
            "subagents": self.subagents,
            "fake_stream": self.fake_stream,
        }
        if qoder := self.qoder:
            job["qoder"] = {
                "token": qoder.token,
                "model": qoder.model,
                "system": self.system,
                "max_turns": qoder.max_turns,
            }
        state = Frame(FrameKind.STATE, 0, self.state).encode() if self.state else b""
        return state + Frame(FrameKind.JOB, 0, json.dumps(job).encode()).encode()
