import re

import pytest

from gateway import BUNDLED
from gateway.errors import BadInput
from gateway.settings import PREFIX, Settings, load_settings

KEY = "an-operators-key-0123"
TEXT = f"# ours\nSMARTPERFETTO_BACKEND_PORT=8080\n\nSMARTPERFETTO_API_KEY={KEY}\n"


@pytest.fixture
def load(tmp_path):
    def load(text="", **environ):
        (tmp_path / "settings.env").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings({"SMARTPERFETTO_BACKEND_DATA_DIR": str(tmp_path)} | environ)

    return load


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.removeprefix("# ours\n"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("=", " = ").replace("8080", "8080  # a comment"),
        TEXT.replace("SMART", "export SMART").replace(KEY, f'"{KEY}\n"'),
    ],
)
def test_the_file_is_read_however_it_is_saved(load, text):
    assert (load(text).backend_port, load(text).api_key) == (8080, KEY)


def test_the_environment_wins_unless_it_is_empty(load):
    settings = load(TEXT, SMARTPERFETTO_BACKEND_PORT=" 1\n", SMARTPERFETTO_API_KEY="")
    assert (settings.backend_port, settings.api_key) == (1, KEY) and KEY not in repr(settings)


def test_a_secret_may_be_in_a_file_of_its_own(load, tmp_path):
    (tmp_path / "key").write_bytes(f"\ufeff{KEY}-from-a-file\r\n".encode())
    assert load(TEXT, SMARTPERFETTO_API_KEY_FILE=str(tmp_path / "key")).api_key == f"{KEY}-from-a-file"
    assert load("OPENAI_API_KEY_FILE=key").environ["OPENAI_API_KEY"] == f"{KEY}-from-a-file"
    assert load("SMARTPERFETTO_API_KEY_FILE=missing", SMARTPERFETTO_API_KEY=KEY).api_key == KEY
    (tmp_path / "key").write_text("\n")
    with pytest.raises(BadInput, match="is empty"):
        load("SMARTPERFETTO_DATABASE_URL_FILE=key")


def test_paths_in_the_file_do_not_depend_on_the_working_directory(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    settings = load("SMARTPERFETTO_POLICY=ours.toml\nSMARTPERFETTO_MASTER_KEY_FILE=~/key")
    assert (settings.policy, str(settings.master_key_file)) == (str(tmp_path / "ours.toml"), "/home/ann/key")
    assert load("SMARTPERFETTO_POLICY=ci").policy == "ci"


def test_a_dotenv_in_the_working_directory_is_not_read(load, tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("ANTHROPIC_BASE_URL=http://127.0.0.1:1")
    monkeypatch.chdir(tmp_path)
    assert "ANTHROPIC_BASE_URL" not in load().environ


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("SMARTPERFETTO_BACKEND_PORT=eighty", "valid integer"),
        ("SMARTPERFETTO_API_KEY=hunter2", "at least 16"),
        ("SMARTPERFETTO_API_KEY=hunter2\u200bhunter2hunter2", "visible ASCII"),
        ("hunter2", "not a setting"),
        ("set OPENAI_API_KEY=hunter2", "not a setting"),
        ('OPENAI_API_KEY="hunter2', "not a setting"),
        ("OPENAI_API_KEY=“hunter2”", "curly quotes"),
        ("SMARTPERFETTO_DATABASE_URL=mysql://gateway:hunter2@db", "postgresql://"),
        ("SMARTPERFETTO_DATABASE_URL=postgresql://gateway:hunter2@db:port/x", "postgresql://"),
        ("SMARTPERFETTO_S3_BUCKET=traces", "needs SMARTPERFETTO_S3_ACCESS_KEY_ID"),
        ("SMARTPERFETTO_OIDC_ISSUER=https://id.example.com", "needs SMARTPERFETTO_OIDC_AUDIENCE"),
        ("SMARTPERFETTO_OIDC_JWKS_URL=http://id.example.com/keys", "https://"),
        ("SMARTPERFETTO_OIDC_JWKS_URL=http://localhost.example.com/keys", "https://"),
        ("SMARTPERFETTO_DRAIN_S=inf", "finite"),
        ("SMARTPERFETTO_POLCY=production", "Did you mean SMARTPERFETTO_POLICY?"),
        ("smartperfetto_policy=production", "Did you mean SMARTPERFETTO_POLICY?"),
    ],
)
def test_a_mistake_is_named_by_its_line_without_its_value(load, line, words):
    with pytest.raises(BadInput, match=r"settings.env, line 6: ") as refusal:
        load(f"{TEXT}\n{line}\n".replace("\n", "\r\n"))
    assert words in refusal.value.message and "hunter2" not in refusal.value.message


def test_the_docs_name_every_variable():
    source = "".join(path.read_text() for path in (BUNDLED / "gateway").rglob("*.py"))
    names = {PREFIX + name.upper() for name in Settings.model_fields}
    names |= set(re.findall(r'"((?:SMARTPERFETTO|ANTHROPIC|CLAUDE|OPENAI|QODER)_\w*[A-Z])"', source))
    docs = (BUNDLED / "docs/settings.md").read_text()
    assert {name for name in names if f"`{name}`" not in docs} <= {
        PREFIX + "ENVIRON",
        PREFIX + "SUBAGENT",
    }  # not settings
