"""The Queue page in a browser."""

from playwright.sync_api import expect

from tests.controller.jobs.cluster_jobs import gpus, submit


def test_the_page_shows_a_job_that_joins_the_queue_without_being_loaded_again(page, user, sign_in):
    sign_in(user.name)
    page.get_by_role("link", name="Queue").click()
    expect(page.get_by_role("heading", name="No job is waiting")).to_be_visible()
    submit(user, "huge", "true", asks=gpus(3))
    expect(page.get_by_role("row", name="huge")).to_contain_text("a trainer needs 3 GPUs")
    page.get_by_role("link", name="huge").click()
    expect(page.get_by_role("heading", name="huge")).to_be_visible()
