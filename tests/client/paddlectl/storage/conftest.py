import pytest
from click.testing import CliRunner

from paddlectl import cli


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs paddlectl in this process, in `tmp_path`. With `fails`, it must exit with 1 and say that."""
    monkeypatch.chdir(tmp_path)

    def invoke(person, *arguments, fails=None):
        line = ["--kubeconfig", str(person.kubeconfig), *map(str, arguments)]
        result = CliRunner().invoke(cli.main, line, catch_exceptions=False)
        assert result.exit_code == (0 if fails is None else 1), result.output
        assert (fails or "") in result.stderr
        return result

    return invoke
