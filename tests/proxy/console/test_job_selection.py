"""Killing and deleting many jobs from the list."""

import pytest

from paddle_proxy.services import bulk_jobs
from tests.support import policies
from tests.support.apis import JOBS, create, jobs_path, stored
from tests.support.waiting import eventually


def reference(job):
    return "{namespace}/{name}/{uid}".format(**job["metadata"])


def exists(user, name):
    return user.request("GET", f"{jobs_path(user.namespace)}/{name}").status == 200


def test_ticked_jobs_are_named_and_then_killed_with_an_audit_line_each(user, surfer, proxy_audit):
    first, second, _ = (create(user, name) for name in ("tick-a", "tick-b", "unticked"))
    page = surfer.post("selection", do="kill", **{"job-1": reference(first), "jobs": reference(second)})
    assert "Kill 2 jobs?" in page.text and "tick-a" in page.text and "unticked" not in page.text
    assert "kill" not in stored(user, "tick-a")["spec"]
    assert "2 jobs are being killed" in surfer.post("selection/kill", **page.fields("selection/kill")).text
    killed = [stored(user, name)["spec"].get("kill") for name in ("tick-a", "tick-b", "unticked")]
    assert killed == [True, True, None]
    lines = [line for line in proxy_audit.events() if line["verb"] == "patch" and "via" in line]
    assert sorted(line["name"] for line in lines) == ["tick-a", "tick-b"]

    eventually(lambda: stored(user, "tick-a")["status"]["phase"] == "Killed")
    page = surfer.post("selection", do="kill", jobs=reference(first))
    assert "nothing to kill" in page.text and "already ended (Killed)" in page.text


def test_all_that_match_means_those_that_the_confirmation_named(user, surfer):
    for name in ("match-a", "match-b", "other"):
        create(user, name)
    page = surfer.post("selection?search=match", do="delete", matching="yes")
    assert "2 of them have not ended" in page.text
    create(user, "match-late")
    assert "2 jobs are deleted" in surfer.post("selection/delete", **page.fields("selection/delete")).text
    eventually(lambda: not exists(user, "match-a") and not exists(user, "match-b"))
    assert not any("deletionTimestamp" in stored(user, name)["metadata"] for name in ("match-late", "other"))


@pytest.mark.parametrize("verb", ["kill", "delete"])
def test_a_replaced_or_forbidden_job_is_left_alone_and_reported(user, surfer, alice, verb, proxy_audit):
    mine, old, theirs = create(user, f"{verb}-a"), create(user, f"{verb}-b"), create(alice, f"{verb}-theirs")
    user.request("DELETE", f"{jobs_path(user.namespace)}/{verb}-b")
    eventually(lambda: not exists(user, f"{verb}-b"))
    create(user, f"{verb}-b")
    assert "replaced by a job of the same name" in surfer.post("selection", do=verb, jobs=reference(old)).text

    page = surfer.post(f"selection/{verb}", jobs=" ".join(map(reference, (old, theirs, mine))))
    assert "1 of 3 selected is" in page.text and f"{verb}-b This is a later job of the same name" in page.text
    for job in (stored(user, f"{verb}-b"), stored(alice, f"{verb}-theirs")):
        assert "kill" not in job["spec"] and "deletionTimestamp" not in job["metadata"]
    assert [line["name"] for line in proxy_audit.events() if line["decision"] == "deny"] == [f"{verb}-theirs"]
    alice.request("DELETE", f"{jobs_path('alice')}/{verb}-theirs")


def test_only_the_buttons_that_the_policy_allows_are_shown(user, surfer, admin):
    create(user, "guarded")
    with policies.added(admin, f"p, {user.name}, *, {JOBS}, delete, deny"):
        assert [one["value"] for one in surfer.get("").tags("button") if one.get("name") == "do"] == ["kill"]


@pytest.mark.parametrize(
    ("jobs", "words"),
    [
        ("", "Select at least one job"),
        ("bob/name/", "does not say which jobs"),
        (" ".join(f"bob/a/{uid}" for uid in range(bulk_jobs.MAX_JOBS + 1)), "At most 500 jobs"),
    ],
    ids=["none", "no uid", "too many"],
)
def test_a_bad_selection_is_refused(surfer, jobs, words):
    assert words in surfer.post("selection/delete", jobs=jobs).text
