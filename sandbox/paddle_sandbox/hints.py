"""The commands that the sandbox suggests to the user, spelled so that they work as printed."""

import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from paddle_sandbox.folders import Folder, default_root


def _program_command(name: str, module: str) -> str:
    """Returns the bare name if PATH leads to this installation, and otherwise a full path."""
    script = Path(sysconfig.get_path("scripts")) / name
    if not script.exists():
        return shlex.join([sys.executable, "-m", module])
    found = shutil.which(name)
    return name if found and script.samefile(found) else shlex.quote(str(script))


def sandbox_command(verb: str, root: Path | None = None) -> str:
    option = "" if root in (None, default_root()) else f" --dir {shlex.quote(str(root))}"
    return f"{_program_command('paddle-sandbox', 'paddle_sandbox')} {verb}{option}"


def next_steps(folder: Folder, server: str) -> str:
    def quoted(path: Path) -> str:
        return shlex.quote(str(path))

    paddlectl = _program_command("paddlectl", "paddlectl")
    return f"""\
Work as alice (or bob):
  export PATH={quoted(folder.kubectl.parent)}:"$PATH"
  export KUBECONFIG={quoted(folder.kubeconfig("alice"))}
  kubectl get trainingjobs
Or open {server}/console/ in a browser, which will warn of the sandbox's own certificate.
Sign in there as alice (or bob, or admin), once you have chosen a password:
  {paddlectl} --kubeconfig {quoted(folder.kubeconfig("alice"))} passwd
The password also signs paddlectl in, with no KUBECONFIG:
  {paddlectl} login {server} -u alice --ca-file {quoted(folder.secret("ca.crt"))}
Manage users and the policy:
  {paddlectl} --kubeconfig {quoted(folder.kubeconfig("admin"))} admin user list
Stop it, keeping its state:
  {sandbox_command("down", folder.root)}"""
