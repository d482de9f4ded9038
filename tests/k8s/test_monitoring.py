"""k8s/monitoring/, with promtool and with a real Prometheus that scrapes the real servers."""

import contextlib
import http.client
import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from paddle_core import manifests
from paddle_sandbox import ports
from tests.controller.jobs import cluster_jobs
from tests.support import prometheus, rendered_sites, replicas
from tests.support.prometheus import SHIPPED
from tests.support.waiting import eventually

CASES = Path(__file__).with_name("alert_cases.yaml")
DASHBOARD = json.loads((SHIPPED / "dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
GROUPS = yaml.safe_load((SHIPPED / "alerts.yaml").read_text())["spec"]["groups"]
ALERTS = {rule["alert"]: rule["expr"] for group in GROUPS for rule in group["rules"]}


def test_every_alert_has_a_case_that_fires_it_and_a_row_in_the_docs():
    cases = [case for test in yaml.safe_load(CASES.read_text())["tests"] for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == ALERTS.keys()
    page = (Path(__file__).parents[2] / "docs" / "monitoring.md").read_text()
    assert set(re.findall(r"(?m)^\| `(Paddle\w+)`", page)) == ALERTS.keys()


@pytest.mark.heavy
def test_promtool_passes_the_alerts_cases(tmp_path):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not on PATH; Debian 12 has it in the package prometheus")
    prometheus.write_rules(tmp_path)
    command = ["promtool", "test", "rules", shutil.copy(CASES, tmp_path)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.heavy
def test_the_operators_objects_select_both_servers_and_carry_the_dashboard(cluster):
    objects = rendered_sites.render(cluster, SHIPPED)
    site = rendered_sites.render(cluster, manifests.shipped_folder())
    monitor = rendered_sites.find(objects, "PodMonitor", "paddlecloud")["spec"]
    (selector,), (endpoint,) = monitor["selector"]["matchExpressions"], monitor["podMetricsEndpoints"]
    for name in ("paddle-proxy", "paddle-controller"):
        deployment = rendered_sites.find(site, "Deployment", name)
        labels = deployment["spec"]["template"]["metadata"]["labels"]
        assert labels[selector["key"]] in selector["values"] and labels[monitor["jobLabel"]] == name
        assert deployment["metadata"]["namespace"] in monitor["namespaceSelector"]["matchNames"]
        assert endpoint["port"] in [port["name"] for port in rendered_sites.container(site, name)["ports"]]
    (dashboard,) = rendered_sites.find(objects, "ConfigMap", "paddle-dashboard")["data"].values()
    assert json.loads(dashboard) == DASHBOARD


@contextlib.contextmanager
def scraped(farm, folder, *options):
    """Restart the controller with these options, under a Prometheus that scrapes it and a proxy."""
    with replicas.replica(farm.sandbox, folder) as proxy:
        port = ports.choose(None, [])
        farm.sandbox.start("controller", f"--metrics-port={port}", *options)
        try:
            targets = {"paddle-proxy": proxy.metrics_port, "paddle-controller": port}
            with prometheus.running(farm.cluster, folder, targets) as server:
                yield server, proxy
        finally:
            farm.sandbox.start("controller")


def test_every_query_of_the_dashboard_gives_data_after_a_preemption(farm, tmp_path):
    def shows(name, user, value):
        query = f'paddle_namespace_{name}{{namespace="{user.namespace}"}}'
        eventually(lambda: server.values(query) == [value], cluster_jobs.PATIENCE)

    def check_dashboard():
        assert proxy.seen_by(owner).request("GET", "/paddle/v1/me").status == 200
        for query in QUERIES:
            values = server.values(query.replace("$namespace", ".+").replace("$__rate_interval", "1m"))
            assert any(map(math.isfinite, values)), query
        return True

    with (
        scraped(farm, tmp_path, "--namespace-metrics") as (server, proxy),
        cluster_jobs.visitor(farm) as borrower,
        cluster_jobs.visitor(farm) as owner,
        cluster_jobs.limits(farm, owner, share={"guaranteed": {"gpus": 2}}),
    ):
        shows("gpus_guaranteed", owner, 2)
        asks, spec = cluster_jobs.gpus(2), {"terminationGracePeriodSeconds": 1}
        cluster_jobs.submit(borrower, "borrows", cluster_jobs.FOREVER, 2, asks=asks, preemptible=True, **spec)
        shows("gpus_held", borrower, 4)
        cluster_jobs.submit(owner, "reclaims", cluster_jobs.FOREVER, asks=asks, **spec)
        shows("gpus_held", owner, 2)
        shows("wait_seconds_count", owner, 1)
        shows("waiting_jobs", borrower, 1)
        shows("preemptions_total", borrower, 1)
        shows("preemptions_total", owner, 0)
        eventually(check_dashboard, cluster_jobs.PATIENCE)

        targets = server.get("targets")["activeTargets"]
        assert sorted(target["labels"]["job"] for target in targets) == ["paddle-controller", "paddle-proxy"]
        variable = DASHBOARD["templating"]["list"][1]["query"]
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable).groups()
        assert owner.namespace in server.get(f"label/{label}/values", **{"match[]": metric})
        # The cases of promtool make up their series, so they cannot show that the servers have these.
        read = set(re.findall(r"paddle_\w+", " ".join(ALERTS.values())))
        assert read <= set(server.get("label/__name__/values"))
        rules = [rule for group in server.get("rules")["groups"] for rule in group["rules"]]
        assert {rule["name"]: rule["health"] for rule in rules} == dict.fromkeys(ALERTS, "ok")


@pytest.mark.heavy
def test_by_default_the_leaders_metrics_name_no_namespace(sandbox, alice):
    port = ports.choose(None, [])
    sandbox.start("controller", f"--metrics-port={port}")
    try:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=15)) as connection:
            connection.request("GET", "/metrics")
            text = connection.getresponse().read().decode()
    finally:
        sandbox.start("controller")
    assert "paddle_controller_leading 1.0" in text
    assert "namespace" not in text and alice.namespace not in text
