import asyncio

import pytest

from gateway.sessions.queue import FairQueue

pytestmark = pytest.mark.anyio


async def test_tenants_take_turns_and_a_cancelled_wait_frees_its_place():
    queue, order = FairQueue(1), []

    async def run(tenant):
        async with queue.slot(tenant, 5):
            order.append(tenant)
            await asyncio.sleep(0)

    tasks = [asyncio.create_task(run(tenant)) for tenant in "aaaaabbcx"]
    await asyncio.sleep(0)
    tasks[-1].cancel()
    await asyncio.wait(tasks)
    assert "".join(order) == "abcabaaa"
    assert (queue.waiting, queue.running.total()) == ([], 0)


async def test_a_tenant_at_its_limit_leaves_free_slots_to_others():
    queue, release = FairQueue(3), asyncio.Event()

    async def run(tenant):
        async with queue.slot(tenant, 1):
            await release.wait()

    tasks = [asyncio.create_task(run(tenant)) for tenant in "aaab"]
    await asyncio.sleep(0)
    assert queue.running == {"a": 1, "b": 1}
    release.set()
    await asyncio.wait(tasks)
