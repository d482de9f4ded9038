"""What other users of the machine can reach, and what the components run as."""

import http.client
import ssl
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.audits import AuditLog
from tests.support.sandbox_processes import listening, processes_in
from tests.support.waiting import eventually


def test_everything_listens_on_loopback_only_and_outside_the_ephemeral_range(sandbox):
    sockets = {each for pid in processes_in(sandbox.folder.root) for each in listening(pid)}
    assert sockets == {("127.0.0.1", port) for port in sandbox.cluster.state.ports.values()}
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    assert [port for _, port in sockets if low <= port <= high] == []


@pytest.mark.parametrize("port", ["etcd", "etcd-peer"])
def test_etcd_admits_only_certificates_of_its_own_authority(sandbox, port):
    secret = sandbox.folder.secret

    def version(client):
        context = ssl.create_default_context(cafile=secret("etcd-ca.crt"))
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        # With TLS 1.3 a refusal comes after the handshake, where it could be taken for any lost connection.
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        if client:
            context.load_cert_chain(secret(f"{client}.crt"), secret(f"{client}.key"))
        number = sandbox.cluster.state.ports[port]
        with closing(http.client.HTTPSConnection("127.0.0.1", number, context=context, timeout=10)) as etcd:
            etcd.request("GET", "/version")
            return etcd.getresponse().read()

    assert b"3.4.16" in version("etcd-client")
    for client in (None, "cluster"):
        with pytest.raises(ssl.SSLError, match="BAD_CERTIFICATE"):
            version(client)


def test_the_folder_and_its_secrets_are_private(sandbox):
    folder = sandbox.folder
    assert folder.root.stat().st_mode & 0o777 == 0o700
    secrets = [folder.kubeconfig(name) for name in ("alice", "bob", "admin", "cluster")]
    secrets += [*folder.secret("ca.key").parent.iterdir(), folder.audit_log]
    assert {path.name for path in secrets if path.stat().st_mode & 0o777 != 0o600} == set()


def test_both_servers_pass_strict_certificate_checks(alice, cluster, kubernetes_version):
    for person in (alice, cluster):
        assert person.tls().verify_flags & ssl.VERIFY_X509_STRICT
        assert person.request("GET", "/version").json["gitVersion"].startswith(f"v{kubernetes_version}.")


def test_the_proxy_and_the_controller_run_as_their_service_accounts(sandbox, api_audit_log, new_user):
    audit = AuditLog(api_audit_log)
    name = new_user().name

    def authors(resource, object_name):
        return {
            event["user"]["username"]
            for event in audit.events()
            if event["verb"] in ("create", "patch")
            and (event["objectRef"]["resource"], event["objectRef"].get("name")) == (resource, object_name)
        }

    controller = "system:serviceaccount:paddle-controller:paddle-controller"
    assert eventually(lambda: authors("namespaces", name)) == {controller}
    proxy = "system:serviceaccount:paddle-system:paddle-proxy"
    assert eventually(lambda: authors("secrets", f"account-{name}") - {controller}) == {proxy}
