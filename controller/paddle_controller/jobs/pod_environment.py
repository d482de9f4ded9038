"""Builds the variables that tell a pod's processes who they are and where their peers are. No I/O."""

import json
import math
import re

from paddle_controller.jobs import requirements, torchrun
from paddle_controller.jobs.observed import Membership
from paddle_controller.jobs.pod_state import PSERVER, TRAINER, Member
from paddle_core import frameworks, job_folders, launchers, log_layout, names
from paddle_core.job_spec import EnvVar, JobSpec, Role

Environment = dict[str, object]

# NVIDIA's runtime gives a container the GPUs that this names, whatever its quota, so no user may set it.
_VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
_PEER_VARIABLES = ("PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "NODE_RANK", "PL_TRAINER_NUM_NODES")
# No node has this many GPUs. The bound keeps an absurd request from making a huge variable.
_MAX_LISTED_GPUS = 1024
# torchrun kills its workers this long after SIGTERM, unless it is told otherwise.
_TORCHRUN_GRACE_SECONDS = 30
_PROCESS_COUNT = re.compile(r"[1-9][0-9]{0,8}")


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
    role = _role_of(spec, member)
    home, cores = names.home_path(datacenter, spec.namespace), math.ceil(role.requests.millicores / 1000)
    variables: Environment = {
        # These two are needed because the pods' UID has no entry in the image's passwd file.
        "HOME": home,
        "USER": spec.namespace,
        "PYTHONUNBUFFERED": 1,
        "PADDLE_CLOUD_JOB_ID": spec.uid,
        "PADDLE_CLOUD_ROLE": member.role,
        "PADDLE_CLOUD_RANK": member.rank,
        "PADDLE_CLOUD_ATTEMPT": attempt,
        job_folders.CHECKPOINT_VARIABLE: job_folders.default_checkpoint_folder(home, spec.name, spec.uid),
        "PADDLE_CLOUD_METRICS_DIR": f"{home}/{log_layout.metrics_folder(spec.name, spec.uid)}",
        **requirements.build_variables(spec, home),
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
        "PADDLE_INIT_USE_GPU": int(role.requests.accelerators > 0),
        "PADDLE_INIT_TRAINER_COUNT": role.requests.accelerators or cores,
        "PADDLE_INIT_NUM_GRADIENT_SERVERS": membership.world_size,
        "PADDLE_INIT_TRAINER_ID": member.rank,
        "PADDLE_INIT_PSERVERS": ",".join(map(membership.host, membership.with_role(PSERVER))),
    }
    if not role.requests.has_nvidia_gpu:
        # CUDA images set this to "all", which would hand the node's GPUs to a pod that asked for none.
        variables[_VISIBLE_DEVICES] = "void"
    if spec.grace_seconds > _TORCHRUN_GRACE_SECONDS:
        # A script may hide torchrun, so a job of any framework gets this.
        variables["TORCH_ELASTIC_SHUTDOWN_TIMEOUT"] = spec.grace_seconds
    variables |= _FRAMEWORK_VARIABLES[spec.framework](spec, membership, member)
    # A launcher needs its own framework's variables, whatever the job's `framework` says.
    if member.role == TRAINER and (launcher := launchers.find(role.entrypoint)):
        if launcher.is_single_node:
            # With these, torchrun would wait for peers at a rendezvous that only it can reach.
            variables = {name: value for name, value in variables.items() if name not in _PEER_VARIABLES}
        else:
            variables |= _FRAMEWORK_VARIABLES[launcher.framework](spec, membership, member)
    # Libraries would otherwise start a thread for each of the node's cores, in each of the pod's processes.
    variables["OMP_NUM_THREADS"] = max(1, cores // _count_processes(spec, role, variables, cores))
    return variables


def _role_of(spec: JobSpec, member: Member) -> Role:
    return spec.trainer if member.role == TRAINER else spec.pserver


def _count_processes(spec: JobSpec, role: Role, defaults: Environment, cores: int) -> int:
    """How many processes will share the pod's cores. Where a launcher is not told, it starts one a GPU."""
    gpus = role.requests.accelerators
    environment = {name: str(value) for name, value in defaults.items()}
    environment |= {variable.name: variable.value for variable in spec.env}
    if launcher := launchers.find(role.entrypoint):
        if launcher.name == "paddle" and spec.pservers:
            return 1
        told = launcher.processes(environment)
    elif spec.framework in frameworks.BUILT_ON_PYTORCH and not launchers.is_plain_python(role.entrypoint):
        # The line runs a script, which most likely runs torchrun.
        told = environment["PET_NPROC_PER_NODE"]
    elif spec.framework == frameworks.LIGHTNING:
        told = environment.get("PL_TRAINER_DEVICES", "gpu")
    else:
        return 1
    if _PROCESS_COUNT.fullmatch(told):
        return int(told)
    return cores if told == "cpu" or (told == "auto" and not gpus) else gpus or 1


def _paddle_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    mode = _paddle_pserver_variables if membership.pservers else _paddle_collective_variables
    return {
        "TRAINING_ROLE": member.role.upper(),
        "PADDLE_TRAINER_ID": member.rank,
        "PADDLE_TRAINERS_NUM": membership.world_size,
        # A pserver finds itself in the list by this value, so it must be the name and not the address.
        "POD_IP": membership.host(member),
        "PADDLE_PORT": spec.port,
        **mode(spec, membership, member),
        **_paddle_launcher_variables(spec, membership, member),
    }


def _paddle_pserver_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    variables: Environment = {
        "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(membership.endpoints(PSERVER, spec.port)),
        # Paddle 3's parameter servers work only with the older program format.
        "FLAGS_enable_pir_api": 0,
    }
    if gpus := _role_of(spec, member).requests.accelerators:
        # In this mode one process drives all of its pod's GPUs.
        variables["FLAGS_selected_gpus"] = ",".join(map(str, range(min(gpus, _MAX_LISTED_GPUS))))
    return variables


def _paddle_collective_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    variables: Environment = {
        "PADDLE_CURRENT_ENDPOINT": f"{membership.host(member)}:{spec.port}",
        "PADDLE_TRAINER_ENDPOINTS": ",".join(membership.endpoints(TRAINER, spec.port)),
    }
    gpus = spec.trainer.requests.accelerators
    if not gpus:
        variables["PADDLE_DISTRI_BACKEND"] = "gloo"
    elif gpus == 1 or membership.world_size > 1:
        # A CUDA build joins its peers only with this set. The launcher sets it again for each process.
        # A lone trainer has no peers, and without it `cuda_places()` gives all of its GPUs.
        variables["FLAGS_selected_gpus"] = 0
    return variables


def _paddle_launcher_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    """Paddle's launcher lets a variable replace an option, so none is set whose option is in the line."""
    launcher = launchers.find(_role_of(spec, member).entrypoint)
    if not launcher or launcher.name != "paddle" or membership.is_single_pod:
        return {}
    variables: Environment = {}
    if not launcher.has_option("--log_dir"):
        # The launcher prints what its processes write to a file, and all pods share the working folder.
        variables["PADDLE_LOG_DIR"] = f"log/{member}"
    if not membership.pservers:
        if not launcher.has_option("--rank"):
            # It would otherwise number the pods at random.
            variables["PADDLE_RANK"] = member.rank
    elif not launcher.has_option("--server", "--trainer", "--worker"):
        # It would otherwise tell every trainer that it is trainer 0 of 1.
        variables["PADDLE_SERVERS_ENDPOINTS"] = ",".join(membership.endpoints(PSERVER, spec.port))
        variables["PADDLE_TRAINERS_ENDPOINTS"] = ",".join(membership.endpoints(TRAINER, spec.port))
        if not launcher.has_option("--with_gloo"):
            # With gloo, a pserver would wait for the trainers, which start only once it listens.
            variables["PADDLE_WITH_GLOO"] = 0
    return variables


def _torch_cluster_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    master = membership.host(Member(TRAINER, 0))
    return {
        "MASTER_ADDR": master,
        "MASTER_PORT": spec.port,
        "WORLD_SIZE": membership.world_size,
        "NODE_RANK": member.rank,
        # torchrun reads these, and sets the ranks and the world size for each process that it starts.
        "PET_MASTER_ADDR": master,
        "PET_MASTER_PORT": spec.port,
        "PET_NNODES": membership.world_size,
        "PET_NODE_RANK": member.rank,
        "PET_NPROC_PER_NODE": spec.trainer.requests.accelerators or 1,
    }


def _pytorch_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    variables = _torch_cluster_variables(spec, membership, member) | {"RANK": member.rank, "LOCAL_RANK": 0}
    if spec.regroups:
        # The rendezvous gives out the ranks, and torchrun warns of one that it is told.
        del variables["PET_NODE_RANK"]
        variables |= torchrun.build_variables(spec, member)
    return variables


def _lightning_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    """With LOCAL_RANK, Lightning would start no processes. With RANK, all of a pod's would share one rank."""
    # This is the default of Trainer's argument num_nodes.
    nodes: Environment = {"PL_TRAINER_NUM_NODES": membership.world_size}
    return _torch_cluster_variables(spec, membership, member) | nodes


def _tensorflow_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    cluster = {
        "worker": membership.endpoints(TRAINER, spec.port),
        "ps": membership.endpoints(PSERVER, spec.port),
    }
    return _build_tf_config(cluster, "worker" if member.role == TRAINER else "ps", member.rank)


def _tensorflow_ps_variables(spec: JobSpec, membership: Membership, member: Member) -> Environment:
    chief, *workers = membership.endpoints(TRAINER, spec.port)
    cluster = {"chief": [chief], "worker": workers, "ps": membership.endpoints(PSERVER, spec.port)}
    if member.role == PSERVER:
        return _build_tf_config(cluster, "ps", member.rank)
    if member.rank == frameworks.CHIEF_RANK:
        return _build_tf_config(cluster, "chief", 0)
    return _build_tf_config(cluster, "worker", member.rank - 1)


def _build_tf_config(cluster: dict[str, list[str]], task_type: str, index: int) -> Environment:
    config = {
        "cluster": {name: endpoints for name, endpoints in cluster.items() if endpoints},
        "task": {"type": task_type, "index": index},
    }
    return {"TF_CONFIG": json.dumps(config, separators=(",", ":"))}


_FRAMEWORK_VARIABLES = {
    frameworks.PADDLE: _paddle_variables,
    frameworks.PYTORCH: _pytorch_variables,
    frameworks.LIGHTNING: _lightning_variables,
    frameworks.TENSORFLOW: _tensorflow_variables,
    frameworks.TENSORFLOW_PS: _tensorflow_ps_variables,
}
