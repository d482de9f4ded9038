"""The words in which paddlectl and the console report who may do what, and where."""

from collections.abc import Sequence

EVERY_NAMESPACE = "*"
# In a report about several users, this stands for the namespace that has each one's name.
OWN_NAMESPACE = "_own"

_NAMESPACES = {EVERY_NAMESPACE: "every namespace", OWN_NAMESPACE: "their own namespace"}
_STATES = {"disabled": " (disabled)", "missing": " (no such account)"}


def describe_subject(name: str, state: str) -> str:
    return "anyone else who signs in" if name == "*" else name + _STATES.get(state, "")


def describe_namespaces(namespaces: Sequence[str], excluded: Sequence[str]) -> str:
    where, exceptions = (
        ", ".join(_NAMESPACES.get(name, name) for name in part) for part in (namespaces, excluded)
    )
    return f"{where} except {exceptions}" if exceptions else where
