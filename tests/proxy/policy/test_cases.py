"""Parsing tests.yaml."""

import pytest

from paddle_core.problems import InputError
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import cases, policy_files
from tests.support.cases import files, stored_text
from tests.support.jobs import job

GOOD = "user: carol, verb: create, resource: tj, namespace: team-vision, expect: allow"
ASK = "verb: get, resource: pods, expect: deny"


def faults(text):
    with pytest.raises(InputError) as caught:
        cases.parse(text)
    return [problem.describe() for problem in caught.value.problems]


@pytest.mark.parametrize("text", ["", "# none yet\n", "---\n", "[]"])
def test_a_file_may_hold_no_cases(text):
    assert cases.parse(text) == ()


@pytest.mark.parametrize(
    ("case", "sentence"),
    [
        (GOOD, "carol may create trainingjobs.paddlepaddle.org in team-vision"),
        ("user: bob, verb: get, resource: logs, expect: Denied", "bob may not get pods/log in bob"),
        (
            "name: CI, user: 'cert:ci', verb: get, resource: policy, expect: allow",
            "CI: cert:ci may get policy",
        ),
        (
            f"user: 'oidc:a', groups: [b, 'group:oidc:a'], namespace: x, {ASK}",
            "oidc:a (with group:oidc:a, group:oidc:b) may not get pods in x",
        ),
    ],
)
def test_a_case_reads_as_a_sentence(case, sentence):
    assert [str(each) for each in cases.parse(stored_text(case))] == [sentence]


def test_a_file_from_windows_gives_the_same_cases():
    text = stored_text(GOOD, "job: ./a.yaml, expect: accepted", a=job("a"))
    saved = "\ufeff" + text.replace("\n", "\r\n")
    assert policy_files.compile_files(files(saved)).cases == cases.parse(text) != ()


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        (GOOD.replace("namespace", "namespce"), 'namespce: unknown field; did you mean "namespace"?'),
        (GOOD.replace("create", "craete"), 'verb: "craete" is not a verb; did you mean "create"?'),
        (GOOD.replace("tj", "'*'"), "resource: name one resource"),
        (GOOD.replace("tj", "users"), "namespace: users belongs to no namespace"),
        (GOOD.replace("team-vision", "'*'"), 'namespace: "*" is not the name of one namespace'),
        (GOOD.replace("team-vision", "_cluster"), "is not checked in _cluster"),
        (GOOD.replace("allow", "alow"), 'expect: must be "allow" or "deny", not "alow"; did you mean'),
        (GOOD.replace("allow", "true"), "expect: must be text"),
        (GOOD.replace(", expect: allow", ""), "expect: is required"),
        (GOOD.replace("carol", "'role:admin'"), '"role:admin" is not a user'),
        (f"{GOOD}, message: x", "message: is only for a case that names a job file"),
        (f'{GOOD}, name: "a\\nb"', "name: must be one line of text"),
        (f"{GOOD}, groups: vision", "groups: must be a list"),
        (f"{GOOD}, groups: [ML Team]", 'must be written "group:oidc:ML%20Team"'),
        (f"{GOOD}, groups: ['group:cert:ops']", "cannot come with this user's credential"),
        (ASK, "user: is required"),
        (f"user: 'oidc:a', {ASK}", "namespace: is required"),
        ("file: a.yaml, expect: refused", 'name a job file with "job"'),
        ("job: a.yaml, expect: refused", "the text of this file is missing"),
        ("job: ../a.yaml, expect: refused", "must be a path inside the folder"),
    ],
)
def test_a_faulty_case_is_reported_at_its_line(case, fault):
    (found,) = faults(stored_text(GOOD, case))
    assert found.startswith("2:") and fault in found


def test_every_faulty_case_is_reported_at_once():
    found = faults(stored_text("usr: x, expect: deny", GOOD, GOOD.replace("create", "make")))
    assert [fault.partition(":")[0] for fault in found] == ["1", "3"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (f"cases:\n{stored_text(GOOD)}", "1:1: must be a list of cases"),
        ("- carol\n", "1:3: must be a mapping"),
        (f"{stored_text(GOOD)}---\n{stored_text(GOOD)}", "3:1: must hold one list of cases"),
        (stored_text(GOOD, a=job("a")), '2:1: no case names "a.yaml"'),
        (stored_text("job: a.yaml, verb: get, expect: refused", a=job("a")), "does not go with job"),
        (stored_text("job: a.yaml, user: 'oidc:a', expect: refused", a=job("a")), "namespace: is required"),
        ("- &a {" + GOOD + "}\n" + "- *a\n" * 2000, "has 2001 entries; the most is 2000"),
        (stored_text(*["job: a.yaml, expect: refused"] * 201, a=job("a")), "201:1: job: the cases can check"),
    ],
    ids=range(8),
)
def test_a_file_of_the_wrong_shape_or_size_says_so(text, fault):
    assert fault in faults(text)[0]


def test_a_job_file_that_is_not_yaml_is_a_fault_and_not_a_refused_job():
    text = stored_text("job: a.yaml, expect: refused") + "--- # file: a.yaml\nkind: a\nkind: b\n"
    assert faults(text) == ["4:1: a.yaml:2:1: kind: duplicate key; keep only one"]


def test_a_fault_in_the_tests_makes_the_policy_invalid():
    with pytest.raises(Refusal) as caught:
        policy_files.compile_files(files("- {expect: deny, usr: a}"))
    assert [(cause["file"], cause["line"]) for cause in caught.value.causes] == [("tests.yaml", 1)]
