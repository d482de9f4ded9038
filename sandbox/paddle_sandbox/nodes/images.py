"""What stands in for every image: the host's system folders and one Python, all read-only."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from paddle_sandbox import clusters
from paddle_sandbox.errors import SandboxError

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys/devices/system")
# Not all of /etc: under a sandbox that root started, a pod could read the host's secrets there.
_ETC = (
    *("alternatives", "ld.so.*", "localtime", "mime.types", "os-release"),
    *("protocols", "python3*", "services", "ssl/certs", "ssl/openssl.cnf"),
)
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LINKS = Path("/run/python")
_QUESTION = (
    "import json, sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix, list(sys.path)]))"
)


@dataclass(frozen=True)
class Image:
    mounts: tuple[str, ...]  # As bubblewrap's arguments.
    path: str


def assemble(python: Path | None, sandbox: Path) -> Image:
    executable, prefix, base_prefix, imports = _ask(python or Path(sys.executable))
    private = [sandbox, Path.home().resolve()]
    wanted = [*map(Path, _SYSTEM), *(path for pattern in _ETC for path in Path("/etc").glob(pattern))]
    for folder in (prefix, base_prefix):
        if _holds(folder, private):
            wanted += [folder / name for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
        else:
            wanted += [folder, folder.resolve()]
    wanted += [path for path in imports if not _holds(path, private)]

    shown: list[Path] = []
    mounts: list[str] = []
    for path in sorted(set(wanted)):
        if path.exists() and not _within(path, shown):
            shown.append(path)
            mounts += ["--ro-bind", str(path), str(path)]
    for path in private:
        if path.exists() and _within(path, shown) and path not in shown:  # Such as a home under /usr.
            mounts += ["--tmpfs", str(path)]
            for inner in (each for each in sorted(set(wanted)) if _within(each, [path])):
                mounts += ["--ro-bind-try", str(inner), str(inner)]
    links = {hop: hop.resolve() for hop in _hops(executable) if not _within(hop, shown)}
    for link, target in (links | {_LINKS / name: executable for name in ("python", "python3")}).items():
        mounts += ["--ro-bind" if link == target else "--symlink", str(target), str(link)]
    # Through a link from elsewhere, a venv's Python does not find its venv.
    first = [executable.parent, _LINKS] if prefix != base_prefix else [_LINKS, executable.parent]
    return Image(tuple(mounts), ":".join([*map(str, first), _PATH]))


def _ask(python: Path) -> tuple[Path, Path, Path, list[Path]]:
    result = clusters.run([str(python), "-I", "-c", _QUESTION])
    try:
        executable, prefix, base_prefix, imports = json.loads(result.stdout)
        return Path(executable), Path(prefix), Path(base_prefix), [Path(path) for path in imports]
    except (ValueError, TypeError):
        detail = (result.stderr.strip().splitlines() or ["it did not answer as one"])[-1]
        raise SandboxError(
            f"{python} is not a working Python ({detail}). Choose another with --python."
        ) from None


def _holds(folder: Path, paths: list[Path]) -> bool:
    return any(path.is_relative_to(folder.resolve()) for path in paths)


def _within(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _hops(path: Path) -> list[Path]:
    """The path, and each that it links to in turn."""
    if not path.is_symlink():
        return [path]
    return [path, *_hops(Path(os.path.normpath(path.parent / path.readlink())))]
