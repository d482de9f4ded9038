"""The path prefix, and the cookies that the console sets under one."""

from http.cookies import SimpleCookie

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from paddle_proxy.base import cookies, path_prefix


@pytest.fixture
def under():
    earlier = path_prefix.current.set("")
    yield path_prefix.current.set
    path_prefix.current.reset(earlier)


@pytest.mark.parametrize(
    ("text", "prefix"), [("/", ""), ("/paddle/", "/paddle"), ("/apiary/a.b", "/apiary/a.b")]
)
def test_a_prefix_has_one_spelling(text, prefix):
    assert path_prefix.read(text) == prefix


@pytest.mark.parametrize(
    "text",
    ["paddle", "//other.example", "/a/../b", "/a b", "/a;b", "/a%2Fb", "/api", "/paddle/v1", "/a" * 101],
)
def test_a_prefix_that_could_be_misread_is_refused(text):
    with pytest.raises(ValueError, match="the path"):
        path_prefix.read(text)


@pytest.mark.parametrize(
    ("prefix", "target", "routed"),
    [
        ("", "/api", "/api"),
        ("/ml/a", "/ml/a/api?x=/ml/a", "/api?x=/ml/a"),
        ("/ml", "/ml", "/"),
        ("/ml", "/ml?x", "/?x"),
        ("/ml", "/mlx/api", "/mlx/api"),
        ("/ml", "/ml//api", "//api"),
        ("/ml", "/readyz", "/readyz"),
        ("/paddle", "/paddle/paddle/v1/me", "/paddle/v1/me"),
        ("/paddle", "/paddle/v1/me", "/paddle/v1/me"),
    ],
)
def test_a_request_is_routed_alike_whether_or_not_the_ingress_took_the_prefix_off(
    under, prefix, target, routed
):
    under(prefix)
    assert path_prefix.remove(target) == routed


def set_session(value):
    cookies.put(response := web.Response(), cookies.SESSION, value)
    return {one["path"]: one for one in response.cookies.values()}


def read_session(*sent):
    header = SimpleCookie({one.key: one.value for one in sent}).output(header="", sep=";")
    return cookies.get(make_mocked_request("GET", "/", {"Cookie": header}), cookies.SESSION)


def test_other_sites_on_the_host_are_not_sent_the_session(under):
    under("/ml")
    by_path = set_session("secret")
    assert by_path.keys() == {"/", "/ml"}
    assert "secret" not in by_path["/"].value
    assert read_session(*by_path.values()) == "secret"


def test_a_session_counts_only_with_the_hash_that_this_host_set(under):
    under("/ml")
    ours, other = set_session("ours"), set_session("other")
    assert ours["/"].key.startswith("__Host-")
    assert read_session(other["/ml"]) == read_session(other["/ml"], ours["/"]) == ""


def test_two_installations_on_one_host_keep_their_own_sessions(under):
    under("/ml")
    outer = set_session("outer")
    under("/ml/test")
    inner = set_session("inner")
    assert read_session(*inner.values(), *outer.values()) == "inner"
