"""Makes wheels, and serves a folder of them as a package index on loopback."""

import base64
import contextlib
import functools
import http.server
import threading
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


def write_wheel(
    folder: Path, name: str, version: str = "1.0", requires: Sequence[str] = (), files: Mapping[str, str] = {}
) -> Path:
    """The wheel has a module and a console script, both called `name`. The script prints the version."""
    info, needs = f"{name}-{version}.dist-info", "".join(f"Requires-Dist: {each}\n" for each in requires)
    members = {
        f"{name}.py": f"VERSION = {version!r}\ndef main():\n    print('{name}', VERSION)\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        **files,
    }
    members[f"{info}/RECORD"] = "".join(f"{member},,\n" for member in (*members, f"{info}/RECORD"))
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for member, text in members.items():
            wheel.writestr(member, text)
    return path


@dataclass
class Index:
    """It has a folder for each project, and wants the user `reader` with `PASSWORD`."""

    folder: Path
    url: str = ""
    # The name of each wheel that has been asked for.
    downloads: list[str] = field(default_factory=list)
    # A download waits until this is set.
    is_open: threading.Event = field(default_factory=threading.Event)

    def add(self, name: str, *args, **kwargs) -> None:
        write_wheel(self.folder / name, name, *args, **kwargs)


PASSWORD = "s3cret/word"


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[Index]:
    index, expected = Index(folder), f"Basic {base64.b64encode(f'reader:{PASSWORD}'.encode()).decode()}"

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.headers["Authorization"] != expected:
                self.send_error(401)
                return
            if self.path.endswith(".whl"):
                index.downloads.append(Path(self.path).name)
                index.is_open.wait(60)
            with contextlib.suppress(ConnectionError):
                super().do_GET()

        def log_message(self, *_) -> None:
            pass

    index.is_open.set()
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
    ) as server:
        index.url = f"http://reader:{PASSWORD.replace('/', '%2F')}@127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield index
        finally:
            index.is_open.set()
            server.shutdown()
