"""Manifest files: reading a user's into items that know their line, and finding those shipped in k8s/."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from paddle_core import documents, names
from paddle_core.documents import Document
from paddle_core.problems import FieldPath, InputError, Problem, quote, suggest

MAX_ITEMS = 200


@dataclass(frozen=True)
class Item:
    """One manifest: a document, or an item of a `kind: List`, at `prefix` in that document."""

    value: Any
    document: Document
    prefix: FieldPath = ()

    @property
    def metadata(self) -> dict[str, Any]:
        metadata = self.value.get("metadata") if isinstance(self.value, dict) else None
        return metadata if isinstance(metadata, dict) else {}

    @property
    def is_job(self) -> bool:
        """Whether to check this as a job. A missing or misspelled kind counts: the schema explains that."""
        kind = self.value.get("kind") if isinstance(self.value, dict) else None
        return not isinstance(kind, str) or bool(suggest(kind, [names.KIND]))

    def locate(self, problem: Problem) -> Problem:
        return self.document.locate(problem, self.prefix)

    def wrong_kind(self) -> Problem:
        message = f"users may not create a {quote(self.value['kind'])}; only a {names.KIND} can be submitted"
        return self.locate(Problem(("kind",), message))


def read(data: bytes) -> list[Item]:
    items: list[Item] = []
    for document in documents.read_yaml(data):
        value = document.value
        is_list = isinstance(value, dict) and value.get("kind") in ("List", f"{names.KIND}List")
        if is_list and isinstance(value.get("items"), list):
            items += (Item(item, document, ("items", index)) for index, item in enumerate(value["items"]))
        else:
            items.append(Item(value, document))
    if not 0 < len(items) <= MAX_ITEMS:
        raise InputError(
            Problem((), f"a file holds 1 to {MAX_ITEMS} manifests, and this one holds {len(items)}")
        )
    return items


def repeats(items: Sequence[Item], namespaces: Sequence[str]) -> list[Problem]:
    """Report each job whose name an earlier item uses in the same namespace."""
    seen, problems = set(), []
    for item, namespace in zip(items, namespaces, strict=True):
        if item.is_job and isinstance(name := item.metadata.get("name"), str):
            if (namespace, name) in seen:
                problems.append(item.locate(Problem(("metadata", "name"), f"{quote(name)} is used twice")))
            seen.add((namespace, name))
    return problems


def shipped_folder() -> Path:
    """Where this release's k8s/ is installed."""
    return Path(str(resources.files("paddle_k8s") / "kustomization.yaml")).parent


def shipped_base_files() -> list[Path]:
    """What the servers need wherever they run: the kustomization's own files, and none of its folders."""
    kustomization = documents.read_yaml((shipped_folder() / "kustomization.yaml").read_bytes())[0].value
    return [shipped_folder() / name for name in kustomization["resources"] if name.endswith(".yaml")]
