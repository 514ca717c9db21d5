"""When a sandbox is too old to be given more work."""

import time

from gateway.policy import Policy, Resources


def lasts_a_run(started_at: float, limits: Resources, policy: Policy) -> bool:
    """Whether a whole run fits in what is left of its lifetime, or failing that half the lifetime is left."""
    left = limits.lifetime_s - (time.monotonic() - started_at)
    return left > min(policy.deadlines.run_s, limits.lifetime_s / 2)
