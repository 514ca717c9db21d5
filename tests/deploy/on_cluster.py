"""Run by scripts/test-kubernetes, beside a real cluster. The tests are one story, and run in this order.

The cluster's network ignores NetworkPolicy, so nftables rules stand in for a plugin that enforces it.
"""

import json
import os
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from gateway import BUNDLED
from gateway.client import Client
from tests.deploy.analysis import analyse
from tests.harness import ENDLESS, EXAMPLE, KEY, until
from tests.scripted_model import Call, Say, ScriptedModel
from tests.servers import new_bucket, new_database, shared_storage  # noqa: F401

NODE = os.environ["NODE_ADDRESS"]
OURS, SANDBOXES = "--namespace=smartperfetto", "--namespace=smartperfetto-sandboxes"
#: Pods may open connections only to where the manifests' policies say. The node is not covered, as in a real cluster.
ENFORCE = """
table ip plugin {
    set gateways { type ipv4_addr; }
    set controls { type ipv4_addr; }
    chain forward {
        type filter hook forward priority 0; policy drop;
        ct state established,related accept
        ip saddr @controls ip daddr @gateways accept
    }
}
"""


def run(*command, input=None):
    done = subprocess.run([*map(str, command)], input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pods(*where):
    return json.loads(run("kubectl", "get", "pods", "--output=json", *where))["items"]


def addresses(*where):
    staying = [pod["status"] for pod in pods(*where) if "deletionTimestamp" not in pod["metadata"]]
    return [status["podIP"] for status in staying if "podIP" in status]


@pytest.fixture(scope="module")
def model(shared_storage):  # noqa: F811
    """Deploys the manifests. PostgreSQL, S3 and the model listen on loopback, to which the node's address leads."""
    with ScriptedModel() as scripted:
        local = shared_storage() | scripted.env("claude-agent-sdk")
        ports = ", ".join(str(urlsplit(value).port) for value in local.values() if "127.0.0.1" in value)
        Path("/proc/sys/net/ipv4/conf/all/route_localnet").write_text("1")
        rule = f"type nat hook prerouting priority -100; ip daddr {NODE} tcp dport {{ {ports} }} dnat to 127.0.0.1;"
        masked = f"type nat hook input priority 100; tcp dport {{ {ports} }} snat to 127.0.0.1;"
        run("nft", "-f", "-", input=f"table ip services {{ chain to {{ {rule} }}; chain from {{ {masked} }}; }}\n")
        settings = {name: value.replace("127.0.0.1", NODE) for name, value in local.items()}
        secret = {
            "api_key": KEY,
            "master_key": Path(settings.pop("SMARTPERFETTO_MASTER_KEY_FILE")).read_text(),
            "database_url": settings.pop("SMARTPERFETTO_DATABASE_URL"),
            "s3_secret_access_key": settings.pop("SMARTPERFETTO_S3_SECRET_ACCESS_KEY"),
        }
        policy = {"small.toml": 'extends = "production"\nsandbox.engine.memory_mb = 400\nsandbox.agent.warm = 1'}
        settings["SMARTPERFETTO_POLICY"] = "/policy/small.toml"
        run("kubectl", "create", "namespace", "smartperfetto")
        for kind, values in (
            (["secret", "generic", "gateway"], secret),
            (["configmap", "gateway"], settings),
            (["configmap", "policy"], policy),
        ):
            run("kubectl", "create", OURS, *kind, *(f"--from-literal={name}={value}" for name, value in values.items()))
        run("kubectl", "apply", "--kustomize", BUNDLED / "deploy/kubernetes")
        yield scripted


@pytest.fixture(scope="module")
def replicas(model):
    """Starts to enforce the policy, and gives a client of each replica."""
    stop = threading.Event()

    def follow_pods():
        while not stop.wait(0.5):
            sets = {"gateways": addresses(OURS), "controls": addresses(SANDBOXES, "-lsmartperfetto/role=control")}
            lines = [f"flush set ip plugin {name}\n" for name in sets]
            lines += [f"add element ip plugin {name} {{ {one} }}\n" for name in sets for one in sets[name]]
            run("nft", "-f", "-", input="".join(lines))

    run("nft", "-f", "-", input=ENFORCE)
    plugin = threading.Thread(target=follow_pods)
    plugin.start()
    try:
        run("kubectl", "delete", "pods", OURS, "--all")  # quicker than waiting for their next restart
        run("kubectl", "rollout", "status", OURS, "deployment/gateway", "--timeout=120s")
        first, second = (f"http://{address}:3000" for address in addresses(OURS))
        with Client(first, KEY, trust_env=False) as one, Client(second, KEY, trust_env=False) as other:
            yield one, other
    finally:
        stop.set()
        plugin.join()


def test_a_cluster_that_does_not_enforce_the_policy_is_refused(model):
    def refused():
        logs = ["kubectl", "logs", OURS, "--selector=app.kubernetes.io/name=smartperfetto-gateway"]
        return "NETWORK_POLICY_NOT_ENFORCED" in subprocess.run(logs, capture_output=True, text=True).stdout

    until(refused, 200)
    assert not any(status["ready"] for pod in pods(OURS) for status in pod["status"].get("containerStatuses", ()))


def test_conformance(replicas):
    report = json.loads(run("kubectl", "exec", OURS, "deployment/gateway", "--", "smp", "doctor", "--format=json"))
    assert report["sandbox"] == "kubernetes" and len(report["conformance"]) == 30
    assert [check for check in report["conformance"] if not check["held"]] == []


def test_an_analysis_started_on_one_replica_is_followed_on_the_other(replicas, model):
    analyse(replicas[0], EXAMPLE, model, "kubernetes", reader=replicas[1])


def test_out_of_memory_is_named_and_the_run_goes_on(replicas, model):
    greedy = ENDLESS.replace("count(*)", "length(group_concat(printf('%1000d', i)))")
    model.script = [Call("execute_sql", {"sql": greedy}), Say("That was too much.")]
    client = replicas[0]
    client.result(client.analyze(client.upload(EXAMPLE), "Why was startup slow?", mode="fast"))
    assert "out of memory" in str(model.requests[-1].tool_results)


@pytest.mark.parametrize(
    ("request_", "allowed"),
    [
        (["create", "pods", SANDBOXES], True),
        (["get", "secrets", SANDBOXES], False),
        (["delete", "networkpolicies", SANDBOXES], False),
        (["create", "pods", OURS], False),
    ],
)
def test_the_gateway_may_do_little(model, request_, allowed):
    ask = ["kubectl", "auth", "can-i", "--as=system:serviceaccount:smartperfetto:gateway", *request_]
    assert subprocess.run(ask, capture_output=True, text=True).stdout.strip() == ("yes" if allowed else "no")


def test_sandboxes_end_with_their_gateways(replicas):
    def running():
        return pods(SANDBOXES, "-lsmartperfetto/role=sandbox", "--field-selector=status.phase=Running")

    assert running()
    gateways = run("pgrep", "--full", "/app/bin/smp serve").split()  # only this cluster's are visible here
    run("kubectl", "patch", OURS, "configmap/gateway", '--patch={"data": {"SMARTPERFETTO_POLICY": "none"}}')
    run("kill", "-9", *gateways)  # with that policy, they do not come back
    until(lambda: not running(), 90)
