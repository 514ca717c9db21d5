"""Prometheus metrics, of this process. No label names a tenant."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

_registry = CollectorRegistry()
ProcessCollector(registry=_registry)
_requests = Counter("smp_http_requests", "HTTP requests answered", ["route", "status"], registry=_registry)
_runs = Histogram(
    "smp_run_seconds",
    "From submission to the end",
    ["status"],
    buckets=(0.5, 1, 3, 10, 30, 100, 300, 900),
    registry=_registry,
)
_levels = {
    name: Gauge(f"smp_{name}", about, registry=_registry)
    for name, about in {
        "runs_queued": "Runs waiting for a slot",
        "runs_running": "Runs under way",
        "trace_memory_bytes": "Memory reserved for loaded traces",
        "disk_free_bytes": "Free space in the data folder",
    }.items()
}


def request_answered(route: str, status: int) -> None:
    _requests.labels(route, status).inc()


def run_ended(status: str, seconds: float) -> None:
    _runs.labels(status).observe(seconds)


def exposition(**levels: float) -> bytes:
    for name, level in levels.items():
        _levels[name].set(level)
    return generate_latest(_registry)
