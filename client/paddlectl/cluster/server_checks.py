"""The checks of the cluster and of the servers in it."""

import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from paddle_core import names
from paddlecloud.connection import Object
from paddlectl.cluster import rbac_check
from paddlectl.cluster.findings import APPLY, Finding, fail, join_first, ok, warn
from paddlectl.cluster.node_facts import is_ready
from paddlectl.cluster.survey import CONTROLLER, NAMESPACES, PROXY, Survey

_OLDEST_VERSION = (1, 30)
# The leader renews its lease every 2 s.
_RENEWAL_SECONDS = 3
# This has a fix for some words in Kubernetes' own reasons and messages for a pod that has not started.
_FIXES = {
    "ImagePull": "set the image in k8s/site/kustomization.yaml to one that the nodes can pull",
    "PersistentVolumeClaim": "see the storage check",
}


def version(survey: Survey) -> Iterator[Finding]:
    found = survey.cluster.json("get", "--raw=/version")["gitVersion"]
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < _OLDEST_VERSION:
        yield fail(f"Kubernetes {found} is too old", "upgrade it to {}.{} or later".format(*_OLDEST_VERSION))
    else:
        yield ok(f"Kubernetes {found} at {survey.cluster.server}")


def crd(survey: Survey) -> Iterator[Finding]:
    wanted = next(item for item in survey.shipped if item["metadata"]["name"] == names.JOBS)
    if not (found := survey.cluster.find("customresourcedefinition", names.JOBS)):
        yield fail("TrainingJob is not defined", APPLY)
    elif "deletionTimestamp" in found["metadata"]:
        yield fail("TrainingJob is being deleted", f"let the controller finish with the jobs, then {APPLY}")
    elif places := list(_differences(wanted["spec"]["versions"], found["spec"]["versions"], "")):
        yield fail(f"TrainingJob differs from this release's at {join_first(places)}", APPLY)
    else:
        yield ok("TrainingJob is as this release defines it")


def _differences(wanted: Any, found: Any, place: str) -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(found, dict):
        # Kubernetes 1.30 drops selectableFields, and the proxy works without them.
        for key in (wanted.keys() | found.keys()) - {"selectableFields"}:
            inner = f"{place}.{key}" if key not in ("schema", "openAPIV3Schema", "properties") else place
            yield from _differences(wanted.get(key), found.get(key), inner)
    elif isinstance(wanted, list) and isinstance(found, list) and len(wanted) == len(found):
        for pair in zip(wanted, found, strict=True):
            yield from _differences(pair[0], pair[1], place)
    # The API server leaves out some fields that hold their default of 0 or false.
    elif wanted != found and (wanted or found is not None):
        yield place or "its versions"


def rbac(survey: Survey) -> Iterator[Finding]:
    def namespaces() -> list[Object]:
        return [
            item["metadata"]
            for item in survey.cluster.items("namespaces", f"--selector={names.TENANT_LABEL}")
        ]

    before = namespaces()
    live = survey.cluster.items("clusterroles,clusterrolebindings,roles,rolebindings", "--all-namespaces")
    # A tenant that is being removed loses its bindings at a moment of Kubernetes' choosing.
    tenants = [item["name"] for item in namespaces() if "deletionTimestamp" not in item]
    leaving = {item["name"] for item in before}.difference(tenants)
    staying = [item for item in live if item["metadata"].get("namespace") not in leaving]
    yield from rbac_check.compare(survey.shipped, staying, tenants)


def controller(survey: Survey) -> Iterator[Finding]:
    def lease() -> Object:
        return dict(survey.cluster.find("lease", CONTROLLER, NAMESPACES[CONTROLLER]).get("spec", {}))

    first = lease()
    leading = bool(first.get("holderIdentity"))
    if leading and abs(time.time() - datetime.fromisoformat(first["renewTime"]).timestamp()) > 5:
        # Either it has stopped, or its clock is not ours.
        time.sleep(_RENEWAL_SECONDS)
        leading = lease() != first
    if leading:
        yield ok(f"{first['holderIdentity']} leads")
    else:
        yield fail(
            "no controller leads, so no job starts and no account is set up",
            f"see `kubectl logs -n {NAMESPACES[CONTROLLER]} deployment/{CONTROLLER}`, or {APPLY}",
        )
    for deployment in survey.parts(CONTROLLER, "Deployment"):
        yield from replicas(deployment, survey.parts(CONTROLLER, "Pod"))


def proxy(survey: Survey) -> Iterator[Finding]:
    if not (deployments := survey.parts(PROXY, "Deployment")):
        yield warn(f"there is no Deployment {PROXY}", f"unless you run it outside the cluster, {APPLY}")
    for deployment in deployments:
        yield from replicas(deployment, survey.parts(PROXY, "Pod"))


def replicas(deployment: Object, pods: list[Object]) -> Iterator[Finding]:
    where, name = f"-n {deployment['metadata']['namespace']}", deployment["metadata"]["name"]
    wanted, ready = deployment["spec"]["replicas"], [pod for pod in pods if is_ready(pod)]
    waiting = [pod for pod in pods if not is_ready(pod) and pod["status"].get("phase") != "Failed"]
    count = f"{len(ready)} of {wanted} replicas are ready"
    level = warn if ready else fail
    if waiting:
        pod, why = waiting[0]["metadata"]["name"], _why_not_ready(waiting[0])
        fix = next((fix for word, fix in _FIXES.items() if word in why), None)
        yield level(f"{count}; {pod}: {why}", fix or f"see `kubectl describe pod {where} {pod}`, and its log")
    elif len(ready) < wanted:
        yield level(count, f"see `kubectl describe replicaset {where}` for why pods are not made")
    elif wanted < 2:
        yield level(f"{count}, and none to spare", f"`kubectl scale {where} deployment/{name} --replicas=2`")
    elif len(used := {pod["spec"]["nodeName"] for pod in ready}) < 2:
        fix = f"with a second node, `kubectl rollout restart {where} deployment/{name}`"
        yield warn(f"{count}, all on the node {used.pop()}", fix)
    else:
        yield ok(f"{count}, on {len(used)} nodes")


def _why_not_ready(pod: Object) -> str:
    status = pod["status"]
    reasons = [
        entry["state"].get("waiting", {}).get("reason") for entry in status.get("containerStatuses", ())
    ]
    reasons += [entry.get("message") for entry in status.get("conditions", ()) if entry["status"] != "True"]
    return str(next(filter(None, reasons), "not started"))
