"""`smp validate`: checks skills and strategies without a trace."""

import os
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.terminal import Format, emit

app = typer.Typer()


@app.command()
def validate(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Folders of your own, each with skills/ or strategies/. Default: SMARTPERFETTO_SKILLS_DIR."
        ),
    ] = None,
    format: Format = "text",
) -> None:
    """Check the form, references and patterns of every skill and strategy. To try a skill's SQL, use `smp skill`."""
    from gateway.analysis.library import load_library
    from gateway.settings import load_settings

    configured = load_settings(os.environ).skills_dir
    library = load_library(folders or ([configured] if configured else []))
    found = {
        "version": library.version,
        "skills": {skill.id: skill.version for skill in library.skills.values()},
        "strategies": {scene: strategy.skills for scene, strategy in library.strategies.items()},
    }
    summary = f"{len(library.skills)} skills and {len(library.strategies)} strategies are valid."
    emit(format, found, lambda: print(f"{summary} Library version {library.version}."))
