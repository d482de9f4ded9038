"""Other resources and the default image in the console's forms."""

import pytest

from paddle_core import limits
from tests.support import policies
from tests.support.apis import stored

pytestmark = pytest.mark.heavy

LIMITS = """format: 1
default:
  job:
    defaultImage: "train:1"
    resources: {amd.com/gpu: 8, nvidia.com/gpu.shared: 1, ephemeral-storage: 1Ti}
  quota: {resources: {amd.com/gpu: 16}}
"""


@pytest.fixture(scope="module", autouse=True)
def _listed(admin):
    with policies.limited(admin, LIMITS):
        yield


def send(surfer, **fields):
    return surfer.post("submit", do="submit", command="true", fewest=1, **fields)


def test_the_form_submits_other_resources_and_leaves_the_image_to_the_default(surfer, user):
    page = surfer.get("submit")
    assert page.value("image") == "" and "amd.com/gpu, ephemeral-storage" in page.content("resources-about")
    assert send(surfer, name="formed", resources="amd.com/gpu=2, ephemeral-storage=5Gi").status == 200
    spec = stored(user, "formed")["spec"]
    assert "image" not in spec
    assert spec["trainer"]["resources"]["limits"] == {"amd.com/gpu": 2, "ephemeral-storage": "5Gi"}


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("amd.com/gpu", "as NAME=AMOUNT"),
        ("amd.com/gpu=1 amd.com/gpu=2", "given twice"),
        ("cpu=2", "a field of its own"),
        ("nvidia.com/gpu.shared=2", "nvidia.com/gpu.shared: 2 is over"),
        ("ephemeral-storage=5", 'ephemeral-storage: 5 is only 5 bytes; did you mean "5Gi"?'),
        ("example.com/envoy=1", "job.resources["),
    ],
)
def test_a_fault_in_a_resource_is_marked_at_its_field(surfer, typed, words):
    page = send(surfer, resources=typed)
    assert (page.status, page.value("resources")) == (422, typed)
    assert words in page.content("resources-about")


def test_the_quota_page_says_what_a_job_may_ask_for(surfer):
    text = surfer.get("quota").text
    assert "ephemeral-storage a worker" in text and "train:1" in text


def test_an_admin_caps_a_resource_unless_another_has_just_done_so(chief, admin, user):
    def save(amount, shown):
        return chief.post(f"admin/users/{user.name}/quota", **{field: amount, f"shown-{field}": shown})

    def caps():
        return limits.parse(policies.live(admin)["limits.yaml"]).of(user.name).quota.resources

    field = "resources.nvidia.com/gpu.shared"
    assert chief.get(f"admin/users/{user.name}").value(field) == ""
    assert "whole number" in save("1.5", "").content(f"{field}-about")
    assert save("0", "").value(field) == "0"
    assert save("3", "").status == 409
    assert caps() == {"amd.com/gpu": 16, "nvidia.com/gpu.shared": 0}
    assert save("", "0").status == 200
    assert caps() == {"amd.com/gpu": 16}
