"""The operator's own provider, from environment variables. No login, profile file or metadata service is read."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import cast, get_args

from gateway.errors import BadInput
from gateway.model import Json
from gateway.policy import Runtime
from gateway.providers import urls
from gateway.providers.profile import Provider, Tuning
from gateway.providers.resolve import parse_profile, resolve, templates
from gateway.typed_files import read_text

NAME = "environment"
RUNTIME = "SMARTPERFETTO_AGENT_RUNTIME"


def _tuning(prefix: str) -> dict[str, str]:
    return {
        "models.primary": f"{prefix}_MODEL",
        "models.light": f"{prefix}_LIGHT_MODEL",
        "tuning.maxTurns": f"{prefix}_MAX_TURNS",
        "tuning.quickMaxTurns": f"{prefix}_QUICK_MAX_TURNS",
        "tuning.maxOutputTokens": f"{prefix}_MAX_OUTPUT_TOKENS",
        "tuning.contextWindow": f"{prefix}_CONTEXT_WINDOW",
    }


_OPENAI = _tuning("OPENAI") | {
    "connection.openaiBaseUrl": "OPENAI_BASE_URL",
    "connection.apiKey": "OPENAI_API_KEY",
    "connection.openaiProtocol": "OPENAI_AGENTS_PROTOCOL",
}
#: For each kind of provider, the variable behind each field of its profile.
VARIABLES = {
    "claude-agent-sdk": _tuning("CLAUDE")
    | {
        "connection.claudeBaseUrl": "ANTHROPIC_BASE_URL",
        "connection.apiKey": "ANTHROPIC_API_KEY",
        "connection.claudeAuthToken": "ANTHROPIC_AUTH_TOKEN",
    },
    "bedrock": _tuning("CLAUDE")
    | {
        "connection.claudeBaseUrl": "ANTHROPIC_BEDROCK_BASE_URL",
        "connection.awsRegion": "AWS_REGION",
        "connection.awsBearerToken": "AWS_BEARER_TOKEN_BEDROCK",
        "connection.awsAccessKeyId": "AWS_ACCESS_KEY_ID",
        "connection.awsSecretAccessKey": "AWS_SECRET_ACCESS_KEY",
        "connection.awsSessionToken": "AWS_SESSION_TOKEN",
    },
    "vertex": _tuning("CLAUDE")
    | {
        "connection.claudeBaseUrl": "ANTHROPIC_VERTEX_BASE_URL",
        "connection.gcpProjectId": "ANTHROPIC_VERTEX_PROJECT_ID",
        "connection.gcpRegion": "CLOUD_ML_REGION",
        "connection.gcpServiceAccountJson": "SMARTPERFETTO_VERTEX_KEY_FILE",
    },
    "openai-agents-sdk": _OPENAI,
    "pi-agent-core": {
        "connection.piAgentCoreModelJson": "SMARTPERFETTO_PI_AGENT_CORE_MODEL_JSON",
        "connection.piAgentCoreSystemPrompt": "SMARTPERFETTO_PI_AGENT_CORE_SYSTEM_PROMPT",
    },
    "opencode": _OPENAI
    | {
        "connection.openCodeModelJson": "SMARTPERFETTO_OPENCODE_MODEL_JSON",
        "connection.openCodeSystemPrompt": "SMARTPERFETTO_OPENCODE_SYSTEM_PROMPT",
    },
    "qoder-agent-sdk": {
        "connection.qoderAccessToken": "QODER_PERSONAL_ACCESS_TOKEN",
        "connection.qoderModel": "QODER_MODEL",
        "connection.qoderSystemPrompt": "SMARTPERFETTO_QODER_SYSTEM_PROMPT",
    },
}
#: Any one of these means that a runtime is meant to be used. A local server needs a URL and no key.
ENABLING: dict[Runtime, tuple[str, ...]] = {
    "claude-agent-sdk": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"),
    "openai-agents-sdk": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "pi-agent-core": ("SMARTPERFETTO_PI_AGENT_CORE_MODEL_JSON",),
    "opencode": ("SMARTPERFETTO_OPENCODE_MODEL_JSON", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "qoder-agent-sdk": ("QODER_PERSONAL_ACCESS_TOKEN",),
}
#: These name code to load, and runtimes come from images.
REFUSED = {
    "pi-agent-core": "SMARTPERFETTO_PI_AGENT_CORE_MODULE_PATH",
    "opencode": "SMARTPERFETTO_OPENCODE_SDK_MODULE_PATH",
    "qoder-agent-sdk": "QODERCLI_PATH",
}


class Environment:
    def __init__(self, environ: Mapping[str, str]) -> None:
        # A maker's own URL says nothing, and other tools leave it in the environment.
        defaults = {templates()[type].url + tail for type in ("anthropic", "openai") for tail in ("", "/v1")}
        given = ((name, value.strip()) for name, value in environ.items())
        self._set = {name: value for name, value in given if value and value.rstrip("/") not in defaults}

    @property
    def runtime(self) -> Runtime:
        name = self._set.get(RUNTIME, "claude-agent-sdk")
        if name not in get_args(Runtime):
            hint = f"Set it to one of {', '.join(get_args(Runtime))}. A provider's name, such as openai, is no runtime."
            raise BadInput("INVALID_RUNTIME", f"{RUNTIME} does not name a runtime.", hint)
        return cast(Runtime, name)

    def provider(self) -> Provider | None:
        runtime = self.runtime
        if (refused := REFUSED.get(runtime)) in self._set:
            raise BadInput("PROVIDER_FIELD_REFUSED", f"{refused} is refused: runtimes come from images.", "Unset it.")
        if runtime == "pi-agent-core" and self._on("SMARTPERFETTO_PI_AGENT_CORE_FAKE_STREAM"):
            fake = "fake-stream"
            return Provider(
                None, NAME, "custom", runtime, "chat_completions", "", fake, "", Tuning(), True, fake_stream=True
            )
        clouds = [cloud for cloud in ("bedrock", "vertex") if self._on(f"CLAUDE_CODE_USE_{cloud.upper()}")]
        kind = clouds[0] if clouds and runtime == "claude-agent-sdk" else runtime
        if kind == runtime and not self._set.keys() & set(ENABLING[runtime]):
            return None
        try:
            return resolve(parse_profile(self._profile(kind)), None, by_operator=True)
        except BadInput as error:
            raise self._in_variables(error, VARIABLES[kind]) from None

    def advice(self) -> str:
        """How to get a model, when there is none. The runtime is never guessed from which keys are set."""
        for runtime, names in ENABLING.items():
            if runtime != self.runtime and names[0] in self._set:
                return f"{names[0]} is set, but the runtime is {self.runtime}. To use it, set {RUNTIME}={runtime}."
        return f"To use a model, set {ENABLING[self.runtime][0]} or run `smp provider add`."

    def _on(self, name: str) -> bool:
        return self._set.get(name, "").lower() in ("1", "true", "yes", "on")

    def _profile(self, kind: str) -> Json:
        data: Json = {"models": {}, "tuning": {}, "connection": {"agentRuntime": self.runtime}}
        for path, name in VARIABLES[kind].items():
            if value := self._set.get(name):
                section, field = path.split(".")
                data[section][field] = read_text(Path(value)) if name.endswith("_FILE") else value
        connection, openai = data["connection"], templates()["openai"].url
        if kind == "openai-agents-sdk" and urls.split(connection.get("openaiBaseUrl", openai))[0] != openai:
            connection.setdefault("openaiProtocol", "chat_completions")  # The one that every compatible server has.
        if kind == "opencode" and "openCodeModelJson" in connection:
            connection.pop("apiKey", None)  # OPENAI_API_KEY was not meant for the URL in the JSON.
        elif kind == "opencode":
            connection.setdefault("openaiBaseUrl", openai)
        types = {"claude-agent-sdk": "anthropic", "openai-agents-sdk": "openai", "bedrock": kind, "vertex": kind}
        return data | {"name": NAME, "type": types.get(kind, "custom")}

    def _in_variables(self, error: BadInput, variables: dict[str, str]) -> BadInput:
        """The same complaint, in the names that the operator typed."""
        message = error.message
        for path, name in variables.items():
            message = re.sub(rf"\b({re.escape(path)}|(?<!\.){path.split('.')[1]})\b", name, message)
        if error.code == "INVALID_PROVIDER_URL":
            sources = [name for name in variables.values() if name.endswith(("_URL", "_JSON")) and name in self._set]
            message = f"{' or '.join(sources)}: {message}"
        return BadInput(error.code, message, error.hint)
