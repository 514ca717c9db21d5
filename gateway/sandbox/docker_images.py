"""Build a recipe's image in a Docker engine. Blocking, and safe in several processes at once."""

import io
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from docker import APIClient
from docker.errors import APIError, NotFound

from gateway.errors import Unavailable
from gateway.sandbox.cache import Cache, run
from gateway.sandbox.downloads import architecture, fetch
from gateway.sandbox.recipe import ASSEMBLY, SOURCES, Recipe

PYTHON = "3.11"
PUBLIC_BASE = f"python:{PYTHON}-slim-bookworm"
LOCAL_BASE = "smartperfetto/base:bookworm"


def has_image(api: APIClient, tag: str) -> bool:
    try:
        api.inspect_image(tag)  # type: ignore[no-untyped-call]
    except NotFound:
        return False
    return True


def build_image(api: APIClient, recipe: Recipe, accept_terms: bool, cache: Cache) -> None:
    root = f"smartperfetto/{recipe.kind}:pinned-{recipe.pinned}"
    with cache.locked(f"docker-{recipe.kind}"):
        if has_image(api, recipe.tag):
            return
        if not has_image(api, root):
            recipe.check_terms(accept_terms)
            build_root(api, root, fetch(recipe, architecture(api.version()["Arch"]), PYTHON, cache), cache)
        files = {f"app/{path}": content for path, content in recipe.code.items()}
        build(api, recipe.tag, {"ROOT": root}, files | {"Dockerfile": (SOURCES / "code.Dockerfile").read_bytes()})


def build_root(api: APIClient, tag: str, app: Path, cache: Cache) -> None:
    base = base_image(api, cache)
    cache.say(f"Building {tag}")
    build(api, tag, {"BASE": base}, {path.name: path.read_bytes() for path in ASSEMBLY}, app)


def base_image(api: APIClient, cache: Cache) -> str:
    """The operator's choice, else the public image, else one made from Debian's packages."""
    chosen = cache.environ.get("SMARTPERFETTO_BASE_IMAGE")
    with cache.locked("docker-base"):
        for name in [chosen] if chosen else [PUBLIC_BASE, LOCAL_BASE]:
            if has_image(api, name):
                return name
        name = chosen or PUBLIC_BASE
        cache.say(f"Pulling {name}")
        with suppress(APIError):
            api.pull(name)
        if has_image(api, name):  # a pull that fails midway still answers 200
            return name
        if chosen:
            message = f"SMARTPERFETTO_BASE_IMAGE is {chosen}, which the engine does not have and cannot pull."
            raise Unavailable("IMAGE_BUILD_FAILED", message, f"Run `docker pull {chosen}` first.")
        cache.say("It is out of reach; making a base image from Debian's packages")
        archive = cache.get("debian-bookworm", _bootstrap) / "base.tar"
        api.import_image_from_file(str(archive), *LOCAL_BASE.split(":"))
        return LOCAL_BASE


def build(
    api: APIClient, tag: str, arguments: dict[str, str], files: dict[str, bytes], app: Path | None = None
) -> None:
    with tempfile.TemporaryFile() as context:
        _pack(context, files, app)
        replies = api.build(
            fileobj=context,
            custom_context=True,
            tag=tag,
            buildargs=arguments,
            network_mode="none",
            forcerm=True,
            nocache=bool(app),  # a stage that is removed below must share no layer with another build
            decode=True,
            use_config_proxy=False,
        )
        steps = list(replies)
    for stage in [step["aux"]["ID"] for step in steps if "aux" in step][:-1]:  # each is as large as the image
        with suppress(APIError):
            api.remove_image(stage)
    if not has_image(api, tag):
        output = "".join(step.get("stream") or step.get("error", "") for step in steps)
        hint = f"Check the engine's disk space. A SMARTPERFETTO_BASE_IMAGE needs Python {PYTHON} and glibc 2.34."
        raise Unavailable("IMAGE_BUILD_FAILED", f"Docker could not build {tag}: {output[-600:]}", hint)


def _bootstrap(folder: Path) -> None:
    hint = "Install mmdebstrap, or set SMARTPERFETTO_BASE_IMAGE to an image that this engine can get."
    options = ["--variant=essential", "--include=python3"]
    run("mmdebstrap", *options, "bookworm", folder / "base.tar", doing="Making a base image", hint=hint)


def _pack(context: IO[bytes], files: dict[str, bytes], app: Path | None) -> None:
    with tarfile.open(fileobj=context, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755 if content.startswith(b"#!") else 0o644
            archive.addfile(entry, io.BytesIO(content))
        if app:
            archive.add(app, "app")
    context.seek(0)
