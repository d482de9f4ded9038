# Exposes the proxy on NODE_PORT of every node.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Service, name: paddle-proxy}
    patch: |
      - {op: add, path: /spec/type, value: NodePort}
      - {op: add, path: /spec/ports/0/nodePort, value: 30443}
replacements:
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.NODE_PORT}
    targets:
      - select: {kind: Service, name: paddle-proxy}
        fieldPaths: [spec.ports.0.nodePort]
