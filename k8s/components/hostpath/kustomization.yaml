# Use this for a single node, or for a shared file system that every node has mounted at STORAGE_PATH.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: PersistentVolume}
    patch: |
      - op: add
        path: /spec/hostPath
        value: {path: STORAGE_PATH, type: Directory}
  # The controller gives each tenant a folder of this same volume. The kubelet expands the variables.
  - target: {kind: Deployment, name: paddle-controller}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: PADDLE_VOLUME
          value: hostpath://$(STORAGE_PATH)
replacements:
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.STORAGE_PATH}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.hostPath.path]
