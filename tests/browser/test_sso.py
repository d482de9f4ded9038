"""Single sign-on from the first visit to the last, in a real browser and against the real provider."""

import dataclasses

import pytest
from playwright.sync_api import expect

from paddle_sandbox import ports
from tests.support import policies, replicas
from tests.support.apis import JOBS, jobs_path, refusal
from tests.support.people import Person

pytestmark = pytest.mark.heavy


@pytest.fixture
def site(farm, real_provider, tmp_path):
    url = f"https://127.0.0.1:{(port := ports.choose(None, ()))}"
    flags = [f"--port={port}", "--oidc-allowed-group=ml", "--admin-contact=ml-ops@example.com"]
    with replicas.replica(farm.sandbox, tmp_path, *flags, *real_provider.console_arguments(url)):
        yield url
    farm.admin.paddlectl("admin", "user", "remove", "grace", "--yes", "--no-wait", check=False)


def test_a_first_visit_a_first_job_a_changed_group_and_a_leaver(page, farm, real_provider, site, tmp_path):
    def sign_in():
        page.context.clear_cookies()
        page.goto(f"{site}/console/")
        page.get_by_role("link", name="Sign in with your organisation").click()
        page.locator("input[name=login]").fill("grace")
        page.get_by_role("button", name="Sign in").click()

    real_provider.set_person("grace", groups=["sales"])
    sign_in()
    expect(page.get_by_role("main")).to_contain_text("Ask ml-ops@example.com")

    real_provider.set_person("grace", groups=["ml"])
    sign_in()
    page.get_by_role("link", name="Upload your code").click()
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload files", exact=True).click()
    chooser.value.set_files({"name": "train.py", "mimeType": "text/x-python", "buffer": b"print(6 * 7)"})
    expect(page.get_by_role("link", name="train.py", exact=True)).to_be_visible()
    page.get_by_role("link", name="Submit").click()
    page.get_by_label("Name", exact=True).fill("first")
    page.get_by_label("Memory each").fill("256Mi")
    page.get_by_role("button", name="Submit", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("first Succeeded")
    expect(page.get_by_role("log")).to_contain_text("42")

    page.get_by_role("link", name="Account").click()
    page.get_by_role("button", name="New token").click()
    page.get_by_role("button", name="Make the token").click()
    script = Person.with_token(
        farm.sandbox, "grace", page.locator("#token").text_content(), tmp_path / "script"
    )
    script = dataclasses.replace(script, server=site)

    with policies.added(farm.admin, f"p, group:oidc:interns, *, {JOBS}, get, deny"):
        assert script.request("GET", jobs_path("grace", "first")).status == 200
        real_provider.set_person("grace", email="hopper@example.com", groups=["ml", "interns"])
        sign_in()
        page.get_by_role("link", name="first").click()
        expect(page.get_by_role("main")).to_contain_text("a rule in the policy denies it")
        assert refusal(script.request("GET", jobs_path("grace", "first")), 403)

    # Okta and Keycloak send no claim at all for a person who has lost their last group.
    real_provider.set_person("grace", groups=None)
    sign_in()
    expect(page.get_by_role("alert")).to_contain_text("groups")
    assert "no longer in a group" in refusal(script.request("GET", jobs_path("grace")), 401)

    real_provider.set_person("grace", groups=["sales"])
    sign_in()
    expect(page.get_by_role("alert")).to_contain_text("no longer in a group that may use this cluster")
    assert "revoked" in refusal(script.request("GET", jobs_path("grace")), 401)
