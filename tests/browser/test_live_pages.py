"""A page that keeps itself current, on a server that answers 429."""

import re

import pytest

pytestmark = pytest.mark.heavy

# Each long pause is recorded, and the first two are skipped.
SKIP_PAUSES = """
window.pauses = [];
const later = window.setTimeout;
window.setTimeout = (work, ms) => later(work, ms >= 20000 && pauses.push(ms) < 3 ? 0 : ms);
"""


def test_a_429_is_waited_out_without_fetching_the_page_again(page, user, sign_in):
    fetched = []
    page.add_init_script(SKIP_PAUSES)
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
