"""Whether a job's working folder is there. A missing one would fail the job only at its start."""

import posixpath
import stat

from paddle_core import file_paths, job_folders, names
from paddle_proxy import authorizing
from paddle_proxy.calls import CLUSTER, FILES, PUBLIC_FILES, Call
from paddle_proxy.exchanges import Exchange
from paddle_proxy.routes import transferring
from paddle_proxy.storage.areas import Area

FIELD = ("spec", "trainer", "workspace")


async def fault(exchange: Exchange, namespace: str, workspace: str) -> str:
    """Empty for a folder, and where the proxy cannot tell: in the image, or where the caller may not list."""
    datacenter, path = exchange.settings.datacenter, posixpath.normpath(workspace)
    if unmounted := job_folders.unmounted(path, namespace, datacenter):
        return unmounted
    for top, call in (
        (names.home_path(datacenter, namespace), Call("list", FILES, namespace)),
        (names.public_path(datacenter), Call("list", PUBLIC_FILES, CLUSTER)),
    ):
        exists = call.namespace == CLUSTER or exchange.state.accounts.is_tenant(namespace)
        if (
            path.startswith(f"{top}/")
            and exists
            and authorizing.foresee(exchange.state, exchange.subject, call).allowed
        ):
            with exchange.state.lanes.open(exchange.user) as lane:
                return await lane.run(
                    _look, transferring.area_of(exchange, call.namespace), path.removeprefix(top)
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
