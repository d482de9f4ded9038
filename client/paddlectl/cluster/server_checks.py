"""The checks of the cluster and of the servers in it."""

import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from paddle_core import names
from paddlectl.cluster import rbac_check
from paddlectl.cluster.findings import APPLY, Finding, fail, ok, some, warn
from paddlectl.cluster.surveys import CONTROLLER, NAMESPACES, PROXY, Survey, is_ready
from paddlectl.http_client import Object

_OLDEST = (1, 30)
# The leader renews its lease every 2 s.
_RENEWAL_SECONDS = 3
_CAUSES = {
    "ImagePull": "set the image in k8s/site/kustomization.yaml to one that the nodes can pull",
    "PersistentVolumeClaim": "see the storage check",
}


def version(survey: Survey) -> Iterator[Finding]:
    found = survey.cluster.json("get", "--raw=/version")["gitVersion"]
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < _OLDEST:
        yield fail(f"Kubernetes {found} is too old", "upgrade it to {}.{} or later".format(*_OLDEST))
    else:
        yield ok(f"Kubernetes {found} at {survey.cluster.server}")


def crd(survey: Survey) -> Iterator[Finding]:
    wanted = next(one for one in survey.shipped if one["metadata"]["name"] == names.JOBS)
    if not (found := survey.cluster.find("customresourcedefinition", names.JOBS)):
        yield fail("TrainingJob is not defined", APPLY)
    elif "deletionTimestamp" in found["metadata"]:
        yield fail("TrainingJob is being deleted", f"let the controller finish with the jobs, then {APPLY}")
    elif places := list(_differences(wanted["spec"]["versions"], found["spec"]["versions"], "")):
        yield fail(f"TrainingJob differs from this release's at {some(places)}", APPLY)
    else:
        yield ok("TrainingJob is as this release defines it")


def _differences(wanted: Any, found: Any, place: str) -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(found, dict):
        for key in wanted.keys() | found.keys():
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
            one["metadata"] for one in survey.cluster.items("namespaces", f"--selector={names.TENANT_LABEL}")
        ]

    before = namespaces()
    live = survey.cluster.items("clusterroles,clusterrolebindings,roles,rolebindings", "--all-namespaces")
    # A tenant that is being removed loses its bindings at a moment of Kubernetes' choosing.
    tenants = [one["name"] for one in namespaces() if "deletionTimestamp" not in one]
    leaving = {one["name"] for one in before}.difference(tenants)
    staying = [one for one in live if one["metadata"].get("namespace") not in leaving]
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
        pod, why = waiting[0]["metadata"]["name"], _obstacle(waiting[0])
        fix = next((fix for word, fix in _CAUSES.items() if word in why), None)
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


def _obstacle(pod: Object) -> str:
    status = pod["status"]
    reasons = [one["state"].get("waiting", {}).get("reason") for one in status.get("containerStatuses", ())]
    reasons += [one.get("message") for one in status.get("conditions", ()) if one["status"] != "True"]
    return str(next(filter(None, reasons), "not started"))


def nodes(survey: Survey) -> Iterator[Finding]:
    yield from judge_nodes(survey.cluster.items("nodes"))


def judge_nodes(found: list[Object]) -> Iterator[Finding]:
    ready = [one for one in found if is_ready(one) and not one["spec"].get("unschedulable")]
    fix = "see `kubectl describe nodes`; `kubectl uncordon` a node that is sound"
    if out := [one["metadata"]["name"] for one in found if one not in ready]:
        yield warn(f"not ready, or cordoned: {some(out)}", fix)
    barring = ("NoSchedule", "NoExecute")
    if not ready:
        yield fail("no node can take a pod, so jobs wait", fix if found else "add a node")
    elif all(any(taint["effect"] in barring for taint in one["spec"].get("taints", ())) for one in ready):
        yield warn("every node is tainted", "remove a taint, or allow it under tolerations in limits.yaml")
    else:
        gpus = sum(int(one["status"].get("allocatable", {}).get("nvidia.com/gpu", 0)) for one in ready)
        yield ok(f"{len(ready)} can take pods, with {gpus} GPUs")
