"""The checks of the nodes and their devices, against the limits and the controller's settings."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from paddle_core import job_images
from paddle_core.compute_resources import GPU
from paddle_core.limits import Limits, matches
from paddle_core.settings_report import SettingsReport
from paddlecloud.connection import Object
from paddlectl.cluster.findings import SETTINGS, Finding, fail, join_first, ok, warn
from paddlectl.cluster.node_facts import Node, is_gpu
from paddlectl.cluster.survey import Survey

_LIMITS = "limits.yaml (`paddlectl admin policy edit --limits`)"
# Each of these labels, with a value that matches, says that a node has a GPU. NVIDIA's GPU Operator,
# Node Feature Discovery, AMD's GPU Operator, GKE, AKS, admins on AWS and Karpenter set them.
_GPU_LABELS = {
    "nvidia.com/gpu.present": "true",
    "feature.node.kubernetes.io/pci-10de.present": "true",
    "feature.node.kubernetes.io/pci-0300_10de.present": "true",
    "feature.node.kubernetes.io/pci-0302_10de.present": "true",
    "feature.node.kubernetes.io/amd-gpu": "true",
    "cloud.google.com/gke-accelerator": "nvidia.*",
    "kubernetes.azure.com/accelerator": "nvidia",
    "k8s.amazonaws.com/accelerator": "nvidia.*",
    "karpenter.k8s.aws/instance-gpu-count": "[1-9].*",
}
# EKS gives a managed node none of those labels. These are EC2's instance types with GPUs.
_EC2_GPU_TYPE = re.compile(r"(p|g|gr)[0-9].*")
# A new node needs about this long to get its driver and its device plugin.
_JOINING_SECONDS = 600
# Networks, virtual machines and the like count these for their own use.
_PLUMBING = re.compile(
    r"vpc\.amazonaws\.com/(?!efa$)|networking\.gke\.io|devices\.(network\.)?kubevirt\.io/|[^/]+\.kubevirt\.io/"
    r"|[^/]+\.openshift\.io/|sgx\.intel\.com/|gpu\.intel\.com/.*monitoring"
)


def nodes(survey: Survey) -> Iterator[Finding]:
    yield from judge_nodes(survey.nodes, survey.tolerations)


def judge_nodes(all_nodes: Sequence[Node], allowed: Collection[str]) -> Iterator[Finding]:
    """`allowed` has the patterns of the taints that some namespace may tolerate."""
    fix = "see `kubectl describe nodes`; `kubectl uncordon` a node that is sound"
    if unusable := [node.name for node in all_nodes if not node.is_usable]:
        yield warn(f"not ready, cordoned, under pressure or leaving: {join_first(unusable)}", fix)
    if not (usable := [node for node in all_nodes if node.is_usable]):
        yield fail("no node can take a pod, so jobs wait", fix if all_nodes else "add a node")
        return
    taking = [node for node in usable if node.takes_jobs(allowed)]
    barred = defaultdict(list)
    for node in (node for node in usable if node.gpus):
        for key in node.barring_taints(allowed, node.devices):
            barred[key].append(node.name)
    for key, names in sorted(barred.items()):
        yield (warn if any(node.gpus for node in taking) else fail)(
            f"no job tolerates the taint {key} on the GPU nodes {join_first(names)}",
            f"taint them only with the device's name and NoSchedule, or list {key} under job.tolerations"
            f" in {_LIMITS}, for jobs to name in spec.tolerations",
        )
    if taking:
        gpus = sum(count for node in taking for count in node.gpus.values())
        only_gpus = all(node.barring_taints(allowed) for node in taking)
        caveat = "; their taints keep off jobs that ask for no device" if only_gpus else ""
        yield ok(f"{len(taking)} can take pods, with {gpus} GPUs{caveat}")
    elif not barred:
        yield warn("every node is tainted", f"remove a taint, or list it under job.tolerations in {_LIMITS}")


def devices(survey: Survey) -> Iterator[Finding]:
    found = [*judge_plugins(survey.nodes, time.time()), *judge_unlisted(survey.nodes, survey.limits)]
    yield from found
    if (absent := find_absent(survey.nodes, survey.limits)) and not survey.settings.autoscale:
        yield warn(
            f"job.resources lists {join_first(absent)}, which no node has",
            f"install its device plugin, or spell it in {_LIMITS} as `kubectl describe nodes` does",
        )
    elif not found:
        counts = Counter[str]()
        for node in survey.job_nodes:
            counts.update({name: node.resources[name] for name in node.devices if not _PLUMBING.match(name)})
        offered = join_first(f"{count} {name}" for name, count in counts.items()) or "no devices"
        yield ok(
            f"the nodes offer {offered}" + (f", and at present no {join_first(absent)}" if absent else "")
        )


def judge_plugins(all_nodes: Sequence[Node], now: float) -> Iterator[Finding]:
    # A node that gives its GPUs to virtual machines offers them under names of its own.
    lacking = [
        node.name
        for node in all_nodes
        if node.is_usable
        and now - node.created > _JOINING_SECONDS
        and _has_gpu_hardware(node)
        and not any(is_gpu(name) or name.startswith("nvidia.com/") for name in node.devices)
    ]
    if lacking:
        yield (warn if any(node.gpus for node in all_nodes) else fail)(
            f"the GPU nodes {join_first(lacking)} offer no GPU",
            "install the vendor's driver and device plugin, and let its DaemonSet tolerate their taints",
        )


def _has_gpu_hardware(node: Node) -> bool:
    instance_type = node.labels.get("node.kubernetes.io/instance-type", "")
    return (
        any(re.fullmatch(pattern, node.labels.get(key, "")) for key, pattern in _GPU_LABELS.items())
        or (node.provider == "aws" and bool(_EC2_GPU_TYPE.fullmatch(instance_type)))
        # A kubelet goes on listing a device, as 0, after its plugin has stopped.
        or any(map(is_gpu, [*node.resources, *(key for key, _ in node.taints)]))
    )


def _listed(limits: Limits) -> set[str]:
    sections = (limits.default, *limits.namespaces.values())
    return {name for section in sections for name, _ in section.job.pod.others}


def judge_unlisted(all_nodes: Sequence[Node], limits: Limits) -> Iterator[Finding]:
    withheld = {name for name, most in limits.default.quota.resources.items() if not most}
    offered = {name for node in all_nodes for name in node.devices if not _PLUMBING.match(name)}
    if unlisted := offered - {GPU} - _listed(limits) - withheld:
        yield warn(
            f"the nodes have {join_first(unlisted)}, which no job may ask for",
            f"list it under job.resources in {_LIMITS}, as in {{{min(unlisted)}: 1}};"
            " to withhold it on purpose, set it to 0 under quota.resources",
        )


def find_absent(all_nodes: Sequence[Node], limits: Limits) -> set[str]:
    present = {name for node in all_nodes for name, count in node.resources.items() if count}
    return _listed(limits) - present


def runtime(survey: Survey) -> Iterator[Finding]:
    yield from judge_runtime(survey.cluster.items("runtimeclasses"), survey.job_nodes, survey.settings)


def judge_runtime(
    classes: list[Object], job_nodes: Sequence[Node], settings: SettingsReport
) -> Iterator[Finding]:
    by_name, chosen = {item["metadata"]["name"]: item for item in classes}, settings.runtime_classes
    for device, name in chosen.items():
        if name not in by_name:
            yield fail(
                f"the RuntimeClass {name} does not exist, so no pod that gets it can be made",
                f"create it, or correct PADDLE_RUNTIME_CLASS in {SETTINGS}",
            )
        elif lacking := _lack_handler(
            by_name[name], [n for n in job_nodes if not device or device in n.devices]
        ):
            yield warn(
                f"the container runtime on {join_first(lacking)} has no handler for {name}",
                f"configure it there, or limit it to one device with PADDLE_RUNTIME_CLASS=DEVICE={name}",
            )
        else:
            yield ok(f"pods{f' that ask for {device}' if device else ''} get the RuntimeClass {name}")
    # k3s has this class on every cluster, with or without GPUs.
    nvidia = by_name.get("nvidia") or next((item for item in classes if item["handler"] == "nvidia"), None)
    uncovered = {
        device
        for node in job_nodes
        for device in node.gpus
        if nvidia and device.startswith("nvidia.com/") and not _lack_handler(nvidia, [node])
    }.difference(chosen)
    if nvidia and uncovered and "" not in chosen:
        name = nvidia["metadata"]["name"]
        entries = " ".join(f"{device}={name}" for device in sorted(uncovered))
        yield warn(
            f"jobs do not get the RuntimeClass {name}, so they see no GPU unless it is the nodes' default",
            f"add {entries} to PADDLE_RUNTIME_CLASS in {SETTINGS}",
        )
    elif not chosen:
        yield ok("jobs use the nodes' default runtime")


def _lack_handler(runtime_class: Object, candidates: Sequence[Node]) -> list[str]:
    selector = runtime_class.get("scheduling", {}).get("nodeSelector", {})
    return [
        node.name
        for node in candidates
        if node.handlers and runtime_class["handler"] not in node.handlers
        if selector.items() <= node.labels.items()
    ]


def autoscaler(survey: Survey) -> Iterator[Finding]:
    cluster, pools = survey.cluster, "nodepools.karpenter.sh"
    # The cluster autoscaler writes this ConfigMap even where the cloud hides its pod, as on GKE and AKS.
    named = "--field-selector=metadata.name=cluster-autoscaler-status"
    found = ["the cluster autoscaler"] if cluster.items("configmaps", "--all-namespaces", named) else []
    if survey.has_kind(pools) and cluster.items(pools):
        found.append("Karpenter")
    yield judge_autoscaler(found, survey.settings)


def judge_autoscaler(found: Sequence[str], settings: SettingsReport) -> Finding:
    who = " and ".join(found)
    if settings.autoscale:
        return ok(f"waiting jobs show their demand to {who or 'any autoscaler, though none was recognized'}")
    if found:
        return warn(
            f"the cluster has {who}, and a waiting job does not make it add nodes",
            f"set PADDLE_AUTOSCALE=true in {SETTINGS}",
        )
    return ok("the cluster has neither the cluster autoscaler nor Karpenter")


def topology(survey: Survey) -> Iterator[Finding]:
    if survey.settings.topology_label and survey.job_nodes:
        yield judge_topology(survey.job_nodes, survey.settings.topology_label)


def judge_topology(job_nodes: Sequence[Node], label: str) -> Finding:
    # A label of the GPUs' own network is often only on their nodes.
    judged = [node for node in job_nodes if node.gpus] or job_nodes
    if lacking := [node.name for node in judged if label not in node.labels]:
        return warn(
            f"{join_first(lacking)} lack the label {label}, so a job's pods are not kept together there",
            f"`kubectl label nodes` them, or correct PADDLE_TOPOLOGY_LABEL in {SETTINGS}",
        )
    return ok(f"{len(judged)} nodes have {len({node.labels[label] for node in judged})} values of {label}")


def image(survey: Survey) -> Iterator[Finding]:
    yield judge_image(survey.limits)


def judge_image(limits: Limits) -> Finding:
    scopes = {"default": limits.default, **limits.namespaces}
    if refusing := [
        name
        for name, scope in scopes.items()
        if scope.job.default_image and not matches(scope.job.default_image, scope.job.images)
    ]:
        return fail(
            f"job.images does not allow the default image under {join_first(refusing)}, so a job there that"
            " names no image is refused",
            f"add the image to job.images, or change job.defaultImage, in {_LIMITS}",
        )
    if default := limits.default.job.default_image:
        return ok(f"a job that names no image gets {default}")
    return warn(
        f"a job that names no image gets {job_images.default(limits.default.job)}, which dates from 2017",
        f"set job.defaultImage under default in {_LIMITS}",
    )
