import pytest

from benchmarks.comparison import trips
from gateway.analysis.comparison import _chance, as_reference, compare
from gateway.analysis.result import worst_severity
from gateway.analysis.survey import Survey
from tests.analysis.results import finding, result, table


def run(launch_ms, sleep_ms=None, package="app"):
    columns = {"package": "text", "launches": "number", "launch_ms": "ms"}
    headline = table("startup.headline", columns, [[package, 1, launch_ms]])
    return Survey(evidence=[headline], findings=[finding(explained_ms=sleep_ms)] if sleep_ms else [])


def readings(comparison):
    return [(change.name, change.verdict, change.severity) for change in comparison.changes]


def test_one_run_a_side_proves_no_regression():
    comparison = compare([run(400, 130)], [run(200, 100)])
    assert readings(comparison) == [("startup.launch_ms (app)", "higher", "info"), ("startup:sleep", "higher", "info")]
    assert "prove no regression" in comparison.summary
    assert worst_severity(result(None, comparison=comparison)) == "info"  # though the trace has a high finding


def test_a_cause_that_the_reference_lacks_keeps_its_own_severity():
    assert readings(compare([run(300, 100)], [run(200)]))[0] == ("startup:sleep", "new", "high")
    assert ("startup:sleep", "gone", "info") in readings(compare([run(200)], [run(300, 100)]))
    assert compare([run(204, 4)], [run(200)]).severity == "info"


def test_a_scene_that_one_side_did_not_record_is_not_a_change():
    comparison = compare([run(300, 100)], [Survey()])
    assert {change.verdict for change in comparison.changes} == {"one_side"}
    assert (comparison.comparable, comparison.severity) == (False, "info")
    assert not compare([run(300)], [run(200, package="another")]).comparable


def test_a_shared_measure_counts_though_the_list_has_no_room_for_it():
    columns = {"package": "text", "launch_ms": "ms"}
    many = table("startup.headline", columns, [[name, 200] for name in ("app", *map(str, range(70)))])
    assert compare([Survey(evidence=[many])], [run(200)]).comparable


def test_several_runs_give_a_regression_with_its_spread():
    comparison = compare([run(ms) for ms in (260, 255, 270)], [run(ms) for ms in (200, 204, 195)])
    assert readings(comparison) == [("startup.launch_ms (app)", "regression", "high")]
    assert comparison.rows("en")[0][1:4] == ["200.0 ms (195.0–204.0)", "260.0 ms (255.0–270.0)", "+60.0 ms (+30%)"]
    made = result("It is 60 ms slower, or 30% [comparison.changes#0].", comparison=comparison)
    assert made.claim_verification_result.verified_claim_count == 2


@pytest.mark.parametrize("runs", [1, 3, 5, 10])
def test_noise_does_not_trip_the_gate(runs):
    assert trips(runs, 1, trials=100, outliers=True) <= (runs > 1)


def test_a_real_slowdown_does():
    assert trips(10, 1.2, trials=40) == 40


@pytest.mark.parametrize(("n", "t"), [(2, 2.920), (3, 2.132), (6, 1.812)])
def test_the_t_test_agrees_with_the_tables(n, t):
    a = [float(k) for k in range(n)]
    error = (2 * n * (n + 1) / 12 / n) ** 0.5
    assert _chance([x + t * error for x in a], a) == pytest.approx(0.05, abs=0.0002)


@pytest.mark.parametrize(("n", "t"), [(2, 6.314), (4, 2.353), (6, 2.015)])
def test_and_for_odd_degrees_of_freedom(n, t):
    a = [float(k) for k in range(n)]
    assert _chance(a, [(n - 1) / 2 + t * ((n + 1) / 12) ** 0.5] * n) == pytest.approx(0.05, abs=0.0002)


def test_a_references_ids_cannot_be_taken_for_the_current_traces():
    original = run(200, 100)
    reference = as_reference(as_reference(original))
    assert (reference.evidence[0].meta.evidence_ref_id, reference.evidence[0].meta.side) == (
        "ref:startup.headline",
        "reference",
    )
    assert reference.findings[0].evidence_refs == ["ref:s.causes"]
    assert original.evidence[0].meta.side == "current"
