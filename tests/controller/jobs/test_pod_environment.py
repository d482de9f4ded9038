"""The variables that a pod is given."""

import json

import pytest

from paddle_controller.jobs.pod_state import Member
from tests.controller.jobs.observed_jobs import make_spec
from tests.controller.jobs.test_pod_builder import P1, T1, pod

GPUS = {"resources": {"limits": {"alpha.kubernetes.io/nvidia-gpu": 4}}}
TRAINERS = "j-trainer-0.j:7164,j-trainer-1.j:7164"
PSERVERS = "j-pserver-0.j:7164,j-pserver-1.j:7164"
ALL_GPUS = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]


def variables(job, member):
    return {one["name"]: one.get("value") for one in pod(job, member)["containers"][0]["env"]}


@pytest.mark.parametrize(
    ("job", "member", "expected"),
    [
        (make_spec(3, 2), P1, {
            "TRAINING_ROLE": "PSERVER", "PADDLE_PSERVERS_IP_PORT_LIST": PSERVERS, "POD_IP": "j-pserver-1.j",
            "PADDLE_PORT": "7164", "PADDLE_TRAINERS_NUM": "3", "PADDLE_WITH_GLOO": None,
            "FLAGS_enable_pir_api": "0",
        }),
        (make_spec(3, 2), T1, {
            "TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": "1", "PADDLE_PSERVERS_IP_PORT_LIST": PSERVERS,
            "PADDLE_TRAINER_ENDPOINTS": None, "MASTER_ADDR": None,
        }),
        (make_spec(), T1, {
            "PADDLE_TRAINER_ID": "1", "PADDLE_TRAINERS_NUM": "2", "PADDLE_TRAINER_ENDPOINTS": TRAINERS,
            "PADDLE_CURRENT_ENDPOINT": "j-trainer-1.j:7164", "PADDLE_DISTRI_BACKEND": "gloo",
            "PADDLE_PSERVERS_IP_PORT_LIST": None,
        }),
        (make_spec(trainer=GPUS), T1, {
            "PADDLE_DISTRI_BACKEND": None, "PADDLE_INIT_USE_GPU": "1", "PADDLE_INIT_TRAINER_COUNT": "4",
        }),
        (make_spec(trainer={"entrypoint": "cd a && torchrun t.py"}), T1, {
            "PET_NNODES": "2", "PET_NODE_RANK": "1", "PADDLE_TRAINER_ID": "1",
        }),
        (make_spec(framework="pytorch", trainer={"entrypoint": "torchrun --standalone t.py"}), T1, {
            "PET_NNODES": None, "RANK": "1",
        }),
        (make_spec(1), Member("trainer", 0), {"PADDLE_TRAINER_ENDPOINTS": "j-trainer-0:7164"}),
        (make_spec(3, 2, trainer={"passes": 5, "workspace": "/w", "resources": {"limits": {"cpu": 2.5}}}),
         T1, {
            "PADDLE_JOB_NAME": "j", "TRAINERS": "3", "PSERVERS": "2", "ENTRY": "python train.py",
            "TOPOLOGY": "", "TRAINER_PACKAGE": "/w", "NAMESPACE": "al", "PADDLE_CLOUD_USERNAME": "al",
            "PADDLE_CLOUD_CURRENT_DATACENTER": "dc", "PADDLE_INIT_PORT": "7164", "PADDLE_INIT_PORTS_NUM": "1",
            "PADDLE_INIT_PORTS_NUM_FOR_SPARSE": "1", "PADDLE_INIT_NUM_PASSES": "5",
            "PADDLE_INIT_USE_GPU": "0", "PADDLE_INIT_TRAINER_COUNT": "3", "PADDLE_INIT_TRAINER_ID": "1",
            "PADDLE_INIT_NUM_GRADIENT_SERVERS": "3", "PADDLE_INIT_PSERVERS": "j-pserver-0.j,j-pserver-1.j",
        }),
        (make_spec(framework="pytorch", port=2000, trainer=GPUS), T1, {
            "MASTER_ADDR": "j-trainer-0.j", "MASTER_PORT": "2000", "RANK": "1", "WORLD_SIZE": "2",
            "PET_MASTER_ADDR": "j-trainer-0.j", "PET_MASTER_PORT": "2000", "PET_NNODES": "2",
            "PET_NODE_RANK": "1", "PET_NPROC_PER_NODE": "4", "TRAINING_ROLE": None,
        }),
        (make_spec(env=[{"name": "OMP_NUM_THREADS", "value": "$(X)"}]), T1, {"OMP_NUM_THREADS": "$$(X)"}),
        (make_spec(env=ALL_GPUS), T1, {"NVIDIA_VISIBLE_DEVICES": "void"}),
        (make_spec(env=ALL_GPUS, trainer=GPUS), T1, {"NVIDIA_VISIBLE_DEVICES": None}),
    ],
)  # fmt: skip
def test_a_pod_gets_the_variables_of_its_framework_and_role(job, member, expected):
    found = variables(job, member)
    assert {name: found.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("pservers", "member", "kind", "more"),
    [(0, T1, "worker", {}), (2, P1, "ps", {"ps": PSERVERS.split(",")})],
)
def test_tensorflow_is_told_its_cluster_and_task(pservers, member, kind, more):
    config = json.loads(variables(make_spec(2, pservers, framework="tensorflow"), member)["TF_CONFIG"])
    assert config == {"cluster": {"worker": TRAINERS.split(","), **more}, "task": {"type": kind, "index": 1}}
