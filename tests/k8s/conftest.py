import os

import pytest


@pytest.fixture(scope="session")
def operate(kubectl_binary):
    """`operate(admin, "doctor")` runs `paddlectl admin doctor` with cluster credentials too."""

    def run(person, *arguments, **options):
        credentials = f"--cluster-kubeconfig={person.sandbox.folder.kubeconfig('cluster')}"
        env = {
            "PATH": f"{kubectl_binary.parent}{os.pathsep}{os.defpath}",
            "HOME": str(person.sandbox.folder.root),
        }
        return person.paddlectl("admin", arguments[0], credentials, *arguments[1:], env=env, **options)

    return run
