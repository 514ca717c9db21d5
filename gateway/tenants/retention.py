"""Deletes the sessions and traces that a tenant has not used for `limits.retention_days`."""

import json
import time

from sqlalchemy import ColumnElement, delete, exists, select

from gateway.store.schema import ACTIVE, events, records, runs, usage
from gateway.store.vault import Vault
from gateway.tenants.identity import Caller

#: The most by which two replicas' clocks are taken to differ.
CLOCK_SKEW_S = 300


def expire(caller: Caller) -> None:
    """A session stays while it has a recent event or an active run, and a trace stays while a session names it."""
    vault, now = caller.vault, time.time()
    cutoff = now - min(caller.policy.limits.retention_days, 1_000_000) * 86400
    old = vault.own(records) & (records.c.at < cutoff)
    active = exists().where(vault.own(runs), runs.c.session == records.c.id, runs.c.status.in_(ACTIVE))
    recent = exists().where(vault.own(events), events.c.log == records.c.id, events.c.at >= cutoff)
    idle = old & (records.c.kind == "session") & ~active & ~recent
    for id in _ids(vault, idle):
        with vault.writing():  # look again: a follow-up may have begun
            if _ids(vault, idle & (records.c.id == id)):
                vault.delete("session", id)
    if traces := _ids(vault, old & (records.c.kind == "trace")):
        for id in traces - _named_traces(vault, 0):
            with vault.writing():
                if id not in _named_traces(vault, now - CLOCK_SKEW_S):
                    vault.delete("trace", id)
    past = vault.own(usage) & usage.c.period.startswith("minute ") & (usage.c.period < f"minute {int(now) // 60 - 1}")
    if vault.rows(select(usage).where(past).limit(1)):
        with vault.writing() as db:
            db.execute(delete(usage).where(past))


def _ids(vault: Vault, which: ColumnElement[bool]) -> set[str]:
    return {row.id for row in vault.rows(select(records.c.id).where(which))}


def _named_traces(vault: Vault, since: float) -> set[str]:
    named, last = set(), None
    while (not last or last.at >= since) and (page := vault.page("session", 100, after=last)):
        for session in (json.loads(record.data) for record in page):
            named |= {session.get("traceId"), session.get("referenceTraceId")}
        last = page[-1]
    return named
