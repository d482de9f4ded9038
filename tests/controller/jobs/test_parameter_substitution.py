"""A parameter reaches the program as it was typed, under a real shell."""

import random
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from paddle_controller.jobs.parameter_substitution import substitute
from paddle_core.job_spec import Sweep
from tests.controller.jobs.observed_jobs import make_spec
from tests.controller.jobs.test_pod_builder import pod

SHELLS = [["sh"], ["bash"], *([["busybox", "sh"]] if shutil.which("busybox") else [])]
FRAGMENTS = [*" \t\n'\"\\`$*?;&|<>()#~!=é{}", "$(x)", "$$", "$HOME", "{a}", "{b.c}", "-n", "0.10", "\nEOF\n"]
# How a user may write a part of a word, and what the program should get for it.
PARTS = [
    ("{a}", "<a>"),
    ("{b.c}", "<b>"),
    ("--lr={a}", "--lr=<a>"),
    ("'{a}'", "<a>"),
    ('"{b.c}"', "<b>"),
    ("'x \" {a} \\'", 'x " <a> \\'),
    ('"it\'s \\" {a} \\{a}"', "it's \" <a> \\<a>"),
    ("\\'{a}", "'<a>"),
    ("\\{a}", "{a}"),
    ("${a}", "shell"),
    ('"${a}$a{a}"', "shellshell<a>"),
    ("'${a}'", "${a}"),
    ("{other}{}{A}", "{other}{}{A}"),
    ("x#'{a}'", "x#<a>"),
    ('"${unset:-{a}}"', "<a>"),
    ('"$(printf %s. {a})"', "<a>."),
    ('"$( (printf %s. \'{a}\' "{b.c}") ){a}"', "<a>.<b>.<a>"),
    ('"`printf %s. {a}`"', "<a>."),
    ('"$(case x in x) printf %s. {a};; esac){a}"', "<a>.<a>"),
    ("$((({n} + 1) << 1)){a}", "8<a>"),
]


def run(shell, line, **parameters):
    """Run the line with the command and the variables of a real pod, read as the kubelet reads them."""
    job = make_spec(trainer={"entrypoint": line})
    (container,) = pod(replace(job, sweep=Sweep("lr", 0, tuple(parameters.items()))))["containers"]
    variables = {entry["name"]: expand_as_kubelet(entry["value"]) for entry in container["env"]}
    command = [*shell, "-c", expand_as_kubelet(container["command"][-1])]
    environment = variables | {"a": "shell", "PATH": "/usr/bin:/bin"}
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout.decode()


def expand_as_kubelet(text):
    return re.sub(r"\$\$|\$\(\w+\)", lambda match: "$" if match[0] == "$$" else "expanded", text)


@pytest.mark.parametrize("shell", SHELLS, ids=" ".join)
def test_any_value_is_one_word_wherever_its_braces_stand(shell):
    chance = random.Random(1)
    for _ in range(12):
        a, b = ("".join(chance.choices(FRAGMENTS, k=chance.randrange(8))) for _ in range(2))
        words = [chance.choices(PARTS, k=chance.randint(1, 3)) for _ in range(12)]
        typed = ["".join(part for part, _ in word) for word in words]
        meant = ["".join(part for _, part in word) for word in words]
        line = f"# it's {{a}}\nprintf '%s\\0' {' '.join(typed)} \"$PADDLE_CLOUD_PARAM_B_C\""
        values = {"<a>": a, "<b>": b}
        expected = [re.sub("<[ab]>", lambda match, values=values: values[match[0]], word) for word in meant]
        assert run(shell, line, a=a, n="3", **{"b.c": b}).split("\0") == [*expected, b, ""], line


@pytest.mark.parametrize("shell", SHELLS, ids=" ".join)
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("cat <<EOF\nit's {a} $a\nEOF\nprintf %s {a}", "it's <a> shell\n<a>"),
        ("cat <<'EOF'\nit's \\{a} $a `x` ${a}\nEOF\nprintf %s {a}", "it's \\<a> $a `x` ${a}\n<a>"),
        ('cat <<-"A"; cat <<\\B\n\t{a}\n\tA\n$a"\nB\nprintf %s {a}', '<a>\n$a"\n<a>'),
    ],
)
def test_a_value_stays_text_in_a_here_document(shell, line, expected):
    value = "x  $(y) '\nEOF\nA\n*"
    assert run(shell, line, a=value) == expected.replace("<a>", value)


def test_a_value_stays_text_in_bashs_dollar_quotes():
    assert run(["bash"], r"printf %s $'\'{a}\t' {a}", a=r"\n x") == "'\\n x\t\\n x"


def test_a_line_that_names_no_parameter_is_unchanged():
    chance = random.Random(2)
    for _ in range(300):
        line = "".join(chance.choices([*FRAGMENTS, "<<'EOF'", "$((", "case x in ", " esac"], k=20))
        assert substitute(line, ["lr"]) == line


def test_a_launchers_processes_can_be_a_parameter():
    trainer = {"entrypoint": "torchrun --nproc_per_node {n} train.py", "resources": {"limits": {"cpu": 8}}}
    job = replace(make_spec(trainer=trainer), sweep=Sweep("lr", 0, (("n", "4"),)))
    assert {"name": "OMP_NUM_THREADS", "value": "2"} in pod(job)["containers"][0]["env"]
