# Uses the folder STORAGE_PATH of an existing claim. A claim serves only its own namespace, so the servers and the
# tenants get copies of its PersistentVolume, in the same way as with csi.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../csi
patches:
  - target: {kind: Deployment, name: paddle-controller|paddle-server-volumes}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/env/0/name, value: PADDLE_VOLUME}
      - op: replace
        path: /spec/template/spec/containers/0/env/0/value
        value: claim://$(CLAIM_NAMESPACE)/$(CLAIM_NAME)$(STORAGE_PATH)
