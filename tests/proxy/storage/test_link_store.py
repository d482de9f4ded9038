"""Published links."""

import base64
import contextlib
import dataclasses
import http.client
import json

import pytest

from paddle_core import accounts
from paddle_proxy.storage import link_store
from tests.support import policies
from tests.support.storage import home, plant, via
from tests.support.waiting import eventually

PAGE = b"<script>alert(1)</script>"


@pytest.fixture
def user(new_user):
    person = new_user()
    plant(home(person), {'a"\r\n.html': PAGE, "f": b"0123456789"})
    return person


def path_of(namespace):
    return f"/paddle/v1/namespaces/{namespace}/links"


def publish(user, path="f", namespace=None, **fields):
    answer = user.request("POST", path_of(namespace or user.name), {"path": path, **fields})
    assert answer.status == 201, answer.body
    return answer.json


def visit(person, target, **headers):
    return person.request("GET", target, headers={"Authorization": None, **headers})


def test_a_link_gives_an_inert_attachment_on_any_replica(user, second_proxy):
    other = via(user, second_proxy)
    eventually(lambda: other.request("GET", path_of(user.name)).status == 200)
    link = publish(user, 'a"\r\n.html')
    answer = visit(other, link["target"])
    assert answer.body == PAGE
    assert answer.headers["Content-Type"] == "application/octet-stream"
    assert answer.headers["Content-Disposition"] == "attachment; filename*=UTF-8''a%22%0D%0A.html"
    assert answer.headers["X-Content-Type-Options"] == "nosniff"
    assert answer.headers["Content-Security-Policy"].startswith("sandbox;")
    assert visit(other, link["target"], Range="bytes=8-12").body == b"alert"
    assert visit(other, link["target"], Range="bytes=8-12", **{"If-Range": '"older"'}).body == PAGE
    assert user.request("DELETE", f"{path_of(user.name)}/{link['id']}").status == 200
    assert visit(other, link["target"]).status == 404


def test_the_key_is_neither_stored_nor_audited_nor_a_token(user, cluster, proxy_audit):
    link = publish(user)
    key = link["target"].partition("key=")[2]
    for target in (link["target"], link["target"].replace("?", "%3F"), f"/paddle/v1/shared?{key}"):
        visit(user, target)
    assert dataclasses.replace(user, token=key).request("GET", "/paddle/v1/me").status == 401
    assert visit(user, f"/paddle/v1/shared?key={user.token}").status == 404
    stored = cluster.request("GET", f"{accounts.PATH}/links-{user.name}").json["data"]["links.json"]
    audited = json.dumps(proxy_audit.events())
    assert f"link {link['id']} of {user.name}" in audited
    listed = user.request("GET", path_of(user.name)).body.decode()
    assert key[-43:-20] not in audited + base64.b64decode(stored).decode() + listed


def test_a_link_expires(user):
    target = publish(user, seconds=1)["target"]
    eventually(lambda: visit(user, target).status == 404)
    assert user.request("GET", path_of(user.name)).json == {"items": []}
    for seconds in (0, link_store.MAX_SECONDS + 1):
        assert user.request("POST", path_of(user.name), {"path": "f", "seconds": seconds}).status == 422


def test_a_link_is_dead_once_its_maker_or_their_rights_are_gone(user, new_user, admin):
    maker = new_user()
    assert maker.request("POST", path_of(user.name), {"path": "f"}).status == 403
    role = f"g, {maker.name}, role:member, {user.name}"
    with policies.added(admin, role):
        target = publish(maker, namespace=user.name)["target"]
        assert visit(user, target).status == 200
    assert visit(user, target).status == 404
    with policies.added(admin, role):
        assert visit(user, target).status == 200
        assert admin.request("DELETE", f"/paddle/v1/users/{maker.name}").status < 300
        assert visit(user, target).status == 404


def test_a_link_follows_no_symlink_that_is_put_in_its_place(user, tmp_path):
    target = publish(user)["target"]
    (home(user) / "f").unlink()
    (home(user) / "f").symlink_to(plant(tmp_path, {"secret": b"x"}) / "secret")
    answer = visit(user, target)
    assert (answer.status, user.name in answer.json["message"]) == (404, False)


def test_revoking_a_link_ends_a_download_on_another_replica(user, second_proxy):
    with (home(user) / "f").open("wb") as file:
        file.truncate(2**30)
    link, other = publish(user), via(user, second_proxy)
    eventually(lambda: other.request("GET", path_of(user.name)).status == 200)
    with contextlib.closing(other.connect()) as connection:
        connection.request("GET", link["target"])
        answer = connection.getresponse()
        user.request("DELETE", f"{path_of(user.name)}/{link['id']}")
        with pytest.raises((http.client.IncompleteRead, OSError)):
            answer.read()
    (home(user) / "f").unlink()


def test_links_are_capped_and_a_newer_record_is_left_alone(user, cluster):
    publish(user)
    path = f"{accounts.PATH}/links-{user.name}"
    full = link_store.encode(link_store.decode(cluster.request("GET", path).json) * link_store.MAX_LINKS)
    newer = {"links.json": base64.b64encode(b'{"format": 2}').decode()}
    for data, words in ((full, "the most allowed"), (newer, "a later release")):
        assert cluster.request("PUT", path, cluster.request("GET", path).json | {"data": data}).status == 200
        assert words in user.request("POST", path_of(user.name), {"path": "f"}).json["message"]
        assert cluster.request("GET", path).json["data"] == data


def test_the_first_stored_format_still_opens():
    record = b"""{"format": 1, "links": [{"sha256": "ab", "path": "d/f", "home_id": "h", "maker": "alice",
        "maker_id": "m", "created": 1, "expires": 2}]}"""
    secret = {"data": {"links.json": base64.b64encode(record)}}
    assert link_store.decode(secret) == [link_store.Link("ab", "d/f", "h", "alice", "m", 1, 2)]
