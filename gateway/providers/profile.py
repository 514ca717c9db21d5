"""A provider as someone describes it (`Profile`), and as the gateway uses it (`Provider`)."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints

from gateway.model import Json, Model
from gateway.policy import Runtime
from gateway.providers.urls import split

MAX_TEXT_CHARS = 20_000
DEFAULT_OUTPUT_TOKENS = 16_384

ProviderType = Literal["anthropic", "bedrock", "vertex", "deepseek", "openai", "ollama", "custom"]
Protocol = Literal["messages", "responses", "chat_completions"]


def _one_word(text: str) -> str:
    if not re.fullmatch(r"[!-~]*", text):
        raise ValueError("it holds a space, a line break or a character that is not ASCII")
    return text


Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_TEXT_CHARS)]
#: Fit for an HTTP header.
Key = Annotated[Text, AfterValidator(_one_word)]
Label = Annotated[str, StringConstraints(strip_whitespace=True, max_length=300, pattern=r"^[^\p{C}]*$")]
#: Goes into a host name or a path.
Slug = Annotated[str, StringConstraints(strip_whitespace=True, max_length=63, pattern=r"^[a-z0-9-]*$")]
Count = Annotated[int, Field(gt=0, le=10_000_000)]
Dollars = Annotated[float, Field(ge=0, le=1e6)]


class Closed(Model):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=False)


class Models(Closed):
    primary: Label = ""
    light: Label = ""


class Connection(Closed):
    """`baseUrl` and `apiKey` serve whichever runtime has no field of its own set."""

    agent_runtime: Runtime | None = None
    base_url: Text = ""
    api_key: Key = ""
    claude_base_url: Text = ""
    claude_api_key: Key = ""
    claude_auth_token: Key = ""
    openai_base_url: Text = ""
    openai_api_key: Key = ""
    openai_protocol: Literal["responses", "chat_completions"] | None = None
    aws_region: Slug = ""
    aws_bearer_token: Key = ""
    aws_access_key_id: Key = ""
    aws_secret_access_key: Key = ""
    aws_session_token: Key = ""
    gcp_project_id: Slug = ""
    gcp_region: Slug = ""
    gcp_service_account_json: Text = ""
    pi_agent_core_model_json: Text = ""
    pi_agent_core_system_prompt: Text = ""
    open_code_model_json: Text = ""
    open_code_system_prompt: Text = ""
    qoder_access_token: Key = ""
    qoder_model: Label = ""
    qoder_system_prompt: Text = ""


#: The fields of `Connection` that are never shown. A model's JSON can hold a key.
SECRETS = tuple(name for name in Connection.model_fields if name.endswith(("_key", "_key_id", "_token", "_json")))


class Tuning(Closed):
    max_turns: Count | None = None
    quick_max_turns: Count | None = None
    max_output_tokens: Count | None = None
    context_window: Annotated[Count, Field(ge=1024)] | None = None
    max_budget_usd: Annotated[Dollars, Field(gt=0)] | None = None
    input_usd_per_mtok: Dollars | None = None
    cached_usd_per_mtok: Dollars | None = None
    output_usd_per_mtok: Dollars | None = None


class Profile(Closed):
    name: Annotated[Label, StringConstraints(min_length=1)]
    category: Label = ""
    type: ProviderType
    models: Models = Models()
    connection: Connection = Connection()
    tuning: Tuning = Tuning()


@dataclass(frozen=True)
class Aws:
    region: str
    access_key_id: str = field(repr=False)
    secret_access_key: str = field(repr=False)
    session_token: str = field(repr=False)


class ServiceAccount(Model):
    type: Literal["service_account"]
    client_email: str
    private_key: str = Field(repr=False)
    private_key_id: str = ""
    project_id: Slug = ""
    token_uri: str = "https://oauth2.googleapis.com/token"


@dataclass(frozen=True)
class Qoder:
    token: str = field(repr=False)
    model: str


@dataclass(frozen=True)
class Provider:
    """Everything that one run needs, fixed when the run starts. `id` is None for the environment's provider."""

    id: str | None
    name: str
    type: ProviderType
    runtime: Runtime
    protocol: Protocol
    #: What the endpoint's own path is appended to. Empty when no request goes through the proxy.
    root: str
    model: str
    #: For the classifier. Empty if there is none.
    light_model: str
    tuning: Tuning
    #: False when a tenant chose the URLs, which must then pass the address guard.
    by_operator: bool
    api_key: str = field(default="", repr=False)
    bearer: str = field(default="", repr=False)
    aws: Aws | None = None
    service_account: ServiceAccount | None = None
    system_prompt: str = ""
    qoder: Qoder | None = None
    fake_stream: bool = False

    @property
    def origin(self) -> str:
        return split(self.root)[0] if self.root else ""

    @property
    def urls(self) -> list[str]:
        """Every place that it makes the gateway send to."""
        return [url for url in (self.root, self.service_account and self.service_account.token_uri) if url]

    @property
    def max_turns(self) -> int | None:
        return self.tuning.max_turns

    @property
    def quick_max_turns(self) -> int | None:
        return self.tuning.quick_max_turns

    @property
    def max_output_tokens(self) -> int:
        most, window = self.tuning.max_output_tokens or DEFAULT_OUTPUT_TOKENS, self.tuning.context_window
        return min(most, window // 4) if window else most

    @property
    def credential_source(self) -> str:
        return "provider-manager" if self.id else "env-or-default"

    @property
    def secrets(self) -> list[str]:
        aws = [self.aws.access_key_id, self.aws.secret_access_key, self.aws.session_token] if self.aws else []
        return [secret for secret in (self.api_key, self.bearer, *aws) if secret]

    @property
    def mode(self) -> str:
        if self.qoder or self.fake_stream:
            return "qoder" if self.qoder else "fake_stream"
        if self.type in ("bedrock", "vertex"):
            return "aws_bedrock" if self.type == "bedrock" else "google_vertex"
        if self.protocol == "messages":
            return "anthropic_direct" if self.origin == "https://api.anthropic.com" else "anthropic_compatible_proxy"
        return "openai_responses" if self.protocol == "responses" else "openai_chat_completions_compatible"

    def describe(self) -> Json:
        """The `aiEngine` object of the health route. It holds no secret."""
        active = {"activeProvider": {"id": self.id, "name": self.name, "type": self.type}} if self.id else {}
        return {
            "runtime": self.runtime,
            "model": self.model,
            "providerMode": self.mode,
            "configured": True,
            "credentialSource": self.credential_source,
            "diagnostics": {"protocol": self.protocol, "model": self.model, "origin": self.origin},
        } | active
