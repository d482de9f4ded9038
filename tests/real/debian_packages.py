"""`python -m tests.real.debian_packages` installs those of the lane's Debian packages that are missing."""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection

from tests.kubelet import clusters

PACKAGES = frozenset(
    {
        *clusters.DEBIAN_PACKAGES.values(),
        "buildah",
        "ceph-common",
        "ceph-fuse",
        "ceph-mds",
        "ceph-mon",
        "ceph-osd",
        "chromium",
        "conntrack",
        "mount",
        "nftables",
    }
)

_INSTALL = ("apt-get", "install", "-qq", "--yes", "--no-install-recommends")
# With an empty /run, a package's script finds no systemd to ask. A daemon that it starts by itself has no
# network, and ends with the PID namespace.
_WITHOUT_SERVICES = (
    *("unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'mount --no-mtab -t tmpfs -o mode=755 tmpfs /run && mkdir /run/lock && "$@"', "sh"),
)


def missing(packages: Collection[str] = PACKAGES) -> list[str]:
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages]
    lines = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    return sorted(package for package in packages if f"{package} installed" not in lines)


def main() -> None:
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        sys.exit("These tests need root, on Debian or a system that is derived from it.")
    if not (wanted := missing()):
        return
    print(f"Installing {', '.join(wanted)}", flush=True)
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    for command in (
        ["apt-get", "update", "-qq"],
        [*_INSTALL, "--download-only", *wanted],
        [*_WITHOUT_SERVICES, *_INSTALL, "--no-download", *wanted],
    ):
        if subprocess.run(command, env=env, check=False).returncode:
            sys.exit(f"apt-get could not install {', '.join(wanted)}. Its own message is above.")


if __name__ == "__main__":
    main()
