"""Builds the TrainingJob that trains, evaluates or applies a model definition."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from paddle_core import frameworks, job_spec
from paddle_core.job_folders import CHECKPOINT_VARIABLE
from paddle_core.zoo_commands import DEFAULT_OUTPUTS, PREDICT, ZooCommand
from paddlecloud.connection import Connection, route
from paddlecloud.errors import Error, NotFound, NotSignedIn, Unreachable
from paddlecloud.jobs import overrides, packages, requirements
from paddlecloud.jobs.drafts import Draft
from paddlecloud.jobs.packages import Package
from paddlecloud.jobs.submission import Submission
from paddlecloud.progress import Reporter
from paddlecloud.storage import locations
from paddlecloud.zoo import arguments, definitions
from paddlecloud.zoo.arguments import ZooRequest, refuse
from paddlecloud.zoo.paths import JobPaths

_PYTORCH_IMAGE = "pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime"
_TENSORFLOW_IMAGE = "tensorflow/tensorflow"
# Either framework takes over half a GiB before it has a model, and CUDA's libraries take several.
_GIB_ON_CPU, _GIB_PER_GPU = 2, 8


def prepare(
    request: ZooRequest,
    *,
    namespace: str | None,
    gitignore: bool,
    dry_run: bool = False,
    reporter: Reporter,
    connect: Callable[[], Connection],
) -> Submission:
    """Build the job, and refuse one that is sure to fail. None of the user's code is run."""
    for name in request.unused:
        reporter.warn(f"{request.mode} makes no use of {name}")
    model, job = request.model, request.job
    zoo = _read_zoo(model.model_zoo, gitignore)
    definition = definitions.inspect(zoo, model.model_def, request.mode, job.framework)
    for warning in definition.warnings:
        reporter.warn(warning)
    paths = JobPaths(zoo, job, namespace, connect)
    flags = _build_flags(request, paths, has_reader=definition.may_read_data)
    if model.checkpoint_dir:
        # The platform's own variable lets `download`, `describe` and `rerun --resume` find the folder.
        if CHECKPOINT_VARIABLE in {*(job.env or ()), *(job.secrets or ())}:
            raise refuse("checkpoint_dir", f"{CHECKPOINT_VARIABLE} is set too; give only one of them")
        folder = paths.place_in_home("checkpoint_dir", model.checkpoint_dir)
        job = replace(job, env={**(job.env or {}), CHECKPOINT_VARIABLE: folder})
    job = replace(job, after=paths.after)

    draft = overrides.apply(job, _build_defaults(request, zoo, definition.framework))
    if job.image is None and not _has_default_image(connect, namespace, dry_run=dry_run):
        draft = draft.set(("spec", "image"), _choose_image(definition.framework, job.gpus))
    _, most_trainers = job_spec.instance_range(draft.get("spec", "trainer"))
    flags |= {"max_workers": str(most_trainers), "framework": definition.framework}
    if definition.framework == frameworks.PYTORCH and request.mode != PREDICT:
        flags["torchrun"] = None
    draft = draft.set(("spec", "trainer", "entrypoint"), str(ZooCommand(request.mode, flags)))
    spelled = {steps: request.spellings.get(name, name) for steps, name in draft.arguments.items()}
    return Submission([requirements.locate(replace(draft, arguments=spelled), zoo)], zoo, namespace)


def _read_zoo(text: str, gitignore: bool) -> Package:
    if locations.is_remote(text):
        raise refuse("model_zoo", "must be a folder on this machine; `paddlectl cp -r` fetches one")
    if not os.path.isdir(text):  # noqa: PTH112
        raise refuse("model_zoo", f"there is no folder {text}; `paddlectl zoo init` writes one")
    return packages.read(Path(text), gitignore=gitignore)


def _build_flags(request: ZooRequest, paths: JobPaths, *, has_reader: bool) -> dict[str, str | None]:
    model = request.model
    given = dataclasses.asdict(model) | {"model_zoo": ".", "checkpoint_dir": None, "overwrite": None}
    flags: dict[str, str | None] = {name: str(value) for name, value in given.items() if value is not None}
    for name in arguments.REQUIRED_DATA.values():
        if text := flags.get(name):
            flags[name] = paths.find_input(name, text, must_exist=not has_reader)
    if model.checkpoint_dir_for_init:
        name = "checkpoint_dir_for_init"
        flags[name] = paths.find_model(name, model.checkpoint_dir_for_init)
    output = model.output or DEFAULT_OUTPUTS[request.mode]
    flags["output"] = output = paths.place_output("output", output, overwrite=bool(model.overwrite))
    for name in (*arguments.REQUIRED_DATA.values(), "checkpoint_dir_for_init"):
        if (path := flags.get(name)) and PurePosixPath(path).is_relative_to(output):
            raise refuse("output", f"would replace the job's own {name}; choose another path")
    return flags | ({"overwrite": None} if model.overwrite else {})


def _build_defaults(request: ZooRequest, zoo: Package, framework: str) -> Draft:
    name = f"{overrides.name_prefix(zoo.folder.resolve().name)[:30]}-{request.mode}"
    memory = _GIB_PER_GPU * (request.job.gpus or 0) or _GIB_ON_CPU
    return (
        overrides.default_draft(request.job, name, with_pservers=False)
        .set(("spec", "framework"), framework)
        .set(("spec", "resizePolicy"), _choose_resize_policy(request.mode, framework))
        # The runner goes on from its checkpoint, so a second try repeats little and harms nothing.
        .set(("spec", "fault_tolerant"), True)
        .set(("spec", "trainer", "resources", "limits", "memory"), f"{memory}Gi")
    )


def _choose_resize_policy(mode: str, framework: str) -> str:
    """Trainers that predict share only a queue of shards, so each can come and go alone."""
    if mode == PREDICT:
        return "Live"
    return "Elastic" if framework == frameworks.PYTORCH else "Restart"


def _has_default_image(connect: Callable[[], Connection], namespace: str | None, *, dry_run: bool) -> bool:
    try:
        connection = connect()
        path = route("namespaces", namespace or connection.default_namespace(), "job-defaults")
        return bool(connection.call("GET", path)["image"])
    except NotFound:
        raise Error("the cluster is too old to run a model definition; ask an admin to upgrade it") from None
    except (NotSignedIn, Unreachable):
        # A dry run goes on without a server, and says so.
        if dry_run:
            return False
        raise


def _choose_image(framework: str, gpus: int | None) -> str:
    if framework == frameworks.PYTORCH:
        return _PYTORCH_IMAGE
    return f"{_TENSORFLOW_IMAGE}:latest-gpu" if gpus else _TENSORFLOW_IMAGE
