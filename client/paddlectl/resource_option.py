"""The option `--resource NAME=AMOUNT`, which `submit` and `admin quota set` share."""

import click

from paddle_core.problems import quote


def parse(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    amounts: dict[str, str] = {}
    for text in texts:
        name, _equals, amount = text.partition("=")
        if not (name and amount):
            raise click.BadParameter(f"write {quote(text)} as NAME=AMOUNT, such as amd.com/gpu=2")
        if name in amounts:
            raise click.BadParameter(f"{quote(name)} is given twice")
        amounts[name] = amount
    return amounts
