"""Trains the PyTorch and Lightning examples on one real GPU, as a job's pods would, with no cluster.

    python -m tests.gpu.check

Run it from the checkout, on Linux with 4 cores, with a Python that has this project, PyTorch for CUDA, and
Lightning. Each pod is a process that has the command, the start script and the variables that the pod builder
gives it. The pods share a network of their own, in which their names resolve to loopback.
"""

import fcntl
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from paddle_controller.jobs import pod_builder
from paddle_controller.jobs.observed import Membership
from paddle_core import job_spec, names, validation
from tests.controller.jobs.test_pod_builder import SETTINGS

CHECKOUT = Path(__file__).parents[2]
CASE_SECONDS = 120
CORES = 4
# These find the programs, the libraries and the GPU, as an image's own variables would.
INHERITED = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "CUDA_VISIBLE_DEVICES")
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


@dataclass(frozen=True)
class Case:
    example: str
    framework: str
    entrypoint: str
    pods: int = 2
    gpus: int = 1


CASES = [
    Case("pytorch-ddp", "pytorch", "python train.py", pods=1),
    Case("pytorch-ddp", "pytorch", "python train.py"),
    Case("pytorch-ddp", "pytorch", "torchrun train.py"),
    Case("pytorch-ddp", "pytorch", "torchrun shared_card.py", gpus=2),
    Case("lightning", "lightning", "python train.py", pods=1),
    Case("lightning", "lightning", "python train.py"),
    Case("lightning", "lightning", "torchrun train.py"),
    Case("lightning", "pytorch", "PL_TRAINER_NUM_NODES=2 python train.py"),
    Case("lightning", "lightning", "python shared_card.py", gpus=2),
]


def build_containers(case, workspace):
    trainer = {
        "entrypoint": case.entrypoint,
        "workspace": str(workspace),
        "min-instance": case.pods,
        "resources": {"limits": {"cpu": CORES, "nvidia.com/gpu": case.gpus}},
    }
    # There is no /pfs here.
    env = [{"name": name, "value": str(workspace)} for name in ("HOME", "PADDLE_CLOUD_CHECKPOINT_DIR")]
    manifest = {
        "apiVersion": names.API_VERSION,
        "kind": names.KIND,
        "metadata": {"name": "j", "namespace": "al", "uid": "u"},
        "spec": {"framework": case.framework, "trainer": trainer, "env": env},
    }
    assert validation.check(manifest) == []
    spec, membership = job_spec.read(manifest), Membership("j", case.pods, 0)
    pods = [pod_builder.build_pod(spec, membership, member, 1, SETTINGS) for member in membership.members()]
    return [pod["spec"]["containers"][0] for pod in pods]


def start(container, log):
    """Starts the container's command, reading $$ as $ as the kubelet does."""
    variables = {name: os.environ[name] for name in INHERITED if name in os.environ}
    # NCCL refuses two ranks on one card of one host, so each pod passes for a host.
    variables |= {"NCCL_HOSTID": log.stem, "NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    variables |= {one["name"]: one["value"].replace("$$", "$") for one in container["env"]}
    command = [word.replace("$$", "$") for word in container["command"]]
    with log.open("w") as file:
        return subprocess.Popen(command, env=variables, stdout=file, stderr=file, start_new_session=True)


def run(case, workspace):
    shutil.copy(CHECKOUT / "examples" / case.example / "train.py", workspace)
    shutil.copy(Path(__file__).with_name("shared_card.py"), workspace)
    peers = " ".join(f"j-trainer-{rank}.j=127.0.0.1" for rank in range(case.pods))
    Path("/run/paddle/peers").write_text(peers if case.pods > 1 else "-")
    containers = build_containers(case, workspace)
    pods = [start(one, workspace / f"trainer-{rank}.log") for rank, one in enumerate(containers)]
    deadline = time.monotonic() + CASE_SECONDS
    try:
        codes = [pod.wait(max(0, deadline - time.monotonic())) for pod in pods]
    finally:
        for pod in pods:
            if pod.poll() is None:
                os.killpg(pod.pid, signal.SIGKILL)
    assert codes == [0] * case.pods, f"the pods exited with {codes}"


def check_results(case, workspace):
    results = [json.loads(file.read_text()) for file in sorted(workspace.glob("result-*.json"))]
    world_size = case.pods * case.gpus
    assert [result["world_size"] for result in results] == [world_size] * world_size, results
    for result in results:
        assert (result["device"], result["threads"]) == ("cuda:0", CORES // case.gpus), result
        errors = [abs(got - want) for got, want in zip(result["weights"], [2, -3], strict=True)]
        assert errors[0] < 0.005 and abs(result["bias"] - 1) < 0.005, result
        # A rank that is alone has no data for the second weight.
        assert errors[1] < 0.005 if world_size > 1 else errors[1] > 1, result
    return results[0]


def set_up_namespaces():
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    Path("/run/paddle").mkdir()
    hosts = ["localhost", socket.gethostname(), "j-trainer-0", "j-trainer-0.j", "j-trainer-1.j"]
    Path("/run/hosts").write_text("".join(f"127.0.0.1 {host}\n" for host in hosts))
    subprocess.run(["mount", "--bind", "/run/hosts", "/etc/hosts"], check=True)
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def main():
    if sys.argv[1:] != ["--inside"]:
        unshare = ["unshare", "--net", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
        os.execvp("unshare", [*unshare, sys.executable, "-m", "tests.gpu.check", "--inside"])
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} sees no GPU")
    print(f"{torch.cuda.get_device_name(0)}, PyTorch {torch.__version__}", flush=True)
    set_up_namespaces()
    failures = 0
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            try:
                run(case, Path(folder))
                print(f"ok      {case}\n        {check_results(case, Path(folder))}", flush=True)
            except (AssertionError, subprocess.TimeoutExpired) as error:
                failures += 1
                print(f"FAILED  {case}\n        {str(error)[-300:]}", flush=True)
                for log in sorted(Path(folder).glob("*.log")):
                    print(f"{log.name}:\n{log.read_text()[-1500:]}", flush=True)
    sys.exit(f"{failures} of {len(CASES)} cases failed" if failures else 0)


if __name__ == "__main__":
    main()
