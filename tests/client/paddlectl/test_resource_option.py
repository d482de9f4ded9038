"""`--resource`, for `submit` and for `admin quota set`."""

import pytest

from paddlecloud import Invalid
from paddlecloud.jobs import overrides
from paddlecloud.jobs.drafts import Draft
from paddlecloud.jobs.overrides import Overrides
from tests.support import policies
from tests.support.apis import refusal
from tests.support.jobs import job

LIMITS = """format: 1
default:
  job: {resources: {amd.com/gpu: 8, ephemeral-storage: 1Ti}}
  quota: {resources: {ephemeral-storage: 2Ti}}
"""


@pytest.fixture(scope="module")
def _listed(admin):
    with policies.limited(admin, LIMITS):
        yield


def test_an_argument_replaces_the_files_amount_and_zero_removes_it():
    written = {"requests": {"amd.com/gpu": 1, "rdma/hca": 1}, "limits": {"rdma/hca": 1}}
    draft = Draft.of(job("j", trainer={"resources": written}))
    draft = overrides.apply(Overrides(resources={"amd.com/gpu": "2", "rdma/hca": "0"}), draft)
    assert draft.get("spec", "trainer", "resources", "limits") == {"amd.com/gpu": 2}
    assert not draft.get("spec", "trainer", "resources", "requests")


@pytest.mark.parametrize(
    "arguments",
    [
        {"resources": ["amd.com/gpu=2"]},
        {"resources": {1: 1}},
        {"resources": {"nvidia.com/gpu": 1}, "gpus": 2},
    ],
)
def test_a_mistaken_argument_is_named(arguments):
    with pytest.raises(Invalid) as caught:
        overrides.apply(Overrides(**arguments), Draft.of(job("j")))
    assert [problem.argument for problem in caught.value.problems] == ["resources"]


@pytest.mark.heavy
@pytest.mark.usefixtures("_listed")
@pytest.mark.parametrize(
    ("amount", "code", "words"),
    [
        ("amd.com/gpu=2", 0, "amd.com/gpu: 2"),
        ("amd.com/gpu", 2, "as NAME=AMOUNT"),
        ("amd.com/gpu=9", 1, "--resource amd.com/gpu: 9 is over this namespace's limit of 8"),
        ("amd.com/gpus=1", 1, 'did you mean "amd.com/gpu"?'),
        ("disk=1Gi", 1, "--resource disk: unknown resource"),
        ("rdma/hca=1", 1, 'job.resources["rdma/hca"]'),
    ],
)
def test_submit_checks_a_resource_and_names_it(alice, amount, code, words):
    result = alice.paddlectl("submit", "-e", "true", "--dry-run", "--resource", amount, check=False)
    assert result.returncode == code and words in result.stdout + result.stderr


@pytest.mark.heavy
@pytest.mark.usefixtures("_listed")
def test_caps_are_set_one_by_one_and_shown_with_the_defaults(admin):
    def change(amount):
        return admin.paddlectl("admin", "quota", "set", "bob", "--resource", amount, check=False)

    rows = [line.split() for line in change("amd.com/gpu=4").stdout.splitlines()]
    assert rows[-2:] == [["amd.com/gpu", "4", "own"], ["ephemeral-storage", "2Ti", "default"]]
    assert 'does not list it; did you mean "amd.com/gpu"?' in change("amd.com/gpus=4").stderr
    assert 'amd.com/gpu: "1.5" is not a whole number' in change("amd.com/gpu=1.5").stderr
    path = "/paddle/v1/quotas/bob"
    assert admin.request("GET", path).json["own"] == {"resources": {"amd.com/gpu": 4, "amd.com/gpus": 4}}
    for body in ({"resources": 4}, {"resources": {"amd.com/gpu": [4]}}):
        assert "must" in refusal(admin.request("PATCH", path, body), 400)
    assert admin.request("PATCH", path, {"resources": None}).json["own"] == {}
