"""Each of kubectl's everyday verbs, in the user's own namespace."""

import dataclasses
import json

import pytest
import yaml

from tests.support.apis import create, idle, jobs_path, stored
from tests.support.waiting import eventually


@pytest.fixture(params=["current", pytest.param("old", marks=pytest.mark.heavy)])
def either(request, user):
    """The user with the server's own kubectl, and with one that is five minor versions older."""
    if request.param == "current":
        return user
    return dataclasses.replace(user, kubectl_binary=request.getfixturevalue("old_kubectl_binary"))


def most(person, name):
    return stored(person, name)["spec"]["trainer"]["max-instance"]


def wider(name, count):
    return idle(name, trainer={"max-instance": count})


def test_a_job_is_created_listed_and_deleted_with_no_complaint(either, name):
    made = either.kubectl("create", "-f", "-", input=idle(name))
    listed = either.kubectl("get", "tj")
    deleted = either.kubectl("delete", "tj", name)
    assert made.stdout == f"trainingjob.paddlepaddle.org/{name} created\n"
    assert name in listed.stdout
    assert stored(either, name) is None
    assert made.stderr + listed.stderr + deleted.stderr == ""


def test_apply_creates_then_changes_nothing_then_configures(either, name):
    outcomes = [either.kubectl("apply", "-f", "-", input=wider(name, n)).stdout.split()[1] for n in (1, 1, 3)]
    assert outcomes == ["created", "unchanged", "configured"]
    assert most(either, name) == 3


def test_server_side_apply_creates_and_keeps_managers_apart(either, name):
    apply = ("apply", "--server-side", "-f", "-")
    either.kubectl(*apply, "--field-manager=one", input=wider(name, 2))
    conflict = either.kubectl(*apply, "--field-manager=two", input=wider(name, 3), check=False)
    assert 'conflict with "one"' in conflict.stderr
    assert most(either, name) == 2
    either.kubectl(*apply, "--field-manager=two", "--force-conflicts", input=wider(name, 3))
    assert most(either, name) == 3


def as_list(*jobs):
    return {"apiVersion": "v1", "kind": "List", "items": list(jobs)}


def as_documents(*jobs):
    return yaml.safe_dump_all(jobs)


@pytest.mark.parametrize("bundle", [as_list, as_documents])
def test_of_several_jobs_in_a_file_the_good_are_stored_and_the_bad_explained(either, name, bundle):
    jobs = idle(f"{name}-a"), idle(f"{name}-b", trainer={"min-instanse": 1}), idle(f"{name}-c")
    result = either.kubectl("apply", "-f", "-", input=bundle(*jobs), check=False)
    assert 'did you mean "min-instance"' in result.stderr
    assert [bool(stored(either, f"{name}-{letter}")) for letter in "abc"] == [True, False, True]


@pytest.mark.parametrize("options", [(), ("--server-side", "--force-conflicts")])
def test_diff_shows_a_change_without_making_it(user, name, options):
    user.kubectl("apply", "-f", "-", input=idle(name))
    result = user.kubectl("diff", *options, "-f", "-", input=wider(name, 5), check=False)
    assert (result.returncode, result.stderr) == (1, "")
    assert "+    max-instance: 5" in result.stdout
    assert most(user, name) == 1


def test_edit_saves_a_good_change_and_explains_a_bad_one(either, name, tmp_path):
    def edit(replacement):
        editor = tmp_path / "editor"
        editor.write_text(f"#!/bin/sh\nsed -i 's/ max-instance: .*/ {replacement}/' \"$1\"\n")
        editor.chmod(0o755)
        environment = {"KUBE_EDITOR": str(editor), "TMPDIR": str(tmp_path)}
        return either.kubectl("edit", "tj", name, env=environment, check=False)

    create(either, name)
    assert edit("max-instance: 4").returncode == 0
    assert "is invalid" in edit("max-instance: 4000").stderr
    assert most(either, name) == 4


@pytest.mark.parametrize("options", [(), ("--force",)])
def test_replace_takes_the_users_own_file(user, name, options):
    create(user, name)
    # As on any cluster, a status written between kubectl's read and its write is a conflict.
    eventually(lambda: user.kubectl("replace", *options, "-f", "-", input=wider(name, 2)))
    assert most(user, name) == 2


@pytest.mark.parametrize(
    ("kind", "patch"),
    [
        ("merge", {"spec": {"trainer": {"max-instance": 6}}}),
        ("json", [{"op": "replace", "path": "/spec/trainer/max-instance", "value": 6}]),
    ],
)
def test_patch_changes_a_job(user, name, kind, patch):
    create(user, name)
    user.kubectl("patch", "tj", name, "--type", kind, "-p", json.dumps(patch))
    assert most(user, name) == 6


def test_a_strategic_patch_is_told_which_type_to_use(user, name):
    create(user, name)
    assert "--type merge" in user.kubectl("patch", "tj", name, "-p", '{"spec":{}}', check=False).stderr


@pytest.mark.parametrize(("verb", "part"), [("label", "labels"), ("annotate", "annotations")])
def test_labels_and_annotations_are_set_and_removed(user, name, verb, part):
    create(user, name)
    user.kubectl(verb, "tj", name, "team=vision")
    assert stored(user, name)["metadata"][part]["team"] == "vision"
    user.kubectl(verb, "tj", name, "team-")
    assert "team" not in stored(user, name)["metadata"].get(part, {})


@pytest.mark.parametrize("verb", [("create",), ("apply",), ("apply", "--server-side")], ids=" ".join)
def test_a_server_dry_run_checks_a_new_job_and_stores_nothing(user, name, verb):
    command = (*verb, "--dry-run=server", "-f", "-")
    assert "(server dry run)" in user.kubectl(*command, input=idle(name)).stdout
    assert "limit of 64" in user.kubectl(*command, input=wider(name, 65), check=False).stderr
    assert stored(user, name) is None


@pytest.mark.parametrize("verb", ["apply", "replace", "delete"])
def test_a_server_dry_run_leaves_a_stored_job_as_it_is(user, name, verb):
    create(user, name)
    result = eventually(lambda: user.kubectl(verb, "--dry-run=server", "-f", "-", input=wider(name, 2)))
    assert "(server dry run)" in result.stdout
    assert most(user, name) == 1
    assert "deletionTimestamp" not in stored(user, name)["metadata"]


def test_the_table_has_useful_columns(either, name):
    create(either, name, trainer={"max-instance": 7}, image="example/trainer:1")
    header, row = either.kubectl("get", "tj", name, "-o", "wide").stdout.splitlines()
    assert {"NAME", "PHASE", "TRAINERS", "MIN", "MAX", "AGE", "IMAGE"} <= set(header.split())
    assert row[header.index("MAX") :].split()[0] == "7"
    assert row[header.index("IMAGE") :].split()[0] == "example/trainer:1"


def test_yaml_output_holds_what_was_written_and_can_be_applied_again(user, name):
    create(user, name)
    text = user.kubectl("get", "tj", name, "-o", "yaml").stdout
    assert yaml.safe_load(text)["spec"] == idle(name)["spec"]
    user.kubectl("create", "-f", "-", input=text.replace(name, f"{name}-copy"))
    assert stored(user, f"{name}-copy")["spec"] == idle(name)["spec"]


def test_a_list_is_selected_sorted_and_paged(user, name, proxy_audit):
    create(user, f"{name}-other")
    for letter, count in zip("abc", (3, 1, 2), strict=True):
        create(user, f"{name}-{letter}", trainer={"max-instance": count}, metadata={"labels": {"set": name}})
    for option, order in (("--sort-by=.spec.trainer.max-instance", "bca"), ("--chunk-size=1", "abc")):
        rows = user.kubectl("get", "tj", "-l", f"set={name}", "--no-headers", option).stdout.splitlines()
        assert [row.split()[0][-1] for row in rows] == list(order)
    assert sum(event["verb"] == "list" for event in proxy_audit.events()) >= 1 + 3


def test_delete_takes_a_selector_and_so_does_a_collection(user, name):
    for letter in "abc":
        create(user, f"{name}-{letter}", metadata={"labels": {name: letter}})
    user.kubectl("delete", "tj", "-l", f"{name}=a")
    assert user.request("DELETE", f"{jobs_path(user.namespace)}?labelSelector={name}%3Db").status == 200
    eventually(lambda: [bool(stored(user, f"{name}-{letter}")) for letter in "abc"] == [False, False, True])


def test_describe_and_events_show_what_happened_to_a_job(either, cluster, name):
    job = create(either, name)
    about = {key: job["metadata"][key] for key in ("name", "namespace", "uid")}
    event = {
        "metadata": {"name": name},
        "involvedObject": about | {"apiVersion": job["apiVersion"], "kind": job["kind"]},
        "message": "something happened",
    }
    assert cluster.request("POST", f"/api/v1/namespaces/{either.namespace}/events", event).status == 201
    for command in (("describe", "tj", name), ("events", "--for", f"tj/{name}"), ("get", "events")):
        assert "something happened" in either.kubectl(*command).stdout


def test_wait_returns_once_its_condition_holds(user, name, proxy_audit):
    create(user, name)
    with user.popen_kubectl("wait", f"tj/{name}", "--for=jsonpath={.metadata.labels.go}=yes") as waiting:
        eventually(lambda: any(event["verb"] == "watch" for event in proxy_audit.events()))
        user.kubectl("label", "tj", name, "go=yes")
        assert waiting.wait() == 0
    assert waiting.lines == [f"trainingjob.paddlepaddle.org/{name} condition met"]


def test_explain_describes_a_field(either):
    text = either.kubectl("explain", "tj.spec.trainer").stdout
    assert "min-instance" in text
    assert "<no description>" not in text


def test_version_is_the_api_servers(either, cluster):
    shown = json.loads(either.kubectl("version", "-o", "json").stdout)["serverVersion"]
    assert shown["gitVersion"] == cluster.request("GET", "/version").json["gitVersion"]


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("get pods", "Running"),
        ("describe pod talker", "main:"),
        ("get quota", "pods: "),
        ("describe quota", "Hard"),
        ("describe namespace {namespace}", "Resource Quotas"),
    ],
)
def test_pods_and_quota_can_be_read(user, pod, command, shown):
    result = user.kubectl(*command.format(namespace=user.namespace).split())
    assert shown in result.stdout
    assert result.stderr == ""


def test_get_all_lists_jobs_and_pods_without_an_error(either, pod, name):
    create(either, name)
    result = either.kubectl("get", "all")
    assert f"pod/{pod.name}" in result.stdout
    assert f"trainingjob.paddlepaddle.org/{name}" in result.stdout
    assert result.stderr == ""


def test_can_i_and_whoami_answer_from_our_policy(either):
    assert either.kubectl("auth", "can-i", "create", "tj").stdout == "yes\n"
    assert either.kubectl("auth", "can-i", "create", "pods", check=False).stdout.startswith("no")
    assert ["Username", either.name] in map(str.split, either.kubectl("auth", "whoami").stdout.splitlines())


@pytest.mark.parametrize("verb", [("create",), ("apply",), ("apply", "--server-side")], ids=" ".join)
def test_all_of_a_jobs_faults_are_shown_at_once(either, name, verb):
    faulty = idle(name, imgae="x", trainer={"resources": {"limits": {"cpu": "1Gi", "memory": "600m"}}})
    errors = either.kubectl(*verb, "-f", "-", input=faulty, check=False).stderr
    for part in ('did you mean "image"', "resources.limits.cpu", "resources.limits.memory"):
        assert part in errors


@pytest.mark.parametrize("verb", [("create",), ("apply", "--server-side")], ids=" ".join)
def test_an_old_spelling_is_stored_with_a_warning(user, name, verb):
    old = idle(name, trainer={"resources": {"limits": {"alpha.kubernetes.io/nvidia-gpu": 1}}})
    result = user.kubectl(*verb, "-f", "-", input=old)
    assert result.stderr.startswith("Warning: ")
    assert 'read as "nvidia.com/gpu"' in result.stderr
    assert stored(user, name)["spec"] == old["spec"]
