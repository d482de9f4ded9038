"""The line on shards in `paddlectl describe`."""

import json

import pytest

from paddle_core import names
from paddlecloud.jobs import shards
from tests.controller.jobs.cluster_jobs import home
from tests.support.jobs import job
from tests.support.waiting import eventually

GOOD = {"format": 1, "job": "uid", "passes": 3, "shards": 2000, "done": 3500, "held": 4, "failing": 0}
BAD = "unknown: progress.json is not as paddle_shards writes it"


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ({}, "pass 2 of 3: 1,500 of 2,000 done, 4 in hand"),
        ({"done": 0, "failing": 1}, "pass 1 of 3: 0 of 2,000 done, 4 in hand, 1 to retry after a failure"),
        ({"done": 6000}, "all 3 passes done, of 2,000 each"),
        ({"done": 6000, "passes": 1}, "all 2,000 done"),
        ({"job": "an earlier job in the same folder"}, ""),
        ({"format": 2}, "unknown: progress.json needs a later paddlectl"),
        *(({"shards": value}, BAD) for value in (0, -1, 1.5, True, None, "\x1b[2J", [], 10**400)),
        *((text, BAD) for text in (b"", b"\xff", b"[]", b"{}", b"7", b"[" * 4000)),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_only_sound_numbers_are_shown(content, shown):
    content = content if isinstance(content, bytes) else json.dumps(GOOD | content).encode()
    assert shards.describe_file(content, "uid") == shown


def test_describe_shows_what_a_trainer_wrote_in_the_home(new_user, trainers):
    user = new_user()
    eventually(home(user).exists)
    folder = f"{names.home_path('dc', user.namespace)}/mine/"
    manifest = job("far", env=[{"name": "PADDLE_CLOUD_CHECKPOINT_DIR", "value": folder}])
    uid = user.request("POST", names.jobs_path(user.namespace), manifest).json["metadata"]["uid"]
    assert "Shards:" not in user.paddlectl("describe", "far").stdout

    script = "with Queue(list('abc'), passes=2) as queue: [next(shards) for shards in [iter(queue)] * 5]"
    trainers.run(script, job=uid, PADDLE_CLOUD_CHECKPOINT_DIR=str(home(user) / "mine"))
    assert "Shards:     pass 2 of 2: 1 of 3 done, 0 in hand\n" in user.paddlectl("describe", "far").stdout

    (home(user) / "mine/shards/progress.json").write_text(" " * 10**6 + json.dumps(GOOD | {"job": uid}))
    assert BAD in user.paddlectl("describe", "far").stdout
