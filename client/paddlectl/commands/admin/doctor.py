"""`paddlectl admin doctor`."""

import dataclasses
import sys
from pathlib import Path

import click

from paddlecloud.errors import Error
from paddlectl import job_arguments, options, terminal
from paddlectl.cluster import kubectl
from paddlectl.cluster.findings import Finding

_COLOURS = {"ok": "green", "skip": "cyan", "warn": "yellow", "fail": "red"}
_JOB_SECONDS = 600
_LEAST_JOB_SECONDS = 30


@click.command(cls=options.Command)
@kubectl.kubeconfig_option
@kubectl.context_option
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@click.option("--job", is_flag=True, help="Also try DNS, the volume, a GPU and isolation, with small jobs.")
@click.option("--image", help="The image of those jobs. Default: job.defaultImage, or else the servers'.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    callback=job_arguments.parse_pairs,
    metavar="KEY=VALUE",
    help="A label for those jobs, if job.rules requires one. Repeatable.",
)
@click.option(
    "--timeout",
    callback=job_arguments.parse_duration,
    metavar="TIME",
    help="How long those jobs may take, from 30s to 2h. Default: 10m.",
)
@options.output
def doctor(
    cluster_kubeconfig: Path | None,
    context: str | None,
    strict: bool,
    job: bool,
    image: str | None,
    labels: dict[str, str],
    timeout: int | None,
    output: str | None,
) -> None:
    """Check an installation, and name each fix. Exits with 1 if a check fails.

    It needs kubectl and cluster credentials. It also tries the proxy as you, so sign in as an admin.
    With --job, it adds two teams for its jobs, and removes them afterwards.
    """
    from paddlectl.cluster import (
        ingress_check,
        job_checks,
        network_checks,
        node_checks,
        server_checks,
        service_checks,
        storage_checks,
    )
    from paddlectl.cluster.survey import Survey
    from paddlectl.cluster.temporary_teams import MOST_RUN_SECONDS

    if not job and (image is not None or labels or timeout is not None):
        raise click.UsageError("--image, --label and --timeout need --job")
    if timeout is not None and not _LEAST_JOB_SECONDS <= timeout <= MOST_RUN_SECONDS:
        raise click.BadParameter("it must be from 30s to 2h", param_hint="--timeout")
    survey = Survey(kubectl.Cluster(cluster_kubeconfig, context), options.connect)
    # This fails at once with no cluster to ask, since every check would then say the same.
    _ = survey.cluster.server, survey.tenants
    checks = {
        "cluster": server_checks.version,
        "crd": server_checks.crd,
        "rbac": server_checks.rbac,
        "nodes": node_checks.nodes,
        "devices": node_checks.devices,
        "runtime": node_checks.runtime,
        "autoscaler": node_checks.autoscaler,
        "topology": node_checks.topology,
        "image": node_checks.image,
        "dns": network_checks.dns,
        "ip-family": network_checks.ip_family,
        "mesh": network_checks.mesh,
        "controller": server_checks.controller,
        "proxy": server_checks.proxy,
        "ingress": ingress_check.ingress,
        "certificate": service_checks.certificate,
        "storage": storage_checks.storage,
        "tenants": service_checks.tenants,
        "policy": service_checks.policy,
        "admin": service_checks.admin,
    }
    rows = []

    def report(name: str, finding: Finding) -> None:
        rows.append({"check": name, **dataclasses.asdict(finding)})
        if not output:
            status = click.style(f"{finding.status:4}", fg=_COLOURS[finding.status])
            click.echo(f"{status}  {name:11}  {terminal.plain(finding.message)}")
            if finding.fix:
                click.echo(f"{'fix:':>17}  {terminal.plain(finding.fix)}")

    for name, check in checks.items():
        try:
            for finding in check(survey):
                report(name, finding)
        except Error as error:
            report(name, service_checks.describe_unfinished(error))
    if job:
        found = job_checks.run(survey, image, labels, timeout or _JOB_SECONDS, terminal.note)
        for name, finding in found.items():
            report(name, finding)
    if output:
        terminal.dump(rows, output)
    failing = ("fail", "warn") if strict else ("fail",)
    sys.exit(int(any(row["status"] in failing for row in rows)))
