"""What the doctor makes of DNS, the IP family, a mesh and an Ingress."""

import pytest

from paddle_controller.base.dns_settings import DnsServer, DnsSettings
from paddle_controller.tenants import network_policy
from paddlectl.cluster import ingress_check, network_checks


def service(namespace, name, target, **labels):
    metadata = {"namespace": namespace, "name": name, "labels": labels}
    return {"kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 53, "targetPort": target}]}}


def cache(*arguments, host_network=True):
    pod = {"hostNetwork": host_network, "containers": [{"args": [*arguments, "-conf", "/etc/Corefile"]}]}
    return {"kind": "DaemonSet", "spec": {"template": {"spec": pod}}}


def servers(*addresses):
    return DnsSettings(tuple(map(DnsServer.read, addresses)))


CORE_DNS = service("kube-system", "kube-dns", 53)
OPENSHIFT = service("openshift-dns", "dns-default", "dns")
LOCAL, BOTH = cache("-localip", "169.254.20.10"), cache("-localip=169.254.20.10,10.96.0.10")


@pytest.mark.parametrize(
    ("objects", "settings", "status", "fix"),
    [
        ([CORE_DNS], DnsSettings(), "ok", ""),
        ([service("apps", "my-dns", 1053)], DnsSettings(), "ok", ""),
        ([CORE_DNS, LOCAL], DnsSettings(), "fail", "PADDLE_DNS=169.254.20.10 in"),
        ([CORE_DNS, LOCAL], servers("169.254.20.10"), "ok", ""),
        ([CORE_DNS, LOCAL], servers("169.254.20.10:54"), "fail", "PADDLE_DNS="),
        ([CORE_DNS, BOTH], servers("169.254.20.10"), "warn", "PADDLE_DNS=169.254.20.10 10.96.0.10 in"),
        ([CORE_DNS, cache("-localip", "169.254.20.10", host_network=False)], DnsSettings(), "ok", ""),
        ([OPENSHIFT], DnsSettings(), "fail", "PADDLE_DNS_NAMESPACE=openshift-dns and PADDLE_DNS_PORT=5353"),
        ([OPENSHIFT], DnsSettings(namespace="openshift-dns"), "fail", "PADDLE_DNS_PORT=5353"),
        ([OPENSHIFT], DnsSettings(namespace="openshift-dns", port=5353), "ok", ""),
        (
            [service("kube-system", "coredns", 8053, **{"k8s-app": "kube-dns"})],
            DnsSettings(),
            "fail",
            "=8053",
        ),
    ],
)
def test_dns_is_held_against_the_policy_that_the_controller_builds(objects, settings, status, fix):
    internet = [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.0.0.0/8", "169.254.0.0/16"]}}]
    (found,) = network_checks.judge_dns({"spec": network_policy.build_spec(settings, internet)}, objects)
    assert found.status == status and fix in found.fix


@pytest.mark.parametrize(
    ("host", "address", "status"),
    [("0.0.0.0", "10.96.0.1", "ok"), ("0.0.0.0", "fd00::1", "fail"), ("::", "fd00::1", "ok")],
)
def test_an_ipv6_first_cluster_needs_listeners_on_ipv6(host, address, status):
    found = network_checks.judge_listeners({("paddle-proxy", "PADDLE_HOST"): host}, ["", address])
    assert found.status == status and ("PADDLE_HOST" in found.fix) == (status == "fail")


def test_a_deployments_own_variable_overrides_the_settings():
    container = {"env": [{"name": "PADDLE_HOST", "value": "0.0.0.0"}]}
    settings = [{"data": {"PADDLE_HOST": "::", "PADDLE_METRICS_HOST": "::"}}]
    assert network_checks.read_environment(container, settings) == {
        "PADDLE_HOST": "0.0.0.0",
        "PADDLE_METRICS_HOST": "::",
    }


def test_the_mesh_is_tried_once_for_namespaces_that_look_alike():
    def namespace(name, **labels):
        own = {"kubernetes.io/metadata.name": name, **labels}
        return {"name": name, "labels": own, "annotations": {"paddlepaddle.org/account-id": name}}

    tenants = [namespace("a"), namespace("b"), namespace("c", mesh="on")]
    assert network_checks.choose_namespaces(tenants) == ["b", "c"]


def test_a_full_quota_is_not_blamed_on_a_mesh():
    found = network_checks.judge_refused_pod("a", 'pods "doctor-x" is forbidden: exceeded quota: paddle')
    assert found.status == "warn" and found.message.startswith("not checked")


@pytest.mark.parametrize(
    ("known", "addresses", "status"),
    [("nginx", [], "ok"), ("traefik", [], "fail"), ("x", [{"ip": "192.0.2.1"}], "ok")],
)
def test_an_ingress_needs_its_class(known, addresses, status):
    ingress = {"spec": {"ingressClassName": "nginx"}, "status": {"loadBalancer": {"ingress": addresses}}}
    found = ingress_check.judge_class(ingress, [{"metadata": {"name": known}}])
    assert found.status == status and ("INGRESS_CLASS" in found.fix) == (status == "fail")


OURS = "paddle-system-proxy@kubernetescrd"
NAMED = {"serverName": "paddle.example.com"}


@pytest.mark.parametrize(
    ("reference", "spec", "key", "status"),
    [
        ("", NAMED | {"rootCAsSecrets": ["tls"]}, "ca.crt", "fail"),
        ("paddle-system-other@kubernetescrd", NAMED | {"rootCAsSecrets": ["tls"]}, "ca.crt", "fail"),
        (OURS, {"rootCAsSecrets": ["tls"]}, "ca.crt", "fail"),
        (OURS, NAMED | {"rootCAsSecrets": ["tls"]}, "ca.crt", "ok"),
        (OURS, NAMED | {"rootCAs": [{"secret": "tls"}]}, "tls.ca", "ok"),
        (OURS, NAMED | {"rootCAs": [{"secret": "gone"}]}, "ca.crt", "warn"),
        (OURS, NAMED, "ca.crt", "warn"),
        (OURS, {"insecureSkipVerify": True}, "other", "ok"),
    ],
)
def test_traefik_needs_the_name_and_the_ca_of_the_proxys_certificate(reference, spec, key, status):
    annotated = {
        "metadata": {"annotations": {"traefik.ingress.kubernetes.io/service.serverstransport": reference}}
    }
    secrets = [{"kind": "Secret", "metadata": {"name": "tls"}, "data": {key: "UEVN"}}]
    transports = [{"metadata": {"name": "proxy"}, "spec": spec}]
    assert ingress_check.judge_traefik(annotated, transports, secrets).status == status


@pytest.mark.parametrize(
    ("accepted", "key", "fix"),
    [
        (None, "ca.crt", "GATEWAY_NAME"),
        ("False", "ca.crt", "GATEWAY_NAME"),
        ("True", "tls.crt", "paddle-proxy-ca"),
        ("True", "ca.crt", ""),
    ],
)
def test_a_gateway_must_accept_the_route_and_have_the_ca(accepted, key, fix):
    parents = (
        [{"conditions": [{"type": "Accepted", "status": accepted, "reason": "Any"}]}] if accepted else []
    )
    config_maps = [{"metadata": {"name": "paddle-proxy-ca"}, "data": {key: "PEM"}}]
    found = ingress_check.judge_route({"status": {"parents": parents}}, config_maps)
    assert found.status == ("fail" if fix else "ok") and fix in found.fix
