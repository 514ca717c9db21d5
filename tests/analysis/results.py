"""Small evidence and results, for the tests of what comes after the skills."""

from gateway.analysis.definitions import Output, Strategy
from gateway.analysis.evidence import Display, Evidence, Finding, Meta, Table
from gateway.analysis.result import Draft, Manifest, TraceStamp, finalise
from gateway.analysis.survey import Survey

HOSTILE = "<script>alert(1)</script><img src=//example.invalid/x> \"' [x](//example.invalid) {{7*7}} \x1b[2J\u202e"


def table(ref, columns, rows, source="skill", chart=None):
    """`columns` as a skill's file has them: {name: type or unit}."""
    typed = Output.model_validate({"title": ref, "columns": columns}).columns
    return Evidence(
        meta=Meta(evidence_ref_id=ref, source=source, skill_id=ref.split(".")[0], sql=f"SELECT * FROM {ref}"),
        data=Table(columns=list(columns), rows=rows),
        display=Display(title=ref, columns=typed, chart=chart),
    )


def finding(id="startup:sleep", title="A sleep took 100.2 ms", **fields):
    defaults = {"scene": "startup", "cause": "sleep", "severity": "high", "description": "That is 64%."}
    return Finding(id=id, title=title, **defaults | {"evidence_refs": ["s.causes"], "explained_ms": 100.2} | fields)


EVIDENCE = [
    table(
        "s.causes",
        {"name": "text", "dur_ms": "ms", "share_pct": "%", "calls": "number", "tid": "id"},
        [
            ["performResume", 100.2, 64.0, 1, 9305],
            ["binder", 23.8, 15.2, 14, 547],
            ["doFrame 4821", 8.6, 5.5, 3, 9305],
        ],
    ),
    table("s.launch", {"dur_ms": "ms", "full_ms": "ms", "ts": "timestamp"}, [[156.516, 1659.6, 2**53 + 1]]),
    table("m.rss", {"name": "text", "rss": "B", "rows": "number"}, [["system_server", 428122112, 15267]]),
    table("a.anr", {"subject": "text", "change_ms": "ms"}, [["Waited 5001ms for MotionEvent", -12.5]]),
    table("f.frames", {"name": "text", "dur_ms": "ms"}, [[f"frame-{chr(97 + n)}", 30.5 + n] for n in range(20)]),
    table("sql.1", {"dur": "ns", "n": "number"}, [[42_400_000, 77]], source="agent_sql"),
]


def result(conclusion, strategy=None, survey=None, **fields):
    trace = TraceStamp(name=fields.pop("trace_name", "trace"), sha256="0" * 64)
    draft = Draft(
        session_id="s",
        run_id="r",
        report_id="r",
        query=fields.pop("query", "Why?"),
        conclusion=conclusion,
        survey=survey or Survey(scene="startup", findings=[finding()], evidence=EVIDENCE),
        manifest=Manifest(gateway_version="0", traces=[trace], sandbox="docker", policy="local"),
        **fields,
    )
    return finalise(draft, strategy or Strategy(scene="startup", skills=[]))
