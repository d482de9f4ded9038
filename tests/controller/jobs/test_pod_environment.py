"""The variables that a pod is given."""

import json
from dataclasses import replace

import pytest

from paddle_controller.jobs.pod_state import Member
from tests.controller.jobs.observed_jobs import make_spec
from tests.controller.jobs.test_pod_builder import P1, T1, pod

T0 = Member("trainer", 0)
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


@pytest.mark.parametrize(
    ("member", "kind", "index"), [(T0, "chief", 0), (T1, "worker", 0), (Member("pserver", 0), "ps", 0)]
)
def test_trainer_0_is_the_chief_of_a_tensorflow_ps_job(member, kind, index):
    config = json.loads(variables(make_spec(2, 2, framework="tensorflow-ps"), member)["TF_CONFIG"])
    chief, worker = TRAINERS.split(",")
    assert config["cluster"] == {"chief": [chief], "worker": [worker], "ps": PSERVERS.split(",")}
    assert config["task"] == {"type": kind, "index": index}


def trainer(entrypoint="python t.py", gpus=0):
    return {"entrypoint": entrypoint, "resources": {"limits": {"cpu": 8, "nvidia.com/gpu": gpus}}}


def job_with_device(name, count, entrypoint):
    job = make_spec(trainer=trainer(entrypoint))
    amounts = replace(job.trainer.requests, others=((name, count),))
    return replace(job, trainer=replace(job.trainer, requests=amounts, limits=amounts))


@pytest.mark.parametrize(
    ("job", "member", "expected"),
    [
        (make_spec(trainer=trainer(gpus=1)), T1, {"FLAGS_selected_gpus": "0", "PADDLE_RANK": None}),
        (make_spec(trainer=trainer(gpus=4)), T1, {"FLAGS_selected_gpus": "0"}),
        (make_spec(1, trainer=trainer(gpus=1)), T0, {"FLAGS_selected_gpus": "0"}),
        (make_spec(1, trainer=trainer(gpus=4)), T0, {"FLAGS_selected_gpus": None}),
        (make_spec(), T1, {"FLAGS_selected_gpus": None}),
        (make_spec(2, 2, trainer=trainer(gpus=2)), T1, {"FLAGS_selected_gpus": "0,1"}),
        (make_spec(2, 2, trainer=trainer(gpus=2)), P1, {"FLAGS_selected_gpus": None}),
        (make_spec(trainer=trainer("fleetrun t.py --rank 3")), T1, {
            "PADDLE_RANK": "1", "PADDLE_LOG_DIR": "log/trainer-1", "PADDLE_SERVERS_ENDPOINTS": None,
        }),
        (make_spec(trainer=trainer("fleetrun --rank=$X --log_dir out t.py")), T1, {
            "PADDLE_RANK": None, "PADDLE_LOG_DIR": None,
        }),
        (make_spec(2, 2, trainer=trainer("fleetrun t.py", 4)), P1, {
            "PADDLE_SERVERS_ENDPOINTS": PSERVERS, "PADDLE_TRAINERS_ENDPOINTS": TRAINERS,
            "PADDLE_WITH_GLOO": "0", "PADDLE_LOG_DIR": "log/pserver-1",
        }),
        (make_spec(2, 2, trainer=trainer("fleetrun --servers a:1 --trainers b:1 t.py", 4)), T1, {
            "PADDLE_SERVERS_ENDPOINTS": None, "PADDLE_WITH_GLOO": None, "OMP_NUM_THREADS": "8",
        }),
        (make_spec(framework="pytorch", trainer=trainer(gpus=4)), T1, {
            "NODE_RANK": "1", "RANK": "1", "LOCAL_RANK": "0", "WORLD_SIZE": "2", "PL_TRAINER_NUM_NODES": None,
        }),
        (make_spec(framework="lightning", trainer=trainer(gpus=4)), T1, {
            "NODE_RANK": "1", "RANK": None, "LOCAL_RANK": None, "PL_TRAINER_NUM_NODES": "2",
            "MASTER_ADDR": "j-trainer-0.j", "PET_NNODES": "2",
        }),
        (make_spec(framework="lightning", trainer=trainer("torchrun --standalone t.py")), T1, {
            "NODE_RANK": None, "PL_TRAINER_NUM_NODES": None,
        }),
        (job_with_device("nvidia.com/mig-1g.10gb", 1, "python t.py"), T1, {
            "NVIDIA_VISIBLE_DEVICES": None, "FLAGS_selected_gpus": "0", "PADDLE_DISTRI_BACKEND": None,
            "PADDLE_INIT_USE_GPU": "1",
        }),
        (job_with_device("amd.com/gpu", 2, "torchrun t.py"), T1, {
            "NVIDIA_VISIBLE_DEVICES": "void", "PET_NPROC_PER_NODE": "2", "OMP_NUM_THREADS": "4",
        }),
        (job_with_device("nvidia.com/hostdev", 1, "python t.py"), T1, {"NVIDIA_VISIBLE_DEVICES": "void"}),
        (job_with_device("rdma/hca", 2, "torchrun t.py"), T1, {
            "NVIDIA_VISIBLE_DEVICES": "void", "PET_NPROC_PER_NODE": "1", "PADDLE_DISTRI_BACKEND": "gloo",
        }),
    ],
)  # fmt: skip
def test_a_pods_gpus_and_launcher_decide_its_variables(job, member, expected):
    found = variables(job, member)
    assert {name: found.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("framework", "line", "gpus", "env", "threads"),
    [
        ("pytorch", "python t.py", 4, {}, 8),
        ("pytorch", "torchrun t.py", 0, {}, 8),
        ("pytorch", "torchrun t.py", 4, {}, 2),
        ("pytorch", "torchrun t.py --nproc-per-node 8", 4, {}, 2),
        ("pytorch", "torchrun --nproc-per-node 3 t.py", 0, {}, 2),
        ("pytorch", "torchrun --standalone --nproc_per_node=1 t.py", 4, {}, 8),
        ("pytorch", "torchrun --nproc-per-node \\\n '16' t.py", 0, {}, 1),
        ("pytorch", "torchrun --nproc-per-node gpu t.py", 2, {}, 4),
        ("pytorch", "torchrun --nproc-per-node auto t.py", 2, {}, 4),
        ("pytorch", "torchrun --nproc-per-node auto t.py", 0, {}, 1),
        ("pytorch", "torchrun --nproc-per-node cpu t.py", 2, {}, 1),
        ("pytorch", "torchrun --nproc-per-node 0 t.py", 0, {}, 8),
        ("pytorch", 'torchrun --nproc-per-node "$N" t.py', 0, {"N": "4"}, 2),
        ("pytorch", "torchrun --nproc-per-node ${N:-2} t.py", 0, {}, 4),
        ("pytorch", "cd a && export N=2; torchrun --nproc-per-node ${N} t.py; N=8", 0, {"N": "4"}, 4),
        ("pytorch", "torchrun --nproc-per-node $(nvidia-smi -L | wc -l) t.py", 4, {}, 2),
        # nproc prints OMP_NUM_THREADS, so a lower value would change how many processes there are.
        ("pytorch", "torchrun --nproc-per-node $(nproc) t.py", 0, {}, 8),
        ("pytorch", "torchrun t.py", 0, {"PET_NPROC_PER_NODE": "2"}, 4),
        ("pytorch", "PET_NPROC_PER_NODE=4 torchrun t.py", 0, {}, 2),
        ("pytorch", "torchrun t.py", 4, {"OMP_NUM_THREADS": "7"}, 7),
        ("pytorch", "bash run.sh", 4, {}, 2),
        ("pytorch", "accelerate launch t.py", 4, {}, 2),
        ("pytorch", "deepspeed --num_gpus 2 t.py", 4, {}, 4),
        ("lightning", "python t.py", 4, {}, 2),
        ("lightning", "python t.py", 0, {}, 8),
        ("lightning", "python t.py", 0, {"PL_TRAINER_DEVICES": "2"}, 4),
        ("paddle", "python t.py", 4, {}, 8),
        ("paddle", "torchrun t.py", 4, {}, 2),
        ("paddle", "python -m paddle.distributed.launch t.py", 4, {}, 2),
        ("paddle", "python -m paddle.distributed.launch --gpus 0,1 t.py", 4, {}, 4),
        ("tensorflow", "bash run.sh", 4, {}, 8),
    ],
)
def test_the_processes_of_a_pod_share_out_its_eight_cores(framework, line, gpus, env, threads):
    own = [{"name": name, "value": value} for name, value in env.items()]
    job = make_spec(framework=framework, trainer=trainer(line, gpus), env=own)
    assert variables(job, T1)["OMP_NUM_THREADS"] == str(threads)
