"""What the proxy accepts in `spec.after`, from paddlectl and from kubectl."""

import json

import pytest
import yaml

from paddle_core import names
from tests.support.apis import MERGE
from tests.support.jobs import job


@pytest.fixture(scope="module")
def user(new_user):
    person = new_user("pipes")
    trial = job("lr-1", suspend=True, sweep={"name": "lr"})
    for manifest in (job("first", suspend=True), trial, job("second", suspend=True, after=["first", "lr"])):
        assert create(person, manifest).status == 201
    return person


def create(user, manifest):
    return user.request("POST", names.jobs_path(user.namespace), manifest)


def change(user, name, **spec):
    return user.request("PATCH", names.jobs_path(user.namespace, name), {"spec": spec}, MERGE)


def test_an_unknown_name_is_refused_with_its_place_in_the_list(user):
    response = create(user, job("typo", after=["first", "secnod"]))
    assert response.status == 422
    assert 'spec.after[1]: no job or sweep is named "secnod"' in response.json["message"]


def test_a_job_of_another_namespace_is_unknown(user, alice):
    assert create(alice, job("neighbour", after=["second"])).status == 422


@pytest.mark.parametrize(
    ("manifest", "cycle"),
    [
        (job("own", after=["own"]), "own -> own"),
        (job("lr-2", after=["lr"], sweep={"name": "lr"}), "lr-2 -> lr -> lr-2"),
        (job("lr-2", after=["second"], sweep={"name": "lr"}), "lr-2 -> second -> lr -> lr-2"),
    ],
)
def test_a_new_job_cannot_close_a_cycle(user, manifest, cycle):
    response = create(user, manifest)
    assert response.status == 422
    assert f"would wait for each other for ever: {cycle}" in response.json["message"]


def test_an_edit_cannot_close_a_cycle(user):
    assert "first -> second -> first" in change(user, "first", after=["second"]).json["message"]
    assert "second -> lr -> second" in change(user, "second", sweep={"name": "lr"}).json["message"]


def test_a_job_can_be_killed_after_what_it_waits_for_is_gone(user):
    for manifest in (job("doomed", suspend=True), job("orphan", suspend=True, after=["doomed"])):
        assert create(user, manifest).status == 201
    user.paddlectl("delete", "doomed")
    assert change(user, "orphan", kill=True).status == 200


def test_the_jobs_of_one_submit_may_name_each_other_in_any_order(user, tmp_path, api_audit):
    jobs = [job("c", after=["b"]), job("b", after=["a"]), job("a", suspend=True)]
    (tmp_path / "jobs.yaml").write_text(yaml.safe_dump_all(jobs))
    user.paddlectl("submit", "-f", tmp_path / "jobs.yaml", "--dry-run")
    printed = user.paddlectl("submit", "-f", tmp_path / "jobs.yaml").stdout
    assert [line.split()[1] for line in printed.splitlines()] == ["c", "b", "a"]
    created = [
        event["objectRef"]["name"]
        for event in api_audit.events()
        if event["verb"] == "create"
        and event["objectRef"]["resource"] == "trainingjobs"
        and "dryRun" not in event["requestURI"]
    ]
    assert created == ["a", "b", "c"]


def test_a_cycle_in_one_submit_creates_nothing(user, tmp_path):
    jobs = [job("free"), job("x", after=["z"]), job("z", after=["x"])]
    (tmp_path / "jobs.yaml").write_text(yaml.safe_dump_all(jobs))
    result = user.paddlectl("submit", "-f", tmp_path / "jobs.yaml", check=False)
    assert result.returncode and "x -> z -> x" in result.stderr and "jobs.yaml:" in result.stderr
    stored = json.loads(user.paddlectl("get", "jobs", "-o", "json").stdout)
    assert not {"free", "x", "z"} & {item["metadata"]["name"] for item in stored["items"]}
