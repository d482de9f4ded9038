"""Whether a job's working folder is there. A missing one would fail the job only at its start."""

import posixpath
import stat

from paddle_core import file_paths, job_folders, names
from paddle_proxy.api import transfers
from paddle_proxy.base.calls import CLUSTER, FILES, PUBLIC_FILES, Call
from paddle_proxy.middleware.request_context import RequestContext
from paddle_proxy.services import authorization
from paddle_proxy.storage.areas import Area

FIELD = ("spec", "trainer", "workspace")


async def fault(context: RequestContext, namespace: str, workspace: str) -> str:
    """Empty for a folder, and where the proxy cannot tell: in the image, or where the caller may not list."""
    datacenter, path = context.settings.datacenter, posixpath.normpath(workspace)
    if unmounted := job_folders.unmounted(path, namespace, datacenter):
        return unmounted
    for top, call in (
        (names.home_path(datacenter, namespace), Call("list", FILES, namespace)),
        (names.public_path(datacenter), Call("list", PUBLIC_FILES, CLUSTER)),
    ):
        exists = call.namespace == CLUSTER or context.state.accounts.is_tenant(namespace)
        if (
            path.startswith(f"{top}/")
            and exists
            and authorization.can_i(context.state, context.subject, call).allowed
        ):
            with context.state.disks.open(context.user) as disk:
                return await disk.run(
                    _look, transfers.area_of(context, call.namespace), path.removeprefix(top)
                )
    return ""


def _look(area: Area, path: str) -> str:
    """A pod follows a symbolic link, where the proxy does not."""
    shown = file_paths.show(area.shown + path)
    try:
        steps = file_paths.split(path)
        for depth in range(1, len(steps) + 1):
            if stat.S_ISLNK(mode := area.status(steps[:depth]).st_mode):
                break
            if not stat.S_ISDIR(mode):
                return (
                    f"{shown} is {'a' if depth == len(steps) else 'under a'} file, where a folder is needed"
                )
    except FileNotFoundError:
        return f"{shown}: no such file or folder"
    except (OSError, ValueError):
        # The pod may be able to enter what the proxy cannot.
        pass
    return ""
