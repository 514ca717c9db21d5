"""What the operator allows. A policy is a preset or a file, laid over policies/base.toml."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from gateway import BUNDLED
from gateway.errors import BadInput
from gateway.model import Json
from gateway.typed_files import problems, read_text, read_toml

PRESETS = ("local", "ci", "production")
TENANT_SECTIONS = ("agent", "providers", "deadlines", "budgets", "limits")
#: Keys in those sections that speak of the whole gateway. A tenant neither sees nor sets them.
GATEWAY_KEYS = {"providers": {"environment_tenants"}, "limits": {"total_runs"}}

Runtime = Literal["claude-agent-sdk", "openai-agents-sdk", "pi-agent-core", "opencode", "qoder-agent-sdk"]
BackendName = Literal["docker", "bubblewrap", "launcher", "kubernetes"]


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
    origins: list[str]
    local_origins: list[str]
    private_origins: list[str]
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
        changes = {
            section: {key: _lesser(getattr(getattr(self, section), key), wish) for key, wish in keys.items()}
            for section, keys in wishes.items()
        }
        return self.changed(changes) if changes else self

    def check_narrower(self, wishes: Json) -> None:
        """Refuse a tenant's policy that is malformed, or asks for more than the operator's."""
        hint = f"A tenant's policy may only narrow {', '.join(TENANT_SECTIONS)}."
        if others := sorted(set(wishes) - set(TENANT_SECTIONS)):
            raise BadInput("INVALID_POLICY", f"{others[0]} is not a tenant's to set.", hint)
        try:
            self.changed(wishes)
        except ValidationError as error:
            raise BadInput("INVALID_POLICY", problems(error), hint) from None
        granted = self.narrowed(wishes).tenants_part()
        for section, keys in wishes.items():
            for key, wish in keys.items():
                if key not in granted[section]:
                    raise BadInput("INVALID_POLICY", f"{section}.{key} is not a tenant's to set.", hint)
                if granted[section][key] != wish:
                    raise BadInput("POLICY_TOO_WIDE", f"{section}.{key} is wider than the operator's.", hint)


def allows(patterns: list[str], name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def load_policy(choice: str = "local") -> Policy:
    """`choice` is a preset's name or a file, which may start from a preset with `extends = "production"`."""
    path = _preset(choice) if choice in PRESETS else Path(choice)
    own = read_toml(path)
    hint = "docs/policy.md lists every key."
    extends = own.pop("extends", "local")
    if extends not in PRESETS:
        raise BadInput("INVALID_POLICY", f"{path}: extends must be one of {', '.join(PRESETS)}.", hint)
    start = _overlay(read_toml(_preset("base")), read_toml(_preset(extends)))
    try:
        return Policy.model_validate({"name": path.stem} | _overlay(start, own))
    except ValidationError as error:
        line = _line_of(read_text(path), [key for key in error.errors()[0]["loc"] if isinstance(key, str)])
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
    # A "*" in a wish matches only a "*" that was granted; other wildcards could reach past the grant.
    return [item for item in wish if item in granted or "*" in granted or _covered(granted, item)]


def _covered(granted: list[str], item: str) -> bool:
    return not set(item) & set("*?[") and allows(granted, item)


def _line_of(text: str, keys: list[str]) -> int:
    """The line of a nested key. tomllib keeps no positions, so look for each part after the one before."""
    lines, found = text.splitlines(), 0
    for key in keys:
        found = next((n for n in range(found, len(lines)) if key in lines[n].split("#")[0].split("=")[0]), found)
    return found + 1
