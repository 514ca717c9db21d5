"""What the operator allows. A policy is a preset or a file, laid over policies/base.toml."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from gateway import BUNDLED
from gateway.errors import BadInput
from gateway.model import Json
from gateway.typed_files import problems, read_text, read_toml, toml_line

PRESETS = ("local", "ci", "production")
TENANT_SECTIONS = ("agent", "providers", "deadlines", "budgets", "limits")
#: Keys in those sections that speak of the whole gateway. A tenant neither sees nor sets them.
GATEWAY_KEYS = {"providers": {"environment_tenants"}, "limits": {"total_runs"}}

Runtime = Literal["claude-agent-sdk", "openai-agents-sdk", "pi-agent-core", "opencode", "qoder-agent-sdk"]
BackendName = Literal["docker", "bubblewrap", "launcher", "kubernetes"]


def _origin(typed: str) -> str:
    """People paste base URLs. Another path is refused, since it would seem to limit what it does not."""
    found = re.fullmatch(r"(https?://[^/\s]+|\*(?:://)?[^/\s]*)(/v1)?/?", typed.strip().lower())
    if not found:
        raise ValueError("write an origin as https://host or http://host:port, with no path")
    return found[1].removesuffix({"https": ":443", "http": ":80"}.get(found[1].partition(":")[0], ""))


Origin = Annotated[str, AfterValidator(_origin)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Resources(Section):
    memory_mb: PositiveInt
    processes: PositiveInt
    scratch_mb: PositiveInt
    cpus: PositiveFloat
    lifetime_s: PositiveInt
    warm: NonNegativeInt


class SandboxPolicy(Section):
    backends: list[BackendName]
    oci_runtime: str
    trace_memory_mb: PositiveInt
    idle_s: PositiveFloat
    engine: Resources
    agent: Resources


class AgentPolicy(Section):
    runtimes: list[Runtime]
    tools: list[str]
    subagents: bool
    tunnel_hosts: list[str]


class ProviderPolicy(Section):
    origins: list[Origin]
    local_origins: list[Origin]
    private_origins: list[Origin]
    environment_tenants: list[str]


class KnowledgePolicy(Section):
    roots: dict[str, list[str]]


class Deadlines(Section):
    query_s: PositiveFloat
    run_s: PositiveFloat
    response_s: PositiveFloat


class Budgets(Section):
    fast_turns: PositiveInt
    full_turns: PositiveInt
    run_tokens: PositiveInt
    context_tokens: PositiveInt


class Limits(Section):
    total_runs: PositiveInt
    concurrent_runs: PositiveInt
    queued_runs: NonNegativeInt
    upload_bytes: PositiveInt
    storage_mb: PositiveInt
    requests_per_minute: PositiveInt
    tokens_per_day: NonNegativeInt
    retention_days: PositiveInt


class StoragePolicy(Section):
    separate_master_key: bool


class Policy(Section):
    name: str
    sandbox: SandboxPolicy
    agent: AgentPolicy
    providers: ProviderPolicy
    knowledge: KnowledgePolicy
    deadlines: Deadlines
    budgets: Budgets
    limits: Limits
    storage: StoragePolicy

    def changed(self, changes: Json) -> "Policy":
        return Policy.model_validate(_overlay(self.model_dump(), changes))

    def tenants_part(self) -> Json:
        return self.model_dump(include=set(TENANT_SECTIONS), exclude=GATEWAY_KEYS)

    def narrowed(self, wishes: Json) -> "Policy":
        """A tenant's policy: of each wish and the operator's value, whichever allows less."""
        if not wishes:
            return self
        ours, theirs = self.model_dump(), self.changed(wishes).model_dump()
        return self.changed(
            {name: {key: _lesser(ours[name][key], theirs[name][key]) for key in keys} for name, keys in wishes.items()}
        )

    def check_narrower(self, wishes: Json) -> None:
        """Refuse a tenant's policy that is malformed, or asks for more than the operator's."""
        hint = f"A tenant's policy may only narrow {', '.join(TENANT_SECTIONS)}."
        if others := sorted(set(wishes) - set(TENANT_SECTIONS)):
            raise BadInput("INVALID_POLICY", f"{others[0]} is not a tenant's to set.", hint)
        try:
            ours, theirs = self.tenants_part(), self.changed(wishes).tenants_part()
        except ValidationError as error:
            raise BadInput("INVALID_POLICY", f"{problems(error)}.", hint) from None
        for name, key in ((name, key) for name, keys in wishes.items() for key in keys):
            if key not in ours[name]:
                raise BadInput("INVALID_POLICY", f"{name}.{key} is not a tenant's to set.", hint)
            granted, wish = ours[name][key], theirs[name][key]
            if not (all(allows(granted, item) for item in wish) if isinstance(wish, list) else wish <= granted):
                message = f"{name}.{key} is wider than the operator's, which is {json.dumps(granted)}."
                raise BadInput("POLICY_TOO_WIDE", message, hint)


def allows(patterns: list[str], name: str) -> bool:
    """Only "*" is special in a pattern: an IPv6 address has brackets."""
    return any(fnmatchcase(name, re.sub(r"[\[?]", r"[\g<0>]", pattern)) for pattern in patterns)


def load_policy(choice: str = "local") -> Policy:
    """`choice` is a preset's name or a file, which may start from a preset with `extends = "production"`."""
    path = _preset(choice) if choice in PRESETS else Path(choice)
    if not path.exists():
        message = f"The policy {choice} is neither a file nor one of {', '.join(PRESETS)}."
        raise BadInput("INVALID_POLICY", message, "Correct SMARTPERFETTO_POLICY.")
    own = read_toml(path)
    hint = "docs/policy.md lists every key."
    extends = own.pop("extends", "local")
    if extends not in PRESETS:
        line = toml_line(read_text(path), ["extends"])
        raise BadInput("INVALID_POLICY", f"{path}, line {line}: extends must be one of {', '.join(PRESETS)}.", hint)
    start = _overlay(read_toml(_preset("base")), read_toml(_preset(extends)))
    try:
        return Policy.model_validate({"name": path.stem} | _overlay(start, own))
    except ValidationError as error:
        line = toml_line(read_text(path), [key for key in error.errors()[0]["loc"] if isinstance(key, str)])
        raise BadInput("INVALID_POLICY", f"{path}, line {line}: {problems(error)}.", hint) from None


def _preset(name: str) -> Path:
    return BUNDLED / "policies" / f"{name}.toml"


def _overlay(base: Json, top: Json) -> Json:
    return base | {
        key: _overlay(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in top.items()
    }


def _lesser(granted: Any, wish: Any) -> Any:
    if not isinstance(granted, list):
        return min(granted, wish)
    # A pattern that matches another's text, stars and all, matches everything that the other does.
    both = [item for item in wish if allows(granted, item)] + [item for item in granted if allows(wish, item)]
    return list(dict.fromkeys(both))
