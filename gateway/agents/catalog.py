"""What each runtime can do. `smp doctor` and the health route show this table."""

from gateway.model import Model
from gateway.policy import Runtime
from gateway.sandbox.recipe import install_command


class Capabilities(Model):
    package: str
    #: As pinned in sandbox_images/. Opaque state is good only for the version that wrote it.
    version: str
    #: The usual one first.
    protocols: list[str]
    install: str
    #: Whether its model requests pass the proxy, and so are checked, logged first and metered.
    proxied: bool = True
    #: Whether it continues from its opaque state in a new sandbox. If not, the log rebuilds the conversation.
    resume: bool = True
    private_runs: bool = True
    subagents: bool = False
    caveat: str | None = None


FAKE_STREAM_CAVEAT = "Capability-limited: Pi's fake stream is a smoke test. No model was asked."

RUNTIMES: dict[Runtime, Capabilities] = {
    "claude-agent-sdk": Capabilities(
        package="claude-agent-sdk",
        version="0.2.205",
        protocols=["messages"],
        install=install_command("claude-agent-sdk"),
        subagents=True,
    ),
    "openai-agents-sdk": Capabilities(
        package="openai-agents",
        version="0.30.0",
        protocols=["responses", "chat_completions"],
        install=install_command("openai-agents-sdk"),
    ),
    "pi-agent-core": Capabilities(
        package="@earendil-works/pi-agent-core",
        version="1.11.0",
        protocols=["chat_completions", "responses", "messages"],
        install=install_command("pi-agent-core"),
    ),
    "opencode": Capabilities(
        package="opencode-linux-x64",
        version="1.19.5",
        protocols=["chat_completions", "responses", "messages"],
        install=install_command("opencode"),
    ),
    "qoder-agent-sdk": Capabilities(
        package="qoder-agent-sdk",
        version="1.0.16",
        protocols=[],
        install=install_command("qoder-agent-sdk"),
        proxied=False,
        resume=False,
        private_runs=False,
        caveat=(
            "Never run against Qoder. Its token enters the sandbox and its model traffic bypasses the proxy, so these "
            "promises are weaker: sealed, no credential in a sandbox, only our tools, logged first, and token budgets."
        ),
    ),
}
