"""Servers on loopback. A real PostgreSQL and S3 (SeaweedFS) are started once, and only if a test asks for them."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

S3_KEY = {"SMARTPERFETTO_S3_ACCESS_KEY_ID": "tests", "SMARTPERFETTO_S3_SECRET_ACCESS_KEY": "secret-of-the-tests"}


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def in_thread(server):
    """Runs one of the standard library's HTTP servers, and gives its URL."""
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if not found:
        pytest.fail(f"{name} is not installed; scripts/test installs it")
    return found


@contextmanager
def running(command, folder, ready, stop, **options):
    log = Path(folder) / "server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output, cwd=folder, **options) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while not ready():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
                time.sleep(0.1)
            yield
        finally:
            server.send_signal(stop)


@pytest.fixture(scope="session")
def new_database():
    """Gives a function that makes an empty PostgreSQL database, and returns its URL."""
    programs = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve().parent
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root
    (port,) = free_ports(1)
    server = f"postgresql://gateway@127.0.0.1:{port}"

    def ready():
        return not subprocess.run([programs / "pg_isready", "-q", "-d", f"{server}/postgres"]).returncode

    def create():
        name = "test_" + secrets.token_hex(6)
        with psycopg.connect(f"{server}/postgres", autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        if user:
            shutil.chown(folder, "nobody")
        init = [programs / "initdb", "-D", "data", "-U", "gateway", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(init, check=True, capture_output=True, cwd=folder, **user)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with running(command, folder, ready, signal.SIGQUIT, **user):
            yield create


@pytest.fixture(scope="session")
def new_bucket():
    """Gives a function that returns the settings for an empty part of a bucket."""
    import obstore.store

    parts = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    access, secret = S3_KEY.values()

    bucket = obstore.store.S3Store(
        "tests",
        endpoint=endpoint,
        access_key_id=access,
        secret_access_key=secret,
        client_options={"allow_http": True},
        retry_config={"max_retries": 0},
    )

    def create():
        place = f"tests/{secrets.token_hex(6)}"
        return S3_KEY | {"SMARTPERFETTO_S3_ENDPOINT": endpoint, "SMARTPERFETTO_S3_BUCKET": place}

    def ready():
        with suppress(obstore.exceptions.BaseError):
            return bucket.put("ready", bytes(10))  # the first write makes the bucket

    with tempfile.TemporaryDirectory(prefix="s3-") as folder:
        identity = {"name": access, "credentials": [{"accessKey": access, "secretKey": secret}], "actions": ["Admin"]}
        (Path(folder) / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = ports | {
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.ip.bind": "127.0.0.1",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": f"{folder}/s3.sock",
            "filer.localSocket": f"{folder}/filer.sock",
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.electionTimeout": "200ms",
            "master.heartbeatInterval": "100ms",
            "master.volumeSizeLimitMB": 2000,
            "volume.max": 20,
            "volume.minFreeSpace": 0,
        }
        command = [program("weed"), f"-logdir={folder}", "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]
        # It takes one write at once, and holds the next until it has warmed up for 15 s.
        env = {"HOME": folder, "TMPDIR": folder}
        with running(command, folder, ready, signal.SIGKILL, env=env):
            yield create
    for part in "s3", "master", "volume", "filer":  # it puts these in /tmp, whatever it is told
        Path(f"/tmp/seaweedfs-{part}-grpc-{ports[part + '.port.grpc']}.sock").unlink(missing_ok=True)


@pytest.fixture(scope="session")
def shared_storage(new_database, new_bucket, tmp_path_factory):
    """Gives a function that returns the settings for an empty store on both servers. Replicas share one result."""

    def create():
        key = tmp_path_factory.mktemp("key") / "master.key"
        key.write_text(secrets.token_hex(32))
        return new_bucket() | {"SMARTPERFETTO_DATABASE_URL": new_database(), "SMARTPERFETTO_MASTER_KEY_FILE": str(key)}

    return create
