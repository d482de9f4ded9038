"""Container images from folders, with no builder and no registry."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

BUSYBOX_PROGRAM = Path("/bin/busybox")


def add_busybox(folder: Path) -> Path:
    """Gives a root folder a shell and the usual tools."""
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    shutil.copy(BUSYBOX_PROGRAM, folder / "bin" / "busybox")
    for name in set(subprocess.check_output([BUSYBOX_PROGRAM, "--list"], text=True).split()) - {"busybox"}:
        (folder / "bin" / name).symlink_to("busybox")
    (folder / "tmp").mkdir(exist_ok=True)
    (folder / "tmp").chmod(0o1777)
    return folder


def write(
    archive: Path,
    name: str,
    folder: Path,
    entrypoint: Sequence[str],
    env: Mapping[str, str],
    **settings: object,
) -> None:
    """In the format of `docker save`, with `folder` as the one layer. `settings` are such as User."""
    with tempfile.NamedTemporaryFile(dir=archive.parent) as layer, tarfile.open(archive, "w") as outer:
        with tarfile.open(layer.name, "w") as inner:
            for entry in sorted(folder.iterdir()):
                inner.add(entry, entry.name)
        digest = hashlib.file_digest(layer.file, "sha256").hexdigest()
        variables = {"PATH": "/usr/local/bin:/usr/bin:/bin", **env}
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {
                "Entrypoint": list(entrypoint),
                "Env": ["=".join(one) for one in variables.items()],
                **settings,
            },
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }
        outer.add(layer.name, "layer.tar")
        _add(outer, "config.json", config)
        _add(outer, "manifest.json", [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}])


def _add(archive: tarfile.TarFile, name: str, value: object) -> None:
    data, member = json.dumps(value).encode(), tarfile.TarInfo(name)
    member.size = len(data)
    archive.addfile(member, io.BytesIO(data))
