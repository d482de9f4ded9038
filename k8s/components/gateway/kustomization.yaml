# Attaches the proxy to an HTTPS listener of an existing Gateway. It needs Gateway API 1.4 or later.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - route.yaml
replacements:
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.PUBLIC_HOST}
    targets:
      - select: {kind: HTTPRoute, name: paddle-proxy}
        fieldPaths: [spec.hostnames.0]
      - select: {kind: BackendTLSPolicy, name: paddle-proxy}
        fieldPaths: [spec.validation.hostname]
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.PADDLE_PATH_PREFIX}
    targets:
      - select: {kind: HTTPRoute, name: paddle-proxy}
        fieldPaths: [spec.rules.0.matches.0.path.value]
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.GATEWAY_NAME}
    targets:
      - select: {kind: HTTPRoute, name: paddle-proxy}
        fieldPaths: [spec.parentRefs.0.name]
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.GATEWAY_NAMESPACE}
    targets:
      - select: {kind: HTTPRoute, name: paddle-proxy}
        fieldPaths: [spec.parentRefs.0.namespace]
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.GATEWAY_LISTENER}
    targets:
      - select: {kind: HTTPRoute, name: paddle-proxy}
        fieldPaths: [spec.parentRefs.0.sectionName]
