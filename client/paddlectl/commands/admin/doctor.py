"""`paddlectl admin doctor`."""

import dataclasses
import sys
from pathlib import Path

import click

from paddlecloud.errors import Error
from paddlectl import options, terminal
from paddlectl.cluster import kubectl

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command(cls=options.Command)
@kubectl.kubeconfig_option
@kubectl.context_option
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@options.output
def doctor(cluster_kubeconfig: Path | None, context: str | None, strict: bool, output: str | None) -> None:
    """Check an installation, and name each fix. Exits with 1 if a check fails.

    It needs kubectl and cluster credentials. It also tries the proxy as you, so sign in as an admin.
    """
    from paddlectl.cluster import server_checks, service_checks
    from paddlectl.cluster.survey import Survey

    survey = Survey(kubectl.Cluster(cluster_kubeconfig, context), options.connect)
    # This fails at once with no cluster to ask, since every check would then say the same.
    _ = survey.cluster.server, survey.tenants
    checks = {
        "cluster": server_checks.version,
        "crd": server_checks.crd,
        "rbac": server_checks.rbac,
        "nodes": server_checks.nodes,
        "controller": server_checks.controller,
        "proxy": server_checks.proxy,
        "certificate": service_checks.certificate,
        "storage": service_checks.storage,
        "tenants": service_checks.tenants,
        "policy": service_checks.policy,
        "admin": service_checks.admin,
    }
    rows = []
    for name, check in checks.items():
        findings = []
        try:
            for finding in check(survey):
                findings.append(finding)
        except Error as error:
            findings.append(service_checks.describe_unfinished(error))
        rows += [{"check": name, **dataclasses.asdict(finding)} for finding in findings]
        for finding in () if output else findings:
            status = click.style(f"{finding.status:4}", fg=_COLOURS[finding.status])
            click.echo(f"{status}  {name:11}  {terminal.plain(finding.message)}")
            if finding.fix:
                click.echo(f"{'fix:':>17}  {terminal.plain(finding.fix)}")
    if output:
        terminal.dump(rows, output)
    failing = ("fail", "warn") if strict else ("fail",)
    sys.exit(int(any(row["status"] in failing for row in rows)))
