"""Shows a job's installed requirements to the image's Python. It is copied out as `sitecustomize.py`.

Putting the packages' folder on PYTHONPATH would skip their .pth files, let an old backport such as
`dataclasses` hide the standard library's module, and show them to Pythons of other versions.
"""

import os
import site
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120


def _add_packages() -> None:
    """Put the packages, and what their .pth files add, just before the packages that Python has."""
    with open(os.path.join(_HERE, "python"), encoding="utf-8") as file:  # noqa: PTH118, PTH123
        packages, python = file.read().split("\n", 1)
    if python != sys.prefix + "\n" + sys.version or packages in sys.path:
        return
    before, installed = list(sys.path), {*site.getsitepackages(), site.USER_SITE}
    site.addsitedir(packages)
    added = [folder for folder in sys.path if folder not in before]
    position = next((index for index, folder in enumerate(before) if folder in installed), len(before))
    sys.path[:] = before[:position] + added + before[position:]


_add_packages()
# This runs the sitecustomize that this one hides. If there is none, `site` ignores the ImportError.
sys.path[:] = [folder for folder in sys.path if folder != _HERE]
del sys.modules["sitecustomize"]
__import__("sitecustomize")
