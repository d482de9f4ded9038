"""`paddlectl admin doctor --job` on the sandbox's nodes, which enforce no NetworkPolicy and have no GPU."""

import json
import os
import shutil
import subprocess

import pytest

from paddle_sandbox.nodes.networks import SUBNET
from tests.support import job_rules, policies
from tests.support.doctor_jobs import find_traces, run_job_checks


def test_the_jobs_find_that_the_sandbox_neither_isolates_tenants_nor_has_gpus(farm, operate):
    # The jobs must get past the example rules, which ask for a label, a tag and a deadline.
    with policies.limited(farm.admin, f"{job_rules.EXAMPLES}    runSeconds: 500\n  quota: {{gpus: 0}}\n"):
        options = ("--job", "--image=any:1", "--label=cost-center=7", "-ojson")
        result = operate(farm.admin, "doctor", *options, check=False)
        assert find_traces(farm.admin, farm.cluster) == []
    rows = {row["check"]: row for row in json.loads(result.stdout)}
    checks = ("job", "job-dns", "job-volume", "job-gpu", "isolation")
    assert [rows[check]["status"] for check in checks] == ["ok", "ok", "ok", "fail", "fail"], rows
    assert "reached another tenant's pod" in rows["isolation"]["message"]
    assert "PADDLE_RUNTIME_CLASS" in rows["job-gpu"]["fix"]
    assert result.returncode == 1 and "clean-up" not in rows


def test_a_live_listener_behind_a_blocked_network_passes(farm):
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("changing a pod's routes needs root and iproute2")

    def block(pid):
        # The listener's pod then answers only itself, as behind a policy that drops packets.
        route = ["ip", "route", "replace", "blackhole", str(SUBNET)]
        subprocess.run(["nsenter", f"--net=/proc/{pid}/ns/net", *route], check=True)

    found = run_job_checks(farm.admin, farm.cluster, meddle=block)
    assert found["isolation"].status == "ok", found


@pytest.mark.heavy
def test_with_no_node_every_job_check_says_that_it_did_not_run(admin, cluster):
    found = run_job_checks(admin, cluster)
    assert found.pop("job").status == "fail"
    assert found and all(finding.message.startswith("not checked") for finding in found.values())
