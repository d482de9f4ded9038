"""Editing a waiting job's resources."""

from paddle_proxy.console import resources_form
from tests.support.apis import create, stored

MEMORY, CPU = "spec.trainer.resources.limits.memory", "spec.trainer.resources.limits.cpu"
TRAINER = {"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}


def open_form(user, surfer, name):
    create(user, name, trainer=TRAINER)
    path = f"jobs/{user.namespace}/{name}/resources"
    return path, surfer.get(path).fields("resources")


def limits(user, name):
    return stored(user, name)["spec"]["trainer"]["resources"]["limits"]


def test_the_patch_holds_only_the_changed_fields():
    requests = {"requests": {"cpu": 0.5, "rdma/hca": 1}}
    fields = resources_form.list_fields({"trainer": {"resources": requests}, "pserver": TRAINER})
    form = {field.name: field.value for field in fields} | {
        'spec.trainer.resources.requests["rdma/hca"]': "",
        "spec.trainer.max-instance": " 4",
        "spec.pserver.resources.limits.memory": "2Gi",
    }
    assert resources_form.to_patch(fields, form) == {
        "trainer": {"max-instance": 4, "resources": {"requests": {"rdma/hca": None}}},
        "pserver": {"resources": {"limits": {"memory": "2Gi"}}},
    }


def test_an_edit_passes_admission_and_a_fault_is_shown_at_its_field(user, surfer):
    path, form = open_form(user, surfer, "edited")
    page = surfer.post(path, **form | {MEMORY: "2GB", CPU: "2"})
    assert page.status == 422 and page.value(CPU) == "2"
    assert [one["name"] for one in page.tags("input") if "aria-invalid" in one] == [MEMORY]
    assert surfer.post(path, **form | {CPU: "9000"}).status == 422
    assert limits(user, "edited") == {"cpu": 1, "memory": "1Gi"}
    assert "resources are changed" in surfer.post(path, **form | {MEMORY: "2Gi", CPU: "2"}).text
    assert limits(user, "edited") == {"cpu": 2, "memory": "2Gi"}


def test_a_stale_form_undoes_nothing_and_shows_the_other_change(user, surfer):
    path, form = open_form(user, surfer, "contested")
    surfer.post(path, **form | {MEMORY: "2Gi"})
    page = surfer.post(path, **form | {CPU: "2"})
    assert page.status == 409 and "has been changed since" in page.text and page.value(MEMORY) == "2Gi"
    assert "later job" in surfer.post(path, **page.fields("resources") | {"uid": "other", CPU: "2"}).text
    assert limits(user, "contested") == {"cpu": 1, "memory": "2Gi"}
