"""Build the gateway's own image, from a checkout, in the way that the sandboxes' images are built."""

import shutil
from pathlib import Path

from gateway import BUNDLED, __version__
from gateway.errors import BadInput
from gateway.sandbox.cache import Cache
from gateway.sandbox.docker import asking_engine, connect
from gateway.sandbox.docker_images import PYTHON, build, build_root, has_image
from gateway.sandbox.downloads import architecture, wheels
from gateway.sandbox.recipe import ASSEMBLY, digest, read_files
from gateway.typed_files import read_toml

TAG = f"smartperfetto/gateway:{__version__}"
SMP = b"#!/usr/bin/python3\nfrom gateway.cli.main import main\nmain()\n"
FOLDERS = ("gateway", "examples", "policies", "runtimes", "sandbox_images")


def build_gateway(cache: Cache) -> None:
    project, lock = BUNDLED / "pyproject.toml", BUNDLED / "requirements.txt"
    if not lock.exists():
        raise BadInput("CHECKOUT_REQUIRED", "The gateway's image is built from a checkout.", "Run this in a clone.")
    needs = [read_toml(project)["project"][key] for key in ("dependencies", "optional-dependencies")]
    pinned = digest([repr(needs).encode(), *(path.read_bytes() for path in (lock, *ASSEMBLY))])
    root = f"smartperfetto/gateway:pinned-{pinned}"

    def work() -> None:
        with connect(cache.environ) as api, cache.locked("docker-gateway"):
            arch = architecture(api.version()["Arch"])

            def fill(app: Path) -> None:
                cache.say("Fetching the Python packages of the gateway")
                wanted = [f"--requirements={project}", "--all-extras", f"--constraints={lock}"]
                wheels(wanted, app / "packages", arch, PYTHON)
                for installer in ("pip", "uv"):  # they only build images
                    shutil.rmtree(app / "packages" / installer)

            if not has_image(api, root):
                build_root(api, root, cache.get(f"gateway-downloads-{arch}-{pinned}", fill), cache)
            files = {f"app/{path}": content for name in FOLDERS for path, content in read_files(BUNDLED / name).items()}
            build(
                api,
                TAG,
                {"ROOT": root},
                files | {"app/bin/smp": SMP, "Dockerfile": (BUNDLED / "deploy/Dockerfile").read_bytes()},
            )

    asking_engine(work)
