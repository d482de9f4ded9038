"""`paddlectl scale`. What the job then does is in tests/controller."""

import pytest

from paddle_core import names
from tests.support.jobs import job


@pytest.fixture
def owner(new_user):
    user = new_user()
    manifest = job("j", trainer={"min-instance": 2, "max-instance": 4}, suspend=True)
    assert user.request("POST", names.jobs_path(user.namespace), manifest).status == 201
    return user


def bounds(user):
    trainer = user.request("GET", names.jobs_path(user.namespace, "j")).json["spec"]["trainer"]
    return trainer["min-instance"], trainer["max-instance"]


def test_scale_sets_the_bounds_that_it_is_given_and_no_other(owner):
    for words, after in [
        ("--max 8", (2, 8)),
        ("--min 3", (3, 8)),
        ("--min 1 --max 2", (1, 2)),
        ("5", (5, 5)),
    ]:
        owner.paddlectl("scale", "j", *words.split())
        assert bounds(owner) == after


def test_a_bad_request_names_its_fault_and_changes_nothing(owner):
    for words, code, output in [
        ("j", 2, "give either COUNT"),
        ("j 3 --max 4", 2, "give either COUNT"),
        ("j 0", 2, "not in the range"),
        ("a/b 3", 2, "a job's name"),
        ("j --min 5", 1, "below min-instance (5)"),
        ("missing 3", 1, 'there is no job "missing"'),
    ]:
        result = owner.paddlectl("scale", *words.split(), check=False)
        assert (result.returncode, output in result.stderr) == (code, True), result.stderr
    assert bounds(owner) == (2, 4)
