import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from gateway.errors import BadInput, Conflict, GatewayError, NotFound, Unavailable
from gateway.policy import load_policy
from gateway.store import log
from gateway.store.database import FORMAT, open_database
from gateway.store.schema import loose_blobs, metadata, tenants
from gateway.store.store import Store
from tests.servers import free_ports
from tests.store.contents import blob_names, put_blob, sql

pytestmark = pytest.mark.anyio


async def test_the_migrations_make_the_schema(store):
    with store.engine.connect() as db:
        context = MigrationContext.configure(db)
        assert (compare_metadata(context, metadata), context.get_current_revision()) == ([], FORMAT)


async def test_replicas_that_start_together_migrate_once(new_settings, kind, tmp_path):
    settings = new_settings(kind, backend_data_dir=tmp_path)
    with ThreadPoolExecutor(3) as threads:
        for engine in threads.map(open_database, [settings] * 3):
            engine.dispose()


async def test_data_from_a_later_version_is_refused(opened, new_settings, kind):
    async with opened(settings := new_settings(kind)) as store:
        sql(store, text("UPDATE alembic_version SET version_num = '99'"))
    with pytest.raises(Unavailable, match="format 99"):
        Store(settings, load_policy())


async def test_deleting_a_tenant_destroys_its_key_and_all_it_had(store, settings, vault):
    blob = await put_blob(vault, "t", b"data")
    log.append(vault, "s", "", [("note", {})])
    wrapped = sql(store, select(tenants.c.wrapped_key).where(tenants.c.id == vault.tenant))[0][0]
    store.delete_tenant(vault.tenant)
    for table in metadata.sorted_tables:
        assert not sql(store, select(table).where(table.c.get("tenant", tenants.c.id) == vault.tenant))
    assert blob not in blob_names(store)
    files = [path for path in settings.backend_data_dir.rglob("*") if path.is_file()]
    # By another process: closing a file here would drop this one's SQLite locks.
    assert wrapped not in subprocess.run(["cat", *files], capture_output=True, check=True).stdout  # noqa: ASYNC221


async def test_work_for_a_deleted_tenant_cannot_reach_its_namesake(store, vault):
    with pytest.raises(Conflict):
        store.create_tenant(vault.tenant)
    store.delete_tenant(vault.tenant)
    store.create_tenant(vault.tenant)
    with pytest.raises(NotFound):
        vault.put("note", "a", b"")


@pytest.mark.parametrize(
    ("key", "code"),
    [
        ("ab" * 32, "WRONG_MASTER_KEY"),
        ("ab" * 31, "MASTER_KEY_UNREADABLE"),
        ("", "MASTER_KEY_UNREADABLE"),
        (None, "MASTER_KEY_UNREADABLE"),
    ],
)
async def test_without_its_master_key_a_store_does_not_open(opened, new_settings, key, code):
    async with opened(settings := new_settings("local")) as store:
        assert store.master.path.stat().st_mode & 0o077 == 0 == settings.backend_data_dir.stat().st_mode & 0o077
    store.master.path.unlink() if key is None else store.master.path.write_text(key)
    with pytest.raises(Unavailable) as refusal:
        async with opened(settings):
            pass
    assert refusal.value.code == code


async def test_separate_master_key_keeps_it_out_of_the_data_folder(new_settings, tmp_path):
    policy = load_policy().changed({"storage": {"separate_master_key": True}})
    inside = new_settings("local")
    (tmp_path / "link").symlink_to(inside.backend_data_dir / "key")
    for settings in inside, inside.model_copy(update={"master_key_file": tmp_path / "link"}):
        with pytest.raises(BadInput, match="outside the data folder"):
            Store(settings, policy)
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + b"AB" * 32 + b"\r\n")
    async with Store(inside.model_copy(update={"master_key_file": tmp_path / "key"}), policy).opened():
        assert not list(inside.backend_data_dir.glob("*.key"))


def test_a_full_disk_loses_nothing_and_can_be_freed(tmp_path):
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(8 << 20), "--tmpfs", tmp_path]
    environ = {"SMARTPERFETTO_BACKEND_DATA_DIR": tmp_path, "PATH": "/usr/bin:/bin"}
    done = subprocess.run([*small, sys.executable, "-m", "tests.store.full_disk"], env=environ, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"audit_not_stored" in done.stderr


async def test_postgres_reporting_a_full_disk_is_explained(opened, new_settings):
    async with opened(new_settings("shared")) as store:
        with pytest.raises(Unavailable, match="storage is full"):
            sql(store, text("DO $$ BEGIN RAISE disk_full; END $$"))


async def test_a_broken_database_is_explained(new_settings, tmp_path):
    (tmp_path / "gateway.db").write_bytes(b"not a database" * 100)
    closed = f"postgresql://gateway:hunter2@127.0.0.1:{free_ports(1)[0]}/gateway"
    for changes, code in (
        ({"backend_data_dir": tmp_path}, "DATA_DAMAGED"),
        ({"database_url": closed}, "DATABASE_UNAVAILABLE"),
    ):
        with pytest.raises(GatewayError) as failure:
            Store(new_settings("local", **changes), load_policy())
        assert failure.value.code == code and "hunter2" not in failure.value.message


@pytest.mark.parametrize("size", [10, 11_000_000])
async def test_a_refusing_bucket_is_explained_and_cleaned_up_later(opened, new_settings, size):
    settings = new_settings("shared")
    async with opened(settings.model_copy(update={"s3_secret_access_key": "wrong"})) as store:
        with pytest.raises(Unavailable, match="object store failed"):
            await put_blob(store.vault("default"), "t", bytes(size))
    async with opened(settings) as store:
        store.sweep()
        assert not sql(store, select(loose_blobs))


async def test_the_hosts_aws_variables_do_not_reach_the_bucket(opened, new_settings, monkeypatch):
    settings = new_settings("shared")
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN":
        monkeypatch.setenv(name, "meant for a provider")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    async with opened(settings) as store:
        assert blob_names(store) | {await put_blob(store.vault("default"), "t", b"data")} == blob_names(store)
