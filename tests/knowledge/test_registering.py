import json
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gateway.cli import terminal
from gateway.cli.main import app
from gateway.errors import GatewayError
from gateway.knowledge import intake
from gateway.knowledge.access import Access
from gateway.knowledge.archive import pack
from gateway.knowledge.index import Index
from gateway.knowledge.tools import Range, Search, read_source, search_source
from gateway.settings import load_settings
from gateway.store.store import Store
from gateway.tenants import audit
from tests.harness import smp, until

ROUTE = "/api/sources"
TEXT = "first\r\nval marker = Quixotic.zebra()\r\n"
ORIGIN = "https://trusted.example"


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    top = tmp_path_factory.mktemp("roots")
    for name in ("code/app", "docs/app", "team/app", "code-old"):
        (top / name).mkdir(parents=True)
        (top / name / "A.kt").write_bytes(TEXT.encode())
    (top / "code/app/.env").write_text("A=1")
    (top / "code/out").symlink_to(top / "team")
    return top


@pytest.fixture(scope="module")
def gateway(start_gateway, top):
    env = {"SMARTPERFETTO_CODEBASE_ROOTS": f"{top}/none:{top}/code", "SMARTPERFETTO_KNOWLEDGE_ROOTS": f"{top}/docs"}
    policy = f'[providers]\nprivate_origins = ["{ORIGIN}"]\n[knowledge.roots]\nteam = ["{top}/team"]'
    return start_gateway(env=env, policy=policy)


@pytest.fixture(scope="module")
def keys(gateway):
    """Headers for the tenant `team`, by role."""
    from gateway.tenants import keys

    gateway.service.store.create_tenant("team")
    team = gateway.service.tenants.caller("team")
    return {role: {"X-API-Key": keys.create(team, role, role)[1]} for role in ("analyst", "admin")}


def upload(gateway, files=(("A.kt", TEXT),), headers=None, **params):
    return gateway.http.post(f"{ROUTE}/upload", params=params, files={"file": ("a.zip", pack(files))}, headers=headers)


def last_outcome(gateway):
    return audit.page(gateway.service.store.vault("default"), 0, 10_000)[-1].outcome


async def opened(gateway, id, mode="provider_send", origin=ORIGIN):
    vault, policy = gateway.service.store.vault("default"), gateway.service.policy
    return await Access.open(vault, policy, source_ids=[id], mode=mode, provider_origin=origin)


@pytest.mark.parametrize(
    ("tenant", "kind", "path", "code"),
    [
        ("default", "codebase", "code/app", None),
        ("default", "documents", "docs/app", None),
        ("team", "codebase", "team/app", None),
        ("default", "codebase", "code/absent", "FOLDER_UNREADABLE"),
        ("default", "codebase", "code/app/A.kt", "FOLDER_UNREADABLE"),
        *(
            ("default", "codebase", path, "PATH_NOT_GRANTED")
            for path in ("docs/app", "team/app", "code-old", "code/../team", "code/out/app", "absent", "code/\0")
        ),
        ("team", "codebase", "code/app", "PATH_NOT_GRANTED"),
    ],
)
def test_a_folder_must_be_under_the_tenants_own_roots(gateway, keys, top, tenant, kind, path, code):
    headers = keys["admin"] if tenant == "team" else {}
    reply = gateway.http.post(ROUTE, json={"kind": kind, "path": f"{top}/{path}"}, headers=headers).json()
    assert reply.get("code") == code
    assert code or (reply["source"]["name"], reply["source"]["files"]) == ("app", 1)


def test_roles_and_tenants(gateway, keys):
    id = upload(gateway).json()["source"]["id"]
    assert upload(gateway, headers=keys["analyst"]).status_code == 403
    for method in ("GET", "PATCH", "DELETE"):
        reply = gateway.http.request(method, f"{ROUTE}/{id}", json={"sendToProvider": True}, headers=keys["admin"])
        assert reply.status_code == 404
    assert upload(gateway, headers=keys["admin"], replaces=id).status_code == 404
    assert id not in gateway.http.get(ROUTE, headers=keys["admin"]).text
    assert id in gateway.http.get(ROUTE).text


def test_progress_and_a_late_refusal_come_as_lines(gateway, monkeypatch):
    monkeypatch.setattr(intake, "PROGRESS_S", 0.001)
    lines = {"Accept": "application/x-ndjson"}
    *steps, last = map(json.loads, upload(gateway, [(f"{n}.kt", TEXT) for n in range(2000)], lines).iter_lines())
    counts = [step["indexedFiles"] for step in steps]
    assert counts == sorted(counts) and counts[-1] > 0 and last["source"]["files"] == 2000
    assert json.loads(upload(gateway, [(".env", "A=1")], lines).text.splitlines()[-1])["code"] == "SOURCE_EMPTY"
    assert last_outcome(gateway) == "SOURCE_EMPTY"


def test_the_deadline_holds_for_files_that_are_left_out(gateway, monkeypatch):
    monkeypatch.setattr(intake, "MAX_INDEXING_S", -1)
    assert upload(gateway, [(".env", "A=1")]).json()["code"] == "SOURCE_TOO_LARGE"


def test_a_runs_sources_are_limited_together(gateway, monkeypatch):
    ids = [upload(gateway).json()["source"]["id"] for _ in range(2)]
    monkeypatch.setattr("gateway.knowledge.access.MAX_OPEN_BYTES", len(TEXT))
    vault, policy = gateway.service.store.vault("default"), gateway.service.policy
    assert len(Access.check(vault, policy, ids[:1], None, None)) == 1
    with pytest.raises(GatewayError, match="of text together"):
        Access.check(vault, policy, ids, None, None)


def test_one_source_at_a_time(gateway):
    with intake.turn("default"):
        assert upload(gateway).json()["code"] == "INDEXING_BUSY"
    assert upload(gateway).status_code == 200


def test_indexing_stops_when_its_client_leaves(gateway, monkeypatch):
    before, add = gateway.http.get(ROUTE).json(), Index.add
    with monkeypatch.context() as patch:
        patch.setattr(Index, "add", lambda *file: (time.sleep(0.05), add(*file)))
        many = {"file": pack((f"{n}.kt", TEXT) for n in range(2000))}
        with gateway.client.stream("POST", f"{ROUTE}/upload", files=many, headers={"Accept": "application/x-ndjson"}):
            pass
        until(lambda: last_outcome(gateway) == "FAILED")
        until(lambda: upload(gateway, [(".env", "")]).json()["code"] == "SOURCE_EMPTY")
    assert gateway.http.get(ROUTE).json() == before


def test_an_index_is_encrypted_charged_replaced_and_destroyed(gateway):
    data, vault = Path(gateway.env["SMARTPERFETTO_BACKEND_DATA_DIR"]), gateway.service.store.vault("default")

    def blobs():
        return {path for path in (data / "blobs").rglob("*") if path.is_file()}

    before, stored = blobs(), vault.stored_bytes()
    id = upload(gateway, sendToProvider=True).json()["source"]["id"]
    [first] = blobs() - before
    assert vault.stored_bytes() - stored > first.stat().st_size / 2
    assert not any(b"quixot" in path.read_bytes().lower() for path in data.rglob("*") if path.is_file())
    again = upload(gateway, [("A.kt", TEXT), ("B.kt", TEXT)], replaces=id).json()["source"]
    assert (again["id"], again["files"], again["sendToProvider"]) == (id, 2, True)
    assert len(blobs() - before) == 1 and first not in blobs()
    gateway.http.delete(f"{ROUTE}/{id}")
    assert blobs() == before


def test_an_index_must_fit_the_storage_limit(start_gateway):
    small = start_gateway(policy="[limits]\nstorage_mb = 1")
    files = [(f"{n}.txt", " ".join(f"{hash((n, i)):x}" for i in range(20_000))) for n in range(3)]
    assert upload(small, files).json()["code"] == "STORAGE_LIMIT"
    assert small.http.get(ROUTE).json()["sources"] == []


@pytest.mark.anyio
async def test_text_needs_all_three_consents(gateway):
    closed, willing = (upload(gateway, sendToProvider=send).json()["source"]["id"] for send in (False, True))
    for id, origin, code in (
        (closed, ORIGIN, "SOURCE_CONSENT_REQUIRED"),
        (willing, "https://other.example", "PROVIDER_NOT_TRUSTED"),
    ):
        with pytest.raises(GatewayError) as refusal:
            await opened(gateway, id, origin=origin)
        assert refusal.value.code == code
    for mode, shown in ((None, ""), ("metadata_only", ""), ("provider_send", "\n2| val marker = Quixotic.zebra()")):
        access = await opened(gateway, willing, mode)
        assert await search_source(access, Search(query="zebra")) == "A.kt:2" + shown
        assert ("read_source" in [tool.name for tool in access.tools]) == bool(shown)
        access.close()


@pytest.mark.anyio
@pytest.mark.parametrize(("method", "code"), [("DELETE", "SOURCE_NOT_FOUND"), ("PATCH", "SOURCE_CONSENT_REQUIRED")])
async def test_revoking_on_one_replica_stops_the_next_call_on_another(gateway, method, code):
    id, policy = upload(gateway, sendToProvider=True).json()["source"]["id"], gateway.service.policy
    async with Store(load_settings(gateway.env), policy).opened() as other:
        access = await Access.open(
            other.vault("default"), policy, source_ids=[id], mode="provider_send", provider_origin=ORIGIN
        )
        assert await read_source(access, Range(path="A.kt", end_line=1)) == "A.kt:1\n1| first\n(2 lines in the file)"
        gateway.http.request(method, f"{ROUTE}/{id}", json={"sendToProvider": False})
        for tool, args in ((read_source, Range(path="A.kt")), (search_source, Search(query="zebra"))):
            with pytest.raises(GatewayError) as refusal:
                await tool(access, args)
            assert refusal.value.code == code
        access.close()


@pytest.mark.anyio
async def test_reading_is_bounded(gateway):
    id = upload(gateway, [("A.kt", ("x" * 900 + "\n") * 500)], sendToProvider=True).json()["source"]["id"]
    access = await opened(gateway, id)
    with pytest.raises(GatewayError, match="has 500 lines"):
        await read_source(access, Range(path="A.kt", start_line=501))
    with pytest.raises(GatewayError, match="bytes of private text"):
        for _ in range(50):
            assert len(await read_source(access, Range(path="A.kt"))) < 10_100
    access.close()


def test_a_local_folder_needs_no_root(gateway, top):
    added = smp("codebase", "add", top / "code-old", env=gateway.env)
    assert added.returncode == 0, added.stderr
    assert gateway.http.get(f"{ROUTE}/{added.stdout.strip()}").json()["source"]["name"] == "code-old"


def test_the_commands_against_a_server(gateway, top, monkeypatch):
    monkeypatch.setattr(terminal, "server", None)

    def command(*arguments):
        arguments = ["--server", gateway.url, "knowledge", *map(str, arguments)]
        return CliRunner().invoke(app, arguments, env=gateway.env, catch_exceptions=False)

    id = command("add", top / "docs/app", "--on-server", "--name", "handbook").stdout.strip()
    assert "Left out: 1 secret." in command("update", id, top / "code/app").stderr
    assert json.loads(command("consent", id, "--send", "--format", "json").stdout)["sendToProvider"]
    assert "handbook" in command("list").stdout
    command("rm", id)
    assert id not in command("list").stdout
    with pytest.raises(GatewayError) as refusal:
        command("add", top / "docs/absent", "--on-server")
    assert (refusal.value.status, refusal.value.code) == (400, "FOLDER_UNREADABLE")
