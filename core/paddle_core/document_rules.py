"""The rules that the YAML and JSON readers share: limits on size, and keys that have only one meaning."""

from collections.abc import Iterable, Iterator

from paddle_core.problems import FieldPath, InputError, Problem, quote

Positions = dict[FieldPath, tuple[int, int]]

# The deepest nesting of mappings and lists. A pod template with its managedFields needs about 20.
MAX_DEPTH = 32
# The most values in one input, with aliases expanded. It allows MAX_DOCUMENTS jobs of 250 values, which is
# several times a usual job.
MAX_NODES = 50_000
# Aliases may expand an input to this many bytes. By default etcd stores no object over 1.5 MiB.
MAX_TEXT = 1024 * 1024
# This is enough for a parameter sweep in one file, and few enough to check at once.
MAX_DOCUMENTS = 200
# This is about a screenful. It keeps a refusal small however many faults the input has.
MAX_PROBLEMS = 20

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep; flatten it"
TOO_MANY_NODES = f"more than {MAX_NODES:,} values; split the input or make it smaller"
TOO_MANY_DOCUMENTS = f"more than {MAX_DOCUMENTS} documents; split the file"
LONE_SURROGATE = r"an escape from \ud800 to \udfff is half of a character; write the character itself"

# Go reads these as maps, in which `app` and `App` are simply two keys.
_FREE_FORM = frozenset({"labels", "annotations", "nodeSelector", "nodeSelectors", "data"})


def key_clashes(path: FieldPath, keys: Iterable[str]) -> Iterator[tuple[int, Problem]]:
    """Yield the index and the problem of each key that repeats an earlier one in the mapping at `path`.

    Keys that differ only in case clash too, since Go's encoding/json ignores case in field names. We might
    check `image` while a program behind us obeys `Image`.
    """
    free_form = bool(path) and (path[-1] in _FREE_FORM or "fieldsV1" in path)
    exact: set[str] = set()
    folded: dict[str, str] = {}
    for index, key in enumerate(keys):
        first = folded.setdefault(key.casefold(), key)
        if key in exact:
            yield index, Problem((*path, key), "duplicate key; keep only one")
        elif first != key and not free_form:
            yield index, Problem((*path, key), f"differs from {quote(first)} only in case; keep only one")
        exact.add(key)


def refusal_at(text: str, offset: int, message: str, kind: type[InputError] = InputError) -> InputError:
    """Return an error with the line and column of `text[offset]`."""
    return kind(Problem((), message, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)))


def has_surrogate(text: str) -> bool:
    """Return whether the text holds half a UTF-16 pair. Python would fail only when it is written out."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return True
    return False
