"""What every command needs: a client, the --format option, and a place for messages."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gateway.cli.show import plain
from gateway.errors import BadInput, GatewayError

if TYPE_CHECKING:
    from gateway.client import Client
    from gateway.embed import Warm

Format = Annotated[Literal["text", "json", "ndjson"], typer.Option("--format", help="How to print the result.")]

#: The value of --server.
server: str | None = None


def say(message: str) -> None:
    """Progress and errors go to stderr, so that stdout holds the result alone."""
    print(plain(message), file=sys.stderr, flush=True)


def complain(error: GatewayError) -> None:
    say(f"Error ({error.code}): {error.message}\n{error.hint}".strip())


@contextmanager
def connect(warm: "Warm" = "nothing") -> Iterator["Client"]:
    """A client of --server, or of a gateway in this process. `warm` names the sandboxes that the command will use."""
    if server:
        from gateway.client import Client
        from gateway.settings import load_settings

        with Client(server, load_settings(os.environ).api_key or "") as client:
            yield client
    else:
        from gateway.embed import embedded

        with embedded(warm=warm, say=say) as gateway:
            yield gateway.client


def local_only(command: str) -> None:
    if server:
        raise BadInput("LOCAL_ONLY", f"`smp {command}` works on this machine's own data.", "Run it without --server.")


def emit(format: str, value: Any, text: Callable[[], None]) -> None:
    """Print a result. As ndjson, a list is one item a line."""
    if format == "text":
        text()
    elif format == "json":
        print(json.dumps(value, indent=2))
    else:
        for item in value if isinstance(value, list) else [value]:
            print(json.dumps(item), flush=True)
