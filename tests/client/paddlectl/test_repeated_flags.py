"""The flags that take one name each time."""

import pytest
from click.testing import CliRunner

from paddlectl.commands.rerun import rerun
from paddlectl.commands.submit import submit


@pytest.mark.parametrize("command", [submit, rerun])
@pytest.mark.parametrize(("flag", "names"), [("--after", "a,b"), ("--mount", "a, b")])
def test_several_names_in_one_flag_are_shown_as_they_should_be_typed(command, flag, names):
    result = CliRunner().invoke(command, ["any", flag, names])
    assert result.exit_code == 2 and f"repeat the flag: {flag} a {flag} b" in result.output
