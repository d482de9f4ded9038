"""Checks the arguments of the SDK's public methods, for callers who run no type checker."""

import functools
import inspect
import numbers
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from paddlecloud.errors import Error

C = TypeVar("C", bound=type)
F = TypeVar("F", bound=Callable[..., Any])

# An integer is a fine float, and any value is a fine flag.
_ACCEPTED: dict[object, type] = {float: numbers.Real, bool: object, Any: object}


def checked(cls: C) -> C:
    """Make each public method raise Error, with the argument's name, for a value of the wrong type.

    Only the outer type is checked. What a list or a mapping holds is checked where it is used.
    """
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(cls, name, check_calls(method))
    return cls


def check_calls(function: F) -> F:
    @functools.wraps(function)
    def wrapper(*args: object, **kwargs: object) -> object:
        # A call that does not fit the signature is left to raise Python's own TypeError.
        positional = zip(inspect.signature(function).parameters, args, strict=False)
        check_arguments(function, dict(positional) | kwargs)
        return function(*args, **kwargs)

    return typing.cast(F, wrapper)


def check_arguments(function: Callable[..., Any], arguments: Mapping[str, object]) -> None:
    for name, value in arguments.items():
        kinds = _outer_types(function.__annotations__.get(name, Any))
        if not any(isinstance(value, _ACCEPTED.get(kind, kind)) for kind in kinds):
            expected = " or ".join("None" if kind is types.NoneType else kind.__name__ for kind in kinds)
            raise Error(f"{name} must be {expected}, not {type(value).__name__}")


def _outer_types(annotation: Any) -> list[type]:
    if (origin := typing.get_origin(annotation)) in (typing.Union, types.UnionType):
        return [kind for member in typing.get_args(annotation) for kind in _outer_types(member)]
    return [type(typing.get_args(annotation)[0]) if origin is typing.Literal else origin or annotation]
