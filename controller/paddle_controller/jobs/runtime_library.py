"""Packs runtime/ into the zip file that every pod has on its Python path."""

import io
import zipfile
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable

FILE_NAME = "runtime.zip"
PACKAGES = ("paddle_job", "paddle_requirements", "paddle_servers", "paddle_shards")
# This is as large as the others together, so only a job whose command names it gets it.
ZOO_PACKAGE = "paddle_zoo"


def build_zip(*, with_zoo: bool = False) -> bytes:
    """The same sources give the same bytes. Nothing is compressed, since an image's Python may lack zlib."""
    packages = (*PACKAGES, ZOO_PACKAGE) if with_zoo else PACKAGES
    sources = dict(source for name in packages for source in _read_sources(resources.files(name), name))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in sorted(sources):
            # A ZipInfo has a fixed date, where a plain name would get the present one.
            archive.writestr(zipfile.ZipInfo(path), sources[path])
    return content.getvalue()


def _read_sources(folder: Traversable, path: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _read_sources(entry, f"{path}/{entry.name}")
        elif entry.name.endswith(".py"):
            yield f"{path}/{entry.name}", entry.read_bytes()
