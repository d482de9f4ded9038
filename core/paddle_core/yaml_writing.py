"""YAML that Kubernetes reads back as it was meant."""

import re
from typing import Any

import yaml

# PyYAML leaves these bare, though Kubernetes' YAML reads them as booleans and numbers.
_NOT_TEXT = re.compile(r"[yYnN]|[-+._]*[0-9][-+._0-9a-fA-FxXoO]*")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    block = "\n" in text and text.replace("\n", "").isprintable()
    style = "|" if block else '"' if _NOT_TEXT.fullmatch(text) or not text.isprintable() else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def dump(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
