"""Go's way of writing flags, which the 2017 client had, turned into the way that click reads. No I/O."""

import difflib
from collections.abc import Mapping

import click

_TRUTHS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}


def respell(words: list[str], takes_value: Mapping[str, bool]) -> list[str]:
    """Handles `-long`, `-x=value` and `-switch=false`. `takes_value` has every spelling of every option."""
    result: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            return [*result, word, *rest]
        name, equals, value = word.partition("=")
        if name not in takes_value and name.startswith("-") and len(name) > 2 and f"-{name}" in takes_value:
            name = f"-{name}"
        if name not in takes_value:
            _refuse_slip(name, takes_value)
            result.append(word)
        elif takes_value[name]:
            following = value if equals else next(rest, None)
            result += [name] if following is None else [name, following]
        elif equals and value.lower() not in _TRUTHS:
            raise click.BadOptionUsage(name, f"{name} takes no value but true or false")
        elif not equals or _TRUTHS[value.lower()]:
            result.append(name)
    return result


def _refuse_slip(name: str, takes_value: Mapping[str, bool]) -> None:
    """click would read `-entyr` as `-e ntyr`."""
    if len(name) > 3 and name[0] == "-" and name[1] != "-":
        known = {one.lstrip("-"): one for one in takes_value if len(one) > 3}
        if close := difflib.get_close_matches(name[1:], known, n=1, cutoff=0.75):
            raise click.NoSuchOption(name, possibilities=[known[close[0]]])
