"""`smp tenant`, `smp key` and `smp usage`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gateway.cli.show import print_table
from gateway.cli.terminal import Format, connect, emit, say

app = typer.Typer()
tenants = typer.Typer(help="Manage the teams that share this gateway.", no_args_is_help=True)
keys = typer.Typer(help="Manage API keys.", no_args_is_help=True)
app.add_typer(tenants, name="tenant")
app.add_typer(keys, name="key")

Tenant = Annotated[str | None, typer.Option(metavar="ID", help="Another tenant than the key's. For the operator.")]
POLICY_FILE = "A TOML file with the policy's keys to narrow. An empty file narrows nothing."


def call(method: str, path: str, tenant: str | None = None, body: Any = None) -> dict[str, Any]:
    with connect() as client:
        return client.request(method, f"/api/{path}", params=within(tenant), json=body)


def within(tenant: str | None) -> dict[str, str]:
    return {} if tenant is None else {"tenant": tenant}


def table(format: str, items: list[dict[str, Any]], *columns: str) -> None:

    emit(format, items, lambda: print_table(columns, [[item.get(name) for name in columns] for item in items]))


@tenants.command("create")
def create_tenant(
    id: Annotated[str, typer.Argument(help="Up to 63 lower-case letters, digits and hyphens.")],
    policy: Annotated[Path | None, typer.Option(help=POLICY_FILE)] = None,
    format: Format = "text",
) -> None:
    """Make a tenant, with a data key of its own."""
    made = call("POST", "tenants", body={"id": id, "policy": _wishes(policy) if policy else {}})["tenant"]
    emit(format, made, lambda: say(f"Made {id}. Give it a key: smp key create NAME --role admin --tenant {id}"))


@tenants.command("list")
def list_tenants(format: Format = "text") -> None:
    """List the tenants, and what each uses."""
    table(format, call("GET", "tenants")["tenants"], "id", "storedBytes", "tokensToday", "runningRuns", "queuedRuns")


@tenants.command("rm")
def remove_tenant(id: str, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Destroy a tenant's data key and all its data."""
    from gateway.client import part

    if not yes:
        typer.confirm(f"Destroy all the data of {id}?", abort=True, err=True)
    call("DELETE", f"tenants/{part(id)}")


@tenants.command()
def limit(id: str, file: Annotated[Path, typer.Argument(help=POLICY_FILE)], format: Format = "text") -> None:
    """Replace the operator's limits for a tenant. Its admin cannot undo them."""
    from gateway.client import part

    _show_policy(format, call("PUT", f"tenants/{part(id)}/policy", body={"policy": _wishes(file)}))


@tenants.command()
def policy(
    narrow: Annotated[Path | None, typer.Option(help=POLICY_FILE)] = None,
    tenant: Tenant = None,
    format: Format = "text",
) -> None:
    """Show a tenant's policy, or replace the part that its admin sets."""
    body = narrow and {"policy": _wishes(narrow)}
    _show_policy(format, call("PUT" if body else "GET", "policy", tenant, body))


@keys.command("create")
def create_key(
    name: Annotated[str, typer.Argument(help="Who or what it is for.")],
    role: Literal["viewer", "analyst", "admin", "operator"] = "analyst",
    days: Annotated[float | None, typer.Option(help="Expire after this many days.")] = None,
    tenant: Tenant = None,
    format: Format = "text",
) -> None:
    """Make a key, and print it. It cannot be shown again. Without --server, this needs no key itself."""
    made = call("POST", "keys", tenant, {"name": name, "role": role, "expiresInDays": days})
    emit(format, made["key"] | {"secret": made["secret"]}, lambda: print(made["secret"]))
    say(f"Made the {role} key {made['key']['id']} of the tenant {made['key']['tenant']}. It is shown only this once.")


@keys.command("list")
def list_keys(tenant: Tenant = None, format: Format = "text") -> None:
    """List a tenant's keys."""
    table(format, call("GET", "keys", tenant)["keys"], "id", "name", "role", "createdAt", "expiresAt", "revokedAt")


@keys.command()
def revoke(id: str, tenant: Tenant = None) -> None:
    """Stop a key from working, on every replica, from its next request."""
    from gateway.client import part

    call("DELETE", f"keys/{part(id)}", tenant)


@app.command()
def usage(tenant: Tenant = None, format: Format = "text") -> None:
    """Show what a tenant uses, beside its limits."""

    def text() -> None:
        rows = [
            ("storage, MB", round(used["storedBytes"] / 2**20, 1), "storage_mb"),
            ("model tokens today", used["tokensToday"], "tokens_per_day"),
            ("running runs", used["runningRuns"], "concurrent_runs"),
            ("queued runs", used["queuedRuns"], "queued_runs"),
            ("requests a minute", None, "requests_per_minute"),
        ]
        print_table([used["tenant"], "used", "limit"], [[what, n, used["limits"][key]] for what, n, key in rows])
        if used["days"]:
            print()
            table("text", used["days"], "day", "inputTokens", "outputTokens", "cachedTokens")

    used = call("GET", "usage", tenant)
    emit(format, used, text)


def _wishes(file: Path) -> Any:
    from pydantic_core import to_jsonable_python

    from gateway.typed_files import read_toml

    return to_jsonable_python(read_toml(file), inf_nan_mode="strings")  # TOML has dates, which the gateway will refuse


def _show_policy(format: str, reply: dict[str, Any]) -> None:
    def text() -> None:
        for section, values in reply["policy"].items():
            print(f"[{section}]")
            for key, value in values.items():
                by = [who for who, wishes in reply["narrowedBy"].items() if key in wishes.get(section, {})]
                print(f"{key} = {json.dumps(value)}" + (f"  # narrowed by the {' and the '.join(by)}" if by else ""))

    emit(format, reply, text)
