"""The option --package-index. Its value may hold a password, so no message repeats it."""

import contextlib
from urllib.parse import urlsplit

import click


def _read(_: click.Context, __: click.Parameter, text: str) -> str:
    # A Secret that was made from a file ends with a newline.
    if not (text := text.strip()):
        return ""
    with contextlib.suppress(ValueError):
        url = urlsplit(text)
        has_place = {"http": url.hostname, "https": url.hostname, "file": url.path}.get(url.scheme)
        # An @ after the host is most likely the end of a password that has a / in it.
        is_plain = not (url.query or url.fragment or "@" in url.path or len(text.split()) > 1)
        if has_place and is_plain and url.port != 0:
            return text
    raise click.BadParameter(
        "must be one URL, such as https://[USER:PASSWORD@]HOST/simple; in a password, write / as %2F,"
        " ? as %3F and # as %23"
    )


option = click.option(
    "--package-index",
    default="",
    callback=_read,
    metavar="URL",
    help="The index from which jobs install their requirements. Default: that of the image's pip.",
)
