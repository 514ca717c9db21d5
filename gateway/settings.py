"""Settings come from the environment, then from `settings.env` in the data folder."""

import io
import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

from dotenv.parser import parse_stream
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from gateway.analysis.evidence import Language
from gateway.errors import BadInput
from gateway.policy import PRESETS, BackendName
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
NEEDS = {
    "s3_bucket": ("s3_access_key_id", "s3_secret_access_key"),
    "s3_endpoint": ("s3_bucket",),
    "oidc_issuer": ("oidc_audience",),
}
#: Signing keys are fetched from it, so it is HTTPS, or on this machine.
TRUSTED_URL = r"(https://[^\s/]+|http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?)(/\S*)?"

_PATHS = re.compile(rf"\w+_FILE|{PREFIX}(POLICY|\w+_DIR)|TRACE_PROCESSOR_PATH")


def _like(pattern: str, form: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"it must be {form}")
        return value

    return AfterValidator(check)


_Key = Annotated[str, _like(r"[!-~]{16,}", "at least 16 visible ASCII characters")]
_Url = Annotated[str, _like(r"https?://[^\s;,']+", "a URL that starts with https:// or http://")]
_TrustedUrl = Annotated[str, _like(TRUSTED_URL, "a URL that starts with https://")]
_DatabaseUrl = Annotated[
    str,
    _like(
        r"postgres(ql)?://([^@/\s]*@)?([\w.%-]*|\[[\da-f:]+\])(:\d+)?([/?]\S*)?",
        "postgresql://USER:PASSWORD@HOST:PORT/NAME, percent-encoded",
    ),
]


class Settings(BaseModel):
    """Each field is read from SMARTPERFETTO_ and its name in capitals."""

    model_config = ConfigDict(alias_generator=lambda name: PREFIX + name.upper(), frozen=True, defer_build=True)

    backend_data_dir: Path
    backend_host: str = "127.0.0.1"
    backend_port: int = Field(3000, ge=0, le=65535)
    api_key: _Key | None = Field(None, repr=False)
    policy: str = "local"
    sandbox: BackendName | None = None
    output_language: Language | None = None
    trace_upload_max_bytes: PositiveInt | None = None
    skills_dir: Path | None = None
    perfetto_ui_url: _Url | None = None
    drain_s: float = Field(25, ge=0, allow_inf_nan=False)
    master_key_file: Path | None = None
    database_url: _DatabaseUrl | None = Field(None, repr=False)
    s3_bucket: str | None = None
    s3_endpoint: _Url | None = None
    s3_region: str = "us-east-1"
    s3_access_key_id: str | None = None
    s3_secret_access_key: str | None = Field(None, repr=False)
    oidc_issuer: _TrustedUrl | None = None
    oidc_audience: str | None = None
    oidc_jwks_url: _TrustedUrl | None = None
    oidc_tenant_claim: str = "tenant"
    oidc_role_claim: str = "role"
    #: Every variable, for the areas that have settings of their own.
    environ: dict[str, str] = Field(repr=False)


def load_settings(environ: Mapping[str, str]) -> Settings:
    """A `.env` in the working directory is never read: a checkout could point your key at its own server."""
    given = _tidied(environ, Path())
    data_dir = Path(given.get(PREFIX + "BACKEND_DATA_DIR", "~/.smartperfetto")).expanduser().absolute()
    typed, places = _read_file(data_dir / "settings.env")
    values = _tidied(typed, data_dir)
    for name in given.keys() | {name.removesuffix("_FILE") for name in given if name.removesuffix("_FILE") in SECRETS}:
        values.pop(name, None)
        places.pop(name, None)
    values |= given
    for name in SECRETS:
        if name not in values and (file := values.get(name + "_FILE")):
            places[name] = f"{file}: "
            if secret := read_text(Path(file)).strip():
                values[name] = secret
            elif name == PREFIX + "DATABASE_URL":  # going on without it would start a second, empty store
                raise _invalid(f"{file}, named by {name}_FILE, is empty.")
    try:
        settings = Settings.model_validate(values | {PREFIX + "BACKEND_DATA_DIR": data_dir, PREFIX + "ENVIRON": values})
    except ValidationError as error:
        raise _invalid(f"{places.get(str(error.errors()[0]['loc'][0]), '')}{problems(error)}.") from None
    for field, others in NEEDS.items():
        if getattr(settings, field) and (missing := [other for other in others if not getattr(settings, other)]):
            name = PREFIX + field.upper()
            raise _invalid(f"{places.get(name, '')}{name} needs {PREFIX}{missing[0].upper()}.")
    return settings


def _invalid(message: str) -> BadInput:
    return BadInput("INVALID_SETTING", message, "docs/settings.md lists the names and values.")


def _tidied(values: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Without blanks, and with each path taken from `folder`."""
    kept = {name: value.strip() for name, value in values.items() if value.strip()}
    paths = (
        name for name in kept if _PATHS.fullmatch(name) and (name != PREFIX + "POLICY" or kept[name] not in PRESETS)
    )
    return kept | {name: str(folder.absolute() / os.path.expanduser(kept[name])) for name in paths}  # noqa: PTH111


def _read_file(path: Path) -> tuple[dict[str, str], dict[str, str]]:
    """The values, and the place of each for a message to begin with."""
    values, places = {}, {}
    for binding in parse_stream(io.StringIO(read_text(path) if os.path.lexists(path) else "")):
        text, name, value = binding.original.string, binding.key, binding.value
        line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        place = f"{path}, line {line}: "
        if binding.error or (name and (value is None or not re.fullmatch(r"\w+", name, re.ASCII))):
            raise _invalid(f"{place}not a setting. Write it as NAME=value.")
        if name and value is not None:
            if value.startswith(("“", "‘")):
                raise _invalid(f"{place}the value is in curly quotes. Use plain ones, or none.")
            if meant := _misspelt(name):
                raise _invalid(f"{place}there is no setting {name}. Did you mean {meant}?")
            values[name], places[name] = value, place
    return values, places


def _misspelt(name: str) -> str | None:
    """The setting that a name almost is. A slip there would quietly leave a policy or a key file out."""
    ours = [field.upper() for field in Settings.model_fields]
    if not name.upper().startswith(PREFIX) or name.removesuffix("_FILE") in SECRETS:
        return None
    near = [PREFIX + each for each in get_close_matches(name.upper().removeprefix(PREFIX), ours, 1, 0.85)]
    return near[0] if near and near[0] != name else None
