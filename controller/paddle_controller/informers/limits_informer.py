"""A cache of the limits in force, which come from the newest usable revision of the policy."""

import logging
from collections.abc import Callable

from paddle_core import limits, revisions
from paddle_core.kube.api import Api, Object
from paddle_core.kube.informer import Informer
from paddle_core.problems import InputError

logger = logging.getLogger(__name__)


class LimitsInformer:
    def __init__(self, api: Api) -> None:
        self.informer = Informer(api, revisions.PATH, self._on_revision_change)
        # The shipped limits apply until the proxy has recorded a revision.
        self.current = limits.parse(limits.shipped_text())
        self.listeners: list[Callable[[], None]] = []

    def _on_revision_change(self, old: Object | None, new: Object | None) -> None:
        if not revisions.number_of((new or old or {})["metadata"]["name"]):
            return
        history = revisions.history(self.informer.objects.values())
        in_force = revisions.load_newest_usable(history, _parse_limits)
        if in_force and in_force != self.current:
            self.current = in_force
            for listener in self.listeners:
                listener()


def _parse_limits(revision: revisions.Revision) -> limits.Limits | None:
    try:
        return limits.parse(revision.files[revisions.LIMITS])
    except InputError as error:
        logger.error("passing over the limits in %s: %s", revision.name, error)
        return None
