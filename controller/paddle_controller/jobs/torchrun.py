"""The controller's half of `resizePolicy: Elastic`. runtime/paddle_job/rendezvous.py is the pod's. No I/O."""

import io
import re
import zipfile
from importlib import resources

from paddle_controller.jobs.observed import ObservedJob
from paddle_controller.jobs.pod_state import TRAINER, Member, PodState
from paddle_core.job_spec import JobSpec
from paddle_job import rendezvous_protocol as protocol

# start.sh puts this file on the Python path of an Elastic job only, so that no other job lists the plugin.
PLUGIN_FILE_NAME = "torchrun.zip"
# The plugin ends a pod whose script has crashed, so torchrun's own count must never run out.
_MAX_RESTARTS = 10**9
# torchrun ends with this error if it has not found the plugin.
_NO_PLUGIN_ERROR = f"The rendezvous backend '{protocol.BACKEND}' is not registered"
NO_PLUGIN_ADVICE = (
    "torchrun did not find the plugin for resizePolicy Elastic. It needs PyTorch 2.6 or later, and a command"
    " that adds to PYTHONPATH and does not replace it. With an older PyTorch, use resizePolicy Restart."
)
# A line that PyTorch or the plugin logs, as in "E1231 20:16:42.123000 7 api.py:986] failed (exitcode: 1)".
_OWN_LINE = re.compile(r"(\[rank\d+\]:)?\[?[IWE]\d{4} \d\d:\d\d:\d\d\.|\[paddlecloud\] starting as trainer")


def build_variables(spec: JobSpec, member: Member) -> dict[str, object]:
    host, own = (f"{each.pod_name(spec.name)}.{spec.name}" for each in (Member(TRAINER, 0), member))
    return {
        "PET_NNODES": f"{spec.min_trainers}:{spec.max_trainers}",
        "PET_RDZV_BACKEND": protocol.BACKEND,
        "PET_RDZV_ENDPOINT": f"{host}:{spec.port}",
        "PET_RDZV_ID": spec.uid,
        # Ranks follow the order of these names, so trainer 0 has rank 0, and its name is the only one used.
        "PET_LOCAL_ADDR": own,
        "PET_MAX_RESTARTS": _MAX_RESTARTS,
        # A store that outlives a group would give the next one the addresses of processes that have gone.
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1,
    }


def build_plugin_zip() -> bytes:
    """Pack the metadata by which torchrun finds the plugin, and the hook that keeps torchrun's log short."""
    files = {
        "METADATA": "Metadata-Version: 2.1\nName: paddle-rendezvous\nVersion: 1\n",
        "entry_points.txt": f"[torchrun.handlers]\n{protocol.BACKEND} = paddle_job.rendezvous:register\n",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(f"paddle_rendezvous-1.dist-info/{name}"), text)
        hook = resources.files("paddle_job").joinpath("torchrun_hook.py")
        archive.writestr(zipfile.ZipInfo("sitecustomize.py"), hook.read_bytes())
    return content.getvalue()


def format_job_state(observed: ObservedJob, spec: JobSpec) -> str:
    """What the plugin needs to know of the running job; empty for a job that is not Elastic."""
    if not spec.regroups:
        return ""
    attempt = observed.attempt
    # A job whose raised minimum does not fit goes on at the size that it has.
    minimum = min(spec.min_trainers, attempt.trainers)
    return protocol.JobState(minimum, observed.status.retries, int(bool(attempt.succeeded))).format()


def is_left_unfinished(pod: PodState) -> bool:
    """Whether the pod exited only because another trainer stopped after this one's processes had finished."""
    exit_ = pod.exit
    return bool(
        exit_ and exit_.code == protocol.UNFINISHED_CODE and protocol.UNFINISHED_RECORD in exit_.last_lines
    )


def lacks_plugin(last_lines: str) -> bool:
    """Whether torchrun could not find the plugin, which no retry would mend."""
    return _NO_PLUGIN_ERROR in last_lines


def find_error_line(last_lines: str) -> str:
    """The last line that the user's script printed or, if it printed none since it began, torchrun's."""
    lines = last_lines.split("\n")
    for line in reversed(lines):
        if not _OWN_LINE.match(line):
            return re.sub(r"^\[rank\d+\]: ", "", line)
        if line.startswith("[paddlecloud]"):
            break
    return lines[-1].partition("] ")[2]
