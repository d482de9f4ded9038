"""The jobs of one submit are tried together, and then created in the order of the file."""

import pytest

from paddle_core import names
from tests.support.jobs import job


@pytest.fixture(scope="module")
def user(new_user):
    return new_user()


def submit(user, job_names):
    items = [job(name, suspend=True) for name in job_names]
    return user.request("POST", "/paddle/v1/jobs", {"kind": "List", "items": items})


@pytest.mark.heavy
def test_jobs_are_stored_in_the_order_of_the_file(user):
    wanted = [f"ordered-{number}" for number in range(20, 0, -1)]
    created = [item["metadata"] for item in submit(user, wanted).json["items"]]
    assert [metadata["name"] for metadata in created] == wanted
    assert created == sorted(created, key=lambda metadata: int(metadata["resourceVersion"]))


def test_every_taken_name_is_reported_in_order_and_nothing_is_created(user):
    assert submit(user, ["taken-b", "taken-a"]).status == 201
    answer = submit(user, ["new", "taken-b", *(f"new-{number}" for number in range(8)), "taken-a"])
    causes = [cause["message"].split('"')[1] for cause in answer.json["details"]["causes"]]
    assert (answer.status, causes) == (409, ["taken-b", "taken-a"])
    listed = user.request("GET", names.jobs_path(user.namespace)).json["items"]
    assert not [item for item in listed if item["metadata"]["name"].startswith("new")]
