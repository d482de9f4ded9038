"""Fixtures that every test folder shares."""

from pathlib import Path

import pytest

from paddle_sandbox import packages

# Five minor versions behind the server; Kubernetes itself promises only one.
OLD_KUBECTL = packages.PackageSet("old-kubectl", ("kubernetes-client ==1.29.4",))


@pytest.fixture(scope="session")
def kubectl_binary() -> Path:
    return packages.fetch(packages.CONTROL_PLANE, print) / "kubectl"


@pytest.fixture(scope="session")
def old_kubectl_binary() -> Path:
    return packages.fetch(OLD_KUBECTL, print) / "kubectl"
