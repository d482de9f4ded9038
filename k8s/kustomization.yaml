# Your settings go in site/. The sandbox installs only the files listed below, and not the folders.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
components:
  - site
resources:
  - servers
  - namespaces.yaml
  - crd.yaml
  - priorities.yaml
  - rbac-tenants.yaml
  - rbac-proxy.yaml
  - rbac-controller.yaml
