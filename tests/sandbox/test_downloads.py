"""The sources of the trace processor and of Node.js. A server on loopback stands in for Google and nodejs.org."""

import hashlib
import os
import shutil
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from gateway.errors import BadInput, Unavailable
from gateway.policy import load_policy
from gateway.sandbox import downloads
from gateway.sandbox.backends import open_backend
from gateway.sandbox.cache import Cache
from gateway.sandbox.recipe import Recipe
from gateway.traces.engine import Engine


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves tmp_path, and gives a function that pins one of its files for a kind, and fetches that kind."""
    monkeypatch.setattr(downloads, "SOURCES", tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def fetch(kind, pins, name, content):
            (tmp_path / kind).mkdir(exist_ok=True)
            url, sha256 = f"http://127.0.0.1:{server.server_port}/{name}", hashlib.sha256(content).hexdigest()
            (tmp_path / kind / pins).write_text(f'url = "{url}"\nsha256.arm64 = "{sha256}"')
            cache = Cache({"SMARTPERFETTO_CACHE_DIR": str(tmp_path / "cache")}, print)
            return downloads.fetch(Recipe(kind, "pinned", "version", {}), "arm64", "3.11", cache)

        yield fetch
        server.shutdown()


def test_a_download_is_accepted_only_by_its_hash(publish, tmp_path):
    fetch = partial(publish, "engine", "trace_processor.toml", "linux-{arch}", b"genuine")
    with pytest.raises(Unavailable, match="out of reach"):
        fetch()
    (tmp_path / "linux-arm64").write_bytes(b"changed")
    with pytest.raises(Unavailable, match="not the pinned"):
        fetch()
    assert [path for path in (tmp_path / "cache").iterdir() if path.is_dir()] == []
    (tmp_path / "linux-arm64").write_bytes(b"genuine")
    assert (fetch() / "trace_processor_shell").read_bytes() == b"genuine"


def test_only_node_itself_is_taken_from_its_archive(publish, tmp_path):
    (tmp_path / "program").write_bytes(b"node")
    with tarfile.open(tmp_path / "node.tar.gz", "w:gz") as archive:
        for name in ("bin/npm", "bin/node"):
            archive.add(tmp_path / "program", f"node-v24-linux-arm64/{name}")
    app = publish("pi-agent-core", "node.toml", "node.tar.gz", (tmp_path / "node.tar.gz").read_bytes())
    assert [str(path.relative_to(app)) for path in app.rglob("*") if path.is_file()] == ["bin/node"]


@pytest.mark.anyio
async def test_the_operators_own_trace_processor_is_used_whatever_its_hash(tmp_path):
    async with open_backend(load_policy(), "bubblewrap", print) as backend:
        await backend.build("engine")
        pinned = (backend._folders("engine")[0] / "app/trace_processor_shell").read_bytes()
    (tmp_path / "own").write_bytes(pinned.replace(b"v56.0-", b"v99.9-"))
    environ = os.environ | {"TRACE_PROCESSOR_PATH": str(tmp_path / "own")}
    async with open_backend(load_policy(), "bubblewrap", print, environ) as backend, Engine(backend) as engine:
        assert "v99.9" in engine.version
    for folder in backend._folders("engine"):
        shutil.rmtree(folder)


@pytest.mark.parametrize("name", ["absent", "script", "."])
def test_a_wrong_trace_processor_path_is_named(tmp_path, name):
    (tmp_path / "script").write_text("#!/usr/bin/env python3\n")
    with pytest.raises(BadInput, match="TRACE_PROCESSOR_PATH"):
        Recipe.read({"TRACE_PROCESSOR_PATH": str(tmp_path / name)}, "engine")


def test_builders_at_once_fill_the_cache_once(tmp_path):
    cache, fills, together = Cache({"SMARTPERFETTO_CACHE_DIR": str(tmp_path)}, print), [], threading.Barrier(4)

    def fill(folder):
        fills.append(folder)
        for number in range(200):
            (folder / str(number)).touch()

    def build(_):
        together.wait()
        return len(list(cache.get("thing", fill).iterdir()))

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(build, range(4))) == [200] * 4
    assert len(fills) == 1
