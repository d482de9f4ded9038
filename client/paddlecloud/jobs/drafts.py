"""Jobs that are not yet submitted.

Each can place a fault where the user made it: in a file or in an argument.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from paddle_core import manifests, problems
from paddle_core.documents import Document
from paddle_core.manifests import Item
from paddle_core.problems import FieldPath, InputError, quote
from paddle_core.training_job import TrainingJob
from paddlecloud import text_files
from paddlecloud.connection import Connection, Object, route
from paddlecloud.errors import Error, Invalid, Problem, Refused, RefusedWithCauses
from paddlecloud.jobs import batches, lookup
from paddlecloud.progress import Reporter
from paddlecloud.text_files import TextFile

NOTHING_SUBMITTED = "nothing was submitted"
JOB_FILE_SUFFIXES = (".yaml", ".yml", ".json")
WORKSPACE = ("spec", "trainer", "workspace")


@dataclass(frozen=True)
class Draft:
    item: Item
    file: TextFile
    # For each field that an argument of `submit` set, this has the argument's name.
    arguments: Mapping[FieldPath, str] = field(default_factory=dict)

    @classmethod
    def of(cls, manifest: Object, origin: str = "") -> "Draft":
        """Make a draft that comes from no file. Messages call it `origin`."""
        return cls(Item(manifest, Document(manifest)), TextFile(origin, ""))

    @property
    def manifest(self) -> Any:
        return self.item.value

    def get(self, *steps: str) -> Any:
        """Return a field, or None if it or a part above it is missing or of the wrong type."""
        value = self.manifest
        for step in steps:
            value = value.get(step) if isinstance(value, dict) else None
        return value

    def set(self, steps: tuple[str, ...], value: Any, argument: str = "") -> "Draft":
        """Return a draft with the field set, or removed by None.

        A part of the wrong type is left alone, so that validation can name it.
        """
        draft = replace(self, item=replace(self.item, value=_with_field(self.manifest, steps, value)))
        return draft.attribute_to(argument, steps) if argument else draft

    def attribute_to(self, argument: str, steps: FieldPath) -> "Draft":
        """Return a draft in which a fault in this field is placed at the argument."""
        return replace(self, arguments={**self.arguments, steps: argument})

    def namespace(self, default: str) -> str:
        return str(self.get("metadata", "namespace") or default)

    def problem(self, field_name: str, message: str) -> Problem:
        """Place a fault in a field, which is named as Kubernetes spells it."""
        if (steps := _nearest(field_name, self.arguments)) is not None:
            return Problem(message, field_name, argument=self.arguments[steps])
        prefix, positions = self.item.prefix, self.item.document.positions
        own_fields = (path[len(prefix) :] for path in positions if path[: len(prefix)] == prefix)
        place = self.item.locate(problems.Problem(_nearest(field_name, own_fields) or (), message))
        return self.file.problem(message, field_name, place.line, place.column)


def read(
    paths: Sequence[Path], headline: str = NOTHING_SUBMITTED, namespace: str | None = None
) -> list[Draft]:
    """Read job files, the job files directly in folders, and `-` for standard input.

    `headline` is the message of the error for a fault. `namespace` is one that the user asked for.
    """
    drafts, faults = [], []
    for file in map(text_files.read, dict.fromkeys(file for path in paths for file in _expand(path))):
        try:
            drafts += [Draft(item, file) for item in manifests.read(file.text.encode())]
        except InputError as error:
            faults += [
                file.problem(fault.message, fault.field, fault.line, fault.column) for fault in error.problems
            ]
    if faults := faults + find_other_namespaces(drafts, namespace):
        raise Invalid(headline, faults)
    if len(drafts) > manifests.MAX_ITEMS:
        raise Error(f"one command takes at most {manifests.MAX_ITEMS} jobs, and these are {len(drafts)}")
    return drafts


def find_other_namespaces(drafts: Sequence[Draft], namespace: str | None) -> list[Problem]:
    """Name each job whose own namespace differs from one that the user asked for."""
    return [
        draft.problem("metadata.namespace", f'is {quote(own)}, but "{namespace}" was asked for')
        for draft in drafts
        if namespace and (own := draft.namespace(namespace)) != namespace
    ]


def validate(drafts: Sequence[Draft], headline: str, reporter: Reporter) -> None:
    """Check all that can be known with no server, which leaves out the admin's limits."""
    from paddle_core import validation

    faults, seen, warnings = [], set(), []
    for draft in drafts:
        item = draft.item
        found = validation.check(item.value) if item.is_job else [item.wrong_kind()]
        if isinstance(name := draft.get("metadata", "name"), str):
            if (draft.namespace(""), name) in seen:
                found.append(problems.Problem(("metadata", "name"), f"{quote(name)} is used twice"))
            seen.add((draft.namespace(""), name))
        in_file_order = sorted(map(item.locate, found), key=lambda fault: (fault.line, fault.column))
        faults += [draft.problem(fault.field, fault.message) for fault in in_file_order]
        warnings += [draft.problem(found.field, found.message) for found in validation.warnings(item.value)]
    for warning in dict.fromkeys(warnings):
        reporter.warn_at(warning)
    if faults:
        raise Invalid(headline, dict.fromkeys(faults))


def create(
    connection: Connection,
    drafts: Sequence[Draft],
    namespace: str,
    *,
    dry_run: bool,
    warn: Literal["all", "rules", "none"] = "all",
    workspaces: Literal["", "warn", "require"] = "",
) -> list[TrainingJob]:
    """Create the jobs. All of them are checked before any is created.

    With `workspaces`, the proxy also looks for each job's working folder. `warn` says which of its warnings
    to report, for a caller that has made a dry run already. The trials of a sweep share their faults and
    warnings, so each is given once.
    """
    try:
        rows = [json.dumps(draft.manifest, separators=(",", ":")) for draft in drafts]
    except (TypeError, ValueError) as error:
        raise Error(f"a job must hold only what JSON can: {error}") from None
    parts = list(batches.split(rows))
    if len(parts) > 1 and warn == "all":
        # The proxy checks only the jobs of one request together.
        _require_quota(connection, drafts, namespace)
        if not dry_run:
            create(connection, drafts, namespace, dry_run=True, warn="none", workspaces=workspaces)
    query = {"namespace": namespace} | ({"dryRun": "All"} if dry_run else {})
    query |= {"workspaces": workspaces} if workspaces else {}
    jobs: list[TrainingJob] = []
    warned = set()
    for part in parts:
        # Each job has a line of its own, from line 2 on, so the line of a cause says whose it is.
        body = '{"kind":"List","items":[\n' + ",\n".join(rows[part]) + "\n]}"
        try:
            answer = connection.call("POST", route("jobs"), body.encode(), query=query)
        except RefusedWithCauses as refusal:
            summary = "only some of the jobs were submitted" if jobs and not dry_run else refusal.summary
            faults = dict.fromkeys(_locate(cause, drafts[part]) for cause in refusal.causes)
            raise Invalid(summary, faults) from None
        for cause in answer["warnings"]:
            is_wanted = warn == "all" or (warn == "rules" and cause.get("reason") == problems.RULE_REASON)
            if is_wanted and (warning := _locate(cause, drafts[part])) not in warned:
                warned.add(warning)
                connection.reporter.warn_at(warning)
        jobs += map(TrainingJob.read, answer["items"])
        if len(parts) > 1:
            connection.reporter.note(
                f"{'Checked' if dry_run else 'Created'} {len(jobs)} of {len(rows)} jobs."
            )
    return jobs


def _locate(cause: Object, drafts: Sequence[Draft]) -> Problem:
    draft: Draft = drafts[min(max(cause.get("line", 0) - 2, 0), len(drafts) - 1)]
    return draft.problem(cause.get("field", ""), cause.get("message", ""))


def _require_quota(connection: Connection, drafts: Sequence[Draft], default_namespace: str) -> None:
    from paddle_core import compute_resources

    default_namespace = default_namespace or connection.default_namespace()
    for namespace, count in Counter(draft.namespace(default_namespace) for draft in drafts).items():
        lookup.check_namespace(namespace)
        try:
            quotas = list(connection.items(lookup.core_path(namespace, "resourcequotas")))
        except Refused:
            continue  # A role may submit jobs, and yet not read the quota.
        for row in compute_resources.summarize_quotas(quotas):
            if row["resource"] == "jobs" and (room := max(0, row["allowed"] - row["used"])) < count:
                fault = f'the quota of "{namespace}" has room for {room} of these {count} jobs'
                raise Error(f"{NOTHING_SUBMITTED}: {fault}; delete old ones, or ask your admin for more")


def _with_field(value: Any, steps: tuple[str, ...], leaf: Any) -> Any:
    if not steps:
        return leaf
    if not isinstance(value, dict) and (value is not None or leaf is None):
        return value
    changed = {**(value or {}), steps[0]: _with_field((value or {}).get(steps[0]), steps[1:], leaf)}
    return {key: child for key, child in changed.items() if key != steps[0] or child is not None}


def _nearest(field_name: str, paths: Iterable[FieldPath]) -> FieldPath | None:
    """Return the longest of `paths` that is the field or contains it."""

    def contains_field(steps: FieldPath) -> bool:
        spelling = problems.Problem(steps, "").field
        return field_name == spelling or field_name.startswith((f"{spelling}.", f"{spelling}["))

    return max(filter(contains_field, paths), key=len, default=None)


def _expand(path: Path) -> list[Path]:
    if str(path) == "-" or not path.is_dir():
        return [path]
    try:
        children = sorted(path.iterdir())
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    files = [
        child
        for child in children
        if child.suffix.lower() in JOB_FILE_SUFFIXES and child.name[0] != "." and child.is_file()
    ]
    if not files:
        raise Error(f"{path} holds no .yaml, .yml or .json file")
    return files
