"""Renders k8s/ with kubectl, and reads the result as a kubelet would."""

import re

import yaml


def render(cluster, folder):
    return list(yaml.load_all(cluster.kubectl("kustomize", folder).stdout, yaml.CSafeLoader))


def find(objects, kind, name):
    (item,) = (item for item in objects if (item["kind"], item["metadata"]["name"]) == (kind, name))
    return item


def container(objects, deployment):
    (found,) = find(objects, "Deployment", deployment)["spec"]["template"]["spec"]["containers"]
    return found


def environment(objects, deployment):
    namespace = find(objects, "Deployment", deployment)["metadata"]["namespace"]
    own = [item for item in objects if item["metadata"].get("namespace") == namespace]
    spec = container(objects, deployment)
    variables = dict(find(own, "ConfigMap", spec["envFrom"][0]["configMapRef"]["name"])["data"])
    for variable in spec["env"]:
        variables[variable["name"]] = expand(variable["value"], variables)
    return variables


def expand(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], text)


def assert_accepted(cluster, objects):
    """The API server takes every object with no warning, and stores none."""
    listing = {"apiVersion": "v1", "kind": "List", "items": objects}
    options = ("--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors")
    assert cluster.kubectl("apply", *options, "-f-", input=listing).stdout.count("\n") == len(objects)
