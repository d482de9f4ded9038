"""The root file system that replaces every image: the host's system folders and one Python, read-only."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from paddle_sandbox import clusters
from paddle_sandbox.errors import SandboxError

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys/devices/system")
# Only these parts of /etc are mounted. If root started the sandbox, a pod could read secrets in the rest.
_ETC = (
    *("alternatives", "ld.so.*", "localtime", "mime.types", "os-release"),
    *("protocols", "python3*", "services", "ssl/certs", "ssl/openssl.cnf"),
)
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PYTHON_LINKS = Path("/run/python")
_PRINT_PATHS = (
    "import json, sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix, list(sys.path)]))"
)


@dataclass(frozen=True)
class Image:
    mounts: tuple[str, ...]  # These are arguments for bubblewrap.
    path: str  # This is the pod's PATH.


def assemble(python: Path | None, sandbox: Path) -> Image:
    """Builds the mounts for that Python, and keeps the user's home and the sandbox's folder hidden."""
    executable, prefix, base_prefix, imports = _python_paths(python or Path(sys.executable))
    private = [sandbox, Path.home().resolve()]
    wanted = [*map(Path, _SYSTEM), *(path for pattern in _ETC for path in Path("/etc").glob(pattern))]
    for folder in (prefix, base_prefix):
        if _contains_any(folder, private):
            wanted += [folder / name for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
        else:
            wanted += [folder, folder.resolve()]
    wanted += [path for path in imports if not _contains_any(path, private)]

    mounted: list[Path] = []
    mounts: list[str] = []
    for path in sorted(set(wanted)):
        if path.exists() and not _is_inside_any(path, mounted):
            mounted.append(path)
            mounts += ["--ro-bind", str(path), str(path)]
    for path in private:
        if (
            path.exists() and _is_inside_any(path, mounted) and path not in mounted
        ):  # For example, a home under /usr.
            mounts += ["--tmpfs", str(path)]
            for inner in (inner for inner in sorted(set(wanted)) if _is_inside_any(inner, [path])):
                mounts += ["--ro-bind-try", str(inner), str(inner)]
    links = {link: link.resolve() for link in _link_chain(executable) if not _is_inside_any(link, mounted)}
    for link, target in (
        links | {_PYTHON_LINKS / name: executable for name in ("python", "python3")}
    ).items():
        mounts += ["--ro-bind" if link == target else "--symlink", str(target), str(link)]
    # A venv's own folder comes first, because its Python does not find the venv through an outside link.
    first = (
        [executable.parent, _PYTHON_LINKS] if prefix != base_prefix else [_PYTHON_LINKS, executable.parent]
    )
    return Image(tuple(mounts), ":".join([*map(str, first), _PATH]))


def _python_paths(python: Path) -> tuple[Path, Path, Path, list[Path]]:
    result = clusters.run([str(python), "-I", "-c", _PRINT_PATHS])
    try:
        executable, prefix, base_prefix, imports = json.loads(result.stdout)
        return Path(executable), Path(prefix), Path(base_prefix), [Path(path) for path in imports]
    except (ValueError, TypeError):
        detail = (result.stderr.strip().splitlines() or ["it did not answer as a Python does"])[-1]
        raise SandboxError(
            f"{python} is not a working Python ({detail}). Choose another with --python."
        ) from None


def _contains_any(folder: Path, paths: list[Path]) -> bool:
    return any(path.is_relative_to(folder.resolve()) for path in paths)


def _is_inside_any(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _link_chain(path: Path) -> list[Path]:
    """Returns the path, followed by each target in its chain of symbolic links."""
    if not path.is_symlink():
        return [path]
    return [path, *_link_chain(Path(os.path.normpath(path.parent / path.readlink())))]
