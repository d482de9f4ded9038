apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ingress.yaml
replacements:
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.PUBLIC_HOST}
    targets:
      - select: {kind: Ingress, name: paddle-proxy}
        fieldPaths: [spec.rules.0.host, spec.tls.0.hosts.0]
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.INGRESS_CLASS}
    targets:
      - select: {kind: Ingress, name: paddle-proxy}
        fieldPaths: [spec.ingressClassName]
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.PADDLE_PATH_PREFIX}
    targets:
      - select: {kind: Ingress, name: paddle-proxy}
        fieldPaths: [spec.rules.0.http.paths.0.path]
