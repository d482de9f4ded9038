"""Every route that writes a job records who used it, and none lets a user write the record."""

import pytest
import yaml

from paddle_core import job_attribution
from paddle_core.job_attribution import CHANGED_BY, KILLED_BY, SUBMITTED_BY
from tests.proxy.kube.test_writes import CHANGES, apply, merge, post
from tests.support.apis import APPLY, JSON_PATCH, MERGE, create, idle, jobs_path, stored
from tests.support.waiting import eventually

FORGED = {"annotations": dict.fromkeys(job_attribution.ANNOTATIONS, "someone-else")}


def submit(person, _, manifest):
    return person.request("POST", "/paddle/v1/jobs", manifest)


def annotations(person, name):
    return stored(person, name)["metadata"]["annotations"]


@pytest.mark.parametrize("write", [post, apply, submit])
def test_each_route_records_the_submitter_whatever_the_manifest_says(user, name, write):
    assert write(user, name, idle(name, metadata=FORGED)).status == 201
    assert annotations(user, name) == {SUBMITTED_BY: user.name}


@pytest.mark.parametrize("write", CHANGES)
def test_each_route_records_a_change_and_a_kill_and_keeps_the_submitted_spec(user, name, write):
    submitted = job_attribution.submitted_spec(create(user, name))
    assert write(user, name, idle(name, passes=3, metadata=FORGED)).status == 200
    assert annotations(user, name)[CHANGED_BY] == user.name
    assert KILLED_BY not in annotations(user, name)
    assert write(user, name, idle(name, passes=3, kill=True, metadata=FORGED)).status == 200
    assert annotations(user, name)[KILLED_BY] == annotations(user, name)[SUBMITTED_BY] == user.name
    assert "someone-else" not in annotations(user, name).values()
    assert job_attribution.submitted_spec(stored(user, name)) == submitted


def test_a_scale_by_someone_else_is_theirs(user, admin, name):
    create(user, name)
    path = f"{jobs_path(user.namespace, name)}/scale"
    assert admin.request("PATCH", path, {"spec": {"replicas": 2}}, MERGE).status == 200
    recorded = annotations(user, name)
    assert (recorded[SUBMITTED_BY], recorded[CHANGED_BY]) == (user.name, admin.name)


@pytest.mark.parametrize(
    ("patch", "kind"),
    [
        ({"metadata": {"annotations": None}}, MERGE),
        ([{"op": "remove", "path": "/metadata/annotations"}], JSON_PATCH),
    ],
)
def test_removing_all_annotations_removes_only_the_users_own(user, name, patch, kind):
    create(user, name, metadata={"annotations": {"note": "mine"}})
    response = user.request("PATCH", jobs_path(user.namespace, name), patch, kind)
    assert "is recorded by the cluster" in response.headers["Warning"]
    assert "note" not in annotations(user, name)
    assert annotations(user, name)[SUBMITTED_BY] == user.name


def test_the_records_cause_no_conflict_between_field_managers_and_hide_none(user, admin, name):
    def apply_as(person, manager, manifest):
        path = f"{jobs_path(user.namespace, name)}?fieldManager={manager}"
        return person.request("PATCH", path, yaml.safe_dump(manifest), APPLY).status

    assert apply_as(user, "first", idle(name, passes=2)) == 201
    assert apply_as(user, "first", idle(name, passes=3)) == 200
    assert apply_as(admin, "second", idle(name, passes=3, priority="low")) == 200
    assert annotations(user, name)[CHANGED_BY] == admin.name
    assert apply_as(admin, "second", idle(name, passes=4, priority="low")) == 409


@pytest.mark.parametrize("write", CHANGES)
def test_a_write_that_changes_nothing_records_nothing(user, name, write):
    create(user, name)
    assert write(user, name, idle(name)).status == 200
    assert annotations(user, name) == {SUBMITTED_BY: user.name}


def test_a_saved_job_can_be_applied_and_created_again(user, name, tmp_path):
    file = tmp_path / "job.yaml"
    file.write_text(yaml.safe_dump(idle(name)))
    user.kubectl("apply", "-f", file)
    merge(user, name, {"spec": {"passes": 2}})
    assert "unchanged" in user.kubectl("apply", "-f", file).stdout
    eventually(lambda: stored(user, name).get("status", {}).get("phase") == "Suspended")
    saved = yaml.safe_load(user.kubectl("get", "tj", name, "-o", "yaml").stdout)
    del saved["metadata"]["resourceVersion"]
    file.write_text(yaml.safe_dump(saved))
    user.kubectl("apply", "-f", file)
    user.kubectl("delete", "tj", name)
    user.kubectl("create", "-f", file)
    assert job_attribution.ANNOTATIONS & annotations(user, name).keys() == {SUBMITTED_BY}
