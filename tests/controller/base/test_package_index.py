"""The option --package-index."""

import dataclasses

import click
import pytest
from click.testing import CliRunner

from paddle_controller.base import package_index
from tests.controller.base.test_volumes import EFS, settings_for


@click.command()
@package_index.option
def show(package_index):
    click.echo(repr(package_index))


@pytest.mark.parametrize(
    "url", ["", "http://10.0.0.1:3141/simple/", "https://u:p%2F@h/simple", "file:///wheels"]
)
def test_a_url_is_taken_without_the_newline_of_a_secret(url):
    assert CliRunner().invoke(show, [f"--package-index={url}\n"]).output == f"{url!r}\n"


@pytest.mark.parametrize(
    "url",
    [
        "u:s3cret@h",
        "ftp://u:s3cret@h",
        "https://u:s3cret/x@h",
        "https://u:s3cret#@h",
        "https://[s3cret",
        "https://",
    ],
)
def test_a_faulty_url_is_refused_without_being_repeated(url):
    result = CliRunner().invoke(show, [f"--package-index={url}"])
    assert result.exit_code == 2 and "must be one URL" in result.output and "s3cret" not in result.output


def test_the_settings_do_not_show_it():
    assert "s3cret" not in repr(dataclasses.replace(settings_for(EFS), package_index="https://u:s3cret@h"))
