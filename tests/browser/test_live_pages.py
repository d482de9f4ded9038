"""A page that keeps itself current: beside many others, with no WebSocket, and when it is throttled."""

import re

import pytest
from playwright.sync_api import expect

from tests.controller.jobs import cluster_jobs
from tests.support import storage

pytestmark = pytest.mark.heavy

# Each long pause is recorded, and the first two are skipped.
SKIP_PAUSES = """
window.pauses = [];
const later = window.setTimeout;
window.setTimeout = (work, ms) => later(work, ms >= 20000 && pauses.push(ms) < 3 ? 0 : ms);
"""
# Each handshake is refused, as by a load balancer that passes no WebSocket.
NO_SOCKETS = """
window.WebSocket = class extends WebSocket {
  constructor() { super(`wss://${location.host}/console/nothing`); }
};
"""


@pytest.mark.parametrize("script", ["", NO_SOCKETS], ids=["sockets", "no sockets"])
def test_eight_visible_job_pages_all_load_and_stay_live(page, user, sign_in, script):
    home = storage.home(user)
    command = "echo begun; for step in more end; do until [ -e $step ]; do sleep 0.1; done; echo $step; done"
    sign_in(user.name)
    cluster_jobs.submit(user, "watched", command).begins()
    page.context.add_init_script(script)
    pages, sockets = [page, *(page.context.new_page() for _ in range(7))], []
    for one in pages:
        one.on("websocket", lambda socket: sockets.append(socket.url))
        one.goto(f"jobs/{user.name}/watched")
        expect(one.get_by_role("log")).to_have_text("begun")
    assert not any(one.evaluate("document.hidden") for one in pages)
    (home / "more").touch()
    for one in pages:
        expect(one.get_by_role("log")).to_have_text("begun more")
    if not script:
        assert sum("/log?" in address for address in sockets) == len(pages)
    expect(page.get_by_role("heading", name="Connect from your machine")).to_be_visible()
    (home / "end").touch()
    expect(page.get_by_role("heading", name="Connect from your machine")).to_be_hidden()
    for one in pages:
        expect(one.get_by_role("heading", level=1)).to_have_text("watched Succeeded")
        expect(one.get_by_role("log")).to_have_text("begun more end")
    # Each would reload when the job is deleted, and closing their context meanwhile has hung.
    for one in pages:
        one.close()


def test_a_429_is_waited_out_without_fetching_the_page_again(page, user, sign_in):
    fetched = []
    page.add_init_script(SKIP_PAUSES + NO_SOCKETS)
    page.route(
        re.compile("/changes"), lambda route: route.fulfill(status=429, headers={"Retry-After": "120"})
    )
    page.on("request", lambda one: one.resource_type == "xhr" and fetched.append(one.url))
    sign_in(user.name)
    for _ in range(600):
        if len(pauses := page.evaluate("window.pauses")) == 3:
            break
        page.wait_for_timeout(50)
    assert pauses == [120_000] * 3
    assert (
        page.locator("[data-page]").evaluate("one => new URL(one.dataset.page, location).href") not in fetched
    )
