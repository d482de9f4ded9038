"""The Policy page: a draft of three files, with its effect, its tests, questions about it, and conflicts."""

import pytest

from paddle_core.revisions import FILES, LIMITS, POLICY, TESTS
from paddle_proxy.console import editor
from paddle_proxy.console.admin import policy_form
from paddle_proxy.services.policies import PolicyRevision
from tests.support import console_clients, policies
from tests.support.apis import create, jobs_path

EDITOR = "admin/policy"
FIELDS = {POLICY: "text", LIMITS: f"text-{LIMITS}", TESTS: f"text-{TESTS}"}
VIEWER = "g, bob, role:viewer, alice\n"
CASE = "- {{user: bob, verb: list, resource: tj, namespace: alice, expect: {}}}\n"


def press(client, page, button, texts=None, **fields):
    """Send the page's form as a browser would, after typing these texts and fields."""
    typed = {FIELDS[name]: text for name, text in (texts or {}).items()}
    return client.post(EDITOR, **page.fields(EDITOR) | typed | fields, do=button)


def can_save(page):
    return any(button.get("value") == "save" for button in page.tags("button"))


def test_a_change_that_fails_a_test_is_kept_and_is_saved_together_with_the_mended_test(chief, admin, before):
    policies.put(admin, {TESTS: CASE.format("deny")})
    granted = before[POLICY] + VIEWER
    page = press(chief, chief.get(EDITOR), "review", {POLICY: granted})
    assert page.status == 422 and not can_save(page)
    assert "fails these tests" in page.text and "Gains bob in alice" in page.text
    assert [one["data-marked"] for one in page.tags("div") if "data-marked" in one] == ["", "", "1"]
    assert page.content("text") == granted and "tests.yaml, line 1 Expected that bob" in page.text

    page = press(chief, page, "test", {TESTS: CASE.format("allow")})
    assert "Every test passed after your change" in page.text
    assert policies.live(admin)[POLICY] == before[POLICY]
    assert "is in force" in press(chief, page, "save").text
    assert policies.live(admin) == before | {POLICY: granted, TESTS: CASE.format("allow")}


def test_a_text_that_was_typed_after_the_review_is_shown_before_it_is_saved(chief, admin, before):
    page = press(chief, chief.get(EDITOR), "review", {POLICY: before[POLICY] + VIEWER})
    page = press(chief, page, "save", {LIMITS: before[LIMITS] + "# later\n"})
    assert len(page.tags("ins")) == 2 and policies.live(admin) == before


def test_a_conflict_shows_the_other_change_and_is_saved_only_on_purpose(chief, admin, before):
    opened = chief.get(EDITOR)
    theirs = {POLICY: before[POLICY] + VIEWER, LIMITS: before[LIMITS] + "# theirs\n"}
    policies.put(admin, theirs)
    page = press(chief, opened, "review", {POLICY: before[POLICY] + "# mine\n"})
    assert "policy.csv was changed after you opened it" in page.text and "limits.yaml was" not in page.text
    assert f"+ {VIEWER.strip()} The revisions since" in page.text and "by admin" in page.text
    page = press(chief, page, "save")
    assert page.status == 409 and policies.live(admin) == before | theirs
    press(chief, page, "save", overwrite="yes")
    assert policies.live(admin) == before | theirs | {POLICY: before[POLICY] + "# mine\n"}


def test_who_can_is_answered_for_the_draft_with_the_deciding_lines(chief, before):
    question = {"verb": "list", "resource": "tj", "namespace": "alice"}
    page = press(chief, chief.get(EDITOR), "who", **question)
    assert "User alice in" in page.text and "User bob in" not in page.text
    page = press(chief, page, "who", {POLICY: before[POLICY] + VIEWER}, **question)
    answer = page.text.partition("User bob in alice")[2].partition("The change is valid")[0]
    assert "p, role:viewer, *, trainingjobs" in answer and VIEWER.strip() in answer


@pytest.mark.heavy
def test_the_effect_names_a_job_that_new_limits_would_exceed(chief, user, before):
    create(user, "wide", trainer={"min-instance": 3, "max-instance": 3})
    limits = f"format: 1\nnamespaces: {{{user.namespace}: {{job: {{trainers: 2}}}}}}\n"
    page = press(chief, chief.get(EDITOR), "review", {LIMITS: limits})
    user.request("DELETE", jobs_path(user.namespace, "wide"))
    assert f"{user.namespace}/wide" in page.text and "limit of 2" in page.text and can_save(page)


@pytest.mark.heavy
def test_lifting_a_groups_deny_is_shown_as_a_gain(chief, admin, before):
    policies.put(admin, {POLICY: before[POLICY] + "p, group:oidc:interns, *, files, delete, deny\n"})
    page = press(chief, chief.get(EDITOR), "review", {POLICY: before[POLICY]})
    assert 'succeeded">No longer denied' in page.source and "group:oidc:interns in every" in page.text


@pytest.mark.heavy
def test_someone_who_may_only_read_the_policy_tries_a_draft_but_cannot_save_it(admin, new_user, before):
    name = new_user().name
    text = f"{before[POLICY]}p, {name}, _cluster, policy, get, allow\n"
    policies.put(admin, {POLICY: text})
    reader = console_clients.signed_in(admin, name)
    draft = {POLICY: text + VIEWER, TESTS: CASE.format("deny")}
    for button, words in (("preview", "Gains bob"), ("test", "1 of 1 tests failed"), ("who", "Who can")):
        page = press(reader, reader.get(EDITOR), button, draft, verb="list")
        assert page.status == 200 and words in page.text and not can_save(page)
    assert "is not a verb" in press(reader, page, "preview", {POLICY: "p, bob, *, pods, fly, allow\n"}).text
    assert press(reader, page, "save").status == 403
    assert policies.live(admin) == before | {POLICY: text}


@pytest.mark.heavy
def test_a_rollback_shows_its_effect_and_the_tests_that_refuse_it(chief, admin, before):
    first = admin.request("GET", policies.PATH).json["revision"]
    policies.put(admin, changed := {POLICY: before[POLICY] + VIEWER, TESTS: CASE.format("allow")})
    page = chief.get(f"{EDITOR}/{first}")
    assert "Loses bob in alice" in page.text and "Roll back to this" not in page.text
    page = chief.post(f"{EDITOR}/{first}", live=first + 1)
    assert page.status == 422 and "Nothing was rolled back" in page.text and "tests.yaml, line 1" in page.text
    assert policies.live(admin) == before | changed


def test_the_first_text_of_an_empty_file_removes_no_line():
    assert editor.difference("", "a\n") == [editor.DiffLine("added", 1, "a")]


@pytest.mark.parametrize("stored", ["a\r\nb\r\n", "\ufeffa\nb", "a\rb\r"])
def test_a_file_whose_line_endings_only_the_browser_changed_is_not_in_the_draft(stored):
    live = PolicyRevision(3, "admin", 0, "", dict.fromkeys(FILES, stored), {}, "")
    form = dict.fromkeys(FIELDS.values(), "a\nb\n") | {FIELDS[TESTS]: ""}
    assert policy_form.draft_of(policy_form.read(form, live, POLICY)) == {TESTS: ""}
