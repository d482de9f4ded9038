"""`python -m paddle_requirements INDEX_FILE` installs the job's requirements, and prints their folder."""

import os
import sys
from pathlib import Path

from paddle_requirements import cache, fingerprint, pip_runner
from paddle_requirements.fingerprint import InstallError


def main(index_file: Path) -> int:
    file = Path(os.environ["PADDLE_CLOUD_REQUIREMENTS"])
    index = index_file.read_text("utf-8") if index_file.exists() else ""
    try:
        key = fingerprint.compute(file, os.environ["PADDLE_CLOUD_IMAGE"], os.environ["PADDLE_CLOUD_JOB_ID"])
        print(cache.ensure(Path(os.environ["PADDLE_CLOUD_PACKAGE_CACHE"], key).absolute(), file, index))
    except (InstallError, OSError) as error:
        # The controller reads this record.
        cache.log(f"install failed: {pip_runner.redact(str(error), index)}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
