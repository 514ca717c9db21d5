"""Generated from the OpenAPI document, so a new route, parameter or field is covered as soon as it exists."""

import json
import os
import re
import secrets
from dataclasses import dataclass
from urllib.parse import quote, urlencode

import pytest
import schemathesis
from fastapi.routing import iter_route_contexts
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from gateway.api.app import create_app
from gateway.store.schema import events, keys, records, runs
from gateway.tenants.identity import ROLES
from tests.harness import KEY
from tests.scripted_model import ScriptedModel
from tests.tenants.teams import Team, archive, only_loopback

#: What each name of a parameter or field takes. A string that is in neither table is tried with every kind of id.
KINDS = {
    "tenant": "tenant tenant_id",
    "key": "key_id",
    "trace": "trace_id traceId",
    "reference": "referenceTraceId",
    "session": "session_id sessionId",
    "run": "run_id runId turn_id report_id runs current reference",
    "scenes": "analysis_id",
    "baseline": "baseline",
    "provider": "provider_id providerId",
    "codebase": "source_id replaces codebaseIds",
    "documents": "knowledgeSourceIds",
}
KIND = {name: kind for kind, names in KINDS.items() for name in names.split()}
#: Free text, and objects that hold nothing else.
TEXT = {"query", "sql", "comment", "packageName", "connection", "models", "category", "review", "answers", "report"}
#: The only routes that take no key. None of them reads a tenant's data.
PUBLIC = re.compile(r"/health|/ready|/openapi\.json|/|/web/{name}")
#: Set it higher for a long hunt.
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 3))


@dataclass
class Operation:
    method: str
    path: str
    spec: dict
    schemas: dict

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def role(self):
        return next((roles[0] for scheme in self.spec.get("security", []) for roles in scheme.values()), None)

    def resolved(self, schema):
        while "$ref" in schema or "anyOf" in schema:
            schema = self.schemas[schema["$ref"].split("/")[-1]] if "$ref" in schema else schema["anyOf"][0]
        return schema

    @property
    def request(self):
        """The whole request as one schema."""
        parts = {place: {"type": "object", "properties": {}, "required": []} for place in ("path", "query")}
        for each in self.spec.get("parameters", []):
            if part := parts.get(each["in"]):
                part["properties"][each["name"]] = each["schema"]
                part["required"] += [each["name"]] * each["required"]
        if body := self.spec.get("requestBody", {}).get("content", {}).get("application/json"):
            parts["body"] = body["schema"]
        return {"type": "object", "properties": parts, "required": list(parts)}

    def kind(self, name):
        return "baseline" if name == "name" and "{name}" in self.path else KIND.get(name)

    def slots(self, schema=None, place=(), skipped=TEXT):
        """The place of each string that could be an id."""
        schema = self.resolved(schema or self.request)
        if "items" in schema:
            yield from self.slots(schema["items"], place, skipped)
        elif schema.get("type") == "string" and not {"enum", "const"} & set(schema):
            yield place
        for name, inner in schema.get("properties", {}).items():
            if not place or name not in skipped:
                yield from self.slots(inner, (*place, name), skipped)

    def fill(self, schema, ids, slot, value, name=""):
        """The least that the schema takes, from `ids` where it can, with `value` at `slot`."""
        schema = self.resolved(schema)
        match schema.get("type"):
            case "object":
                names = {*schema.get("required", []), *(slot or ())[:1]}
                inner = {key: slot[1:] if slot and slot[0] == key else None for key in names}
                return {key: self.fill(schema["properties"][key], ids, inner[key], value, key) for key in names}
            case "array":
                return [self.fill(schema["items"], ids, slot, value, name)]
            case "string":
                other = "overview" if name == "skill_id" else "0" * 64
                return value if slot == () else schema.get("enum", [ids.get(self.kind(name), other)])[0]
        return {"boolean": True}.get(schema.get("type"), 1)

    def send(self, gateway, key, ids, slot=None, value=None):
        request = self.fill(self.request, ids, slot, value)
        path = self.path.format(**{name: quote(part, errors="surrogatepass") for name, part in request["path"].items()})
        url, headers = f"{path}?{urlencode(request['query'], True, errors='surrogatepass')}", {"X-API-Key": key}
        if "multipart/form-data" in self.spec.get("requestBody", {}).get("content", {}):
            return gateway.http.request(self.method, url, headers=headers, files={"file": archive() if slot else b""})
        body = json.dumps(request["body"]) if "body" in request else None
        return gateway.http.request(
            self.method, url, headers=headers | {"Content-Type": "application/json"}, content=body
        )


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def gateway(start_gateway, model, shared_storage):
    """On PostgreSQL, which refuses more values than SQLite does."""
    return start_gateway(
        env=shared_storage(), policy=only_loopback(model) + "[limits]\nrequests_per_minute = 1000000\n"
    )


@pytest.fixture(scope="module")
def document(gateway):
    return gateway.http.get("/openapi.json").json()


@pytest.fixture(scope="module")
def operations(document):
    found = [
        Operation(method.upper(), path, spec, document["components"]["schemas"])
        for path, methods in document["paths"].items()
        for method, spec in methods.items()
    ]
    # Deletes come last, and that of a session, which takes its reports along, last of all.
    return sorted(
        found, key=lambda each: (each.method == "DELETE") * (1 + ("session" in each.path) + 2 * ("tenant" in each.path))
    )


def furnished(gateway, model):
    team = Team.make(gateway)
    ids = team.furnish(model)
    # A run that names the provider is then refused, which shows that it was found, and costs no agent.
    gateway.client.request("PUT", f"/api/tenants/{team.id}/policy", json={"policy": {"agent": {"runtimes": []}}})
    return team, ids


@pytest.fixture(scope="module")
def ours(gateway, model):
    return furnished(gateway, model)


def outcome(reply):
    return reply.status_code, reply.json()["code"] if reply.is_error else None


def test_every_route_needs_a_key(gateway):
    """From the router itself, to include the routes that the document leaves out."""
    routes = list(iter_route_contexts(create_app(gateway.service).routes))
    assert len(routes) > 60
    for route in routes:
        for method in route.methods if not PUBLIC.fullmatch(route.path) else ():
            for key, code in ("", "KEY_REQUIRED"), (KEY + "x", "INVALID_KEY"):
                headers = {"X-API-Key": key, "Content-Type": "application/json"}
                reply = gateway.http.request(method, re.sub(r"{.*?}", "x", route.path), headers=headers, content="{")
                assert outcome(reply) == (401, code), (method, route.path)


def test_each_role_reaches_its_routes_and_no_others(gateway, operations):
    keys = Team.make(gateway).keys | {"operator": KEY}
    for operation in (each for each in operations if not PUBLIC.fullmatch(each.path)):
        for role, key in keys.items():
            reply = operation.send(gateway, key, {"tenant": "missing"})
            too_low = ROLES.index(role) < ROLES.index(operation.role)
            assert (outcome(reply) == (403, "ROLE_REQUIRED")) == too_low, (str(operation), role, reply.text)
            assert reply.status_code not in (401, 500), (str(operation), role, reply.text)


def test_no_route_declares_too_low_a_role(operations):
    for operation in (each for each in operations if not PUBLIC.fullmatch(each.path)):
        writes, least = operation.method != "GET" and operation.path != "/api/exports/verify", "viewer"
        if re.match("/api/tenants|/metrics", operation.path):
            least = "operator"
        elif re.match("/api/(keys|audit)" + "|/api/(v1/providers|sources|policy)" * writes, operation.path):
            least = "admin"
        elif writes:
            least = "analyst"
        assert ROLES.index(operation.role) >= ROLES.index(least), str(operation)


def test_another_tenants_id_looks_exactly_like_a_missing_one(gateway, operations, model, ours):
    (us, our_ids), (them, their_ids) = ours, furnished(gateway, model)

    def their_rows():
        return [them.vault.rows(select(table).where(them.vault.own(table))) for table in (records, events, runs, keys)]

    def seen(reply, id):
        headers = {name: value for name, value in reply.headers.items() if name not in ("date", "x-request-id")}
        return reply.status_code, headers, reply.text.replace(id, "ID")

    before, refused = their_rows(), []
    for operation in (each for each in operations if each.method == "GET"):
        reply = operation.send(gateway, us.keys["admin"], our_ids)
        assert not [id for id in their_ids.values() if id in reply.text], str(operation)
    for operation in operations:
        for slot in operation.slots():
            kind = operation.kind(slot[-1])
            for id in [their_ids[kind]] if kind else their_ids.values():
                missing = id[:-8] + secrets.token_hex(4)
                foreign, control = (operation.send(gateway, us.keys["admin"], our_ids, slot, x) for x in (id, missing))
                where = (str(operation), slot, foreign.text)
                assert foreign.status_code == control.status_code < 500, where
                if operation.method == "PUT" and foreign.is_success:  # it has made one of our own by that name
                    us.ok("DELETE", foreign.url)
                if foreign.is_error:
                    assert seen(foreign, id) == seen(control, missing), where
                assert not [other for other in their_ids.values() if other != id and other in foreign.text], where
            if kind and (operation.method, slot[-1]) not in (("PUT", "name"), ("GET", "runId")):  # a new name, a filter
                assert foreign.is_client_error, where
                refused.append((operation, slot, kind, outcome(foreign)))
    assert their_rows() == before and len(refused) > 60

    # The refusals mean something only if the same requests find what they name when its owner sends them.
    for operation, slot, kind, refusal in refused:
        key = KEY if kind == "tenant" else them.keys["admin"]
        reply = operation.send(gateway, key, their_ids, slot, their_ids[kind])
        assert outcome(reply) != refusal, (str(operation), slot, reply.text)
        if (operation.method, kind) == ("PUT", "tenant"):  # that has emptied the policy
            gateway.client.request(
                "PUT", f"/api/tenants/{them.id}/policy", json={"policy": {"agent": {"runtimes": []}}}
            )


def test_text_that_a_database_or_an_encoder_refuses_gives_no_server_error(gateway, operations, ours):
    (team, ids), faults = ours, []
    for operation in operations:
        key = KEY if operation.role == "operator" else team.keys["admin"]
        for slot in operation.slots(skipped=()):
            for value in "a\0b", "a\ud800b":
                if (reply := operation.send(gateway, key, ids, slot, value)).is_server_error:
                    faults.append((str(operation), slot, value))
                assert reply.status_code != 401
    assert not faults


def test_schemathesis_finds_no_server_error(gateway, document, operations, ours):
    """Half the requests name things that exist, to get past the look-up and into the route."""
    (team, ids), faults = ours, set()
    schema = schemathesis.openapi.from_dict(document)

    def real(operation, value, name=""):
        if isinstance(value, dict):
            return {key: real(operation, inner, key) for key, inner in value.items()}
        if isinstance(value, list):
            return [real(operation, inner, name) for inner in value]
        known = "overview" if name == "skill_id" else ids.get(operation.kind(name))
        return known if known and isinstance(value, str) else value

    for operation in operations:
        cases = [schema[operation.path][operation.method].as_strategy(mode) for mode in schemathesis.GenerationMode]
        key = KEY if operation.role == "operator" else team.keys["admin"]

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(st.one_of(cases), st.booleans())
        def attempt(operation, key, case, exists):
            if exists and operation.method != "DELETE" and "policy" not in operation.path:
                case.path_parameters, case.query, case.body = (
                    real(operation, part) for part in (case.path_parameters, case.query, case.body)
                )
            reply = case.call(base_url=gateway.url, headers={"Authorization": f"Bearer {key}"})
            assert reply.status_code != 401
            if reply.status_code >= 500:
                faults.add(str(operation))
                print(operation, reply.text, ascii((case.path_parameters, case.query, case.body)), flush=True)

        attempt(operation, key)
    assert not faults
