"""The check of the Ingress or the Gateway through which users reach the proxy."""

import contextlib
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from paddle_core import names
from paddlecloud.connection import Object
from paddlecloud.errors import Error
from paddlectl.cluster.findings import SETTINGS, Finding, fail, join_first, not_checked, ok, warn
from paddlectl.cluster.survey import PROXY, Survey

_TRAEFIK = "traefik.io/ingress-controller"
_ROUTES = "httproutes.gateway.networking.k8s.io"
_CA_CONFIG_MAP = "paddle-proxy-ca"
_TRANSPORTS = "serverstransports.traefik.io"
_TRANSPORT_ANNOTATION = "traefik.ingress.kubernetes.io/service.serverstransport"
_SIGN_IN_THERE = "run the doctor with a kubeconfig whose server is the Ingress's host"
_ADD_TRAEFIK = "add the traefik component to k8s/site/kustomization.yaml, and install Traefik's CRDs"


def ingress(survey: Survey) -> Iterator[Finding]:
    cluster, namespace = survey.cluster, names.SYSTEM_NAMESPACE
    found = cluster.find("ingress", PROXY, namespace)
    route = cluster.find(_ROUTES, PROXY, namespace) if survey.has_kind(_ROUTES) else {}
    hosts = [rule.get("host") for rule in found.get("spec", {}).get("rules", ())]
    if not found and not route:
        return
    if _is_answering_at(survey, [*hosts, *route.get("spec", {}).get("hostnames", ())]):
        yield ok(f"the proxy answers at {survey.proxy.settings.server}")
    else:
        yield from [_check_ingress(survey, found)] if found else ()
        yield from [judge_route(route, survey.config_maps)] if route else ()


def _check_ingress(survey: Survey, found: Object) -> Finding:
    cluster, namespace = survey.cluster, names.SYSTEM_NAMESPACE
    classes = cluster.items("ingressclasses")
    controller = {item["metadata"]["name"]: item["spec"].get("controller") for item in classes}
    if controller.get(found["spec"].get("ingressClassName")) != _TRAEFIK:
        return judge_class(found, classes)
    has_transports = survey.has_kind(_TRANSPORTS)
    transports = cluster.items(_TRANSPORTS, f"--namespace={namespace}") if has_transports else []
    service = cluster.find("service", PROXY, namespace)
    return judge_traefik(service, transports, [*survey.secrets, *survey.config_maps])


def _is_answering_at(survey: Survey, hosts: Sequence[str]) -> bool:
    """Say whether the caller's own requests arrive at one of these hosts, which shows that it works."""
    with contextlib.suppress(Error):
        url = urlsplit(survey.proxy.settings.server)
        return url.hostname in hosts and url.port in (None, 443) and bool(survey.proxy.me)
    return False


def judge_class(found: Object, classes: Sequence[Object]) -> Finding:
    name, known = found["spec"].get("ingressClassName", ""), [item["metadata"]["name"] for item in classes]
    if name in known:
        return ok(f"the Ingress's class {name} exists")
    # Some controllers serve a class that no object defines.
    if found.get("status", {}).get("loadBalancer", {}).get("ingress"):
        return ok("an Ingress controller has given the Ingress an address")
    return fail(
        f"the Ingress's class {name or '(none)'} does not exist;"
        f" the cluster has {join_first(known) or 'none'}",
        f"set INGRESS_CLASS in {SETTINGS} to that of an installed Ingress controller",
    )


def judge_traefik(service: Object, transports: Sequence[Object], stores: Sequence[Object]) -> Finding:
    """Check that Traefik can verify the proxy's certificate. `stores` are the Secrets and the ConfigMaps."""
    reference = service.get("metadata", {}).get("annotations", {}).get(_TRANSPORT_ANNOTATION, "")
    if reference and not reference.endswith("@kubernetescrd"):
        return not_checked(f"Traefik's transport {reference} is not in the cluster's API", _SIGN_IN_THERE)
    # Traefik joins the namespace and the name with _ under its safeNaming option.
    specs = {
        f"{names.SYSTEM_NAMESPACE}{joint}{item['metadata']['name']}@kubernetescrd": item.get("spec", {})
        for item in transports
        for joint in "-_"
    }
    spec = specs.get(reference, {})
    if spec.get("insecureSkipVerify"):
        return ok("Traefik is told not to check the proxy's certificate")
    if not spec.get("serverName"):
        return fail("Traefik has no ServersTransport that names the proxy's certificate", _ADD_TRAEFIK)
    wanted = [("Secret", name) for name in spec.get("rootCAsSecrets", ())]
    for entry in spec.get("rootCAs", ()):
        wanted.append(
            ("Secret", entry["secret"]) if "secret" in entry else ("ConfigMap", entry.get("configMap"))
        )
    holding = {
        (item["kind"], item["metadata"]["name"])
        for item in stores
        if any(item.get("data", {}).get(key) for key in ("ca.crt", "tls.ca"))
    }
    if holding.intersection(wanted):
        return ok("Traefik has the CA of the proxy's certificate")
    places = " or ".join(f"the {kind} {name}" for kind, name in wanted) or "a Secret under its rootCAs"
    return warn(
        "Traefik lacks the CA of the proxy's certificate, so it answers 500 unless that is a public CA",
        f"put the CA under the key ca.crt in {places}, in {names.SYSTEM_NAMESPACE}",
    )


def judge_route(route: Object, config_maps: Sequence[Object]) -> Finding:
    fix = (
        f"set GATEWAY_NAME, GATEWAY_NAMESPACE and GATEWAY_LISTENER in {SETTINGS} to a listener that admits it"
    )
    parents = route.get("status", {}).get("parents", ())
    conditions = [entry for parent in parents for entry in parent.get("conditions", ())]
    if not conditions:
        return fail("no Gateway has taken up the HTTPRoute", fix)
    for entry in conditions:
        if entry["type"] in ("Accepted", "ResolvedRefs") and entry["status"] != "True":
            return fail(f"the Gateway refuses the HTTPRoute: {entry.get('message') or entry['reason']}", fix)
    if not any(
        item["metadata"]["name"] == _CA_CONFIG_MAP and "ca.crt" in item.get("data", {})
        for item in config_maps
    ):
        return fail(
            "the Gateway lacks the CA of the proxy's certificate",
            f"put it under the key ca.crt in the ConfigMap {_CA_CONFIG_MAP}, in {names.SYSTEM_NAMESPACE}",
        )
    return ok("the Gateway has accepted the HTTPRoute, and has the CA of the proxy's certificate")
