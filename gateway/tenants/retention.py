"""Deletes what a tenant has not written to for `limits.retention_days`."""

import time

from sqlalchemy import delete, select

from gateway.store.schema import usage
from gateway.tenants.identity import Caller


def expire(caller: Caller) -> None:
    vault = caller.vault
    minute = f"minute {int(time.time()) // 60 - 1}"
    old = (vault.own(usage), usage.c.period.startswith("minute "), usage.c.period < minute)
    if vault.rows(select(usage).where(*old).limit(1)):
        with vault.writing() as db:
            db.execute(delete(usage).where(*old))
