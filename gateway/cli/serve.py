"""`smp serve`."""

import gc
import signal
import threading
from typing import Annotated

import typer

from gateway.cli.terminal import local_only, say

RETENTION_EVERY_S = 300

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1. Put TLS in front of any other.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 3000.")] = None,
) -> None:
    """Serve the web page, the HTTP API and MCP."""
    import asyncio
    import os

    from gateway import logs
    from gateway.embed import embedded
    from gateway.settings import load_settings

    local_only("serve")
    settings = load_settings(os.environ)
    logs.verbose = True
    address = host or settings.backend_host, settings.backend_port if port is None else port
    with embedded(address=address, say=say) as gateway:
        service, stopped = gateway.service, threading.Event()
        gc.freeze()  # so that no collection stops every request to walk the imported modules
        gc.set_threshold(2000)  # a server, unlike a command, lives long enough for its garbage to add up
        signal.signal(signal.SIGTERM, lambda *_: stopped.set())
        if key := service.tenants.first_key():
            print(f"The operator's key, shown only this once: {key}", flush=True)
        say(f"Serving {gateway.url} (sandbox: {service.backend.name}, policy: {service.policy.name})")
        try:
            # Only here: a single command, perhaps run under another policy, must not delete anyone's history.
            while not stopped.is_set():
                try:
                    service.tenants.expire()
                except Exception as error:  # the next round tries again
                    logs.fault(error)
                stopped.wait(RETENTION_EVERY_S)
            logs.info("draining", seconds=settings.drain_s)
            asyncio.run_coroutine_threadsafe(service.runner.drain(settings.drain_s), gateway.loop).result()
        except KeyboardInterrupt:
            say("Stopping.")
