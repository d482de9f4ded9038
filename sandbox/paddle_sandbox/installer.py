"""Installing the CRD and RBAC of k8s/. The sandbox runs the servers itself, outside any pod."""

import time

from paddle_core import manifests
from paddle_sandbox import component_credentials
from paddle_sandbox.clusters import Cluster, output
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.processes import Report

# kube-controller-manager reads this form of discovery, which lags behind a CRD's Established condition.
AGGREGATED_DISCOVERY = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
DISCOVERY_SECONDS = 30


def install(cluster: Cluster, report: Report) -> None:
    files = [f"--filename={file}" for file in manifests.shipped_base_files()]
    # Validation in kubectl would first download the API server's whole OpenAPI document.
    options = ("--server-side", "--force-conflicts", "--validate=false")
    output(cluster.kubectl("cluster", "apply", *options, *files))
    component_credentials.renew_tokens(cluster)
    deadline = time.monotonic() + DISCOVERY_SECONDS
    while '"trainingjobs"' not in cluster.call("kube-apiserver", "/apis", headers=AGGREGATED_DISCOVERY).text:
        if time.monotonic() > deadline:
            raise SandboxError(f"the API server did not serve TrainingJobs within {DISCOVERY_SECONDS} s")
        time.sleep(0.05)
