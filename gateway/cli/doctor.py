"""`smp doctor`."""

from typing import TYPE_CHECKING, Any

import typer

from gateway.cli import terminal
from gateway.cli.show import plain
from gateway.cli.terminal import Format, connect, emit, say

if TYPE_CHECKING:
    from gateway.service import Service

app = typer.Typer()
Json = dict[str, Any]
FEATURES = {"proxied": "proxied", "resume": "resume", "privateRuns": "private runs", "subagents": "sub-agents"}


@app.command()
def doctor(format: Format = "text") -> None:
    """Test the sandboxes from inside, and show the runtimes and the provider in effect. Exits 1 if a control fails."""
    import asyncio

    from gateway.embed import embedded

    if terminal.server:
        with connect() as client:
            report = client.request("GET", "/api/runtime-health")
    else:
        with embedded(warm="nothing", say=say) as gateway:
            report = gateway.client.request("GET", "/api/runtime-health")
            probing = _probe(gateway.service, report["aiEngine"].get("runtime"))
            report |= asyncio.run_coroutine_threadsafe(probing, gateway.loop).result()
    failed = [check for check in report.get("conformance", ()) if not check["held"]]
    emit(format, report | {"success": not failed}, lambda: _show(report))
    if failed:
        say("A sandbox control does not hold. Do not use this machine for untrusted traces; see docs/sandboxes.md.")
        raise typer.Exit(1)


async def _probe(service: "Service", runtime: Any) -> Json:
    from gateway.sandbox.conformance import check
    from gateway.sandbox.recipe import KINDS

    backend, results = service.backend, []
    for kind in KINDS:
        if kind == "engine" or (kind == runtime and await backend.installed(kind)):
            say(f"Probing the {kind} sandbox")
            results += [
                {"image": kind, "name": found.name, "held": found.held, "worksOutside": found.works_outside}
                for found in await check(backend, service.policy, kind)
            ]
    return {"sandboxDetail": await backend.describe(), "conformance": results}


def _show(report: Json) -> None:

    lines = [f"Version {report['version']}, policy {report['policy']}"]
    lines += ["", f"Sandbox: {report.get('sandboxDetail', report['sandbox'])}", *_controls(report.get("conformance"))]
    lines += ["", "Runtimes", *(line for runtime in report["runtimes"] for line in _runtime(runtime))]
    lines += ["", *_provider(report["aiEngine"])]
    print(plain("\n".join(lines)))


def _controls(checks: list[Json] | None) -> list[str]:
    if checks is None:
        return ["  Not probed: run `smp doctor` on the server's own machine for that."]
    return [
        f"  {'ok' if check['held'] else 'FAILED':<7}{check['image']}: {check['name']}"
        + ("" if check["worksOutside"] else " (this fails outside a sandbox here too)")
        for check in checks
    ]


def _runtime(runtime: Json) -> list[str]:
    state = "installed" if runtime["installed"] else f"not installed: {runtime['install']}"
    features = runtime["protocols"] + [label for key, label in FEATURES.items() if runtime[key]]
    notes = [", ".join(features), "" if runtime["allowed"] else "Denied by the policy.", runtime.get("caveat")]
    return [f"  {runtime['runtime']:<19}{runtime['version']:<9}{state}", *(f"      {note}" for note in notes if note)]


def _provider(engine: Json) -> list[str]:
    if not engine["configured"]:
        advice = engine.get("advice") or "Set ANTHROPIC_API_KEY, or see docs/providers.md."
        return ["Provider: none, so analyses are made without a model.", f"  {advice}"]
    name = (engine.get("activeProvider") or {}).get("name")
    return [
        f"Provider: {engine['model']} on {engine['runtime']} ({engine['providerMode']})",
        f"  Source: {engine['credentialSource']}" + (f", profile {name}" if name else ""),
    ]
