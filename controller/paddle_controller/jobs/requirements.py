"""The controller's part in installing a job's requirements. `paddle_requirements` does the rest. No I/O."""

import re

from paddle_controller.base.settings import Settings
from paddle_controller.jobs.pod_state import Exit, Member
from paddle_core import job_folders
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Phase, Reason, Termination

# requirements.sh reads the index from this file of the job's library.
_INDEX_FILE = "package-index"
_FAILURE_RECORD = re.compile(r"\[paddlecloud\] install failed: (.{1,500})")


def build_variables(spec: JobSpec, home: str) -> dict[str, object]:
    if not spec.requirements:
        return {}
    return {
        "PADDLE_CLOUD_REQUIREMENTS": spec.requirements,
        "PADDLE_CLOUD_IMAGE": spec.image,
        "PADDLE_CLOUD_PACKAGE_CACHE": job_folders.package_cache(home),
    }


def build_library_files(spec: JobSpec, settings: Settings) -> dict[str, str]:
    """The index may hold a password, so it is no variable: users may read pods, but not ConfigMaps."""
    return {_INDEX_FILE: settings.package_index} if spec.requirements and settings.package_index else {}


def check_install(spec: JobSpec, member: Member, exit_: Exit) -> Termination | None:
    """Fail the job if this pod could not install its requirements. A retry would fail in the same way."""
    if not (spec.requirements and (record := _FAILURE_RECORD.search(exit_.last_lines))):
        return None
    message = f"{member} could not install {spec.requirements}: {record[1].rstrip('.')}."
    return Termination(Phase.FAILED, Reason.INSTALL_FAILED, message)
