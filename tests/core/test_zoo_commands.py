import subprocess

import pytest

from paddle_core import zoo_commands
from paddle_core.zoo_commands import ZooCommand

TEXTS = [
    "a b",
    "it's",
    '"; touch x',
    "$(id) `id` $HOME",
    "*.csv",
    "--output=x",
    "a\nb",
    "a | tee b",
    "数据",
    "",
]


def test_a_shell_reads_each_value_as_one_word_and_so_does_the_parser():
    flags = {f"flag{index}": text for index, text in enumerate(TEXTS)}
    command = ZooCommand("train", flags | {"overwrite": None})
    printed = subprocess.check_output(["sh", "-c", f"printf '%s\\0' {command}"], text=True)
    assert printed.split("\0")[4:-1] == [*(f"--{name}={text}" for name, text in flags.items()), "--overwrite"]
    assert zoo_commands.parse(str(command)) == command


@pytest.mark.parametrize(
    "rest",
    ["train --output=$OUT", "train --a=1 && echo done", "train --a 1", "serve --a=1", "train --a='", ""],
)
def test_a_line_that_would_change_if_it_were_written_again_is_left_alone(rest):
    assert zoo_commands.parse(f"python -m paddle_zoo {rest}") is None
