# Every node needs an NFS client.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: PersistentVolume}
    patch: |
      - {op: add, path: /spec/mountOptions, value: [PADDLE_MOUNT_OPTION]}
      - op: add
        path: /spec/nfs
        value: {server: NFS_SERVER, path: STORAGE_PATH}
  # The controller gives each tenant a folder of this same volume. The kubelet expands the variables.
  - target: {kind: Deployment, name: paddle-controller}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: PADDLE_VOLUME
          value: nfs://$(NFS_SERVER)$(STORAGE_PATH)
replacements:
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.NFS_SERVER}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.nfs.server]
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.STORAGE_PATH}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.nfs.path]
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.PADDLE_MOUNT_OPTION}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.mountOptions.0]
