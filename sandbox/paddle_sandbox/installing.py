"""Installing k8s/ into the cluster, as an admin would."""

import time
from importlib import resources
from pathlib import Path

from paddle_sandbox import credentials
from paddle_sandbox.clusters import Cluster, output
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.processes import Report

# kube-controller-manager reads this form of discovery, which lags behind a CRD's Established condition.
AGGREGATED_DISCOVERY = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
DISCOVERY_SECONDS = 30


def install(cluster: Cluster, report: Report) -> None:
    manifests = Path(str(resources.files("paddle_k8s") / "kustomization.yaml")).parent
    # Validation in kubectl would first download the API server's whole OpenAPI document.
    options = ("--server-side", "--force-conflicts", "--validate=false")
    output(cluster.kubectl("cluster", "apply", *options, "-k", str(manifests)))
    credentials.renew_tokens(cluster)
    deadline = time.monotonic() + DISCOVERY_SECONDS
    while '"trainingjobs"' not in cluster.call("kube-apiserver", "/apis", headers=AGGREGATED_DISCOVERY).text:
        if time.monotonic() > deadline:
            raise SandboxError(f"the API server did not serve TrainingJobs within {DISCOVERY_SECONDS} s")
        time.sleep(0.05)
