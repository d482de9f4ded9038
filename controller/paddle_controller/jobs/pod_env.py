"""The variables that tell a process who it is and where its peers are. No I/O."""

import json
import math

from paddle_controller.jobs.members import PSERVER, TRAINER, Member, Membership
from paddle_core import launchers, names
from paddle_core.job_spec import JobSpec

Variables = dict[str, object]

# NVIDIA's runtime hands a container the GPUs that this names, whatever its quota. No user may set it.
DEVICES = "NVIDIA_VISIBLE_DEVICES"
_PEER_VARIABLES = ("PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR")


def build(
    job: JobSpec, membership: Membership, member: Member, attempt: int, datacenter: str
) -> dict[str, str]:
    role = job.trainer if member.role == TRAINER else job.pserver
    home, cores = names.home_path(datacenter, job.namespace), math.ceil(role.requests.millicores / 1000)
    variables: Variables = {
        # The pods' UID has no entry in the image's passwd file.
        "HOME": home,
        "USER": job.namespace,
        "PYTHONUNBUFFERED": 1,
        # Libraries would otherwise start a thread for each of the node's cores.
        "OMP_NUM_THREADS": cores,
        "PADDLE_CLOUD_JOB_ID": job.uid,
        "PADDLE_CLOUD_ROLE": member.role,
        "PADDLE_CLOUD_RANK": member.rank,
        "PADDLE_CLOUD_ATTEMPT": attempt,
        "PADDLE_CLOUD_CHECKPOINT_DIR": f"{home}/checkpoints/{job.name}-{job.uid[:8]}",
        # Those of PaddleCloud 2017.
        "PADDLE_JOB_NAME": job.name,
        "NAMESPACE": job.namespace,
        "PADDLE_CLOUD_USERNAME": job.namespace,
        "PADDLE_CLOUD_CURRENT_DATACENTER": datacenter,
        "TRAINERS": membership.world,
        "PSERVERS": membership.pservers,
        "ENTRY": role.entrypoint,
        "TOPOLOGY": "",
        "TRAINER_PACKAGE": job.workspace or home,
        "PADDLE_INIT_PORT": job.port,
        "PADDLE_INIT_PORTS_NUM": job.dense_ports,
        "PADDLE_INIT_PORTS_NUM_FOR_SPARSE": job.sparse_ports,
        "PADDLE_INIT_NUM_PASSES": job.passes,
        "PADDLE_INIT_USE_GPU": int(role.requests.gpus > 0),
        "PADDLE_INIT_TRAINER_COUNT": role.requests.gpus or cores,
        "PADDLE_INIT_NUM_GRADIENT_SERVERS": membership.world,
        "PADDLE_INIT_TRAINER_ID": member.rank,
        "PADDLE_INIT_PSERVERS": ",".join(map(membership.host, membership.of(PSERVER))),
    }
    if not role.requests.gpus:
        # CUDA images set this to "all", which would hand the node's GPUs to a pod that asked for none.
        variables[DEVICES] = "void"
    variables |= _FRAMEWORKS[job.framework](job, membership, member)
    # A launcher needs its own framework's variables, whatever the job's `framework` says.
    if member.role == TRAINER and (launcher := launchers.find(role.entrypoint)):
        if launcher.is_single_node:
            # With these, torchrun would wait for peers at a rendezvous that only it can reach.
            variables = {name: one for name, one in variables.items() if name not in _PEER_VARIABLES}
        else:
            variables |= _FRAMEWORKS[launcher.framework](job, membership, member)
    return {name: str(value) for name, value in variables.items()}


def _paddle(job: JobSpec, membership: Membership, member: Member) -> Variables:
    common: Variables = {
        "TRAINING_ROLE": member.role.upper(),
        "PADDLE_TRAINER_ID": member.rank,
        "PADDLE_TRAINERS_NUM": membership.world,
        # A pserver finds itself in the list by this, so it is the name and not the address.
        "POD_IP": membership.host(member),
        "PADDLE_PORT": job.port,
    }
    if membership.pservers:
        return common | {
            "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(membership.endpoints(PSERVER, job.port)),
            # Paddle 3's parameter servers work only with the older program format.
            "FLAGS_enable_pir_api": 0,
        }
    return common | {
        "PADDLE_CURRENT_ENDPOINT": f"{membership.host(member)}:{job.port}",
        "PADDLE_TRAINER_ENDPOINTS": ",".join(membership.endpoints(TRAINER, job.port)),
        **({} if job.trainer.requests.gpus else {"PADDLE_DISTRI_BACKEND": "gloo"}),
    }


def _pytorch(job: JobSpec, membership: Membership, member: Member) -> Variables:
    master = membership.host(Member(TRAINER, 0))
    return {
        "MASTER_ADDR": master,
        "MASTER_PORT": job.port,
        "RANK": member.rank,
        "LOCAL_RANK": 0,
        "WORLD_SIZE": membership.world,
        # For torchrun, which sets the five above anew for each process that it starts.
        "PET_MASTER_ADDR": master,
        "PET_MASTER_PORT": job.port,
        "PET_NNODES": membership.world,
        "PET_NODE_RANK": member.rank,
        "PET_NPROC_PER_NODE": job.trainer.requests.gpus or 1,
    }


def _tensorflow(job: JobSpec, membership: Membership, member: Member) -> Variables:
    types = {TRAINER: "worker", PSERVER: "ps"}
    cluster = {
        name: membership.endpoints(role, job.port) for role, name in types.items() if membership.of(role)
    }
    task = {"type": types[member.role], "index": member.rank}
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": task}, separators=(",", ":"))}


_FRAMEWORKS = {"paddle": _paddle, "pytorch": _pytorch, "tensorflow": _tensorflow}
