"""The Policy page in Chromium: a draft of several files, from a failing test to a saved revision."""

import pytest
from playwright.sync_api import expect

from paddle_core.revisions import POLICY, TESTS
from tests.support import policies


@pytest.fixture
def original(farm):
    files = policies.live(farm.admin)
    yield files
    policies.put(farm.admin, files)


def test_a_draft_is_tested_mended_kept_through_a_reload_and_saved(page, farm, user, sign_in, original):
    def press(name):
        with page.expect_navigation():
            page.get_by_role("button", name=name, exact=True).click()

    case = f"- {{user: {user.name}, verb: list, resource: tj, namespace: alice, expect: deny}}\n"
    grant = f"g, {user.name}, role:viewer, alice"
    sign_in("admin")
    page.get_by_role("link", name="Policy").click()
    rules, tests = page.get_by_label(POLICY), page.get_by_label(TESTS)
    rules.fill(f"{original[POLICY]}{grant}\n")
    page.locator("summary", has_text=TESTS).click()
    tests.fill(f"# Nobody looks at alice's jobs.\n{case}")
    page.reload()
    expect(tests).to_be_visible()

    press("Run the tests")
    expect(page.locator("#answer")).to_contain_text("1 of 1 tests failed after your change")
    expect(page.locator("#effect")).to_contain_text(f"Gains {user.name} in alice")
    expect(page.get_by_role("button", name="Save")).to_have_count(0)
    page.get_by_role("link", name="Line 2").click()
    expect(tests).to_be_focused()
    tests.fill(mended := case.replace("deny", "allow"))

    page.get_by_label("Verb").select_option("list")
    page.get_by_label("Namespace").fill("alice")
    press("List who can")
    expect(page.locator("#answer").get_by_role("listitem").filter(has_text=user.name)).to_contain_text(grant)
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    press("Save")
    expect(page.get_by_role("status")).to_contain_text("is in force")
    assert policies.live(farm.admin) == original | {POLICY: f"{original[POLICY]}{grant}\n", TESTS: mended}
