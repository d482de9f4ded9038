apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificate.yaml
replacements:
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.PUBLIC_HOST}
    targets:
      - select: {kind: Certificate, name: paddle-proxy}
        fieldPaths: [spec.dnsNames.0]
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.CLUSTER_ISSUER}
    targets:
      - select: {kind: Certificate, name: paddle-proxy}
        fieldPaths: [spec.issuerRef.name]
