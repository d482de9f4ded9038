"""`paddlectl admin doctor`."""

import dataclasses
import sys
from pathlib import Path

import click

from paddlectl import options, terminal
from paddlectl.cluster import kubectl
from paddlectl.errors import Failure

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
    from paddlectl.cluster import server_checks, service_checks, surveys

    survey = surveys.Survey(kubectl.Cluster(cluster_kubeconfig, context), options.connect)
    # With no cluster to ask, every check would say the same.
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
        found = []
        try:
            for finding in check(survey):
                found.append(finding)
        except Failure as error:
            found.append(service_checks.unfinished(error))
        rows += [{"check": name, **dataclasses.asdict(one)} for one in found]
        for one in () if output else found:
            status = click.style(f"{one.status:4}", fg=_COLOURS[one.status])
            click.echo(f"{status}  {name:11}  {terminal.plain(one.message)}")
            if one.fix:
                click.echo(f"{'fix:':>17}  {terminal.plain(one.fix)}")
    if output:
        terminal.data(rows, output)
    sys.exit(any(row["status"] == "fail" or (strict and row["status"] == "warn") for row in rows))
