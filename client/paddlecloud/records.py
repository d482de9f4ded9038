"""Converts between the proxy's JSON and the dataclasses that the SDK returns.

A field's name in JSON is its camelCase form, unless its metadata gives one under "json". The metadata of a
tuple of dataclasses gives their class under "items".
"""

import dataclasses
import re
from typing import Any, TypeVar

_R = TypeVar("_R")


def from_json(kind: type[_R], data: dict[str, Any]) -> _R:
    """Build a record from the proxy's JSON. Fields that a later release of the proxy adds are passed over."""
    values = {}
    for attribute in dataclasses.fields(kind):  # type: ignore[arg-type]
        value = data.get(_json_name(attribute))
        if isinstance(value, list):
            item_kind = attribute.metadata.get("items")
            value = tuple(from_json(item_kind, item) if item_kind else item for item in value)
        values[attribute.name] = value
    return kind(**values)


def to_json(record: Any) -> Any:
    """Turn a record, or a list of records, back into the proxy's JSON."""
    if isinstance(record, list | tuple):
        return [to_json(item) for item in record]
    if not dataclasses.is_dataclass(record):
        return record
    values = {
        _json_name(attribute): getattr(record, attribute.name) for attribute in dataclasses.fields(record)
    }
    return {name: to_json(value) for name, value in values.items() if value is not None}


def _json_name(attribute: "dataclasses.Field[Any]") -> str:
    camel_case = re.sub("_(.)", lambda match: match[1].upper(), attribute.name)
    return str(attribute.metadata.get("json", camel_case))
