"""One description of each image, and of how it is started, for every backend."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from gateway import BUNDLED
from gateway.errors import BadInput, Unavailable
from gateway.policy import Policy, Resources, Runtime
from gateway.sandbox.base import Kind

KINDS: tuple[Kind, ...] = ("engine", *get_args(Runtime))
SOURCES = BUNDLED / "sandbox_images"
ASSEMBLY = (SOURCES / "Dockerfile", SOURCES / "assemble.py")
SECCOMP = BUNDLED / "policies" / "seccomp.json"
USER = 10001
PROBE = ["python3", "-I", "-S", "/app/inside/probe.py"]
ENVIRONMENT = {
    "PATH": "/app/bin:/usr/bin",
    "HOME": "/tmp",
    "TMPDIR": "/tmp",
    "LANG": "C.UTF-8",
    "PYTHONPATH": "/app:/app/packages",
}


@dataclass(frozen=True)
class Recipe:
    """An image has a pinned part, which is slow to build, and our code over it. Each is named by its content."""

    kind: Kind
    pinned: str
    version: str
    #: By path under /app.
    code: dict[str, bytes]

    @classmethod
    def read(cls, environ: Mapping[str, str], kind: Kind) -> "Recipe":
        pins = [*(path.read_bytes() for path in ASSEMBLY), *read_files(SOURCES / kind).values()]
        if kind == "engine" and (own := own_trace_processor(environ)):
            pins.append(own.read_bytes())
        code = read_files(SOURCES / "inside")
        if kind != "engine":
            code |= read_files(BUNDLED / "runtimes")
        pinned = digest(pins)
        layer = (SOURCES / "code.Dockerfile").read_bytes()
        return cls(kind, pinned, digest([pinned.encode(), layer, *map(str.encode, code), *code.values()]), code)

    @property
    def tag(self) -> str:
        return f"smartperfetto/{self.kind}:{self.version}"

    def check_terms(self, accepted: bool) -> None:
        if self.kind == "qoder-agent-sdk" and not accepted:
            message = "The qoder-agent-sdk image is not built, since installing that SDK accepts Qoder's terms."
            raise Unavailable("RUNTIME_NOT_INSTALLED", message, f"If you accept them: {install_command(self.kind)}")


def install_command(kind: Kind) -> str:
    return f"smp images build {kind}" + (" --accept-qoder-terms" if kind == "qoder-agent-sdk" else "")


def not_built(kind: Kind) -> Unavailable:
    hint = f"Run `{install_command(kind)}` against the Docker engine, from this version of the gateway."
    return Unavailable("RUNTIME_NOT_INSTALLED", f"The {kind} image is not built.", hint)


def own_trace_processor(environ: Mapping[str, str]) -> Path | None:
    if not (chosen := environ.get("TRACE_PROCESSOR_PATH")):
        return None
    hint = "Point it at a Linux trace_processor_shell binary, or unset it to use the pinned one."
    try:
        with Path(chosen).open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise BadInput("INVALID_SETTING", f"TRACE_PROCESSOR_PATH cannot be read: {error}.", hint) from None
    if magic != b"\x7fELF":
        raise BadInput("INVALID_SETTING", f"TRACE_PROCESSOR_PATH is not a Linux program: {chosen}.", hint)
    return Path(chosen)


def resources(policy: Policy, kind: Kind, probe: Resources | None = None) -> Resources:
    """A probe may ask for less than the policy gives, so that it reaches each limit quickly, but never for more."""
    granted = policy.sandbox.engine if kind == "engine" else policy.sandbox.agent
    return Resources(**{key: min(value, getattr(probe, key)) for key, value in granted}) if probe else granted


def init_command(lifetime_s: int, processes: int = 0) -> list[str]:
    return ["/usr/bin/python3", "-I", "-S", "/app/inside/init.py", str(lifetime_s), str(processes)]


def command(kind: Kind, probe: Resources | None) -> list[str]:
    if probe:
        return PROBE
    return ["/app/trace_processor_shell", "--stdiod"] if kind == "engine" else ["python3", "-m", "runtimes.relay", kind]


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:16]


def read_files(folder: Path) -> dict[str, bytes]:
    """By path from the folder's parent, without what tools leave behind."""
    names = (path.relative_to(folder.parent) for path in sorted(folder.rglob("*")) if path.is_file())
    return {
        str(name): (folder.parent / name).read_bytes()
        for name in names
        if not any(part.startswith(".") or part in ("__pycache__", "node_modules") for part in name.parts)
    }
