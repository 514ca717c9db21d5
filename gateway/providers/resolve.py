"""From a profile to a usable provider: the mapping of types to runtimes, protocols, URLs and credentials."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import AliasChoices, Field, ValidationError

from gateway.errors import BadInput
from gateway.model import Json, Model
from gateway.policy import Runtime
from gateway.providers import urls
from gateway.providers.profile import (
    Aws,
    Connection,
    Count,
    Key,
    Label,
    Models,
    Profile,
    Protocol,
    Provider,
    Qoder,
    ServiceAccount,
    Text,
)
from gateway.typed_files import problems, read_toml

APIS: dict[str, Protocol] = {
    "anthropic-messages": "messages",
    "openai-responses": "responses",
    "openai-completions": "chat_completions",
}
M = TypeVar("M", bound=Model)


class Template(Model):
    name: str
    runtime: Runtime | None = None
    url: str = ""
    models: Models = Models()
    fields: list[str]


class ModelJson(Model):
    """What we use of Pi's or OpenCode's description of a model. The rest describes it to an SDK that never sees it."""

    id: Label = Field("", validation_alias=AliasChoices("modelID", "modelId", "id", "model"))
    base_url: Text = Field("", validation_alias=AliasChoices("baseUrl", "baseURL"))
    provider: Label = Field("", validation_alias=AliasChoices("providerID", "provider"))
    api: Literal["anthropic-messages", "openai-responses", "openai-completions"] | None = None
    api_key: Key = ""
    max_output_tokens: Count | None = Field(None, validation_alias="maxTokens")
    context_window: Count | None = Field(None, ge=1024)
    # Dropping either of these in silence would leave a user wondering why the provider refuses them.
    api_key_env: None = None
    headers: None = None


@cache
def templates() -> dict[str, Template]:
    return {type: Template(**table) for type, table in read_toml(Path(__file__).with_name("templates.toml")).items()}


def resolve(profile: Profile, id: str | None, by_operator: bool) -> Provider:
    """Raises BadInput if the profile is incomplete or contradicts itself."""
    connection, tuning, runtime = profile.connection, profile.tuning, _runtime(profile)
    if tuning.max_budget_usd and None in (tuning.input_usd_per_mtok, tuning.output_usd_per_mtok):
        raise _invalid("maxBudgetUsd needs the model's prices.", "Set tuning.inputUsdPerMtok and outputUsdPerMtok.")
    models = profile.models
    provider = Provider(
        id, profile.name, profile.type, runtime, "messages", "", models.primary, models.light, tuning, by_operator
    )
    if runtime == "qoder-agent-sdk":
        qoder = Qoder(
            _needed(connection.qoder_access_token, "qoderAccessToken"), connection.qoder_model or models.primary
        )
        provider = replace(provider, qoder=qoder, model=qoder.model or "auto")
    elif profile.type == "bedrock":
        provider = _bedrock(provider, connection)
    elif profile.type == "vertex":
        provider = _vertex(provider, connection)
    else:
        provider = _endpoint(provider, connection)
    prompts = {
        "pi-agent-core": connection.pi_agent_core_system_prompt,
        "opencode": connection.open_code_system_prompt,
        "qoder-agent-sdk": connection.qoder_system_prompt,
    }
    return replace(provider, model=_needed(provider.model, "models.primary"), system_prompt=prompts.get(runtime, ""))


def _runtime(profile: Profile) -> Runtime:
    asked, own = profile.connection.agent_runtime, templates()[profile.type].runtime
    if own is None:
        connection = profile.connection
        return asked or (
            "openai-agents-sdk" if connection.openai_protocol or connection.openai_base_url else "claude-agent-sdk"
        )
    # DeepSeek serves both families of API, so either of the two main runtimes can speak to it.
    if asked in (None, own) or (profile.type, asked) == ("deepseek", "openai-agents-sdk"):
        return asked or own
    raise _invalid(f"A provider of type {profile.type} runs on {own}.", f"For {asked}, use the type custom.")


def _endpoint(provider: Provider, connection: Connection) -> Provider:
    """A provider that is a URL and a key."""
    template, described = templates()[provider.type], ModelJson()
    if provider.runtime == "pi-agent-core":
        described = _parsed(ModelJson, connection.pi_agent_core_model_json, "piAgentCoreModelJson")
    elif provider.runtime == "opencode" and connection.open_code_model_json:
        described = _parsed(ModelJson, connection.open_code_model_json, "openCodeModelJson")
    protocol: Protocol = connection.openai_protocol or (
        "responses" if provider.type == "openai" else "chat_completions"
    )
    if described.api:
        protocol = APIS[described.api]
    elif provider.runtime == "claude-agent-sdk" or described.provider == "anthropic":
        protocol = "messages"
    claude = protocol == "messages"
    default = templates()[described.provider].url if described.provider in ("anthropic", "openai") else template.url
    url = described.base_url or (connection.claude_base_url if claude else connection.openai_base_url)
    url = _needed(url or connection.base_url or default, "baseUrl")
    at_home = bool(template.url) and urls.split(url)[0] == urls.split(template.url)[0]
    if at_home and provider.type == "deepseek":  # It has a path for each API, and people paste either.
        url = template.url if claude else urls.split(url)[0]
    key = (connection.claude_api_key if claude else connection.openai_api_key) or connection.api_key
    key = described.api_key or key
    api_key, bearer = (key, connection.claude_auth_token) if claude else ("", key)
    root = urls.api_root(url, protocol)
    if at_home and provider.type != "ollama":
        _needed(api_key or bearer, "apiKey")
    sizes = {
        name: getattr(provider.tuning, name) or getattr(described, name)
        for name in ("max_output_tokens", "context_window")
    }
    return replace(
        provider,
        protocol=protocol,
        root=root,
        api_key=api_key,
        bearer=bearer,
        model=described.id or provider.model or template.models.primary,
        # Another server need not have the maker's light model.
        light_model=provider.light_model or (template.models.light if at_home else ""),
        tuning=provider.tuning.model_copy(update=sizes),
    )


def _bedrock(provider: Provider, connection: Connection) -> Provider:
    region = _needed(connection.aws_region, "awsRegion")
    url = connection.claude_base_url or connection.base_url or f"https://bedrock-runtime.{region}.amazonaws.com"
    provider = replace(provider, root="".join(urls.split(url)), bearer=connection.aws_bearer_token)
    if provider.bearer:
        return provider
    key_id = _needed(connection.aws_access_key_id, "awsBearerToken or awsAccessKeyId")
    secret = _needed(connection.aws_secret_access_key, "awsSecretAccessKey")
    return replace(provider, aws=Aws(region, key_id, secret, connection.aws_session_token))


def _vertex(provider: Provider, connection: Connection) -> Provider:
    account = _parsed(ServiceAccount, connection.gcp_service_account_json, "gcpServiceAccountJson")
    account = account.model_copy(update={"token_uri": "".join(urls.split(account.token_uri))})
    project = _needed(connection.gcp_project_id or account.project_id, "gcpProjectId")
    region = connection.gcp_region or "global"
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    default = f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com"
    root = urls.api_root(connection.claude_base_url or connection.base_url or default, "messages")
    return replace(provider, root=f"{root}/projects/{project}/locations/{region}", service_account=account)


def _parsed(model: type[M], text: str, name: str) -> M:
    try:
        return model.model_validate_json(_needed(text, name).removeprefix("\ufeff"))
    except ValidationError as error:
        raise _invalid(f"{name}: {problems(error)}.", "docs/providers.md shows what it must hold.") from None


def _needed(value: str, name: str) -> str:
    if not value:
        raise _invalid(f"The provider has no {name}.", "Set it: docs/providers.md has an example of each type.")
    return value


def _invalid(message: str, hint: str) -> BadInput:
    return BadInput("INVALID_PROVIDER", message, hint)


def parse_profile(data: Json) -> Profile:
    """Validates what a user sent, and says why a field that names the host's code or identity cannot be had."""
    connection = data.get("connection")
    for name in [*data, *(connection if isinstance(connection, dict) else ())]:
        if name.endswith("ModulePath") or name in ("qoderCliPath", "awsProfile", "envOverrides", "apiKeyEnv"):
            message = f"{name[:60]} is refused: runtimes come from images, and the host's own identity is never used."
            raise BadInput("PROVIDER_FIELD_REFUSED", message, "Remove it, and give the credential itself.")
    try:
        return Profile.model_validate(data)
    except ValidationError as error:
        raise _invalid(f"{problems(error)}.", "docs/providers.md lists the fields.") from None
