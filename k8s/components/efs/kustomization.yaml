# Uses the top folder of an EFS access point. The EFS CSI driver must already be installed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # The two volumes may share a handle, because no pod mounts both.
  - target: {kind: PersistentVolume}
    patch: |
      - {op: add, path: /spec/mountOptions, value: [PADDLE_MOUNT_OPTION]}
      - op: add
        path: /spec/csi
        value: {driver: efs.csi.aws.com, volumeHandle: "EFS_FILE_SYSTEM_ID:/:EFS_ACCESS_POINT_ID"}
  # The controller gives each tenant a folder of this same volume. The kubelet expands the variables.
  - target: {kind: Deployment, name: paddle-controller}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: PADDLE_VOLUME
          value: efs://$(EFS_FILE_SYSTEM_ID)/?access-point=$(EFS_ACCESS_POINT_ID)
replacements:
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.EFS_FILE_SYSTEM_ID}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.csi.volumeHandle]
        options: {delimiter: ":", index: 0}
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.EFS_ACCESS_POINT_ID}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.csi.volumeHandle]
        options: {delimiter: ":", index: 2}
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.PADDLE_MOUNT_OPTION}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.mountOptions.0]
