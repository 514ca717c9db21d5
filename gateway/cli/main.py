"""The `smp` command. Its modules import only typer at the top, so that help is quick."""

import gc
import os
import signal
import sys
from typing import Annotated

import typer

from gateway import __version__
from gateway.cli import (
    analyses,
    compare,
    doctor,
    evaluate,
    feedback,
    history,
    images,
    mcp,
    providers,
    queries,
    records,
    serve,
    sources,
    storage,
    tenants,
    terminal,
    validate,
    verify,
)
from gateway.errors import GatewayError

BAD_INPUT = (400, 404, 413)

app = typer.Typer(
    help="Finds why a Perfetto trace is slow. Start with `smp example`, or `smp run TRACE`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would print local variables
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    *(analyses, history, queries, verify, compare, feedback, evaluate),
    *(providers, sources, serve, mcp, tenants, records, doctor, images, validate, storage),
):
    app.add_typer(module.app)


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def options(
    server: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="SMARTPERFETTO_SERVER",
            help="Use a running gateway, with the key in SMARTPERFETTO_API_KEY.",
        ),
    ] = None,
    _: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    terminal.server = server


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it clears up as Ctrl-C does
    gc.set_threshold(50_000)  # start-up makes many objects and little garbage
    try:
        app(_server_first(sys.argv[1:]))
    except GatewayError as error:
        terminal.complain(error)
        sys.exit(2 if error.status in BAD_INPUT else 1)
    except BrokenPipeError:  # as in `smp list | head`
        os._exit(1)
    finally:
        gc.freeze()  # or the interpreter would walk them all once more on its way out


def _server_first(arguments: list[str]) -> list[str]:
    """People write --server after the command too."""
    for at, argument in enumerate(arguments):
        if argument.partition("=")[0] == "--server":
            end = at + (1 if "=" in argument else 2)
            return arguments[at:end] + arguments[:at] + arguments[end:]
    return arguments
