"""The doctor finds each unusual set-up through a real API server, and is content once its fix is made."""

import base64
import contextlib
import http.server
import json
import ssl
import threading

import pytest

from paddle_core.settings_report import SettingsReport
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from paddlectl.cluster.network_checks import build_trial_pod
from tests.support import policies
from tests.support.people import Person
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

NODE = "/api/v1/nodes/big"
LIMITS = """
format: 1
default:
  job: {defaultImage: "train:1", tolerations: [sku], resources: {rdma/hca: 1}}
"""
SETTINGS = (
    "--runtime-class=nvidia.com/gpu=nvidia",
    "--autoscale",
    "--topology-label=rack",
    "--dns=169.254.20.10",
    "--pod-label=sidecar.istio.io/inject=false",
)
EXPECTED = [
    ("devices", "warn", "job.resources"),
    ("runtime", "warn", "PADDLE_RUNTIME_CLASS"),
    ("autoscaler", "warn", "PADDLE_AUTOSCALE"),
    ("topology", "warn", "PADDLE_TOPOLOGY_LABEL"),
    ("image", "warn", "job.defaultImage"),
    ("dns", "fail", "PADDLE_DNS=169.254.20.10"),
    ("mesh", "warn", "PADDLE_POD_LABEL"),
    ("mesh", "fail", "PADDLE_POD_LABEL"),
    # The sandbox's proxy is not a Deployment.
    ("proxy", "warn", "outside the cluster"),
    ("ingress", "fail", "INGRESS_CLASS"),
    ("storage", "fail", "CSI_DRIVER"),
]


def manifest(version, kind, name, namespace=None, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def apply(cluster, *items):
    cluster.kubectl(
        "apply", "--validate=false", "-f-", input={"apiVersion": "v1", "kind": "List", "items": items}
    )


def patch(cluster, path, body):
    response = cluster.request("PATCH", path, body, {"Content-Type": "application/merge-patch+json"})
    assert response.status == 200, response.body


@contextlib.contextmanager
def injector(folder):
    """Serves a webhook on loopback that adds a sidecar, which in bob's namespace needs NET_ADMIN."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            sidecar = {
                "name": "istio-proxy",
                "image": "proxy",
                "resources": {"limits": {"cpu": "1m", "memory": "1Mi"}},
            }
            if request["namespace"] == "bob":
                sidecar["securityContext"] = {"capabilities": {"add": ["NET_ADMIN"]}}
            patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": sidecar}])
            answer = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch"}
            review["response"] = answer | {"patch": base64.b64encode(patch.encode()).decode()}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder.secret("paddle-proxy.crt"), folder.secret("paddle-proxy.key"))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ca = base64.b64encode(folder.secret("ca.crt").read_bytes()).decode()
        opt_out = {"key": "sidecar.istio.io/inject", "operator": "NotIn", "values": ["false"]}
        webhook = {
            "name": "sidecar-injector.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}/", "caBundle": ca},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
            ],
            "namespaceSelector": {"matchExpressions": [{"key": "injection", "operator": "Exists"}]},
            "objectSelector": {"matchExpressions": [opt_out]},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 30,
        }
        try:
            yield manifest(
                "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mesh", webhooks=[webhook]
            )
        finally:
            server.shutdown()


def unusual_cluster():
    labels = {"k8s-app": "node-local-dns"}
    cache = {"name": "node-cache", "image": "cache", "args": ["-localip", "169.254.20.10"]}
    template = {
        "metadata": {"labels": labels},
        "spec": {"hostNetwork": True, "containers": [cache], "tolerations": [{"operator": "Exists"}]},
    }
    backend = {"service": {"name": "paddle-proxy", "port": {"name": "https"}}}
    volume = {
        "accessModes": ["ReadWriteMany"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "efs.csi.aws.com", "volumeHandle": "fs-1"},
        "claimRef": {"namespace": "paddle-system", "name": "paddle-storage"},
    }
    return [
        manifest("v1", "Node", "big"),
        manifest("v1", "PersistentVolume", "paddle-system-storage", spec=volume),
        manifest("node.k8s.io/v1", "RuntimeClass", "nvidia", handler="nvidia"),
        manifest("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system"),
        manifest(
            "networking.k8s.io/v1",
            "Ingress",
            "paddle-proxy",
            "paddle-system",
            spec={"ingressClassName": "nginx", "defaultBackend": backend},
        ),
        manifest(
            "apps/v1",
            "DaemonSet",
            "node-local-dns",
            "kube-system",
            spec={"selector": {"matchLabels": labels}, "template": template},
        ),
    ]


def test_each_set_up_is_found_with_its_setting_and_passes_once_that_is_made(operate, tmp_path):
    def faults():
        rows = json.loads(operate(admin, "doctor", "-ojson", check=False).stdout)
        return [
            (row["check"], row["status"], row["fix"]) for row in rows if row["status"] in ("warn", "fail")
        ]

    with (
        Sandbox(tmp_path, nodes=NodeSettings(count=0), report=print) as sandbox,
        injector(sandbox.folder) as mesh,
    ):
        admin, cluster = Person.of(sandbox, "admin"), Person.of(sandbox, "cluster")
        # It would mark the node as lost, since no kubelet stands behind it.
        sandbox.stop("kube-controller-manager")
        sandbox.start("controller", "--topology-label=rack")
        apply(cluster, mesh, *unusual_cluster())
        taints = [{"key": key, "effect": "NoSchedule"} for key in ("nvidia.com/gpu", "sku")]
        patch(cluster, NODE, {"spec": {"taints": taints}})
        resources = {"cpu": "8", "memory": "8Gi", "pods": "9", "nvidia.com/gpu": "4", "rdma/hca": "1"}
        status = {"allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]}
        patch(cluster, f"{NODE}/status", {"status": status})
        running = {"status": {"desiredNumberScheduled": 1}}
        patch(cluster, "/apis/apps/v1/namespaces/kube-system/daemonsets/node-local-dns/status", running)
        for name in ("alice", "bob"):
            patch(cluster, f"/api/v1/namespaces/{name}", {"metadata": {"labels": {"injection": name}}})
        trial = "/api/v1/namespaces/alice/pods?dryRun=All", build_trial_pod(SettingsReport())
        eventually(lambda: b"istio-proxy" in cluster.request("POST", *trial).body, 60)
        policies.put(admin, {"limits.yaml": "format: 1\ndefault: {job: {tolerations: [sku]}}\n"})

        found = faults()
        for (check, status, fix), expected in zip(found, EXPECTED, strict=True):
            assert (check, status) == expected[:2] and expected[2] in fix, found

        sandbox.start("controller", *SETTINGS)
        policies.put(admin, {"limits.yaml": LIMITS})
        patch(cluster, NODE, {"metadata": {"labels": {"rack": "a"}}})
        drivers = {"drivers": [{"name": "efs.csi.aws.com", "nodeID": "big"}]}
        apply(
            cluster,
            manifest(
                "networking.k8s.io/v1", "IngressClass", "nginx", spec={"controller": "k8s.io/ingress-nginx"}
            ),
            manifest("storage.k8s.io/v1", "CSINode", "big", spec=drivers),
        )
        policy = "/apis/networking.k8s.io/v1/namespaces/admin/networkpolicies/paddle"
        eventually(lambda: b"169.254.20.10" in cluster.request("GET", policy).body, 60)
        assert [check for check, _, _ in faults()] == ["proxy"]
