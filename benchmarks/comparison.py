"""Measures how often noise trips a comparison, and a real slowdown does: `python -m benchmarks.comparison`."""

import random

from gateway.analysis.comparison import compare
from gateway.analysis.evidence import Column, Display, Evidence, Meta, Table
from gateway.analysis.survey import Survey

COLUMNS = [Column(name=f"measure_{n}", type="number", unit="ms") for n in range(10)]


def trips(runs: int, slowdown: float, trials: int, outliers: bool = False) -> int:
    """Ten measures with 5% noise, one of them slowed. With `outliers`, a tenth of runs are up to twice as slow."""
    rng = random.Random(runs)

    def run(factor: float) -> Survey:
        slow = rng.uniform(1, 2) if outliers and rng.random() < 0.1 else 1
        values = [200 * slow * rng.lognormvariate(0, 0.05) for _ in COLUMNS]
        headline = Evidence(
            meta=Meta(evidence_ref_id="scene.headline", source="skill", skill_id="scene"),
            data=Table(columns=[column.name for column in COLUMNS], rows=[[values[0] * factor, *values[1:]]]),
            display=Display(title="", columns=COLUMNS),
        )
        return Survey(evidence=[headline])

    pairs = (([run(slowdown) for _ in range(runs)], [run(1) for _ in range(runs)]) for _ in range(trials))
    return sum(compare(*pair).severity != "info" for pair in pairs)


if __name__ == "__main__":
    print("Of 1,000 comparisons that trip: runs a side, noise, noise with outliers, 20% slower, 50% slower")
    for runs in (1, 3, 5, 10):
        print(runs, trips(runs, 1, 1000), trips(runs, 1, 1000, True), trips(runs, 1.2, 1000), trips(runs, 1.5, 1000))
