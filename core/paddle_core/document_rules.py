"""What a document must obey in either syntax: bounded size, and keys with only one reading."""

from collections.abc import Iterable, Iterator

from paddle_core.problems import FieldPath, InputError, Problem, quote

Positions = dict[FieldPath, tuple[int, int]]

# Mappings and lists inside one another. A pod template with its managedFields needs about 20.
MAX_DEPTH = 32
# Values in a whole input, aliases expanded: MAX_DOCUMENTS jobs of 250, several times a usual job.
MAX_NODES = 50_000
# Bytes of text that aliases may expand an input to. By default etcd stores no object over 1.5 MiB.
MAX_TEXT = 1024 * 1024
# Enough for a parameter sweep in one file, and few enough to check in one go.
MAX_DOCUMENTS = 200
# About a screenful. It keeps a refusal small however many faults the input has.
MAX_PROBLEMS = 20

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep; flatten it"
TOO_MANY_NODES = f"more than {MAX_NODES:,} values; split the input or make it smaller"
TOO_MANY_DOCUMENTS = f"more than {MAX_DOCUMENTS} documents; split the file"
LONE_SURROGATE = r"an escape from \ud800 to \udfff is half of a character; write the character itself"

# Go reads these as maps, in which `app` and `App` are simply two keys.
_FREE_FORM = frozenset({"labels", "annotations", "nodeSelector", "nodeSelectors", "data"})


def key_clashes(path: FieldPath, keys: Iterable[str]) -> Iterator[tuple[int, Problem]]:
    """Each key, by index, that repeats an earlier one of the mapping at `path`.

    Case counts as a repeat since Go's encoding/json ignores it in field names: we could check
    `image` while a program behind us obeys `Image`.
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
    """An error at the line and column of `text[offset]`."""
    return kind(Problem((), message, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)))


def has_surrogate(text: str) -> bool:
    """Python keeps half a UTF-16 pair in a string, and only fails later, when it is written out."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return True
    return False
