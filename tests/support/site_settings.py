"""Copies k8s/ and edits its site folder as an admin would."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from paddle_core import manifests


def site(folder: Path, components: Sequence[str], **settings: object) -> Path:
    copy = shutil.copytree(manifests.shipped_folder(), folder / "k8s")
    file = copy / "site" / "kustomization.yaml"
    text = file.read_text().replace("\n  - ../components/", "\n  # - ../components/")
    for name in components:
        assert f"# - ../components/{name}\n" in text, f"{file.name} does not offer {name}"
        text = text.replace(f"# - ../components/{name}\n", f"- ../components/{name}\n")
    file.write_text(text)
    change(copy, **settings)
    return copy


def change(copy: Path, **settings: object) -> None:
    file = copy / "site" / "settings.env"
    text = file.read_text()
    for name, value in settings.items():
        text, count = re.subn(rf"(?m)^(# )?{name}=.*", f"{name}={value}", text)
        assert count == 1, f"{file.name} does not offer {name}"
    file.write_text(text)
