import asyncio

import pytest
from sqlalchemy import delete, select, update

from gateway.errors import Conflict
from gateway.store import log
from gateway.store.schema import events, logs
from gateway.tenants.quotas import tokens_today
from tests.store.contents import sql

pytestmark = pytest.mark.anyio


def notes(*numbers):
    return [("note", {"n": n}) for n in numbers]


async def test_events_come_back_in_order_across_pages(vault):
    count = log.PAGE * 2 + 1
    assert log.append(vault, "s", "r", notes(*range(count))) == count
    log.append(vault, "s", "r", [("end", {"text": "完\0"})])
    assert [event.data["n"] for event in log.read(vault, "s", after=1, types=["note"])] == list(range(1, count))
    assert [event.data for event in log.read(vault, "s", after=count)] == [{"text": "完\0"}]
    assert log.verify(vault, "s") == (count + 1, None)


async def test_tokens_are_metered_from_responses(vault):
    response = ("model_response", {"usage": {"inputTokens": 100, "outputTokens": 7, "cachedTokens": 60}})
    log.append(vault, "s", "r", [response, response])
    assert tokens_today(vault) == 214


def event(vault, seq):
    return vault.own(events) & (events.c.seq == seq)


def swap(store, vault):
    for old, new in (2, 99), (3, 2), (99, 3):
        sql(store, update(events).where(event(vault, old)).values(seq=new))


def cut_tail_and_move_head(store, vault):
    sql(store, delete(events).where(event(vault, 4)))
    digest = sql(store, select(events.c.digest).where(event(vault, 3)))[0][0]
    sql(store, update(logs).where(vault.own(logs)).values(seq=3, digest=digest))


def edit(**values):
    return lambda store, vault: sql(store, update(events).where(event(vault, 2)).values(values))


def remove(*seqs):
    return lambda store, vault: sql(store, delete(events).where(vault.own(events), events.c.seq.in_(seqs)))


def wipe(store, vault):
    remove(1, 2, 3, 4)(store, vault)
    sql(store, delete(logs).where(vault.own(logs)))


HARMS = {
    "payload": (edit(payload=b"x" * 40), 1),
    "type": (edit(type="other"), 1),
    "run": (edit(run="other"), 1),
    "time": (edit(at=1.5), 1),
    "version": (edit(version=2), 1),
    "digest": (edit(digest=b"x" * 32), 1),
    "first removed": (remove(1), 0),
    "middle removed": (remove(3), 2),
    "tail removed": (remove(4), 3),
    "tail removed, head moved": (cut_tail_and_move_head, 3),
    "all removed": (remove(1, 2, 3, 4), 0),
    "all removed, head too": (wipe, 0),
    "reordered": (swap, 1),
}


@pytest.mark.parametrize("harm", HARMS)
async def test_tampering_is_found_and_later_events_do_not_hide_it(store, vault, harm):
    assert log.verify(vault, log.AUDIT) == (0, None)
    log.append(vault, log.AUDIT, "r", notes(1, 2, 3, 4))
    do, intact = HARMS[harm]
    do(store, vault)
    for _ in range(2):
        count, problem = log.verify(vault, log.AUDIT)
        assert (count, bool(problem)) == (intact, True)
        log.append(vault, log.AUDIT, "r", notes(5))


async def test_a_log_cannot_pass_for_another(store, vault):
    log.append(vault, "a", "r", notes(1))
    sql(store, update(events).where(vault.own(events)).values(log="b"))
    sql(store, update(logs).where(vault.own(logs), logs.c.id == "a").values(id="b"))
    assert log.verify(vault, "b")[0] == 0


async def test_writers_on_two_replicas_make_one_chain(opened, settings, vault):
    async def write(vault, run):
        writer = log.Log(vault, "s", run)
        for n in range(10):
            writer.note("note", {"n": 2 * n})
            await writer.record("note", {"n": 2 * n + 1})

    async with opened(settings) as other:
        await asyncio.gather(write(vault, "a"), write(other.vault(vault.tenant), "b"))
    assert log.verify(vault, "s") == (40, None)
    assert [event.data["n"] for event in log.read(vault, "s") if event.run == "b"] == list(range(20))


async def test_after_a_failed_write_nothing_more_is_written(vault):
    failures = [Conflict("ENDED", "The run has ended.")]

    def check():
        if failures:
            raise failures.pop()

    writer = log.Log(vault, "s", check=check)
    for _ in range(2):
        with pytest.raises(Conflict):
            await writer.record("note", {})
    assert list(log.read(vault, "s")) == []
