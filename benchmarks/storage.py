"""Times `paddlectl cp` against a sandbox, and records requests and peak memory. Linux only.

It needs three times the large file's size in the temporary folder, and removes all that it writes.
"""

import filecmp
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import click

from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.processes import python_command
from paddle_sandbox.sandboxes import Sandbox

# The client prints its own peak memory, because the figure from wait4 starts at its parent's peak.
_CLIENT = """
import atexit, pathlib
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
from paddlectl.cli import main
main()
"""


def megabytes(status: str, field: str = "VmHWM") -> float:
    found = re.search(rf"{field}:\s+(\d+) kB", status)
    assert found
    return int(found[1]) * 1024 / 1e6


def copy(sandbox: Sandbox, label: str, source: Path | str, target: Path | str) -> None:
    proxy = Path(f"/proc/{sandbox.cluster.state.processes['proxy'].pid}")
    # This resets the proxy's peak memory.
    (proxy / "clear_refs").write_text("5")
    before = megabytes((proxy / "status").read_text(), "VmRSS")
    requests = sandbox.folder.audit_log.read_bytes().count(b"\n")
    arguments = ["--kubeconfig", sandbox.folder.kubeconfig("alice"), "cp", "-rT", source, target]
    began = time.monotonic()
    client = subprocess.run(
        [python_command("paddlectl")[0], "-c", _CLIENT, *arguments],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    seconds = time.monotonic() - began
    requests = sandbox.folder.audit_log.read_bytes().count(b"\n") - requests
    peak = megabytes((proxy / "status").read_text())
    click.echo(
        f"| {label} | {seconds:.1f} s | {requests} | {megabytes(client.stdout):.0f} MB"
        f" | {peak:.0f} MB (from {before:.0f}) |"
    )


@click.command()
@click.option("--gigabytes", default=5, show_default=True, help="The large file's size.")
@click.option("--files", default=10_000, show_default=True, help="How many files of 1 KiB.")
def main(gigabytes: int, files: int) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        names = [f"{number // 100}/{number}" for number in range(files)]
        for name in names:
            (root / "small" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "small" / name).write_bytes(os.urandom(1024))
        block = os.urandom(10**6)
        with (root / "large").open("wb") as file:
            file.writelines(block for _ in range(gigabytes * 1000))
        with Sandbox(root / "sandbox", nodes=NodeSettings(count=0)) as sandbox:
            click.echo("| Copy | Time | Requests | Client's peak | Proxy's peak |\n|---|---|---|---|---|")
            copy(sandbox, f"{gigabytes} GB up", root / "large", "pfs:large")
            copy(sandbox, f"{gigabytes} GB down", "pfs:large", root / "large-back")
            copy(sandbox, f"{files:,} files up", root / "small", "pfs:small")
            copy(sandbox, "the same again, unchanged", root / "small", "pfs:small")
            copy(sandbox, f"{files:,} files down", "pfs:small", root / "small-back")
        same = filecmp.cmpfiles(root / "small", root / "small-back", names, shallow=False)[0]
        if same != names or not filecmp.cmp(root / "large", root / "large-back", shallow=False):
            raise click.ClickException("what came back differs from what was sent")


if __name__ == "__main__":
    main()
