"""The checks of what users depend on: the certificate, the storage, their namespaces and the policy."""

import base64
import contextlib
import secrets
import ssl
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from paddle_core import accounts, names, revisions
from paddlectl import http_client, terminal, transport
from paddlectl.cluster.findings import Finding, fail, ok, some, warn
from paddlectl.cluster.surveys import NAMESPACES, PROXY, Survey, is_ready
from paddlectl.errors import Failure, NotSignedIn, Refused, Unreachable
from paddlectl.http_client import Object, path

_TLS_SECRET = "paddle-proxy-tls"
# Under the 30 days that cert-manager leaves on a certificate of 90.
_NOTICE_SECONDS = 14 * 86_400
_RENEW = f"put a new certificate and its key in the Secret {_TLS_SECRET} in {names.SYSTEM_NAMESPACE}"
_CHOWN = "give the volume's top folder to the servers' user (`chown 10000:10000`), and mount it writable"
_BOOTSTRAP = "run `paddle-proxy bootstrap-admin NAME --server URL` with cluster credentials"
_SIGN_IN = "give an admin's kubeconfig with --kubeconfig"
_WRITE = """
import os, sys, tempfile
try:
    with tempfile.TemporaryFile(dir=os.environ["PADDLE_STORAGE_DIR"], buffering=0) as file:
        file.write(b"doctor")
        os.fsync(file.fileno())
except OSError as error:
    print(error.strerror)
"""


def certificate(survey: Survey) -> Iterator[Finding]:
    if secret := next((one for one in survey.secrets if one["metadata"]["name"] == _TLS_SECRET), None):
        yield stored_certificate(secret, time.time())
    elif survey.parts(PROXY, "Deployment"):
        yield fail(
            f"the Secret {_TLS_SECRET} is missing, so no proxy can start",
            f"`kubectl create secret tls {_TLS_SECRET} -n {names.SYSTEM_NAMESPACE} --cert FILE --key FILE`;"
            f" with cert-manager, see `kubectl describe certificate -n {names.SYSTEM_NAMESPACE}`",
        )
    # What users are shown may be an Ingress's.
    used = survey.proxy.settings
    url = urlsplit(used.server)
    try:
        with http_client.failures(used.server):
            connection = transport.dial(str(url.hostname), url.port or 443, transport.tls_context(used), used)
    except Unreachable as error:
        reach = "check the name's address, and the ingress or nodeport component"
        trust = f"{_RENEW}; it must name {url.hostname}, and come from the CA in users' kubeconfigs"
        yield fail(error.message, trust if "not trusted" in error.message else reach)
        return
    with contextlib.closing(connection):
        assert isinstance(connection.sock, ssl.SSLSocket)
        shown = x509.load_der_x509_certificate(connection.sock.getpeercert(binary_form=True) or b"")
    yield _expiry(f"the one at {used.server}", [shown], time.time())


def stored_certificate(secret: Object, now: float) -> Finding:
    what = f"the one in {_TLS_SECRET}"
    try:
        chain = x509.load_pem_x509_certificates(base64.b64decode(secret["data"]["tls.crt"]))
        key = serialization.load_pem_private_key(base64.b64decode(secret["data"]["tls.key"]), None)
    except (KeyError, TypeError, ValueError, UnsupportedAlgorithm):
        return fail(f"{_TLS_SECRET} holds no PEM certificate and unencrypted key", _RENEW)
    if key.public_key() != chain[0].public_key():
        return fail(f"{what} does not match the key beside it", _RENEW)
    return _expiry(what, chain, now)


def _expiry(what: str, chain: list[x509.Certificate], now: float) -> Finding:
    end = min(one.not_valid_after_utc for one in chain).timestamp()
    if end < now:
        return fail(f"{what} expired on {terminal.moment(end)}", _RENEW)
    message = f"{what} expires on {terminal.moment(end)}"
    return warn(message, _RENEW) if end < now + _NOTICE_SECONDS else ok(message)


def storage(survey: Survey) -> Iterator[Finding]:
    for server, namespace in NAMESPACES.items():
        for claim in survey.parts(server, "PersistentVolumeClaim"):
            if claim["status"].get("phase") != "Bound":
                yield fail(
                    f"the claim {claim['metadata']['name']} in {namespace} is not bound",
                    f"delete it and the volume {namespace}-storage and apply k8s/ again; the files stay",
                )
        for pod in (one["metadata"]["name"] for one in survey.parts(server, "Pod") if is_ready(one)):
            said = survey.cluster.run("exec", f"--namespace={namespace}", pod, "--", "python", "-c", _WRITE)
            yield fail(f"{pod} cannot write: {said.strip()}", _CHOWN) if said else ok(f"{pod} can write")
    name = survey.proxy.me["name"]
    files, query = ("namespaces", name, "files"), {"path": f".doctor-{secrets.token_hex(4)}"}
    try:
        survey.proxy.call("POST", path(*files, "folder"), query=query)
        survey.proxy.call("DELETE", path(*files), query=query | {"recursive": "true"})
    except (Refused, Unreachable) as error:
        if isinstance(error, Refused) and error.code == 403:
            raise
        yield fail(
            f"{name} cannot write in their home: {error.message}",
            f"mount the same volume in both servers; {_CHOWN}",
        )
    else:
        yield ok(f"{name} can write in their home, through the proxy")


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
        report = accounts.report(record) or "the controller has not seen to it"
        if account.state == "removing":
            fix = f"if this lasts, see `kubectl describe namespace {account.name}`"
            yield warn(f"{account.name} is still being removed", fix)
        elif report != accounts.READY or account.name not in namespaces:
            why = "the namespace is gone" if report == accounts.READY else report
            stuck.setdefault(why, []).append(account.name)
    for why, held in stuck.items():
        yield fail(
            f"{some(held)}: {why}", _CHOWN if "storage" in why else "see the controller's check and log"
        )
    known = {one["metadata"]["name"].removeprefix(accounts.PREFIX) for one in records}
    if orphans := set(namespaces) - known:
        yield warn(
            f"namespaces with no account: {some(orphans)}",
            "bring the accounts back with `paddlectl admin restore`, or `kubectl delete namespace` each",
        )


def policy(survey: Survey) -> Iterator[Finding]:
    yield judge_policy(survey.cluster.items("configmaps", f"--namespace={names.SYSTEM_NAMESPACE}"))
    # A dry run of no change, for the warnings that only the proxy can give.
    files = survey.proxy.call("GET", path("policy"))["files"]
    answer = survey.proxy.call("PUT", path("policy"), {"files": files}, query={"dryRun": "All"})
    for one in answer["warnings"]:
        place = ":".join(str(one[key]) for key in ("file", "line") if one.get(key))
        yield warn(f"{place}: {one['message']}", "`paddlectl admin policy edit`")


def judge_policy(config_maps: list[Object]) -> Finding:
    """A proxy records a revision only of files that it has checked."""
    live = next((one for one in config_maps if one["metadata"]["name"] == revisions.LIVE), None)
    history = revisions.history(config_maps)
    if live is None:
        return fail("there is none", "a proxy makes it when it starts; see the proxy's check")
    if not history or history[-1].files != revisions.files_of(live):
        return fail(
            f"no proxy has accepted the ConfigMap {revisions.LIVE} as it now is",
            "`paddlectl admin policy get` says why; `policy rollback N` puts a good revision back",
        )
    return ok(f"revision {history[-1].number} is in force")


def admin(survey: Survey) -> Iterator[Finding]:
    now = time.time()
    able = {
        one.name: one
        for one in survey.accounts
        if one.state == "active" and (one.password or any(token.expires > now for token in one.tokens))
    }
    if not able:
        yield fail("no account can sign in", _BOOTSTRAP)
        return
    try:
        name = survey.proxy.me["name"]
        asked = ({"user": name, "verb": "update", "resource": one} for one in ("users", "policy"))
        allowed = all(survey.proxy.call("GET", path("policy", "check"), query=q)["allowed"] for q in asked)
        why = f"{name} is not an admin"
    except (NotSignedIn, Refused) as error:
        allowed, why = False, error.message
    if not allowed:
        yield warn(f"none could be confirmed: {why}", f"{_SIGN_IN}; if nobody has one, {_BOOTSTRAP}")
        return
    own = able.get(name)
    if own and not own.password and max(token.expires for token in own.tokens) < now + _NOTICE_SECONDS:
        yield warn(f"{name} has no password, and their last token expires soon", "`paddlectl passwd`")
    else:
        yield ok(f"{name} can manage accounts and the policy")


def unfinished(error: Failure) -> Finding:
    """A check that could not look has not passed."""
    if isinstance(error, NotSignedIn | Refused):
        return warn(f"not checked through the proxy: {error.message}", _SIGN_IN)
    if error.message.startswith(("kubectl", "`kubectl")):
        return fail(f"not checked: {error.message}", "use cluster-admin credentials, and try again")
    return fail(f"not checked: {error.message}", "see the proxy's and the certificate's checks")
