"""An admin's pages."""

from datetime import date
from urllib.parse import urlsplit

import pytest

from paddle_core import limits, usage_ledger
from tests.support import console_clients, policies
from tests.support.apis import JOBS, jobs_path
from tests.support.console_clients import PASSWORD, ConsoleClient
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("before")

EDITOR, VIEWER = "admin/policy", "g, bob, role:viewer, alice\n"


def sees(person, namespace):
    return person.request("GET", jobs_path(namespace)).status == 200


def test_an_invitation_works_once_and_only_for_a_password(chief, admin):
    page = chief.post("admin/users/invite", name="invited", email="Ada@Example.COM")
    link = page.content("link")
    assert "has no --smtp-url" in page.text and "Ada@example.com" in page.text
    assert link.startswith(f"{admin.server}/console/password#") and not urlsplit(link).query
    assert (
        admin.request(
            "GET", "/paddle/v1/me", None, {"Authorization": f"Bearer {link.partition('#')[2]}"}
        ).status
        == 401
    )
    guest = ConsoleClient(admin)
    assert guest.post("password", key=link, password="short", again="short").status == 422
    assert "signing in is invited" in guest.post("password", key=link, password=PASSWORD, again=PASSWORD).text
    assert (
        ConsoleClient(admin).post("password", key=link, password="a thief's", again="a thief's").status == 410
    )
    assert ConsoleClient(admin).sign_in("invited").status == 200
    assert "already exists" in chief.post("admin/users/invite", name="invited").text


def test_a_new_link_ends_the_last_and_its_use_ends_every_sign_in(admin, new_user):
    old = console_clients.signed_in(admin, name := new_user().name)
    first, second = (admin.paddlectl("admin", "user", "reset", name).stdout.strip() for _ in range(2))
    assert old.signed_in
    for link, status in ((first, 410), (second, 200)):
        assert (
            ConsoleClient(admin).post("password", key=link, password="brand new", again="brand new").status
            == status
        )
    assert not old.signed_in


def test_a_user_is_disabled_enabled_and_removed(chief, new_user):
    path = f"admin/users/{(user := new_user()).name}"
    assert user.name in chief.get(f"admin/users?search={user.name}").text
    for button, allowed in (("disable", False), ("enable", True)):
        assert chief.post(f"{path}/{button}").status == 200
        assert sees(user, user.name) == allowed
    assert chief.post(f"{path}/remove", sure="yes").status == 422
    assert sees(user, user.name)
    assert "is being removed" in chief.post(f"{path}/remove", sure=user.name).text
    assert not sees(user, user.name)


def test_the_last_admin_cannot_shut_themselves_out(chief):
    page = chief.post("admin/users/admin/disable")
    assert page.status == 409 and "lock out every admin" in page.text


def test_a_team_gets_members_and_a_quota(chief, admin, user, before):
    path = "/console/admin/teams/paged"
    assert chief.post("admin/teams", name="paged").path == path
    assert "did you mean" in chief.post(f"{path}/admit", member=user.name + "x", role="role:member").text
    assert chief.post(f"{path}/admit", member="bob, role:admin, *\ng, bob", role="role:member").status == 422
    assert policies.live(admin) == before
    assert chief.post(f"{path}/admit", member=user.name, role="role:viewer").status == 200
    assert sees(user, "paged")
    assert chief.post(f"{path}/dismiss", member=user.name, role="role:viewer").status == 200
    assert not sees(user, "paged") and policies.live(admin) == before

    page = chief.post(f"{path}/quota", gpus=32, memory="4GB")
    assert (
        page.status == 422 and "not a quantity" in page.content("memory-about") and page.value("gpus") == "32"
    )
    assert chief.post(f"{path}/quota", gpus=32, memory="4Gi").value("memory") == "4Gi"
    text = policies.live(admin)["limits.yaml"]
    assert text.startswith(before["limits.yaml"]) and limits.parse(text).of("paged").quota.amounts.gpus == 32


def test_a_policy_edit_is_checked_shown_saved_and_rolled_back(chief, admin, bob, before):
    text, first = chief.get(EDITOR).content("text"), admin.request("GET", policies.PATH).json["revision"]
    assert text == before["policy.csv"]
    page = chief.post(EDITOR, text=text + "p, bob, alice, pods, fly, allow\n", do="save")
    assert page.status == 422 and f'Line {text.count(chr(10)) + 1} "fly" is not a verb' in page.text

    # A text whose difference was never shown is shown, and not saved.
    page = chief.post(EDITOR, text=(text + VIEWER).replace("\n", "\r\n"), do="save")
    assert [len(page.tags(kind)) for kind in ("ins", "del")] == [1, 0] and f"+ {VIEWER.strip()}" in page.text
    assert not sees(bob, "alice")
    page = chief.post(
        EDITOR, text=text + VIEWER, do="save", reviewed=page.value("reviewed"), note="let bob look"
    )
    assert "admin: let bob look" in page.text and sees(bob, "alice")

    page = chief.get(f"{EDITOR}/{first}")
    assert len(page.tags("del")) == 1
    assert chief.post(f"{EDITOR}/{first}", live=first).status == 409
    assert "Rolled back" in chief.post(f"{EDITOR}/{first}", live=page.value("live")).text
    assert policies.live(admin) == before


def test_another_admins_change_is_never_overwritten_unseen(chief, admin, before):
    text = before["policy.csv"]
    page = chief.post(EDITOR, text=text + "# mine\n", do="review", opened=chief.get(EDITOR).value("opened"))
    policies.put(admin, {"policy.csv": text + VIEWER})
    held = {name: page.value(name) for name in ("opened", "reviewed")}
    page = chief.post(EDITOR, text=text + "# mine\n", do="save", **held)
    assert "was changed after you opened it" in page.text and len(page.tags("del")) == 1
    assert policies.live(admin)["policy.csv"] == text + VIEWER


def test_a_question_is_answered_for_the_live_policy_and_for_the_draft(chief, admin, before):
    question = {"do": "ask", "user": "bob", "verb": "list", "resource": "tj", "namespace": "alice"}
    page = chief.post(EDITOR, text=before["policy.csv"] + VIEWER, **question)
    assert "No with the policy in force No rule allows it" in page.text
    assert (
        "Yes after your change line " in page.text and f"p, role:viewer, *, {JOBS}, list, allow" in page.text
    )
    assert "after your change" not in chief.post(EDITOR, text=before["policy.csv"], **question).text
    assert policies.live(admin) == before


def test_the_limits_are_edited_in_the_same_way(chief, before):
    page = chief.post(
        f"{EDITOR}?file=limits.yaml", text=before["limits.yaml"].replace("gpus: 8", "gpu: 8", 1)
    )
    assert page.status == 422 and 'did you mean "gpus"?' in page.text


def test_a_bad_period_of_usage_is_said_to_be_one(chief):
    page = chief.get("admin/usage?from=2030-01-02&to=2030-01-01")
    assert page.status == 400 and "after its end" in page.text and page.value("from") == "2030-01-02"


def test_the_usage_page_shows_quotas_only_to_those_who_may_read_the_policy(admin, chief, user, surfer):
    day = date(2020, 1, 1)
    ledger = usage_ledger.file_of(admin.sandbox.folder.storage, day)
    ledger.parent.mkdir(exist_ok=True)
    spent = {user.name: usage_ledger.Usage(7200, 3600)}
    ledger.write_bytes(usage_ledger.encode(usage_ledger.DayRecord(day, 1_577_923_200, spent)))
    address = f"admin/usage?from={day}&to={day}"
    try:
        with policies.added(admin, f"p, {user.name}, _cluster, usage, get, allow"):
            partial, whole = surfer.get(address), chief.get(address)
    finally:
        ledger.unlink()
    assert "2.00 CPU hours, 1.00 GPU hours" in partial.text and "2.00 CPU hours" in whole.text
    assert "0 of 8" in whole.text and "0 of" not in partial.text


@pytest.mark.parametrize(
    ("form", "verb"), [("approve", "create"), ("decline", "create"), ("expel", "update")]
)
def test_a_refused_change_to_users_is_audited_with_its_verb_and_object(surfer, proxy_audit, form, verb):
    assert surfer.post(f"admin/users/{form}", id="x").status == 403
    (line,) = eventually(
        lambda: [one for one in proxy_audit.events() if one["path"].endswith(form) and "via" not in one]
    )
    assert (line["verb"], line["resource"], line["decision"]) == (verb, "users", "deny")
