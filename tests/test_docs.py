"""The README lists every page, and the docs' links and options exist."""

import re
from pathlib import Path

import click
import pytest

from paddle_core import __version__
from paddle_proxy import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text())
    assert {page.name for page in PAGES[1:]} <= set(listed)


def test_the_changelog_begins_with_this_version():
    assert re.search(r"(?m)^## (.*)", CHANGELOG.read_text())[1] == __version__


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            anchors = [re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in anchors, path


def test_the_sections_on_signing_in_name_only_options_that_the_proxy_has():
    known = {name for option in cli.serve.get_params(click.Context(cli.serve)) for name in option.opts}
    page = (ROOT / "docs" / "access.md").read_text()
    sections = page[page.index("## Mail and sign-up") : page.index("### Granting a namespace")]
    assert set(re.findall(r"`(--[-a-z]+)", sections)) <= known
