"""A node whose pods' statuses a test writes, and a webhook that injects a sidecar as a mesh does."""

import base64
import contextlib
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from paddle_core.job_status import format_time
from tests.controller.jobs import cluster_jobs
from tests.controller.jobs.kubelet_statuses import SIDECAR
from tests.support.apis import MERGE
from tests.support.waiting import eventually

NAME = "scripted"
PLACEMENT = {"nodeSelector": {NAME: "yes"}, "tolerations": [{"key": NAME, "operator": "Exists"}]}

_NODE = f"/api/v1/nodes/{NAME}"
_WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
_SECURITY = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def _container(name):
    resources = {"limits": {"cpu": "10m", "memory": "16Mi"}}
    return {"name": name, "image": "none", "resources": resources, "securityContext": _SECURITY}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Serve /containerLogs/NAMESPACE/POD/CONTAINER."""
        self._answer(f"the log of {urlsplit(self.path).path.rpartition('/')[2]}\n")

    def do_POST(self):
        """Inject the sidecar ahead of the pod's own container."""
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        patch = json.dumps([{"op": "add", "path": "/spec/containers/0", "value": _container(SIDECAR)}])
        response = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch"}
        response["patch"] = base64.b64encode(patch.encode()).decode()
        self._answer(json.dumps(review | {"response": response}), "application/json")

    def _answer(self, text, content_type="text/plain"):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class ScriptedNode:
    def __init__(self, cluster):
        self._cluster = cluster

    def write(self, run, member, status, attempt=1):
        """Write the status, once this attempt's pod is bound to the node."""

        def is_bound():
            pod = run.pods().get(member)
            return (
                pod
                and pod["spec"].get("nodeName") == NAME
                and pod["metadata"]["labels"]["paddlepaddle.org/attempt"] == str(attempt)
            )

        eventually(is_bound, cluster_jobs.PATIENCE)
        containers = [
            container | {"state": dict.fromkeys(("running", "terminated")) | container["state"]}
            for container in status.get("containerStatuses", ())
        ]
        patch = {"status": status | {"containerStatuses": containers}}
        response = self._cluster.request("PATCH", f"{run.pod_path(member)}/status", patch, MERGE)
        assert response.status == 200, response.body

    def finish_deletion(self, run, *members):
        """Wait until someone has deleted each pod, and then confirm that it has stopped."""
        for member in members:
            eventually(
                lambda m=member: "deletionTimestamp" in run.pods()[m]["metadata"], cluster_jobs.PATIENCE
            )
        for member in members:
            self._cluster.request("DELETE", run.pod_path(member), {"gracePeriodSeconds": 0})


@contextlib.contextmanager
def scripted_node(farm, user):
    cluster, stop = farm.cluster, threading.Event()
    folder, pods = cluster.sandbox.folder, f"/api/v1/namespaces/{user.namespace}/pods"
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*map(folder.secret, ("kubelet.crt", "kubelet.key")))

    def report_ready():
        while not stop.wait(5):
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": format_time(time.time())}
            cluster.request("PATCH", f"{_NODE}/status", {"status": {"conditions": [ready]}}, MERGE)

    def injects():
        pod = {"metadata": {"name": "probe"}, "spec": {"containers": [_container("main")]}}
        response = cluster.request("POST", f"{pods}?dryRun=All", pod)
        assert response.status == 201, response.body
        return len(response.json["spec"]["containers"]) == 2

    def remove_jobs():
        cluster.request("DELETE", f"/apis/paddlepaddle.org/v1/namespaces/{user.namespace}/trainingjobs")
        cluster.request("DELETE", pods, {"gracePeriodSeconds": 0})
        jobs = cluster.request("GET", f"/apis/paddlepaddle.org/v1/namespaces/{user.namespace}/trainingjobs")
        return not jobs.json["items"] and not cluster.request("GET", pods).json["items"]

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        stack.callback(server.shutdown)
        stack.callback(cluster.request, "DELETE", _NODE)
        _register(cluster, server.server_port)
        heartbeat = threading.Thread(target=report_ready)
        heartbeat.start()
        stack.callback(heartbeat.join)
        stack.callback(stop.set)
        stack.callback(cluster.request, "DELETE", f"{_WEBHOOKS}/{NAME}")
        _add_webhook(cluster, user.namespace, server.server_port)
        allowed = {"nodeSelectors": [f"{NAME}=*"], "tolerations": [NAME]}
        stack.enter_context(cluster_jobs.quota(farm, user, 1, **allowed))
        eventually(injects, cluster_jobs.PATIENCE)
        stack.callback(eventually, remove_jobs, cluster_jobs.PATIENCE)
        yield ScriptedNode(cluster)


def _register(cluster, port):
    status = {
        "capacity": {"cpu": "1", "memory": "4Gi", "pods": "20"},
        "conditions": [{"type": "Ready", "status": "True"}],
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    taints = {"taints": [{"key": NAME, "effect": "NoSchedule"}]}
    node = {"metadata": {"name": NAME, "labels": {NAME: "yes"}}, "spec": taints, "status": status}
    assert cluster.request("POST", "/api/v1/nodes", node).status == 201
    # Admission has added the taint not-ready.
    assert cluster.request("PATCH", _NODE, {"spec": taints}, MERGE).status == 200


def _add_webhook(cluster, namespace, port):
    authority = base64.b64encode(cluster.sandbox.folder.secret("nodes-ca.crt").read_bytes()).decode()
    webhook = {
        "name": "sidecar.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {"url": f"https://127.0.0.1:{port}/inject", "caBundle": authority},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        ],
    }
    response = cluster.request("POST", _WEBHOOKS, {"metadata": {"name": NAME}, "webhooks": [webhook]})
    assert response.status == 201, response.body
