apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - defaults.yaml
  - priority.yaml
  - storage.yaml
  - proxy.yaml
  - controller.yaml
  - networks.yaml
labels:
  - pairs: {app.kubernetes.io/part-of: paddlecloud}
    includeTemplates: true
