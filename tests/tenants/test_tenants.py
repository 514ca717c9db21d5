"""Keys, policies, limits, retention and the audit trail, through the API."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from sqlalchemy import delete, select, update

from gateway.client import AGENT
from gateway.errors import OverLimit, Unauthorized
from gateway.sessions import records as sessions
from gateway.store import export, log
from gateway.store.schema import events, keys, records, usage
from gateway.tenants import quotas
from gateway.tenants.tenants import Tenants
from gateway.traces.engines import Place
from tests.harness import TINY, until
from tests.scripted_model import Hold, Say, ScriptedModel
from tests.store.contents import sql
from tests.tenants.teams import Team, only_loopback


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def gateway(start_gateway, model):
    return start_gateway(policy=only_loopback(model))


@pytest.fixture
def team(gateway):
    return Team.make(gateway)


@pytest.fixture
def clock(monkeypatch):
    """Stops the clock that quotas read, at the start of a minute."""
    clock = SimpleNamespace(now=time.time() // 60 * 60)
    monkeypatch.setattr(quotas, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


def refusal(reply):
    return reply.status_code, reply.json().get("code")


def whoami(gateway, key):
    reply = gateway.http.get("/api/usage", headers={"Authorization": f"Bearer {key}"})
    return reply.json().get("tenant") or refusal(reply)


def test_a_key_works_until_it_is_revoked_or_expires(gateway, team):
    made = team.ok("POST", "/api/keys", json={"name": "ci", "expiresInDays": 1})
    assert whoami(gateway, made["secret"]) == team.id
    assert (
        made["secret"][-48:] not in repr(sql(gateway.service.store, select(keys))) + team.send("GET", "/api/keys").text
    )
    assert team.ok("DELETE", f"/api/keys/{made['key']['id']}")["key"]["revokedAt"]
    assert whoami(gateway, made["secret"]) == (401, "INVALID_KEY")
    brief = team.ok("POST", "/api/keys", json={"name": "brief", "expiresInDays": 1e-9})
    assert whoami(gateway, brief["secret"]) == (401, "KEY_EXPIRED")
    assert refusal(team.send("POST", "/api/keys", json={"name": "x", "expires": 1})) == (400, "INVALID_REQUEST")


def test_a_key_cannot_be_pointed_at_another_tenant(gateway, team):
    for tenant in "default", "missing":
        assert whoami(gateway, team.keys["admin"].replace(team.id, tenant)) == (401, "INVALID_KEY")


@pytest.mark.parametrize("change", [{"role": "operator"}, {"expires_at": None}, {"tenant": "default"}])
def test_editing_the_database_does_not_improve_a_key(gateway, team, change):
    made = team.ok("POST", "/api/keys", json={"name": "ci", "expiresInDays": 1})
    sql(gateway.service.store, update(keys).where(keys.c.id == made["key"]["id"]).values(change))
    assert whoami(gateway, made["secret"].replace(team.id, change.get("tenant", team.id))) == (401, "INVALID_KEY")
    sql(gateway.service.store, delete(keys).where(keys.c.id == made["key"]["id"]))


def test_nobody_makes_or_revokes_a_key_above_their_own(gateway, team):
    make = {"name": "x", "role": "operator"}
    operator = gateway.client.request("POST", "/api/keys", json=make)
    secret = gateway.client.request("POST", "/api/keys", json=make | {"role": "admin"})["secret"]
    for admin in team, Team(gateway, "default", {"admin": secret}):
        assert refusal(admin.send("POST", "/api/keys", json=make)) == (403, "ROLE_REQUIRED")
    assert refusal(admin.send("DELETE", f"/api/keys/{operator['key']['id']}")) == (403, "ROLE_REQUIRED")
    assert refusal(gateway.http.post(f"/api/keys?tenant={team.id}", json=make)) == (400, "INVALID_ROLE")
    assert gateway.http.get("/api/tenants", headers={"X-API-Key": operator["secret"]}).is_success


def test_an_admin_can_only_narrow(gateway):
    team = Team.make(gateway, limits={"storage_mb": 10}, agent={"tools": ["execute_*"]})

    def put(**policy):
        return team.send("PUT", "/api/policy", json={"policy": policy})

    for wide in {"limits": {"storage_mb": 11}}, {"agent": {"tools": ["*"]}}, {"agent": {"subagents": True}}:
        assert refusal(put(**wide)) == (400, "POLICY_TOO_WIDE")
    for other in {"sandbox": {"idle_s": 1}}, {"providers": {"environment_tenants": ["default"]}}, {"limits": 1}:
        assert refusal(put(**other)) == (400, "INVALID_POLICY")
    assert put(limits={"storage_mb": 5}).json()["policy"]["limits"]["storage_mb"] == 5
    assert put().json()["policy"]["limits"]["storage_mb"] == 10
    put(limits={"storage_mb": 8})
    gateway.client.request("PUT", f"/api/tenants/{team.id}/policy", json={"policy": {"limits": {"storage_mb": 2}}})
    shown = team.ok("GET", "/api/policy", role="viewer")
    assert shown["policy"]["limits"]["storage_mb"] == 2 and "default" not in json.dumps(shown)


def test_deleting_a_tenant_ends_its_keys_runs_and_sandboxes(gateway, team, model):
    trace, service = team.upload(), gateway.service
    ask = {"providerId": team.add_provider(model), "options": {"analysisMode": "fast"}}
    model.script = [Say("Done."), held := Hold(Say("Never finished."))]
    idle = team.analyze(trace, **ask).session_id
    team.ok("POST", f"{AGENT}/analyze", json={"traceId": trace, "query": "Why?"} | ask)
    assert held.reached.wait(120) and service.agents.holds(team.id, idle)
    gateway.client.request("DELETE", f"/api/tenants/{team.id}")
    gateway.client.request("POST", "/api/tenants", json={"id": team.id})
    until(lambda: not service.runner.queue.running.total())
    assert not service.agents.holds(team.id, idle) and not team.vault.page("session")
    assert whoami(gateway, team.keys["admin"]) == (401, "INVALID_KEY")
    assert not team.vault.get("trace", trace) and not gateway.service.engines.holds(Place(team.id, trace))
    assert refusal(gateway.http.delete("/api/tenants/default")) == (409, "TENANT_NOT_DELETABLE")


def test_the_first_key_is_made_once(gateway):
    service = gateway.service
    assert service.tenants.first_key() is None
    sql(service.store, delete(keys).where(keys.c.role == "operator"))
    tenants = Tenants(service.store, service.policy, service.settings.model_copy(update={"api_key": None}))
    assert (tenants.authenticate(tenants.first_key()).role, tenants.first_key()) == ("operator", None)
    with pytest.raises(Unauthorized):
        tenants.authenticate(service.tenants.local_key)


def test_requests_per_minute_stops_one_tenant_for_the_minute(gateway, team, clock):
    busy = Team.make(gateway, limits={"requests_per_minute": 3})
    replies = [busy.send("GET", "/api/traces", role) for role in ("viewer", "analyst", "admin", "admin")]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert "limits.requests_per_minute" in replies[-1].json()["error"]
    assert team.send("GET", "/api/traces").is_success and gateway.http.get(f"/api/usage?tenant={busy.id}").is_success
    clock.now += 60
    assert busy.send("GET", "/api/traces").is_success


def test_replicas_share_the_rate_limit_with_few_writes(team, clock):
    writes, vault = [], team.vault
    counted = SimpleNamespace(
        tenant=vault.tenant, born=vault.born, count=lambda *a: writes.append(a) or vault.count(*a)
    )

    def admitted(replica):
        try:
            replica.admit(counted, "requests", 1010)
        except OverLimit:
            return False
        return True

    with ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(admitted, [quotas.RequestRate() for _ in range(3)] * 700)) == 1010
    assert len(writes) <= 51 + 3


def test_storage_mb_refuses_what_would_pass_it_until_room_is_made(gateway):
    team = Team.make(gateway, limits={"storage_mb": 1})
    trace = team.upload(large := TINY[:-1] + b" " * 600_000 + b"]")

    def form(data):
        yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="t"\r\n\r\n' + data + b"\r\n--b--\r\n"

    headers = {"X-API-Key": team.keys["analyst"], "Content-Type": "multipart/form-data; boundary=b"}
    for content in b"".join(form(large)), form(large):  # with its length declared, and without
        reply = gateway.http.post("/api/traces/upload", content=content, headers=headers)
        assert refusal(reply) == (413, "STORAGE_LIMIT") and "limits.storage_mb" in reply.json()["error"]
    assert 600_000 < team.ok("GET", "/api/usage")["storedBytes"] < 700_000
    team.vault.put("note", "filler", bytes(500_000))
    asked = team.send("POST", f"{AGENT}/analyze", json={"traceId": trace, "query": "Why?"})
    assert refusal(asked) == (413, "STORAGE_LIMIT")
    team.ok("DELETE", f"/api/traces/{trace}")
    team.upload()


def test_tokens_per_day_refuses_runs_with_a_model_until_the_next_day(gateway, model, clock):
    team = Team.make(gateway, limits={"tokens_per_day": 100})
    ask = {"traceId": team.upload(), "query": "Why?", "providerId": team.add_provider(model)}
    log.append(team.vault, "s", "", [("model_response", {"usage": {"inputTokens": 90, "outputTokens": 10}})])
    reply = team.send("POST", f"{AGENT}/analyze", json=ask)
    assert refusal(reply) == (429, "TOKEN_LIMIT") and "limits.tokens_per_day" in reply.json()["error"]
    team.analyze(ask["traceId"], providerId="none")
    used = team.ok("GET", "/api/usage", role="viewer")
    assert (used["tokensToday"], used["days"][0]["inputTokens"]) == (100, 90)
    clock.now += 86400
    assert quotas.tokens_left(gateway.service.tenants.caller(team.id)) == 100


def test_retention_days_deletes_what_is_old_and_unused(gateway, team):
    brief, store = Team.make(gateway, limits={"retention_days": 7}), gateway.service.store
    for vault in brief.vault, team.vault:
        for id in "unused", "of-idle", "of-active", "of-recent", "reference":
            vault.put("trace", id, b"{}")
        vault.put("provider", "provider", b"{}")
        for id in "idle", "active", "recent":
            reference = "reference" if id == "recent" else None
            session = sessions.Session(
                id=id, trace_id=f"of-{id}", trace_name="", query="", reference_trace_id=reference
            )
            run = sessions.begin_run(vault, session, {})
            vault.put("report", f"report-of-{id}", b"", owner=id)
            if id != "active":
                sessions.move_run(vault, run, "completed", "analysis_completed", {})
        vault.count("minute 1", "requests", 1)
        for table in records, events:
            sql(store, update(table).where(vault.own(table)).values(at=time.time() - 8 * 86400))
        log.append(vault, "recent", "", [("note", {})])
        vault.put("trace", "new", b"{}")
    gateway.service.tenants.expire()
    kept, all = ({row.id for row in t.vault.rows(select(records).where(t.vault.own(records)))} for t in (brief, team))
    assert all - kept == {"unused", "idle", "of-idle", "report-of-idle"}
    assert not sql(store, select(usage).where(usage.c.period == "minute 1"))
    assert brief.ok("GET", "/api/audit")["entries"]


def test_changes_downloads_refusals_and_the_operators_visits_are_audited(gateway, team):
    start = team.ok("GET", "/api/audit")["entries"][-1]["seq"]
    trace = team.upload()
    team.send("GET", f"/api/traces/{trace}", "viewer")
    team.send("GET", f"/api/traces/{trace}/file", "viewer")
    team.send("DELETE", f"/api/traces/{trace}", "viewer")
    team.send("DELETE", "/api/traces/missing", "analyst")
    gateway.http.get(f"/api/keys?tenant={team.id}")
    first = team.ok("GET", f"/api/audit?after={start}&limit=3")
    rest = team.ok("GET", f"/api/audit?after={first['nextAfter']}&limit=3")
    assert [(e["role"], e["action"], e["target"], e["outcome"]) for e in first["entries"] + rest["entries"]] == [
        ("admin", "POST", f"/api/traces/upload {trace}", "ok"),
        ("viewer", "GET", f"/api/traces/{trace}/file", "ok"),
        ("viewer", "DELETE", f"/api/traces/{trace}", "ROLE_REQUIRED"),
        ("analyst", "DELETE", "/api/traces/missing", "TRACE_NOT_UPLOADED"),
        ("operator", "GET", f"/api/keys in {team.id}", "ok"),
    ]
    assert "nextAfter" not in rest and first["entries"][0]["actor"] in team.keys["admin"].split("_")
    assert team.ok("GET", "/api/audit/verify")["intact"]


def test_a_stored_log_that_was_altered_fails_and_is_not_exported(gateway, team):
    session = team.analyze(team.upload()).session_id
    lines = team.send("GET", f"{AGENT}/{session}/log", "viewer").text.splitlines()
    stored = gateway.log(session, team.id)
    assert [(e["type"], e["data"]) for e in map(json.loads, lines)] == [(event.type, event.data) for event in stored]
    assert team.ok("GET", f"{AGENT}/{session}/log/verify") == {"success": True, "intact": True, "events": len(stored)}
    sql(gateway.service.store, delete(events).where(events.c.log == session, events.c.seq == len(stored)))
    assert f"after {len(stored) - 1} were removed" in team.ok("GET", f"{AGENT}/{session}/log/verify")["problem"]
    assert refusal(team.send("GET", f"{AGENT}/{session}/log")) == (409, "LOG_ALTERED")

    # The earlier export outlasts the session, and only its own tenant vouches for it.
    team.ok("DELETE", f"{AGENT}/{session}")
    last = export.check(lines)[2]
    assert team.ok("POST", "/api/exports/verify", json=last)["intact"]
    assert not gateway.client.request("POST", "/api/exports/verify", json=last)["intact"]
