"""The policy's lines for tunnels, and paddlectl as a process that holds one open."""

from paddle_sandbox.processes import environment, python_command
from tests.support.streams import streaming

SHELLS = "p, role:member, *, pods/exec, create, allow"
PORTS = "p, role:member, *, pods/portforward, create, allow"


def paddlectl_command(person, *arguments):
    return [*python_command("paddlectl"), "--kubeconfig", str(person.kubeconfig), *arguments]


def streaming_paddlectl(person, *arguments):
    return streaming(paddlectl_command(person, *arguments), environment())
