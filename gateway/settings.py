"""Settings come from the environment, then from `settings.env` in the data folder."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from dotenv.parser import parse_stream
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from gateway.analysis.evidence import Language
from gateway.errors import BadInput
from gateway.policy import BackendName
from gateway.typed_files import problems, read_text

PREFIX = "SMARTPERFETTO_"
#: Each of these may be given as NAME_FILE, which names a file that holds it.
SECRETS = (
    "SMARTPERFETTO_API_KEY",
    "SMARTPERFETTO_DATABASE_URL",
    "SMARTPERFETTO_S3_SECRET_ACCESS_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "OPENAI_API_KEY",
    "QODER_PERSONAL_ACCESS_TOKEN",
)
#: Each of these is of no use without the others that it names.
NEEDS = {"s3_bucket": ("s3_access_key_id", "s3_secret_access_key"), "oidc_issuer": ("oidc_audience",)}
#: Signing keys are fetched from it, so it is HTTPS, or on this machine.
TRUSTED_URL = r"^(https://[^\s/]+|http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?)(/\S*)?$"


class Settings(BaseModel):
    """Each field is read from SMARTPERFETTO_ and its name in capitals."""

    model_config = ConfigDict(alias_generator=lambda name: PREFIX + name.upper(), frozen=True, defer_build=True)

    backend_data_dir: Path
    backend_host: str = "127.0.0.1"
    backend_port: int = Field(3000, ge=0, le=65535)
    api_key: str | None = Field(None, min_length=16, repr=False)
    policy: str = "local"
    sandbox: BackendName | None = None
    output_language: Language | None = None
    trace_upload_max_bytes: PositiveInt | None = None
    skills_dir: Path | None = None
    perfetto_ui_url: str | None = Field(None, pattern=r"^https?://[^\s;,']+$")
    drain_s: float = Field(25, ge=0)
    master_key_file: Path | None = None
    database_url: str | None = Field(None, pattern=r"^postgres(ql)?://", repr=False)
    s3_bucket: str | None = None
    s3_endpoint: str | None = Field(None, pattern=r"^https?://\S+$")
    s3_region: str = "us-east-1"
    s3_access_key_id: str | None = None
    s3_secret_access_key: str | None = Field(None, repr=False)
    oidc_issuer: str | None = Field(None, pattern=TRUSTED_URL)
    oidc_audience: str | None = None
    oidc_jwks_url: str | None = Field(None, pattern=TRUSTED_URL)
    oidc_tenant_claim: str = "tenant"
    oidc_role_claim: str = "role"
    #: Every variable, for the areas that have settings of their own.
    environ: dict[str, str] = Field(repr=False)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name, others in NEEDS.items():
            if getattr(self, name) and (missing := [other for other in others if not getattr(self, other)]):
                raise ValueError(f"{PREFIX}{name.upper()} needs {PREFIX}{missing[0].upper()}")
        return self


def load_settings(environ: Mapping[str, str]) -> Settings:
    """A `.env` in the working directory is never read: a checkout could point your key at its own server."""
    given = _trimmed(environ)
    data_dir = Path(given.get(PREFIX + "BACKEND_DATA_DIR", "~/.smartperfetto")).expanduser().absolute()
    path = data_dir / "settings.env"
    typed, lines = _read_file(path) if path.is_file() else ({}, {})
    values = _trimmed(typed) | given
    for name in SECRETS:
        if file := values.get(name + "_FILE"):
            values = _trimmed({name: read_text(Path(file))}) | values
    try:
        return Settings.model_validate(values | {PREFIX + "BACKEND_DATA_DIR": data_dir, PREFIX + "ENVIRON": values})
    except ValidationError as error:
        name = "".join(map(str, error.errors()[0]["loc"][:1]))
        place = f"{path}, line {lines[name]}: " if name in lines and name not in given else ""
        raise BadInput("INVALID_SETTING", f"{place}{problems(error)}.", "docs/settings.md lists the values.") from None


def _trimmed(values: Mapping[str, str]) -> dict[str, str]:
    return {name: value.strip() for name, value in values.items() if value.strip()}


def _read_file(path: Path) -> tuple[dict[str, str], dict[str, int]]:
    values, lines = {}, {}
    for binding in parse_stream(io.StringIO(read_text(path))):
        text = binding.original.string
        line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        if binding.error or (binding.key and binding.value is None):
            raise BadInput("INVALID_SETTING", f"{path}, line {line}: not a setting.", "Write it as NAME=value.")
        if binding.key and binding.value is not None:
            values[binding.key], lines[binding.key] = binding.value, line
    return values, lines
