"""Plans the rerun of a job or a sweep: the new manifests, and the folders to copy first. No I/O.

`home` is the home's path as pods see it.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from paddle_core import job_attribution, job_folders, names, own_folders, snapshots, sweeps
from paddle_core.job_folders import CHECKPOINT_VARIABLE
from paddle_core.job_status import Phase
from paddle_core.training_job import TrainingJob

Object = dict[str, Any]

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# The schema's limit on the name of a job or a sweep.
_MAX_NAME = 50


class CannotResumeError(Exception):
    """The message says why a rerun cannot go on from a job's checkpoint."""


@dataclass(frozen=True)
class FolderCopy:
    """Both paths are relative to the home."""

    source: str
    target: str


@dataclass(frozen=True)
class Rerun:
    original: TrainingJob
    manifest: Object
    # These must be made before the job is created.
    copies: tuple[FolderCopy, ...] = ()
    # How the rerun falls short of a repetition. They name no job, so a sweep's trials give equal ones.
    code_warning: str = ""
    checkpoint_warning: str = ""

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def warnings(self) -> list[str]:
        return [warning for warning in (self.code_warning, self.checkpoint_warning) if warning]


def plan_job(job: TrainingJob, home: str, name: str | None = None) -> Rerun:
    """Plan one job's rerun.

    Only a trial has parameters, so a trial's rerun is the one trial of a new sweep. In the old sweep it would
    replace the trial that it repeats, and a sweep that had succeeded would be unfinished again.
    """
    rerun = _plan(job, home, name)
    if sweep := rerun.manifest["spec"].get("sweep"):
        sweep.pop("maxParallel", None)
        sweep["name"] = _make_prefix(sweep["name"], "-rerun-") + names.random_suffix()
    return rerun


def plan_sweep(trials: Sequence[TrainingJob], home: str, name: str | None = None) -> list[Rerun]:
    """Plan a new sweep, with a trial for each set of parameters. `trials` has the oldest first."""
    # A set of parameters keeps its first place, and so its number, even if it has been repeated since.
    places = {str(sweeps.parameters_of(trial)): place for place, trial in reversed([*enumerate(trials)])}
    latest = sorted(sweeps.latest_trials(trials), key=lambda trial: places[str(sweeps.parameters_of(trial))])
    if name is None:
        prefix = _make_prefix(sweeps.sweep_name(trials[0]), "-", reserve=len(f"-{len(latest)}"))
        name = prefix + names.random_suffix()
    reruns = [_plan(trial, home, f"{name}-{number}") for number, trial in enumerate(latest, 1)]
    for rerun in reruns:
        rerun.manifest["spec"]["sweep"]["name"] = name
    return reruns


def plan_failures(trials: Sequence[TrainingJob], home: str) -> list[Rerun]:
    """Plan a further trial in the same sweep for each set of parameters whose latest trial failed."""
    failed = [trial for trial in sweeps.latest_trials(trials) if trial.status.phase is Phase.FAILED]
    return [_plan(trial, home, None) for trial in failed]


def find_checkpoints(job: TrainingJob, home: str) -> str:
    """Return the job's checkpoint folder relative to the home, if a copy of it would be whole."""
    if not (job.status.is_finished or job.status.phase is Phase.SUSPENDED):
        raise CannotResumeError(
            f"{job.name} has not stopped ({job.status.phase}), so its checkpoint may still change;"
            " suspend it or kill it first"
        )
    if not (folder := own_folders.relative_to_home(job_folders.checkpoint_folder(job, home), home)):
        raise CannotResumeError(
            f"{job.name} sets {CHECKPOINT_VARIABLE} to no plain path of a folder in its home,"
            " so its checkpoint cannot be copied"
        )
    return folder


def describe_missing_checkpoint(job: TrainingJob) -> str:
    return f"{job.name} has no checkpoint to resume from: its folder ${CHECKPOINT_VARIABLE} is empty"


def resume_from(rerun: Rerun, checkpoints: str, home: str) -> Rerun:
    """Give the rerun a copy of the folder `checkpoints`, since training replaces the checkpoints it finds."""
    target = own_folders.name_resumed_checkpoints(rerun.name)
    variable = {"name": CHECKPOINT_VARIABLE, "value": f"{home}/{target}"}
    spec = rerun.manifest["spec"] | {"env": [*_list_other_variables(rerun.manifest["spec"]), variable]}
    copies = (*rerun.copies, FolderCopy(checkpoints, target))
    return replace(rerun, manifest=rerun.manifest | {"spec": spec}, copies=copies, checkpoint_warning="")


def _plan(job: TrainingJob, home: str, name: str | None) -> Rerun:
    metadata = _copy_metadata(job)
    if name is None:
        # The stored prefix keeps the name from growing with each rerun of a rerun.
        prefix = job.manifest["metadata"].get("generateName")
        if prefix != job.name[: -names.SUFFIX_LENGTH]:
            prefix = _make_prefix(job.name, "-")
        metadata |= {"generateName": prefix}
        name = folder_name = prefix + names.random_suffix()
    else:
        folder_name = f"{name if names.is_dns_label(name) else 'job'}-{names.random_suffix()}"
    spec = copy.deepcopy(job_attribution.submitted_spec(job.manifest))
    manifest = {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": {"name": name} | metadata}
    rerun = Rerun(job, manifest | {"spec": spec}, checkpoint_warning=_reset_checkpoints(job, spec, home))
    return _place(rerun, home, f"jobs/{folder_name}")


def _copy_metadata(job: TrainingJob) -> Object:
    def keep_unreserved(part: str) -> dict[str, str]:
        entries = job.manifest["metadata"].get(part, {})
        return {
            key: text for key, text in entries.items() if not (names.is_reserved(key) or key == _LAST_APPLIED)
        }

    annotations = keep_unreserved("annotations") | snapshots.code_annotations(job.manifest)
    parts = {"namespace": job.namespace, "labels": keep_unreserved("labels"), "annotations": annotations}
    return {key: value for key, value in parts.items() if value}


def _reset_checkpoints(job: TrainingJob, spec: Object, home: str) -> str:
    """Take the folder of a resumed job out of `spec`. Return a warning if the user's own choice stays in."""
    others = _list_other_variables(spec)
    if len(others) == len(spec.get("env", ())):
        return ""
    if not own_folders.resumed_checkpoints(job, home):
        return f"the spec sets {CHECKPOINT_VARIABLE}, so both runs use the same checkpoint folder"
    if others:
        spec["env"] = others
    else:
        del spec["env"]
    return ""


def _place(rerun: Rerun, home: str, folder: str) -> Rerun:
    """Give the rerun the new working folder, if there is code to put in it."""
    job, trainer = rerun.original, rerun.manifest["spec"].setdefault("trainer", {})
    workspace = trainer.get("workspace", "")
    if snapshots.snapshot_of(job.manifest):
        trainer["workspace"] = f"{home}/{folder}"
        return rerun
    source = own_folders.relative_to_home(workspace, home)
    # Trials that shared a folder go on sharing it, since a sweep would make hundreds of copies.
    is_shared = sweeps.sweep_name(job) and not own_folders.own_workspace(job, home)
    if not source or is_shared or folder.startswith(f"{source}/"):
        place = f"the same folder ({workspace or 'the home'}), with the code that is there now"
        return replace(rerun, code_warning=f"there is no snapshot of the code, so the rerun works in {place}")
    trainer["workspace"] = f"{home}/{folder}"
    place = "a copy of the first run's folder as it is now, with what that run wrote"
    return replace(
        rerun,
        copies=(FolderCopy(source, folder),),
        code_warning=f"there is no snapshot of the code, so the rerun works in {place}",
    )


def _list_other_variables(spec: Object) -> list[Object]:
    return [variable for variable in spec.get("env", ()) if variable.get("name") != CHECKPOINT_VARIABLE]


def _make_prefix(name: str, ending: str, reserve: int = 0) -> str:
    """Shorten `name`, so that `ending`, a random suffix and `reserve` more characters fit after it."""
    return name[: _MAX_NAME - names.SUFFIX_LENGTH - len(ending) - reserve].rstrip("-") + ending
