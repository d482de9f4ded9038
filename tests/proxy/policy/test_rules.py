"""Reading policy.csv, as people and their programs save it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_core.problems import InputError
from paddle_proxy.policy import rules
from paddle_proxy.policy.enforcer import Policy
from paddle_proxy.policy.rules import Link, Rule

CLEAN = "# Rules, and roles\np, alice, *, pods/log, get, deny\n\ng, bob, role:viewer, vision\n"
ENTRIES = [Rule(2, "alice", "*", "pods/log", "get", "deny"), Link(4, "bob", "role:viewer", "vision")]


def saved(separator, quote=""):
    """As a spreadsheet saves it: every row is as wide as the widest."""
    rows = [(line.split(", ") + [""] * 6)[:6] for line in CLEAN.splitlines()]
    return "".join(separator.join(quote + cell + quote for cell in row) + "\r\n" for row in rows)


def faults(text):
    with pytest.raises(InputError) as caught:
        rules.parse(text)
    return caught.value.problems


FORMS = {
    "clean": CLEAN,
    "no final newline": CLEAN.rstrip(),
    "BOM": "\ufeff" + CLEAN,
    "BOM of a joined file": CLEAN.replace("g, bob", "\ufeffg, bob"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no spaces": CLEAN.replace(", ", ","),
    "aligned": CLEAN.replace(", ", " ,\t  ").replace("\n", " \n  "),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "comments at the end": CLEAN.replace("\n", ' # why; "so", there\n'),
    "empty cells": saved(","),
    "quoted": saved(",", '"'),
    "semicolons": saved(";"),
    "quoted with semicolons": saved(";", '"'),
    "tabs": saved("\t"),
    "each line in one cell": "".join(f'"{line}"\n' for line in CLEAN.splitlines()),
    "each line in the first cell": CLEAN.replace("\n", ";;\n"),
    "Excel's separator line": "sep=;\n" + saved(";").partition("\n")[2],
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_way_of_saving_a_policy_gives_the_same_rules_on_the_same_lines(text):
    assert rules.parse(text) == ENTRIES


@pytest.mark.parametrize(
    ("line", "column", "words"),
    [
        ("x, alice, *, pods, get, allow", 1, "a line is `p, SUBJECT"),
        ("p alice * pods get allow", 1, "with commas"),
        ("p, alice, *, pods, get", 1, "has 5 fields, and needs 6"),
        ("p, alice, *, pods, get, list, allow", 1, "has 7 fields, and needs 6"),
        ("g, alice, role:admin", 1, "has 3 fields, and needs 4"),
        ('p, "alice, *, pods, get, allow', 1, "has 2 fields"),
        ("p, Alice, *, pods, get, allow", 4, "is not a subject"),
        ("p, , *, pods, get, allow", 4, "is not a subject"),
        ("g, *, role:admin, *", 4, "is not a subject"),
        ("g, alice, admin, *", 11, "write it as role:NAME"),
        ("p, alice, team-*, pods, get, allow", 11, "is not a namespace"),
        ("p, alice, *, tj, get, deny", 14, 'did you mean "trainingjobs.paddlepaddle.org"?'),
        ("p, alice, *, pod/log, get, deny", 14, 'did you mean "pods/log"?'),
        ("p, alice, *, Pods, get, deny", 14, 'did you mean "pods"?'),
        ("p, alice, *, pods/*, get, deny", 14, "is not a resource"),
        ("p, alice, *, pods, delte, deny", 20, 'did you mean "delete"?'),
        ("p;alice;*;pods;read;deny", 16, "the verbs are get, list"),
        ("p, alice, *, pods, get, Deny", 25, 'must be "allow" or "deny"'),
        pytest.param("p, " + "a" * 200_000, 1, "cannot be read", id="endless field"),
    ],
)
def test_a_broken_line_is_refused_with_its_line_and_column(line, column, words):
    (problem,) = faults(CLEAN + line)
    assert (problem.line, problem.column) == (5, column)
    assert words in problem.message


def test_every_fault_of_every_line_comes_at_once():
    found = faults("p, A, B, pods, get, allow\n\ng, bob, role:a, *\ng, bob\n")
    assert [(problem.line, problem.column) for problem in found] == [(1, 4), (1, 7), (4, 1)]


def test_the_number_of_rules_and_of_faults_is_bounded():
    (problem,) = faults("g, bob, role:a, *\n" * (rules.MAX_RULES + 5))
    assert problem.line == rules.MAX_RULES + 1
    assert len(faults("broken\n" * 5000)) == 100


@given(st.text('pg,;"\t\r\n\0* a:', max_size=30))
def test_a_line_with_a_word_on_it_is_never_dropped_in_silence(text):
    try:
        lines = {entry.line for entry in rules.parse(text)}
    except InputError as error:
        lines = {problem.line for problem in error.problems}
        assert lines
    else:
        assert lines == {number for number, line in enumerate(text.splitlines(), 1) if line.strip(',;"\t ')}


def chain(length):
    return "".join(f"g, role:r{step}, role:r{step + 1}, *\n" for step in range(length))


def test_a_deny_holds_at_the_deepest_nesting_that_is_accepted():
    text = chain(rules.MAX_NESTING) + "g, bob, role:r0, *\np, bob, *, pods, get, allow\n"
    policy = Policy(rules.parse(f"{text}p, role:r{rules.MAX_NESTING}, *, pods, get, deny\n"))
    assert policy.decide("bob", "vision", "pods", "get").rule.effect == "deny"


@pytest.mark.parametrize("closing", ["", "g, role:r9, role:r0, *"])
def test_roles_that_nest_deeper_than_casbin_follows_are_refused(closing):
    assert "nest more than 8 deep" in faults(chain(rules.MAX_NESTING + 1) + closing)[0].message
