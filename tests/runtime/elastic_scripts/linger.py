"""Rank 0 finishes at once. The others finish when the file `linger` has gone."""

import os
import time
from pathlib import Path

rank = os.environ["RANK"]
Path(f"began-{rank}").touch()
while rank != "0" and Path("linger").exists():
    time.sleep(0.1)
Path(f"done-{rank}").touch()
