"""Runs JupyterLab with a token that stays in the pod's memory, and stops it when it is idle."""

import contextlib
import importlib
import os
import secrets
import time
from pathlib import Path
from typing import Any

# Jupyter would keep its token and its cookie's key in the home, where every viewer could read them.
_PRIVATE_FOLDER = Path("/dev/shm/.paddle-jupyter")
_CHECK_SECONDS = 1


def serve(idle_seconds: int) -> None:
    _PRIVATE_FOLDER.mkdir(mode=0o700, exist_ok=True)
    token = secrets.token_hex(24)
    (_PRIVATE_FOLDER / "token").write_text(token)
    os.environ["JUPYTER_RUNTIME_DIR"] = str(_PRIVATE_FOLDER)
    # Options outrank the image's and the home's configuration. These are on no process's command line.
    server = importlib.import_module("jupyterlab.labapp").LabApp.initialize_server(
        argv=[
            "--no-browser",
            "--ServerApp.ip=127.0.0.1",
            "--ServerApp.port=8888",
            "--ServerApp.port_retries=0",
            "--ServerApp.base_url=/",
            f"--ServerApp.root_dir={Path.cwd()}",
            f"--IdentityProvider.token={token}",
        ]
    )
    IdleTimer(server, idle_seconds).check()
    server.start()


class IdleTimer:
    """Stops the server once nothing has run, been typed in a terminal or been saved for a while.

    Jupyter's own timeout is no use here: an open tab's polling counts as activity, and it stops only a server
    that has no kernels, so kernels would have to be culled while their user works in another.
    """

    def __init__(self, server: Any, idle_seconds: int) -> None:
        self._server, self._idle_seconds = server, idle_seconds
        self._last_use = time.time()
        server.contents_manager.register_post_save_hook(self._note_use)

    def check(self) -> None:
        kernels = self._server.kernel_manager
        settings = self._server.web_app.settings
        is_computing = any(kernel["execution_state"] == "busy" for kernel in kernels.list_kernels())
        if is_computing or _has_terminal_command(settings.get("terminal_manager")):
            self._note_use()
        moments = (kernels.last_kernel_activity, settings.get("terminal_last_activity"))
        last_use = max([self._last_use, *(moment.timestamp() for moment in moments if moment)])
        if time.time() - last_use < self._idle_seconds:
            self._server.io_loop.call_later(_CHECK_SECONDS, self.check)
        else:
            print(
                f"[paddlecloud] stopping, since the notebook was idle for {self._idle_seconds} s", flush=True
            )
            self._server.stop()

    def _note_use(self, **_: object) -> None:
        self._last_use = time.time()


def _has_terminal_command(manager: Any) -> bool:
    """Say whether a terminal's shell is waiting for a command, which may print nothing for hours."""
    for terminal in manager.terminals.values() if manager else ():
        with contextlib.suppress(OSError):
            if os.tcgetpgrp(terminal.ptyproc.fd) not in (0, terminal.ptyproc.pid):
                return True
    return False
