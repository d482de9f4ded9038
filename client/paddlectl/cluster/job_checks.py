"""The checks of `doctor --job`, which runs TrainingJobs in two teams of its own.

A job of two pods tries DNS and the shared volume, and calls a listener in the other team. A GPU gets a job of
its own, so that the other checks need not wait for one to come free.
"""

import contextlib
import secrets
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from paddle_core import durations
from paddle_core.compute_resources import GPU
from paddle_core.limits import JobLimits, matches
from paddlecloud.admin import Admin
from paddlecloud.errors import Error, NotFound
from paddlecloud.storage.files import Files
from paddlectl.cluster import job_verdicts, temporary_teams
from paddlectl.cluster.findings import Finding, fail, not_checked, ok, skip
from paddlectl.cluster.job_verdicts import DNS, GPU_CHECK, ISOLATION, JOB, VOLUME
from paddlectl.cluster.node_facts import Node
from paddlectl.cluster.probe_jobs import NoReport, Plan, ProbeJob, Reports
from paddlectl.cluster.survey import PROXY, Survey
from paddlectl.cluster.temporary_teams import TemporaryTeams

_FALLBACK_IMAGE = "python:3.12-slim"
# These are the files that each vendor's device plugin puts into a pod.
_DEVICE_FILES = {"nvidia.com/": "/dev/nvidia[0-9]*", "amd.com/": "/dev/kfd"}
_OTHER_DEVICE_FILES = "/dev/dri/renderD*"
# NFS remembers for up to 60 s that a file did not exist, and DNS may hold one pod back for 30 s.
_PATIENCE_SECONDS = 70
_PAIR_STEPS = ("write", "peer", "read-proxy", "read-peer")


@dataclass(frozen=True)
class Placement:
    """How the jobs get onto the nodes, within the limits of a new team."""

    # This is the resource name of the GPU to try. It is empty if there is none that a job could get.
    gpu: str
    # Where every node has a GPU's taint, every pod must ask for a GPU.
    needs_gpu: bool
    tolerations: tuple[str, ...]


def place(nodes: list[Node], allowed: JobLimits) -> Placement | None:
    """Choose the placement, or return None if no node would take a pod."""
    usable = [node for node in nodes if node.is_usable]
    may_ask = {name for name, _ in allowed.pod.others} | ({GPU} if allowed.pod.gpus else set())
    gpus = {
        name
        for node in usable
        for name in node.gpus.keys() & may_ask
        if not node.barring_taints(allowed.tolerations, [name])
    }
    needs_gpu = all(node.barring_taints(allowed.tolerations) for node in usable)
    if needs_gpu and not gpus:
        return None
    tolerations = {key for node in usable for key, _ in node.taints if matches(key, allowed.tolerations)}
    return Placement(GPU if GPU in gpus else min(gpus, default=""), needs_gpu, tuple(sorted(tolerations)))


def choose_image(survey: Survey) -> str:
    """Choose the image that users get by default, or else the servers' own, which the nodes can pull."""
    own = [item["spec"]["template"]["spec"]["containers"][0] for item in survey.parts(PROXY, "Deployment")]
    return survey.limits.default.job.default_image or (str(own[0]["image"]) if own else _FALLBACK_IMAGE)


def run(
    survey: Survey, image: str | None, labels: Mapping[str, str], seconds: int, note: Callable[[str], None]
) -> dict[str, Finding]:
    """Run the jobs for at most `seconds`, remove all that they needed, and return each check's finding."""
    found: dict[str, Finding] = {}
    left: dict[str, str] = {}
    try:
        if not any(node.gpus for node in survey.nodes if node.is_usable):
            found[GPU_CHECK] = skip("not checked: no node offers a GPU")
        if placement := place(survey.nodes, survey.limits.default.job):
            # This fails if the proxy cannot be reached, before there is any doubt about what was added.
            _ = survey.proxy.me
            teams = TemporaryTeams(survey.proxy)
            plan = Plan(
                image or choose_image(survey),
                secrets.token_hex(8),
                placement.tolerations,
                time.monotonic() + seconds,
                queue_seconds=seconds // 5,
                patience_seconds=min(_PATIENCE_SECONDS, seconds // 3),
                labels=labels,
                run_seconds=survey.limits.default.job.run_seconds,
            )
            note(f"Running jobs with the image {plan.image}, for at most {durations.exact(seconds)}.")
            limit = durations.exact(temporary_teams.REMOVAL_SECONDS)
            try:
                with temporary_teams.removed_at_exit(
                    teams, lambda: note(f"Removing the doctor's jobs and teams, for at most {limit}.")
                ):
                    _Run(survey, plan, placement, found).check(teams)
            except KeyboardInterrupt:
                for name in teams.left:
                    note(f"The team {name} is left; run `paddlectl admin team remove {name}`.")
                raise
            finally:
                left = teams.left
        else:
            found[JOB] = fail("no node would take a new team's job", "see the nodes check")
    except NoReport as error:
        found |= job_verdicts.judge_stopped_job(error)
    except Error as error:
        found[JOB] = job_verdicts.describe_refusal(error)
    not_run = not_checked("the job did not get that far", "see the job check")
    results = {name: found.get(name, not_run) for name in (JOB, DNS, VOLUME, GPU_CHECK, ISOLATION)}
    if left:
        results["clean-up"] = fail(
            "; ".join(f"the team {name} is left: {why}" for name, why in left.items()),
            "`paddlectl admin team remove` each one that `paddlectl admin team list` still shows",
        )
    return results


class _Run:
    """One run of the jobs. It adds each finding to `found` as soon as it is known."""

    def __init__(self, survey: Survey, plan: Plan, placement: Placement, found: dict[str, Finding]) -> None:
        self._survey, self._plan, self._placement, self._found = survey, plan, placement, found
        self._common_device = placement.gpu if placement.needs_gpu else ""

    def check(self, teams: TemporaryTeams) -> None:
        found, gpu = self._found, self._placement.gpu
        own, other = teams.add(), teams.add()
        self._ensure_quota(own, gpus=2 if self._common_device else 1)
        self._ensure_quota(other, gpus=1 if self._common_device else 0)
        listener = self._submit(other, "listener", 1, "listen heartbeat")
        gpu_job = self._submit(own, "gpu", 1, "gpu", device=gpu) if gpu and not self._common_device else None
        upload_error = self._upload_token(own)

        (before,) = listener.wait(lambda reports: "listener" in reports)
        addresses = [entry["ip"] for pod in listener.pods() for entry in pod["status"].get("podIPs", ())]
        steps = "listen write peer stranger read_both" + (" gpu" if self._common_device else "")
        pair = self._submit(own, "pair", 2, steps, stranger=" ".join(addresses))
        reports = pair.wait(lambda reports: {"peer", "stranger"} <= reports.keys())
        nodes = sorted({pod["spec"].get("nodeName", "") for pod in pair.pods()})
        found[JOB] = ok(f"two pods ran, on {' and '.join(nodes)}")
        found[DNS] = job_verdicts.judge_peers(reports)
        after = self._hear_again(listener) if before["listener"].answer == "yes" else before
        found[ISOLATION] = job_verdicts.judge_isolation(reports, after if addresses else {})

        if upload_error:
            found[VOLUME] = job_verdicts.describe_upload_error(upload_error)
        else:
            reports = pair.wait(lambda reports: reports.keys() >= set(_PAIR_STEPS))
            found[VOLUME] = job_verdicts.judge_volume(reports, self._unseen_ranks(own), len(nodes))
        if GPU_CHECK not in found:
            found[GPU_CHECK] = self._check_gpu(gpu_job or pair)

    def _submit(
        self, team: str, name: str, pods: int, steps: str, *, stranger: str = "", device: str = ""
    ) -> ProbeJob:
        gpu = self._placement.gpu
        files = next((found for prefix, found in _DEVICE_FILES.items() if gpu.startswith(prefix)), None)
        variables = {"STEPS": steps, "STRANGER": stranger, "DEVICES": files or _OTHER_DEVICE_FILES}
        device = device or self._common_device
        return ProbeJob(self._survey.proxy, self._plan, team, name, pods, variables, device)

    def _ensure_quota(self, team: str, gpus: int) -> None:
        """Raise the team's quota where the default is too small, as when each team is granted its GPUs."""
        quota = self._survey.limits.default.quota
        needs: dict[str, int | str] = {}
        if quota.amounts.millicores < 1000 or quota.amounts.memory < 2**30 or min(quota.pods, quota.jobs) < 3:
            needs |= {"cpu": 1, "memory": "1Gi", "pods": 3, "jobs": 3}
        if self._placement.gpu == GPU and quota.amounts.gpus < gpus:
            needs["gpus"] = gpus
        if needs:
            Admin(self._survey.proxy).set_quota(team, needs)

    def _upload_token(self, team: str) -> Error | None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "from-proxy")
            file.write_bytes(f"{self._plan.token}\n".encode())
            try:
                Files(self._survey.proxy, team).upload(file)
            except Error as error:
                return error
        return None

    def _hear_again(self, listener: ProbeJob) -> Reports:
        """Wait for a call that the listener answered after this moment. Return no reports if none comes."""
        (latest,) = listener.reports()
        if "listener" not in latest:
            return {}
        # The next report may be of a call that is already under way.
        count = latest["listener"].count + 2
        try:
            return listener.wait(
                lambda reports: (
                    "listener" in reports
                    and (reports["listener"].count >= count or reports["listener"].answer != "yes")
                )
            )[0]
        except NoReport:
            return {}

    def _unseen_ranks(self, team: str) -> list[int]:
        """List the pods whose files the proxy does not come to see."""
        files = Files(self._survey.proxy, team)

        def is_seen(rank: int) -> bool:
            with contextlib.suppress(NotFound):
                return files.read(f"from-{rank}").strip() == self._plan.token.encode()
            return False

        deadline = min(self._plan.deadline, time.monotonic() + self._plan.patience_seconds)
        while (unseen := [rank for rank in (0, 1) if not is_seen(rank)]) and time.monotonic() < deadline:
            time.sleep(1)
        return unseen

    def _check_gpu(self, job: ProbeJob) -> Finding:
        if not self._placement.gpu:
            return not_checked(
                "the default limits let a job onto no GPU",
                "see the nodes and devices checks, and job.gpus and job.resources in limits.yaml",
            )
        try:
            return job_verdicts.judge_gpu(job.wait(lambda reports: "gpu" in reports), self._placement.gpu)
        except NoReport as error:
            return job_verdicts.judge_stopped_gpu_job(error)
