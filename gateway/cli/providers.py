"""`smp provider`. No secret is ever an argument, where other users and the shell's history would see it."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli.show import print_table
from gateway.cli.terminal import Format, connect, emit, say
from gateway.errors import BadInput, GatewayError, NotFound

if TYPE_CHECKING:
    from gateway.client import Client

ROUTE = "/api/v1/providers"
Json = dict[str, Any]

app = typer.Typer()
group = typer.Typer(help="Set up model providers.", no_args_is_help=True)
app.add_typer(group, name="provider")

Which = Annotated[str, typer.Argument(metavar="PROVIDER", help="Its id or name.")]
Model = Annotated[str | None, typer.Option(help="The model that analyses.")]
Url = Annotated[str | None, typer.Option(help="The base URL, with or without /v1.")]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="FIELD=VALUE", help="Any other field, such as awsRegion or maxTurns. Empty clears it."
    ),
]
Secrets = Annotated[
    list[str] | None,
    typer.Option(
        "--secret", metavar="FIELD[=FILE]", help="Read a secret, such as apiKey, from a file, stdin or a prompt."
    ),
]


@group.command()
def add(
    type: Annotated[str, typer.Argument(help="anthropic, bedrock, vertex, deepseek, openai, ollama or custom.")],
    name: str | None = None,
    model: Model = None,
    url: Url = None,
    fields: Fields = None,
    secrets: Secrets = None,
    format: Format = "text",
) -> None:
    """Store a provider, and print its id. It becomes the active one if there was no model before."""
    if type in ("anthropic", "deepseek", "openai") and not secrets:
        secrets = ["apiKey"]
    profile = {"name": name or type, "type": type} | _changes(model, url, fields, secrets)
    with connect() as client:
        first = not client.request("GET", f"{ROUTE}/effective")["aiEngine"]["configured"]
        provider = _save(client, "POST", ROUTE, profile)
        if first:
            provider = client.request("POST", f"{ROUTE}/{provider['id']}/activate")["provider"]
    emit(format, provider, lambda: print(provider["id"]))
    if type == "custom" and not secrets:
        say(f"It has no key. If it needs one: `smp provider edit {provider['id']} --secret apiKey`.")
    then = "New sessions use it." if first else f"Make it the default with `smp provider use {provider['id']}`."
    say(f"{then} Try it with `smp provider test {provider['id']}`.")


@group.command()
def edit(
    which: Which,
    model: Model = None,
    url: Url = None,
    fields: Fields = None,
    secrets: Secrets = None,
    format: Format = "text",
) -> None:
    """Change a provider. A URL at another origin needs the key again."""
    changes = _changes(model, url, fields, secrets)
    with connect() as client:
        known = _find(client, which)
        if url:  # A runtime's own URL would otherwise still win.
            changes["connection"] = {"claudeBaseUrl": None, "openaiBaseUrl": None} | changes["connection"]
        provider = _save(client, "PATCH", f"{ROUTE}/{known['id']}", changes)
    emit(format, provider, lambda: _print([provider]))


@group.command("list")
def list_providers(format: Format = "text") -> None:
    """List the stored providers, and say what a new session would use."""
    with connect() as client:
        providers = client.request("GET", ROUTE)["providers"]
        engine = client.request("GET", f"{ROUTE}/effective")["aiEngine"]
    emit(format, providers, lambda: _print(providers))
    source = engine.get("activeProvider", {"name": "the environment"})["name"]
    say(f"New sessions use {engine['model']}, from {source}." if engine["configured"] else engine["advice"])


@group.command()
def show(which: Which, format: Format = "text") -> None:
    """Show every field of a provider. Secrets are masked."""
    with connect() as client:
        provider = _find(client, which)
    emit(format, provider, lambda: print(json.dumps(provider, indent=2)))


@group.command()
def use(which: Annotated[str, typer.Argument(metavar="PROVIDER", help="Its id or name, or `environment`.")]) -> None:
    """Choose the provider for new sessions. Old sessions keep theirs."""
    with connect() as client:
        step = "deactivate" if which == "environment" else f"{_find(client, which)['id']}/activate"
        client.request("POST", f"{ROUTE}/{step}")


@group.command()
def test(
    which: Annotated[str | None, typer.Argument(metavar="PROVIDER", help="By default, the one in use.")] = None,
    format: Format = "text",
) -> None:
    """Make one real call, and say which step fails."""
    with connect() as client:
        if which is None:
            known = client.request("GET", f"{ROUTE}/effective")["provider"]
        else:
            known = None if which == "environment" else _find(client, which)
        result = client.request("POST", f"{ROUTE}/{known['id'] if known else 'environment'}/test")["result"]
    good = result["success"]
    emit(format, result, lambda: say(f"{result['model']} answered in {result['latencyMs']} ms.") if good else None)
    if not good:
        raise GatewayError(result["code"], f"Failed at the step {result['step']}. {result['error']}", result["hint"])


@group.command()
def rm(which: Which) -> None:
    """Delete a provider. Sessions that are pinned to it can no longer go on."""
    with connect() as client:
        client.request("DELETE", f"{ROUTE}/{_find(client, which)['id']}")


@group.command()
def templates(format: Format = "text") -> None:
    """List the types, with their defaults and fields."""
    with connect() as client:
        found = client.request("GET", f"{ROUTE}/templates")["templates"]
    rows = [[t["type"], t.get("runtime"), t["url"], t["models"]["primary"], " ".join(t["fields"])] for t in found]
    emit(format, found, lambda: print_table(["type", "runtime", "url", "model", "fields"], rows))


def _save(client: "Client", method: str, path: str, fields: Json) -> Json:
    try:
        provider: Json = client.request(method, path, json=fields)["provider"]
    except GatewayError as error:  # The gateway names fields, and not this command's options.
        if error.code in ("INVALID_PROVIDER", "PROVIDER_KEY_REQUIRED"):
            error.hint += "\nThe options are --model, --url, --secret FIELD and --set FIELD=VALUE."
        raise
    return provider


def _print(providers: list[Json]) -> None:

    rows = [
        [p["id"], p["name"], p["type"], p["models"]["primary"], p["effective"]["origin"], "yes" * p["isActive"]]
        for p in providers
    ]
    print_table(["id", "name", "type", "model", "origin", "active"], rows)


def _find(client: "Client", which: str) -> Json:
    found: list[Json] = [p for p in client.request("GET", ROUTE)["providers"] if which in (p["id"], p["name"])]
    if len(found) != 1:
        problem = "Several providers have that name." if found else "There is no such provider."
        raise NotFound("PROVIDER_NOT_FOUND", problem, "`smp provider list` shows their ids.")
    return found[0]


def _changes(model: str | None, url: str | None, fields: list[str] | None, secrets: list[str] | None) -> Json:
    from pydantic.alias_generators import to_camel

    from gateway.providers.profile import SECRETS, Models, Tuning

    hidden = [to_camel(name) for name in SECRETS]
    values: Json = {name: value for name, value in (("primary", model), ("baseUrl", url)) if value}
    for name, equals, value in (field.partition("=") for field in fields or ()):
        name = name.rpartition(".")[2] if equals else ""
        if not name or (name in hidden and value):
            hint = "Write --set FIELD=VALUE. For a secret, write --secret FIELD, which keeps it off the command line."
            raise BadInput("INVALID_PROVIDER", "--set takes a field that is not a secret, and its value.", hint)
        values[name] = value or None
    for name, _, file in (secret.partition("=") for secret in secrets or ()):
        if name not in hidden:
            raise BadInput("INVALID_PROVIDER", "--secret takes a field's name.", f"Use one of {', '.join(hidden)}.")
        values[name] = _read_secret(name, file)
    sections = {to_camel(name): "tuning" for name in Tuning.model_fields} | dict.fromkeys(Models.model_fields, "models")
    changes: Json = {}
    for name, value in values.items():
        holder = changes if name in ("name", "category") else changes.setdefault(sections.get(name, "connection"), {})
        holder[name] = value
    return changes


def _read_secret(name: str, file: str) -> str:
    from gateway.typed_files import read_text

    if file not in ("", "-"):
        try:
            return read_text(Path(file))
        except BadInput:  # What was typed may be the secret itself, so it is not repeated.
            raise BadInput(
                "FILE_UNREADABLE", f"Cannot read the file for {name} as UTF-8.", "Name a file, not the secret."
            ) from None
    if sys.stdin.isatty():
        return str(typer.prompt(name, hide_input=True, err=True))
    return sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
