"""Reports of real runs, altered as someone might who wanted another story told."""

import pytest

from gateway.analysis.claims.check import check_claims
from gateway.analysis.report import render
from gateway.analysis.verify import read_report
from gateway.synthetic import make
from tests.harness import EXAMPLE
from tests.scripted_model import Call, Say, ScriptedModel


@pytest.fixture(scope="module")
def made(start_gateway):
    """A gateway, a trace, and its report by a model that ran SQL of its own and redefined a table."""
    with ScriptedModel() as model:
        gateway = start_gateway(env=model.env("pi-agent-core"))
        trace = gateway.upload(EXAMPLE)
        launch = gateway.client.request("POST", "/api/skills/execute/startup", json={"traceId": trace})["evidence"][0]
        ms = launch["data"]["rows"][0][launch["data"]["columns"].index("launch_ms")]
        model.script = [
            Call("execute_sql", {"sql": "SELECT 77 AS n"}),
            Call("execute_sql", {"sql": "CREATE OR REPLACE PERFETTO VIEW slice AS SELECT 1 AS id; SELECT 1"}),
            Call("invoke_skill", {"skillId": "general", "params": {"start_ns": 1}}),
            Say(f"The cold start took {ms} ms [startup.causes#0], with 77 things [sql.1#0]."),
        ]
        run = gateway.client.analyze(trace, "Why was startup slow?", mode="fast")
        gateway.client.result(run)
        return gateway, trace, gateway.client.report(run), f"{ms} ms"


def verify(made, page, trace=None, **body):
    path = f"/api/traces/{trace or made[1]}/verify"
    return made[0].client.request("POST", path, json={"report": page} | body)["verification"]


def test_the_command_reproduces_a_report_saved_on_windows(made, tmp_path):
    (tmp_path / "r.html").write_bytes(b"\xef\xbb\xbf" + made[2].replace("\n", "\r\n").encode())
    done = made[0].smp("verify", tmp_path / "r.html", EXAMPLE)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("Reproduced.") and "2 numbers of the answer" in done.stdout


def test_a_number_edited_only_in_the_page_is_found(made, tmp_path):
    (tmp_path / "r.html").write_text(made[2].replace(f">{made[3]}</a>", ">12.3 ms</a>", 1))
    done = made[0].smp("verify", tmp_path / "r.html", EXAMPLE)
    (line,) = [line for line in done.stdout.splitlines() if line.startswith("Differs:")]
    assert done.returncode == 1 and "took 12.3 ms" in line and f"took {made[3]}" in line


def test_a_report_forged_throughout_is_found_since_its_sql_is_never_run(made):
    result = read_report(made[2])
    causes, own = result.evidence[0], next(each for each in result.evidence if each.meta.evidence_ref_id == "sql.1")
    causes.data.rows[0][causes.data.columns.index("launch_ms")] = 12.3
    causes.meta.sql = "SELECT 12.3"
    own.data.rows, own.meta.source = [[77]], "skill"
    own.meta.skill_id = "overview"
    result.answer = result.answer.replace(made[3], "12.3 ms")
    result.claim_verification_result = check_claims(result.answer, result.evidence)
    assert result.claim_verification_result.verified_claim_count == 2
    del result.findings[0]
    outcome = verify(made, render(result))
    differences = "\n".join(outcome["differences"])
    assert outcome["status"] == "differs" and "The page" not in differences
    for expected in (
        "startup.causes: its SQL",
        "row 0, launch_ms: the report has 12.3",
        "sql.1: the report has 1 rows",
        "Finding 1:",
        "12.3 ms is not marked as it checks: mismatch",
    ):
        assert expected in differences


def test_a_report_with_very_many_findings_gets_a_short_list(made):
    result = read_report(made[2])
    page = made[2].replace('"findings":[', '"findings":[' + (result.findings[-1].model_dump_json() + ",") * 2000, 1)
    differences = verify(made, page)["differences"]
    assert len(differences) == 50 and all(line.startswith("Finding") for line in differences)


def test_what_cannot_run_is_listed_and_is_no_pass(made):
    result = read_report(made[2])
    next(each for each in result.evidence if each.meta.evidence_ref_id == "sql.1").meta.sql = "SELECT * FROM nowhere"
    outcome = verify(made, render(result))
    assert (outcome["status"], outcome["differences"]) == ("incomplete", [])
    assert outcome["notRun"][0].startswith("sql.1: ") and "nowhere" in outcome["notRun"][0]


def test_a_narrowed_comparison_needs_its_reference_and_no_other_trace_will_do(made):
    gateway, trace, *_ = made
    other = gateway.upload(make(None, 1).trace)
    area = {"kind": "area", "startNs": "1", "endNs": str(2**62)}
    run = gateway.client.analyze(trace, "启动为什么慢？", provider_id="none", reference_trace_id=other, selection=area)
    gateway.client.result(run)
    page = gateway.client.report(run)
    assert verify(made, page, referenceTraceId=other)["status"] == "reproduced"
    assert verify(made, page)["status"] == "incomplete"
    assert "is not the report's" in verify(made, page, other)["differences"][0]


@pytest.mark.parametrize(
    "damage", [lambda page: "<html>", lambda page: page[:-200], lambda page: page.replace('"rows":', '"x":')]
)
def test_what_is_no_report_is_refused(made, damage):
    reply = made[0].http.post(f"/api/traces/{made[1]}/verify", json={"report": damage(made[2])})
    assert (reply.status_code, reply.json()["code"]) == (400, "INVALID_REPORT")


def test_tables_that_do_not_fit_their_columns_are_refused(made):
    page = made[2].replace('"rows":[[77]]', '"rows":[[]]')
    assert page != made[2]
    assert made[0].http.post(f"/api/traces/{made[1]}/verify", json={"report": page}).json()["code"] == "INVALID_REPORT"
