"""A job and a sweep cannot share a name, by whichever route they are written."""

import json

import pytest

from paddle_core import names
from tests.support.waiting import eventually


def manifest(name, sweep=None):
    spec = {"suspend": True, "trainer": {"entrypoint": "true"}} | (
        {"sweep": {"name": sweep}} if sweep else {}
    )
    return {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": {"name": name}, "spec": spec}


def create(user, *jobs):
    if jobs[1:]:
        return user.request("POST", "/paddle/v1/jobs", {"kind": "List", "items": list(jobs)})
    return user.request("POST", names.jobs_path(user.name), jobs[0])


@pytest.fixture(scope="module")
def user(new_user):
    user = new_user()
    assert create(user, manifest("lr-1", "lr"), manifest("plain")).status == 201
    return user


@pytest.mark.parametrize(
    ("jobs", "words"),
    [
        ([manifest("lr")], 'a sweep is named "lr"'),
        ([manifest("other"), manifest("lr")], 'a sweep is named "lr"'),
        ([manifest("a-1", "a"), manifest("a")], 'a sweep is named "a"'),
        ([manifest("plain-1", "plain")], 'a job is named "plain"'),
    ],
)
def test_a_shared_name_is_refused(user, jobs, words):
    answer = create(user, *jobs)
    assert (answer.status, words in answer.json["message"]) == (422, True)


def test_a_trial_may_join_a_sweep_but_not_be_moved_to_a_jobs_name(user):
    assert create(user, manifest("lr-2", "lr")).status == 201
    patch = json.dumps({"spec": {"sweep": {"name": "plain"}}})
    result = user.kubectl("patch", "tj", "lr-2", "--type=merge", "-p", patch, check=False)
    assert 'a job is named "plain"' in result.stderr


def test_a_name_is_taken_as_soon_as_its_sweep_exists_and_free_as_soon_as_it_is_gone(user):
    for name in ("x", "y", "z"):
        assert create(user, manifest(f"{name}-1", name)).status == 201
        assert create(user, manifest(name)).status == 422
        assert user.request("DELETE", names.jobs_path(user.name, f"{name}-1")).status == 200
        eventually(
            lambda name=name: user.request("GET", names.jobs_path(user.name, f"{name}-1")).status == 404
        )
        assert create(user, manifest(name)).status == 201
