"""Notes that it ran, and crashes on every rank once they all have."""

import os
import time
from pathlib import Path

with Path("runs").open("a") as file:
    file.write(os.environ["RANK"] + "\n")
while len(Path("runs").read_text().split()) % 2:
    time.sleep(0.05)
raise KeyError("label")
