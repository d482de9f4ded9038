"""The checks of what lies between pods: DNS, the IP family and a service mesh."""

import contextlib
import ipaddress
import json
import re
from collections.abc import Iterator, Mapping, Sequence

from paddle_core import job_pods, names
from paddle_core.settings_report import SettingsReport
from paddlecloud.connection import Object
from paddlecloud.errors import Error
from paddlectl.cluster.findings import APPLY, SETTINGS, Finding, fail, join_first, not_checked, ok, warn
from paddlectl.cluster.survey import CONTROLLER, NAMESPACES, PROXY, Survey

_DNS_PORT = 53
# OpenShift's Service refers to its pods' port by a name.
_OPENSHIFT_DNS, _OPENSHIFT_DNS_PORT = ("openshift-dns", "dns-default"), 5353
_LISTENERS = {PROXY: ("PADDLE_HOST", "PADDLE_METRICS_HOST"), CONTROLLER: ("PADDLE_METRICS_HOST",)}
# The mesh check tries a pod in at most this many namespaces.
_MOST_DRY_RUNS = 10
_MESH_FIX = (
    "opt out with PADDLE_POD_LABEL=sidecar.istio.io/inject=false for Istio, or"
    f" PADDLE_POD_ANNOTATION=linkerd.io/inject=disabled for Linkerd, in {SETTINGS}"
)


def dns(survey: Survey) -> Iterator[Finding]:
    # The controller gives every tenant the same policy, and this is what the network plugin goes by.
    selector = f"--selector={names.TENANT_LABEL}"
    if not (policies := survey.cluster.items("networkpolicies", "--all-namespaces", selector)):
        yield not_checked("no tenant has a NetworkPolicy yet", "see the controller's and the tenants' checks")
        return
    others = survey.cluster.items("services,daemonsets", "--all-namespaces", f"--selector=!{names.JOB_LABEL}")
    yield from judge_dns(policies[0], others)


def judge_dns(policy: Object, objects: Sequence[Object]) -> Iterator[Finding]:
    """Hold a tenant's NetworkPolicy against the DNS servers among the cluster's Services and DaemonSets."""
    caches = [
        address for item in objects if item["kind"] == "DaemonSet" for address in _cache_addresses(item)
    ]
    servers = [server for item in objects if item["kind"] == "Service" and (server := _dns_pods(item))]
    if closed := [address for address in caches if not _opens(policy, _DNS_PORT, address=address)]:
        # With several addresses, the kubelets' own settings say which one pods use.
        yield (fail if closed == caches else warn)(
            f"jobs cannot reach NodeLocal DNSCache at {join_first(closed)}",
            f"set PADDLE_DNS={' '.join(dict.fromkeys(caches))} in {SETTINGS}",
        )
    elif caches:
        yield ok(f"jobs may reach NodeLocal DNSCache at {join_first(caches)}")
    elif reached := [namespace for namespace, port in servers if _opens(policy, port, namespace=namespace)]:
        yield ok(f"jobs may reach the DNS pods in {reached[0]}")
    elif servers:
        namespace, port = servers[0]
        yield fail(
            f"jobs cannot reach the DNS pods in {namespace}, on port {port}",
            f"set PADDLE_DNS_NAMESPACE={namespace} and PADDLE_DNS_PORT={port} in {SETTINGS}",
        )
    else:
        yield ok("the cluster has no NodeLocal DNSCache and no DNS Service to open; --job tries real lookups")


def _cache_addresses(daemon_set: Object) -> list[str]:
    """List the addresses at which NodeLocal DNSCache listens, if this is its DaemonSet and it runs."""
    pod = daemon_set["spec"]["template"]["spec"]
    # Under Cilium's redirect policy the cache is an ordinary pod, which its namespace's rule covers.
    if not pod.get("hostNetwork") or daemon_set.get("status", {}).get("desiredNumberScheduled") == 0:
        return []
    words = (word for item in pod["containers"] for word in (*item.get("command", ()), *item.get("args", ())))
    found = []
    for listed in re.findall(r"(?:^|\s)--?localip[=\s]+(\S+)", " ".join(words)):
        for text in listed.split(","):
            with contextlib.suppress(ValueError):
                found.append(str(ipaddress.ip_address(text)))
    return found


def _dns_pods(service: Object) -> tuple[str, int] | None:
    """Return the namespace and the port of the pods behind the cluster's DNS Service, if this is it."""
    metadata = service["metadata"]
    is_openshift = (metadata["namespace"], metadata["name"]) == _OPENSHIFT_DNS
    is_dns = is_openshift or "kube-dns" in (metadata["name"], metadata.get("labels", {}).get("k8s-app"))
    for port in service["spec"].get("ports", ()) if is_dns else ():
        if port["port"] == _DNS_PORT:
            target, usual = port.get("targetPort"), _OPENSHIFT_DNS_PORT if is_openshift else _DNS_PORT
            return metadata["namespace"], target if isinstance(target, int) else usual
    return None


def _opens(policy: Object, port: int, *, address: str = "", namespace: str = "") -> bool:
    """Say whether a tenant's policy lets UDP out to this port of an address or of a namespace's pods."""

    def is_within(ranges: Sequence[str]) -> bool:
        return any(ipaddress.ip_address(address) in ipaddress.ip_network(cidr) for cidr in ranges)

    def covers(peer: Object) -> bool:
        if block := peer.get("ipBlock"):
            return bool(address) and is_within([block["cidr"]]) and not is_within(block.get("except", ()))
        selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
        return peer.get("namespaceSelector") == selector

    return any(
        any(map(covers, rule.get("to", ())))
        for rule in policy["spec"].get("egress", ())
        if "ports" not in rule or {"protocol": "UDP", "port": port} in rule["ports"]
    )


def ip_family(survey: Survey) -> Iterator[Finding]:
    hosts: dict[tuple[str, str], str] = {}
    for server, variables in _LISTENERS.items():
        for deployment in survey.parts(server, "Deployment"):
            container = deployment["spec"]["template"]["spec"]["containers"][0]
            maps = [
                survey.cluster.find("configmap", source["configMapRef"]["name"], NAMESPACES[server])
                for source in container.get("envFrom", ())
                if "configMapRef" in source
            ]
            given = read_environment(container, maps)
            hosts |= {(server, name): given.get(name, "") for name in variables}
    if not hosts:
        return
    pods = [pod for server in _LISTENERS for pod in survey.parts(server, "Pod")]
    addresses = [pod["status"].get("podIP", "") for pod in pods]
    yield judge_listeners(
        hosts, [*addresses, survey.cluster.find("service", "kubernetes")["spec"]["clusterIP"]]
    )


def read_environment(container: Object, config_maps: Sequence[Object]) -> dict[str, str]:
    """Merge a container's variables as a kubelet does: `env` overrides the ConfigMaps."""
    merged = {key: value for item in config_maps for key, value in item.get("data", {}).items()}
    return merged | {entry["name"]: entry.get("value", "") for entry in container.get("env", ())}


def judge_listeners(hosts: Mapping[tuple[str, str], str], addresses: Sequence[str]) -> Finding:
    """`hosts` has each server's variables. `addresses` are the first ones of its pods and of a Service."""
    if not any(":" in address for address in addresses):
        return ok("the cluster's first IP family is IPv4")
    if wrong := [key for key, host in hosts.items() if re.fullmatch("[0-9.]+", host)]:
        return fail(
            f"the cluster is IPv6-first, and IPv4 is all that {join_first(s for s, _ in wrong)} listen on",
            f"take {join_first(name for _, name in wrong)} out of {SETTINGS}, or set it to ::, and {APPLY}",
        )
    return ok("the cluster is IPv6-first, and the servers listen on IPv6")


def mesh(survey: Survey) -> Iterator[Finding]:
    """Ask the API server what it would make of a job's pod, which finds any mesh and creates nothing."""
    if not survey.cluster.items("mutatingwebhookconfigurations"):
        yield ok("no webhook changes pods")
        return
    pod, findings = build_trial_pod(survey.settings), []
    for namespace in choose_namespaces(survey.tenant_namespaces):
        arguments = ("create", f"--namespace={namespace}", "--dry-run=server", "--validate=false")
        try:
            made = json.loads(survey.cluster.run(*arguments, "--output=json", "-f-", data=json.dumps(pod)))
        except Error as error:
            findings.append(judge_refused_pod(namespace, error.message))
        else:
            findings.append(judge_admitted_pod(namespace, made))
    faults = [finding for finding in findings if finding.status != "ok"]
    yield from faults or findings[:1] or [not_checked("there is no tenant", "see the tenants' check")]


def choose_namespaces(tenants: Sequence[Object]) -> list[str]:
    """Choose one namespace of each set that a webhook could tell apart by more than their names."""

    def marks(metadata: Object) -> frozenset[tuple[str, str]]:
        pairs = [*metadata.get("labels", {}).items(), *metadata.get("annotations", {}).items()]
        own = ("kubernetes.io/metadata.name", f"{names.GROUP}/", "openshift.io/sa.")
        return frozenset((key, value) for key, value in pairs if not key.startswith(own))

    return list({marks(metadata): metadata["name"] for metadata in tenants}.values())[:_MOST_DRY_RUNS]


def build_trial_pod(settings: SettingsReport) -> Object:
    """Build as much of a job's pod as webhooks look at. It asks for nothing, so as to fit the quota."""
    container = {
        "name": job_pods.CONTAINER,
        "image": "doctor",
        "resources": {"limits": {"cpu": "0", "memory": "0"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    metadata = {
        "generateName": "doctor-",
        "labels": {**settings.pod_labels, names.JOB_LABEL: "doctor"},
        "annotations": dict(settings.pod_annotations),
    }
    spec = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def judge_admitted_pod(namespace: str, pod: Object) -> Finding:
    containers = (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ()))
    if added := {container["name"] for container in containers} - {job_pods.CONTAINER}:
        return warn(
            f"a webhook adds {join_first(added)} to jobs' pods in {namespace}, where the NetworkPolicy keeps"
            " a sidecar from its control plane",
            _MESH_FIX,
        )
    return ok("no webhook adds a container to jobs' pods")


def judge_refused_pod(namespace: str, message: str) -> Finding:
    """Judge by Kubernetes' own words. The trial pod meets the Pod Security Standard unless it is changed."""
    if "violates PodSecurity" in message:
        return fail(
            f"a webhook changes jobs' pods in {namespace} so that they are refused: {message}", _MESH_FIX
        )
    return not_checked(f"a trial pod in {namespace} was refused: {message}", "--job tries a real one")
