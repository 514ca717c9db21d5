"""Tenants with keys, and with one of everything that a tenant can own."""

import io
import secrets
import zipfile
from dataclasses import dataclass, field

from gateway.client import AGENT, Client, Run
from tests.harness import TINY, Gateway


def only_loopback(model):
    """A policy under which no provider but the scripted one can be contacted, whatever a request names."""
    return f'[providers]\norigins = ["{model.url}"]\nlocal_origins = ["{model.url}"]\n'


def archive():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as files:
        files.writestr("Main.java", "class Main { void work() {} }\n")
        files.writestr("notes.md", "# Work\nIt is slow.\n")
    return data.getvalue()


@dataclass
class Team:
    gateway: Gateway
    id: str
    keys: dict = field(default_factory=dict)

    @classmethod
    def make(cls, gateway, **policy):
        """`policy` has the sections that the operator narrows for it."""
        team = cls(gateway, "team-" + secrets.token_hex(4))
        gateway.client.request("POST", "/api/tenants", json={"id": team.id, "policy": policy})
        for role in "viewer", "analyst", "admin":
            body = {"name": role, "role": role}
            team.keys[role] = gateway.client.request("POST", f"/api/keys?tenant={team.id}", json=body)["secret"]
        return team

    @property
    def vault(self):
        return self.gateway.service.store.vault(self.id)

    def send(self, method, path, role="admin", **options):
        return self.gateway.http.request(method, path, headers={"X-API-Key": self.keys[role]}, **options)

    def ok(self, method, path, **options):
        reply = self.send(method, path, **options)
        assert reply.is_success, reply.text
        return reply.json()

    def upload(self, data=TINY):
        return self.ok("POST", "/api/traces/upload", files={"file": ("trace", data)})["trace"]["id"]

    def analyze(self, trace, query="Why is it slow?", **fields):
        started = self.ok("POST", f"{AGENT}/analyze", json={"traceId": trace, "query": query} | fields)
        run = Run(started["sessionId"], started["runId"])
        with Client(self.gateway.url, self.keys["viewer"], trust_env=False) as client:
            client.result(run)
        return run

    def add_provider(self, model, key="sk-of-this-team"):
        connection = {"agentRuntime": "openai-agents-sdk", "baseUrl": model.url, "apiKey": key}
        profile = {"name": "ours", "type": "custom", "models": {"primary": "m"}, "connection": connection}
        return self.ok("POST", "/api/v1/providers", json=profile)["provider"]["id"]

    def furnish(self, model):
        """Returns the ids, by kind."""
        trace = self.upload()
        run = self.analyze(trace, providerId="none")
        scenes = self.ok("POST", f"{AGENT}/scene-reconstruct", json={"traceId": trace})["analysisId"]
        self.send("GET", f"{AGENT}/scene-reconstruct/{scenes}/stream")
        self.ok("PUT", f"/api/baselines/{(baseline := secrets.token_hex(8))}", json={"runs": [run.run_id]})

        def source(kind):
            return self.ok("POST", f"/api/sources/upload?kind={kind}", files={"file": archive()})["source"]["id"]

        return {
            "tenant": self.id,
            "key": self.ok("POST", "/api/keys", json={"name": "spare"})["key"]["id"],
            "trace": trace,
            "reference": self.upload(TINY.replace(b"5000", b"7000")),
            "session": run.session_id,
            "run": run.run_id,
            "scenes": scenes,
            "baseline": baseline,
            "provider": self.add_provider(model),
            "codebase": source("codebase"),
            "documents": source("documents"),
        }
