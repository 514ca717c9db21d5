import asyncio

import pytest

from gateway.sandbox.pool import Pool
from tests.harness import running, until
from tests.sandbox.opening import containers
from tests.scripted_model import ScriptedModel

pytestmark = pytest.mark.anyio


class Factory(list):
    """Holds all that it has made."""

    def __init__(self):
        self.open, self.failing = asyncio.Event(), False
        self.open.set()

    async def __call__(self):
        await self.open.wait()
        if self.failing:
            raise OSError("no engine")
        self.append(Thing())
        return self[-1]


class Thing:
    alive = True

    async def close(self):
        self.alive = False


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


@pytest.mark.parametrize("size", [0, 2])
async def test_it_keeps_size_warm_and_closes_only_those(size, monkeypatch):
    monkeypatch.setattr("gateway.sandbox.pool.REFILL_AFTER_S", 0)
    made = Factory()
    async with Pool(made, size) as pool:
        pool.fill()
        await settle()
        assert len(made) == size
        taken = [await pool.take() for _ in range(3)]
        await settle()
        assert taken == made[:3] and len(made) == 3 + size
    assert [thing.alive for thing in made] == [True] * 3 + [False] * size


async def test_a_replacement_waits_only_while_another_is_warm():
    made = Factory()
    async with Pool(made, 2) as pool:
        pool.fill()
        await pool.take()
        await settle()
        assert len(made) == 2
        await pool.take()
        await settle()
        assert len(made) == 4


@pytest.mark.parametrize("once", [False, True])
async def test_without_fill_or_with_once_nothing_is_replaced(once):
    made = Factory()
    async with Pool(made, 2) as pool:
        if once:
            pool.fill(once=True)
        await settle()
        assert len(made) == once
        await pool.take()
        await settle()
        assert len(made) == 1


async def test_old_failures_and_the_dead_are_passed_over_but_a_new_failure_is_raised():
    made = Factory()
    async with Pool(made, 1, usable=lambda thing: thing.alive) as pool:
        made.failing = True
        pool.fill()
        await settle()
        with pytest.raises(OSError, match="no engine"):
            await pool.take()
        await settle()
        made.failing = False
        assert await pool.take() is made[0]
        await settle()
        made[1].alive = False
        assert await pool.take() is made[2]


@pytest.mark.parametrize("steps", range(4))
async def test_a_cancelled_take_loses_nothing(steps):
    made = Factory()
    made.open.clear()
    async with Pool(made, 0) as pool:
        taking = asyncio.create_task(pool.take())
        await settle()
        made.open.set()
        for _ in range(steps):
            await asyncio.sleep(0)
        if not taking.cancel():
            await taking.result().close()
        await asyncio.wait([taking])
    assert not any(thing.alive for thing in made)


@pytest.mark.parametrize(("engines", "agents"), [(3, 0), (0, 1)])
def test_a_serving_gateway_keeps_as_many_warm_as_the_policy_says(engines, agents, tmp_path):
    policy = f"sandbox.engine.warm = {engines}\nsandbox.agent.warm = {agents}"
    with ScriptedModel() as model, running(tmp_path, model.env("pi-agent-core"), policy, warm="pools") as gateway:
        label = f"smartperfetto.run={gateway.service.backend.run}"
        expected = ["smartperfetto/engine"] * engines + ["smartperfetto/pi-agent-core"] * agents
        until(
            lambda: (
                [item["Image"].split(":")[0] for item in containers(label) if item["State"] == "running"] == expected
            )
        )
        assert len(gateway.service.backend.containers) == engines + agents
