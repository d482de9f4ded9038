# Your settings go in site/. The sandbox installs only the files listed below, and not the folders.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
components:
  - site
resources:
  - servers
  - namespaces.yaml
  - crd.yaml
  - priorities.yaml
  - rbac-tenants.yaml
  - rbac-proxy.yaml
  - rbac-controller.yaml
  - placeholders.yaml

configMapGenerator:
  - {name: paddle-values, behavior: merge, envs: [site/settings.env]}
replacements:
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.PADDLE_HOST}
    targets:
      - select: {kind: Deployment, name: paddle-proxy}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=PADDLE_HOST].value"]
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.PADDLE_METRICS_HOST}
    targets:
      - select: {kind: Deployment, name: paddle-proxy}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=PADDLE_METRICS_HOST].value"]
      - select: {kind: Deployment, name: paddle-controller}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=PADDLE_METRICS_HOST].value"]
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.PADDLE_DNS_PORT}
    targets:
      - select: {kind: NetworkPolicy, name: paddle-proxy}
        fieldPaths: [spec.egress.2.ports.2.port, spec.egress.2.ports.3.port]
      - select: {kind: NetworkPolicy, name: paddle-controller}
        fieldPaths: [spec.egress.1.ports.2.port, spec.egress.1.ports.3.port]
