"""Times a first submit of a package against a second with one line changed, and counts the bytes of each."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import click

from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.processes import environment, python_command
from paddle_sandbox.sandboxes import Sandbox

# The client counts what it hands to TLS, and prints that last.
_CLIENT = """
import atexit, ssl
sent, send = [], ssl.SSLSocket.send
ssl.SSLSocket.send = lambda *arguments: sent.append(count := send(*arguments)) or count
atexit.register(lambda: print(sum(sent)))
from paddlectl.cli import main
main()
"""


def submit(sandbox: Sandbox, label: str, package: Path) -> None:
    arguments = [
        "--kubeconfig",
        str(sandbox.folder.kubeconfig("alice")),
        "submit",
        str(package),
        "-e",
        "true",
    ]
    command = [python_command("paddlectl")[0], "-c", _CLIENT, *arguments]
    variables = environment() | {"XDG_CACHE_HOME": str(package.with_name("cache"))}
    began = time.monotonic()
    output = subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout
    click.echo(f"| {label} | {time.monotonic() - began:.1f} s | {int(output.split()[-1]) / 1e6:.2f} MB |")


@click.command()
@click.option("--megabytes", default=210, show_default=True, help="The package's size.")
@click.option("--files", default=2000, show_default=True, help="How many files share that size.")
def main(megabytes: int, files: int) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        package = Path(temporary, "package")
        for number in range(files):
            (package / str(number // 100)).mkdir(parents=True, exist_ok=True)
            (package / f"{number // 100}/{number}").write_bytes(os.urandom(megabytes * 10**6 // files))
        with Sandbox(Path(temporary, "sandbox"), nodes=NodeSettings(count=0)) as sandbox:
            click.echo("| Submit | Time | Sent |\n|---|---|---|")
            for rate, label in enumerate(("the first", "one line changed", "changed again")):
                (package / "train.py").write_text(f"rate = {rate}\n")
                submit(sandbox, label, package)


if __name__ == "__main__":
    main()
