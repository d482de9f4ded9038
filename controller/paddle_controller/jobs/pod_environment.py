"""Builds the variables that tell a pod's processes who they are and where their peers are. No I/O."""

import json
import math

from paddle_controller.jobs.observed import Membership
from paddle_controller.jobs.pod_state import PSERVER, TRAINER, Member
from paddle_core import job_folders, launchers, names
from paddle_core.job_spec import EnvVar, JobSpec

Environment = dict[str, object]

# NVIDIA's runtime gives a container the GPUs that this names, whatever its quota, so no user may set it.
_VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
_TORCHRUN_PEER_VARIABLES = ("PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR")


def build(
    spec: JobSpec, membership: Membership, member: Member, attempt: int, datacenter: str
) -> list[EnvVar]:
    """A variable that the job sets itself replaces the default of that name."""
    defaults = _build_defaults(spec, membership, member, attempt, datacenter)
    variables = {name: EnvVar(name, str(value)) for name, value in defaults.items()}
    variables |= {variable.name: variable for variable in spec.env if variable.name != _VISIBLE_DEVICES}
    return list(variables.values())


def _build_defaults(
    spec: JobSpec, membership: Membership, member: Member, attempt: int, datacenter: str
) -> Environment:
    role = spec.trainer if member.role == TRAINER else spec.pserver
    home, cores = names.home_path(datacenter, spec.namespace), math.ceil(role.requests.millicores / 1000)
    variables: Environment = {
        # These two are needed because the pods' UID has no entry in the image's passwd file.
        "HOME": home,
        "USER": spec.namespace,
        "PYTHONUNBUFFERED": 1,
        # Libraries would otherwise start a thread for each of the node's cores.
        "OMP_NUM_THREADS": cores,
        "PADDLE_CLOUD_JOB_ID": spec.uid,
        "PADDLE_CLOUD_ROLE": member.role,
        "PADDLE_CLOUD_RANK": member.rank,
        "PADDLE_CLOUD_ATTEMPT": attempt,
        job_folders.CHECKPOINT_VARIABLE: job_folders.default_checkpoint_folder(home, spec.name, spec.uid),
        # PaddleCloud set the rest in 2017, and code from then still reads them.
        "PADDLE_JOB_NAME": spec.name,
        "NAMESPACE": spec.namespace,
        "PADDLE_CLOUD_USERNAME": spec.namespace,
        "PADDLE_CLOUD_CURRENT_DATACENTER": datacenter,
        "TRAINERS": membership.world_size,
        "PSERVERS": membership.pservers,
        "ENTRY": role.entrypoint,
        "TOPOLOGY": "",
        "TRAINER_PACKAGE": spec.workspace or home,
        "PADDLE_INIT_PORT": spec.port,
        "PADDLE_INIT_PORTS_NUM": spec.dense_ports,
        "PADDLE_INIT_PORTS_NUM_FOR_SPARSE": spec.sparse_ports,
        "PADDLE_INIT_NUM_PASSES": spec.passes,
        "PADDLE_INIT_USE_GPU": int(role.requests.gpus > 0),
        "PADDLE_INIT_TRAINER_COUNT": role.requests.gpus or cores,
        "PADDLE_INIT_NUM_GRADIENT_SERVERS": membership.world_size,
        "PADDLE_INIT_TRAINER_ID": member.rank,
        "PADDLE_INIT_PSERVERS": ",".join(map(membership.host, membership.with_role(PSERVER))),
    }
    if not role.requests.gpus:
        # CUDA images set this to "all", which would hand the node's GPUs to a pod that asked for none.
        variables[_VISIBLE_DEVICES] = "void"
    variables |= _FRAMEWORK_VARIABLES[spec.framework](spec, membership, member)
    # A launcher needs its own framework's variables, whatever the job's `framework` says.
    if member.role == TRAINER and (launcher := launchers.find(role.entrypoint)):
        if launcher.is_single_node:
            # With these, torchrun would wait for peers at a rendezvous that only it can reach.
            variables = {
                name: value for name, value in variables.items() if name not in _TORCHRUN_PEER_VARIABLES
            }
        else:
            variables |= _FRAMEWORK_VARIABLES[launcher.framework](spec, membership, member)
    return variables


def _paddle_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    common: Environment = {
        "TRAINING_ROLE": member.role.upper(),
        "PADDLE_TRAINER_ID": member.rank,
        "PADDLE_TRAINERS_NUM": membership.world_size,
        # A pserver finds itself in the list by this value, so it must be the name and not the address.
        "POD_IP": membership.host(member),
        "PADDLE_PORT": spec.port,
    }
    if membership.pservers:
        return common | {
            "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(membership.endpoints(PSERVER, spec.port)),
            # Paddle 3's parameter servers work only with the older program format.
            "FLAGS_enable_pir_api": 0,
        }
    return common | {
        "PADDLE_CURRENT_ENDPOINT": f"{membership.host(member)}:{spec.port}",
        "PADDLE_TRAINER_ENDPOINTS": ",".join(membership.endpoints(TRAINER, spec.port)),
        **({} if spec.trainer.requests.gpus else {"PADDLE_DISTRI_BACKEND": "gloo"}),
    }


def _pytorch_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    master = membership.host(Member(TRAINER, 0))
    return {
        "MASTER_ADDR": master,
        "MASTER_PORT": spec.port,
        "RANK": member.rank,
        "LOCAL_RANK": 0,
        "WORLD_SIZE": membership.world_size,
        # torchrun reads these, and sets the five above again for each process that it starts.
        "PET_MASTER_ADDR": master,
        "PET_MASTER_PORT": spec.port,
        "PET_NNODES": membership.world_size,
        "PET_NODE_RANK": member.rank,
        "PET_NPROC_PER_NODE": spec.trainer.requests.gpus or 1,
    }


def _tensorflow_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    types = {TRAINER: "worker", PSERVER: "ps"}
    cluster = {
        name: membership.endpoints(role, spec.port)
        for role, name in types.items()
        if membership.with_role(role)
    }
    task = {"type": types[member.role], "index": member.rank}
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": task}, separators=(",", ":"))}


_FRAMEWORK_VARIABLES = {
    "paddle": _paddle_variables,
    "pytorch": _pytorch_variables,
    "tensorflow": _tensorflow_variables,
}
