"""What the admin chose on the proxy's command line."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    datacenter: str
    storage_dir: Path
    rate: float
