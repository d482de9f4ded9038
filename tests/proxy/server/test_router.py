"""Every route declares what it needs, and none is open by default."""

import pytest

from paddle_proxy.api.route_table import Route
from paddle_proxy.base.calls import USERS, Call, Needs
from paddle_proxy.console.page_request import page
from paddle_proxy.server import router
from paddle_proxy.services import authorization


def test_a_route_or_a_page_that_declares_nothing_cannot_be_made():
    with pytest.raises(TypeError, match="needs"):
        Route("GET", "/new", print)
    with pytest.raises(TypeError, match="needs"):
        page("/new", print)


@pytest.mark.parametrize("needs", [Needs.RULE, Needs.RULE_SOMEWHERE])
@pytest.mark.parametrize(("resource", "verb"), [(None, "get"), (USERS, "")])
def test_a_route_that_needs_a_rule_must_say_which(needs, resource, verb):
    with pytest.raises(ValueError, match="must name a resource and a verb"):
        Route("GET", "/new", print, needs, resource, verb)


@pytest.mark.parametrize("needs", [Needs.RULE, Needs.RULE_SOMEWHERE, Needs.NOTHING])
def test_a_call_that_names_no_resource_is_denied_whatever_the_policy(needs):
    assert not authorization.judge(None, "admin", Call("get", needs=needs)).allowed


def test_only_these_routes_of_the_api_are_served_without_a_rule():
    def paths(needs):
        return {one.path for one in router.ROUTES if one.needs is needs and one.path.startswith("/paddle/")}

    assert paths(Needs.NOTHING) == {"/paddle/v1/login", "/paddle/v1/shared"}
    assert paths(Needs.SIGN_IN) == {
        f"/paddle/v1/{one}" for one in ("me", "logout", "me/tokens", "me/password")
    }
