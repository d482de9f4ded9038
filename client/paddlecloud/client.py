"""The SDK's entry point."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self

from paddle_core import zoo_commands
from paddlecloud import argument_types
from paddlecloud.admin import Admin
from paddlecloud.admin_records import Usage
from paddlecloud.connection import connect
from paddlecloud.errors import Error
from paddlecloud.job_secrets import Secrets
from paddlecloud.jobs import cleanup, lookup, overrides, selection, servers, submission, sweep_submission
from paddlecloud.jobs.cleanup import OldJob
from paddlecloud.jobs.drafts import Draft
from paddlecloud.jobs.job import Job
from paddlecloud.jobs.overrides import Overrides
from paddlecloud.jobs.servers import Server
from paddlecloud.jobs.sweep import Sweep
from paddlecloud.nodes import Nodes, get_nodes
from paddlecloud.progress import Progress, Reporter
from paddlecloud.queue import Queue, get_queue
from paddlecloud.storage.files import Files
from paddlecloud.tokens import Tokens
from paddlecloud.usage import get_usage
from paddlecloud.zoo import arguments as zoo_arguments
from paddlecloud.zoo import model_jobs


@argument_types.checked
class Client:
    """A connection to one PaddleCloud cluster. Any number of threads may share it.

    With no arguments it signs in as paddlectl does. `kubeconfig` or `datacenter` chooses other settings, and
    `namespace` another namespace than your own. `on_progress` gets notes, warnings and the progress of
    copies.
    """

    @argument_types.check_calls
    def __init__(
        self,
        *,
        kubeconfig: str | os.PathLike[str] | None = None,
        datacenter: str | None = None,
        namespace: str | None = None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> None:
        if kubeconfig is not None and datacenter is not None:
            raise Error("give kubeconfig or datacenter, not both")
        if "" in (kubeconfig, datacenter):
            raise Error(
                "kubeconfig and datacenter must not be empty; leave them out to use the usual settings"
            )
        lookup.check_namespace(namespace)
        file = None if kubeconfig is None else Path(kubeconfig).expanduser()
        self._connection, self._namespace = connect(file, datacenter, Reporter(on_progress)), namespace

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the sockets that are kept for later calls."""
        self._connection.close()

    @property
    def namespace(self) -> str:
        """The namespace that jobs, files and secrets are in."""
        return self._namespace or self._connection.default_namespace()

    @property
    def files(self) -> Files:
        return Files(self._connection, self._namespace)

    @property
    def secrets(self) -> Secrets:
        return Secrets(self._connection, self._namespace)

    @property
    def tokens(self) -> Tokens:
        """Your own tokens."""
        return Tokens(self._connection)

    @property
    def admin(self) -> Admin:
        return Admin(self._connection)

    def submit(
        self,
        package: str | os.PathLike[str] | None = None,
        *,
        entry: str | None = None,
        manifest: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        name: str | None = None,
        trainers: int | None = None,
        min_trainers: int | None = None,
        max_trainers: int | None = None,
        cpu: float | str | None = None,
        gpus: int | None = None,
        memory: str | None = None,
        resources: Mapping[str, int | str] | None = None,
        pservers: int | None = None,
        pserver_cpu: float | str | None = None,
        pserver_memory: str | None = None,
        framework: str | None = None,
        image: str | None = None,
        registry: str | None = None,
        fault_tolerant: bool | None = None,
        resize_policy: str | None = None,
        passes: int | None = None,
        env: Mapping[str, str] | None = None,
        secrets: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
        deadline: int | None = None,
        priority: str | None = None,
        preemptible: bool | None = None,
        grace: int | None = None,
        requirements: str | os.PathLike[str] | None = None,
        mounts: str | Sequence[str] | None = None,
        stall: int | None = None,
        after: str | Sequence[str] | None = None,
        gitignore: bool = False,
    ) -> Job:
        """Upload the folder `package`, and run it as a job, as `paddlectl submit` does.

        `manifest` is a TrainingJob or the path of a file that holds one, by default the package's job.yaml.
        The other arguments replace its fields. `secrets` maps the name of a variable to "SECRET/KEY".
        `resources` holds each trainer's other resources, such as {"amd.com/gpu": 2}. `labels` are added
        to the manifest's own, and `deadline` is the number of seconds for which the job may run.
        `grace` is the number of seconds that it has to save a checkpoint after SIGTERM.
        `requirements` is a pip requirements file in the package. `mounts` names other homes to read.
        An attempt that prints and logs nothing for `stall` seconds counts as crashed.
        `after` names the jobs or sweeps that must succeed first.
        """
        arguments = overrides.from_arguments(
            name=name,
            entry=entry,
            trainers=trainers,
            min_trainers=min_trainers,
            max_trainers=max_trainers,
            cpu=cpu,
            gpus=gpus,
            memory=memory,
            resources=resources,
            pservers=pservers,
            pserver_cpu=pserver_cpu,
            pserver_memory=pserver_memory,
            framework=framework,
            image=image,
            registry=registry,
            fault_tolerant=fault_tolerant,
            resize_policy=resize_policy,
            passes=passes,
            env=env,
            secrets=secrets,
            labels=labels,
            deadline=deadline,
            priority=priority,
            preemptible=preemptible,
            grace=grace,
            requirements=requirements,
            mounts=mounts,
            stall=stall,
            after=after,
        )
        connection, prepared = self._connection, self._prepare(package, manifest, arguments, gitignore)
        if len(prepared.drafts) > 1:
            raise Error(f"submit takes one job, and the manifest holds {len(prepared.drafts)}")
        # A warning would go unseen by most callers, so a package in storage must exist.
        (job,) = submission.submit(connection, prepared, require_folder=package is not None)
        submission.warn_of_missing_secrets(connection, [job])
        return Job(connection, job)

    def submit_sweep(
        self,
        package: str | os.PathLike[str] | None = None,
        *,
        grid: Mapping[str, Iterable[object]] | None = None,
        trials: str | os.PathLike[str] | Iterable[Mapping[str, object]] | None = None,
        max_parallel: int | None = None,
        manifest: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        gitignore: bool = False,
        **arguments: Any,
    ) -> Sweep:
        """Upload the folder `package` once, and run a job for each trial, as `paddlectl submit --sweep` does.

        `grid` maps each parameter to its values, and gives every combination. `trials` lists the trials one
        by one, or is the path of a CSV or YAML file that does. The other arguments are those of `submit`.
        """
        argument_types.check_arguments(Client.submit, arguments)
        planned, connection = sweep_submission.plan(trials, grid or {}), self._connection
        prepared = self._prepare(package, manifest, overrides.from_arguments(**arguments), gitignore)
        expanded = sweep_submission.expand(prepared, planned, max_parallel, connection.reporter)
        jobs = sweep_submission.submit(connection, expanded, require_folder=package is not None)
        submission.warn_of_missing_secrets(connection, jobs)
        return Sweep(connection, jobs)

    def _prepare(
        self,
        package: str | os.PathLike[str] | None,
        manifest: str | os.PathLike[str] | Mapping[str, Any] | None,
        arguments: Overrides,
        gitignore: bool,
    ) -> submission.Submission:
        return submission.prepare(
            None if package is None else os.fspath(package),
            _job_files(manifest),
            arguments,
            namespace=self._namespace,
            gitignore=gitignore,
            reporter=self._connection.reporter,
            connect=lambda: self._connection,
        )

    def train(
        self,
        model_zoo: str | os.PathLike[str],
        model_def: str,
        *,
        training_data: str | os.PathLike[str],
        **arguments: Any,
    ) -> Job:
        """Train a model definition in a copy of the folder `model_zoo`, as `paddlectl train` does.

        The other arguments are that command's flags, such as `num_epochs` and `output`, and the arguments of
        `submit` that do not say what to run, such as `max_trainers` and `gpus`.
        """
        given = {"training_data": training_data}
        return self._submit_model(
            zoo_commands.TRAIN, model_zoo=model_zoo, model_def=model_def, **given, **arguments
        )

    def evaluate(
        self,
        model_zoo: str | os.PathLike[str],
        model_def: str,
        *,
        validation_data: str | os.PathLike[str],
        checkpoint_dir_for_init: str | os.PathLike[str],
        **arguments: Any,
    ) -> Job:
        """Do as `paddlectl evaluate` does. `checkpoint_dir_for_init` is a train job's name, or a folder."""
        given = {"validation_data": validation_data, "checkpoint_dir_for_init": checkpoint_dir_for_init}
        return self._submit_model(
            zoo_commands.EVALUATE, model_zoo=model_zoo, model_def=model_def, **given, **arguments
        )

    def predict(
        self,
        model_zoo: str | os.PathLike[str],
        model_def: str,
        *,
        prediction_data: str | os.PathLike[str],
        checkpoint_dir_for_init: str | os.PathLike[str],
        **arguments: Any,
    ) -> Job:
        """Do as `paddlectl predict` does. `checkpoint_dir_for_init` is a train job's name, or a folder."""
        given = {"prediction_data": prediction_data, "checkpoint_dir_for_init": checkpoint_dir_for_init}
        return self._submit_model(
            zoo_commands.PREDICT, model_zoo=model_zoo, model_def=model_def, **given, **arguments
        )

    def _submit_model(self, mode: str, /, **arguments: Any) -> Job:
        gitignore = bool(arguments.pop("gitignore", False))
        request, connection = zoo_arguments.read(mode, arguments), self._connection
        prepared = model_jobs.prepare(
            request,
            namespace=self._namespace,
            gitignore=gitignore,
            reporter=connection.reporter,
            connect=lambda: connection,
        )
        (job,) = submission.submit(connection, prepared)
        submission.warn_of_missing_secrets(connection, [job])
        return Job(connection, job)

    def notebook(
        self,
        *,
        idle: int | None = None,
        name: str | None = None,
        local_port: int | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> Server:
        """Start JupyterLab as a job, or reconnect to yours, and return once it answers on 127.0.0.1.

        It stops after `idle` seconds without use, by default an hour. `options` are the arguments of `submit`
        that suit a job of one pod, such as `gpus` and `image`.
        """
        arguments = servers.read_options(name, options)
        request = servers.request_notebook(self.namespace, idle, arguments)
        return servers.open_server(self._connection, request, local_port, timeout)

    def tensorboard(
        self,
        path: str | None = None,
        *,
        name: str | None = None,
        local_port: int | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> Server:
        """Do as `notebook` does, for TensorBoard. `path` is a folder in storage, or the name of a job."""
        arguments = servers.read_options(name, options)
        request = servers.request_tensorboard(self._connection, self.namespace, path, arguments)
        return servers.open_server(self._connection, request, local_port, timeout)

    def job(self, name: str) -> Job:
        """Return the job of this name, or raise NotFound."""
        return Job(self._connection, lookup.get_job(self._connection, self.namespace, name))

    def jobs(
        self, *, all_namespaces: bool = False, selector: str = "", phase: str | Sequence[str] = ()
    ) -> list[Job]:
        """List the jobs, finished ones included, the oldest first.

        `selector` is a label selector, such as "team=vision". `phase` is one phase or several.
        """
        namespace = "" if all_namespaces else self.namespace
        phases = [phase] if isinstance(phase, str) else phase
        states = selection.select(self._connection, namespace, selector=selector, phases=phases)
        return [Job(self._connection, job) for job in states]

    def sweep(self, name: str) -> Sweep:
        """Return the sweep of this name, or raise NotFound."""
        return Sweep(self._connection, selection.get_trials(self._connection, self.namespace, name))

    def clean(self, *, older_than: float, dry_run: bool = False) -> list[OldJob]:
        """Remove the jobs that ended over `older_than` seconds ago, with their folders, logs and checkpoints.

        Return what was removed, or with `dry_run` what would be. An old job that stays is noted.
        """
        plan = cleanup.plan(self._connection, self.namespace, older_than)
        for sentence in plan.exceptions:
            self._connection.reporter.note(sentence)
        if dry_run:
            return [removal.summarize() for removal in plan.removals]
        return list(cleanup.remove(self._connection, plan.removals))

    def usage(
        self,
        *,
        start: date | None = None,
        end: date | None = None,
        by: Literal["day", "month", "year", "total"] = "total",
    ) -> list[Usage]:
        """Return the namespace's CPU-hours and GPU-hours by period. The default is this month, in UTC."""
        return get_usage(self._connection, self.namespace, start, end, by)

    def nodes(self) -> Nodes:
        """Describe the kinds of node that the namespace's jobs can use, and what is free on them."""
        return get_nodes(self._connection, self.namespace)

    def queue(self, *, all_namespaces: bool = False) -> Queue:
        """List the waiting jobs in the order of their turns, with the namespace's share and its use."""
        return get_queue(self._connection, "" if all_namespaces else self.namespace)


def _job_files(manifest: str | os.PathLike[str] | Mapping[str, Any] | None) -> list[Path] | Draft:
    if not isinstance(manifest, Mapping):
        return [] if manifest is None else [Path(manifest)]
    return Draft.of(dict(manifest), "manifest")
