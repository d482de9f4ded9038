"""`paddlectl admin doctor`."""

import dataclasses
import sys
from pathlib import Path

import click

from paddlectl import options, printing
from paddlectl.errors import Failure
from paddlectl.installation import clusters

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command(cls=options.Command)
@clusters.kubeconfig_option
@clusters.context_option
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@options.output
def doctor(cluster_kubeconfig: Path | None, context: str | None, strict: bool, output: str | None) -> None:
    """Check an installation, and name each fix. Exits with 1 if a check fails.

    It needs kubectl and cluster credentials. It also tries the proxy as you, so sign in as an admin.
    """
    from paddlectl.installation import examining, probing, surveys

    survey = surveys.Survey(clusters.Cluster(cluster_kubeconfig, context), options.connect)
    # With no cluster to ask, every check would say the same.
    _ = survey.cluster.server, survey.tenants
    checks = {
        "cluster": examining.version,
        "crd": examining.crd,
        "rbac": examining.rbac,
        "nodes": examining.nodes,
        "controller": examining.controller,
        "proxy": examining.proxy,
        "certificate": probing.certificate,
        "storage": probing.storage,
        "tenants": probing.tenants,
        "policy": probing.policy,
        "admin": probing.admin,
    }
    rows = []
    for name, check in checks.items():
        found = []
        try:
            for finding in check(survey):
                found.append(finding)
        except Failure as error:
            found.append(probing.unfinished(error))
        rows += [{"check": name, **dataclasses.asdict(one)} for one in found]
        for one in () if output else found:
            status = click.style(f"{one.status:4}", fg=_COLOURS[one.status])
            click.echo(f"{status}  {name:11}  {printing.plain(one.message)}")
            if one.fix:
                click.echo(f"{'fix:':>17}  {printing.plain(one.fix)}")
    if output:
        printing.data(rows, output)
    sys.exit(any(row["status"] == "fail" or (strict and row["status"] == "warn") for row in rows))
