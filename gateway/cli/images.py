"""`smp images`."""

from typing import Annotated

import typer

from gateway.cli.terminal import local_only, say

app = typer.Typer()
images = typer.Typer(help="The sandboxes' images, which are otherwise built on first use.", no_args_is_help=True)
app.add_typer(images, name="images")

USUAL = ["engine", "claude-agent-sdk", "openai-agents-sdk"]


@images.command()
def build(
    kinds: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KIND]...", help=f"engine, a runtime, or gateway. Default: {' '.join(USUAL)}."),
    ] = None,
    accept_qoder_terms: Annotated[
        bool, typer.Option("--accept-qoder-terms", help="Installing Qoder's SDK accepts its Product Service Terms.")
    ] = False,
) -> None:
    """Build images for the backend in use. Under Docker, print each one's tag."""
    import asyncio

    local_only("images build")
    asyncio.run(_build(kinds or USUAL, accept_qoder_terms))


async def _build(kinds: list[str], accept_terms: bool) -> None:
    import asyncio
    import os

    from gateway.errors import BadInput
    from gateway.policy import load_policy
    from gateway.sandbox.backends import open_backend
    from gateway.sandbox.cache import Cache
    from gateway.sandbox.recipe import KINDS, Recipe
    from gateway.settings import load_settings

    if unknown := [kind for kind in kinds if kind not in (*KINDS, "gateway")]:
        raise BadInput("UNKNOWN_IMAGE", f"There is no image {unknown[0]!r}.", f"Use {', '.join(KINDS)} or gateway.")
    settings = load_settings(os.environ)
    wanted = [kind for kind in KINDS if kind in kinds]
    choice = "docker" if "gateway" in kinds else settings.sandbox
    async with open_backend(load_policy(settings.policy), choice, say, settings.environ) as backend:
        builds = [backend.build(kind, accept_terms=accept_terms) for kind in wanted]
        tags = [Recipe.read(settings.environ, kind).tag for kind in wanted]
        if "gateway" in kinds:
            from gateway.sandbox.gateway_image import TAG, build_gateway

            tags.append(TAG)
            builds.append(Cache(settings.environ, say).in_background(build_gateway))
        await asyncio.gather(*builds)
    say(f"Ready for {backend.name}: {', '.join(kinds)}")
    if backend.name == "docker":
        print(*tags, sep="\n")
