from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from gateway.errors import Unavailable
from gateway.store import rotation
from gateway.store.crypto import Key, MasterKeys

pytestmark = pytest.mark.anyio


async def test_the_old_key_stops_working_and_is_set_aside(store, vault):
    vault.put("note", "a", b"kept")
    (old,) = store.master.read()
    store.master.path.chmod(0o640)
    assert rotation.rotate(store) == len(store.tenant_ids())
    (new,) = store.master.read()
    assert store.vault(vault.tenant).get("note", "a").data == b"kept"
    assert (rotation.retired(store).read()[0].secret, store.master.path.stat().st_mode & 0o777) == (old.secret, 0o640)
    store.master.write([old])
    with pytest.raises(Unavailable, match="does not open"):
        store.vault(vault.tenant)
    store.master.write([new])


async def test_a_rotation_can_stop_at_any_step(store, vault, monkeypatch):
    def stopping(method):
        def step(*args):
            result = method(*args)
            if next(steps) == stop:
                raise KeyboardInterrupt
            return result

        return step

    monkeypatch.setattr(MasterKeys, "write", stopping(MasterKeys.write))
    monkeypatch.setattr(MasterKeys, "wrap", stopping(MasterKeys.wrap))
    for stop in count():  # noqa: B007
        steps = count()
        try:
            rotation.rotate(store)
            break
        except KeyboardInterrupt:
            assert store.vault(vault.tenant).key.secret == vault.key.secret
            assert all(store.vault(tenant) for tenant in store.tenant_ids())
    assert stop >= 5 and len(store.master.read()) == 1


async def test_rotations_race_each_other_and_a_gateway_at_work(opened, settings, store, vault):
    async with opened(settings) as first, opened(settings) as second:
        with ThreadPoolExecutor(2) as threads:
            rotations = [threads.submit(rotation.rotate, replica) for replica in [first, second] * 5]
            for n in count():
                if n < 5:
                    store.create_tenant(f"new-{n}")
                store.vault(vault.tenant).count("today", "writes", 1)
                if all(each.done() for each in rotations):
                    break
    assert all(each.result() for each in rotations)
    assert all(store.vault(tenant) for tenant in store.tenant_ids())


async def test_a_key_file_that_the_operator_edits_is_rewrapped(store, vault):
    store.master.write([new := Key(), *store.master.read()])
    rotation.rewrap(store)
    store.master.write([new])
    assert store.vault(vault.tenant).key.secret == vault.key.secret
