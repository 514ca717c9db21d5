from gateway.analysis.definitions import Strategy
from gateway.analysis.evidence import Gap
from gateway.analysis.result import Result, repair_request, worst_severity
from gateway.analysis.survey import Survey
from tests.analysis.results import EVIDENCE, finding, result

STRATEGY = Strategy(
    scene="startup",
    skills=[],
    final_report_contract=[{"id": "type", "description": "the launch's type", "pattern": "cold|warm|hot"}],
    verifier_misdiagnosis_patterns=[
        {"id": "busy", "pattern": "CPU-bound", "message": "It slept.", "severity": "warning", "when_cause": ["sleep"]},
        {"id": "gc", "pattern": "CPU-bound", "message": "Not GC.", "severity": "warning", "when_cause": ["gc"]},
        {"id": "nap", "pattern": "slept", "message": "No sleep.", "severity": "warning", "unless_cause": ["sleep"]},
    ],
)
GAP = Gap(id="anr", message="The trace holds no ANR events.", config="duration_ms: 20000", command="adb shell perfetto")


def test_a_sound_answer_passes_untouched():
    answer = "The warm start slept 100.2 ms [s.causes#0]."
    made = result(answer, STRATEGY)
    assert made.conclusion == answer and not made.cautions and repair_request(made) is None
    assert made.analysis_receipt.quality_gates == {
        "contract": "passed",
        "claims": "passed",
        "misdiagnosis": "passed",
        "identity": "skipped",
    }
    assert Result.model_validate(made.wire()).wire() == made.wire()


def test_whoever_reads_only_the_conclusion_sees_what_failed():
    made = result("CPU-bound for 120 ms [s.causes#0]. 77 slices [sql.1#0].\n\nThen 7 ms.", STRATEGY)
    assert made.conclusion == (
        "CPU-bound for 120 ms ⟦⚠ unverified: the evidence cited has 100.2 ms⟧ [s.causes#0]. "
        "77 ⟦from the agent's query⟧ slices [sql.1#0].\n\nThen 7 ms ⟦⚠ unverified: no evidence cited⟧."
        "\n\n> ⚠ It slept."
    )
    request = repair_request(made)
    assert all(problem in request for problem in ("120 ms", "7 ms", "It slept.", "the launch's type"))


def test_the_contract_binds_neither_a_follow_up_nor_a_scene_that_was_not_recorded():
    assert result("No.", STRATEGY).analysis_receipt.quality_gates["contract"] == "failed"
    assert repair_request(result("No.", STRATEGY, follow_up=True)) is None
    assert repair_request(result("No.", STRATEGY, Survey(scene="startup", gaps=[GAP]))) is None


def test_hidden_characters_and_wrappers_cannot_hide_a_number():
    made = result("<think>9 ms</think>```markdown\r\nIt slept 9\u200b100.2 ms [s.causes#0].\r\n```")
    assert made.answer == "It slept 9100.2 ms [s.causes#0]."
    assert made.claim_verification_result.unsupported_claim_count == 1


def test_without_a_model_the_findings_are_the_conclusion_and_are_checked_too():
    made = result(None)
    assert not made.model_used and made.conclusion.startswith("*Made without a model")
    assert made.claim_verification_result.verified_claim_count == 2
    assert made.wire()["findings"][0]["evidence"][0]["data"]["rows"] == [["performResume", 100.2, 64.0, 1, 9305]]
    assert "未使用模型" in result(None, language="zh-CN").conclusion
    wrong = Survey(scene="startup", findings=[finding(title="A sleep took 9 ms")], evidence=EVIDENCE)
    assert "9 ms ⟦⚠" in result(None, survey=wrong).conclusion


def test_what_the_trace_does_not_hold_is_the_verdict_with_how_to_record_it():
    made = result(None, survey=Survey(scene="anr", findings=[finding()], evidence=EVIDENCE, gaps=[GAP]))
    assert all(text in made.conclusion for text in (GAP.message, GAP.config, GAP.command))
    assert "sleep" not in made.conclusion


def test_an_endless_answer_is_cut_and_says_so():
    for endless in ("word " * 20_000, "v1 " * 4000):
        answer = result(endless).answer
        assert len(answer) < len(endless) and answer.endswith("cut short here.") and result(answer).answer == answer


def test_a_run_that_stopped_early_says_so():
    made = result("So far.", termination_reason="turn_budget")
    assert made.partial and "⚠ Partial answer: the model used all its turns" in made.conclusion


def test_damage_to_the_trace_is_not_the_apps_severity():
    findings = [finding(severity="warning"), finding(id="cut", scene="quality", severity="critical")]
    assert worst_severity(result(None, survey=Survey(findings=findings, evidence=EVIDENCE))) == "warning"
