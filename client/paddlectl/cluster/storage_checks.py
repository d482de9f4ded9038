"""The checks of the shared volume: its CSI driver, its claims, and writing to it."""

import secrets
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from paddle_core import names
from paddlecloud.connection import Object, route
from paddlecloud.errors import Error, Refused, Unreachable
from paddlecloud.storage.copier import SMALL_FILE_BYTES
from paddlecloud.storage.files import Files
from paddlectl.cluster.findings import SETTINGS, Finding, fail, join_first, not_checked, ok, warn
from paddlectl.cluster.node_facts import is_ready
from paddlectl.cluster.survey import NAMESPACES, Survey

CHOWN = "give the volume's top folder to the servers' user (`chown 10000:10000`), and mount it writable"
_WRITE = """
import os, sys, tempfile
try:
    with tempfile.TemporaryFile(dir=os.environ["PADDLE_STORAGE_DIR"], buffering=0) as file:
        file.write(b"doctor")
        os.fsync(file.fileno())
except OSError as error:
    print(error.strerror)
"""


def storage(survey: Survey) -> Iterator[Finding]:
    if drivers := named_drivers(survey.cluster.items("persistentvolumes")):
        nodes = [node.name for node in survey.job_nodes]
        yield from judge_drivers(drivers, survey.cluster.items("csinodes"), nodes)
    for server, namespace in NAMESPACES.items():
        for claim in survey.parts(server, "PersistentVolumeClaim"):
            if claim["status"].get("phase") != "Bound":
                yield fail(
                    f"the claim {claim['metadata']['name']} in {namespace} is not bound",
                    f"delete it and the volume {namespace}-storage and apply k8s/ again; the files stay",
                )
        for pod in (item["metadata"]["name"] for item in survey.parts(server, "Pod") if is_ready(item)):
            output = survey.cluster.run("exec", f"--namespace={namespace}", pod, "--", "python", "-c", _WRITE)
            yield fail(f"{pod} cannot write: {output.strip()}", CHOWN) if output else ok(f"{pod} can write")
    yield _write_through_proxy(survey)


def named_drivers(volumes: list[Object]) -> set[str]:
    """List the CSI drivers of the servers' and the tenants' PersistentVolumes."""
    return {
        volume["spec"]["csi"]["driver"]
        for volume in volumes
        if "csi" in volume["spec"]
        and (
            names.TENANT_LABEL in volume["metadata"].get("labels", {})
            or volume["spec"].get("claimRef", {}).get("namespace") in NAMESPACES.values()
        )
    }


def judge_drivers(drivers: Collection[str], csi_nodes: list[Object], nodes: list[str]) -> Iterator[Finding]:
    """Go by what has registered with each kubelet. A CSIDriver object is optional, and proves nothing."""
    installed = {
        item["metadata"]["name"]: {entry["name"] for entry in item["spec"].get("drivers") or ()}
        for item in csi_nodes
    }
    known = {driver for found in installed.values() for driver in found}
    for driver in sorted(drivers):
        if driver not in known:
            yield fail(
                f"no node has the CSI driver {driver}; they have {join_first(known) or 'none'}",
                f"install it, or correct CEPH_DRIVER, CSI_DRIVER or PADDLE_DATASET in {SETTINGS}",
            )
        elif lacking := [name for name in nodes if driver not in installed.get(name, ())]:
            yield warn(
                f"the CSI driver {driver} does not run on {join_first(lacking)}, so no job can start there",
                "let the driver's DaemonSet select those nodes, and tolerate their taints",
            )
        else:
            yield ok(f"the CSI driver {driver} runs on every node that takes jobs")


def _write_through_proxy(survey: Survey) -> Finding:
    """Make a folder in the caller's home, upload a small and a large file into it, and remove it."""
    name, folder = survey.proxy.me["name"], f".doctor-{secrets.token_hex(4)}"
    files = ("namespaces", name, "files")
    try:
        survey.proxy.call("POST", route(*files, "folder"), query={"path": folder})
        try:
            upload_fault = try_uploads(Files(survey.proxy, name), folder)
        finally:
            survey.proxy.call("DELETE", route(*files), query={"path": folder, "recursive": "true"})
    except (Refused, Unreachable) as error:
        if isinstance(error, Refused) and error.code == 403:
            raise
        return fail(
            f"{name} cannot write in their home: {error.message}",
            f"mount the same volume in both servers; {CHOWN}",
        )
    return upload_fault or ok(f"{name} can write and upload in their home, through the proxy")


def try_uploads(files: Files, folder: str) -> Finding | None:
    """Try both kinds of upload. Moving a file from uploads/ to the home may cross a project quota."""
    with tempfile.TemporaryDirectory() as local:
        try:
            for size in (1, SMALL_FILE_BYTES + 1):
                file = Path(local, str(size))
                file.write_bytes(bytes(size))
                files.upload(file, f"{folder}/")
        except Error as error:
            usage = files.usage()
            if usage.allowed and usage.used + SMALL_FILE_BYTES >= usage.allowed:
                return not_checked("your home has no room for an upload", "raise its quota.storage")
            return fail(
                f"an upload failed: {error.message}",
                "run this release's proxy, which copies across project quotas; keep uploads/ writable; and"
                " let an Ingress pass bodies of any size",
            )
    return None
