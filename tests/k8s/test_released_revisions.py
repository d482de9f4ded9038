"""Revisions as release 40938d1 stores them. That release wrote released_backup.json, so never edit it."""

import json
from pathlib import Path

from paddle_core import revisions
from paddle_core.revisions import POLICY, TESTS, Change
from paddlectl.cluster import backup_format, restore_plan
from tests.support import policies

BACKUP = Path(__file__).with_name("released_backup.json").read_bytes()
LIVE, FIRST, SECOND = json.loads(BACKUP)["objects"]
CHANGE = "paddlepaddle.org/change"
CASE = "- {user: admin, verb: update, resource: policy, expect: allow}\n"


def test_they_are_restored_and_backed_up_unchanged():
    plan = restore_plan.plan(backup_format.decode(BACKUP), [], "careful")
    assert (plan.create, plan.history) == ([LIVE], [SECOND, FIRST])
    assert [(one.change.author, one.files) for one in revisions.history(plan.history)] == [
        ("admin", FIRST["data"] | {TESTS: ""}),
        ("bob", SECOND["data"] | {TESTS: ""}),
    ]
    assert backup_format.decode(backup_format.encode([LIVE, FIRST, SECOND], "", 0)) == [LIVE, FIRST, SECOND]


def test_a_revision_with_tests_has_the_record_that_the_release_checks_and_is_backed_up_whole():
    files = FIRST["data"] | {TESTS: CASE}
    new = revisions.to_config_map({"name": "paddle-policy-1"}, files, Change("admin", 1790000000, "start"))
    released, written = (json.loads(item["metadata"]["annotations"][CHANGE]) for item in (FIRST, new))
    assert released.items() <= written.items()
    assert revisions.history(backup_format.decode(backup_format.encode([new], "", 0)))[0].files == files
    assert revisions.change_of(new | {"data": files | {TESTS: "[]"}}) is None


def test_one_can_be_rolled_back_to(admin, cluster, before):
    number = admin.request("GET", policies.PATH).json["revision"] + 1
    stored = FIRST | {"metadata": FIRST["metadata"] | {"name": f"paddle-policy-{number}"}}
    assert cluster.request("POST", revisions.PATH, stored).status == 201
    admin.paddlectl("admin", "policy", "rollback", str(number))
    assert policies.live(admin) == FIRST["data"] | {TESTS: ""}


def test_the_tests_outlast_a_write_by_a_replica_or_a_client_of_that_release(admin, cluster, before):
    policies.put(admin, {TESTS: CASE})
    path = f"{revisions.PATH}/{revisions.LIVE}"
    # The release keeps the metadata that it finds, and writes its own record and two files.
    metadata = cluster.request("GET", path).json["metadata"]
    metadata["annotations"] |= LIVE["metadata"]["annotations"]
    assert cluster.request("PUT", path, LIVE | {"metadata": metadata}).status == 200
    assert policies.live(admin) == LIVE["data"] | {TESTS: CASE}

    body = {"files": FIRST["data"], "bases": {POLICY: revisions.digest(LIVE["data"][POLICY])}}
    assert admin.request("PUT", policies.PATH, body).status == 200
    assert cluster.request("GET", path).json["data"] == FIRST["data"] | {TESTS: CASE}
