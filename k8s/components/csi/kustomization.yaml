# Uses the folder STORAGE_PATH of a volume of any CSI driver. The driver must already be installed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - server-volumes.yaml
patches:
  # kustomize cannot build a source from these settings, so paddle-server-volumes creates the two volumes.
  - target: {kind: PersistentVolume}
    patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolume
      metadata: {name: any}
  # A subPath must be relative, hence the dot. The kubelet expands the variables.
  - target: {kind: Deployment, name: paddle-proxy|paddle-controller}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/volumeMounts/0/name, value: storage}
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts/0/subPathExpr, value: .$(STORAGE_PATH)}
  - target: {kind: Deployment, name: paddle-controller|paddle-server-volumes}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/0
        value:
          name: PADDLE_VOLUME
          value: csi://$(CSI_DRIVER)$(STORAGE_PATH)?$(CSI_PARAMETERS)
