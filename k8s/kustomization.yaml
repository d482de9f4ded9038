apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - crd.yaml
  - priorities.yaml
  - rbac-tenants.yaml
  - rbac-proxy.yaml
  - rbac-controller.yaml
