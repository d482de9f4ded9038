import subprocess
import sys
from pathlib import Path

from paddle_sandbox.nodes import images


def test_a_python_that_is_no_venv_works_through_a_link_and_shows_nothing_beside_it(farm, tmp_path):
    (tmp_path / "diary").touch()
    (tmp_path / "snake").symlink_to(Path(sys.executable).resolve())
    image = images.assemble(tmp_path / "snake", farm.sandbox.folder.root)
    script = (
        f"ls {tmp_path}; for name in python python3; do $name -c 'import ssl, sys; print(sys.prefix)'; done"
    )
    command = [farm.sandbox.cluster.programs / "bwrap", *image.mounts, "/bin/sh", "-c", script]
    lines = subprocess.check_output(command, env={"PATH": image.path}, text=True).splitlines()
    assert lines == ["snake", sys.base_prefix, sys.base_prefix]
