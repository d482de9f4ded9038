"""The operation that reads what a job's pods report of their CPU, memory and GPUs."""

from paddle_core import pod_samples, sample_files
from paddle_core.pod_samples import Sample
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.calls import FILES
from paddle_proxy.services import files
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule


@operation(rule("get", FILES, ("list", FILES)))
async def read_samples(context: Context, namespace: str, job: TrainingJob) -> dict[str, tuple[Sample, int]]:
    area, folder = files.area_of(context, namespace), pod_samples.folder(job.name, job.uid)
    with context.state.disks.open(context.user) as disk, area.translate_errors(files.steps_of(folder)):
        return await disk.run(sample_files.read_all, area.volume, namespace, folder)
