"""Priorities, preemption and shares in the console's forms."""

import pytest

from paddle_core import limits
from tests.support import policies
from tests.support.apis import stored

pytestmark = pytest.mark.heavy


def send(surfer, **fields):
    return surfer.post("submit", do="submit", command="true", fewest=1, **fields)


def test_the_form_submits_a_preemptible_job(surfer, user):
    page = send(surfer, name="yields", priority="low", preemptible="yes", grace="2m")
    assert "low, preemptible" in page.text and "gets 120 seconds" in page.text
    assert stored(user, "yields")["spec"]["preemptible"] is True


def test_a_value_over_the_limit_is_marked_at_its_field(surfer):
    page = send(surfer, priority="high", grace="1h")
    assert page.status == 422
    assert 'limit of "normal"' in page.content("priority-about")
    assert "limit of 600" in page.content("grace-about")


@pytest.mark.usefixtures("before")
def test_an_admin_sets_a_share(chief, admin, user):
    path = f"/console/admin/users/{user.name}/quota"
    assert "at least" in chief.post(path, **{"share.weight": "0"}).content("share.weight-about")
    page = chief.post(path, **{"share.weight": "2.5", "share.guaranteed.gpus": "99"})
    assert page.value("share.guaranteed.gpus") == "99" and "more than the cluster" in page.text
    share = limits.parse(policies.live(admin)["limits.yaml"]).of(user.name).share
    assert (share.weight, share.guaranteed.gpus) == (2.5, 99)
    stale = chief.post(path, **{"share.weight": "3", "shown-share.weight": ""})
    assert stale.status == 409
