"""A tenant's limits on storage, model tokens and requests. Each refusal names its key in the policy."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from threading import Lock

from sqlalchemy import bindparam, select

from gateway.errors import OverLimit, TooLarge, Unavailable
from gateway.model import Json
from gateway.store.log import MEASURES, day
from gateway.store.schema import ACTIVE, runs, usage
from gateway.store.vault import Vault
from gateway.tenants.identity import Caller

#: A replica reserves this share of a minute's requests in one write, and hands them out from memory.
LEASES_PER_LIMIT = 50
DAYS_SHOWN = 92
_TOKENS = select(usage.c.amount).where(usage.c.tenant == bindparam("who"), usage.c.period == bindparam("when"))
_TOKENS = _TOKENS.where((usage.c.measure == "inputTokens") | (usage.c.measure == "outputTokens"))


def storage_left(caller: Caller) -> int:
    """Bytes. Raises when there are none."""
    left = (caller.policy.limits.storage_mb << 20) - caller.vault.stored_bytes()
    if left <= 0:
        raise storage_full(caller)
    return left


def storage_full(caller: Caller) -> TooLarge:
    message = f"This would pass the tenant's limit of {caller.policy.limits.storage_mb} MB (limits.storage_mb)."
    return TooLarge("STORAGE_LIMIT", message, "Delete traces or sessions, or ask the operator for more.")


def tokens_today(vault: Vault) -> int:
    return sum(row.amount for row in vault.rows(_TOKENS, {"who": vault.tenant, "when": day(time.time())}))


def tokens_left(caller: Caller) -> int:
    """Model tokens left for this UTC day. Raises when there are none."""
    limit = caller.policy.limits.tokens_per_day
    left = limit - tokens_today(caller.vault)
    if left <= 0:
        message = f"The tenant has used its {limit} model tokens for today (limits.tokens_per_day)."
        raise OverLimit("TOKEN_LIMIT", message, "Try again after 00:00 UTC, or ask the operator for more.")
    return left


def used(caller: Caller) -> Json:
    vault = caller.vault
    active = select(runs.c.status).where(vault.own(runs), runs.c.status.in_(ACTIVE))
    statuses = [row.status for row in vault.rows(active)]
    return {
        "storedBytes": vault.stored_bytes(),
        "tokensToday": tokens_today(vault),
        "runningRuns": statuses.count("running"),
        "queuedRuns": statuses.count("pending"),
        "limits": caller.policy.tenants_part()["limits"],
    }


def tokens_by_day(vault: Vault) -> list[Json]:
    """Newest first."""
    query = select(usage).where(vault.own(usage), usage.c.measure.in_(MEASURES)).order_by(usage.c.period.desc())
    days = groupby(vault.rows(query.limit(DAYS_SHOWN * len(MEASURES))), lambda row: row.period)
    return [{"day": period} | {row.measure: row.amount for row in rows} for period, rows in days]


@dataclass
class _Lease:
    lock: Lock = field(default_factory=Lock)
    #: The minute, the limit and the tenant (whose name can be used again) that it was taken under.
    terms: tuple[float, ...] = ()
    left: int = 0
    #: The shared counter, when this replica last added to it.
    seen: int = 0


class RequestRate:
    """Counts requests by the clock's minute. Together, the replicas never admit more than the limit."""

    def __init__(self) -> None:
        self._leases: defaultdict[tuple[str, str], _Lease] = defaultdict(_Lease)

    def admit(self, vault: Vault, counter: str, limit: int) -> None:
        lease = self._leases[vault.tenant, counter]
        with lease.lock:
            minute, second = divmod(int(time.time()), 60)
            if lease.terms != (terms := (minute, limit, vault.born)):
                lease.terms, lease.left, lease.seen = terms, 0, 0
            if not lease.left and lease.seen < limit:
                size = max(1, limit // LEASES_PER_LIMIT)
                try:
                    lease.seen = vault.count(f"minute {minute}", counter, size)
                except Unavailable as error:
                    if error.code != "DISK_FULL":
                        raise
                    lease.seen += size  # count alone, so that people can still read and delete
                lease.left = max(0, min(size, limit - (lease.seen - size)))
            if not lease.left:
                message = f"The tenant has made its {limit} requests for this minute (limits.requests_per_minute)."
                raise OverLimit("RATE_LIMIT", message, f"Try again in {60 - second} s.")
            lease.left -= 1
