"""docs/aws.md against the template, the components and the sandbox. Nothing here calls AWS."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from paddle_controller import cli as controller
from paddle_controller.base.volumes import Volume
from paddle_core import __version__, manifests
from paddle_core.compute_resources import GPU
from paddle_sandbox import frameworks
from tests.support import rendered_sites

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "aws.md").read_text()
TEMPLATE_FILE = ROOT / "aws" / "cluster.yaml"
# It is large, so it has a venv of its own and `make install` does not wait for it.
CFN_LINT = frameworks.Framework("cfn-lint", ("cfn-lint==1.64.0",))


class TemplateLoader(yaml.CSafeLoader):
    """Reads `!Ref X` as {"Ref": "X"}, and the other functions likewise."""


def construct_function(loader, name, node):
    is_scalar = isinstance(node, yaml.ScalarNode)
    return {name: loader.construct_scalar(node) if is_scalar else loader.construct_sequence(node, deep=True)}


TemplateLoader.add_multi_constructor("!", construct_function)
TEMPLATE = yaml.load(TEMPLATE_FILE.read_text(), TemplateLoader)


def properties(name):
    return TEMPLATE["Resources"][name]["Properties"]


def all_of(kind):
    found = [item["Properties"] for item in TEMPLATE["Resources"].values() if item["Type"] == kind]
    assert found
    return found


def block(heading, language="sh", page=PAGE):
    """The first block of code under a heading."""
    return re.search(rf"(?s)\n## {re.escape(heading)}.*?```{language}\n(.*?)```", page)[1]


def run_shell(script, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env={"PATH": path, "HOME": str(folder), **variables},
        capture_output=True,
        text=True,
        timeout=200,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.heavy
@pytest.mark.timeout(900)
def test_cfn_lint_accepts_the_template_and_would_notice_a_mistake(tmp_path):
    def lint(file):
        program = frameworks.fetch(CFN_LINT, print).with_name("cfn-lint")
        command = [program, "--include-checks=I", "--regions", "us-west-2", "us-east-1", "--", file]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    result = lint(TEMPLATE_FILE)
    assert (result.returncode, result.stdout) == (0, ""), result.stdout + result.stderr
    (broken := tmp_path / "broken.yaml").write_text(TEMPLATE_FILE.read_text().replace("PosixUser", "User"))
    assert "E3002" in lint(broken).stdout


def test_the_page_lists_each_parameter_with_its_default():
    listed = dict(re.findall(r"(?m)^\| `([A-Z][a-z]\w+)` \| (?:`(.*?)` )?\|", PAGE))
    assert listed == {name: str(item.get("Default", "")) for name, item in TEMPLATE["Parameters"].items()}


def test_the_pages_commands_give_the_required_parameters_and_use_each_output():
    first, later = (
        set(re.findall(r"(\w+)=", line)) for line in re.findall("--parameter-overrides (.*)", PAGE)
    )
    assert first == {name for name, item in TEMPLATE["Parameters"].items() if "Default" not in item}
    assert later <= TEMPLATE["Parameters"].keys()
    assert set(re.findall(r"\$\(output (\w+)\)", PAGE)) == TEMPLATE["Outputs"].keys()
    assert set(re.findall(r"--template-file (\S+)", PAGE)) == {TEMPLATE_FILE.relative_to(ROOT).as_posix()}


def test_the_page_pushes_this_releases_tag_and_names_settings_that_exist():
    assert set(re.findall(r'"\$IMAGE:(.*?)"', PAGE)) == {__version__}
    offered = re.findall(r"(\w+)=", (manifests.shipped_folder() / "site" / "settings.env").read_text())
    assert set(re.findall(r"`((?:PADDLE|LOAD|EFS)_\w+)`", PAGE)) <= set(offered)


def test_the_page_uninstalls_as_the_installation_page_does_before_it_deletes_the_stack():
    uninstall = block("Uninstalling", page=(ROOT / "docs" / "install.md").read_text())
    assert f"{uninstall}aws cloudformation delete-stack" in block("7.")


def test_network_policy_is_enforced_before_any_node_starts():
    assert json.loads(properties("VpcCni")["ConfigurationValues"]) == {"enableNetworkPolicy": "true"}
    assert properties("Cluster")["BootstrapSelfManagedAddons"] is False
    for name in ("CpuNodeGroup", "GpuNodeGroup"):
        assert TEMPLATE["Resources"][name]["DependsOn"] == "VpcCni"


def test_no_node_lets_a_pod_use_its_instance_metadata():
    for group in all_of("AWS::EKS::Nodegroup"):
        options = properties(group["LaunchTemplate"]["Id"]["Ref"])["LaunchTemplateData"]["MetadataOptions"]
        assert (options["HttpTokens"], options["HttpPutResponseHopLimit"]) == ("required", 1)


def test_only_the_gpu_nodes_are_tainted_and_with_the_devices_name():
    assert "Taints" not in properties("CpuNodeGroup")
    assert [(item["Key"], item["Effect"]) for item in properties("GpuNodeGroup")["Taints"]] == [
        (GPU, "NO_SCHEDULE")
    ]


def test_the_file_system_is_encrypted_outlives_the_stack_and_belongs_to_the_jobs_user():
    resource = TEMPLATE["Resources"]["FileSystem"]
    assert (resource["DeletionPolicy"], resource["UpdateReplacePolicy"]) == ("RetainExceptOnCreate", "Retain")
    assert resource["Properties"]["Encrypted"] is True
    (uid,) = (str(option.default) for option in controller.main.params if option.name == "uid")
    access_point = properties("AccessPoint")
    assert access_point["PosixUser"] == {"Uid": uid, "Gid": uid}
    assert access_point["RootDirectory"]["CreationInfo"]["OwnerUid"] == uid


def test_every_subnet_with_nodes_has_a_mount_target():
    with_nodes = {subnet["Ref"] for group in all_of("AWS::EKS::Nodegroup") for subnet in group["Subnets"]}
    assert {target["SubnetId"]["Ref"] for target in all_of("AWS::EFS::MountTarget")} == with_nodes


def test_only_the_drivers_role_may_mount_and_only_the_access_point():
    assert {item["Effect"] for item in properties("FileSystem")["FileSystemPolicy"]["Statement"]} == {"Deny"}
    (role,) = (role for role in all_of("AWS::IAM::Role") if "elasticfilesystem" in json.dumps(role).lower())
    ((statement,),) = (policy["PolicyDocument"]["Statement"] for policy in role["Policies"])
    assert statement["Action"] == ["elasticfilesystem:ClientMount", "elasticfilesystem:ClientWrite"]
    assert list(statement["Condition"]["StringEquals"].values()) == [{"GetAtt": "AccessPoint.Arn"}]
    identity, (trust,) = properties("MountIdentity"), role["AssumeRolePolicyDocument"]["Statement"]
    assert list(trust["Condition"]["StringEquals"].values()) == [identity["Namespace"], "efs-csi-node-sa"]
    assert (identity["ServiceAccount"], identity["RoleArn"]) == (
        "efs-csi-node-sa",
        {"GetAtt": "MountRole.Arn"},
    )


@pytest.mark.heavy
def test_the_pages_settings_give_manifests_that_the_api_server_accepts(cluster, tmp_path):
    folder = shutil.copytree(manifests.shipped_folder(), tmp_path / "k8s")
    run_shell(
        f'output() {{ echo "${{!1}}"; }}\n{block("3.")}',
        tmp_path,
        IMAGE="registry.example.org/made-up",
        MY_CIDR="203.0.113.7/32,198.51.100.0/24",
        FileSystemId="fs-1234abcd",
        AccessPointId="fsap-5678abcd",
    )
    objects = rendered_sites.render(cluster, folder)
    rendered_sites.assert_accepted(cluster, objects)

    image = rendered_sites.container(objects, "paddle-proxy")["image"]
    assert image == f"registry.example.org/made-up:{__version__}"
    stored = rendered_sites.find(objects, "PersistentVolume", "paddle-system-storage")["spec"]
    assert (stored["csi"]["volumeHandle"], stored["mountOptions"]) == ("fs-1234abcd:/:fsap-5678abcd", ["iam"])
    variables = rendered_sites.environment(objects, "paddle-controller")
    home = Volume.read(variables["PADDLE_VOLUME"]).locate("home/carol", "", read_only=False).spec
    assert home["csi"]["volumeHandle"] == "fs-1234abcd:/home/carol:fsap-5678abcd"
    assert variables["PADDLE_MOUNT_OPTION"] == "iam"

    service = rendered_sites.find(objects, "Service", "paddle-proxy")
    assert service["spec"]["type"] == "LoadBalancer"
    annotations = {key.partition("/")[2]: value for key, value in service["metadata"]["annotations"].items()}
    seconds = re.search(r"`LOAD_BALANCER_IDLE_SECONDS` \|.* It is (\d+)", PAGE)[1]
    assert annotations["aws-load-balancer-connection-idle-timeout"] == seconds
    port = service["spec"]["ports"][0]["port"]
    assert annotations[f"aws-load-balancer-listener-attributes.TCP-{port}"].endswith(f"seconds={seconds}")
    assert annotations["load-balancer-source-ranges"] == "203.0.113.7/32,198.51.100.0/24"


def test_the_pages_job_learns_the_line_on_three_trainers(farm, tmp_path):
    shutil.copy(farm.new_user("carol").kubeconfig, tmp_path / "carol.kubeconfig")
    shutil.copytree(ROOT / "aws", tmp_path / "aws")
    printed = run_shell(block("5."), tmp_path)
    assert printed.endswith(block("5.", "json"))
    assert json.loads(block("5.", "json")) == {"trainers": 3, "rows": 3000, "weight": 3, "bias": 2}


def test_the_pages_gpu_job_asks_for_a_gpu_on_each_of_the_nodes_that_it_adds(farm, tmp_path):
    shutil.copy(farm.new_user("carol").kubeconfig, tmp_path / "carol.kubeconfig")
    shutil.copytree(ROOT / "aws", tmp_path / "aws")
    command = block("6.").splitlines()[-1].replace("--follow", "--dry-run")
    trainer = yaml.safe_load(run_shell(command, tmp_path))["spec"]["trainer"]
    assert f"GpuNodes={trainer['min-instance']}\n" in block("6.")
    assert int(trainer["resources"]["limits"][GPU]) == 1
