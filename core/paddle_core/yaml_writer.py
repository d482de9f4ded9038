"""Writes YAML, without anchors, so that Kubernetes and PyYAML both read it as it was meant."""

import copy
import re
from typing import Any

import yaml

# PyYAML leaves these bare, though Kubernetes' YAML reads them as booleans and numbers.
_NOT_TEXT = re.compile(r"[yYnN]|[-+._]*[0-9][-+._0-9a-fA-FxXoO]*")


class Verbatim(str):
    """A scalar from a user's file, which is written back as it was typed there."""

    node: yaml.ScalarNode


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    block = "\n" in text and text.replace("\n", "").isprintable()
    style = "|" if block else '"' if _NOT_TEXT.fullmatch(text) or not text.isprintable() else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(Verbatim, lambda _, text: copy.copy(text.node))


def dump(value: object, *, ascii_only: bool = False) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=not ascii_only, width=2**30)
