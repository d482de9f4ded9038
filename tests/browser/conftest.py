"""Headless Chromium, on a sandbox whose jobs really run."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.controller.jobs import cluster_jobs
from tests.support import console_clients


@pytest.fixture(scope="module")
def browser():
    """For one module at a time, since Playwright's event loop keeps asyncio's tests from running."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH; on Debian, run `apt-get install chromium`")
    expect.set_options(timeout=cluster_jobs.PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser, farm):
    """The test fails if a script does, the policy blocks anything, or a request goes to another machine."""
    faults, site = [], farm.admin.server

    def hear(message):
        # A refused request is no fault of a script.
        refusals = ("Failed to load resource", "WebSocket connection to")
        if message.type == "error" and not message.text.startswith(refusals):
            faults.append(message.text)

    with browser.new_context(ignore_https_errors=True, base_url=f"{site}/console/") as context:
        context.on("console", hear)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda one: one.url.startswith("https://127.0.0.1:") or faults.append(one.url))
        yield context.new_page()
    assert not faults


@pytest.fixture
def user(farm):
    with cluster_jobs.visitor(farm) as visitor:
        yield visitor


@pytest.fixture
def sign_in(page, farm):
    def enter(name):
        console_clients.give_password(farm.admin, name)
        page.goto("/")
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(console_clients.PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()

    return enter
