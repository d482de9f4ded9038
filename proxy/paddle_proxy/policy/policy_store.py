"""Keeps the policy in force in step with the live ConfigMap, and records each valid policy as a revision.

Writing the live ConfigMap is what changes the policy. When a replica sees valid files there that differ from
the newest revision, it records the next one. A revision is named by its number, so only one replica succeeds.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from importlib import resources

from paddle_core import revisions
from paddle_core.kube.api import Api, ApiError, Object, UnreachableError
from paddle_core.kube.informer import Informer, key_of, version_of
from paddle_core.revisions import LIMITS, LIVE, PATH, POLICY, TESTS, Change, Revision
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.stores import ConflictError, retry_on_conflict, write_object
from paddle_proxy.policy.case_gate import CaseGate, CaseRunner
from paddle_proxy.policy.policy_files import CompiledPolicy, compile_ahead, compile_files

logger = logging.getLogger(__name__)

SHIPPED = revisions.SHIPPED
BOOTSTRAP = "(bootstrap)"
IN_CLUSTER = "(edited in the cluster)"
_ATTEMPTS = 10
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def shipped_files() -> dict[str, str]:
    folder = resources.files("paddle_policies")
    return {POLICY: (folder / POLICY).read_text(), LIMITS: (folder / LIMITS).read_text(), TESTS: ""}


def no_policy() -> Refusal:
    return Refusal(503, "no valid policy is loaded, so all is refused; see the proxy's log", retry_after=2)


class PolicyStore:
    def __init__(self, api: Api, on_change: Callable[[], None], run_cases: CaseRunner) -> None:
        self.cases = CaseGate(run_cases)
        self.informer = Informer(api, PATH, self._on_event)
        self.in_force: CompiledPolicy | None = None
        self.history: list[Revision] = []
        # This says why the live ConfigMap is not the policy in force, and is empty when it is.
        self.fault = ""
        self._api = api
        self._on_change = on_change
        self._unrecorded: tuple[Mapping[str, str], Change] | None = None
        self._needs_sync = asyncio.Event()
        self._edited = asyncio.Event()
        self._writing = asyncio.Lock()

    @property
    def current(self) -> CompiledPolicy:
        if self.in_force is None:
            raise no_policy()
        return self.in_force

    @property
    def annotations(self) -> Mapping[str, str]:
        live = self._live_config_map()
        return dict(live["metadata"].get("annotations", {})) if live else {}

    async def run(self) -> None:
        await self.informer.synced.wait()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow_edits())
            tasks.create_task(self._record_revisions())

    async def _follow_edits(self) -> None:
        """Put each edit in force. This takes no lock and makes no call, so a slow write cannot delay it."""
        while True:
            await self._edited.wait()
            self._edited.clear()
            await self._compile_and_load()

    async def _record_revisions(self) -> None:
        while True:
            self._needs_sync.clear()
            try:
                async with self._writing:
                    await self._sync()
            except (ApiError, UnreachableError) as error:
                logger.warning("cannot record the policy: %s", error)
                await asyncio.sleep(1)
            else:
                await self._needs_sync.wait()

    async def refresh(self) -> None:
        """Catch up with the API server, so that `current` and `history` hold every write so far."""
        async with self._writing:
            await self._fetch_changes()
            await self._sync()

    async def write(
        self,
        edit: Callable[[], Mapping[str, str]],
        change: Change,
        check: Callable[[Mapping[str, str]], Awaitable[None]] | None = None,
        annotate: Callable[[Mapping[str, str]], Mapping[str, str]] | None = None,
    ) -> Revision:
        """Store the files that `edit` returns. It and `check` may refuse, and run again after a conflict.

        `annotate` gives annotations for the live ConfigMap, which are stored even if no file changes.
        """

        async def attempt() -> Revision:
            await self._fetch_changes()
            await self._sync()
            live, files = self._live_config_map(), edit()
            annotations = {**self.annotations, **(annotate(files) if annotate else {})}
            metadata = (live["metadata"] if live else {}) | {"annotations": annotations}
            if check:
                await check(files)
            if live and (
                files != revisions.files_of(live, self.history) or self._must_record_removal(change)
            ):
                body = revisions.to_config_map(metadata, files, change)
                await write_object(self._api, self.informer, "PUT", f"{PATH}/{LIVE}", body)
                await self._sync()
            elif live and annotations != live["metadata"].get("annotations", {}):
                body = live | {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
                await write_object(self._api, self.informer, "PUT", f"{PATH}/{LIVE}", body)
            for revision in reversed(self.history):
                if revision.files == files:
                    return revision
            raise ConflictError

        async with self._writing:
            give_up = Refusal(409, "the policy keeps changing; try again")
            return await retry_on_conflict(attempt, give_up, (0,) * _ATTEMPTS)

    def _must_record_removal(self, change: Change) -> bool:
        """Return whether an account's removal needs a revision although it drops no line.

        It does if a rollback could bring back a line about that account.
        """
        name, texts = change.removed, (text for revision in self.history for text in revision.files.values())
        return bool(name) and any(name in text for text in texts) and self.history[-1].change != change

    def _live_config_map(self) -> Object | None:
        return next((item for key, item in self.informer.objects.items() if key[1] == LIVE), None)

    async def _fetch_changes(self) -> None:
        """Fetch only what the watch has not yet brought, since the revisions may total 20 MiB."""
        for listed in (await self._api.call("GET", PATH, headers={"Accept": _METADATA_ONLY}))["items"]:
            cached = self.informer.objects.get(key := key_of(listed))
            behind = cached is None or version_of(cached) < version_of(listed)
            if behind and (item := await self._api.find(f"{PATH}/{key[1]}")):
                self.informer.offer(item)

    def _on_event(self, old: Object | None, new: Object | None) -> None:
        name = (new or old or {})["metadata"]["name"]
        if number := revisions.number_of(name):
            others = [revision for revision in self.history if revision.number != number]
            changed = revisions.history([new] if new else [])
            self.history = sorted([*others, *changed], key=lambda revision: revision.number)
            self._unrecorded = None
        elif name != LIVE:
            return
        # The history is incomplete until the first list has been read, and `_sync` loads the policy after
        # that.
        if self.informer.synced.is_set():
            self._edited.set()
        self._needs_sync.set()

    async def _compile_and_load(self) -> None:
        """Compile off the event loop, then load whatever is live by then, so an older edit never wins."""
        prepared = None
        for _ in range(_ATTEMPTS):
            if not (live := self._live_config_map()) or live is prepared:
                break
            prepared, files = live, revisions.files_of(live, self.history)
            if not (self.in_force and self.in_force.files == files):
                await compile_ahead(files)
                if self._is_untested(live, files):
                    await self.cases.run_ahead(files, self._last_accepted())
        self._load()

    def _load(self) -> None:
        """Put the live files in force. If they are invalid or fail their tests, keep the last good ones."""
        live, fault = self._live_config_map(), f"the ConfigMap {LIVE} is missing"
        if live:
            files = revisions.files_of(live, self.history)
            fault = self._test_direct_edit(live, files) or self._put_in_force(files)
        if live and not fault:
            change = revisions.change_of(live) or Change(IN_CLUSTER, int(time.time()))
            last = self.history[-1] if self.history else None
            recorded = last and last.files == files and (not change.removed or last.change == change)
            self._unrecorded = None if recorded else (files, change)
        elif not self._unrecorded:
            revisions.load_newest_usable(
                self.history, lambda old: None if self._put_in_force(old.files) else old
            )
        if live and fault and fault != self.fault:
            logger.error("the ConfigMap %s is not in force, and the last good one is: %s", LIVE, fault)
        self.fault = fault

    def _last_accepted(self) -> Mapping[str, str] | None:
        if self._unrecorded:
            return self._unrecorded[0]
        return self.history[-1].files if self.history else None

    def _is_untested(self, live: Object, files: Mapping[str, str]) -> bool:
        """A proxy tests its own changes before it writes them, and records each in an annotation."""
        return files != self._last_accepted() and revisions.change_of(live) is None

    def _test_direct_edit(self, live: Object, files: Mapping[str, str]) -> str:
        """Return why the tests refuse an edit that was made in the cluster, or ""."""
        try:
            if self._is_untested(live, files):
                self.cases.require(files, self._last_accepted())
        except Refusal as refusal:
            return refusal.message
        return ""

    def _put_in_force(self, files: Mapping[str, str]) -> str:
        """Put the files in force and return "", or return why they are invalid."""
        if self.in_force is None or files != self.in_force.files:
            try:
                self.in_force = compile_files(files)
            except Refusal as refusal:
                return refusal.message
            self._on_change()
        return ""

    async def _sync(self) -> None:
        """Create the live ConfigMap if it is missing, record it if it is new, and delete old revisions."""
        for _ in range(_ATTEMPTS):
            await self._compile_and_load()
            if self._unrecorded:
                numbers = [revisions.number_of(name) for _, name in self.informer.objects]
                revision = Revision(max(numbers, default=0) + 1, *self._unrecorded)
                body = revisions.to_config_map({"name": revision.name}, revision.files, revision.change)
                body["immutable"] = True
            elif not self._live_config_map():
                files = self.in_force.files if self.in_force else shipped_files()
                body = revisions.to_config_map({"name": LIVE}, files, Change(SHIPPED, int(time.time())))
            else:
                break
            if created := await self._api.unless(409, "POST", PATH, body):
                self.informer.offer(created)
            else:
                await self._fetch_changes()
        for revision in revisions.surplus(self.history):
            await self._api.unless(404, "DELETE", f"{PATH}/{revision.name}")
        # An edit that came meanwhile may still be compiling, and the caller must not build on the policy
        # before it.
        await self._compile_and_load()
