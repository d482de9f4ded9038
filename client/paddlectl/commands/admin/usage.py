"""`paddlectl admin quota`, `admin usage` and `admin top`: what namespaces may hold, have held, and hold."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from paddle_core import compute_resources
from paddle_core.compute_resources import Amounts
from paddlecloud import records
from paddlecloud.admin import Admin
from paddlecloud.admin_records import Quota
from paddlectl import options, resource_option, terminal, usage_report
from paddlectl.csv_output import as_csv

# These are the keys of `quota` in schemas/limits.json, and a test holds the two together.
QUOTA_KEYS = {
    "cpu": "Cores requested by all pods.",
    "memory": "Memory requested by all pods, such as 512Gi.",
    "gpus": "GPUs held by all pods.",
    "resources": "A cap on another resource, such as amd.com/gpu=16. Repeatable.",
    "pods": "How many pods.",
    "jobs": "How many jobs, finished ones included.",
    "storage": "The size of all files in the home, such as 2Ti.",
    "secrets": "How many Secrets.",
}
_AMOUNTS = ("pods", "millicores", "memory", "gpus")


def _quota_options(command: Callable[..., None]) -> Callable[..., None]:
    for key, text in reversed(QUOTA_KEYS.items()):
        if key == "resources":
            option = click.option(
                _flag(key),
                key,
                multiple=True,
                callback=resource_option.parse,
                metavar="NAME=AMOUNT",
                help=text,
            )
        else:
            option = click.option(_flag(key), metavar="AMOUNT", help=text)
        command = option(command)
    return command


def _flag(key: str) -> str:
    return "--resource" if key == "resources" else f"--{key}"


@click.group(cls=options.Group)
def quota() -> None:
    """Read and change what a user or a team may hold at once."""


def _refuse_default(_: click.Context, __: click.Parameter, name: str) -> str:
    if name == "default":
        raise click.BadParameter(
            "name a user or a team; the default quota is in limits.yaml,"
            " which `paddlectl admin policy edit --limits` opens"
        )
    return name


_tenant = click.argument("name", callback=_refuse_default)


@quota.command("get")
@_tenant
@options.output
def get_quota(name: str, output: str | None) -> None:
    """Show the quota and the share of NAME, and which values are the default."""
    _show_quota(Admin(options.connect()).quota(name), output)


@quota.command("set")
@_tenant
@_quota_options
@click.option("--weight", metavar="NUMBER", help="Its part of a busy cluster, against the others' weights.")
@click.option(
    "--guaranteed",
    multiple=True,
    callback=resource_option.parse,
    metavar="NAME=AMOUNT",
    help="What it can always have, such as gpus=8, cpu=32, memory=256Gi or amd.com/gpu=8. Repeatable.",
)
@options.output
def set_quota(
    name: str,
    output: str | None,
    resources: dict[str, str],
    weight: str | None,
    guaranteed: dict[str, str],
    **amounts: str | None,
) -> None:
    """Change some values of the quota or the share of NAME, and keep the others.

    The AMOUNT `default` removes the namespace's own value, so that the default applies again.

    \b
      paddlectl admin quota set vision --gpus 16 --memory default
      paddlectl admin quota set vision --resource amd.com/gpu=16
      paddlectl admin quota set vision --weight 2 --guaranteed gpus=8
    """
    values: dict[str, Any] = {key: _parse_amount(text) for key, text in amounts.items() if text is not None}
    if resources:
        values["resources"] = {resource: _parse_amount(text) for resource, text in resources.items()}
    if share := _build_share(weight, guaranteed):
        values["share"] = share
    if not values:
        raise click.UsageError(
            f"give one or more of {', '.join(map(_flag, QUOTA_KEYS))}, --weight, --guaranteed"
        )
    _show_quota(Admin(options.connect()).set_quota(name, values), output)


@click.command(cls=options.Command)
@usage_report.period_options
@click.option("-n", "--namespace", default="", help="Default: all.")
@usage_report.output_option
def usage(start: datetime | None, end: datetime | None, by: Any, namespace: str, output: str | None) -> None:
    """Show the hours of CPUs, GPUs and other resources by namespace and period."""
    items = Admin(options.connect()).usage(start=start, end=end, by=by, namespace=namespace)
    usage_report.show(items, output)


@click.command(cls=options.Command)
@click.option("--jobs", "by_job", is_flag=True, help="A row for each job, not for each namespace.")
@usage_report.output_option
def top(by_job: bool, output: str | None) -> None:
    """Show who holds what now, with the most GPUs first."""
    items = records.to_json(Admin(options.connect()).current_usage())
    for item in items:
        item.setdefault("resources", {})
    if not by_job:
        items = _sum_by_namespace(items)
    items.sort(
        key=lambda item: (-Amounts.read(item["resources"]).accelerators - item["gpus"], -item["millicores"])
    )
    fields = ("namespace", "job" if by_job else "jobs", *_AMOUNTS)
    others = sorted({name for item in items for name in item["resources"]})
    rows = [
        [*(item[field] for field in fields), *(item["resources"].get(name, 0) for name in others)]
        for item in items
    ]
    if output == "csv":
        click.echo(as_csv([(*fields, *others), *rows]), nl=False)
    elif output:
        terminal.dump(items, output)
    else:
        headings = (terminal.plain(name).upper() for name in others)
        terminal.table(
            ("NAMESPACE", fields[1].upper(), "PODS", "CPUS", "MEMORY", "GPUS", *headings),
            (
                (
                    *row[:3],
                    f"{row[3] / 1000:g}",
                    f"{row[4] / 2**30:.1f}Gi",
                    row[5],
                    *map(compute_resources.format_rounded, others, row[6:]),
                )
                for row in rows
            ),
        )


def _sum_by_namespace(jobs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
    others: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for job in jobs:
        sums[job["namespace"]].update({"jobs": 1} | {amount: job[amount] for amount in _AMOUNTS})
        others[job["namespace"]].update(job["resources"])
    return [{"namespace": name, **amounts, "resources": dict(others[name])} for name, amounts in sums.items()]


def _parse_amount(text: str) -> int | str | None:
    """Read digits as a number. Any other text is left for the proxy to check against the schema."""
    if text == "default":
        return None
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else text


def _build_share(weight: str | None, guaranteed: dict[str, str]) -> dict[str, Any]:
    share: dict[str, Any] = {} if weight is None else {"weight": _parse_amount(weight)}
    for name, text in guaranteed.items():
        amounts = share.setdefault("guaranteed", {})
        key = "gpus" if name in ("gpu", compute_resources.GPU) else name
        group = amounts if key in ("cpu", "memory", "gpus") else amounts.setdefault("resources", {})
        group[key] = _parse_amount(text)
    return share


def _list_share(values: dict[str, Any]) -> dict[str, Any]:
    """A proxy of an earlier release reports no share."""
    share = dict(values.get("share", {}))
    guaranteed = dict(share.pop("guaranteed", {}))
    others = guaranteed.pop("resources", {})
    return share | {f"guaranteed {name}": amount for name, amount in (guaranteed | others).items()}


def _show_quota(found: Quota, output: str | None) -> None:
    if output:
        terminal.dump(records.to_json(found), output)
        return
    own, default = ({**values, **values.get("resources", {})} for values in (found.own, found.default))
    others = sorted({*own.get("resources", ()), *default.get("resources", ())})
    rows = (
        (key, own.get(key, default.get(key, "no limit")), "own" if key in own else "default")
        for key in (*QUOTA_KEYS, *others)
        if key != "resources"
    )
    terminal.table(("RESOURCE", "ALLOWED", "FROM"), rows)
    own_share = _list_share(found.own)
    share = _list_share(found.default) | own_share
    if own_share or any(key != "weight" or value != 1 for key, value in share.items()):
        click.echo()
        terminal.table(
            ("SHARE", "VALUE", "FROM"),
            ((key, value, "own" if key in own_share else "default") for key, value in share.items()),
        )
