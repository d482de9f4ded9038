"""The official Python client works through the proxy."""

import json

import kubernetes
import pytest
from kubernetes import client, dynamic

from tests.support.apis import create, idle, stored
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def api(user):
    with kubernetes.config.new_client_from_config(str(user.kubeconfig)) as made:
        yield made


@pytest.fixture
def where(user):
    return "paddlepaddle.org", "v1", user.namespace, "trainingjobs"


def test_a_job_is_created_changed_listed_and_deleted(api, user, where, name):
    jobs = client.CustomObjectsApi(api)
    jobs.create_namespaced_custom_object(*where, idle(name))
    jobs.patch_namespaced_custom_object(*where, name, {"spec": {"passes": 3}})
    assert jobs.get_namespaced_custom_object_status(*where, name)["spec"]["passes"] == 3
    everywhere = jobs.list_cluster_custom_object("paddlepaddle.org", "v1", "trainingjobs")
    assert name in [job["metadata"]["name"] for job in everywhere["items"]]
    jobs.delete_namespaced_custom_object(*where, name, body=client.V1DeleteOptions(grace_period_seconds=0))
    eventually(lambda: stored(user, name) is None)


def test_a_watch_brings_events(api, user, where, name):
    create(user, name)
    listing = client.CustomObjectsApi(api).list_namespaced_custom_object
    options = {"field_selector": f"metadata.name={name}", "resource_version": "0"}
    events = kubernetes.watch.Watch().stream(listing, *where, **options)
    assert next(events)["object"]["metadata"]["name"] == name
    events.close()


def test_pods_and_logs_are_read(api, user, pod):
    core = client.CoreV1Api(api)
    pod.lines.append("hello")
    assert [one.metadata.name for one in core.list_namespaced_pod(user.namespace).items] == [pod.name]
    assert "hello" in core.read_namespaced_pod_log(pod.name, user.namespace)


def test_discovery_fits_the_clients_models(api):
    assert client.VersionApi(api).get_code().major == "1"
    assert client.CoreApi(api).get_api_versions().versions == ["v1"]
    assert "paddlepaddle.org" in [group.name for group in client.ApisApi(api).get_api_versions().groups]
    assert "pods" in [one.name for one in client.CoreV1Api(api).get_api_resources().resources]


def test_the_dynamic_client_finds_jobs_and_applies_one(api, user, name, tmp_path):
    found = dynamic.DynamicClient(api, cache_file=str(tmp_path / "discovery"))
    jobs = found.resources.get(api_version="paddlepaddle.org/v1", kind="TrainingJob")
    found.server_side_apply(jobs, idle(name), namespace=user.namespace, field_manager="python")
    assert stored(user, name)["spec"] == idle(name)["spec"]


def test_reviews_fit_the_clients_models(api, user):
    reviews = client.AuthorizationV1Api(api)
    attributes = {"verb": "list", "resource": "pods", "namespace": user.namespace}
    assert reviews.create_self_subject_access_review(
        {"spec": {"resourceAttributes": attributes}}
    ).status.allowed
    assert reviews.create_self_subject_rules_review(
        {"spec": {"namespace": user.namespace}}
    ).status.resource_rules
    assert (
        client.AuthenticationV1Api(api).create_self_subject_review({}).status.user_info.username == user.name
    )


def test_a_refusal_is_an_api_exception_with_its_status(api):
    with pytest.raises(client.ApiException) as raised:
        client.CoreV1Api(api).list_namespaced_pod("bob")
    assert (raised.value.status, json.loads(raised.value.body)["reason"]) == (403, "Forbidden")
