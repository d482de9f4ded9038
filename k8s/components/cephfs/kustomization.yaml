# Uses CephFS as a static volume. The Ceph CSI driver must already be installed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: PersistentVolume}
    patch: |
      - {op: add, path: /spec/mountOptions, value: [PADDLE_MOUNT_OPTION]}
      - op: add
        path: /spec/csi
        value:
          driver: CEPH_DRIVER
          volumeHandle: paddle-system-storage
          nodeStageSecretRef: {namespace: CEPH_SECRET_NAMESPACE, name: CEPH_SECRET_NAME}
          volumeAttributes:
            {staticVolume: "true", clusterID: CEPH_CLUSTER_ID, fsName: CEPH_FILESYSTEM, rootPath: STORAGE_PATH}
  # Each volume needs its own handle, because the kubelet tells volumes apart by their handles.
  - target: {kind: PersistentVolume, name: paddle-controller-storage}
    patch: |
      - {op: replace, path: /spec/csi/volumeHandle, value: paddle-controller-storage}
  # The controller gives each tenant a folder of this same volume. The kubelet expands the variables.
  - target: {kind: Deployment, name: paddle-controller}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: CEPH_DRIVER, value: CEPH_DRIVER}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: PADDLE_VOLUME
          value: cephfs://$(CEPH_CLUSTER_ID)$(STORAGE_PATH)?fs=$(CEPH_FILESYSTEM)&secret=$(CEPH_SECRET_NAMESPACE)/$(CEPH_SECRET_NAME)&driver=$(CEPH_DRIVER)
replacements:
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.CEPH_CLUSTER_ID}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.csi.volumeAttributes.clusterID]
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.CEPH_FILESYSTEM}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.csi.volumeAttributes.fsName]
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.STORAGE_PATH}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.csi.volumeAttributes.rootPath]
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.CEPH_SECRET_NAMESPACE}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.csi.nodeStageSecretRef.namespace]
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.CEPH_SECRET_NAME}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.csi.nodeStageSecretRef.name]
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.PADDLE_MOUNT_OPTION}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.mountOptions.0]
  - source: {kind: ConfigMap, name: paddle-values, fieldPath: data.CEPH_DRIVER}
    targets:
      - select: {kind: PersistentVolume}
        fieldPaths: [spec.csi.driver]
      - select: {kind: Deployment, name: paddle-controller}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=CEPH_DRIVER].value"]
