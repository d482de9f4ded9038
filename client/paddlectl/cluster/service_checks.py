"""The checks of what users depend on: the certificate, their namespaces and the policy."""

import time
from collections.abc import Iterator
from importlib.util import find_spec

from paddle_core import accounts, revisions
from paddlecloud.connection import Object, route
from paddlecloud.errors import Error, NotSignedIn, Refused
from paddlectl.cluster import temporary_teams
from paddlectl.cluster.findings import Finding, fail, join_first, not_checked, ok, warn
from paddlectl.cluster.kubectl import KUBECTL_FAILED
from paddlectl.cluster.storage_checks import CHOWN
from paddlectl.cluster.survey import NO_SETTINGS, Survey

_TOKEN_NOTICE_SECONDS = 14 * 86_400
_EDIT_OPTIONS = {revisions.LIMITS: " --limits", revisions.TESTS: " --tests"}
_BOOTSTRAP = "run `paddle-proxy bootstrap-admin NAME --server URL` with cluster credentials"
_SIGN_IN = "give an admin's kubeconfig with --kubeconfig"


def certificate(survey: Survey) -> Iterator[Finding]:
    # paddlecloud-client leaves this library out, since it is as large as all the rest.
    if find_spec("cryptography") is None:
        yield not_checked("this needs the Python package cryptography", "`pip install cryptography`")
        return
    from paddlectl.cluster import certificate_check

    yield from certificate_check.certificate(survey)


def tenants(survey: Survey) -> Iterator[Finding]:
    found = list(judge_tenants(survey.records, survey.tenants))
    yield from found or [ok(f"{len(survey.records)} accounts have their namespaces")]


def judge_tenants(records: list[Object], namespaces: list[str]) -> Iterator[Finding]:
    stuck: dict[str, list[str]] = {}
    for record in records:
        try:
            account = accounts.from_secret(record)
        except ValueError as error:
            message = f"the Secret {record['metadata']['name']} is ignored: {error}"
            yield fail(message, "bring it back with `paddlectl admin restore --overwrite`, or delete it")
            continue
        if temporary_teams.is_abandoned(account, time.time()):
            fix = f"`paddlectl admin team remove {account.name}`"
            yield warn(f"the team {account.name} is left from a `doctor --job` that was killed", fix)
        report = accounts.report(record) or "the controller has not seen to it"
        if account.state == "removing":
            fix = f"if this lasts, see `kubectl describe namespace {account.name}`"
            yield warn(f"{account.name} is still being removed", fix)
        elif report != accounts.READY or account.name not in namespaces:
            why = "the namespace is gone" if report == accounts.READY else report
            stuck.setdefault(why, []).append(account.name)
    for why, account_names in stuck.items():
        yield fail(
            f"{join_first(account_names)}: {why}",
            CHOWN if "storage" in why else "see the controller's check and log",
        )
    known = {secret["metadata"]["name"].removeprefix(accounts.PREFIX) for secret in records}
    if orphans := set(namespaces) - known:
        yield warn(
            f"namespaces with no account: {join_first(orphans)}",
            "bring the accounts back with `paddlectl admin restore`, or `kubectl delete namespace` each",
        )


def policy(survey: Survey) -> Iterator[Finding]:
    yield judge_policy(survey.config_maps)
    # A dry run of no change gets the warnings that only the proxy can give.
    files = survey.proxy.call("GET", route("policy"))["files"]
    answer = survey.proxy.call("PUT", route("policy"), {"files": files}, query={"dryRun": "All"})
    for warning in answer["warnings"]:
        yield describe_policy_warning(warning)


def describe_policy_warning(warning: Object) -> Finding:
    place = ":".join(str(warning[key]) for key in ("file", "line") if warning.get(key))
    option = _EDIT_OPTIONS.get(warning.get("file", ""), "")
    return warn(f"{place}: {warning['message']}", f"`paddlectl admin policy edit{option}`")


def judge_policy(config_maps: list[Object]) -> Finding:
    """Check that the live policy has a revision. A proxy records one only for files that it has checked."""
    live = next((item for item in config_maps if item["metadata"]["name"] == revisions.LIVE), None)
    history = revisions.history(config_maps)
    if live is None:
        return fail("there is none", "a proxy makes it when it starts; see the proxy's check")
    if not history or history[-1].files != revisions.files_of(live, history):
        return fail(
            f"no proxy has accepted the ConfigMap {revisions.LIVE} as it now is",
            "`paddlectl admin policy get` says why; `policy rollback N` puts a good revision back",
        )
    return ok(f"revision {history[-1].number} is in force")


def admin(survey: Survey) -> Iterator[Finding]:
    now = time.time()
    can_sign_in = {
        item.name: item
        for item in survey.accounts
        if item.state == "active" and (item.password or any(token.expires > now for token in item.tokens))
    }
    if not can_sign_in:
        yield fail("no account can sign in", _BOOTSTRAP)
        return
    try:
        name = survey.proxy.me["name"]
        queries = ({"user": name, "verb": "update", "resource": item} for item in ("users", "policy"))
        allowed = all(
            survey.proxy.call("GET", route("policy", "check"), query=query)["allowed"] for query in queries
        )
        why = f"{name} is not an admin"
    except (NotSignedIn, Refused) as error:
        allowed, why = False, error.message
    if not allowed:
        yield warn(f"none could be confirmed: {why}", f"{_SIGN_IN}; if nobody has one, {_BOOTSTRAP}")
        return
    own = can_sign_in.get(name)
    if own and not own.password and max(token.expires for token in own.tokens) < now + _TOKEN_NOTICE_SECONDS:
        yield warn(f"{name} has no password, and their last token expires soon", "`paddlectl passwd`")
    else:
        yield ok(f"{name} can manage accounts and the policy")


def describe_unfinished(error: Error) -> Finding:
    """Report a check that could not finish, which has not passed."""
    if isinstance(error, NotSignedIn | Refused):
        return warn(f"not checked through the proxy: {error.message}", _SIGN_IN)
    if error.reason == NO_SETTINGS:
        return not_checked(error.message, "see the controller's check")
    if error.reason == KUBECTL_FAILED:
        return fail(f"not checked: {error.message}", "use cluster-admin credentials, and try again")
    return fail(f"not checked: {error.message}", "see the proxy's and the certificate's checks")
