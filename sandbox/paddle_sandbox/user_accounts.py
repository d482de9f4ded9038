"""Creates the sandbox's three accounts, and keeps their kubeconfigs working."""

import hashlib
import json
import time

import yaml

from paddle_core import accounts, kubeconfigs
from paddle_core.accounts import Account
from paddle_sandbox.clusters import COMMAND_SECONDS, Cluster, output
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.folders import write_private
from paddle_sandbox.processes import Report, python_command

# The admin comes first, because the admin creates the other accounts.
USERS = ("admin", "alice", "bob")

# A token is renewed if it expires within a day, so that it does not expire during the day's work.
MARGIN_SECONDS = 24 * 3600


def set_up(cluster: Cluster, report: Report) -> None:
    for name in USERS:
        token = _point_at_proxy(cluster, name)
        if name not in cluster.state.accounts:
            _add(cluster, name)
            continue
        try:
            _renew(cluster, name, token, report)
        except SandboxError as error:
            # This does not fail `up`: the cluster works, and its admin may have disabled the account.
            report(f"{name}.kubeconfig was not renewed: {error}")


def _add(cluster: Cluster, name: str) -> None:
    # The account exists already if an earlier start was interrupted at this point.
    _issue_token(cluster, name, is_new=_find_account(cluster, name) is None)
    if account := _find_account(cluster, name):
        cluster.state.accounts[name] = account.id
        cluster.state.save(cluster.folder.state)


def _renew(cluster: Cluster, name: str, token: str, report: Report) -> None:
    account = _find_account(cluster, name)
    if account is None or account.state == "removing":
        raise SandboxError("the account was removed")
    if account.state == "disabled":
        raise SandboxError("the account is disabled")
    digest = hashlib.sha256(token.encode()).hexdigest()
    valid_until = time.time() + MARGIN_SECONDS
    if any(stored.sha256 == digest and stored.expires > valid_until for stored in account.tokens):
        return
    if account.id != cluster.state.accounts[name]:
        raise SandboxError("the account was removed, and the present one of that name is not the sandbox's")
    _issue_token(cluster, name, is_new=False)
    report(f"{name}.kubeconfig has a new token")


def _find_account(cluster: Cluster, name: str) -> Account | None:
    reply = cluster.call("kube-apiserver", accounts.secret_path(name))
    if reply.status == 404:
        return None
    try:
        return accounts.from_secret(json.loads(reply.expect(200)))
    except ValueError as error:
        raise SandboxError(f"the Secret of the account {name} is unusable: {error}") from None


def _issue_token(cluster: Cluster, name: str, *, is_new: bool) -> None:
    """Gives the account a new token, creating the account first if `is_new`, and writes its kubeconfig."""
    if name == "admin":
        command = [
            *python_command("paddle_proxy"),
            "bootstrap-admin",
            name,
            f"--kubeconfig={cluster.folder.kubeconfig('cluster')}",
            f"--server={cluster.state.url('proxy')}",
            f"--ca-file={cluster.folder.secret('ca.crt')}",
        ]
        write_private(cluster.folder.kubeconfig(name), output(command))
        return
    path, body = ("users", {"name": name}) if is_new else (f"users/{name}/tokens", {})
    headers = {"Authorization": f"Bearer {_point_at_proxy(cluster, 'admin')}"}
    # Creating a user waits for the controller to create their namespace.
    reply = cluster.call("proxy", f"/paddle/v1/{path}", body=body, headers=headers, timeout=COMMAND_SECONDS)
    _write_kubeconfig(cluster, name, json.loads(reply.expect(201))["token"])


def _write_kubeconfig(cluster: Cluster, name: str, token: str) -> None:
    ca = cluster.folder.secret("ca.crt").read_text()
    write_private(
        cluster.folder.kubeconfig(name), kubeconfigs.render(cluster.state.url("proxy"), ca, name, token)
    )


def _point_at_proxy(cluster: Cluster, name: str) -> str:
    """Corrects the kubeconfig if the proxy's port has changed. Returns its token, or "" if it has none."""
    path = cluster.folder.kubeconfig(name)
    try:
        config = yaml.safe_load(path.read_text())
        server, token = config["clusters"][0]["cluster"]["server"], str(config["users"][0]["user"]["token"])
    except (FileNotFoundError, ValueError, LookupError, TypeError, yaml.YAMLError):
        return ""
    if server != cluster.state.url("proxy"):
        _write_kubeconfig(cluster, name, token)
    return token
