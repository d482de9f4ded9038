"""An existing claim as the shared volume, on a cluster of its own and with the controller's own role."""

import itertools
import subprocess
import sys

import pytest

from paddle_controller.base import existing_claims
from paddle_controller.base.volumes import Volume
from paddle_core.kube.api import Api
from paddle_core.kube.cluster_credentials import Credentials
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.support import rendered_sites, site_settings
from tests.support.node_sandboxes import user_maker
from tests.support.people import Person
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

MERGE = {"Content-Type": "application/merge-patch+json"}
CSI = {"csi": {"driver": "files.example.com", "volumeHandle": "one"}}


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("claims"), nodes=NodeSettings(count=1), report=print) as sandbox:
        yield Person.of(sandbox, "cluster")


def kubeconfig(operator):
    return operator.sandbox.folder.secret("paddle-controller.kubeconfig")


def read(operator, path):
    return operator.request("GET", f"/api/v1/{path}").json


def make_claim(operator, name, **fields):
    size = {"storage": "1Gi"}
    spec = {"accessModes": ["ReadWriteMany"], "persistentVolumeReclaimPolicy": "Retain", "capacity": size}
    spec |= fields
    claim = {"accessModes": spec["accessModes"], "volumeName": name, "resources": {"requests": size}}
    for path, body, phase in (
        ("persistentvolumes", spec, "Available"),
        ("namespaces/default/persistentvolumeclaims", claim, "Bound"),
    ):
        response = operator.request("POST", f"/api/v1/{path}", {"metadata": {"name": name}, "spec": body})
        assert response.status == 201, response.body
        await_phase(operator, f"{path}/{name}", phase)


def await_phase(operator, path, phase):
    polls = itertools.count(1)

    def has_phase():
        # Any change makes Kubernetes' binder look again, which it otherwise does only every 15 s. Changes
        # come ever more rarely, so that they cannot keep beating a slow binder's own write.
        if (count := next(polls)) in (8, 32, 128):
            patch = {"metadata": {"annotations": {"polls": str(count)}}}
            operator.request("PATCH", f"/api/v1/{path}", patch, headers=MERGE)
        return read(operator, path)["status"]["phase"] == phase

    eventually(has_phase, timeout=120)


async def resolve(operator, name, *options, read_only=False):
    volume = Volume.read(f"claim://default/{name}/ml").with_mount_options(options)
    async with Api(Credentials(kubeconfig(operator)), "test") as api:
        return await existing_claims.resolve(api, volume, read_only=read_only)


@pytest.mark.parametrize(
    ("name", "fields", "cause"),
    [
        (
            "fleeting",
            CSI | {"persistentVolumeReclaimPolicy": "Delete"},
            "would delete every home; run kubectl",
        ),
        ("disk", CSI | {"accessModes": ["ReadWriteOnce"]}, "is not ReadWriteMany"),
        ("frozen", {"csi": CSI["csi"] | {"readOnly": True}}, "is read-only"),
        ("block", {"fc": {"wwids": ["1"]}}, "is not a CSI, NFS or host path"),
        ("mounted", {"hostPath": {"path": "/srv"}}, "takes no mount options"),
    ],
)
async def test_a_claim_that_cannot_hold_the_homes_is_refused(operator, name, fields, cause):
    make_claim(operator, name, **fields)
    with pytest.raises(existing_claims.ClaimError, match=f"the claim default/{name} cannot be used.*{cause}"):
        await resolve(operator, name, "noatime")


async def test_a_copy_has_the_source_mount_options_and_node_affinity(operator):
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
    fields = CSI | {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    make_claim(operator, "zonal", **fields, mountOptions=["hard"])
    location = (await resolve(operator, "zonal", "noatime")).locate("public", "copy", read_only=True)
    assert location.spec == fields | {"accessModes": ["ReadWriteMany"], "mountOptions": ["hard", "noatime"]}
    assert location.sub_path == "ml/public"


async def test_a_claim_that_is_only_read_may_be_read_only_and_names_its_server(operator):
    make_claim(operator, "images", nfs={"server": "192.0.2.9", "path": "/x"}, accessModes=["ReadOnlyMany"])
    volume = await resolve(operator, "images", read_only=True)
    assert volume.locate("", "copy", read_only=True).spec["accessModes"] == ["ReadOnlyMany"]
    assert list(map(str, volume.server_addresses)) == ["192.0.2.9/32"]


def test_the_controller_names_a_missing_claim_and_exits(operator, tmp_path):
    options = [f"--kubeconfig={kubeconfig(operator)}", f"--storage-dir={tmp_path}", "--volume=claim://a/b"]
    command = [sys.executable, "-m", "paddle_controller", *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 1
    assert result.stderr.endswith("Error: the claim a/b does not exist\n")
    assert "Traceback" not in result.stderr


@pytest.fixture(scope="module")
def site(operator, tmp_path_factory):
    """The claim component's objects, for a claim of which the sandbox's storage is one folder."""
    storage = operator.sandbox.folder.storage
    make_claim(operator, "lab", hostPath={"path": str(storage.parent)})
    settings = {"CLAIM_NAMESPACE": "default", "CLAIM_NAME": "lab", "STORAGE_PATH": f"/{storage.name}"}
    folder = site_settings.site(tmp_path_factory.mktemp("site"), ["claim"], **settings)
    return rendered_sites.render(operator, folder)


def test_both_servers_claims_are_bound_to_copies(operator, site):
    _, *arguments = rendered_sites.container(site, "paddle-server-volumes")["command"]
    command = [sys.executable, *arguments, f"--kubeconfig={kubeconfig(operator)}"]
    with subprocess.Popen(command, env=rendered_sites.environment(site, "paddle-server-volumes")) as process:
        try:
            for claim in (item for item in site if item["kind"] == "PersistentVolumeClaim"):
                volume = f"persistentvolumes/{claim['spec']['volumeName']}"
                eventually(
                    lambda path=volume: read(operator, path)["kind"] == "PersistentVolume", timeout=120
                )
                operator.kubectl("create", "-f-", input=claim)
        finally:
            process.terminate()
    for namespace in ("paddle-system", "paddle-controller"):
        await_phase(operator, f"namespaces/{namespace}/persistentvolumeclaims/paddle-storage", "Bound")
        copy = read(operator, f"persistentvolumes/{namespace}-storage")["spec"]
        assert copy["hostPath"] == read(operator, "persistentvolumes/lab")["spec"]["hostPath"]
        assert copy["persistentVolumeReclaimPolicy"] == "Retain"


def test_a_job_sees_only_its_home_and_the_read_only_public_folder(operator, site, tmp_path):
    sandbox, storage = operator.sandbox, operator.sandbox.folder.storage
    if sandbox.no_nodes_reason:
        pytest.skip(sandbox.no_nodes_reason)
    url = rendered_sites.environment(site, "paddle-controller")["PADDLE_VOLUME"]
    sandbox.start("controller", f"--volume={url}")
    user = user_maker(Person.of(sandbox, "admin"), tmp_path)()
    (storage / "public" / "data").write_text("shared\n")
    (package := tmp_path / "look").mkdir()
    (package / "look.sh").write_text(
        "cd /pfs/main; { ls . home; cat public/data; touch public/new || echo refused; } > $HOME/seen"
    )
    user.paddlectl("submit", package, "-s", "0", "-e", "sh look.sh", "--wait")
    seen = (storage / "home" / user.name / "seen").read_text().split()
    assert seen == [".:", "home", "public", "home:", user.name, "shared", "refused"]
    claims = read(operator, f"namespaces/{user.name}/persistentvolumeclaims")["items"]
    copies = [read(operator, f"persistentvolumes/{claim['spec']['volumeName']}")["spec"] for claim in claims]
    assert {(copy["hostPath"]["path"], copy["persistentVolumeReclaimPolicy"]) for copy in copies} == {
        (str(storage.parent), "Retain")
    }
    assert read(operator, "persistentvolumes/lab")["spec"]["claimRef"]["name"] == "lab"
